#include "graph/reduction/variable_masks.hpp"

#include <algorithm>
#include <bit>

#include "core/hash.hpp"
#include "graph/expression/analysis.hpp"

namespace femtobarn::graph {

VariableMask VariableMasks::get_variable_bit(const Expr& variable) {
  constexpr std::ptrdiff_t last_index = 62;
  const std::ptrdiff_t index =
      std::ranges::find_if(
          variables_,
          [&](const Expr& other) { return is_same_variable(other.node(), variable.node()); }) -
      variables_.begin();
  if (index == std::ssize(variables_)) variables_.push_back(variable);
  return axis_bit << std::min(index, last_index);
}

VariableMask VariableMasks::get_mask(const Expr& expr) {
  const ExprNode& node = expr.node();
  // The points of a sum are adapted to the parameters later, so such a sum is never a constant.
  if (!node.is_varying) return node.has_parameters || node.point_sum_depth > 0 ? parameter_bit : 0;
  if (const auto iterator = masks_.find(&node); iterator != masks_.end())
    return iterator->second.second;
  if (node.op == Op::integral || node.op == Op::table || node.op == Op::search)
    masks_.try_emplace(&node.operands[0].node(), node.operands[0], 0);
  VariableMask mask = node.operands.empty() ? get_variable_bit(expr) : 0;
  for (const Expr& operand : node.operands) mask |= get_mask(operand);
  masks_.try_emplace(&node, expr, mask);
  return mask;
}

std::uint64_t VariableMasks::get_hash(const Expr& expr) {
  const ExprNode& node = expr.node();
  if (const auto iterator = hashes_.find(&node); iterator != hashes_.end())
    return iterator->second.second;
  std::uint64_t hash = 0;
  const auto add_word = [&](std::uint64_t word) { hash = mix_bits(hash + 1) + mix_bits(~word); };
  add_word(static_cast<std::uint64_t>(node.op));
  add_word(static_cast<std::uint64_t>(node.order));
  add_word(std::bit_cast<std::uint64_t>(node.value));
  add_word(std::bit_cast<std::uintptr_t>(node.spline.get()));
  add_word(std::bit_cast<std::uintptr_t>(node.points.get()));
  if (node.op == Op::observable) add_word(compute_stable_hash(node.variable->name));
  if (node.op == Op::parameter || node.op == Op::bound_variable)
    add_word(std::bit_cast<std::uintptr_t>(&node));
  for (const Expr& operand : node.operands) add_word(get_hash(operand));
  hashes_.try_emplace(&node, expr, hash);
  return hash;
}

}  // namespace femtobarn::graph
