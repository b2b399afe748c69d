// Peak finding without a model: Gaussians are added to a background of growing complexity.

#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/stats/initial_values.hpp"
#include "femtobarn/stats/shapes.hpp"
#include "stats/inference/initial_values/fit_range.hpp"
#include "stats/inference/initial_values/marginals.hpp"
#include "stats/inference/initial_values/peak_search.hpp"
#include "stats/inference/initial_values/shape_rewriting.hpp"

namespace femtobarn::stats {
namespace initial_values {
namespace {

constexpr int max_peak_count = 100;
constexpr int max_term_count = 6;
/// The number of terms that one step can add, which equals the parameters of a Gaussian.
constexpr int max_added_term_count = 3;
/// The gain that each further term of the background must bring.
constexpr double term_penalty = 3;
/// The terms may be functions of ln x on a positive range whose ends have at least this ratio.
constexpr double min_logarithmic_ratio = 3;
/// A Gaussian is part of the background if its sigma exceeds this fraction of the range, or if its
/// centre is within `min_end_distance` sigmas of an end.
constexpr double max_sigma_fraction = 0.25;
constexpr double min_end_distance = 1;
/// With at most this many bins, the model is integrated over each bin.
constexpr std::size_t max_integrated_bin_count = 256;
constexpr int max_spike_count = 100;

/// The background is an exponential times the exponential of a Chebyshev series.
struct BackgroundForm {
  int term_count = 0;
  bool is_logarithmic = false;  ///< whether the series is in ln x, which suits a power law
};

Shape make_background(const Observable& x, Interval range, BackgroundForm form) {
  Shape exponential = Exponential(x, Parameter("slope", 0));
  if (form.term_count == 0) return exponential;
  const Expr fraction = form.is_logarithmic
                            ? log(x / range.lower) / std::log(range.upper / range.lower)
                            : (x - range.lower) / get_length(range);
  const Expr u = 2.0 * fraction - 1.0;
  std::vector<Expr> polynomials{1.0, u};
  Expr series = 0.0;
  const int first_order = form.is_logarithmic ? 1 : 2;  // the exponential has the term linear in x
  for (int order = first_order; order < first_order + form.term_count; ++order) {
    if (order > 1) polynomials.push_back(2.0 * u * polynomials[order - 1] - polynomials[order - 2]);
    const std::string name = format_message(form.is_logarithmic ? "log_c" : "c", order);
    series = series + Parameter(name, 0) * polynomials[order];
  }
  return Product({exponential, Formula(x, exp(series))});
}

/// Whether `extent` is narrow enough, and far enough from the ends of `range`, to be a peak.
bool is_peak(const PeakExtent& extent, Interval range) {
  return extent.sigma < max_sigma_fraction * get_length(range) &&
         std::min(extent.centre - range.lower, range.upper - extent.centre) >
             min_end_distance * extent.sigma;
}

/// Whether `background`, at the parameter `values`, has a local maximum that qualifies as a peak.
bool has_peak(const Shape& background, const Values& values, Interval range) {
  constexpr std::size_t point_count = 1024;
  const double step = get_length(range) / point_count;
  std::vector<double> positions(point_count);
  for (std::size_t k = 0; k < point_count; ++k) positions[k] = range.lower + (k + 0.5) * step;
  Values own_values;
  for (const Parameter& parameter : background.parameters())
    own_values[parameter.name()] = values.at(parameter.name());
  const Array<double> density = background.density(
      {{background.observables()[0].name(), positions}}, own_values, {}, Device("cpu"));
  for (std::size_t k = 1; k + 1 < point_count; ++k) {
    if (!(density[k] > density[k - 1] && density[k] >= density[k + 1])) continue;
    std::size_t first = k;
    std::size_t last = k;
    while (first > 0 && density[first] > density[k] / 2) --first;
    while (last + 1 < point_count && density[last] > density[k] / 2) ++last;
    if (first > 0 && last + 1 < point_count &&
        is_peak({positions[k], (positions[last] - positions[first]) / fwhm_in_sigmas}, range))
      return true;
  }
  return false;
}

/// A fit of Gaussians and a background.
struct SpectrumFit {
  TrialFit trial;
  BackgroundForm background;
};

/// Returns `data` on a range that ends where the rows end abruptly, as they do at a cut. Such an
/// edge would be described by Gaussians.
SpectrumData trim_at_cuts(SpectrumData data) {
  constexpr double end_fraction = 0.05;  // of the extent of the rows
  constexpr double min_end_count = 20;   // of the entries there, for the end to be abrupt
  const bool is_binned = !data.bin_edges.empty();
  const Interval extent = is_binned ? find_occupied_interval(data) : find_extent(data.values);
  const auto is_abrupt = [&](double end) {
    double weight_sum = 0;
    double variance_sum = 0;
    for (std::size_t row = 0; row < data.values.size(); ++row) {
      if (std::abs(data.values[row] - end) >= end_fraction * get_length(extent)) continue;
      const double weight = data.weights.empty() ? 1 : data.weights[row];
      weight_sum += weight;
      variance_sum += data.variances.empty() ? weight * weight : data.variances[row];
    }
    return weight_sum * weight_sum > min_end_count * variance_sum;
  };
  data.intervals =
      clip_intervals(data.intervals, {is_abrupt(extent.lower) ? extent.lower : -infinity,
                                      is_abrupt(extent.upper) ? extent.upper : infinity});
  data.x = Observable(data.x.name(), data.range().lower, data.range().upper);
  return data;
}

/// Overlapping Gaussians with one common maximum.
struct PeakGroup {
  double position;
  std::vector<PeakEstimate> members;
  std::vector<std::size_t> slots;  ///< of the members
};

double evaluate_gaussians(std::span<const PeakEstimate> gaussians, double position) {
  double sum = 0;
  for (const PeakEstimate& gaussian : gaussians) {
    const double t = (position - gaussian.centre) / gaussian.sigma;
    sum += gaussian.event_count / gaussian.sigma * std::exp(-t * t / 2);
  }
  return sum;
}

/// Returns the local maximum of the sum of `gaussians` that is reached from `position`, by the
/// mean-shift iteration.
double find_local_maximum(std::span<const PeakEstimate> gaussians, double position) {
  constexpr int iteration_count = 1000;
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    double weight_sum = 0;
    double shift_sum = 0;
    for (const PeakEstimate& gaussian : gaussians) {
      const double weight =
          evaluate_gaussians({&gaussian, 1}, position) / gaussian.sigma / gaussian.sigma;
      weight_sum += weight;
      shift_sum += weight * (gaussian.centre - position);
    }
    position += shift_sum / weight_sum;
  }
  return position;
}

/// Returns the local maximum of the sum of `gaussians` to which `member` belongs. Much narrower
/// Gaussians are ignored at first, so that a line on the tail of a broad peak does not acquire it.
double find_parent_maximum(const std::vector<PeakEstimate>& gaussians, const PeakEstimate& member) {
  constexpr double max_sigma_ratio = 4;
  std::vector<PeakEstimate> broad_gaussians = gaussians;
  std::erase_if(broad_gaussians, [&](const PeakEstimate& other) {
    return max_sigma_ratio * other.sigma < member.sigma;
  });
  return find_local_maximum(gaussians, find_local_maximum(broad_gaussians, member.centre));
}

/// Whether the sum of `gaussians` has a deep or a significant minimum between the maxima at the
/// ends of `interval`. Gaussians that approximate one skewed peak can leave a shallow minimum.
bool has_minimum(std::span<const PeakEstimate> gaussians, Interval interval, double entry_weight) {
  constexpr int point_count = 100;
  constexpr double sqrt_two_pi = 2.5066282746310002;  // evaluate_gaussians omits this norm
  constexpr double min_depth_fraction = 0.2;
  constexpr double min_deficit_significance = 3;
  const double level = std::min(evaluate_gaussians(gaussians, interval.lower),
                                evaluate_gaussians(gaussians, interval.upper));
  const double step = get_length(interval) / point_count;
  double deficit = 0;
  double expected = 0;
  for (int k = 1; k < point_count; ++k) {
    const double depth = level - evaluate_gaussians(gaussians, interval.lower + k * step);
    if (depth > min_depth_fraction * level) return true;
    if (depth <= 0) continue;
    deficit += depth * step / sqrt_two_pi;
    expected += level * step / sqrt_two_pi;
  }
  return deficit > min_deficit_significance * std::sqrt(expected * entry_weight);
}

/// Returns the full width at half maximum, by bisection on each side of the maximum.
double compute_full_width(const PeakGroup& group) {
  const double half_maximum = evaluate_gaussians(group.members, group.position) / 2;
  const double max_sigma = std::ranges::max(group.members, {}, &PeakEstimate::sigma).sigma;
  double width = 0;
  for (const double direction : {-1.0, 1.0}) {
    double distance = 0;
    for (int halving = 0; halving < 50; ++halving) {
      const double next = distance + std::ldexp(8 * max_sigma, -halving);
      if (evaluate_gaussians(group.members, group.position + direction * next) > half_maximum)
        distance = next;
    }
    width += distance;
  }
  return width;
}

class PeakFinder {
 public:
  PeakFinder(const SpectrumData& data, const FindPeaksOptions& options)
      : data_(trim_at_cuts(data)),
        spectrum_(data_),
        max_gaussian_count_(options.max_peaks),
        min_nll_reduction_(options.min_significance * options.min_significance / 2) {}

  std::vector<Peak> find() {
    SpectrumFit fit = fit_spectrum({}, {}, {});
    for (int spike_count = 0; std::optional<SpectrumFit> next = extend_fit(fit);) {
      if (!next->trial.has_spike) {
        fit = std::move(*next);
      } else if (++spike_count <= max_spike_count && exclude_spike(next->trial.peaks)) {
        fit = fit_spectrum(fit.trial.peaks, fit.background, fit.trial.values);
      } else {
        break;
      }
    }
    std::vector<Peak> peaks;
    for (const PeakGroup& group : group_gaussians(fit.trial.peaks)) {
      const double fitted_sigma = compute_full_width(group) / fwhm_in_sigmas;
      const Interval window{group.position - 2 * fitted_sigma, group.position + 2 * fitted_sigma};
      const double nll_reduction =
          compute_nll_reduction(fit, group) / spectrum_.compute_overdispersion(window);
      if (!(nll_reduction >= min_nll_reduction_)) continue;
      const double variance = fitted_sigma * fitted_sigma;
      const double rounding_variance =
          integrates_bins() ? 0 : spectrum_.get_rounding_variance(group.position);
      const double sigma = std::sqrt(std::max(variance - rounding_variance, variance / 4));
      Peak& peak = peaks.emplace_back(group.position, sigma * fwhm_in_sigmas, sigma);
      for (const PeakEstimate& member : group.members) peak.event_count += member.event_count;
      peak.significance = std::sqrt(2 * nll_reduction);
    }
    std::ranges::sort(peaks, {}, &Peak::position);
    return peaks;
  }

 private:
  [[nodiscard]] PeakModel make_model(std::size_t gaussian_count, BackgroundForm background) const {
    const Observable& x = spectrum_.x();
    std::vector<Shape> shapes{make_background(x, spectrum_.range(), background)};
    Yields yields{{Parameter("background", 1)}};
    for (std::size_t k = 0; k < gaussian_count; ++k) {
      shapes.push_back(Gaussian(x, Parameter(format_message("mean", k), spectrum_.range().lower),
                                Parameter(format_message("sigma", k), spectrum_.range_length())));
      yields.values.push_back(Parameter(format_message("yield", k), 1));
    }
    return {Sum(shapes, yields), spectrum_.range()};
  }

  [[nodiscard]] bool integrates_bins() const {
    return spectrum_.counts().size() <= max_integrated_bin_count;
  }

  [[nodiscard]] PeakSearch make_search(const PeakModel& model) const {
    return {model, spectrum_, {.integrates_bins = integrates_bins(), .prefers_spikes = true}};
  }

  [[nodiscard]] SpectrumFit fit_spectrum(const PeakAssignment& peaks, BackgroundForm background,
                                         const Values& previous_values) const {
    const PeakModel model = make_model(peaks.size(), background);
    return {make_search(model).fit_trial(peaks, previous_values), background};
  }

  /// Whether the background of `fit` describes a peak, which would then not be reported.
  [[nodiscard]] bool has_peaked_background(const SpectrumFit& fit) const {
    return fit.background.term_count > 0 && fit.trial.nll < infinity &&
           has_peak(make_background(spectrum_.x(), spectrum_.range(), fit.background),
                    fit.trial.values, spectrum_.range());
  }

  /// Returns `fit` with a further Gaussian, which may be a spike, or with further terms. Returns
  /// nothing if neither is significant.
  [[nodiscard]] std::optional<SpectrumFit> extend_fit(const SpectrumFit& fit) const {
    const Interval range = spectrum_.range();
    const bool allows_logarithm =
        range.lower > 0 && range.upper >= min_logarithmic_ratio * range.lower;
    std::optional<SpectrumFit> best;
    double best_cost = fit.trial.cost;
    for (int added_count = 1; added_count <= max_added_term_count; ++added_count) {
      const int term_count = fit.background.term_count + added_count;
      for (const bool is_logarithmic : {false, true}) {
        if (term_count > max_term_count || (is_logarithmic && !allows_logarithm)) continue;
        SpectrumFit next =
            fit_spectrum(fit.trial.peaks, {term_count, is_logarithmic}, fit.trial.values);
        const double cost = next.trial.cost + term_penalty * added_count;
        if (next.trial.has_spike || !(cost < best_cost) || has_peaked_background(next)) continue;
        best = std::move(next);
        best_cost = cost;
      }
    }
    if (const std::size_t slot = fit.trial.peaks.size(); slot < max_gaussian_count_) {
      const PeakModel model = make_model(slot + 1, fit.background);
      TrialFit current = fit.trial;
      current.peaks.emplace_back();
      const TrialFit next = make_search(model).add_peak(current, slot);
      // A Gaussian that fills the range is also a background with one term; the peak is preferred.
      if (next.cost < best_cost + term_penalty &&
          fit.trial.cost - next.cost >= min_nll_reduction_) {
        SpectrumFit extended{next, fit.background};
        if (next.has_spike || !has_peaked_background(extended)) return extended;
        return fit_spectrum(next.peaks, {}, {});
      }
    }
    return best;
  }

  /// Removes from the spectrum the rounding interval under the spike among `peaks`. Returns whether
  /// that has changed the spectrum and left rows in it.
  bool exclude_spike(const PeakAssignment& peaks) {
    for (const std::optional<PeakEstimate>& peak : peaks) {
      if (!peak || !is_spike(*peak, spectrum_)) continue;
      const Interval excluded = spectrum_.grid().find_interval(peak->centre);
      SpectrumData remaining = data_;
      remaining.intervals = clip_intervals(data_.intervals, {-infinity, excluded.lower});
      for (const Interval interval : clip_intervals(data_.intervals, {excluded.upper, infinity}))
        remaining.intervals.push_back(interval);
      const auto is_remaining = [&](double position) {
        return is_inside(position, remaining.range());
      };
      if (remaining.intervals.empty() || std::ranges::none_of(data_.values, is_remaining)) continue;
      Spectrum spectrum(remaining);
      if (spectrum.sample_weights().empty() ||
          spectrum.sample_weights() == spectrum_.sample_weights())
        continue;
      data_ = std::move(remaining);
      spectrum_ = std::move(spectrum);
      return true;
    }
    return false;
  }

  /// Groups the Gaussians that are no part of the background by the maxima of their sum.
  [[nodiscard]] std::vector<PeakGroup> group_gaussians(const PeakAssignment& peaks) const {
    std::vector<PeakEstimate> gaussians;
    std::vector<std::size_t> slots;
    const Interval range = spectrum_.range();
    for (std::size_t slot = 0; slot < peaks.size(); ++slot) {
      const std::optional<PeakEstimate>& peak = peaks[slot];
      if (peak && peak->event_count > 0 && is_peak(*peak, range)) {
        gaussians.push_back(*peak);
        slots.push_back(slot);
      }
    }
    std::vector<PeakGroup> groups;
    for (std::size_t k = 0; k < gaussians.size(); ++k) {
      const double position = find_parent_maximum(gaussians, gaussians[k]);
      auto group = std::ranges::find_if(groups, [&](const PeakGroup& other) {
        const double sigma = std::min(gaussians[k].sigma, other.members[0].sigma);
        const Interval interval{std::min(position, other.position),
                                std::max(position, other.position)};
        return get_length(interval) < sigma / 2 ||
               !has_minimum(gaussians, interval, spectrum_.entry_weight());
      });
      if (group == groups.end()) group = groups.insert(group, {position, {}, {}});
      if (evaluate_gaussians(gaussians, position) > evaluate_gaussians(gaussians, group->position))
        group->position = position;
      group->members.push_back(gaussians[k]);
      group->slots.push_back(slots[k]);
    }
    return groups;
  }

  /// Returns the increase of the NLL if `group` is removed and all else is fitted again.
  [[nodiscard]] double compute_nll_reduction(const SpectrumFit& fit, const PeakGroup& group) const {
    PeakAssignment others;
    for (std::size_t slot = 0; slot < fit.trial.peaks.size(); ++slot) {
      if (std::ranges::count(group.slots, slot) == 0) others.push_back(fit.trial.peaks[slot]);
    }
    const auto fit_nll = [&](BackgroundForm form, const Values& previous_values) {
      const SpectrumFit without = fit_held_gaussians(others, form, previous_values);
      return without.trial.nll < infinity && !has_peaked_background(without) ? without.trial.nll
                                                                             : infinity;
    };
    // A warm start is poor if the background vanishes under the peak, so there is a cold start too.
    // Terms with which the background takes over the peak are removed.
    double cold_nll = infinity;
    for (auto form = fit.background; cold_nll == infinity && form.term_count >= 0;
         --form.term_count)
      cold_nll = fit_nll(form, {});
    return std::min(cold_nll, fit_nll(fit.background, fit.trial.values)) - fit.trial.nll;
  }

  /// Fits the background and the yields. The `gaussians` keep their positions and widths, or one
  /// would take over a peak that has been removed.
  [[nodiscard]] SpectrumFit fit_held_gaussians(PeakAssignment gaussians, BackgroundForm background,
                                               const Values& previous_values) const {
    const PeakModel model = make_model(gaussians.size(), background);
    Replacements held;
    for (std::size_t k = 0; k < gaussians.size(); ++k) {
      const std::optional<PeakEstimate>& peak = gaussians[k];
      if (!peak) continue;
      held.emplace(format_message("mean", k), peak->centre);
      held.emplace(format_message("sigma", k), peak->sigma);
    }
    std::ranges::sort(gaussians, {}, [](const auto& peak) { return peak ? peak->centre : 0; });
    const PeakModel held_model(replace_shape_variables(model.root().shape, held),
                               spectrum_.range());
    gaussians.resize(held_model.slots().size());
    for (std::optional<PeakEstimate>& peak : gaussians) {
      if (peak) peak->fitted_slot.reset();
    }
    return {make_search(held_model).fit_trial(gaussians, previous_values), background};
  }

  SpectrumData data_;
  Spectrum spectrum_;
  std::size_t max_gaussian_count_;
  double min_nll_reduction_;
};

/// `data` is a Data or a Histogram. A likelihood validates it, and selects the rows in the ranges.
template <class DataType>
std::vector<Peak> find_peaks_in(const DataType& data, const Histogram* histogram,
                                const Observable& x, const FindPeaksOptions& options) {
  if (!(options.min_significance >= 1) || options.min_significance == infinity) {
    throw_error("min_significance is ", options.min_significance,
                "; it must be finite and at least 1");
  }
  if (options.max_peaks < 1 || options.max_peaks > max_peak_count)
    throw_error("max_peaks is ", options.max_peaks, "; it must be from 1 to ", max_peak_count);
  const Sum extended_model({Uniform(x)}, Yields{{Parameter("(yield)", 1)}});  // allows no events
  const Likelihood likelihood(
      extended_model, data,
      {.device = Device("cpu"), .weights = options.weights, .ranges = options.ranges});
  const ChannelData rows = std::move(likelihood.copy_channel_data()[0]);
  if (!(sum_weights(rows) > 0)) {
    if (likelihood.events() > 0 || likelihood.excluded() == 0) return {};
    throw_error("there are no events in range: all ", likelihood.excluded(), " values of '",
                x.name(), "' are outside ",
                options.ranges.empty() ? format_message("[", x.lower(), ", ", x.upper(), "]")
                                       : "the intervals in ranges",
                "; check the range and the unit of the observable");
  }
  return PeakFinder(make_spectrum_data(rows, x, histogram), options).find();
}

/// Returns `histogram` summed over the axes other than that of `x`. A histogram that lacks that
/// axis, or whose sizes are inconsistent, is returned unchanged for the likelihood to reject.
Histogram sum_other_axes(const Histogram& histogram, const Observable& x) {
  const auto axis = std::ranges::find(histogram.axes, x.name(), &Histogram::Axis::observable);
  std::size_t size = 1;
  std::size_t stride = 1;
  for (auto other = histogram.axes.begin(); other != histogram.axes.end(); ++other) {
    if (other->edges.size() < 2) return histogram;
    size *= other->edges.size() - 1;
    if (other > axis) stride *= other->edges.size() - 1;
  }
  const bool has_variances = !histogram.variances.empty();
  if (axis == histogram.axes.end() || histogram.counts.size() != size ||
      (has_variances && histogram.variances.size() != size))
    return histogram;
  const auto sum_bins = [&](const std::vector<double>& contents) {
    std::vector<double> sums(contents.empty() ? 0 : axis->edges.size() - 1);
    for (std::size_t bin = 0; bin < contents.size(); ++bin)
      sums[bin / stride % sums.size()] += contents[bin];
    return sums;
  };
  return {{*axis}, sum_bins(histogram.counts), sum_bins(histogram.variances)};
}

}  // namespace
}  // namespace initial_values

std::vector<Peak> find_peaks(const Data& data, const Observable& observable,
                             const FindPeaksOptions& options) {
  return initial_values::find_peaks_in(data, nullptr, observable, options);
}

std::vector<Peak> find_peaks(const Histogram& histogram, const Observable& observable,
                             const FindPeaksOptions& options) {
  const Histogram projection = initial_values::sum_other_axes(histogram, observable);
  return initial_values::find_peaks_in(projection, &projection, observable, options);
}

}  // namespace femtobarn::stats
