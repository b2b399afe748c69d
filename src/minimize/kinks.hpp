#pragma once

#include "minimize/constrained_newton.hpp"

namespace femtobarn::minimize {

/// run_constrained_newton for an objective that has kinks at 0, where a minimum may lie. A
/// parameter that ends at its kink is exactly 0, and its derivatives are one-sided.
void run_newton_with_kinks(Objective& objective, const Bounds& bounds, NewtonOptions options,
                           Minimum& point);

}  // namespace femtobarn::minimize
