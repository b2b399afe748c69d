#include "graph/ir/plan.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/expression/spline_channel.hpp"
#include "graph/ir/quadrature_probe.hpp"

namespace femtobarn::graph {
namespace {

class Planner final : public Linker {
 public:
  explicit Planner(Graph& graph)
      : graph_(graph),
        is_visited_(graph.size()),
        monomials_(graph.integrals.size()),
        probes_(graph.integrals.size(), no_index),
        channels_(graph.tables.size()),
        integral_inputs_(graph.integrals.size()),
        table_inputs_(graph.tables.size()) {
    plan_.integrals.resize(graph.integrals.size());
    plan_.tables.resize(graph.tables.size());
  }

  Plan build_plan(std::span<const NodeId> scalars, std::span<const NodeId> rows,
                  const ArrayReductions& reductions) {
    for (const auto& roots : {scalars, rows, std::span(reductions.factors)}) {
      for (const NodeId root : roots) visit_node(root);
    }
    plan_samples(reductions);
    for (const NodeId id : scalars) plan_.outputs.push_back(get_slot(id));
    plan_.rows = compile_program(graph_, *this, {}, rows);
    add_stage(Stage::Kind::end, 0);
    return std::move(plan_);
  }

  int get_slot(NodeId id) override {
    if (id == no_index) return 0;
    if (const int cached_slot = get_slot_entry(id); cached_slot != no_index) return cached_slot;
    const Node& node = graph_[id];
    if (node.op == Op::constant) return allocate_slot(id, node.value);
    if (node.op == Op::integral) {
      plan_integral(node.index);
      return get_slot_entry(id);
    }
    if (node.op == Op::point_sum) {
      plan_point_sums(node.index);
      return get_slot_entry(id);
    }
    if (node.op == Op::opaque) return get_slot(node.a);
    ScalarStep step{node.op, node.order, 0, node.index, 0, 0};
    if (node.op == Op::lookup) {
      step = {node.op, get_output(id).position, 0, get_slot(node.a), node.index, 0};
    } else if (node.op != Op::input) {
      step = {node.op, node.order, 0, get_slot(node.a), get_slot(node.b), get_slot(node.c)};
    }
    step.output_slot = allocate_slot(id);
    plan_.steps.push_back(step);
    return step.output_slot;
  }

  Output get_output(NodeId id) override {
    const Node& node = graph_[id];
    const auto locate_output = [](const auto& list, const auto& item) {
      return Output{static_cast<int>(std::ranges::find(list, item) - list.begin()),
                    static_cast<int>(list.size())};
    };
    if (node.op == Op::integral) {
      plan_integral(node.index);
      read_integrals_.push_back(id);
      return locate_output(monomials_[node.index], id);
    }
    plan_table(node.index);
    return locate_output(channels_[node.index], std::pair(node.b, node.order));
  }

 private:
  using InputSlots = std::optional<std::vector<int>>;  // set once the stage is planned

  /// Collects the outputs that each integral, table and sample must provide. This runs before any
  /// program is compiled.
  void visit_node(NodeId id) {
    if (id == no_index || is_visited_[id]) return;
    is_visited_[id] = true;
    const Node& node = graph_[id];
    if (node.op == Op::sum) {
      sums_[node.index].push_back(id);
    } else if (node.op == Op::point_sum) {
      point_sums_[node.index].push_back(id);
    } else if (node.op == Op::integral) {
      monomials_[node.index].push_back(id);
      visit_integral(node.index);
    } else if (node.op == Op::lookup) {
      auto& channels = channels_[node.index];
      const std::pair channel(node.b, node.order);
      if (channels.empty()) {
        for (const NodeId element : graph_.tables[node.index].elements) visit_node(element);
      }
      if (std::ranges::find(channels, channel) == channels.end()) channels.push_back(channel);
      visit_function(graph_.tables[node.index].body, graph_.tables[node.index].breakpoints);
    }
    for (const NodeId operand : {node.a, node.b, node.c}) visit_node(operand);
  }

  void visit_integral(int index) {
    if (probes_[index] != no_index) return;
    const Integral& integral = graph_.integrals[index];
    probes_[index] = make_quadrature_probe(graph_, integral);
    is_visited_.resize(graph_.size());
    visit_function(integral.integrand, integral.breakpoints);
    visit_node(probes_[index]);
    for (const int search : integral.breakpoint_searches) visit_integral(search);
  }

  void visit_function(NodeId function, const std::vector<GraphBreakpoint>& breakpoints) {
    visit_node(function);
    for (const GraphBreakpoint& breakpoint : breakpoints) {
      visit_node(breakpoint.position);
      visit_node(breakpoint.scale);
    }
  }

  int& get_slot_entry(NodeId id) {
    if (id >= std::ssize(slots_)) slots_.resize(graph_.size(), no_index);
    return slots_[id];
  }

  int allocate_slot(NodeId id, double value = 0) {
    plan_.slots.push_back(value);
    return get_slot_entry(id) = static_cast<int>(plan_.slots.size()) - 1;
  }

  Stage& add_stage(Stage::Kind kind, int index, std::vector<int> input_slots = {}) {
    return plan_.stages.emplace_back(
        Stage{kind, index, plan_.steps.size(), std::move(input_slots)});
  }

  void append_input_slots(const Program& program, std::vector<int>& input_slots) const {
    const auto append_slots = [&](const std::vector<int>& slots) {
      input_slots.insert(input_slots.end(), slots.begin(), slots.end());
    };
    append_slots(program.scalars);
    for (const int table : program.tables)
      append_slots(table_inputs_[table].value_or(std::vector<int>()));
    for (const Instruction& instruction : program.instructions) {
      if (instruction.opcode == OpCode::integral)
        append_slots(integral_inputs_[instruction.index].value_or(std::vector<int>()));
    }
  }

  /// Returns the program that stores `integrand`. An integral in it skips its derivatives, which
  /// would otherwise multiply the time by a constant factor at each level of nesting.
  Program compile_integrand(NodeId integrand) {
    const std::size_t first_read = read_integrals_.size();
    Program program = compile_program(graph_, *this, {}, {&integrand, 1});
    for (Instruction& instruction : program.instructions) {
      const int index = instruction.index;
      if (instruction.opcode != OpCode::integral || instruction.outputs.size() == 1) continue;
      IntegralPlan inner = plan_.integrals[index];
      const auto is_value = [&](NodeId id) { return graph_[id].a == inner.integral.integrand; };
      const auto is_derivative = [&](NodeId id) {
        return graph_[id].index == index && !is_value(id);
      };
      if (inner.integral.search ||
          std::ranges::any_of(std::span(read_integrals_).subspan(first_read), is_derivative))
        continue;
      const auto position = std::ranges::find_if(monomials_[index], is_value);
      instruction.outputs = {instruction.outputs.at(position - monomials_[index].begin())};
      instruction.index = static_cast<int>(plan_.integrals.size());
      inner.monomial_sums = inner.probe = {};
      plan_.integrals.push_back(std::move(inner));
      integral_inputs_.push_back(InputSlots(integral_inputs_[index]));
    }
    return program;
  }

  void plan_integral(int index) {
    if (integral_inputs_[index]) return;
    IntegralPlan result{graph_.integrals[index]};
    const Integral& integral = result.integral;
    std::vector<NodeId> breakpoint_nodes;
    for (const GraphBreakpoint& breakpoint : integral.breakpoints)
      breakpoint_nodes.insert(breakpoint_nodes.end(), {breakpoint.position, breakpoint.scale});
    std::vector<NodeId> sums;
    const NodeId weight = graph_.make_column(integral.point_column + 1);
    for (const NodeId id : monomials_[index]) {
      if (integral.search) {
        result.search_outputs.push_back(graph_[id].order);
      } else {
        sums.push_back(graph_.apply_weight(weight, graph_[id].a));
      }
    }
    for (const int search : integral.breakpoint_searches) plan_integral(search);
    result.breakpoints = compile_program(graph_, *this, {}, breakpoint_nodes);
    result.integrand = compile_integrand(integral.integrand);
    if (probes_[index] != Graph::zero)
      result.probe = compile_program(graph_, *this, {}, {&probes_[index], 1});
    const bool needs_only_integrand =
        sums.size() == 1 && graph_[monomials_[index][0]].a == integral.integrand;
    if (!needs_only_integrand && !sums.empty())
      result.monomial_sums = compile_program(graph_, *this, sums, {});

    std::vector<int>& input_slots = integral_inputs_[index].emplace();
    for (const Program* program :
         {&result.breakpoints, &result.integrand, &result.monomial_sums, &result.probe})
      append_input_slots(*program, input_slots);
    for (const int search : integral.breakpoint_searches) {
      const std::vector<int> slots = integral_inputs_[search].value_or(std::vector<int>());
      input_slots.insert(input_slots.end(), slots.begin(), slots.end());
    }
    if (integral.outer_columns.empty() && !monomials_[index].empty()) {
      Stage& stage = add_stage(Stage::Kind::integral, index, input_slots);
      for (const NodeId id : monomials_[index]) stage.output_slots.push_back(allocate_slot(id));
    }
    plan_.integrals[index] = std::move(result);
  }

  void plan_table(int index) {
    if (table_inputs_[index]) return;
    TablePlan result{graph_.tables[index]};
    std::vector<NodeId> tabulated_nodes;
    if (result.table.body != no_index) tabulated_nodes.push_back(result.table.body);
    for (const auto& [id, order] : channels_[index]) {
      if (id != no_index && std::ranges::find(tabulated_nodes, id) == tabulated_nodes.end())
        tabulated_nodes.push_back(id);
    }
    // `no_index` is not in `tabulated_nodes`, so it maps to the channel after the last: the
    // logarithmic scale, or the only channel of an array.
    for (const auto& [id, order] : channels_[index]) {
      const auto source = std::ranges::find(tabulated_nodes, id) - tabulated_nodes.begin();
      result.channels.push_back({static_cast<int>(source) + order / spline_channel_stride,
                                 order % spline_channel_stride});
    }
    result.tabulated_count = static_cast<int>(tabulated_nodes.size());
    result.body = compile_program(graph_, *this, {}, tabulated_nodes);

    std::vector<int> input_slots;
    append_input_slots(result.body, input_slots);
    for (GraphBreakpoint& breakpoint : result.table.breakpoints) {
      breakpoint.position = input_slots.emplace_back(get_slot(breakpoint.position));
      breakpoint.scale = input_slots.emplace_back(get_slot(breakpoint.scale));
    }
    for (int& element : result.table.elements)
      element = input_slots.emplace_back(get_slot(element));
    table_inputs_[index] = input_slots;
    add_stage(Stage::Kind::table, index, std::move(input_slots));
    plan_.tables[index] = std::move(result);
  }

  void plan_point_sums(int index) {
    const std::vector<NodeId>& ids = point_sums_.at(index);
    std::vector<NodeId> summands;
    summands.reserve(ids.size());
    for (const NodeId id : ids) summands.push_back(graph_[id].a);
    SamplePlan sums{0, compile_program(graph_, *this, summands, {}), {}, plan_.sum_count};
    plan_.sum_count += ids.size();
    for (const NodeId id : ids) sums.output_slots.push_back(allocate_slot(id));
    std::vector<int> input_slots;
    append_input_slots(sums.program, input_slots);
    add_stage(Stage::Kind::points, static_cast<int>(plan_.point_sums.size()),
              std::move(input_slots));
    plan_.point_sums.push_back({graph_.point_passes[index].points, std::move(sums)});
  }

  /// All samples are summed in one stage, so that a pass synchronises with the GPU only once.
  void plan_samples(const ArrayReductions& reductions) {
    if (!reductions.is_empty()) sums_.try_emplace(0);
    for (const auto& [sample, ids] : sums_) {
      std::vector<NodeId> summands;
      std::vector<int> output_slots;
      for (const NodeId id : ids) {
        summands.push_back(graph_.apply_weight(graph_[id].b, graph_[id].a));
        output_slots.push_back(allocate_slot(id));
      }
      plan_.samples.push_back({sample, compile_program(graph_, *this, summands, reductions.factors),
                               std::move(output_slots), plan_.sum_count, reductions});
      plan_.sum_count += ids.size();
    }
    if (!sums_.empty()) add_stage(Stage::Kind::samples, 0);
  }

  Graph& graph_;
  Plan plan_;
  std::vector<bool> is_visited_;
  std::vector<int> slots_;
  std::map<int, std::vector<NodeId>> sums_;
  std::map<int, std::vector<NodeId>> point_sums_;  // by PointPass
  std::vector<std::vector<NodeId>> monomials_;
  std::vector<NodeId> probes_;  // by integral; `no_index` until it is visited
  std::vector<std::vector<std::pair<NodeId, int>>> channels_;
  std::vector<NodeId> read_integrals_;  // the integral nodes that programs have read so far
  std::vector<InputSlots> integral_inputs_;
  std::vector<InputSlots> table_inputs_;
};

}  // namespace

Plan make_plan(Graph& graph, std::span<const NodeId> scalars, std::span<const NodeId> rows,
               const ArrayReductions& reductions) {
  return Planner(graph).build_plan(scalars, rows, reductions);
}

}  // namespace femtobarn::graph
