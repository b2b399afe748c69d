#pragma once

// The search for the initial values of a model of peaks on a background.
//
// The background is fitted first. Peaks are then added one at a time: each excess over the current
// fit is a candidate, the model is fitted from each candidate, and the best fit is kept. All these
// fits use the bins of a Spectrum, so their time does not grow with the number of events.

#include "stats/inference/initial_values/trial_model.hpp"

namespace femtobarn::stats::initial_values {

/// A fit of a trial model to a spectrum.
struct TrialFit {
  PeakAssignment peaks;
  Values values{};  ///< empty if the fit failed
  /// The NLL of the effective entries; infinite if the fit failed.
  double nll = infinity;
  /// `nll` plus each peak's trials penalty. A decrease is a gain, and z standard deviations make a
  /// gain of z^2 / 2.
  double cost = infinity;
  /// Whether a peak is narrower than the data resolve, which makes `cost` meaningless.
  bool has_spike = false;
  std::optional<Shape> shape{};  ///< nothing if the fit failed
  /// The parameters that converged away from their limits, with a finite error.
  std::set<std::string> determined_names{};

  /// Whether this fit has no spike, and `other` has one or a higher cost.
  [[nodiscard]] bool is_better_than(const TrialFit& other) const;
};

struct PeakSearchOptions {
  /// Whether trial fits integrate the model over the bins. That is exact for coarse bins too, but
  /// slow for many bins.
  bool integrates_bins = false;
  /// Whether add_peak returns a decisive spike in preference to a peak.
  bool prefers_spikes = false;
};

/// Whether `peak` is narrower than `spectrum` resolves.
bool is_spike(const PeakExtent& peak, const Spectrum& spectrum);

/// Runs trial fits of `model` to `spectrum`, both of which must outlive it.
class PeakSearch {
 public:
  PeakSearch(const PeakModel& model, const Spectrum& spectrum, PeakSearchOptions options = {});

  struct Outcome {
    TrialFit best;                        ///< has a peak in every slot
    double min_nll_reduction = infinity;  ///< of the peaks, when they were added
    double max_nll_reduction = 0;
  };
  [[nodiscard]] Outcome run() const;

  /// Fits from `peaks`, with `previous_values` as the warm start. The parameter `held_name`, if
  /// given, is fixed at its start.
  [[nodiscard]] TrialFit fit_trial(const PeakAssignment& peaks, const Values& previous_values,
                                   const std::string& held_name = {}) const;

  /// Returns the best fit with one more peak than `current`: in `slot` if that has bounds, and
  /// otherwise in any slot without bounds.
  [[nodiscard]] TrialFit add_peak(const TrialFit& current, std::size_t slot) const;

 private:
  struct ExcessFits {
    std::optional<TrialFit> best;   ///< of the fits without a spike
    std::optional<TrialFit> spike;  ///< the fit of a decisive excess that is a spike
  };

  [[nodiscard]] bool is_free(std::size_t slot) const { return !model_.slots()[slot].bounds; }
  [[nodiscard]] Likelihood make_likelihood(const TrialModel& model) const;
  [[nodiscard]] ExcessScan scan_residuals(const TrialFit& trial,
                                          ExcessSign sign = ExcessSign::positive) const;
  [[nodiscard]] ExcessFits fit_excesses(const TrialFit& current, std::size_t slot,
                                        std::span<const Excess> excesses) const;
  void fit_split_peaks(const TrialFit& current, std::size_t slot,
                       std::vector<TrialFit>& trials) const;
  void fit_broad_peaks(const TrialFit& current, std::size_t slot, Interval bounds,
                       std::vector<TrialFit>& trials) const;
  void fit_assignments(const PeakAssignment& peaks, PeakEstimate added, std::size_t slot,
                       const Values& previous_values, std::vector<TrialFit>& trials) const;
  [[nodiscard]] std::vector<std::vector<std::size_t>> list_slot_choices(std::size_t count) const;
  [[nodiscard]] std::vector<PeakEstimate> list_free_peaks(const PeakAssignment& peaks) const;
  [[nodiscard]] PeakAssignment assign_free_slots(PeakAssignment peaks,
                                                 std::span<const std::size_t> slots,
                                                 std::span<const PeakEstimate> free_peaks,
                                                 std::span<const std::size_t> order) const;
  [[nodiscard]] TrialFit vary_slopes(TrialFit best) const;
  [[nodiscard]] TrialFit replace_peaks(TrialFit best) const;
  [[nodiscard]] std::optional<TrialFit> fit_deficit(const TrialFit& best, std::size_t slot) const;
  [[nodiscard]] TrialFit sort_peaks(const TrialFit& best) const;

  const PeakModel& model_;
  const Spectrum& spectrum_;
  PeakSearchOptions options_;
  std::vector<std::size_t> free_slots_;  ///< the slots without bounds
};

struct SearchResult {
  Spectrum spectrum;
  TrialFit best;
  double max_nll_reduction;  ///< of the most significant peak, scaled to all rows; 0 without peaks
};

/// Searches `data` for the best fit with a peak in every slot of `model`. A large sample is first
/// searched on a subsample, which suffices if every peak is unambiguous there.
SearchResult search_peaks(const PeakModel& model, const SpectrumData& data);

}  // namespace femtobarn::stats::initial_values
