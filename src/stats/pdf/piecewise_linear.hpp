#pragma once

#include <optional>
#include <span>
#include <vector>

#include "femtobarn/stats/expression.hpp"
#include "graph/expression/piecewise_polynomial.hpp"

namespace femtobarn::stats {

/// A function that is constant or linear between knots, with heights that depend on parameters. A
/// row reads the heights by index, so its cost does not grow with their number.
class PiecewiseLinear {
 public:
  /// By piece. An absent height is 0.
  using Heights = std::vector<std::optional<Expr>>;

  /// The pieces are constant if `right_heights` is empty.
  PiecewiseLinear(std::span<const double> knots, const Heights& left_heights,
                  const Heights& right_heights);

  /// `x` is clamped to the range of the knots, and so are the limits of integrate().
  [[nodiscard]] Expr evaluate(const Expr& x) const;
  [[nodiscard]] Expr integrate(const Expr& lower, const Expr& upper) const;

 private:
  /// The function is the sum of the terms heights[piece] * basis(x).
  struct Term {
    std::vector<Expr> heights;
    std::shared_ptr<const graph::PiecewisePolynomial> basis;  ///< null if it is 1
    /// The integral of the basis from the start of each piece.
    std::shared_ptr<const graph::PiecewisePolynomial> antiderivative;
  };

  void add_term(std::vector<Expr> heights, double slope);
  [[nodiscard]] Expr make_piece_index(const Expr& x) const;
  [[nodiscard]] Expr integrate_between(double lower, double upper) const;

  std::vector<double> knots_;  // each run of pieces without heights is merged into one
  std::vector<Term> terms_;
  std::shared_ptr<const graph::PiecewisePolynomial> piece_indices_;
};

}  // namespace femtobarn::stats
