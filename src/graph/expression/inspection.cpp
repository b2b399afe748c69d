// The public view of an expression: its kind, symbol and arguments. A node that implements a
// composite operator or function has a Call record. Any other node is described by its own Op.

#include <algorithm>
#include <cctype>

#include "core/error_message.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {
namespace {

/// The public symbol of a primitive operation, or an empty string if it has none.
std::string_view get_primitive_symbol(Op op) {
  switch (op) {
    case Op::add:
      return "+";
    case Op::multiply:
      return "*";
    case Op::negate:
      return "-";
    case Op::less:
      return "<";
    case Op::select:
      return "where";
#define FEMTOBARN_CASE(name) \
  case Op::name:             \
    return #name;
      FEMTOBARN_PUBLIC_UNARY_OPS(FEMTOBARN_CASE)
#undef FEMTOBARN_CASE
    default:
      return {};
  }
}

}  // namespace

Expr record_call(const Expr& implementation, Call call) {
  const auto is_implementation = [&](const Expr& argument) {
    return &argument.node() == &implementation.node();
  };
  if (is_constant(implementation) || std::ranges::any_of(call.arguments, is_implementation))
    return implementation;
  auto node = std::make_shared<ExprNode>(implementation.node());
  node->call = std::make_shared<const Call>(std::move(call));
  return Expr(std::move(node));
}

std::string_view Expr::symbol() const {
  return node_->call ? node_->call->symbol : get_primitive_symbol(node_->op);
}

ExprKind Expr::kind() const {
  if (node_->op == Op::constant) return ExprKind::constant;
  if (node_->op == Op::parameter) return ExprKind::parameter;
  if (node_->op == Op::observable) return ExprKind::observable;
  if (symbol().empty()) return ExprKind::internal;
  if (!edges().empty()) return ExprKind::piecewise;
  return std::isalpha(static_cast<unsigned char>(symbol().front())) != 0 ? ExprKind::function
                                                                         : ExprKind::operation;
}

const std::vector<Expr>& Expr::arguments() const {
  static const std::vector<Expr> no_arguments;
  if (node_->call) return node_->call->arguments;
  return symbol().empty() ? no_arguments : node_->operands;
}

const std::vector<std::vector<double>>& Expr::edges() const {
  static const std::vector<std::vector<double>> no_edges;
  return node_->call ? node_->call->edges : no_edges;
}

double Expr::value() const {
  if (node_->op != Op::constant)
    throw_error("the expression is not a constant, so it has no `value`; use `evaluate`");
  return node_->value;
}

}  // namespace femtobarn::graph
