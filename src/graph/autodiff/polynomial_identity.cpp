#include "graph/autodiff/polynomial_identity.hpp"

#include <cmath>

#include "core/hash.hpp"
#include "graph/expression/finite_field.hpp"

namespace femtobarn::graph {
namespace {

/// `salt` distinguishes the value of a node from that of its truth value.
std::uint64_t make_random_residue(NodeId id, std::uint64_t salt) {
  return mix_bits(2 * static_cast<std::uint64_t>(id) + salt + 1) % fingerprint_modulus;
}

}  // namespace

std::uint64_t PolynomialIdentity::get_fingerprint(NodeId id) {
  if (const auto entry = fingerprints_.find(id); entry != fingerprints_.end()) return entry->second;
  const std::uint64_t fingerprint = compute_fingerprint(id);
  return fingerprints_[id] = fingerprint;
}

std::uint64_t PolynomialIdentity::get_negated_fingerprint(NodeId id) {
  return negate_residue(get_fingerprint(id));
}

std::uint64_t PolynomialIdentity::compute_fingerprint(NodeId id) {
  const Node& node = graph_[id];
  if (node.op == Op::constant && std::isfinite(node.value)) return convert_to_residue(node.value);
  if (node.op == Op::add) return add_residues(get_fingerprint(node.a), get_fingerprint(node.b));
  if (node.op == Op::multiply)
    return multiply_residues(get_fingerprint(node.a), get_fingerprint(node.b));
  if (node.op != Op::select) return make_random_residue(id, 0);
  const std::uint64_t difference =
      add_residues(get_fingerprint(node.b), get_negated_fingerprint(node.c));
  return add_residues(get_fingerprint(node.c),
                      multiply_residues(make_random_residue(node.a, 1), difference));
}

}  // namespace femtobarn::graph
