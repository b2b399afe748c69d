#include "graph/expression/interval_bounds.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "graph/expression/blinding.hpp"
#include "graph/expression/interval_operations.hpp"
#include "graph/expression/piecewise_polynomial.hpp"

namespace femtobarn::graph {
namespace {

constexpr Interval unbounded{-infinity, infinity};

Interval bound_product(Interval a, Interval b) {
  const auto multiply = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [lower, upper] = std::minmax({multiply(a.lower, b.lower), multiply(a.lower, b.upper),
                                           multiply(a.upper, b.lower), multiply(a.upper, b.upper)});
  return {lower, upper};
}

/// For positive arguments lgamma is convex, with one minimum.
Interval bound_lgamma(Interval a) {
  constexpr double minimum_position = 1.4616321449683623;
  if (!(a.lower >= 0)) return unbounded;
  const auto lgamma = [](double x) { return evaluate_operation(Op::lgamma, 0, x, 0, 0); };
  return {lgamma(std::clamp(minimum_position, a.lower, a.upper)),
          std::max(lgamma(a.lower), lgamma(a.upper))};
}

/// Narrows the bounds of a remainder, which overestimate because its terms are correlated. Its
/// magnitude is at most that of `divisor`, and it has the sign of `sign_source`.
Interval narrow_remainder(Interval remainder, Interval sign_source, Interval divisor) {
  if (remainder.lower == remainder.upper) return remainder;
  const double magnitude = std::max(std::abs(divisor.lower), std::abs(divisor.upper));
  return {std::max(remainder.lower, sign_source.lower >= 0 ? 0 : -magnitude),
          std::min(remainder.upper, sign_source.upper <= 0 ? 0 : magnitude)};
}

Interval bound_unary(Op op, Interval a) {
  const auto apply_op = [op](double x) { return evaluate_operation(op, 0, x, 0, 0); };
  if (a.lower == a.upper) return {apply_op(a.lower), apply_op(a.lower)};
  switch (op) {
    case Op::sin:
    case Op::cos:
      return {-1, 1};
    case Op::reciprocal:
      if (a.lower >= 0) return {1 / a.upper, 1 / std::abs(a.lower)};
      return a.upper <= 0 ? Interval{-1 / std::abs(a.upper), 1 / a.lower} : unbounded;
    case Op::lgamma:
      return bound_lgamma(a);
    case Op::acos:
    case Op::erfc:
      return {apply_op(a.upper), apply_op(a.lower)};
    case Op::sqrt:
    case Op::log:
      return {apply_op(std::max(a.lower, 0.0)), apply_op(a.upper)};
    case Op::floor:
    case Op::asin:
    case Op::exp:
    case Op::expm1:
    case Op::log1p:
    case Op::atan:
    case Op::asinh:
    case Op::erf:
      return {apply_op(a.lower), apply_op(a.upper)};
    default:
      return unbounded;
  }
}

}  // namespace

bool has_bounds_rule(Op op) {
  return is_unary(op) || op == Op::add || op == Op::multiply || op == Op::negate ||
         op == Op::less || op == Op::select || op == Op::stop_gradient || op == Op::breakpoint;
}

Interval bound_operation(Op op, Interval a, Interval b, Interval c, bool is_square) {
  switch (op) {
    case Op::add:
      return {a.lower + b.lower, a.upper + b.upper};
    case Op::negate:
      return {-a.upper, -a.lower};
    case Op::multiply: {
      const Interval product = bound_product(a, b);
      return {is_square ? std::max(product.lower, 0.0) : product.lower, product.upper};
    }
    case Op::less:
      return {a.upper < b.lower ? 1.0 : 0.0, a.lower < b.upper ? 1.0 : 0.0};
    case Op::select:
      if (a.lower > 0 || a.upper < 0) return b;
      if (a.lower == 0 && a.upper == 0) return c;
      return {std::min(b.lower, c.lower), std::max(b.upper, c.upper)};
    case Op::stop_gradient:
    case Op::breakpoint:
      return a;
    default:
      return bound_unary(op, a);
  }
}

BoundsProgram::BoundsProgram(
    const Expr& expr, const std::function<int(const Parameter&)>& get_parameter_index,
    const std::function<Interval(const Observable&)>& get_observable_range) {
  std::unordered_map<const ExprNode*, int> indices;
  const std::function<int(const Expr&)> append_instructions = [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    const bool is_cached = is_shared(subexpression);
    if (const auto iterator = is_cached ? indices.find(&node) : indices.end();
        iterator != indices.end())
      return iterator->second;
    Instruction instruction{.op = Op::constant, .constant = unbounded};
    if (node.op == Op::constant) {
      instruction.constant = {node.value, node.value};
    } else if (node.op == Op::observable) {
      instruction.constant = get_observable_range(Observable(subexpression));
    } else if (node.op == Op::parameter) {
      const Parameter parameter(subexpression);
      const double offset = get_blinding_offset(parameter);
      instruction = {
          .op = node.op, .order = get_parameter_index(parameter), .constant = {offset, offset}};
    } else if (node.op == Op::gather) {
      // The hull of the elements is a chain of selections with an unknown condition.
      const auto condition = static_cast<int>(instructions_.size());
      instructions_.push_back(instruction);
      int hull = append_instructions(node.operands[1]);
      for (const Expr& element : std::span(node.operands).subspan(2)) {
        const int next = append_instructions(element);
        instructions_.push_back({.op = Op::select, .operands = {condition, hull, next}});
        hull = static_cast<int>(instructions_.size()) - 1;
      }
      instruction = {.op = Op::stop_gradient, .operands = {hull}};
    } else if (node.op == Op::spline && node.spline->is_array) {
      const auto [lowest, highest] =
          std::ranges::minmax(std::span(node.spline->coefficients.data(), node.spline->panels));
      instruction.constant = {lowest, highest};
    } else if (has_bounds_rule(node.op)) {
      instruction.op = node.op;
      const std::size_t operand_count = node.op == Op::breakpoint ? 1 : node.operands.size();
      for (std::size_t k = 0; k < operand_count; ++k)
        instruction.operands.at(k) = append_instructions(node.operands[k]);
    }
    instructions_.push_back(instruction);
    if (subexpression.symbol() == "fmod" || subexpression.symbol() == "mod") {
      const int remainder = static_cast<int>(instructions_.size()) - 1;
      const int dividend = append_instructions(subexpression.arguments()[0]);
      const int divisor = append_instructions(subexpression.arguments()[1]);
      instructions_.push_back(
          {.op = Op::constant,
           .operands = {remainder, subexpression.symbol() == "fmod" ? dividend : divisor, divisor},
           .narrows_remainder = true});
    }
    const int index = static_cast<int>(instructions_.size()) - 1;
    if (is_cached) indices.emplace(&node, index);
    return index;
  };
  append_instructions(expr);
}

Interval BoundsProgram::evaluate(std::span<const Interval> parameters) const {
  std::vector<Interval> results(instructions_.size());
  for (std::size_t k = 0; k < results.size(); ++k) {
    const auto& [op, order, operands, constant, narrows_remainder] = instructions_[k];
    Interval result = constant;
    if (narrows_remainder) {
      result = narrow_remainder(results[operands[0]], results[operands[1]], results[operands[2]]);
    } else if (op == Op::parameter) {
      result = {parameters[order].lower - constant.lower, parameters[order].upper - constant.upper};
    } else if (op != Op::constant) {
      result = bound_operation(op, results[operands[0]], results[operands[1]], results[operands[2]],
                               operands[0] == operands[1]);
    }
    results[k] =
        result.lower <= result.upper ? result : unbounded;  // a NaN bound also gives `unbounded`
  }
  return results.back();
}

}  // namespace femtobarn::graph
