#pragma once

// The search for the value of the POI at which a p-value from toys, which is a noisy step function,
// crosses a threshold.

#include <functional>

#include "stats/inference/hypothesis_tests/toy_ensembles.hpp"

namespace femtobarn::stats {

/// A p-value or CLs at one value of the POI.
struct ToyPoint {
  double poi = 0;
  TailFraction tail{};
  double spread = 0;  ///< the standard deviation of the fitted POI in the toys; 0 if unknown
};

struct ToyCrossing {
  double value;
  double error;      ///< from the finite number of toys
  ToyPoint nearest;  ///< the tested point that is closest to `value`
};

/// The threshold 1 - level, and the resolution that the toys have there.
class ToyThreshold {
 public:
  /// Throws unless `toy_count` toys can resolve 1 - `level`.
  ToyThreshold(double level, double toy_count);

  [[nodiscard]] double get_probability() const { return probability_; }
  [[nodiscard]] bool is_accepted(const ToyPoint& point) const {
    return point.tail.value > probability_;
  }

  /// By how many two-sided standard deviations `point` is beyond the threshold; negative if it is
  /// accepted. This is nearly linear in the POI, with a slope of about 1 / spread.
  [[nodiscard]] double compute_excess(const ToyPoint& point) const;

  /// Converts an error of a p-value at the threshold into two-sided standard deviations.
  [[nodiscard]] double convert_error(double error) const;

  /// Narrows a bracket by regula falsi and bisection, until the toys can resolve no more.
  ToyCrossing refine_crossing(const std::function<ToyPoint(double)>& evaluate, ToyPoint accepted,
                              ToyPoint rejected) const;

 private:
  double probability_;
  double toy_count_;
  double sigmas_;
};

}  // namespace femtobarn::stats
