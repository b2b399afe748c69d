#include "graph/expression/analysis.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/point_set.hpp"

namespace femtobarn::graph {
namespace {

using RewriteRule = std::function<std::optional<Expr>(const Expr&)>;

Expr rewrite_nodes(const Expr& expr, const RewriteRule& rule,
                   std::unordered_map<const ExprNode*, Expr>& cache) {
  const ExprNode& node = expr.node();
  if (!node.is_varying) return expr;
  if (const auto iterator = cache.find(&node); iterator != cache.end()) return iterator->second;
  std::optional<Expr> result = rule(expr);
  if (!result) {
    ExprNode copy = node;
    bool is_changed = false;
    for (Expr& operand : copy.operands) {
      const ExprNode* const original = &operand.node();
      operand = rewrite_nodes(operand, rule, cache);
      is_changed = is_changed || &operand.node() != original;
    }
    result = is_changed ? make_expr(std::move(copy)) : expr;
  }
  return cache.emplace(&node, *result).first->second;
}

void visit_operands(std::span<const Expr> exprs, const std::function<bool(const Expr&)>& visitor,
                    bool is_evaluated_only) {
  InterruptScope::poll();
  std::unordered_set<const ExprNode*> visited;
  std::vector<const Expr*> pending;
  const auto push_operands = [&](std::span<const Expr> operands) {
    for (std::size_t i = operands.size(); i-- > 0;) pending.push_back(&operands[i]);
  };
  push_operands(exprs);
  while (!pending.empty()) {
    const Expr& subexpression = *pending.back();
    const ExprNode& node = subexpression.node();
    pending.pop_back();
    if (is_constant(subexpression) || (is_shared(subexpression) && !visited.insert(&node).second) ||
        !visitor(subexpression))
      continue;
    if (is_evaluated_only && node.op == Op::search) continue;
    push_operands(
        std::span(node.operands)
            .first(is_evaluated_only && node.op == Op::breakpoint ? 1 : node.operands.size()));
  }
}

/// Rebuilds the root of `expr` on new `arguments` or, for an internal node, on new operands.
Expr replace_arguments(const Expr& expr, std::vector<Expr> arguments) {
  if (expr.kind() == ExprKind::piecewise) {
    const auto first_value = arguments.begin() + std::ssize(expr.edges());
    return piecewise(std::vector(arguments.begin(), first_value), expr.edges(),
                     std::vector(first_value, arguments.end()));
  }
  if (expr.kind() != ExprKind::internal) return call(expr.symbol(), arguments);
  ExprNode copy = expr.node();
  copy.operands = std::move(arguments);
  return make_expr(std::move(copy));
}

}  // namespace

bool is_same_variable(const ExprNode& a, const ExprNode& b) {
  return &a == &b ||
         (a.op == Op::observable && b.op == Op::observable && a.variable->name == b.variable->name);
}

bool depends_on(const Expr& expr, const Expr& variable) {
  return DependenceAnalysis(variable).is_dependent(expr);
}

void visit_nodes(std::span<const Expr> exprs, const std::function<bool(const Expr&)>& visitor) {
  visit_operands(exprs, visitor, false);
}

void visit_evaluated_nodes(const Expr& expr, const std::function<bool(const Expr&)>& visitor) {
  visit_operands({&expr, 1}, visitor, true);
}

Expr rewrite_nodes(const Expr& expr, const RewriteRule& rule) {
  InterruptScope::poll();
  std::unordered_map<const ExprNode*, Expr> cache;
  return rewrite_nodes(expr, rule, cache);
}

Expr substitute(const Expr& expr, const Expr& variable, const Expr& replacement) {
  return rewrite_nodes(expr, [&](const Expr& subexpression) {
    return is_same_variable(subexpression.node(), variable.node()) ? std::optional(replacement)
                                                                   : std::nullopt;
  });
}

Expr replace_variables(const Expr& expr, const std::map<std::string, Expr>& replacements) {
  std::unordered_map<const ExprNode*, Expr> cache;
  const std::function<Expr(const Expr&)> replace_subexpression = [&](const Expr& subexpression) {
    const ExprKind kind = subexpression.kind();
    if (kind == ExprKind::parameter || kind == ExprKind::observable) {
      const auto iterator = replacements.find(subexpression.node().variable->name);
      return iterator == replacements.end() ? subexpression : iterator->second;
    }
    if (const auto iterator = cache.find(&subexpression.node()); iterator != cache.end())
      return iterator->second;
    if (const Points& points = subexpression.node().points) {
      std::map<std::string, Expr> unbound_replacements = replacements;
      for (const Expr& variable : points->get_variables()) {
        if (variable.node().variable) unbound_replacements.erase(variable.node().variable->name);
      }
      if (unbound_replacements.size() < replacements.size())
        return cache[&subexpression.node()] =
                   replace_variables(subexpression, unbound_replacements);
    }
    std::vector<Expr> arguments =
        kind == ExprKind::internal ? subexpression.node().operands : subexpression.arguments();
    bool is_changed = false;
    for (Expr& argument : arguments) {
      const ExprNode* const original = &argument.node();
      argument = replace_subexpression(argument);
      is_changed = is_changed || &argument.node() != original;
    }
    return cache[&subexpression.node()] =
               is_changed ? replace_arguments(subexpression, arguments) : subexpression;
  };
  return replace_subexpression(expr);
}

void collect_variables(std::span<const Expr> exprs, std::vector<Parameter>& variables) {
  std::unordered_map<std::string_view, const ExprNode*> nodes_by_name;
  for (const Parameter& parameter : variables)
    nodes_by_name.emplace(parameter.name(), &parameter.node());
  visit_nodes(exprs, [&](const Expr& subexpression) {
    if (subexpression.node().op != Op::parameter) return subexpression.node().has_parameters;
    const Parameter parameter(subexpression);
    if (const auto [iterator, is_new] =
            nodes_by_name.emplace(parameter.name(), &subexpression.node());
        is_new) {
      if (variables.size() == max_all_parameters)
        throw_error("the model has more than ", max_all_parameters,
                    " parameters, which is the limit");
      variables.push_back(parameter);
    } else if (iterator->second != &subexpression.node()) {
      throw_error("two parameters are named '", parameter.name(),
                  "'; use one object twice, or rename one");
    }
    return false;
  });
}

void collect_variables(std::span<const Expr> exprs, std::vector<Observable>& variables) {
  constexpr std::size_t max_observables = 1000;  // each is found by a linear search
  visit_nodes(exprs, [&](const Expr& subexpression) {
    if (subexpression.node().op != Op::observable) return subexpression.node().is_varying;
    const Observable x(subexpression);
    const auto iterator = std::ranges::find(variables, x.name(), &Observable::name);
    if (iterator == variables.end()) {
      if (variables.size() == max_observables)
        throw_error("the model has more than ", max_observables,
                    " observables, which is the limit");
      variables.push_back(x);
    } else if (const std::vector<int>& known_labels = iterator->node().variable->labels,
               &new_labels = x.node().variable->labels;
               !known_labels.empty() && !new_labels.empty()) {
      std::vector<int> labels;
      std::ranges::set_union(known_labels, new_labels, std::back_inserter(labels));
      if (labels != known_labels) *iterator = make_category(x.name(), std::move(labels));
    } else if (iterator->lower() != x.lower() || iterator->upper() != x.upper()) {
      throw_error("observable '", x.name(), "' has two ranges, [", iterator->lower(), ", ",
                  iterator->upper(), "] and [", x.lower(), ", ", x.upper(),
                  "]; use one object throughout");
    } else if (!new_labels.empty()) {
      *iterator = x;  // an observable is discrete if any of its uses is
    }
    return false;
  });
}

Observable make_category(std::string name, std::vector<int> labels) {
  if (name.empty()) throw_error("Simultaneous needs the name of a column");
  Variable column{
      .name = std::move(name), .lower = labels.front() - 0.5, .upper = labels.back() + 0.5};
  column.labels = std::move(labels);
  return Observable(make_expr(
      {.op = Op::observable, .variable = std::make_shared<const Variable>(std::move(column))}));
}

std::vector<Parameter> Expr::parameters() const {
  std::vector<Parameter> variables;
  collect_variables({this, 1}, variables);
  return variables;
}

std::vector<Observable> Expr::observables() const {
  std::vector<Observable> variables;
  collect_variables({this, 1}, variables);
  return variables;
}

std::optional<Parabola> fit_parabola(const Expr& function, const Expr& variable, const Expr& lower,
                                     const Expr& upper) {
  if (DependenceAnalysis(variable).get_degree(function) != 2) return {};
  const auto evaluate_at = [&](const Expr& x) { return substitute(function, variable, x); };
  const Expr middle = 0.5 * (lower + upper);
  const Expr half_width = 0.5 * (upper - lower);
  const Expr at_lower = evaluate_at(lower);
  const Expr at_upper = evaluate_at(upper);
  const Expr curvature = 0.5 * (at_lower + at_upper) - evaluate_at(middle);
  const Expr vertex = middle - 0.25 * half_width * (at_upper - at_lower) / curvature;
  const Expr distance = half_width * sqrt(-evaluate_at(vertex) / curvature);
  return Parabola{vertex, {vertex - distance, vertex + distance}};
}

Expr make_search(SearchKind kind, const Expr& function, const Expr& variable, const Expr& lower,
                 const Expr& upper) {
  const Expr bound_variable = make_bound_variable();
  return make_expr(
      {.op = Op::search,
       .order = static_cast<int>(kind),
       .operands = {bound_variable, substitute(function, variable, bound_variable), lower, upper}});
}

Expr integrate(const Expr& integrand, const Expr& variable, const Expr& lower, const Expr& upper,
               double tolerance) {
  const Expr bound_variable = make_bound_variable();
  return make_expr(
      {.op = Op::integral,
       .value = tolerance,
       .operands = {bound_variable, substitute(integrand, variable, bound_variable), lower, upper},
       .variable = variable.node().variable});
}

Expr tabulate(const Expr& body, const Expr& variable, double lower, double upper, double tolerance,
              int panel_count) {
  const Expr bound_variable = make_bound_variable();
  return make_expr({.op = Op::table,
                    .order = panel_count,
                    .value = tolerance,
                    .operands = {bound_variable, substitute(body, variable, bound_variable),
                                 variable, lower, upper}});
}

Expr make_spline(std::shared_ptr<const PiecewisePolynomial> polynomial, const Expr& argument,
                 bool is_smooth) {
  return make_expr({.op = Op::spline,
                    .order = is_smooth ? 1 : 0,
                    .operands = {argument},
                    .spline = std::move(polynomial)});
}

std::vector<double> order_values(const std::vector<Parameter>& parameters, const Values& values) {
  std::vector<double> result(parameters.size());
  std::ranges::transform(parameters, result.begin(), get_shifted_start);
  std::unordered_map<std::string_view, std::size_t> indices;
  for (std::size_t k = 0; k < parameters.size() && !values.empty(); ++k)
    indices.emplace(parameters[k].name(), k);
  for (const auto& [name, value] : values) {
    const auto iterator = indices.find(name);
    if (iterator == indices.end()) throw_error("the model has no parameter '", name, "'");
    if (!std::isfinite(value))
      throw_error("the value of '", name, "' is ", value, "; it must be finite");
    result[iterator->second] = value;
  }
  return result;
}

}  // namespace femtobarn::graph
