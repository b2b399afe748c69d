#pragma once

// A model whose parameters start at given peaks, and at estimates from a spectrum.

#include "stats/inference/initial_values/excess_scan.hpp"
#include "stats/inference/initial_values/peak_model.hpp"

namespace femtobarn::stats::initial_values {

/// The peak of the data that is assigned to a slot.
struct PeakEstimate : PeakExtent {
  double event_count;                        ///< negative for a deficit
  std::size_t anchor = 0;                    ///< selects the lines of the slot that are at `centre`
  std::optional<std::size_t> fitted_slot{};  ///< the slot whose fit gave the peak, if any
};

/// A peak for each slot. The lines of a slot without one are omitted from the model.
using PeakAssignment = std::vector<std::optional<PeakEstimate>>;

struct TrialModel {
  /// Its parameters have the names of the model's, with estimated starts and narrowed limits. While
  /// peaks are omitted, temporary yields and fractions replace those of the model.
  Shape shape;
  /// Weak constraints that keep the parameters of tails off the plateaus of the likelihood.
  std::vector<Constraint> priors;
  /// The number of events of each line, or nothing if the line is omitted.
  std::vector<std::optional<Expr>> line_yields;
};

/// Builds the trial model for `peaks`. `previous_values`, which may be empty, come from an earlier
/// fit and are the warm start of the backgrounds and of the peaks that this fit gave.
TrialModel build_trial_model(const PeakModel& model, const Spectrum& spectrum,
                             const PeakAssignment& peaks, const Values& previous_values);

/// Returns the peaks that `trial` has at the parameter `values`.
PeakAssignment extract_peaks(const PeakModel& model, const TrialModel& trial, const Values& values);

}  // namespace femtobarn::stats::initial_values
