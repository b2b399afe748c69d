#pragma once

#include "minimize/newton_types.hpp"
#include "minimize/objective.hpp"

namespace femtobarn::minimize {

/// The default limit on the EDM, which corresponds to 0.0014 standard deviations. Newton's last
/// step reduces the distance to about the square of that.
inline constexpr double default_tolerance = 1e-6;

/// The final point of a minimisation, whether or not it converged.
struct Minimum {
  Vector x;
  Vector gradient;
  Vector hessian;
  NewtonResult status{infinity, infinity, 0, TerminationReason::undefined};
  /// Empty unless an inequality constraint is active, in which case `gradient` and `hessian`
  /// include the penalty. Holds the approximate standard deviation of each parameter that the
  /// constraint restricts, and 0 for the others.
  Vector constrained_scales{};

  /// The value, or infinity if the point is infeasible or undefined.
  [[nodiscard]] double get_value() const {
    return status.reason >= TerminationReason::infeasible ? infinity : status.value;
  }
  [[nodiscard]] bool is_undefined() const { return status.reason == TerminationReason::undefined; }
  /// Whether the point is a minimum with a positive-definite Hessian.
  [[nodiscard]] bool is_strict() const { return status.reason == TerminationReason::converged; }
  /// Whether the point is a minimum, possibly with a singular Hessian.
  [[nodiscard]] bool is_converged() const { return status.reason <= TerminationReason::singular; }

  [[nodiscard]] double get_curvature(int i) const { return hessian[i * x.size() + i]; }
  [[nodiscard]] bool is_at_bound(int i, const Bounds& bounds) const {
    return minimize::is_at_bound(x[i], bounds.lower[i], bounds.upper[i], get_curvature(i));
  }
};

}  // namespace femtobarn::minimize
