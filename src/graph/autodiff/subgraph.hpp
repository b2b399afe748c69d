#pragma once

#include <unordered_map>
#include <vector>

#include "graph/ir/graph.hpp"

namespace femtobarn::graph {

/// A copy of part of a graph, which is cut at the scalars that it reads. Each such scalar becomes
/// an input and, if it depends on parameters, the parameter of the same index. In a graph with
/// waves, the cut is at the coefficients and, for other scalars of few parameters, at those.
class Subgraph {
 public:
  explicit Subgraph(const Graph& source) : source_(source) { graph.has_waves = source.has_waves; }

  /// Makes the copy read `column` instead of computing the row node `id`, except in integrands and
  /// tables, which have other rows.
  void replace_by_column(NodeId id, int column) { replacements_.emplace(id, column); }

  /// Returns the copy of node `id` of the source, which is an input or a constant for a scalar.
  NodeId copy_node(NodeId id);
  /// Copies the operation `id` itself, even if it is a scalar. It must not be a sum.
  NodeId copy_operation(NodeId id);

  /// Returns a description of the copy that is equal only for copies of the same structure.
  [[nodiscard]] std::vector<std::uint64_t> serialize_structure() const;

  Graph graph;
  std::vector<NodeId> inputs;  ///< the source's node of each input

 private:
  /// Whether the copy computes the scalar `node`, instead of reading it.
  [[nodiscard]] bool is_scalar_copied(const Node& node) const;
  /// Calls `copy` with the replacements switched off.
  auto copy_nested(const auto& copy);
  int copy_integral(int index);
  int copy_table(int index);
  void copy_breakpoints(std::vector<GraphBreakpoint>& breakpoints);

  const Graph& source_;
  std::unordered_map<NodeId, NodeId> node_copies_;
  std::unordered_map<NodeId, int> replacements_;
  std::unordered_map<NodeId, NodeId>
      replaced_copies_;  // of row nodes, while there are replacements
  std::unordered_map<int, int> integral_copies_;
  std::unordered_map<int, int> table_copies_;
};

}  // namespace femtobarn::graph
