#include "stats/inference/initial_values/fitted_peaks.hpp"

#include <cmath>

#include "core/loops.hpp"

namespace femtobarn::stats::initial_values {
namespace {

constexpr double min_unbinned_sigma_in_steps = 0.7;
/// With fewer events in a peak, the gaps between them can be mistaken for a step.
constexpr double min_rounded_peak_count = 20;
/// The negligible bias of an unbinned width, in units of its error.
constexpr double max_rounding_bias = 0.05;

}  // namespace

FittedPeaks::FittedPeaks(const Shape& shape, std::span<const double> values,
                         ParameterOverrides overrides)
    : model_(shape, make_spectrum_data(values, shape.observables()[0]).range(),
             std::move(overrides)),
      search_(search_peaks(model_, make_spectrum_data(values, shape.observables()[0]))),
      trial_(build_trial_model(model_, spectrum(), search_.best.peaks, search_.best.values)) {}

std::vector<Parameter> FittedPeaks::make_parameters(const std::optional<Values>& values) const {
  if (!values) return trial_.shape.parameters();
  const PeakAssignment peaks = extract_peaks(model_, trial_, *values);
  return build_trial_model(model_, spectrum(), peaks, *values).shape.parameters();
}

std::set<std::string> FittedPeaks::list_width_names() const {
  std::set<std::string> names;
  for (const Line& line : model_.lines()) {
    for (const WidthArgument& width : line.widths) {
      for (const Parameter& parameter : width.value.parameters()) names.insert(parameter.name());
    }
  }
  return names;
}

bool FittedPeaks::keeps_positions(const Values& values) const {
  return std::ranges::equal(search_.best.peaks, extract_peaks(model_, trial_, values),
                            [](const auto& before, const auto& after) {
                              return !before || !after ||
                                     std::abs(before->centre - after->centre) <
                                         std::max(before->sigma, after->sigma / 10);
                            });
}

bool FittedPeaks::has_rounding_bias(const Values& values) const {
  const auto is_biased = [&](const PeakEstimate& peak) {
    // Rounding adds step^2 / 12 to a variance whose error is sigma^2 sqrt(2 / count).
    const double step = spectrum().get_step(peak.centre);
    const double bias = step * step / 12 * std::sqrt(std::abs(peak.event_count) / 2);
    return peak.sigma < min_unbinned_sigma_in_steps * step ||
           bias > max_rounding_bias * peak.sigma * peak.sigma;
  };
  const bool is_rounded = spectrum().grid().is_rounded();
  for (const std::optional<PeakEstimate>& peak : extract_peaks(model_, trial_, values)) {
    if (peak && (is_rounded || peak->event_count > min_rounded_peak_count) && is_biased(*peak))
      return true;
  }
  if (!is_rounded) return false;
  const double sigma = std::sqrt(spectrum().compute_moments(std::identity()).variance);
  return is_biased({{spectrum().compute_median(), sigma}, spectrum().event_count()});
}

std::vector<double> count_in_bins(const Spectrum& spectrum, std::span<const double> values) {
  const std::vector<double>& edges = spectrum.edges();
  const Interval range{edges.front(), edges.back()};
  // A table of equal cells gives the first bin in which a value of each cell can be.
  constexpr int cell_count = 16'384;
  const auto get_cell = [range, scale = cell_count / get_length(range)](double value) {
    return static_cast<int>((value - range.lower) * scale);
  };
  std::vector<int> first_bins(cell_count + 2);
  for (std::size_t edge = 1; edge + 1 < edges.size(); ++edge)
    ++first_bins[get_cell(edges[edge]) + 1];
  std::partial_sum(first_bins.begin(), first_bins.end(), first_bins.begin());
  std::vector<double> counts(edges.size() - 1);
  serial_loop(values.size(), [&](std::size_t row) {
    const double value = values[row];
    if (!is_inside(value, range)) return;
    const int cell = get_cell(value);
    const auto upper_edges = edges.begin() + 1;
    ++counts[std::upper_bound(upper_edges + first_bins[cell], upper_edges + first_bins[cell + 1],
                              value) -
             upper_edges];
  });
  return counts;
}

double compute_saturated_nll(const Spectrum& spectrum, std::span<const double> counts,
                             bool is_extended) {
  const std::vector<double>& edges = spectrum.edges();
  double nll = 0;
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    if (counts[bin] > 0) nll -= counts[bin] * std::log(counts[bin] / (edges[bin + 1] - edges[bin]));
  }
  const double total = std::reduce(counts.begin(), counts.end());
  return nll + (is_extended ? total : total * std::log(total));
}

}  // namespace femtobarn::stats::initial_values
