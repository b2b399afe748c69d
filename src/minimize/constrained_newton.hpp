#pragma once

#include "minimize/minimum.hpp"

namespace femtobarn::minimize {

struct NewtonOptions {
  std::size_t stride = 1;  ///< above 1, the objective is evaluated on a subsample
  double tolerance = default_tolerance;
  int max_evaluations = 0;          ///< with 0, the initial point is only tested
  bool is_cold_start = false;       ///< see NewtonSettings
  bool confirms_curvature = false;  ///< see NewtonSettings
};

/// Runs Newton's method within `bounds` and the objective's inequality constraints. `point` holds
/// the initial point with its value and derivatives, and receives the final point.
void run_constrained_newton(Objective& objective, const Bounds& bounds,
                            const NewtonOptions& options, Minimum& point);

}  // namespace femtobarn::minimize
