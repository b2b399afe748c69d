// The selection is a minimum cut. Each constant node has an entry and an exit vertex. The edge
// between them has the cost of storing the node, that from the exit to the sink the cost of
// computing it, and the exit has unbounded edges to the entries of the node's operands. The source
// feeds the nodes that the rest of the pass reads.

#include "graph/autodiff/cached_nodes.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::graph {
namespace {

// Costs are in units of one multiplication in each row. Reading a stored value takes less than
// `storage_cost`, which also accounts for its memory and for writing it.
constexpr int storage_cost = 16;
constexpr int min_saved_cost = 100;

int estimate_node_cost(const Graph& graph, NodeId id) {
  const Op op = graph[id].op;
  if (op == Op::reciprocal || op == Op::sqrt) return 3;
  if (is_unary(op)) return 12;
  // The channels of a spline share the search for the panel.
  if (op == Op::lookup && graph.tables[graph[id].index].spline)
    return 4 + 36 / graph.tables[graph[id].index].spline->channels;
  if (op == Op::faddeeva || op == Op::scaled_erfc || op == Op::lookup) return 40;
  return op == Op::add || op == Op::select || graph.is_product(id) ? 1 : 0;
}

std::array<NodeId, 3> list_row_operands(const Node& node) {
  if (node.op == Op::integral) return {no_index, no_index, no_index};
  return {node.a, node.op == Op::lookup || node.op == Op::complex_part ? no_index : node.b, node.c};
}

/// A flow network whose vertex 0 is the sink.
class FlowNetwork {
 public:
  static constexpr int sink = 0;
  static constexpr int unbounded = std::numeric_limits<int>::max() / 2;

  int add_vertex() {
    vertices_.emplace_back();
    return static_cast<int>(vertices_.size()) - 1;
  }

  void add_edge(int from, int to, int capacity) {
    const auto index = static_cast<int>(edges_.size());
    edges_.push_back({to, capacity, std::exchange(vertices_[from].first_edge, index)});
    edges_.push_back({from, 0, std::exchange(vertices_[to].first_edge, index + 1)});
  }

  /// Sends as much further flow as possible from `source`, and returns its amount.
  int saturate_source(int source) {
    int total = 0;
    while (!is_on_source_side(source) && find_path(source)) {
      int amount = unbounded;
      const auto visit_path = [&](const auto& visit) {
        for (int v = sink; v != source; v = edges_[vertices_[v].incoming_edge ^ 1].target)
          visit(vertices_[v].incoming_edge);
      };
      visit_path([&](int edge) { amount = std::min(amount, edges_[edge].capacity); });
      visit_path([&](int edge) {
        edges_[edge].capacity -= amount;
        edges_[edge ^ 1].capacity += amount;
      });
      total += amount;
    }
    return total;
  }

  [[nodiscard]] bool is_on_source_side(int vertex) const {
    return vertices_[vertex].last_search == unbounded;
  }

 private:
  struct Vertex {
    int first_edge = no_index;
    int incoming_edge = no_index;
    int last_search = 0;
  };
  struct Edge {
    int target;
    int capacity;  // what remains of it; the reverse edge has the index XOR 1
    int next_edge;
  };

  /// Breadth-first search. A vertex that cannot reach the sink never will, and is skipped later.
  bool find_path(int source) {
    vertices_[source].last_search = ++search_count_;
    queue_.assign(1, source);
    for (std::size_t k = 0; k < queue_.size(); ++k) {
      for (int e = vertices_[queue_[k]].first_edge; e != no_index; e = edges_[e].next_edge) {
        Vertex& target = vertices_[edges_[e].target];
        if (edges_[e].capacity == 0 || target.last_search >= search_count_) continue;
        target.last_search = search_count_;
        target.incoming_edge = e;
        if (edges_[e].target == sink) return true;
        queue_.push_back(edges_[e].target);
      }
    }
    for (const int vertex : queue_) vertices_[vertex].last_search = unbounded;
    return false;
  }

  std::vector<Vertex> vertices_{1};
  std::vector<Edge> edges_;
  std::vector<int> queue_;
  int search_count_ = 0;
};

}  // namespace

// A node behind stop_gradient or a comparison has no derivatives, but may still change.
CachedNodeSelector::CachedNodeSelector(const Graph& graph)
    : graph_(graph), is_constant_(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool is_search_or_row_integral =
        node.op == Op::integral && (node.is_varying || node.a == no_index);
    is_constant_[id] = node.parameters.none() && !is_search_or_row_integral &&
                       std::ranges::all_of(std::array{node.a, node.b, node.c}, [&](NodeId operand) {
                         return operand == no_index || is_constant_[operand];
                       });
  }
}

std::vector<NodeId> CachedNodeSelector::select_nodes(std::span<const NodeId> roots) const {
  FlowNetwork network;
  std::unordered_map<NodeId, int> entries;  // by constant node; its exit is the next vertex
  std::vector<NodeId> constant_nodes;
  const auto get_entry = [&](NodeId id) {
    const auto [entry, is_new] = entries.try_emplace(id);
    if (is_new) {
      entry->second = network.add_vertex();
      network.add_edge(entry->second, network.add_vertex(), storage_cost);
      constant_nodes.push_back(id);
    }
    return entry->second;
  };
  const auto is_computed = [&](NodeId id) {
    return id != no_index && graph_.is_varying(id) && graph_[id].op != Op::column;
  };
  std::unordered_set<NodeId> visited;
  for (std::vector pending(roots.begin(), roots.end()); !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!is_computed(id) || !visited.insert(id).second) continue;
    if (is_constant_[id]) {
      get_entry(id);
    } else {
      std::ranges::copy(list_row_operands(graph_[id]), std::back_inserter(pending));
    }
  }
  const std::size_t source_count = constant_nodes.size();
  int total_cost = 0;
  for (std::size_t k = 0; k < constant_nodes.size(); ++k) {
    const NodeId id = constant_nodes[k];
    const int exit = entries.at(id) + 1;
    for (const NodeId operand : list_row_operands(graph_[id])) {
      if (is_computed(operand)) network.add_edge(exit, get_entry(operand), FlowNetwork::unbounded);
    }
    network.add_edge(exit, FlowNetwork::sink, estimate_node_cost(graph_, id));
    total_cost += estimate_node_cost(graph_, id);
  }
  int cut_cost = 0;
  for (const NodeId id : std::span(constant_nodes).first(source_count)) {
    InterruptScope::poll();
    cut_cost += network.saturate_source(entries.at(id));
  }
  if (total_cost - cut_cost < std::max(min_saved_cost, total_cost / 4)) return {};
  std::erase_if(constant_nodes, [&](NodeId id) {
    return !network.is_on_source_side(entries.at(id)) ||
           network.is_on_source_side(entries.at(id) + 1);
  });
  return constant_nodes;
}

}  // namespace femtobarn::graph
