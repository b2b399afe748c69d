#include "stats/pdf/piecewise_linear.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/expression/node.hpp"

namespace femtobarn::stats {
namespace {

/// The integral of the basis function that is 1 for a `slope` of 0, and otherwise (1 + slope t) /
/// 2, over a piece of `width`, as a polynomial in the piece's coordinate t, from t = -1.
std::array<double, 3> compute_antiderivative(double slope, double width) {
  const double scale = slope == 0 ? width / 2 : width / 4;
  return {scale * (1 - slope / 2), scale, scale * slope / 2};
}

}  // namespace

PiecewiseLinear::PiecewiseLinear(std::span<const double> knots, const Heights& left_heights,
                                 const Heights& right_heights) {
  const bool is_linear = !right_heights.empty();
  const Expr zero = 0.0;
  std::vector<Expr> left;
  std::vector<Expr> right;
  bool was_empty = false;
  for (std::size_t piece = 0; piece < left_heights.size(); ++piece) {
    const bool is_empty = !left_heights[piece] && !(is_linear && right_heights[piece]);
    if (std::exchange(was_empty, is_empty) && is_empty) continue;
    knots_.push_back(knots[piece]);
    left.push_back(left_heights[piece].value_or(zero));
    if (is_linear) right.push_back(right_heights[piece].value_or(zero));
  }
  knots_.push_back(knots.back());
  add_term(std::move(left), is_linear ? -1 : 0);
  if (is_linear) add_term(std::move(right), 1);
  PiecewisePolynomial indices(knots_, 1, 1);
  for (int piece = 0; piece < indices.panels; ++piece) indices.at(piece, 0) = piece;
  piece_indices_ = std::make_shared<const PiecewisePolynomial>(std::move(indices));
}

void PiecewiseLinear::add_term(std::vector<Expr> heights, double slope) {
  PiecewisePolynomial basis(knots_, 2, 1);
  PiecewisePolynomial antiderivative(knots_, 3, 1);
  for (int piece = 0; piece < basis.panels; ++piece) {
    basis.at(piece, 0) = 0.5;
    basis.at(piece, 1) = 0.5 * slope;
    for (int power = 0; const double coefficient :
                        compute_antiderivative(slope, knots_[piece + 1] - knots_[piece]))
      antiderivative.at(piece, power++) = coefficient;
  }
  terms_.push_back(
      {std::move(heights),
       slope == 0 ? nullptr : std::make_shared<const PiecewisePolynomial>(std::move(basis)),
       std::make_shared<const PiecewisePolynomial>(std::move(antiderivative))});
}

Expr PiecewiseLinear::make_piece_index(const Expr& x) const {
  return make_spline(piece_indices_, x, false);
}

Expr PiecewiseLinear::evaluate(const Expr& x) const {
  const Expr piece = make_piece_index(x);
  std::vector<Expr> values;
  for (const Term& term : terms_) {
    const Expr height = make_gather(piece, term.heights);
    values.push_back(term.basis ? height * make_spline(term.basis, x, false) : height);
  }
  return sum_expressions(values);
}

Expr PiecewiseLinear::integrate_between(double lower, double upper) const {
  std::vector<Expr> integrals;
  for (const Term& term : terms_) {
    for (int piece = 0; piece < term.antiderivative->panels; ++piece) {
      const auto integrate_up_to = [&](double x) {
        const double width = knots_[piece + 1] - knots_[piece];
        const double t = std::clamp(2 * (x - knots_[piece]) / width - 1, -1.0, 1.0);
        const double* const powers = term.antiderivative->powers(piece);
        return powers[0] + t * (powers[1] + t * powers[2]);
      };
      if (const double weight = integrate_up_to(upper) - integrate_up_to(lower); weight != 0)
        integrals.push_back(weight * term.heights[piece]);
    }
  }
  return sum_expressions(integrals);
}

Expr PiecewiseLinear::integrate(const Expr& lower, const Expr& upper) const {
  if (is_constant(lower) && is_constant(upper))
    return integrate_between(lower.value(), upper.value());
  std::vector<Expr> piece_integrals;
  for (std::size_t piece = 0; piece + 1 < knots_.size(); ++piece) {
    const Expr& left = terms_.front().heights[piece];
    const double width = knots_[piece + 1] - knots_[piece];
    piece_integrals.push_back(terms_.size() == 1 ? width * left
                                                 : 0.5 * width * (left + terms_[1].heights[piece]));
  }
  const Expr first = make_piece_index(lower);
  const Expr last = make_piece_index(upper);
  std::vector<Expr> integrals{make_range_sum(first, last, piece_integrals)};
  for (const Term& term : terms_) {
    integrals.push_back(
        make_gather(last, term.heights) * make_spline(term.antiderivative, upper, false) -
        make_gather(first, term.heights) * make_spline(term.antiderivative, lower, false));
  }
  return sum_expressions(integrals);
}

}  // namespace femtobarn::stats
