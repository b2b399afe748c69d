#pragma once

#include <algorithm>
#include <unordered_map>

#include "graph/expression/analysis.hpp"
#include "graph/expression/piecewise_polynomial.hpp"

namespace femtobarn::graph {

inline bool is_zero(const Expr& a) { return is_constant(a) && a.node().value == 0; }

/// The linear function slope * variable + offset.
struct LinearForm {
  Expr slope;
  Expr offset;

  [[nodiscard]] Expr solve(const Expr& value) const { return (value - offset) / slope; }
};

/// Determines how subexpressions depend on one variable. Results are cached by node address, so the
/// expressions must outlive the analysis.
class DependenceAnalysis {
 public:
  explicit DependenceAnalysis(Expr variable) : variable_(std::move(variable)) {}

  bool is_dependent(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (!node.is_varying) return false;
    if (node.operands.empty()) return is_same_variable(node, variable_.node());
    if (const auto iterator = dependence_cache_.find(&node); iterator != dependence_cache_.end())
      return iterator->second;
    const bool result =
        std::ranges::any_of(node.operands, [&](const Expr& a) { return is_dependent(a); });
    return dependence_cache_[&node] = result;
  }

  std::optional<LinearForm> find_linear_form(const Expr& expr) {
    if (!is_dependent(expr)) return LinearForm{0.0, expr};
    if (const auto iterator = linear_form_cache_.find(&expr.node());
        iterator != linear_form_cache_.end())
      return iterator->second;
    std::optional<LinearForm> result = compute_linear_form(expr.node());
    return linear_form_cache_[&expr.node()] = std::move(result);
  }

  /// The degree of `expr` as a polynomial in the variable, capped at `saturated_degree`.
  int get_degree(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (!is_dependent(expr)) return 0;
    if (node.operands.empty()) return 1;
    if (node.op == Op::breakpoint || node.op == Op::negate || node.op == Op::stop_gradient)
      return get_degree(node.operands[0]);
    if (node.op != Op::add && node.op != Op::multiply) return saturated_degree;
    if (const auto iterator = degree_cache_.find(&node); iterator != degree_cache_.end())
      return iterator->second;
    const int a = get_degree(node.operands[0]);
    const int b = get_degree(node.operands[1]);
    return degree_cache_[&node] =
               node.op == Op::add ? std::max(a, b) : std::min(a + b, saturated_degree);
  }

  /// Whether `expr` contains the variable only in comparisons and step functions.
  bool is_piecewise_constant(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (!is_dependent(expr) || node.op == Op::less || node.op == Op::floor ||
        (node.op == Op::spline && node.spline->terms == 1))
      return true;
    if (node.operands.empty() || node.op == Op::integral || node.op == Op::search) return false;
    if (const auto iterator = piecewise_constant_cache_.find(&node);
        iterator != piecewise_constant_cache_.end())
      return iterator->second;
    const std::span<const Expr> values =
        std::span(node.operands)
            .subspan(node.op == Op::select ? 1 : 0,
                     node.op == Op::breakpoint ? 1 : std::dynamic_extent);
    const bool result =
        std::ranges::all_of(values, [&](const Expr& a) { return is_piecewise_constant(a); });
    return piecewise_constant_cache_[&node] = result;
  }

  static constexpr int saturated_degree = 3;

 private:
  std::optional<LinearForm> compute_linear_form(const ExprNode& node) {
    const std::vector<Expr>& operands = node.operands;
    if (operands.empty()) return LinearForm{1.0, 0.0};
    std::optional<LinearForm> a = find_linear_form(operands[0]);
    if (!a) return {};
    if (node.op == Op::breakpoint) return a;
    if (node.op == Op::negate) return LinearForm{-a->slope, -a->offset};
    if (node.op == Op::stop_gradient)
      return LinearForm{stop_gradient(a->slope), stop_gradient(a->offset)};
    if (node.op != Op::add && node.op != Op::multiply) return {};
    const std::optional<LinearForm> b = find_linear_form(operands[1]);
    if (!b) return {};
    if (node.op == Op::add) return LinearForm{a->slope + b->slope, a->offset + b->offset};
    const Expr offset = is_zero(a->offset) || is_zero(b->offset) ? 0.0 : a->offset * b->offset;
    if (!is_dependent(operands[0])) return LinearForm{a->offset * b->slope, offset};
    if (!is_dependent(operands[1])) return LinearForm{a->slope * b->offset, offset};
    return {};
  }

  Expr variable_;
  std::unordered_map<const ExprNode*, bool> dependence_cache_;
  std::unordered_map<const ExprNode*, bool> piecewise_constant_cache_;
  std::unordered_map<const ExprNode*, int> degree_cache_;
  std::unordered_map<const ExprNode*, std::optional<LinearForm>> linear_form_cache_;
};

}  // namespace femtobarn::graph
