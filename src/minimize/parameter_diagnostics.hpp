#pragma once

// Tests of one parameter at a minimum. NVRTC compiles this file, so it includes no standard header.

#include "core/number.hpp"

namespace femtobarn::minimize {

/// The distance between the bounds or, if that is infinite, a length scale taken from `x`.
FEMTOBARN_HOST_DEVICE double get_range_width(double x, double lower, double upper) {
  return math::isfinite(upper - lower) ? upper - lower : x == 0 ? 2 : 2 * math::abs(x);
}

/// Whether `x` is within 1% of its conditional error, 1 / sqrt(curvature), of a bound.
FEMTOBARN_HOST_DEVICE bool is_at_bound(double x, double lower, double upper, double curvature) {
  const double distance = math::min(x - lower, upper - x);
  const double fraction = distance / get_range_width(x, lower, upper);
  return fraction <= (curvature != 0 ? 1e-3 : 1e-9) &&
         distance * distance * math::abs(curvature) <= 1e-4;
}

/// Whether the conditional error, 1 / sqrt(curvature), exceeds the distance between the bounds.
FEMTOBARN_HOST_DEVICE bool is_unconstrained(double lower, double upper, double curvature) {
  return !(curvature * (upper - lower) * (upper - lower) > 1);
}

/// The numerical error of an objective can make a singular Hessian appear regular. A degenerate
/// parameter is then almost fully correlated, with an error far beyond its bounds.
FEMTOBARN_HOST_DEVICE bool is_numerically_singular(double x, double lower, double upper,
                                                   double curvature, double variance) {
  return (math::isfinite(lower) || math::isfinite(upper)) && variance * curvature > 1e4 &&
         variance > math::square(3 * get_range_width(x, lower, upper));
}

/// An upper bound of at least this size does not keep a parameter from diverging.
constexpr double min_open_bound = 1e6;

/// Whether a large `x` is within 1% of its conditional error of infinity. This is the test of
/// is_at_bound for 1 / x and the bound 0.
FEMTOBARN_HOST_DEVICE bool is_divergent(double x, double upper, double curvature) {
  return upper >= min_open_bound && x > 100 && x * x * math::abs(curvature) <= 1e-4;
}

}  // namespace femtobarn::minimize
