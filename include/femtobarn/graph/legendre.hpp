#pragma once

/// @file
/// Legendre functions of expressions, for angular distributions and acceptances.

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::graph {

/// @param degree A constant integer from 0 to 100.
/// @param x The argument, such as the cosine of an angle.
/// @return The Legendre polynomial, which is 1 at x = 1.
Expr legendre(const Expr& degree, const Expr& x);

/// @param degree A constant integer from 0 to 100.
/// @param order A constant integer from 0 to `degree`.
/// @param x The argument, from -1 to 1.
/// @return The associated Legendre function. As in `<cmath>`, it lacks the factor (-1)^order.
Expr assoc_legendre(const Expr& degree, const Expr& order, const Expr& x);

}  // namespace femtobarn::graph
