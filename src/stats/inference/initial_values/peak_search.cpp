#include "stats/inference/initial_values/peak_search.hpp"

#include <cmath>
#include <tuple>

#include "femtobarn/core/error.hpp"
#include "femtobarn/stats/fit.hpp"
#include "femtobarn/stats/shapes.hpp"
#include "stats/inference/initial_values/shape_rewriting.hpp"

namespace femtobarn::stats::initial_values {
namespace {

constexpr int max_trial_evaluations = 60;
constexpr std::size_t max_assignment_count = 6;
constexpr int max_combination_count = 1000;
/// The width of the window in which a Gaussian is most significant.
constexpr double window_in_sigmas = 3;
/// An excess is fitted if its gain is at least this fraction of the best gain so far.
constexpr double min_nll_reduction_ratio = 0.3;
constexpr double significant_nll_reduction = 12.5;
constexpr double decisive_nll_reduction = 50;
constexpr double cost_tolerance = 0.01;

/// Returns the indices of `peaks` from left to right; of two concentric peaks, the narrower first.
std::vector<std::size_t> order_peaks(std::span<const PeakEstimate> peaks) {
  std::vector<std::size_t> order(peaks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return peaks[index].centre; });
  for (std::size_t pass = 0; pass < order.size(); ++pass) {
    for (std::size_t k = 0; k + 1 < order.size(); ++k) {
      const PeakEstimate& left = peaks[order[k]];
      const PeakEstimate& right = peaks[order[k + 1]];
      if (right.sigma < left.sigma && right.centre - left.centre < 0.5 * right.sigma)
        std::swap(order[k], order[k + 1]);
    }
  }
  return order;
}

/// Returns the fit with the lowest cost, preferring one that succeeded and has no spike.
const TrialFit& select_best_trial(const std::vector<TrialFit>& trials) {
  return *std::ranges::min_element(trials, {}, [](const TrialFit& trial) {
    return std::tuple(trial.cost == infinity, trial.has_spike, trial.cost);
  });
}

std::vector<PeakExtent> list_extents(const PeakAssignment& peaks) {
  std::vector<PeakExtent> extents;
  for (const std::optional<PeakEstimate>& peak : peaks) {
    if (peak) extents.push_back({peak->centre, peak->sigma});
  }
  return extents;
}

Shape fix_parameter(const Shape& shape, const std::string& name) {
  const auto parameter = std::ranges::find(shape.parameters(), name, &Parameter::name);
  return replace_shape_variables(
      shape, {{name, Parameter(name, parameter->start(), -infinity, infinity, true)}});
}

}  // namespace

bool is_spike(const PeakExtent& peak, const Spectrum& spectrum) {
  return std::ranges::any_of(std::array{-1, 0, 1}, [&](int offset) {
    return peak.sigma <
           min_sigma_in_steps * spectrum.get_resolution(peak.centre + offset * peak.sigma);
  });
}

bool TrialFit::is_better_than(const TrialFit& other) const {
  return !has_spike && cost < (other.has_spike ? infinity : other.cost) - cost_tolerance;
}

PeakSearch::PeakSearch(const PeakModel& model, const Spectrum& spectrum, PeakSearchOptions options)
    : model_(model), spectrum_(spectrum), options_(options) {
  for (std::size_t slot = 0; slot < model.slots().size(); ++slot) {
    if (is_free(slot)) free_slots_.push_back(slot);
  }
}

PeakSearch::Outcome PeakSearch::run() const {
  const std::size_t slot_count = model_.slots().size();
  Outcome outcome{vary_slopes(fit_trial(PeakAssignment(slot_count), {}))};
  TrialFit& best = outcome.best;
  for (const bool takes_free_slots : {false, true}) {
    for (std::size_t slot = 0; slot < slot_count; ++slot) {
      if (is_free(slot) != takes_free_slots) continue;
      const double previous_cost = best.cost;
      best = add_peak(best, slot);
      outcome.min_nll_reduction = std::min(outcome.min_nll_reduction, previous_cost - best.cost);
      outcome.max_nll_reduction = std::max(outcome.max_nll_reduction, previous_cost - best.cost);
    }
  }
  if (slot_count == 0) return outcome;
  if (slot_count > 1) best = replace_peaks(std::move(best));
  for (std::size_t slot = 0; slot < slot_count && model_.allows_deficits(); ++slot) {
    std::optional<TrialFit> deficit = fit_deficit(best, slot);
    if (!deficit) continue;
    outcome.max_nll_reduction = std::max(outcome.max_nll_reduction, best.cost - deficit->cost);
    best = std::move(*deficit);
  }
  // Fits that lacked a strong peak may have left other parameters in a local minimum.
  PeakAssignment estimates = best.peaks;
  for (std::optional<PeakEstimate>& peak : estimates) {
    if (peak) peak->fitted_slot.reset();
  }
  if (TrialFit restarted = fit_trial(estimates, {}); restarted.is_better_than(best))
    best = std::move(restarted);
  best = sort_peaks(vary_slopes(std::move(best)));
  return outcome;
}

Likelihood PeakSearch::make_likelihood(const TrialModel& model) const {
  const std::string& name = spectrum_.x().name();
  LikelihoodOptions options{
      .device = Device("cpu"), .ranges = spectrum_.binned_ranges(), .constraints = model.priors};
  if (!options_.integrates_bins) {
    options.weights = Column(spectrum_.sample_weights());
    return {model.shape, Data{{name, spectrum_.sample_positions()}}, options};
  }
  Histogram histogram{{{name, spectrum_.edges()}}, spectrum_.counts()};
  for (double& count : histogram.counts) count = std::max(count, 0.0) * spectrum_.entry_weight();
  return {model.shape, histogram, options};
}

TrialFit PeakSearch::fit_trial(const PeakAssignment& peaks, const Values& previous_values,
                               const std::string& held_name) const {
  std::optional<TrialModel> model;
  Result result;
  try {
    model = build_trial_model(model_, spectrum_, peaks, previous_values);
    if (!held_name.empty()) model->shape = fix_parameter(model->shape, held_name);
    result = fit(make_likelihood(*model), {.retries = 0, .max_evaluations = max_trial_evaluations});
  } catch (const ArgumentError&) {
    return {peaks};  // if every start fails, the caller's own fit reports the cause
  }
  // At its minimum, an extended unbinned NLL has this term in addition.
  const std::vector<double>& weights = spectrum_.sample_weights();
  const double total = std::reduce(weights.begin(), weights.end());
  const double extended_term =
      model->shape.yield() && !options_.integrates_bins ? total * (1 - std::log(total)) : 0;
  const double nll = (result.nll - extended_term) / spectrum_.entry_weight();
  TrialFit trial{.peaks = extract_peaks(model_, *model, result.values),
                 .values = result.values,
                 .nll = nll,
                 .cost = nll,
                 .shape = model->shape};
  for (const std::optional<PeakEstimate>& peak : trial.peaks) {
    if (!peak) continue;
    trial.cost += compute_trials_penalty(spectrum_, window_in_sigmas * peak->sigma);
    trial.has_spike = trial.has_spike || is_spike(*peak, spectrum_);
  }
  for (const auto& [name, error] : result.errors) {
    if (result.converged && error > 0 && error < infinity) trial.determined_names.insert(name);
  }
  for (const std::string& name : result.parameters_at_limit) trial.determined_names.erase(name);
  return trial;
}

ExcessScan PeakSearch::scan_residuals(const TrialFit& trial, ExcessSign sign) const {
  const Shape shape = trial.shape ? *trial.shape : Uniform(spectrum_.x());
  return {spectrum_, spectrum_.compute_expected_counts(shape, trial.values), sign};
}

TrialFit PeakSearch::add_peak(const TrialFit& current, std::size_t slot) const {
  const Interval bounds = model_.slots()[slot].bounds.value_or(model_.search_range());
  const ExcessScan scan = scan_residuals(current);
  // A separate peak in the data takes precedence over a better description of a known one.
  const std::vector<PeakExtent> known_peaks = list_extents(current.peaks);
  const ExcessFits maxima = fit_excesses(current, slot, scan.find_maxima(bounds, known_peaks));
  if (maxima.spike && options_.prefers_spikes) return *maxima.spike;
  if (maxima.best) return *maxima.best;

  const ExcessFits excesses = fit_excesses(current, slot, scan.find_excesses(bounds));
  std::vector<TrialFit> trials;
  if (excesses.best) trials.push_back(*excesses.best);
  if (is_free(slot)) fit_split_peaks(current, slot, trials);
  if (!excesses.best || current.cost - excesses.best->cost < decisive_nll_reduction)
    fit_broad_peaks(current, slot, bounds, trials);
  const TrialFit& best = select_best_trial(trials);
  if (current.cost - best.cost > significant_nll_reduction) return best;
  // A significant spike is returned for the caller to reject, not hidden by a fluctuation.
  return maxima.spike.value_or(excesses.spike.value_or(best));
}

PeakSearch::ExcessFits PeakSearch::fit_excesses(const TrialFit& current, std::size_t slot,
                                                std::span<const Excess> excesses) const {
  ExcessFits fits;
  double min_nll_reduction = 0;
  for (const Excess& excess : excesses) {
    if (excess.nll_reduction < min_nll_reduction) continue;
    const double min_sigma = 2 * min_sigma_in_steps * spectrum_.get_resolution(excess.centre);
    const double sigma = std::max(excess.width / window_in_sigmas, min_sigma);
    std::vector<TrialFit> trials;
    fit_assignments(current.peaks, {{excess.centre, sigma}, excess.event_count}, slot,
                    current.values, trials);
    for (const TrialFit& trial : trials) {
      if (trial.has_spike && excess.nll_reduction > decisive_nll_reduction) {
        if (!fits.spike) fits.spike = trial;
      } else if (trial.is_better_than(fits.best.value_or(TrialFit()))) {
        fits.best = trial;
        const double achieved_nll_reduction =
            std::min(excess.nll_reduction, current.cost - trial.cost);
        min_nll_reduction =
            std::max(min_nll_reduction, min_nll_reduction_ratio * achieved_nll_reduction);
      }
    }
  }
  return fits;
}

/// Splits each peak in two ways: into a core and a tail, and into an unresolved doublet.
void PeakSearch::fit_split_peaks(const TrialFit& current, std::size_t slot,
                                 std::vector<TrialFit>& trials) const {
  for (std::size_t split_slot = 0; split_slot < current.peaks.size(); ++split_slot) {
    const std::optional<PeakEstimate>& peak = current.peaks[split_slot];
    if (!peak) continue;
    for (const auto& [shift, added_scale] : {std::pair(0.0, 1.6), std::pair(0.6, 0.7)}) {
      const double offset = shift * peak->sigma;
      const double count = peak->event_count / 2;
      PeakAssignment peaks = current.peaks;
      peaks[split_slot] =
          PeakEstimate{{peak->centre - offset, 0.7 * peak->sigma}, count, peak->anchor};
      fit_assignments(peaks, {{peak->centre + offset, added_scale * peak->sigma}, count}, slot,
                      current.values, trials);
    }
  }
}

/// A fit of the background alone can absorb a broad peak, which then leaves no excess.
void PeakSearch::fit_broad_peaks(const TrialFit& current, std::size_t slot, Interval bounds,
                                 std::vector<TrialFit>& trials) const {
  for (const double fraction : {0.2, 0.4, 0.6, 0.8}) {
    const PeakExtent extent{bounds.lower + get_length(bounds) * fraction,
                            spectrum_.range_length() / 10};
    fit_assignments(current.peaks, {extent, spectrum_.event_count() / 10}, slot, current.values,
                    trials);
    if (get_length(bounds) == 0) break;
  }
}

/// Appends to `trials` the fits of `peaks` and `added`, for each distinct assignment of the peaks
/// to the free slots, and for each anchor of the slot that receives `added`.
void PeakSearch::fit_assignments(const PeakAssignment& peaks, PeakEstimate added, std::size_t slot,
                                 const Values& previous_values,
                                 std::vector<TrialFit>& trials) const {
  const auto fit_anchors = [&](PeakAssignment assignment, std::size_t added_slot) {
    for (added.anchor = 0; added.anchor < model_.slots()[added_slot].anchor_count; ++added.anchor) {
      assignment[added_slot] = added;
      trials.push_back(fit_trial(assignment, previous_values));
    }
  };
  if (!is_free(slot)) {
    fit_anchors(peaks, slot);
    return;
  }
  std::vector<PeakEstimate> free_peaks = list_free_peaks(peaks);
  free_peaks.insert(free_peaks.begin(), added);
  const std::vector<std::size_t> order = order_peaks(free_peaks);
  const auto added_rank = std::ranges::find(order, 0U) - order.begin();
  for (const std::vector<std::size_t>& slots : list_slot_choices(order.size()))
    fit_anchors(assign_free_slots(peaks, slots, free_peaks, order), slots[added_rank]);
}

/// Returns ascending choices of `count` free slots that differ in their sequences of signatures.
std::vector<std::vector<std::size_t>> PeakSearch::list_slot_choices(std::size_t count) const {
  std::vector<std::vector<std::size_t>> choices;
  std::set<std::string> seen_signatures;
  std::vector<char> is_selected(free_slots_.size());
  std::fill_n(is_selected.begin(), count, 1);
  for (int k = 0; k < max_combination_count && choices.size() < max_assignment_count; ++k) {
    std::vector<std::size_t> slots;
    std::string signature;
    for (std::size_t index = 0; index < free_slots_.size(); ++index) {
      if (is_selected[index] == 0) continue;
      slots.push_back(free_slots_[index]);
      signature += model_.slots()[slots.back()].signature + "|";
    }
    if (seen_signatures.insert(signature).second) choices.push_back(std::move(slots));
    if (!std::ranges::prev_permutation(is_selected).found) break;
  }
  return choices;
}

std::vector<PeakEstimate> PeakSearch::list_free_peaks(const PeakAssignment& peaks) const {
  std::vector<PeakEstimate> free_peaks;
  for (const std::size_t slot : free_slots_) {
    if (const std::optional<PeakEstimate>& peak = peaks[slot]) free_peaks.push_back(*peak);
  }
  return free_peaks;
}

/// Returns `peaks` with `free_peaks[order[k]]` in `slots[k]`, and the other free slots empty.
PeakAssignment PeakSearch::assign_free_slots(PeakAssignment peaks,
                                             std::span<const std::size_t> slots,
                                             std::span<const PeakEstimate> free_peaks,
                                             std::span<const std::size_t> order) const {
  for (const std::size_t slot : free_slots_) peaks[slot].reset();
  for (std::size_t k = 0; k < order.size(); ++k) peaks[slots[k]] = free_peaks[order[k]];
  return peaks;
}

/// Another factor or term of the background can compensate for a wrong slope, which gives the
/// likelihood several minima. Each slope is therefore held at other values, and released from
/// there.
TrialFit PeakSearch::vary_slopes(TrialFit best) const {
  if (model_.background_count() < 2) return best;
  for (const std::string& name : model_.slope_names()) {
    const TrialFit origin = best;
    if (!origin.values.contains(name)) continue;
    const double slope = origin.values.at(name);
    const double unit = std::max(1 / spectrum_.range_length(), std::abs(slope) / 4);
    for (const int offset : {-8, -4, -2, 2, 4, 8}) {
      Values values = origin.values;
      values[name] = slope + offset * unit;
      const TrialFit held = fit_trial(origin.peaks, values, name);
      if (!held.shape) continue;
      TrialFit released = fit_trial(held.peaks, held.values);
      if (released.is_better_than(best)) best = std::move(released);
    }
  }
  return best;
}

/// Removes each free peak in turn, the widest first, and searches again while a significant excess
/// remains. An early fit, with too few peaks, can use one for several lines or for the background.
TrialFit PeakSearch::replace_peaks(TrialFit best) const {
  std::vector<std::size_t> slots = free_slots_;
  std::ranges::stable_sort(slots, std::greater(), [&](std::size_t slot) {
    const std::optional<PeakEstimate>& peak = best.peaks[slot];
    return peak ? peak->sigma : 0;
  });
  for (const std::size_t slot : slots) {
    const std::vector<Excess> excesses = scan_residuals(best).find_excesses(model_.search_range());
    if (excesses.empty() || excesses[0].nll_reduction < significant_nll_reduction / 2) break;
    PeakAssignment peaks = best.peaks;
    peaks[slot].reset();
    TrialFit replaced = add_peak(fit_trial(peaks, best.values), slot);
    if (replaced.is_better_than(best)) best = std::move(replaced);
  }
  return best;
}

/// Returns the fit with a deficit in place of the peak in `slot`, if that deficit is significant
/// and improves on `best`. A local maximum of the data takes precedence.
std::optional<TrialFit> PeakSearch::fit_deficit(const TrialFit& best, std::size_t slot) const {
  constexpr double initial_depth_ratio = 0.7;  // keeps the density positive in an empty window
  const Interval bounds = model_.slots()[slot].bounds.value_or(model_.search_range());
  PeakAssignment others = best.peaks;
  others[slot].reset();
  const TrialFit without = fit_trial(others, best.values);
  if (!scan_residuals(without).find_maxima(bounds, list_extents(without.peaks)).empty()) return {};
  std::vector<Excess> deficits =
      scan_residuals(without, ExcessSign::negative).find_excesses(bounds);
  std::erase_if(deficits, [](const Excess& deficit) {
    return deficit.nll_reduction < significant_nll_reduction / 2;
  });
  for (Excess& deficit : deficits) deficit.event_count *= initial_depth_ratio;
  std::optional<TrialFit> trial = fit_excesses(without, slot, deficits).best;
  if (!trial || !trial->is_better_than(best) ||
      without.cost - trial->cost < significant_nll_reduction)
    return {};
  return trial;
}

/// Returns the fit with the free slots in order, since peaks can cross in a fit. Overlapping peaks
/// have no clear order, so those with different signatures take the order with the lower cost.
TrialFit PeakSearch::sort_peaks(const TrialFit& best) const {
  const std::vector<PeakEstimate> free_peaks = list_free_peaks(best.peaks);
  const auto fit_order = [&](const std::vector<std::size_t>& order) {
    if (std::ranges::is_sorted(order)) return best;
    return fit_trial(assign_free_slots(best.peaks, free_slots_, free_peaks, order), best.values);
  };
  const std::vector<std::size_t> order = order_peaks(free_peaks);
  std::vector<TrialFit> trials{fit_order(order)};
  for (std::size_t k = 0; k + 1 < order.size(); ++k) {
    const PeakEstimate& left = free_peaks[order[k]];
    const PeakEstimate& right = free_peaks[order[k + 1]];
    if (model_.slots()[free_slots_[k]].signature == model_.slots()[free_slots_[k + 1]].signature ||
        std::abs(right.centre - left.centre) >= std::max(left.sigma, right.sigma))
      continue;
    std::vector<std::size_t> swapped = order;
    std::swap(swapped[k], swapped[k + 1]);
    trials.push_back(fit_order(swapped));
  }
  return select_best_trial(trials);
}

SearchResult search_peaks(const PeakModel& model, const SpectrumData& data) {
  // A subsample of a histogram's rows would lack whole bins.
  std::size_t stride = data.bin_edges.empty() ? choose_stride(data.values, data.range()) : 1;
  for (;; stride = 1) {
    Spectrum spectrum(data, stride);
    PeakSearch::Outcome outcome = PeakSearch(model, spectrum).run();
    if (stride == 1 ||
        (outcome.min_nll_reduction > decisive_nll_reduction && !outcome.best.has_spike))
      return {std::move(spectrum), std::move(outcome.best), outcome.max_nll_reduction * stride};
  }
}

}  // namespace femtobarn::stats::initial_values
