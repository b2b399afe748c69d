// Finds the parameters that move a discontinuity or a kink of an expression past events.

#include <unordered_set>

#include "graph/expression/dependence.hpp"

namespace femtobarn::graph {
namespace {

void add_differentiated_parameters(const Expr& expr, std::set<std::string>& names) {
  visit_nodes(expr, [&](const Expr& subexpression) {
    if (subexpression.node().op == Op::parameter) names.insert(subexpression.node().variable->name);
    return subexpression.node().op != Op::stop_gradient && subexpression.node().op != Op::search;
  });
}

using NodeSet = std::unordered_set<const ExprNode*>;

/// Whether the edge where `a` equals `b` is at a known position along one observable. Only then do
/// the derivatives of a normalisation include all boundary terms.
bool is_linear_edge(const Expr& a, const Expr& b) {
  const Expr difference = a - b;
  const std::vector<Observable> observables = difference.observables();
  return observables.size() == 1 && DependenceAnalysis(observables[0]).find_linear_form(difference);
}

/// Returns the comparisons that bound the support: `density` is 0 on one side of each.
NodeSet find_support_boundaries(const Expr& density) {
  NodeSet support_boundaries;
  std::unordered_set<const ExprNode*> visited;
  for (std::vector<const Expr*> factors{&density}; !factors.empty();) {
    const ExprNode& node = factors.back()->node();
    factors.pop_back();
    if (!visited.insert(&node).second) continue;
    const std::vector<Expr>& operands = node.operands;
    if (node.op == Op::multiply) factors.push_back(&operands[1]);
    if (node.op == Op::multiply || node.op == Op::breakpoint) factors.push_back(operands.data());
    if (node.op == Op::select && is_zero(operands[2])) {
      const ExprNode& condition = operands[0].node();
      if (condition.op == Op::less && is_linear_edge(condition.operands[0], condition.operands[1]))
        support_boundaries.insert(&condition);
      factors.push_back(&operands[1]);
    }
  }
  return support_boundaries;
}

/// `integrals` enclose `expr`, innermost last. An edge at a known position along the
/// innermost integral's variable is smoothed by that integral, unless it also crosses the limits of
/// another.
void add_nonsmooth_parameters(const Expr& expr, std::vector<const ExprNode*> integrals,
                              const NodeSet& support_boundaries, std::set<std::string>& names) {
  const auto is_smoothed = [&](const Expr& a) {
    if (integrals.empty()) return false;
    DependenceAnalysis innermost(integrals.back()->operands[0]);
    const auto is_crossed = [&](const ExprNode* integral) {
      return integral->variable && depends_on(a, integral->operands[0]);
    };
    return innermost.is_dependent(a) && innermost.find_linear_form(a) &&
           std::ranges::count_if(integrals, is_crossed) < 2;
  };
  visit_evaluated_nodes(expr, [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    const std::vector<Expr>& operands = node.operands;
    if (!node.has_parameters || node.op == Op::stop_gradient || support_boundaries.contains(&node))
      return false;
    // The steps of floor have no boundary terms, so no integral smooths them.
    if (node.op == Op::floor) add_differentiated_parameters(operands[0], names);
    if (!node.is_varying) return true;
    if (node.op == Op::integral) {
      integrals.push_back(&node);
      add_nonsmooth_parameters(operands[1], integrals, {}, names);
      integrals.pop_back();
      return false;
    }
    if (node.op == Op::less) {
      if (!is_smoothed(operands[0] - operands[1]))
        add_differentiated_parameters(subexpression, names);
    } else if (node.op == Op::breakpoint &&
               static_cast<BreakpointKind>(node.order) == BreakpointKind::edge) {
      if (!is_smoothed(operands[1]))
        add_differentiated_parameters(operands[1] - operands[2], names);
    } else if (node.op == Op::spline && node.order == 0 && !is_smoothed(operands[0])) {
      add_differentiated_parameters(operands[0], names);
    }
    return true;
  });
}

}  // namespace

std::set<std::string> find_nonsmooth_parameters(const Expr& expr) {
  std::set<std::string> names;
  add_nonsmooth_parameters(expr, {}, {}, names);
  return names;
}

bool is_smooth_on_support(const Expr& density) {
  std::set<std::string> names;
  add_nonsmooth_parameters(density, {}, find_support_boundaries(density), names);
  return names.empty();
}

}  // namespace femtobarn::graph
