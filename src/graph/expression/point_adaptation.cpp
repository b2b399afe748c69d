#include "graph/expression/point_adaptation.hpp"

#include <map>

#include "graph/expression/analysis.hpp"

namespace femtobarn::graph {

Expr PointSumRewriter::operator()(const Expr& expr) {
  const ExprNode& node = expr.node();
  if (node.point_sum_depth == 0) return expr;
  if (const auto entry = cache_.find(&node); entry != cache_.end()) return entry->second.second;
  ExprNode copy = node;
  bool is_changed = false;
  for (Expr& operand : copy.operands) {
    const ExprNode* const original = &operand.node();
    operand = (*this)(operand);
    is_changed = is_changed || &operand.node() != original;
  }
  Expr result = is_changed ? make_expr(std::move(copy)) : expr;
  if (node.points) result = rule_(result);
  has_changes_ = has_changes_ || &result.node() != &node;
  cache_.emplace(&node, std::pair(expr, result));
  return result;
}

Expr replace_points(const Expr& sum, const Points& points) {
  ExprNode copy = sum.node();
  if (copy.op == Op::point_sum) {
    copy.operands[0] = substitute(copy.operands[0], copy.points->get_weight_variable(),
                                  points->get_weight_variable());
  }
  copy.points = points;
  return make_expr(std::move(copy));
}

PointSumRewriter make_point_adapter(const Values& values) {
  return PointSumRewriter([&values, adapted = std::map<Points, Points>()](const Expr& sum) mutable {
    const auto* const points = dynamic_cast<const IntegrationPoints*>(sum.node().points.get());
    const auto [entry, is_new] = adapted.try_emplace(sum.node().points);
    if (is_new && points != nullptr) entry->second = points->adapt(values);
    return entry->second ? replace_points(sum, entry->second) : sum;
  });
}

}  // namespace femtobarn::graph
