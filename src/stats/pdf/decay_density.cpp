// The density of a DecayModel is linear in the coefficients of its terms. A box is integrated over
// the time in the terms' functions, and over all other observables in the coefficients.

#include <algorithm>

#include "graph/expression/algebraic_hash.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/exponents.hpp"
#include "stats/pdf/decay_detection.hpp"
#include "stats/pdf/decay_kernel.hpp"
#include "stats/pdf/decay_model.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {
namespace {

/// Returns an estimate of the logarithm of the greatest term of `model` on `core`, or the constant
/// 0 if the terms are far from overflow and underflow at the parameters' initial values.
Expr estimate_decay_log_scale(const DecayModel& model, Interval core) {
  constexpr double max_unscaled_exponent = 10;
  std::vector<Expr> exponents;
  for (const ExponentialPiece& piece : model.pieces) {
    for (const ExponentialTerm& term : piece.terms) {
      const Expr& rate = term.rate.real();
      const Expr peak =
          clamp_smoothly(where(smooth_less(rate, 0.0), core.upper, core.lower), piece);
      const auto get_exponent = [&](const Expr& x) {
        return term.log_factor - rate * (x - piece.origin);
      };
      if (model.gaussians.empty()) {
        const Expr position = clamp_to(peak, core);
        exponents.push_back(where(square(position - peak), -infinity, get_exponent(peak)));
      }
      for (const auto& [weight, mean, sigma] : model.gaussians) {
        const Expr x = clamp_to(peak + mean, core) - mean;
        const Expr source = clamp_smoothly(x - rate * square(sigma), piece);
        exponents.push_back(get_exponent(source) - 0.5 * square((x - source) / sigma));
      }
    }
  }
  std::vector<Observable> conditions;
  collect_variables(exponents, conditions);
  Interval maximum{-infinity, -infinity};
  for (Expr& exponent : exponents) {
    exponent = substitute_upper_limits(exponent, conditions);
    const Interval bounds = bound_expression(exponent, ParameterRange::start, get_declared_range);
    maximum = {std::max(maximum.lower, bounds.lower), std::max(maximum.upper, bounds.upper)};
  }
  const bool is_moderate =
      maximum.lower > -max_unscaled_exponent && maximum.upper < max_unscaled_exponent;
  return is_moderate || exponents.empty() ? 0.0 : select_log_scale(exponents);
}

/// Multiplies `constant_factor` by the factors of `product` without `x`, and returns the product of
/// the others.
Expr extract_dependent_factors(const Expr& product, DependenceAnalysis& dependence,
                               Expr& constant_factor, int remaining_depth = 8) {
  const ExprNode& node = product.node();
  if (!dependence.is_dependent(product)) {
    constant_factor = multiply_nontrivial(constant_factor, product);
    return 1.0;
  }
  if (remaining_depth == 0 || (node.op != Op::multiply && node.op != Op::breakpoint))
    return product;
  const auto extract_from = [&](std::size_t index) {
    return extract_dependent_factors(node.operands[index], dependence, constant_factor,
                                     remaining_depth - 1);
  };
  Expr first = extract_from(0);
  if (node.op == Op::multiply) return multiply_nontrivial(first, extract_from(1));
  if (!dependence.is_dependent(node.operands[1])) return first;
  ExprNode annotated = node;
  annotated.operands[0] = first;
  return make_expr(std::move(annotated));
}

class DecayDensity {
 public:
  DecayDensity(DecayModel model, std::vector<Observable> observables, Region region)
      : model_(std::move(model)), others_(std::move(observables)), region_(std::move(region)) {
    std::erase_if(others_, [&](const Observable& x) { return x.name() == model_.t.name(); });
    const Expr acceptance = model_.acceptance;
    DependenceAnalysis dependence(model_.t);
    model_.acceptance = extract_dependent_factors(acceptance, dependence, constant_factor_);
    log_scale_ = estimate_decay_log_scale(model_, region_[model_.t].core);
    std::vector<Expr> kernel_arguments{model_.acceptance};
    for (const auto& [weight, mean, sigma] : model_.gaussians)
      kernel_arguments.insert(kernel_arguments.end(), {weight, mean, sigma});
    for (ExponentialPiece& piece : model_.pieces) {
      kernel_arguments.insert(kernel_arguments.end(),
                              {piece.lower.value_or(0.0), piece.upper.value_or(0.0)});
      for (ExponentialTerm& term : piece.terms) {
        term.log_factor = subtract_nonzero(term.log_factor, log_scale_);
        kernel_arguments.insert(kernel_arguments.end(), {term.rate.real(), term.rate.imag()});
      }
      functions_.push_back(evaluate_piece(model_, piece, model_.t));
    }
    collect_variables(kernel_arguments, kernel_observables_);
    value_ = integrate_coefficients({});
  }

  [[nodiscard]] const Expr& value() const { return value_; }
  [[nodiscard]] const Expr& log_scale() const { return log_scale_; }

  [[nodiscard]] Expr integrate_box(const Box& box) const {
    const bool are_kernels_integrated = std::ranges::any_of(others_, [&](const Observable& x) {
      return find_side(box, x) != nullptr && contains(kernel_observables_, x);
    });
    if (!are_kernels_integrated) return integrate_coefficients(box);
    const BoxSide* side = find_side(box, model_.t);
    return make_numerical_density(side ? integrate_coefficients({*side}) : value_, others_)
        .integral(box);
  }

 private:
  /// Integrates over a box whose other observables occur only in the coefficients. A term whose
  /// coefficients cancel, as an oscillation does between two tags, is omitted.
  [[nodiscard]] Expr integrate_coefficients(const Box& box) const {
    AlgebraicHasher hasher;
    const auto integrate_part = [&](const Expr& coefficient) {
      Expr value = multiply_nontrivial(constant_factor_, coefficient);
      if (is_zero(value) || others_.empty() || box.empty()) return value;
      value = make_numerical_density(value, others_).integral(box);
      return hasher.is_identically_zero(value) ? 0.0 : value;
    };
    const BoxSide* side = find_side(box, model_.t);
    std::vector<Expr> products;
    for (std::size_t index = 0; index < model_.pieces.size(); ++index) {
      ExponentialPiece piece = model_.pieces[index];
      for (ExponentialTerm& term : piece.terms) {
        for (ComplexExpr& value : term.coefficients)
          value = {integrate_part(value.real()), integrate_part(value.imag())};
      }
      if (side != nullptr) std::erase_if(piece.terms, has_zero_coefficients);
      const PieceFunctions functions = side ? integrate_functions(piece, *side) : functions_[index];
      for (std::size_t k = 0; k < functions.size(); ++k) {
        for (std::size_t n = 0; n < functions[k].size(); ++n)
          products.push_back((piece.terms[k].coefficients[n] * functions[k][n]).real());
      }
    }
    std::erase_if(products, is_zero);
    const Expr sum = sum_expressions(products);
    return side ? sum : multiply_nontrivial(model_.acceptance, sum);
  }

  static bool has_zero_coefficients(const ExponentialTerm& term) {
    return std::ranges::all_of(term.coefficients, [](const ComplexExpr& value) {
      return is_zero(value.real()) && is_zero(value.imag());
    });
  }

  [[nodiscard]] PieceFunctions integrate_functions(const ExponentialPiece& piece,
                                                   const BoxSide& side) const {
    const auto get_range = [&](const Observable& x) { return region_[x].hull; };
    if (is_constant(model_.acceptance) && !model_.may_have_zero_rate && !model_.resolution_support)
      return integrate_piece(model_, piece, side, get_range);
    PieceFunctions integrals = make_zero_functions(piece);
    for (std::size_t k = 0; k < integrals.size(); ++k) {
      for (std::size_t n = 0; n < integrals[k].size(); ++n)
        integrals[k][n] =
            integrate_with_acceptance(model_, piece, piece.terms[k], n, side, get_range);
    }
    return integrals;
  }

  DecayModel model_;
  std::vector<Observable> others_;  // the observables of the density other than the time
  Region region_;
  Expr constant_factor_ = 1.0;  // the factors of the acceptance without the time
  Expr log_scale_;
  std::vector<Observable> kernel_observables_;  // those outside the coefficients
  std::vector<PieceFunctions> functions_;
  Expr value_;
};

}  // namespace

Density build_decay_density(DecayModel model, const std::vector<Observable>& observables,
                            const Region& region) {
  const auto density = std::make_shared<const DecayDensity>(std::move(model), observables, region);
  return {.value = density->value(),
          .integral = [density](const Box& box) { return density->integrate_box(box); },
          .log_scale = density->log_scale()};
}

}  // namespace femtobarn::stats
