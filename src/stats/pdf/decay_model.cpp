#include "stats/pdf/decay_model.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "graph/expression/dependence.hpp"
#include "stats/pdf/decay_kernel.hpp"

namespace femtobarn::stats {
namespace {

bool is_never_negative(const Expr& expr, const ObservableRanges& get_range) {
  return bound_expression(expr, ParameterRange::limits, get_range).lower >= 0;
}

/// Returns whether the maximum of each integrand at `x` lies far above `limit` (`sign` 1) or far
/// below it (-1).
bool is_far_from_limit(const ExponentialPiece& piece, const Expr& limit, double sign,
                       std::span<const WeightedGaussian> gaussians, const Expr& x,
                       const ObservableRanges& get_range) {
  return std::ranges::all_of(gaussians, [&](const WeightedGaussian& gaussian) {
    return std::ranges::all_of(piece.terms, [&](const ExponentialTerm& term) {
      const Expr maximum = x - gaussian.mean - term.rate.real() * square(gaussian.sigma);
      return is_never_negative(sign * (maximum - limit) - negligible_pull * gaussian.sigma,
                               get_range);
    });
  });
}

void add_functions(PieceFunctions& sums, const Expr& weight, const PieceFunctions& functions) {
  for (std::size_t k = 0; k < sums.size(); ++k) {
    for (std::size_t n = 0; n < sums[k].size(); ++n)
      sums[k][n] = sums[k][n] + weight * functions[k][n];
  }
}

PieceFunctions smear_piece(const ExponentialPiece& piece, const WeightedGaussian& gaussian,
                           const Expr& x) {
  const PieceSmearer smearer(piece, gaussian, x);
  PieceFunctions functions;
  functions.reserve(piece.terms.size());
  for (const ExponentialTerm& term : piece.terms) functions.push_back(smearer.convolve_term(term));
  return functions;
}

/// Returns exp(log_factor - rate u) u^n at `x`, whatever the limits of `piece`.
PieceFunctions evaluate_terms(const ExponentialPiece& piece, const Expr& x) {
  const Expr u = subtract_nonzero(x, piece.origin);
  PieceFunctions functions = make_zero_functions(piece);
  for (std::size_t k = 0; k < functions.size(); ++k) {
    ComplexExpr value = exp(piece.terms[k].log_factor - piece.terms[k].rate * u);
    for (ComplexExpr& function : functions[k]) function = std::exchange(value, value * u);
  }
  return functions;
}

Expr clamp_to_piece(Expr x, const ExponentialPiece& piece) {
  if (piece.lower) x = select_max(x, piece.lower.value());
  return piece.upper ? select_min(x, piece.upper.value()) : x;
}

/// Returns exp(log_factor) times the integral of a normal distribution between two pulls. An absent
/// pull is infinite.
Expr integrate_normal(const std::optional<Expr>& lower, const std::optional<Expr>& upper,
                      const Expr& log_factor) {
  const auto integrate_tail = [&](const Expr& pull) {
    const Expr argument = std::numbers::sqrt2 / 2 * pull;
    return 0.5 * (is_zero(log_factor) ? erfc(argument) : scaled_erfc(argument, log_factor));
  };
  if (!upper) return lower ? integrate_tail(lower.value()) : exp(log_factor);
  if (!lower) return integrate_tail(-upper.value());
  const Expr side = smooth_sign(lower.value() + upper.value());
  return side * (integrate_tail(side * lower.value()) - integrate_tail(side * upper.value()));
}

/// Adds the boundary terms of integrate_piece() for one Gaussian: the difference of the smeared
/// functions between the ends of `side`, and the integral of the Gaussian at each limit of `piece`.
void add_smeared_boundaries(PieceFunctions& boundaries, const ExponentialPiece& piece,
                            const WeightedGaussian& gaussian, const BoxSide& side,
                            const ObservableRanges& get_range) {
  const std::span gaussians(&gaussian, 1);
  for (const double sign : {1, -1}) {
    const std::optional<Expr>& limit = sign > 0 ? piece.lower : piece.upper;
    const Expr& outer_end = sign > 0 ? side.lower : side.upper;
    const Expr& inner_end = sign > 0 ? side.upper : side.lower;
    const auto make_pull = [&](const Expr& end) {
      const Expr distance = subtract_nonzero(subtract_nonzero(end, limit.value()), gaussian.mean);
      return multiply_nontrivial(sign, distance) / gaussian.sigma;
    };
    const auto is_far = [&](const Expr& end, double direction) {
      return is_far_from_limit(piece, limit.value(), direction, gaussians, end, get_range);
    };
    const bool is_inner_far = limit && is_far(inner_end, sign);
    const bool is_outside = is_inner_far && is_far(outer_end, -sign) &&
                            is_never_negative(-make_pull(outer_end) - negligible_pull, get_range);
    if (!is_outside) {
      add_functions(boundaries, sign * gaussian.weight,
                    smear_piece(remove_far_limits(piece, gaussians, outer_end, get_range), gaussian,
                                outer_end));
    }
    if (!limit || (is_inner_far && is_far(outer_end, sign))) continue;
    const std::optional lower = is_outside ? std::nullopt : std::optional(make_pull(outer_end));
    const std::optional upper = is_inner_far ? std::nullopt : std::optional(make_pull(inner_end));
    const Expr offset = subtract_nonzero(limit.value(), piece.origin);
    std::optional<Expr> probability;  // of the terms without a factor
    for (std::size_t k = 0; k < boundaries.size(); ++k) {
      const ComplexExpr exponent = piece.terms[k].log_factor - piece.terms[k].rate * offset;
      if (is_zero(exponent.real()) && !probability)
        probability = integrate_normal(lower, upper, 0.0);
      const Expr magnitude = is_zero(exponent.real())
                                 ? probability.value()
                                 : integrate_normal(lower, upper, exponent.real());
      ComplexExpr value =
          polar(multiply_nontrivial(sign * gaussian.weight, magnitude), exponent.imag());
      for (ComplexExpr& boundary : boundaries[k])
        boundary = boundary + std::exchange(value, value * offset);
    }
  }
}

}  // namespace

PieceFunctions make_zero_functions(const ExponentialPiece& piece) {
  PieceFunctions functions;
  functions.reserve(piece.terms.size());
  for (const ExponentialTerm& term : piece.terms) functions.emplace_back(term.coefficients.size());
  return functions;
}

ExponentialPiece remove_far_limits(ExponentialPiece piece,
                                   std::span<const WeightedGaussian> gaussians, const Expr& x,
                                   const ObservableRanges& get_range) {
  for (const double sign : {1, -1}) {
    std::optional<Expr>& limit = sign > 0 ? piece.lower : piece.upper;
    if (limit && is_far_from_limit(piece, limit.value(), sign, gaussians, x, get_range))
      limit.reset();
  }
  return piece;
}

Expr clamp_smoothly(Expr x, const ExponentialPiece& piece) {
  if (piece.lower) x = smooth_max(x, piece.lower.value());
  return piece.upper ? smooth_min(x, piece.upper.value()) : x;
}

PieceFunctions evaluate_piece(const DecayModel& model, const ExponentialPiece& piece,
                              const Expr& x) {
  PieceFunctions functions = make_zero_functions(piece);
  if (model.gaussians.empty()) {
    Expr is_inside = piece.lower ? Expr(x >= piece.lower.value()) : 1.0;
    if (piece.upper) is_inside = multiply_nontrivial(is_inside, x < piece.upper.value());
    add_functions(functions, is_inside, evaluate_terms(piece, clamp_to_piece(x, piece)));
  }
  ExponentialPiece window = piece;
  if (const std::optional<Interval>& support = model.resolution_support) {
    window.lower = clamp_smoothly(x - support->upper, piece);
    window.upper = clamp_smoothly(x - support->lower, piece);
  }
  for (const WeightedGaussian& gaussian : model.gaussians)
    add_functions(functions, gaussian.weight, smear_piece(window, gaussian, x));

  for (std::size_t k = 0; k < functions.size(); ++k) {
    const auto annotate_limits = [&](Expr value) {
      for (const std::optional<Expr>& limit : {piece.lower, piece.upper}) {
        if (!limit || is_zero(value)) continue;
        if (model.gaussians.empty())
          value = annotate_breakpoint(value, x, limit.value(), 4.0 / piece.terms[k].rate.real());
        for (const auto& [weight, mean, sigma] : model.gaussians)
          value = annotate_breakpoint(value, x, add_nonzero(limit.value(), mean), sigma);
      }
      return value;
    };
    for (ComplexExpr& function : functions[k])
      function = {annotate_limits(function.real()), annotate_limits(function.imag())};
  }
  return functions;
}

// The derivative of function n is n times function n - 1, minus the rate times function n, plus a
// Gaussian at each limit of the piece.
PieceFunctions integrate_piece(const DecayModel& model, const ExponentialPiece& piece,
                               const BoxSide& side, const ObservableRanges& get_range) {
  PieceFunctions integrals = make_zero_functions(piece);
  if (model.gaussians.empty()) {
    add_functions(integrals, 1.0, evaluate_terms(piece, clamp_to_piece(side.lower, piece)));
    add_functions(integrals, -1.0, evaluate_terms(piece, clamp_to_piece(side.upper, piece)));
  }
  for (const WeightedGaussian& gaussian : model.gaussians)
    add_smeared_boundaries(integrals, piece, gaussian, side, get_range);
  for (std::size_t k = 0; k < integrals.size(); ++k) {
    const ComplexExpr inverse_rate = 1.0 / piece.terms[k].rate;
    ComplexExpr previous;
    for (int power = 0; ComplexExpr& integral : integrals[k])
      previous = integral = inverse_rate * (integral + static_cast<double>(power++) * previous);
  }
  return integrals;
}

}  // namespace femtobarn::stats
