#include "graph/autodiff/tape.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "core/hash.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/autodiff/cached_nodes.hpp"
#include "graph/autodiff/forward.hpp"
#include "graph/autodiff/subgraph.hpp"
#include "graph/autodiff/subroutine_cache.hpp"

namespace femtobarn::graph {
namespace {

/// Returns an entry of Tape::functions.
Plan compile_function(const Node& node, DerivativeOrder order) {
  Graph graph;
  Derivatives differentiate(graph);
  const NodeId a = graph.make_input(0, 0);
  const NodeId b = node.b == no_index ? no_index : graph.make_input(1, 1);
  std::array<NodeId, 6> outputs{graph.apply_operation(node.op, a, b, no_index, node.order)};
  outputs[1] = differentiate(outputs[0], 0);
  outputs[2] = differentiate(outputs[0], 1);
  if (order == DerivativeOrder::hessian) {
    outputs[3] = differentiate(outputs[1], 0);
    outputs[4] = differentiate(outputs[1], 1);
    outputs[5] = differentiate(outputs[2], 1);
  }
  return make_plan(graph, outputs);
}

class TapeRecorder {
 public:
  TapeRecorder(const Graph& graph, int parameter_count, DerivativeOrder order)
      : graph_(graph),
        tape_{.order = order, .parameter_count = parameter_count},
        slots_(graph.size(), no_index) {
    if (graph.has_waves) cache_selector_.emplace(graph);
    get_slot(Graph::zero);  // slot 0 stands for an absent operand
    for (NodeId id = 0; id < graph.size() && !graph.integrals.empty(); ++id) {
      if (is_search(id)) search_results_[graph[id].index].push_back(id);
    }
  }

  Tape record_tape(std::span<const NodeId> outputs, std::span<const RowSum> row_sums) && {
    for (const NodeId output : outputs) tape_.outputs.push_back(get_slot(output));
    std::vector<int> calls;
    calls.reserve(row_sums.size());
    for (const RowSum& sum : row_sums) calls.push_back(add_row_sum(sum, tape_.order, true));
    tape_.first_sum = static_cast<int>(tape_.steps.size());
    for (const int call : calls) add_step({.kind = Kind::call, .is_active = true, .index = call});
    tape_.end_sum = static_cast<int>(tape_.steps.size());
    for (int slot = tape_.first_sum; slot < tape_.end_sum; ++slot) {
      tape_.outputs.at(0) =
          add_step({.kind = Kind::add, .is_active = true, .a = tape_.outputs.at(0), .b = slot});
    }
    return std::move(tape_);
  }

 private:
  using Kind = TapeStep::Kind;

  [[nodiscard]] bool is_search(NodeId id) const {
    return graph_[id].op == Op::integral && graph_[id].a == no_index;
  }

  int add_step(TapeStep step, double value = 0) {
    if (tape_.steps.size() % 4096 == 0) InterruptScope::poll();
    tape_.steps.push_back(step);
    tape_.slots.push_back(value);
    return static_cast<int>(tape_.steps.size()) - 1;
  }

  int get_slot(NodeId id) {
    if (id == no_index) return 0;
    if (slots_[id] != no_index) {
      tape_.steps[slots_[id]].is_shared = true;
    } else if (is_search(id)) {
      record_call(search_results_[graph_[id].index]);  // one search gives all its results
    } else if (const Op op = graph_[id].op;
               op == Op::integral || (op == Op::lookup && !graph_.is_gather(id))) {
      record_call({&id, 1});
    } else if (op == Op::point_sum) {
      record_point_sum(id);
    } else {
      slots_[id] = record_operation(id);
    }
    return slots_[id];
  }

  std::vector<int> get_slots(std::span<const NodeId> ids) {
    std::vector<int> slots;
    slots.reserve(ids.size());
    for (const NodeId id : ids) slots.push_back(get_slot(id));
    return slots;
  }

  int record_operation(NodeId id) {
    const Node& node = graph_[id];
    TapeStep step{.kind = Kind::operation,
                  .op = node.op,
                  .is_active = node.parameters.any(),
                  .index = node.order,
                  .a = get_slot(node.a),
                  .b = get_slot(node.b),
                  .c = get_slot(node.c)};
    if (node.op == Op::constant) {
      step.kind = Kind::constant;
    } else if (node.op == Op::input) {
      step.kind = Kind::input;
      step.a = node.index;
    } else if (node.op == Op::add || node.op == Op::multiply || node.op == Op::opaque) {
      step.kind = node.op == Op::multiply ? Kind::multiply : Kind::add;
    } else if (node.op == Op::select) {
      step.kind = Kind::select;
    } else if (node.op == Op::lookup) {
      step.kind = Kind::gather;
      step.index = get_array(node.index);
    } else if (step.is_active && tape_.order != DerivativeOrder::value) {
      step.kind = Kind::function;
      step.index = get_function(node);
      step.c = tape_.function_step_count++;
    }
    return add_step(step, node.value);
  }

  int get_array(int table) {
    if (const auto iterator = array_indices_.find(table); iterator != array_indices_.end())
      return iterator->second;
    std::vector<int> slots = get_slots(graph_.tables[table].elements);
    tape_.arrays.push_back(std::move(slots));
    return array_indices_[table] = static_cast<int>(tape_.arrays.size()) - 1;
  }

  int get_function(const Node& node) {
    const auto [entry, is_new] = function_indices_.try_emplace(
        {node.op, node.order}, static_cast<int>(tape_.functions.size()));
    if (is_new) tape_.functions.push_back(compile_function(node, tape_.order));
    return entry->second;
  }

  /// Returns the index of a new call. `roots` and `row_order`, which is set for a sum, identify
  /// what `compile` compiles of `subgraph`.
  int add_call(const Subgraph& subgraph, std::span<const NodeId> roots,
               std::optional<DerivativeOrder> row_order, const auto& compile) {
    InterruptScope::poll();
    std::vector<std::uint64_t> structure = subgraph.serialize_structure();
    structure.push_back(row_order ? 1 + static_cast<int>(*row_order) : 0);
    structure.insert(structure.end(), roots.begin(), roots.end());
    const auto [entry, is_new] = subroutine_indices_.try_emplace(
        std::move(structure), static_cast<int>(tape_.subroutines.size()));
    if (is_new) {
      const auto compile_subgraph = [&] {
        return compile(static_cast<int>(subgraph.inputs.size()));
      };
      tape_.subroutines.push_back(graph_.has_waves && row_order
                                      ? get_or_compile_subroutine(entry->first, compile_subgraph)
                                      : compile_subgraph());
    }
    std::vector<int> operands = get_slots(subgraph.inputs);
    tape_.calls.push_back({entry->second, std::move(operands)});
    return static_cast<int>(tape_.calls.size()) - 1;
  }

  void record_call(std::span<const NodeId> values) {
    const auto subgraph = std::make_unique<Subgraph>(graph_);  // this function recurses
    std::vector<NodeId> roots;
    for (const NodeId value : values) roots.push_back(subgraph->copy_operation(value));
    const int call = add_call(*subgraph, roots, {}, [&](int operand_count) {
      return compile_scalars(subgraph->graph, operand_count, roots, tape_.order);
    });
    slots_[values[0]] = add_step(
        {.kind = Kind::call, .is_active = graph_[values[0]].parameters.any(), .index = call});
    for (const NodeId value : values.subspan(1)) slots_[value] = add_step({Kind::constant});
  }

  void record_point_sum(NodeId id) {
    const Node& node = graph_[id];
    const bool is_active = node.parameters.any();
    const int call = add_row_sum(
        {no_index, {{Graph::one, node.a}}},
        tape_.order == DerivativeOrder::gradient_products ? DerivativeOrder::gradient : tape_.order,
        is_active);
    tape_.calls[call].points = graph_.point_passes[node.index].points;
    slots_[id] = add_step({.kind = Kind::call, .is_active = is_active, .index = call});
  }

  int add_row_sum(RowSum sum, DerivativeOrder order, bool is_repeated) {
    std::vector<NodeId> cached_nodes;
    if (cache_selector_ && is_repeated) {
      std::vector<NodeId> values;
      values.reserve(sum.terms.size());
      for (const RowTerm& term : sum.terms) values.push_back(term.value);
      cached_nodes = cache_selector_->select_nodes(values);
    }
    const auto subgraph = std::make_unique<Subgraph>(graph_);  // this function recurses
    for (int column = graph_.column_count; const NodeId id : cached_nodes)
      subgraph->replace_by_column(id, column++);
    std::vector<NodeId> roots{sum.product_weight = subgraph->copy_node(sum.product_weight)};
    for (auto& [weight, value] : sum.terms) {
      roots.push_back(weight = subgraph->copy_node(weight));
      roots.push_back(value = subgraph->copy_node(value));
    }
    const int call = add_call(*subgraph, roots, order, [&](int operand_count) {
      return compile_row_sum(subgraph->graph, operand_count, sum, order);
    });
    tape_.calls[call].sample = sum.sample;
    if (!cached_nodes.empty()) add_cached_columns(call, std::move(cached_nodes));
    return call;
  }

  void add_cached_columns(int call, std::vector<NodeId> nodes) {
    const auto subgraph = std::make_unique<Subgraph>(graph_);
    for (NodeId& id : nodes) id = subgraph->copy_node(id);
    std::vector<std::uint64_t> structure = subgraph->serialize_structure();
    structure.insert(structure.end(), nodes.begin(), nodes.end());
    std::array<std::uint64_t, 2> hash{1, 2};
    for (const std::uint64_t word : structure)
      hash = {mix_bits(hash[0] + word) + 1, mix_bits(hash[1] ^ word) + hash[0]};
    const auto index = static_cast<int>(
        std::ranges::find(tape_.cached_columns, hash, &CachedColumns::structure_hash) -
        tape_.cached_columns.begin());
    if (index == std::ssize(tape_.cached_columns)) {
      tape_.cached_columns.push_back({make_plan(subgraph->graph, {}, nodes), graph_.column_count,
                                      static_cast<int>(nodes.size()), hash});
    }
    std::vector<int> operands = get_slots(subgraph->inputs);
    tape_.calls[call].cached_columns = index;
    tape_.calls[call].cache_operands = std::move(operands);
  }

  const Graph& graph_;
  Tape tape_;
  std::optional<CachedNodeSelector> cache_selector_;
  std::vector<int> slots_;                             // by node
  std::map<int, std::vector<NodeId>> search_results_;  // by integral
  std::map<int, int> array_indices_;                   // by table
  std::map<std::pair<Op, int>, int> function_indices_;
  std::map<std::vector<std::uint64_t>, int> subroutine_indices_;
};

}  // namespace

Tape make_tape(const Graph& graph, int parameter_count, std::span<const NodeId> outputs,
               std::span<const RowSum> row_sums, DerivativeOrder order) {
  return TapeRecorder(graph, parameter_count, order).record_tape(outputs, row_sums);
}

}  // namespace femtobarn::graph
