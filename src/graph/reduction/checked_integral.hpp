#pragma once

// Integrals that are computed while a model is built.

#include <span>

#include "femtobarn/graph/columns.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {

struct CheckedIntegral {
  double value;        ///< It is 0 if it is within the rounding error of the integrand's magnitude.
  double magnitude;    ///< The integral of the integrand's absolute value, to a few digits.
  bool is_consistent;  ///< Whether `value` is finite, and the two rules agree within their errors.
  bool is_confirmed;   ///< Whether, in addition, the tanh-sinh rule has converged.
};

/// Integrates `integrand` over `range` of its only observable `x`, with the Gauss rule and again
/// with the tanh-sinh rule. Parameters take their initial values.
CheckedIntegral compute_checked_integral(const Expr& integrand, const Observable& x,
                                         Interval range);

/// Returns `expr` with a lookup in place of each integral that depends only on its limits `lower`
/// and `upper`. The result is valid where these two variables are consecutive `edges`.
Expr tabulate_bin_integrals(const Expr& expr, const Expr& lower, const Expr& upper,
                            std::span<const double> edges);

}  // namespace femtobarn::graph
