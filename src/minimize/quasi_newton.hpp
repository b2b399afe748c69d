#pragma once

#include "minimize/minimum.hpp"

namespace femtobarn::minimize {

/// Minimises a smooth objective from its gradient alone, by L-BFGS. `inverse_hessian`, from a
/// nearby minimum, is the preconditioner, so that an iteration needs no factorisation. The result
/// has no Hessian. If it is not converged, the caller continues with Newton's method.
Minimum minimize_quasi_newton(Objective& objective, const Vector& inverse_hessian,
                              const Vector& start, const Bounds& bounds, double tolerance);

}  // namespace femtobarn::minimize
