// With d the distance from an edge, the integral of exp(-rate u) N(d - u; sigma) over u > 0 is
// exp(E) erfc(v) / 2, where E = rate^2 sigma^2 / 2 - rate d and v = (rate sigma - d / sigma) /
// sqrt 2. With s the sign of Re v, it is the edge term exp(-d^2 / 2 sigma^2) s w(i s v) / 2, plus
// the bulk term exp(E) where s is negative.
//
// Both terms are evaluated without derivatives, and expanded to second order in the displacements
// of the rate, the distance and sigma. The derivatives are then exact, and all parameters share a
// few monomials. The edge term uses the derivatives of w instead of a recurrence, which would
// cancel where the Gaussian is much wider than the lifetime.

#include "stats/pdf/decay_kernel.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "graph/expression/dependence.hpp"

namespace femtobarn::stats {
namespace {

constexpr double inverse_sqrt2 = std::numbers::sqrt2 / 2;

ComplexExpr stop_gradients(const ComplexExpr& z) {
  return {stop_gradient(z.real()), stop_gradient(z.imag())};
}

/// Returns 0 with the derivatives of `z`.
ComplexExpr get_displacement(const ComplexExpr& z) {
  return {z.real() + -stop_gradient(z.real()), z.imag() + -stop_gradient(z.imag())};
}

/// A function of the rate, the distance and sigma, with its first and second partial derivatives.
struct KernelJet {
  enum Variable : std::uint8_t { rate, distance, sigma, variable_count };
  using Gradient = std::array<ComplexExpr, variable_count>;

  ComplexExpr value;
  Gradient first{};
  std::array<Gradient, variable_count> second{};  ///< second[i][j] for j <= i
};

/// The bulk term and the edge term of one exponential at one GaussianPoint.
class SmearedExponential {
 public:
  SmearedExponential(const ComplexExpr& rate, const Expr& log_factor, const GaussianPoint& point)
      : point_(point),
        log_factor_(log_factor),
        real_rate_(rate.real()),
        imaginary_rate_(rate.imag()),
        rate_(real_rate_.base, imaginary_rate_.base),
        sigma_(point.displaced_sigma.base),
        displacements_{ComplexExpr(real_rate_.displacement, imaginary_rate_.displacement),
                       point.displaced_distance.displacement, point.displaced_sigma.displacement},
        argument_(inverse_sqrt2 * (rate_ * sigma_ - point.pull)),
        is_late_(smooth_less(argument_.real(), 0.0)) {}

  /// Returns whether the maximum of the integrand lies above the edge.
  [[nodiscard]] const Expr& is_late() const { return is_late_; }

  /// Returns whether that maximum lies far from the edge, on the side `sign`.
  [[nodiscard]] Expr is_far(double sign) const {
    return smooth_less(multiply_nontrivial(sign, argument_.real()),
                       -inverse_sqrt2 * negligible_pull);
  }

  /// Adds the bulk term where `condition` holds, times `factor`.
  void add_bulk(KernelJet& jet, const Expr& condition, const Expr& factor = 1.0) const {
    const Expr& distance = point_.displaced_distance.base;
    const Expr variance = square(sigma_);
    const ComplexExpr rate_square = rate_ * rate_;
    const ComplexExpr exponent = 0.5 * rate_square * variance - rate_ * distance + log_factor_.base;
    const bool is_unconditional = is_constant(condition) && !is_zero(condition);
    const Expr magnitude =
        exp(is_unconditional ? exponent.real() : where(condition, exponent.real(), -infinity));
    const ComplexExpr value = polar(multiply_nontrivial(factor, magnitude), exponent.imag());
    KernelJet of_exponent{{}, {rate_ * variance - distance, -rate_, rate_square * sigma_}};
    of_exponent.second[KernelJet::rate] = {variance};
    of_exponent.second[KernelJet::distance] = {Expr(-1.0)};
    of_exponent.second[KernelJet::sigma] = {2.0 * rate_ * sigma_, {}, rate_square};
    jet.value = jet.value + value;
    const KernelJet::Gradient& e = of_exponent.first;
    add_derivatives(
        jet, [&](int i) { return e.at(i) * value; },
        [&](int i, int j) { return (e.at(i) * e.at(j) + of_exponent.second.at(i).at(j)) * value; });
  }

  /// Adds `sign` times the edge term, except where `is_negligible` holds.
  void add_edge(KernelJet& jet, double sign, const Expr& is_negligible) const {
    const std::array<ComplexExpr, 3> w = make_weighted_faddeeva(sign, is_negligible);
    const Expr& inverse = point_.inverse_sigma;
    const Expr& pull = point_.pull;
    const Expr slope = pull * inverse;
    const Expr curvature = square(inverse);
    KernelJet of_exponent{{}, {ComplexExpr(), -slope, pull * slope}};
    of_exponent.second[KernelJet::distance] = {ComplexExpr(), -curvature};
    of_exponent.second[KernelJet::sigma] = {ComplexExpr(), 2.0 * pull * curvature,
                                            -3.0 * square(slope)};
    KernelJet of_argument{
        {}, {inverse_sqrt2 * sigma_, -inverse_sqrt2 * inverse, inverse_sqrt2 * (rate_ + slope)}};
    of_argument.second[KernelJet::sigma] = {Expr(inverse_sqrt2), inverse_sqrt2 * curvature,
                                            -2 * inverse_sqrt2 * pull * curvature};
    const KernelJet::Gradient& h = of_exponent.first;
    const KernelJet::Gradient& v = of_argument.first;
    jet.value = jet.value + w[0];
    add_derivatives(
        jet, [&](int i) { return h.at(i) * w[0] + v.at(i) * w[1]; },
        [&](int i, int j) {
          return (h.at(i) * h.at(j) + of_exponent.second.at(i).at(j)) * w[0] +
                 (h.at(i) * v.at(j) + h.at(j) * v.at(i) + of_argument.second.at(i).at(j)) * w[1] +
                 v.at(i) * v.at(j) * w[2];
        });
  }

  /// Returns the Taylor series of `jet` in the displacements.
  [[nodiscard]] ComplexExpr expand_jet(const KernelJet& jet) const {
    ComplexExpr result = jet.value;
    for (int i = 0; i < KernelJet::variable_count; ++i) {
      if (!is_displaced(i)) continue;
      result = result + displacements_.at(i) * jet.first.at(i);
      for (int j = 0; j <= i; ++j) {
        result = result + (i == j ? 0.5 : 1.0) * displacements_.at(i) * displacements_.at(j) *
                              stop_gradients(jet.second.at(i).at(j));
      }
    }
    return result * exp(log_factor_.displacement);
  }

 private:
  [[nodiscard]] bool is_displaced(int index) const {
    return !is_zero(displacements_.at(index).real()) || !is_zero(displacements_.at(index).imag());
  }

  void add_derivatives(KernelJet& jet, const std::function<ComplexExpr(int)>& make_first,
                       const std::function<ComplexExpr(int, int)>& make_second) const {
    for (int i = 0; i < KernelJet::variable_count; ++i) {
      if (!is_displaced(i)) continue;
      jet.first.at(i) = jet.first.at(i) + make_first(i);
      for (int j = 0; j <= i; ++j) {
        if (is_displaced(j)) jet.second.at(i).at(j) = jet.second.at(i).at(j) + make_second(i, j);
      }
    }
  }

  /// Returns s w(i s v) and its first two derivatives in v, times `sign` and half the Gaussian.
  [[nodiscard]] std::array<ComplexExpr, 3> make_weighted_faddeeva(double sign,
                                                                  const Expr& is_negligible) const {
    const bool is_real = is_zero(argument_.imag());
    const Expr side = where(is_late_, -1.0, 1.0);
    const Expr height = side * argument_.real();
    const std::vector point{
        is_real ? 0.0 : -side * argument_.imag(),
        is_zero(is_negligible) ? height : where(is_negligible, infinity, height)};
    const auto get_parts = [&](int real_order, int imaginary_order, double real_sign) {
      return ComplexExpr(
          multiply_nontrivial(real_sign, apply_operation(Op::faddeeva, point, real_order)),
          is_real ? 0.0 : apply_operation(Op::faddeeva, point, imaginary_order));
    };
    const Expr weight =
        0.5 * sign *
        (is_zero(log_factor_.base) ? point_.value : exp(point_.exponent + log_factor_.base));
    // If a later substitution makes the argument depend on parameters, the compiler differentiates
    // these values. Only two derivatives of w exist, so the first is linearised.
    const ComplexExpr second = stop_gradients(get_parts(4, 5, 1));
    const ComplexExpr shift = get_displacement(argument_);
    const ComplexExpr first = stop_gradients(get_parts(3, 2, -1)) - side * (second * shift);
    const Expr signed_weight = side * weight;
    return {signed_weight * get_parts(0, 1, 1), weight * first, -signed_weight * second};
  }

  const GaussianPoint& point_;
  DisplacedExpr log_factor_;
  DisplacedExpr real_rate_;
  DisplacedExpr imaginary_rate_;
  ComplexExpr rate_;
  Expr sigma_;
  KernelJet::Gradient displacements_;
  ComplexExpr argument_;
  Expr is_late_;
};

/// Returns `count` moments from the first, by integration by parts. `boundary` is sigma^2 times the
/// integrand at the edge.
std::vector<ComplexExpr> list_moments(const ComplexExpr& value, const Expr& boundary,
                                      const ComplexExpr& rate, const GaussianPoint& point,
                                      std::size_t count) {
  const Expr variance = square(point.sigma);
  const ComplexExpr mean = point.distance - rate * variance;
  std::vector<ComplexExpr> moments{value};
  moments.reserve(count);
  for (std::size_t n = 0; n + 1 < count; ++n) {
    moments.push_back(
        mean * moments[n] +
        (n == 0 ? ComplexExpr(boundary) : static_cast<double>(n) * variance * moments[n - 1]));
  }
  return moments;
}

/// Returns the sum over k of (-1/2)^k (n + 2k)! / k! / y^(n + 2k + 1), to second order in
/// `relative_shift`, the displacement of y over y. `inverse` is 1 / y without derivatives.
ComplexExpr sum_moment_series(std::size_t n, const ComplexExpr& inverse,
                              const ComplexExpr& relative_shift) {
  constexpr int series_length = 14;
  const ComplexExpr inverse_square = inverse * inverse;
  ComplexExpr power = pow(inverse, Expr(static_cast<double>(n + 1)));
  double coefficient = std::tgamma(static_cast<double>(n + 1));
  std::array<ComplexExpr, 3> sums;
  for (int k = 0; k <= series_length; ++k, power = power * inverse_square) {
    const double degree = static_cast<double>(n) + 2 * k + 1;
    sums = {sums[0] + coefficient * power, sums[1] - coefficient * degree * power,
            sums[2] + 0.5 * coefficient * degree * (degree + 1) * power};
    coefficient *= -degree * (degree + 1) / (2 * (k + 1));
  }
  return sums[0] + relative_shift * (sums[1] + relative_shift * sums[2]);
}

/// Returns `count` moments of an edge term about its edge. Far from the maximum of the integrand
/// their recurrence cancels, and an asymptotic series replaces it.
std::vector<ComplexExpr> list_edge_moments(const ComplexExpr& value, const ComplexExpr& rate,
                                           const Expr& log_factor, const GaussianPoint& point,
                                           std::size_t count) {
  constexpr double min_asymptotic_argument = 11;
  if (count == 1) return {value};
  const Expr pull = point.distance / point.sigma;
  const Expr boundary =
      inverse_sqrt2 * std::numbers::inv_sqrtpi * point.sigma * exp(log_factor - 0.5 * square(pull));
  std::vector<ComplexExpr> moments = list_moments(value, boundary, rate, point, count);
  const ComplexExpr argument = rate * point.sigma - pull;
  // Comparisons that are linear in the point need no search for breakpoints.
  const auto is_large = [](const Expr& part) {
    return smooth_less(part, -min_asymptotic_argument) + smooth_less(min_asymptotic_argument, part);
  };
  const Expr is_asymptotic = add_nonzero(is_large(argument.real()), is_large(argument.imag()));
  const ComplexExpr inverse =
      1.0 / where(is_asymptotic, stop_gradients(argument), ComplexExpr(1.0));
  const ComplexExpr relative_shift = inverse * get_displacement(argument);
  Expr factor = boundary / point.sigma;
  for (std::size_t n = 1; n < count; ++n) {
    factor = factor * point.sigma;
    moments[n] =
        where(is_asymptotic, factor * sum_moment_series(n, inverse, relative_shift), moments[n]);
  }
  return moments;
}

}  // namespace

DisplacedExpr::DisplacedExpr(const Expr& expr, int remaining_depth) : base(expr) {
  const ExprNode& node = expr.node();
  if (!node.has_parameters) return;
  // Sums and products are split further, so that the displacement is a scalar times data.
  const bool is_split = node.is_varying && remaining_depth > 0;
  const auto split_operand = [&](std::size_t index) {
    return DisplacedExpr(node.operands[index], remaining_depth - 1);
  };
  if (is_split && node.op == Op::negate) {
    const DisplacedExpr operand = split_operand(0);
    base = -operand.base;
    displacement = -operand.displacement;
  } else if (is_split && (node.op == Op::add || node.op == Op::multiply)) {
    const DisplacedExpr a = split_operand(0);
    const DisplacedExpr b = split_operand(1);
    base = apply_operation(node.op, {a.base, b.base});
    displacement = node.op == Op::add
                       ? add_nonzero(a.displacement, b.displacement)
                       : add_nonzero(multiply_nontrivial(a.displacement, node.operands[1]),
                                     multiply_nontrivial(a.base, b.displacement));
  } else {
    base = stop_gradient(expr);
    displacement = expr + -base;
  }
}

GaussianPoint::GaussianPoint(const Expr& distance, const Expr& sigma)
    : distance(distance),
      sigma(sigma),
      displaced_distance(distance),
      displaced_sigma(sigma),
      inverse_sigma(apply_operation(Op::reciprocal, {displaced_sigma.base})),
      pull(displaced_distance.base * inverse_sigma),
      exponent(-0.5 * square(pull)),
      value(exp(exponent)) {}

PieceSmearer::PieceSmearer(const ExponentialPiece& piece, const WeightedGaussian& gaussian,
                           const Expr& x)
    : origin_point_(subtract_nonzero(subtract_nonzero(x, piece.origin), gaussian.mean),
                    gaussian.sigma) {
  for (const double sign : {1, -1}) {
    const std::optional<Expr>& limit = sign > 0 ? piece.lower : piece.upper;
    if (!limit) continue;
    const Expr offset = subtract_nonzero(limit.value(), piece.origin);
    edges_.push_back(
        {sign, offset,
         is_zero(offset)
             ? origin_point_
             : GaussianPoint(subtract_nonzero(subtract_nonzero(x, limit.value()), gaussian.mean),
                             gaussian.sigma)});
  }
}

std::vector<ComplexExpr> PieceSmearer::convolve_term(const ExponentialTerm& term) const {
  const std::size_t count = term.coefficients.size();
  const auto get_log_factor = [&](const Edge& edge) {
    return term.log_factor - term.rate * edge.offset;
  };
  std::vector<SmearedExponential> edge_terms;
  edge_terms.reserve(edges_.size());
  Expr is_inside = 1.0;
  for (const Edge& edge : edges_) {
    const Expr& is_late =
        edge_terms.emplace_back(term.rate, get_log_factor(edge).real(), edge.point).is_late();
    is_inside = multiply_nontrivial(is_inside, edge.sign > 0 ? is_late : 1.0 - is_late);
  }
  const SmearedExponential bulk(term.rate, term.log_factor, origin_point_);
  KernelJet bulk_jet;
  bulk.add_bulk(bulk_jet, is_inside);
  std::vector<ComplexExpr> results(count);
  for (std::size_t k = 0; k < edges_.size(); ++k) {
    const Edge& edge = edges_[k];
    const Expr is_negligible =
        multiply_nontrivial(edge_terms[k].is_far(edge.sign), edges_.size() > 1 ? is_inside : 1.0);
    if (count == 1 && is_zero(edge.offset)) {  // one Taylor series serves both terms
      edge_terms[k].add_edge(bulk_jet, edge.sign, is_negligible);
      continue;
    }
    KernelJet jet;
    edge_terms[k].add_edge(jet, 1, is_negligible);
    const ComplexExpr log_factor = get_log_factor(edge);
    std::vector<ComplexExpr> moments = list_edge_moments(edge_terms[k].expand_jet(jet), term.rate,
                                                         log_factor.real(), edge.point, count);
    const ComplexExpr phase = polar(edge.sign, log_factor.imag());
    for (std::size_t n = 0; n < count; ++n) {
      results[n] = results[n] + phase * moments[0];
      // Each step multiplies the integrands by u, which is the offset plus the local variable.
      for (std::size_t j = 0; j + n + 1 < count; ++j)
        moments[j] = edge.offset * moments[j] + moments[j + 1];
    }
  }
  const std::vector<ComplexExpr> bulk_moments =
      list_moments(bulk.expand_jet(bulk_jet), 0.0, term.rate, origin_point_, count);
  for (std::size_t n = 0; n < count; ++n) results[n] = results[n] + bulk_moments[n];
  return results;
}

ComplexExpr PieceSmearer::make_bulk(const ExponentialTerm& term, const Expr& condition) const {
  const SmearedExponential exponential(term.rate, term.log_factor, origin_point_);
  KernelJet jet;
  exponential.add_bulk(jet, condition);
  return exponential.expand_jet(jet);
}

ComplexExpr PieceSmearer::subtract_bulk(const ExponentialTerm& term, const Expr& condition) const {
  const SmearedExponential exponential(term.rate, term.log_factor, origin_point_);
  const double sign = edges_.at(0).sign;
  const Expr factor = (sign > 0 ? exponential.is_late() : 1.0 - exponential.is_late()) - condition;
  KernelJet jet;
  exponential.add_bulk(jet, factor, factor);
  exponential.add_edge(jet, sign, 0.0);
  return exponential.expand_jet(jet);
}

}  // namespace femtobarn::stats
