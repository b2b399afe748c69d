#pragma once

#include <span>
#include <vector>

#include "graph/ir/graph.hpp"

namespace femtobarn::graph {

/// Selects the row values without free parameters that are cheaper to store than to recompute.
class CachedNodeSelector {
 public:
  explicit CachedNodeSelector(const Graph& graph);

  /// Returns the nodes to store for a pass that computes `roots`. They minimise the cost of reading
  /// them plus that of recomputing the other constant nodes. Empty unless the saving is large.
  [[nodiscard]] std::vector<NodeId> select_nodes(std::span<const NodeId> roots) const;

 private:
  const Graph& graph_;
  std::vector<bool> is_constant_;  // by node: whether no free parameter changes its value
};

}  // namespace femtobarn::graph
