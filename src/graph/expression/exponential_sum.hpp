#pragma once

// Recognises sums of polynomials times exponentials, sines and cosines, and sums of Gaussians, in
// any spelling.

#include <optional>
#include <vector>

#include "femtobarn/graph/columns.hpp"
#include "femtobarn/graph/complex.hpp"

namespace femtobarn::graph {

/// The real part of exp(log_factor - rate u) times the sum over n of coefficients[n] u^n.
struct ExponentialTerm {
  ComplexExpr rate;
  std::vector<ComplexExpr> coefficients;
  Expr log_factor = 0.0;  ///< Contains no observable.
};

/// A sum of terms in u = x - origin between two limits, and 0 elsewhere. An absent limit is
/// infinite.
struct ExponentialPiece {
  std::optional<Expr> lower;
  std::optional<Expr> upper;
  double origin = 0;
  std::vector<ExponentialTerm> terms{};
};

/// Returns pieces whose sum equals `expr` for `x` in `support`, if there are such pieces. Their
/// origins are limits near the finite interval `core`, or points within it.
std::optional<std::vector<ExponentialPiece>> find_exponential_pieces(const Expr& expr,
                                                                     const Observable& x,
                                                                     Interval support,
                                                                     Interval core);

/// A normalised Gaussian, times `weight`.
struct WeightedGaussian {
  Expr weight;
  Expr mean;
  Expr sigma;
};

/// Returns Gaussians in `x` whose weights add up to 1 and whose sum is proportional to `expr`, if
/// there are such Gaussians.
std::optional<std::vector<WeightedGaussian>> find_gaussians(const Expr& expr, const Observable& x);

}  // namespace femtobarn::graph
