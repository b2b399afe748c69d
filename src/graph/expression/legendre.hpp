#pragma once

// Legendre polynomials and associated Legendre functions, by the recurrence in the degree.

#include <vector>

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::graph {

/// Returns the associated Legendre functions of `order` at `x`, for the degrees from `order` to
/// `max_degree`. They lack the Condon-Shortley phase, and their nodes record no call.
std::vector<Expr> list_legendre_functions(int max_degree, int order, const Expr& x);

/// Returns the value of one such function, for a cut or a computed column.
double compute_assoc_legendre(double degree, double order, double x);
inline double compute_legendre(double degree, double x) {
  return compute_assoc_legendre(degree, 0, x);
}

}  // namespace femtobarn::graph
