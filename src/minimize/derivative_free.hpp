#pragma once

#include "minimize/minimizer.hpp"

namespace femtobarn::minimize {

/// Minimises over the non-smooth parameters without derivatives, and over the others by Newton's
/// method at each trial point. Returns `start` if `bounds` leave no non-smooth parameter free.
/// The evaluations that bypass `minimizer` are added to `evaluation_count`, unless that is null.
Minimum minimize_derivative_free(Minimizer& minimizer, Minimum start, const Bounds& bounds,
                                 int* evaluation_count = nullptr);

}  // namespace femtobarn::minimize
