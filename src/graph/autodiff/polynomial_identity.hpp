#pragma once

#include <cstdint>
#include <unordered_map>

#include "graph/ir/graph.hpp"

namespace femtobarn::graph {

/// Tests whether nodes are equal as polynomials, whatever the order of their sums and products. It
/// evaluates them modulo a 61-bit prime, with a pseudo-random value for each node that is not a
/// sum, a product or a selection (the Schwartz-Zippel test).
class PolynomialIdentity {
 public:
  explicit PolynomialIdentity(const Graph& graph) : graph_(graph) {}

  /// Returns a number that is the same for equal polynomials.
  std::uint64_t get_fingerprint(NodeId id);
  std::uint64_t get_negated_fingerprint(NodeId id);

  bool are_equal(NodeId a, NodeId b) { return get_fingerprint(a) == get_fingerprint(b); }
  bool are_opposite(NodeId a, NodeId b) { return get_fingerprint(a) == get_negated_fingerprint(b); }

 private:
  std::uint64_t compute_fingerprint(NodeId id);

  const Graph& graph_;
  std::unordered_map<NodeId, std::uint64_t> fingerprints_;
};

}  // namespace femtobarn::graph
