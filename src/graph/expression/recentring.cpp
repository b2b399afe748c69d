#include "graph/expression/recentring.hpp"

#include <unordered_map>

#include "graph/expression/dependence.hpp"

namespace femtobarn::graph {
namespace {

/// A subexpression, written as `value` at the centre plus `increment`.
struct Expansion {
  Expr value;
  Expr increment;
  int degree;  ///< The degree in the variable or its logarithm. At degree 0, `increment` is 0.
};

/// Forces `value` to be rounded before anything is added to it. A program adds the terms of nested
/// sums in any order, but not across a selection.
Expr force_rounding(const Expr& value) {
  return value.node().is_varying ? where(smooth_less(-infinity, value), value, -infinity) : value;
}

class RecentringRewriter {
 public:
  RecentringRewriter(const Expr& variable, const Expr& centre, Expr offset)
      : dependence_(variable), centre_(force_rounding(centre)), offset_(std::move(offset)) {}

  Expr rewrite_expr(const Expr& expr) {
    return rewrite_nodes(expr, [&](const Expr& subexpression) -> std::optional<Expr> {
      const ExprNode& node = subexpression.node();
      if (!dependence_.is_dependent(subexpression)) return subexpression;
      if (node.op == Op::less) {
        const std::optional<Expansion> difference =
            expand_subexpression(differences_.emplace_back(node.operands[0] - node.operands[1]));
        if (difference) return force_rounding(difference->value) + difference->increment < 0.0;
      }
      if (node.op != Op::add && node.op != Op::log && !node.operands.empty()) return {};
      const std::optional<Expansion> expansion = expand_subexpression(subexpression);
      if (!expansion) return {};
      return (node.op == Op::add ? force_rounding(expansion->value) : expansion->value) +
             expansion->increment;
    });
  }

 private:
  std::optional<Expansion> expand_subexpression(const Expr& expr) {
    if (!dependence_.is_dependent(expr)) return Expansion{expr, 0.0, 0};
    if (const auto iterator = cache_.find(&expr.node()); iterator != cache_.end())
      return iterator->second;
    std::optional<Expansion> result = compute_expansion(expr.node());
    return cache_[&expr.node()] = std::move(result);
  }

  std::optional<Expansion> compute_expansion(const ExprNode& node) {
    constexpr int max_degree = 2;
    if (node.operands.empty()) return Expansion{centre_, offset_, 1};
    if (node.op != Op::add && node.op != Op::multiply && node.op != Op::negate &&
        node.op != Op::log)
      return {};
    const std::optional<Expansion> a = expand_subexpression(node.operands[0]);
    const std::optional<Expansion> b = expand_subexpression(node.operands.back());
    if (!a || !b) return {};
    if (node.op == Op::negate) return Expansion{-a->value, -a->increment, a->degree};
    if (node.op == Op::log) {
      const Expr is_positive = smooth_less(0.0, a->value);
      return Expansion{
          where(is_positive, log(a->value), 0.0),
          where(is_positive, log1p(a->increment / a->value), log(a->value + a->increment)),
          a->degree};
    }
    const Expansion& lower_degree = a->degree < b->degree ? *a : *b;
    const Expansion& higher_degree = a->degree < b->degree ? *b : *a;
    if (node.op == Op::add) {
      return Expansion{
          a->value + b->value,
          lower_degree.degree == 0 ? higher_degree.increment : a->increment + b->increment,
          higher_degree.degree};
    }
    if (a->degree + b->degree > max_degree) return {};
    Expr increment = lower_degree.value * higher_degree.increment;
    if (lower_degree.degree > 0)
      increment =
          increment + lower_degree.increment * (higher_degree.value + higher_degree.increment);
    return Expansion{a->value * b->value, increment, a->degree + b->degree};
  }

  DependenceAnalysis dependence_;
  Expr centre_;
  Expr offset_;
  std::vector<Expr> differences_;  // keeps the keys of `dependence_` and `cache_` alive
  std::unordered_map<const ExprNode*, std::optional<Expansion>> cache_;
};

}  // namespace

Expr recentre(const Expr& expr, const Expr& variable, const Expr& centre, const Expr& offset) {
  return RecentringRewriter(variable, centre, offset).rewrite_expr(expr);
}

}  // namespace femtobarn::graph
