#pragma once

// The search for the groups of instructions that Fusion lists.

#include <array>
#include <unordered_map>
#include <vector>

#include "graph/ir/program.hpp"

namespace femtobarn::graph {

/// The nodes that read each row node, once for each operand. A root has the consumer `no_index`.
using Consumers = std::unordered_map<NodeId, std::vector<NodeId>>;

/// The two values scales[k] * parts[k] * numerator / (weights[0] parts[0]^2 + weights[1]
/// parts[1]^2). No other node needs their denominator.
struct Propagator {
  std::array<NodeId, 2> parts;
  std::array<NodeId, 2> weights;
  std::array<NodeId, 2> scales{Graph::one, Graph::one};
  std::array<NodeId, 2> outputs{};
  NodeId numerator = Graph::one;
};

/// Returns each propagator under both of its outputs.
std::unordered_map<NodeId, Propagator> find_propagators(const Graph& graph,
                                                        const Consumers& consumers);

/// Rearranges and marks the pairs of `instructions` that are a Fusion::complex_product. The
/// registers must be virtual, and `minus_one` is the index of that scalar.
void fuse_complex_products(std::vector<Instruction>& instructions, int minus_one);

}  // namespace femtobarn::graph
