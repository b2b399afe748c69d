#pragma once

// Estimates how many digits the expansion of products of sums can lose to cancellation.

#include <span>

#include "graph/reduction/expansion.hpp"

namespace femtobarn::graph {

/// Returns the variables of the first product of sums in `expansion` whose expansion can, for some
/// coefficients, make the rounding error of the integral of `polynomial` over `range` a million
/// times that of the original expression. Returns 0 if there is no such product. `atoms` are those
/// of `expansion`, with `x` as their only variable.
VariableMask find_ill_conditioned_product(const AxisExpansion& expansion,
                                          const AxisExpansion::Polynomial& polynomial,
                                          const std::vector<Expr>& atoms, const Observable& x,
                                          Interval range);

}  // namespace femtobarn::graph
