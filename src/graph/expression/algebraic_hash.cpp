#include "graph/expression/algebraic_hash.hpp"

#include <bit>
#include <cmath>

#include "core/hash.hpp"
#include "graph/expression/finite_field.hpp"

namespace femtobarn::graph {
namespace {

std::uint64_t raise_hash(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent > 0; exponent /= 2, base = multiply_residues(base, base)) {
    if (exponent % 2 == 1) result = multiply_residues(result, base);
  }
  return result;
}

std::uint64_t make_random_hash(std::uint64_t seed) {
  return 1 + mix_bits(seed) % (fingerprint_modulus - 1);
}

std::uint64_t hash_constant(double value) {
  return std::isfinite(value) ? convert_to_residue(value)
                              : make_random_hash(std::bit_cast<std::uint64_t>(value));
}

}  // namespace

bool AlgebraicHasher::are_opposite(const Expr& a, const Expr& b) {
  return compute_hash(a) == negate_residue(compute_hash(b));
}

const AlgebraicHasher::Entry& AlgebraicHasher::get_entry(const Expr& expr) {
  if (const auto found = entries_.find(&expr.node()); found != entries_.end()) return found->second;
  Entry entry = compute_entry(expr);
  entry.expr = expr;
  return entries_.emplace(&expr.node(), std::move(entry)).first->second;
}

AlgebraicHasher::Entry AlgebraicHasher::compute_entry(const Expr& expr) {
  const ExprNode& node = expr.node();
  const std::vector<Expr>& operands = node.operands;
  const auto make_constant = [&](double value) { return Entry{expr, hash_constant(value), value}; };
  if (node.op == Op::constant) return make_constant(node.value);
  if (node.op == Op::observable)
    return {expr, make_random_hash(compute_stable_hash(node.variable->name))};
  if (node.op == Op::breakpoint) return get_entry(operands[0]);
  if (node.op == Op::select) {
    if (const std::optional<double> condition = get_entry(operands[0]).constant)
      return get_entry(operands[condition.value() != 0 ? 1 : 2]);
  }
  const bool is_ring_operation =
      node.op == Op::add || node.op == Op::multiply || node.op == Op::negate;
  if (!is_ring_operation && !is_unary(node.op) && node.op != Op::less && node.op != Op::select &&
      node.op != Op::stop_gradient)
    return {expr, make_random_hash(reinterpret_cast<std::uintptr_t>(&node))};

  const Entry& first = get_entry(operands.front());
  const Entry& last = get_entry(operands.back());
  if (first.constant && last.constant) {
    return make_constant(
        evaluate_operation(node.op, node.order, first.constant.value(), last.constant.value(), 0));
  }
  if (node.op == Op::add) return {expr, add_residues(first.hash, last.hash)};
  if (node.op == Op::multiply) return {expr, multiply_residues(first.hash, last.hash)};
  if (node.op == Op::negate) return {expr, negate_residue(first.hash)};
  if (node.op == Op::reciprocal && first.hash != 0)
    return {expr, raise_hash(first.hash, fingerprint_modulus - 2)};
  if (node.op == Op::select && compute_hash(operands[1]) == last.hash) return {expr, last.hash};
  auto seed = static_cast<std::uint64_t>(node.op) + 1;
  for (const Expr& operand : operands) seed = mix_bits(seed) + compute_hash(operand);
  return {expr, make_random_hash(seed)};
}

}  // namespace femtobarn::graph
