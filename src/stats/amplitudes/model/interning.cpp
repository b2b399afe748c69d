#include "stats/amplitudes/model/interning.hpp"

#include <algorithm>
#include <bit>

#include "graph/expression/spline_channel.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Whether a node of `op` is determined by its order, its value, its spline and its operands.
bool is_internable(graph::Op op) {
  using enum graph::Op;
  constexpr std::array operations{constant, add,      multiply,    less,   select,    stop_gradient,
                                  negate,   faddeeva, scaled_erfc, spline, breakpoint};
  return is_unary(op) || std::ranges::find(operations, op) != operations.end();
}

}  // namespace

graph::Expr ExpressionInterner::intern(const graph::Expr& expr) {
  using graph::Op;
  const graph::ExprNode& node = expr.node();
  if (node.op == Op::observable)
    return observables_.try_emplace(node.variable->name, expr).first->second;
  if (!is_internable(node.op)) return expr;
  if (const auto found = visits_.find(&node); found != visits_.end()) return found->second.result;

  graph::ExprNode copy = node;
  Key key{static_cast<std::uint64_t>(node.op) << 32 | static_cast<std::uint32_t>(node.order),
          node.spline ? reinterpret_cast<std::uintptr_t>(node.spline.get())
                      : std::bit_cast<std::uint64_t>(node.value)};
  if (node.spline) key.back() = get_spline_channel(node);  // a spline has one operand
  bool is_changed = false;
  for (std::size_t k = 0; k < copy.operands.size(); ++k) {
    copy.operands[k] = intern(node.operands[k]);
    key.at(k + 2) = reinterpret_cast<std::uintptr_t>(&copy.operands[k].node());
    is_changed = is_changed || &copy.operands[k].node() != &node.operands[k].node();
  }
  if ((node.op == Op::add || node.op == Op::multiply) && key[2] > key[3]) std::swap(key[2], key[3]);
  const auto [entry, is_new] = nodes_.try_emplace(key, expr);
  if (is_new && is_changed) entry->second = graph::make_expr(std::move(copy));
  visits_.emplace(&node, Visit{expr, entry->second});
  return entry->second;
}

graph::ComplexExpr ExpressionInterner::intern(const graph::ComplexExpr& expr) {
  return {intern(expr.real()), intern(expr.imag())};
}

}  // namespace femtobarn::amplitudes
