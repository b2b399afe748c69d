#pragma once

// Keeps a density within the range of a double, by moving a scale factor into its exponentials.

#include <vector>

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Returns the logarithm of each term's exponential factors, which is -infinity where a comparison
/// makes the term 0. The list is empty unless every term of `value` has an exponential factor, and
/// none is too deep to search.
std::vector<Expr> find_exponents(const Expr& value);

/// Whether `value` has an exponential factor in every term, or a comparison that makes it 0.
bool can_vanish(const Expr& value);

/// Returns value * exp(offset). The exponents of each term are added first, so the result neither
/// underflows nor overflows where only a factor would.
Expr multiply_by_exp(const Expr& value, const Expr& offset);

/// The maximum of an exponent on an interval, with the position and the scale of its exponential's
/// peak.
struct ExponentMaximum {
  Expr value;
  Expr position;
  Expr scale;
};

/// Returns the maximum of `exponent` along `x` between `lower` and `upper`.
ExponentMaximum find_exponent_maximum(const Expr& exponent, const Expr& x, const Expr& lower,
                                      const Expr& upper);

/// Rounds the maximum of an exponent along one variable, for a search along another. Along a ridge,
/// the error of that maximum would otherwise make thousands of local maxima.
Expr round_exponent_profile(const Expr& profile);

/// Whether select_log_scale() can be non-zero for `exponent`, within the limits of its parameters
/// and the ranges of its observables.
bool needs_log_scale(const Expr& exponent);

/// Returns the maximum of `exponents`, without derivatives. The result is 0 where that maximum is
/// not finite, or so near 0 that no scaling is needed.
Expr select_log_scale(const std::vector<Expr>& exponents);

}  // namespace femtobarn::graph
