#pragma once

// Estimates for the arguments of shapes, and their conversion to parameters.

#include "stats/inference/initial_values/peak_model.hpp"
#include "stats/inference/initial_values/shape_rewriting.hpp"
#include "stats/inference/initial_values/spectrum.hpp"

namespace femtobarn::stats::initial_values {

/// The value and the plausible limits of one argument. If the argument is a formula, only the value
/// applies.
struct ArgumentEstimate {
  Expr argument;
  double value;
  Interval limits{-infinity, infinity};
  bool is_warm = false;    ///< whether the value from the previous fit takes precedence
  bool is_weight = false;  ///< whether the argument is a yield or a fraction
  bool is_fixed = false;   ///< whether trial fits keep the value
};

/// Estimates the arguments of shapes that are no peaks.
class BackgroundEstimator {
 public:
  /// `peak_windows` are the intervals that peaks dominate.
  BackgroundEstimator(const PeakModel& model, const Spectrum& spectrum,
                      std::vector<Interval> peak_windows, const Values& previous_values)
      : model_(model),
        spectrum_(spectrum),
        peak_windows_(std::move(peak_windows)),
        previous_values_(previous_values) {}

  /// Returns the estimates for `shape`. Equal shapes would start at a saddle point, so the results
  /// for repeated exponentials and decays differ.
  std::vector<ArgumentEstimate> estimate_arguments(const Shape& shape);

 private:
  ArgumentEstimate estimate_slope(const Expr& slope);
  std::vector<ArgumentEstimate> estimate_decay(const Shape& shape);
  [[nodiscard]] std::vector<ArgumentEstimate> estimate_edges(const Shape& shape) const;

  const PeakModel& model_;
  const Spectrum& spectrum_;
  std::vector<Interval> peak_windows_;
  const Values& previous_values_;
  int exponential_count_ = 0;
  int decay_count_ = 0;
};

/// Returns a replacement for each free one of `parameters`, with which the arguments start at their
/// `estimates`. The parameters in `warm_names` otherwise start at their `previous_values`.
Replacements make_trial_parameters(const std::vector<Parameter>& parameters,
                                   std::vector<ArgumentEstimate> estimates,
                                   const ParameterOverrides& overrides,
                                   const Values& previous_values,
                                   const std::set<std::string>& warm_names);

/// The lower limit of a width, as a fraction of the sigma of its peak.
inline constexpr double min_width_ratio = 0.005;

}  // namespace femtobarn::stats::initial_values
