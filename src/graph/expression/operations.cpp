// The public operators and functions, in terms of the primitive operations of op.hpp.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/expression/analysis.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {
namespace {

/// Returns false for a polynomial in parameters and observables, whose values are finite.
bool can_be_nan(const Expr& expr) {
  const auto is_non_finite = [](const Expr& subexpression) {
    return is_constant(subexpression) && !std::isfinite(subexpression.node().value);
  };
  bool result = is_non_finite(expr);
  visit_nodes(expr, [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    const bool is_arithmetic =
        node.op == Op::add || node.op == Op::multiply || node.op == Op::negate;
    result = result || (!node.operands.empty() && !is_arithmetic) ||
             std::ranges::any_of(node.operands, is_non_finite);
    return !result;
  });
  return result;
}

/// Returns 1 if neither operand is NaN, and 0 otherwise.
Expr are_ordered(const Expr& a, const Expr& b) {
  Expr result = 1.0;
  for (const Expr& operand : {a, b}) {
    if (can_be_nan(operand))
      result = where(smooth_less(-infinity, operand) | smooth_less(operand, infinity), result, 0.0);
  }
  return result;
}

/// Returns `value`, or NaN where `source` is NaN. The test is a factor, so that the analyses of the
/// support and of exponentials still recognise `value`.
Expr propagate_nan(const Expr& source, const Expr& value) {
  return can_be_nan(source) ? value * where(are_ordered(source, 0.0), 1.0, std::nan("")) : value;
}

/// Expands an integer power by repeated squaring.
Expr expand_power(const Expr& base, double power) {
  if (power < 0) return 1.0 / expand_power(base, -power);
  if (power == 0) return 1.0;
  if (power == 1) return base;
  const Expr even_power = square(expand_power(base, std::floor(power / 2)));
  return std::fmod(power, 2) == 0 ? even_power : even_power * base;
}

/// Applies the associative `op`. A chain `a op b op c ...`, as a loop builds it, is rebuilt as a
/// balanced tree before it would exceed max_depth.
Expr extend_chain(Op op, const Expr& a, const Expr& b) {
  constexpr int max_chain_depth = 1000;
  constexpr std::size_t min_chain_length = 32;
  if (std::max(a.node().depth, b.node().depth) < max_chain_depth)
    return apply_operation(op, {a, b});
  std::vector<Expr> operands;
  const std::vector<Expr> root{a, b};
  for (const std::vector<Expr>* pair = &root;;) {
    const std::size_t deeper = (*pair)[0].node().depth >= (*pair)[1].node().depth ? 0 : 1;
    operands.push_back((*pair)[1 - deeper]);
    const Expr& rest = (*pair)[deeper];
    if (rest.node().op != op) {
      operands.push_back(rest);
      break;
    }
    pair = &rest.node().operands;
  }
  if (operands.size() < min_chain_length) return apply_operation(op, {a, b});
  std::ranges::reverse(operands);
  while (operands.size() > 1) {
    std::vector<Expr> pairs;
    for (std::size_t k = 0; k < operands.size(); k += 2) {
      pairs.push_back(k + 1 == operands.size()
                          ? operands[k]
                          : apply_operation(op, {operands[k], operands[k + 1]}));
    }
    operands = std::move(pairs);
  }
  return operands[0];
}

/// Like record_call, but leaves a rebalanced chain unlabelled, so that it does not keep the deep
/// one.
Expr record_chain_call(const Expr& implementation, Call call) {
  const bool is_rebalanced = std::ranges::any_of(call.arguments, [&](const Expr& argument) {
    return argument.node().depth > implementation.node().depth;
  });
  return is_rebalanced ? implementation : record_call(implementation, std::move(call));
}

}  // namespace

Expr operator-(const Expr& a) { return apply_operation(Op::negate, {a}); }
Expr operator+(const Expr& a, const Expr& b) { return extend_chain(Op::add, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return record_chain_call(a + -b, {"-", {a, b}}); }
Expr operator*(const Expr& a, const Expr& b) { return extend_chain(Op::multiply, a, b); }

Expr operator/(const Expr& a, const Expr& b) {
  return record_chain_call(a * apply_operation(Op::reciprocal, {b}), {"/", {a, b}});
}

Comparison operator<(const Expr& a, const Expr& b) { return apply_operation(Op::less, {a, b}); }
Comparison operator>(const Expr& a, const Expr& b) { return record_call(b < a, {">", {a, b}}); }
Comparison operator>=(const Expr& a, const Expr& b) { return record_call(b <= a, {">=", {a, b}}); }

Comparison operator<=(const Expr& a, const Expr& b) {
  return record_call(where(b < a, 0.0, are_ordered(a, b)), {"<=", {a, b}});
}

Comparison operator==(const Expr& a, const Expr& b) {
  return record_call(where(a < b, 0.0, a <= b), {"==", {a, b}});
}

Comparison operator!=(const Expr& a, const Expr& b) {
  return record_call(~(a == b), {"!=", {a, b}});
}

Expr operator&(const Expr& a, const Expr& b) {
  return record_call(where(a, where(b, 1.0, 0.0), 0.0), {"&", {a, b}});
}

Expr operator|(const Expr& a, const Expr& b) {
  return record_call(where(a, 1.0, where(b, 1.0, 0.0)), {"|", {a, b}});
}

Expr operator~(const Expr& a) { return record_call(where(a, 0.0, 1.0), {"~", {a}}); }

Expr where(const Expr& condition, const Expr& yes, const Expr& no) {
  return apply_operation(Op::select, {condition, yes, no});
}

Expr pow(const Expr& base, const Expr& exponent) {
  constexpr double max_expanded_power = 64;
  const double power = exponent.node().value;
  // The square of a magnitude is smooth at 0, but the magnitude is not.
  if (is_constant(exponent) && power == 2 && base.symbol() == "hypot") {
    const std::vector<Expr>& parts = base.arguments();
    return record_call(square(parts[0]) + square(parts[1]), {"pow", {base, exponent}});
  }
  if (is_constant(exponent) && power == std::round(power) && std::abs(power) <= max_expanded_power)
    return record_call(expand_power(base, power), {"pow", {base, exponent}});
  // A root of a product can be separated, and is faster than a logarithm and an exponential.
  if (is_constant(exponent) && (std::abs(power) == 0.5 || std::abs(power) == 1.5))
    return record_call(expand_power(sqrt(base), 2 * power), {"pow", {base, exponent}});
  // At a base of 0, the logarithm would make the derivatives NaN.
  const Expr at_zero =
      where(smooth_less(base, 0.0), std::nan(""), where(smooth_less(0.0, exponent), 0.0, infinity));
  return record_call(where(smooth_less(0.0, base), exp(exponent * log(base)), at_zero),
                     {"pow", {base, exponent}});
}

#define FEMTOBARN_DEFINE_PRIMITIVE(name) \
  Expr name(const Expr& a) { return apply_operation(Op::name, {a}); }
FEMTOBARN_PUBLIC_UNARY_OPS(FEMTOBARN_DEFINE_PRIMITIVE)
#undef FEMTOBARN_DEFINE_PRIMITIVE

Expr min(const Expr& a, const Expr& b) {
  return record_call(propagate_nan(a, select_min(a, b)), {"min", {a, b}});
}

Expr max(const Expr& a, const Expr& b) {
  return record_call(propagate_nan(b, select_max(a, b)), {"max", {a, b}});
}

Expr abs(const Expr& a) { return record_call(where(a < 0.0, -a, a), {"abs", {a}}); }
Expr tan(const Expr& a) { return record_call(sin(a) / cos(a), {"tan", {a}}); }
Expr sinh(const Expr& a) { return record_call(0.5 * (expm1(a) - expm1(-a)), {"sinh", {a}}); }
Expr cosh(const Expr& a) { return record_call(0.5 * (exp(a) + exp(-a)), {"cosh", {a}}); }

Expr tanh(const Expr& a) {
  const Expr sign = smooth_sign(a);
  const Expr decay = expm1(-2.0 * sign * a);
  return record_call(-sign * decay / (decay + 2.0), {"tanh", {a}});
}

Expr ceil(const Expr& a) { return record_call(-floor(-a), {"ceil", {a}}); }
Expr log10(const Expr& a) { return record_call(std::numbers::log10e * log(a), {"log10", {a}}); }

Expr hypot(const Expr& a, const Expr& b) {
  return record_call(sqrt(square(a) + square(b)), {"hypot", {a, b}});
}

// 0 * a is NaN unless a is finite. The sine makes the comparison nonlinear, so that the quadrature
// searches for the ends of the domain of `a` instead of solving for a position.
Expr isfinite(const Expr& a) { return record_call(sin(0.0 * a) < 1.0, {"isfinite", {a}}); }

Expr mod(const Expr& dividend, const Expr& divisor) {
  return record_call(dividend - divisor * floor(dividend / divisor), {"mod", {dividend, divisor}});
}

Expr fmod(const Expr& dividend, const Expr& divisor) {
  const Expr quotient = dividend / divisor;
  const Expr sign = smooth_sign(quotient);
  return record_call(dividend - divisor * (sign * floor(sign * quotient)),
                     {"fmod", {dividend, divisor}});
}

Expr operator%(const Expr& a, const Expr& b) { return fmod(a, b); }

// The operands are selected before they are divided, so that no branch has an infinite derivative.
// The only discontinuity is the branch cut, where y changes sign at negative x.
Expr atan2(const Expr& y, const Expr& x) {
  constexpr double pi = std::numbers::pi;
  const Expr is_steep = smooth_less(square(x), square(y));
  const Expr numerator = where(is_steep, -x, y);
  const Expr denominator = where(is_steep, y, where(x, x, 1.0));
  const Expr offset = where(is_steep, 0.5 * pi * smooth_sign(y),
                            where(smooth_less(x, 0.0), where(y < 0.0, -pi, pi), 0.0));
  return record_call(atan(numerator / denominator) + offset, {"atan2", {y, x}});
}

}  // namespace femtobarn::graph
