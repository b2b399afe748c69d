#include "stats/inference/initial_values/excess_scan.hpp"

#include <cmath>

namespace femtobarn::stats::initial_values {
namespace {

constexpr int window_size_count = 32;
constexpr double min_window_count = 3;
constexpr std::size_t max_excess_count = 8;
/// Overlapping windows are one excess unless their widths differ by at least this factor.
constexpr double distinct_width_ratio = 5;
/// The fraction of the range from which on a peak has no trials penalty.
constexpr double wide_peak_fraction = 0.02;
/// Six standard deviations, since the scan tests about 1e5 windows.
constexpr double min_maximum_nll_reduction = 18;
/// The significance of a local maximum over each of its sidebands.
constexpr double min_maximum_significance = 4;

std::vector<double> compute_cumulative_sums(std::span<const double> counts) {
  std::vector<double> sums(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), sums.begin() + 1);
  return sums;
}

bool overlaps(Interval a, Interval b) { return a.lower <= b.upper && a.upper >= b.lower; }

}  // namespace

double compute_trials_penalty(const Spectrum& spectrum, double width) {
  const double ratio = wide_peak_fraction * spectrum.range_length() / width;
  return ratio > 1 ? std::log(ratio) : 0;
}

ExcessScan::ExcessScan(const Spectrum& spectrum, std::span<const double> expected_counts,
                       ExcessSign sign)
    : spectrum_(spectrum), cumulative_counts_(compute_cumulative_sums(spectrum.counts())) {
  const std::vector<double> cumulative_expected = compute_cumulative_sums(expected_counts);
  const std::size_t bin_count = expected_counts.size();
  std::size_t previous_size = 0;
  for (int k = 0; k < window_size_count; ++k) {
    const auto size = static_cast<std::size_t>(std::pow(bin_count, k / (window_size_count - 1.0)));
    if (size == std::exchange(previous_size, size)) continue;
    const std::size_t shift = std::max<std::size_t>(size / 4, 1);
    for (std::size_t first = 0, end = size; end <= bin_count; first += shift, end += shift) {
      const double observed = std::max(cumulative_counts_[end] - cumulative_counts_[first], 1e-12);
      const double expected = cumulative_expected[end] - cumulative_expected[first];
      const bool has_sign =
          sign == ExcessSign::positive ? observed > expected : observed < expected;
      if (!has_sign || std::max(observed, expected) < min_window_count) continue;
      const Interval interval{spectrum.edges()[first], spectrum.edges()[end]};
      const double excess = observed - expected;
      const double nll_reduction =
          observed * std::log(observed / std::max(expected, 1e-12)) - excess;
      const double penalty = compute_trials_penalty(spectrum, get_length(interval));
      windows_.push_back({interval, observed, excess, nll_reduction, nll_reduction - penalty});
    }
  }
}

std::vector<Excess> ExcessScan::find_excesses(Interval bounds) const {
  std::vector<const Window*> candidates;
  for (const Window& window : windows_) {
    if (overlaps(window.interval, bounds)) candidates.push_back(&window);
  }
  return select_best(std::move(candidates));
}

std::vector<Excess> ExcessScan::find_maxima(Interval bounds,
                                            std::span<const PeakExtent> known_peaks) const {
  std::vector<const Window*> candidates;
  for (const Window& window : windows_) {
    const auto is_separate = [&](PeakExtent peak) {
      const double distance =
          std::max(window.interval.lower - peak.centre, peak.centre - window.interval.upper);
      return distance > std::max(get_length(window.interval), peak.sigma);
    };
    if (window.nll_reduction > min_maximum_nll_reduction && overlaps(window.interval, bounds) &&
        std::ranges::all_of(known_peaks, is_separate) &&
        exceeds_sideband(window, window.interval.lower, -1) &&
        exceeds_sideband(window, window.interval.upper, 1))
      candidates.push_back(&window);
  }
  return select_best(std::move(candidates));
}

double ExcessScan::interpolate_cumulative_count(double position) const {
  const std::vector<double>& edges = spectrum_.edges();
  const auto bin = std::upper_bound(edges.begin(), edges.end() - 1, position) - edges.begin() - 1;
  const double fraction = (position - edges[bin]) / (edges[bin + 1] - edges[bin]);
  return cumulative_counts_[bin] + fraction * spectrum_.counts()[bin];
}

/// The sideband starts at `edge`, an end of `window`, and has the window's width.
bool ExcessScan::exceeds_sideband(const Window& window, double edge, double direction) const {
  const double width = get_length(window.interval);
  const double outer_edge =
      std::clamp(edge + direction * width, spectrum_.edges().front(), spectrum_.edges().back());
  const double sideband_width = std::abs(outer_edge - edge);
  const double sideband_count =
      direction * (interpolate_cumulative_count(outer_edge) - interpolate_cumulative_count(edge));
  // If the density is flat, the sideband's count is a binomial fraction of both counts.
  const double fraction = sideband_width / (sideband_width + width);
  const double total = window.observed_count + sideband_count;
  const double deviation = std::sqrt(total * fraction * (1 - fraction));
  return sideband_width > 0 &&
         total * fraction - sideband_count > min_maximum_significance * deviation;
}

std::vector<Excess> ExcessScan::select_best(std::vector<const Window*> candidates) const {
  std::vector<Excess> excesses;
  while (excesses.size() < max_excess_count && !candidates.empty()) {
    const Window& best = **std::ranges::max_element(candidates, {}, &Window::score);
    const double width = get_length(best.interval);
    excesses.push_back({(best.interval.lower + best.interval.upper) / 2, width,
                        best.excess_count * spectrum_.entry_weight(), best.nll_reduction});
    std::erase_if(candidates, [&](const Window* window) {
      if (window->interval.lower >= best.interval.upper ||
          window->interval.upper <= best.interval.lower)
        return false;
      const double ratio = get_length(window->interval) / width;
      return std::max(ratio, 1 / ratio) < distinct_width_ratio;
    });
  }
  return excesses;
}

}  // namespace femtobarn::stats::initial_values
