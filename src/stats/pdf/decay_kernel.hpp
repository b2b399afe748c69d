#pragma once

// The convolution of a polynomial times a complex exponential with one Gaussian, in closed form.

#include <optional>
#include <vector>

#include "graph/expression/exponential_sum.hpp"
#include "stats/pdf/region.hpp"

namespace femtobarn::stats {

/// The number of standard deviations beyond which an edge changes a smeared exponential by less
/// than 1e-16 of its envelope.
inline constexpr double negligible_pull = 8.3;

/// An expression as the sum of its value without derivatives, and of a displacement, which has the
/// value 0 and the expression's derivatives.
struct DisplacedExpr {
  explicit DisplacedExpr(const Expr& expr, int remaining_depth = 6);

  Expr base;
  Expr displacement = 0.0;
};

/// A Gaussian at some distance from its mean. The terms of a piece share its subexpressions.
struct GaussianPoint {
  GaussianPoint(const Expr& distance, const Expr& sigma);

  Expr distance;
  Expr sigma;
  DisplacedExpr displaced_distance;
  DisplacedExpr displaced_sigma;
  // The other members have no derivatives.
  Expr inverse_sigma;
  Expr pull;
  Expr exponent;  ///< -pull^2 / 2
  Expr value;     ///< exp(exponent)
};

/// Convolves the terms of `piece` with a Gaussian, at the point `x`.
///
/// Each result is the sum of a bulk term, which is the convolution over the whole line, and of one
/// term with the Faddeeva function for each limit of the piece. The bulk term counts only where the
/// maximum of the integrand lies inside the piece, so no term overflows and none cancel.
class PieceSmearer {
 public:
  PieceSmearer(const ExponentialPiece& piece, const WeightedGaussian& gaussian, const Expr& x);

  /// Returns the convolution of exp(log_factor - rate u) u^n for each power n of `term`.
  [[nodiscard]] std::vector<ComplexExpr> convolve_term(const ExponentialTerm& term) const;

  /// Returns the bulk term of the power 0 where `condition` holds, and 0 elsewhere.
  [[nodiscard]] ComplexExpr make_bulk(const ExponentialTerm& term, const Expr& condition) const;

  /// Returns the convolution of the power 0 minus make_bulk(), without cancellation. The piece must
  /// have one limit, at its origin, and `condition` must be 0 or 1.
  [[nodiscard]] ComplexExpr subtract_bulk(const ExponentialTerm& term, const Expr& condition) const;

 private:
  struct Edge {
    double sign;  ///< 1 for the lower limit and -1 for the upper.
    Expr offset;  ///< From the origin.
    GaussianPoint point;
  };

  GaussianPoint origin_point_;
  std::vector<Edge> edges_;
};

/// Returns a + b, without a term that is the constant 0.
inline Expr add_nonzero(const Expr& a, const Expr& b) { return (ComplexExpr(a) + b).real(); }

/// Returns a - b, without a term that is the constant 0.
inline Expr subtract_nonzero(const Expr& a, const Expr& b) { return (ComplexExpr(a) - b).real(); }

/// Returns a * b, without a factor that is the constant 1; or 0 if a factor is the constant 0.
inline Expr multiply_nontrivial(const Expr& a, const Expr& b) {
  return (ComplexExpr(a) * b).real();
}

}  // namespace femtobarn::stats
