#include "graph/expression/variation.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "graph/expression/interval_operations.hpp"
#include "graph/expression/piecewise_polynomial.hpp"

namespace femtobarn::graph {
namespace {

constexpr int nonlinear_degree = 2;

/// Results are cached by node address, so the expressions must outlive the analysis.
class VariationAnalysis {
 public:
  Variation analyze_subexpression(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (node.op == Op::constant) return {{node.value, node.value}};
    if (node.op == Op::parameter || node.op == Op::observable) {
      return {.bounds = {node.variable->lower, node.variable->upper},
              .degree = node.is_varying ? 1 : 0};
    }
    if (const auto iterator = cache_.find(&node); iterator != cache_.end()) return iterator->second;
    Variation result = compute_variation(node);
    if (!(result.bounds.lower <= result.bounds.upper)) result.bounds = real_line;
    return cache_[&node] = result;
  }

 private:
  static constexpr Interval real_line{-infinity, infinity};

  Variation compute_variation(const ExprNode& node) {
    switch (node.op) {
      case Op::bound_variable:
        return {.bounds = real_line, .degree = 1};
      case Op::breakpoint:
      case Op::stop_gradient:
      case Op::opaque:
      case Op::complex_part:
        return analyze_subexpression(node.operands[0]);
      case Op::integral:
        return analyze_integral(node);
      case Op::spline: {
        Variation result = analyze_subexpression(node.operands[0]);
        result.may_have_narrow_peak |= result.degree >= nonlinear_degree;
        result.degree = node.spline->terms == 1 || result.degree == 0 ? 0 : nonlinear_degree;
        result.bounds = real_line;
        return result;
      }
      default:
        if (has_bounds_rule(node.op)) return analyze_operation(node);
        return {.bounds = real_line,
                .may_have_narrow_peak = node.is_varying,
                .degree = node.is_varying ? nonlinear_degree : 0};
    }
  }

  Variation analyze_integral(const ExprNode& node) {
    const Interval range{analyze_subexpression(node.operands[2]).bounds.lower,
                         analyze_subexpression(node.operands[3]).bounds.upper};
    cache_[&node.operands[0].node()] = {.bounds = range, .degree = 1};
    Variation result = analyze_subexpression(node.operands[1]);
    result.bounds =
        bound_operation(Op::multiply, result.bounds, {0, range.upper - range.lower}, {}, false);
    result.degree = std::max(result.degree, nonlinear_degree);
    return result;
  }

  Variation analyze_operation(const ExprNode& node) {
    std::array<Variation, 3> operands{};
    Variation result{};
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      const Variation& operand = operands.at(k) = analyze_subexpression(node.operands[k]);
      result.may_have_narrow_peak |= operand.may_have_narrow_peak;
      result.may_have_pole |= operand.may_have_pole;
      result.degree = std::max(result.degree, operand.degree);
    }
    const auto& [a, b, c] = operands;
    const bool is_square =
        node.op == Op::multiply && &node.operands[0].node() == &node.operands[1].node();
    result.bounds = bound_operation(node.op, a.bounds, b.bounds, c.bounds, is_square);
    if (node.op == Op::multiply) {
      result.degree = std::min(a.degree + b.degree, Variation::peaking_degree);
      result.may_have_narrow_peak |= result.degree == Variation::peaking_degree;
    }
    if (node.op == Op::less) {
      // smooth_less() selects between branches that join continuously.
      const bool is_join = node.operands[0].node().op == Op::stop_gradient;
      result.may_have_narrow_peak |= result.degree >= nonlinear_degree && !is_join;
      result.degree = 0;
    }
    if (is_unary(node.op) && a.degree > 0) classify_function(node, a.bounds, result);
    return result;
  }

  /// Updates `result` for a function of one varying argument within `argument_bounds`.
  void classify_function(const ExprNode& node, Interval argument_bounds, Variation& result) {
    auto [lower, upper] = argument_bounds;
    result.degree = std::max(result.degree, nonlinear_degree);
    if (is_peak_free(node.op)) return;
    switch (node.op) {
      case Op::log1p:
        lower += 1;
        upper += 1;
        [[fallthrough]];
      case Op::log:
      case Op::reciprocal:
        result.may_have_pole |= !(lower > 0 || upper < 0);
        result.may_have_narrow_peak |=
            result.may_have_pole ||
            !(std::max(upper / lower, lower / upper) <= Variation::max_argument_ratio);
        return;
      case Op::floor:
        result.may_have_narrow_peak = true;
        return;
      default:
        if (const Expr* base = find_power_base(node)) {
          const Variation base_variation = analyze_subexpression(*base);
          result.may_have_narrow_peak = base_variation.may_have_narrow_peak;
          result.may_have_pole = base_variation.may_have_pole;
        } else {
          result.may_have_narrow_peak |= !(upper - lower <= Variation::max_argument_range);
        }
    }
  }

  /// If `node` is exp(p * log(base)) with a small positive p, as pow() builds it, returns `base`.
  const Expr* find_power_base(const ExprNode& node) {
    constexpr double max_power = 64;
    const ExprNode& product = node.operands[0].node();
    if (node.op != Op::exp || product.op != Op::multiply ||
        product.operands[1].node().op != Op::log)
      return nullptr;
    const Variation power = analyze_subexpression(product.operands[0]);
    const bool is_small = power.bounds.lower > 0 && power.bounds.upper <= max_power;
    return power.degree == 0 && is_small ? product.operands[1].node().operands.data() : nullptr;
  }

  std::unordered_map<const ExprNode*, Variation> cache_;
};

}  // namespace

bool is_peak_free(Op op) {
  constexpr std::array ops{Op::add,    Op::multiply,     Op::negate,    Op::sin,
                           Op::cos,    Op::sqrt,         Op::asin,      Op::acos,
                           Op::opaque, Op::complex_part, Op::breakpoint};
  return std::ranges::find(ops, op) != ops.end();
}

Variation analyze_variation(const Expr& expr) {
  return VariationAnalysis().analyze_subexpression(expr);
}

}  // namespace femtobarn::graph
