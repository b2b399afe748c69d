#include "stats/amplitudes/mixing/time_dependence.hpp"

#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/model/interning.hpp"

namespace femtobarn::amplitudes {
namespace {

using namespace graph;

/// The rates are (1 - y) / tau, (1 + y) / tau and (1 - i x) / tau.
ExponentialPiece make_mixing_piece(const Expr& tau, const Expr& x, const Expr& y) {
  ExponentialPiece piece{.lower = 0.0, .upper = {}};
  for (const ComplexExpr& rate :
       std::array<ComplexExpr, 3>{(1.0 - y) / tau, (1.0 + y) / tau, ComplexExpr(1.0, -x) / tau})
    piece.terms.push_back({rate, {Expr(1.0)}});
  return piece;
}

TimeFunctions list_time_functions(const stats::PieceFunctions& functions, const Expr& factor) {
  ExpressionInterner interner;  // the exponentials share what depends only on the resolution
  const auto get_term = [&](std::size_t index) {
    return interner.intern(factor * functions[index][0]);
  };
  const ComplexExpr oscillating = get_term(2);
  return {get_term(0).real(), get_term(1).real(), oscillating.real(), oscillating.imag()};
}

}  // namespace

TimeDependence::TimeDependence(Observable t, const Expr& tau, const Expr& x, const Expr& y,
                               std::vector<WeightedGaussian> resolution)
    : model_{std::move(t), {make_mixing_piece(tau, x, y)}, std::move(resolution)},
      values_(list_time_functions(stats::evaluate_piece(model_, model_.pieces[0], model_.t), 1.0)) {
}

TimeFunctions TimeDependence::integrate_functions(const Expr& acceptance,
                                                  const stats::BoxSide& side) const {
  if (!depends_on(acceptance, model_.t)) {
    return list_time_functions(
        stats::integrate_piece(model_, model_.pieces[0], side, get_declared_range), acceptance);
  }
  // The tolerances of quadratures and tables are relative, so each integrand keeps its sign: the
  // sum of the first two functions is at least twice the magnitude of the others.
  const auto integrate_weighted = [&](const Expr& function) {
    return integrate(acceptance * function, model_.t, side.lower, side.upper);
  };
  const Expr slow = integrate_weighted(values_[0]);
  const Expr fast = integrate_weighted(values_[1]);
  const auto integrate_shifted = [&](const Expr& function) {
    return integrate_weighted(function + (values_[0] + values_[1])) - (slow + fast);
  };
  return {slow, fast, integrate_shifted(values_[2]), integrate_shifted(values_[3])};
}

}  // namespace femtobarn::amplitudes
