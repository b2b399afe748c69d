#include "graph/ir/program.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "femtobarn/core/interrupt.hpp"
#include "graph/ir/fusion.hpp"

namespace femtobarn::graph {
namespace {

// Each regrouping takes a pass over the program, and the first few save the most operations.
constexpr int max_regroupings = 12;

template <class T>
int find_or_append(std::vector<T>& items, const T& value) {
  const auto iterator = std::ranges::find(items, value);
  if (iterator == items.end()) {
    items.push_back(value);
    return static_cast<int>(items.size()) - 1;
  }
  return static_cast<int>(iterator - items.begin());
}

/// Emits instructions on virtual registers.
class Compiler {
 public:
  Compiler(Graph& graph, Linker& linker) : graph_(graph), linker_(linker) {
    get_scalar_index(Graph::zero);
    get_scalar_index(Graph::one);
  }

  Program build_program(std::span<const NodeId> sums, std::span<const NodeId> stores) {
    std::vector<DotProduct> dots;
    std::vector<NodeId> other_roots(stores.begin(), stores.end());
    for (int k = 0; k < std::ssize(sums); ++k) {
      const Node& node = graph_[sums[k]];
      if (node.op == Op::log) {
        other_roots.push_back(sums[k]);
      } else {
        dots.push_back(graph_.is_product(sums[k]) ? DotProduct{node.a, node.b, k}
                                                  : DotProduct{Graph::one, sums[k], k});
      }
    }
    do {
      use_counts_.clear();
      consumers_.clear();
      for (const NodeId root : other_roots) count_uses(root);
      for (const DotProduct& dot : dots) {
        count_uses(dot.shared_factor);
        count_uses(dot.other_factor);
      }
    } while (regroup_factors(dots));

    propagators_ = find_propagators(graph_, consumers_);
    for (int k = 0; const NodeId id : stores) store_indices_[get_value_node(id)].push_back(k++);
    for (const NodeId id : stores) get_register(id);
    for (int k = 0; k < std::ssize(sums); ++k) {
      if (graph_[sums[k]].op != Op::log) continue;
      const Term term = graph_.split_term(graph_[sums[k]].a);
      emit_instruction({.opcode = OpCode::sum_log,
                        .inputs = {get_register(term.monomial)},
                        .scalars = {get_scalar_index(term.scalar)},
                        .sums = {k}},
                       0);
    }
    emit_dot_products(std::move(dots));
    program_.sum_count = static_cast<int>(sums.size());
    if (graph_.has_waves)
      fuse_complex_products(program_.instructions, get_scalar_index(graph_.make_constant(-1)));
    allocate_registers();
    return std::move(program_);
  }

 private:
  /// A sum over rows, written as the dot product of two factors.
  struct DotProduct {
    NodeId shared_factor;
    NodeId other_factor;
    int sum;
  };

  /// Turns a * (b * c) into (a * b) * c where nothing else needs b * c and several sums need a * b.
  /// Returns whether it found such a pair.
  bool regroup_factors(std::vector<DotProduct>& dots) {
    std::map<std::pair<NodeId, NodeId>, std::map<DotProduct*, NodeId>>
        candidates;  // maps (a, b) to the dot products, each with its factor c
    for (DotProduct& dot : dots) {
      InterruptScope::poll();
      for (const auto& [a, product] : {std::pair(dot.shared_factor, dot.other_factor),
                                       {dot.other_factor, dot.shared_factor}}) {
        if (!graph_.is_product(product) || use_counts_[product] > 1) continue;
        candidates[std::minmax(a, graph_[product].a)][&dot] = graph_[product].b;
        candidates[std::minmax(a, graph_[product].b)][&dot] = graph_[product].a;
      }
    }
    const auto best = std::ranges::max_element(
        candidates, {}, [](const auto& candidate) { return candidate.second.size(); });
    if (best == candidates.end() || best->second.size() < 2 ||
        ++regrouping_count_ > max_regroupings)
      return false;
    const NodeId shared_factor = graph_.multiply(best->first.first, best->first.second);
    for (const auto& [dot, other_factor] : best->second)
      *dot = {shared_factor, other_factor, dot->sum};
    return true;
  }

  void count_uses(NodeId id, NodeId consumer = no_index) {
    if (id == no_index || !graph_.is_varying(id)) return;
    if (graph_.has_waves) consumers_[id].push_back(consumer);
    if (++use_counts_[id] > 1) return;
    const Node& node = graph_[id];
    if (node.op == Op::integral) return;
    count_uses(node.a, id);
    if (node.op != Op::lookup && node.op != Op::complex_part) count_uses(node.b, id);
    count_uses(node.c, id);
  }

  int get_scalar_index(NodeId id) {
    const auto [entry, is_new] =
        scalar_indices_.try_emplace(id, static_cast<int>(program_.scalars.size()));
    if (is_new) program_.scalars.push_back(linker_.get_slot(id));
    return entry->second;
  }

  int get_operand(NodeId id) {
    return graph_.is_varying(id) ? get_register(id) : ~get_scalar_index(id);
  }

  /// Appends `instruction`, and returns the virtual register of its first output.
  int emit_instruction(Instruction instruction, int output_count = 1) {
    for (int k = 0; k < output_count; ++k) instruction.outputs.push_back(next_register_++);
    program_.instructions.push_back(std::move(instruction));
    return next_register_ - output_count;
  }

  int get_column_register(int index) {
    const auto [entry, is_new] = column_registers_.try_emplace(index, next_register_);
    if (is_new) {
      ++next_register_;
      program_.columns.push_back(index);
    }
    return entry->second;
  }

  /// Skips the operations that return their operand.
  [[nodiscard]] NodeId get_value_node(NodeId id) const {
    const Op op = graph_[id].op;
    const bool is_identity =
        op == Op::stop_gradient || op == Op::variable || op == Op::opaque || op == Op::complex_part;
    return is_identity && graph_.is_varying(id) ? get_value_node(graph_[id].a) : id;
  }

  int get_register(NodeId id) {
    id = get_value_node(id);
    if (const auto iterator = registers_.find(id); iterator != registers_.end())
      return iterator->second;
    const auto propagator = propagators_.find(id);
    if (propagator == propagators_.end()) return assign_register(id, emit_node(id));
    emit_propagator(propagator->second);
    return registers_.at(id);
  }

  /// Records that node `id` is in the register `result`, and stores it if it is an output.
  int assign_register(NodeId id, int result) {
    if (const auto indices = store_indices_.find(id); indices != store_indices_.end()) {
      for (const int index : indices->second)
        emit_instruction({.opcode = OpCode::store, .index = index, .inputs = {result}}, 0);
    }
    return registers_[id] = result;
  }

  int emit_node(NodeId id) {
    const Node& node = graph_[id];
    if (graph_.is_product(id))
      return emit_instruction(
          {.opcode = OpCode::multiply, .inputs = {get_register(node.a), get_register(node.b)}});
    if (!graph_.is_varying(id) || node.op == Op::add || node.op == Op::multiply)
      return emit_sum(id);
    if (is_unary(node.op)) return emit_unary(node);
    if (node.op == Op::column) return get_column_register(node.index);
    if (node.op == Op::less) return emit_selection(id, Graph::one, Graph::zero);
    if (node.op == Op::select) return emit_selection(node.a, node.b, node.c);
    if (node.op == Op::scaled_erfc)
      return emit_instruction(
          {.opcode = OpCode::scaled_erfc, .inputs = {get_operand(node.a), get_operand(node.b)}});
    return emit_multi_output(id);
  }

  void gather_terms(NodeId id, bool is_root, NodeId& offset, std::vector<Term>& terms) {
    const Node& node = graph_[id];
    if (!graph_.is_varying(id)) {
      offset = graph_.add(offset, id);
    } else if (node.op == Op::add && (is_root || use_counts_[id] == 1)) {
      gather_terms(node.a, false, offset, terms);
      gather_terms(node.b, false, offset, terms);
    } else {
      terms.push_back(propagators_.contains(id) ? Term{Graph::one, id} : graph_.split_term(id));
    }
  }

  /// Sums of waves are dominated by products of complex numbers, whose real products are used once.
  int emit_sum(NodeId id) {
    NodeId offset = Graph::zero;
    std::vector<Term> terms;
    gather_terms(id, true, offset, terms);
    if (!graph_.has_waves) return emit_linear(offset, terms);
    const auto products = std::ranges::stable_partition(terms, [&](const Term& term) {
      return !graph_.is_product(term.monomial) || use_counts_[term.monomial] > 1 ||
             propagators_.contains(term.monomial);
    });
    if (products.empty()) return emit_linear(offset, terms);

    Instruction next{.opcode = OpCode::bilinear, .scalars = {get_scalar_index(offset)}};
    const auto append_term = [&](NodeId scalar, int first, int second) {
      next.inputs.insert(next.inputs.end(), {first, second});
      next.scalars.push_back(get_scalar_index(scalar));
    };
    if (const std::span others(terms.begin(), products.begin()); others.size() == 1) {
      const int value = get_register(others[0].monomial);
      append_term(others[0].scalar, value, get_register(Graph::one));
    } else if (!others.empty()) {
      const int partial_sum = emit_linear(Graph::zero, others);
      append_term(Graph::one, partial_sum, get_register(Graph::one));
    }
    for (const auto [scalar, product] : products) {
      if (next.inputs.size() / 2 == max_fused_terms) {
        const int partial_sum = emit_instruction(std::move(next));
        next = {.opcode = OpCode::bilinear, .scalars = {Program::zero}};
        append_term(Graph::one, partial_sum, get_register(Graph::one));
      }
      const int first = get_register(graph_[product].a);
      append_term(scalar, first, get_register(graph_[product].b));
    }
    return emit_instruction(std::move(next));
  }

  int emit_linear(NodeId offset, std::span<const Term> terms) {
    Instruction next{.opcode = OpCode::linear, .scalars = {get_scalar_index(offset)}};
    for (const Term& term : terms) {
      if (next.inputs.size() == max_fused_terms) {
        const int partial_sum = emit_instruction(std::move(next));
        next = {.opcode = OpCode::linear,
                .inputs = {partial_sum},
                .scalars = {Program::zero, Program::one}};
      }
      next.inputs.push_back(get_register(term.monomial));
      next.scalars.push_back(get_scalar_index(term.scalar));
    }
    return emit_instruction(std::move(next));
  }

  /// Returns the instruction that computes `argument` as an offset plus a multiple of one register.
  Instruction make_affine_instruction(NodeId argument) {
    NodeId offset = Graph::zero;
    if (const Node& sum = graph_[argument];
        sum.op == Op::add && graph_.is_varying(sum.a) != graph_.is_varying(sum.b)) {
      std::tie(argument, offset) =
          graph_.is_varying(sum.a) ? std::pair(sum.a, sum.b) : std::pair(sum.b, sum.a);
    }
    const Term term = graph_.split_term(argument);
    return {.opcode = OpCode::linear,
            .inputs = {get_register(term.monomial)},
            .scalars = {get_scalar_index(offset), get_scalar_index(term.scalar)}};
  }

  int emit_unary(const Node& node) {
    Instruction instruction = make_affine_instruction(node.a);
    instruction.opcode = OpCode::unary;
    instruction.op = node.op;
    return emit_instruction(std::move(instruction));
  }

  void emit_propagator(const Propagator& propagator) {
    const auto& [parts, weights, scales, outputs, numerator] = propagator;
    const int y = get_register(parts[1]);
    const int factor = get_register(numerator);
    Instruction first = make_affine_instruction(parts[0]);
    first.fusion = Fusion::propagator;
    const int x = emit_instruction(std::move(first));
    const int denominator = emit_instruction(
        {.opcode = OpCode::bilinear,
         .inputs = {x, x, y, y},
         .scalars = {Program::zero, get_scalar_index(weights[0]), get_scalar_index(weights[1])}});
    const int reciprocal = emit_instruction({.opcode = OpCode::unary,
                                             .op = Op::reciprocal,
                                             .inputs = {denominator},
                                             .scalars = {Program::zero, Program::one}});
    const int quotient =
        emit_instruction({.opcode = OpCode::multiply, .inputs = {reciprocal, factor}});
    const auto emit_part = [&](int part, NodeId scale) {
      return emit_instruction({.opcode = OpCode::bilinear,
                               .inputs = {part, quotient},
                               .scalars = {Program::zero, get_scalar_index(scale)}});
    };
    const int first_result = emit_part(x, scales[0]);
    const int second_result = emit_part(y, scales[1]);
    assign_register(outputs[0], first_result);
    assign_register(outputs[1], second_result);
  }

  int emit_selection(NodeId condition, NodeId if_true, NodeId if_false) {
    if (const Node& comparison = graph_[condition]; comparison.op == Op::less) {
      return emit_instruction({.opcode = OpCode::if_less,
                               .inputs = {get_operand(comparison.a), get_operand(comparison.b),
                                          get_operand(if_true), get_operand(if_false)}});
    }
    return emit_instruction({.opcode = OpCode::if_equal,
                             .inputs = {get_operand(condition), ~Program::zero,
                                        get_operand(if_false), get_operand(if_true)}});
  }

  /// One instruction computes all outputs of a Faddeeva function, a lookup or an integral. Returns
  /// the output that node `id` selects.
  int emit_multi_output(NodeId id) {
    const Node& node = graph_[id];
    const bool is_faddeeva = node.op == Op::faddeeva;
    const Linker::Output output =
        is_faddeeva ? Linker::Output{node.order, 6} : linker_.get_output(id);
    const std::tuple key{node.op, is_faddeeva ? node.b : node.index,
                         node.op == Op::integral ? no_index : node.a};
    if (!first_outputs_.contains(key)) {
      Instruction instruction{.opcode = OpCode::integral, .index = node.index};
      if (is_faddeeva) {
        instruction = {.opcode = OpCode::faddeeva,
                       .inputs = {get_operand(node.a), get_operand(node.b)}};
      } else if (node.op == Op::lookup) {
        instruction = {.opcode = OpCode::lookup,
                       .index = find_or_append(program_.tables, node.index),
                       .inputs = {get_register(node.a)}};
      } else {
        program_.has_quadrature = true;
        for (const int column : graph_.integrals[node.index].outer_columns)
          instruction.inputs.push_back(get_column_register(column));
      }
      first_outputs_[key] = emit_instruction(std::move(instruction), output.count);
    }
    return first_outputs_[key] + output.position;
  }

  /// Fuses sums that share a factor into one instruction, which saves loads.
  void emit_dot_products(std::vector<DotProduct> dots) {
    std::unordered_map<NodeId, int> frequency;
    for (const DotProduct& dot : dots) {
      ++frequency[dot.shared_factor];
      ++frequency[dot.other_factor];
    }
    for (DotProduct& dot : dots) {
      if (frequency[dot.other_factor] > frequency[dot.shared_factor])
        std::swap(dot.shared_factor, dot.other_factor);
    }
    std::ranges::sort(dots, {},
                      [](const DotProduct& dot) { return std::pair(dot.shared_factor, dot.sum); });
    for (std::size_t i = 0; i < dots.size();) {
      const NodeId shared_factor = dots[i].shared_factor;
      Instruction group{.opcode = OpCode::dot, .inputs = {get_register(shared_factor)}};
      for (; i < dots.size() && dots[i].shared_factor == shared_factor &&
             group.sums.size() < max_fused_terms;
           ++i) {
        group.inputs.push_back(get_register(dots[i].other_factor));
        group.sums.push_back(dots[i].sum);
      }
      emit_instruction(std::move(group), 0);
    }
  }

  /// Linear-scan register allocation: a register is free again after the last instruction that
  /// reads it.
  void allocate_registers() {
    std::vector<Instruction>& instructions = program_.instructions;
    std::vector<std::size_t> last_use(next_register_);
    for (std::size_t i = 0; i < instructions.size(); ++i) {
      for (const auto* operands : {&instructions[i].outputs, &instructions[i].inputs}) {
        for (const int virtual_register : *operands) {
          if (virtual_register >= 0) last_use[virtual_register] = i;
        }
      }
    }
    std::vector<int> physical_registers(next_register_);
    for (const int index : program_.columns) {
      physical_registers[column_registers_[index]] = program_.register_count++;
      last_use[column_registers_[index]] = instructions.size();  // a column is never overwritten
    }
    std::vector<int> free_registers;
    for (std::size_t i = 0; i < instructions.size(); ++i) {
      for (const int virtual_register : instructions[i].outputs) {
        if (free_registers.empty()) free_registers.push_back(program_.register_count++);
        physical_registers[virtual_register] = free_registers.back();
        free_registers.pop_back();
      }
      for (auto* operands : {&instructions[i].outputs, &instructions[i].inputs}) {
        for (int& virtual_register : *operands) {
          if (virtual_register < 0) continue;
          if (last_use[virtual_register] == i) {
            free_registers.push_back(physical_registers[virtual_register]);
            last_use[virtual_register] =
                instructions.size();  // an instruction may read a value twice
          }
          virtual_register = physical_registers[virtual_register];
        }
      }
    }
  }

  Graph& graph_;
  Linker& linker_;
  Program program_;
  int next_register_ = 0;
  int regrouping_count_ = 0;
  std::unordered_map<NodeId, int> use_counts_;
  Consumers consumers_;  // empty unless the graph has waves
  std::unordered_map<NodeId, Propagator> propagators_;
  std::unordered_map<NodeId, int> registers_;
  std::unordered_map<NodeId, std::vector<int>> store_indices_;
  std::unordered_map<int, int> column_registers_;
  std::unordered_map<NodeId, int> scalar_indices_;
  std::map<std::tuple<Op, int, NodeId>, int> first_outputs_;
};

}  // namespace

Program compile_program(Graph& graph, Linker& linker, std::span<const NodeId> sums,
                        std::span<const NodeId> stores) {
  return Compiler(graph, linker).build_program(sums, stores);
}

}  // namespace femtobarn::graph
