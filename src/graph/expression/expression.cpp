#include "femtobarn/graph/expression.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/error_message.hpp"
#include "core/hash.hpp"
#include "core/random.hpp"
#include "femtobarn/core/seed.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/functions.hpp"
#include "graph/expression/node.hpp"
#include "graph/expression/point_sum.hpp"

namespace femtobarn::graph {
namespace {

Expr make_checked_parameter(Variable parameter) {
  if (!(parameter.lower <= parameter.upper) ||
      (parameter.lower == parameter.upper && !parameter.fixed)) {
    throw_error("parameter '", parameter.name, "' has limits [", parameter.lower, ", ",
                parameter.upper, "]; the lower must be below the upper");
  }
  if (!std::isfinite(parameter.start) || parameter.start < parameter.lower ||
      parameter.start > parameter.upper) {
    throw_error("parameter '", parameter.name, "' starts at ", parameter.start,
                ", outside its limits [", parameter.lower, ", ", parameter.upper, "]");
  }
  parameter.identity = resolve_seed(std::nullopt);
  return make_variable(Op::parameter, std::move(parameter));
}

Expr make_checked_observable(std::string name, double lower, double upper) {
  if (!(lower < upper) || !std::isfinite(upper - lower)) {
    throw_error("observable '", name, "' has the range [", lower, ", ", upper,
                "]; it must be finite, with the lower end first");
  }
  return make_variable(Op::observable, {.name = std::move(name), .lower = lower, .upper = upper});
}

double evaluate_node(const Expr& expr, const Values& values,
                     std::unordered_map<const ExprNode*, double>& cache) {
  const ExprNode& node = expr.node();
  if (node.op == Op::constant) return node.value;
  if (node.op == Op::parameter) {
    const auto iterator = values.find(node.variable->name);
    return iterator == values.end() ? node.variable->start
                                    : iterator->second - node.variable->offset;
  }
  if (node.op == Op::observable) {
    throw_error("the formula contains the observable '", node.variable->name,
                "', so it has no single value");
  }
  const bool is_cached = is_shared(expr);
  if (const auto iterator = is_cached ? cache.find(&node) : cache.end(); iterator != cache.end())
    return iterator->second;
  if (node.points) return cache[&node] = evaluate_point_sum(expr, values);
  double operand_values[3] = {};
  for (std::size_t i = 0; i < std::min<std::size_t>(node.operands.size(), 3); ++i) {
    operand_values[i] = evaluate_node(node.operands[i], values, cache);
  }
  const double value = evaluate_operation(node.op, node.order, operand_values[0], operand_values[1],
                                          operand_values[2]);
  if (is_cached) cache.emplace(&node, value);
  return value;
}

}  // namespace

double evaluate_operation(Op op, int order, double a, double b, double c) {
  switch (op) {
#define FEMTOBARN_CASE(name) \
  case Op::name:             \
    return fn::name(a);
    FEMTOBARN_UNARY_OPS(FEMTOBARN_CASE)
#undef FEMTOBARN_CASE
    case Op::add:
      return a + b;
    case Op::multiply:
      return a * b;
    case Op::negate:
      return -a;
    case Op::less:
      return a < b ? 1 : 0;
    case Op::select:
      return a != 0 ? b : c;
    case Op::stop_gradient:
    case Op::breakpoint:
    case Op::opaque:
    case Op::complex_part:
      return a;
    case Op::faddeeva:
      return fn::faddeeva(a, b).part[order];
    default:
      throw_error<Error>("operation ", static_cast<int>(op), " is not arithmetic");
  }
}

Expr make_expr(ExprNode node) {
  node.is_varying = node.op == Op::observable || node.op == Op::bound_variable;
  node.has_parameters = node.op == Op::parameter;
  node.depth = node.point_sum_depth = 0;
  node.call = nullptr;
  for (const Expr& operand : node.operands) {
    node.is_varying = node.is_varying || operand.node().is_varying;
    node.depth = std::max(node.depth, operand.node().depth + 1);
    node.has_parameters = node.has_parameters || operand.node().has_parameters;
    node.point_sum_depth = std::max(node.point_sum_depth, operand.node().point_sum_depth);
  }
  if (node.points) {
    node.is_varying = false;
    ++node.point_sum_depth;
  }
  if (node.depth > max_depth) {
    throw_error("the formula nests more than ", max_depth, " operations; add its terms in groups");
  }
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr apply_operation(Op op, std::vector<Expr> operands, int order) {
  if (std::ranges::all_of(operands, is_constant)) {
    const auto get_value = [&](std::size_t i) {
      return i < operands.size() ? operands[i].node().value : 0;
    };
    return evaluate_operation(op, order, get_value(0), get_value(1), get_value(2));
  }
  return make_expr({.op = op, .order = order, .operands = std::move(operands)});
}

Expr make_variable(Op op, Variable variable) {
  if (variable.name.empty()) throw_error("a parameter or an observable needs a name");
  return make_expr({.op = op, .variable = std::make_shared<const Variable>(std::move(variable))});
}

Expr sum_expressions(std::span<const Expr> terms) {
  if (terms.size() <= 1) return terms.empty() ? 0.0 : terms[0];
  return sum_expressions(terms.first(terms.size() / 2)) +
         sum_expressions(terms.subspan(terms.size() / 2));
}

Expr make_bound_variable() { return make_expr({.op = Op::bound_variable}); }

Expr::Expr(double constant)
    : node_(std::make_shared<const ExprNode>(ExprNode{.value = constant})) {}

double evaluate_unblinded(const Expr& formula, const Values& values) {
  std::unordered_map<const ExprNode*, double> cache;
  return evaluate_node(formula, values, cache);
}

double Expr::evaluate(const Values& values) const {
  // parameters() is not used here, because it refuses two parameters of the same name.
  visit_nodes(*this, [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    if (node.op == Op::parameter && node.variable->offset != 0 &&
        values.contains(node.variable->name)) {
      throw_error("parameter '", node.variable->name,
                  "' is blinded, and the value of a formula of it would reveal its true value");
    }
    return !values.empty();
  });
  return evaluate_unblinded(*this, values);
}

Parameter::Parameter(std::string name, double start, double lower, double upper, bool fixed)
    : Expr(make_checked_parameter({std::move(name), start, lower, upper, fixed})) {}

Parameter::Parameter(const Expr& parameter) : Expr(parameter) {
  if (node().op != Op::parameter)
    throw_error("a parameter was expected, not a constant or a formula");
}

const std::string& Parameter::name() const { return node().variable->name; }
double Parameter::start() const { return node().variable->start; }
double Parameter::lower() const { return node().variable->lower; }
double Parameter::upper() const { return node().variable->upper; }
bool Parameter::fixed() const { return node().variable->fixed; }
bool Parameter::blind() const { return node().variable->offset != 0; }

Parameter Parameter::blinded(std::string_view key, double scale) const {
  if (!(scale > 0) || !std::isfinite(scale)) {
    throw_error("the blinding scale of '", name(), "' is ", scale, "; it must be positive");
  }
  if (fixed()) {
    throw_error("parameter '", name(),
                "' is fixed, so it cannot be blinded: its reported value would reveal the offset");
  }
  const double offset = scale * Random(compute_stable_hash(key), 0).normal();
  Variable variable = *node().variable;
  variable.offset += offset;
  variable.identity = resolve_seed(std::nullopt);
  variable.blindings.emplace_back(key, scale);
  return Parameter(make_variable(Op::parameter, std::move(variable)));
}

Observable::Observable(std::string name, double lower, double upper)
    : Expr(make_checked_observable(std::move(name), lower, upper)) {}

Observable::Observable(const Expr& observable) : Expr(observable) {
  if (node().op != Op::observable)
    throw_error("an observable was expected, not a constant or a formula");
}

const std::string& Observable::name() const { return node().variable->name; }
double Observable::lower() const { return node().variable->lower; }
double Observable::upper() const { return node().variable->upper; }

}  // namespace femtobarn::graph
