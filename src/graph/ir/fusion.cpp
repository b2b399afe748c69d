#include "graph/ir/fusion.hpp"

#include <algorithm>
#include <optional>

namespace femtobarn::graph {
namespace {

class PropagatorMatcher {
 public:
  PropagatorMatcher(const Graph& graph, const Consumers& consumers)
      : graph_(graph), consumers_(consumers) {}

  [[nodiscard]] std::optional<Propagator> match_reciprocal(NodeId reciprocal) const {
    const Node& sum = graph_[graph_[reciprocal].a];
    if (sum.op != Op::add) return {};
    Propagator result{};
    for (std::size_t k = 0; k < 2; ++k) {
      const auto [weight, square] = graph_.split_term(k == 0 ? sum.a : sum.b);
      if (!graph_.is_product(square) || graph_[square].a != graph_[square].b) return {};
      result.parts.at(k) = graph_[square].a;
      result.weights.at(k) = weight;
    }
    if (graph_[result.parts[0]].op != Op::add) {
      std::ranges::reverse(result.parts);
      std::ranges::reverse(result.weights);
    }
    // The numerator multiplies either the reciprocal or both products.
    NodeId quotient = reciprocal;
    if (const NodeId factor = get_cofactor(get_only_consumer(quotient), quotient);
        factor != no_index && graph_.is_varying(factor)) {
      result.numerator = factor;
      quotient = get_only_consumer(quotient);
    }
    std::array<NodeId, 2>& outputs = result.outputs;
    if (consumers_.at(quotient).size() != 2) return {};
    std::ranges::copy(consumers_.at(quotient), outputs.begin());
    if (get_cofactor(outputs[0], quotient) != result.parts[0]) std::ranges::reverse(outputs);
    if (get_cofactor(outputs[0], quotient) != result.parts[0] ||
        get_cofactor(outputs[1], quotient) != result.parts[1])
      return {};
    const auto get_next_factor = [&](NodeId id) { return get_cofactor(get_only_consumer(id), id); };
    if (const NodeId factor = get_next_factor(outputs[0]);
        quotient == reciprocal && factor != no_index && graph_.is_varying(factor) &&
        factor == get_next_factor(outputs[1])) {
      result.numerator = factor;
      for (NodeId& output : outputs) output = get_only_consumer(output);
    }
    for (std::size_t k = 0; k < 2; ++k) {
      const NodeId factor = get_next_factor(outputs.at(k));
      if (factor == no_index || graph_.is_varying(factor)) continue;
      result.scales.at(k) = factor;
      outputs.at(k) = get_only_consumer(outputs.at(k));
    }
    return result;
  }

 private:
  [[nodiscard]] NodeId get_only_consumer(NodeId id) const {
    const std::vector<NodeId>& list = consumers_.at(id);
    return list.size() == 1 ? list[0] : no_index;
  }

  /// The other operand of `product`, or `no_index` unless that is a multiplication.
  [[nodiscard]] NodeId get_cofactor(NodeId product, NodeId factor) const {
    if (product == no_index || graph_[product].op != Op::multiply) return no_index;
    return graph_[product].a == factor ? graph_[product].b : graph_[product].a;
  }

  const Graph& graph_;
  const Consumers& consumers_;
};

/// Whether `instruction` is a b + c d or, if `second_sign` is the scalar -1, a b - c d.
bool is_sum_of_two_products(const Instruction& instruction, int second_sign) {
  return instruction.opcode == OpCode::bilinear && instruction.fusion == Fusion::none &&
         instruction.scalars == std::vector{Program::zero, Program::one, second_sign};
}

/// Rearranges the operands as a c - b d and a d + b c, if they are such a pair.
bool arrange_complex_product(Instruction& real, Instruction& imag, int minus_one) {
  if (!is_sum_of_two_products(real, minus_one) || !is_sum_of_two_products(imag, Program::one))
    return false;
  const auto get_terms = [](int a, int b, int c, int d) {
    const std::pair<int, int> first = std::minmax(a, b);
    const std::pair<int, int> second = std::minmax(c, d);
    return std::pair(std::min(first, second), std::max(first, second));
  };
  std::vector<int>& x = real.inputs;
  const auto terms = get_terms(imag.inputs[0], imag.inputs[1], imag.inputs[2], imag.inputs[3]);
  if (terms != get_terms(x[0], x[3], x[2], x[1])) std::swap(x[2], x[3]);
  if (terms != get_terms(x[0], x[3], x[2], x[1])) return false;
  imag.inputs = {x[0], x[3], x[2], x[1]};
  return true;
}

}  // namespace

std::unordered_map<NodeId, Propagator> find_propagators(const Graph& graph,
                                                        const Consumers& consumers) {
  std::vector<NodeId> reciprocals;
  for (const auto& [id, list] : consumers) {
    if (graph[id].op == Op::reciprocal) reciprocals.push_back(id);
  }
  std::ranges::sort(reciprocals);
  const PropagatorMatcher matcher(graph, consumers);
  std::unordered_map<NodeId, Propagator> propagators;
  for (const NodeId id : reciprocals) {
    const std::optional<Propagator> match = matcher.match_reciprocal(id);
    if (!match || propagators.contains(match->outputs[0]) ||
        propagators.contains(match->outputs[1]))
      continue;
    for (const NodeId output : match->outputs) propagators.emplace(output, *match);
  }
  return propagators;
}

void fuse_complex_products(std::vector<Instruction>& instructions, int minus_one) {
  for (auto first = instructions.begin(); instructions.end() - first >= 4; ++first) {
    if (first[1].opcode != OpCode::store || first[3].opcode != OpCode::store ||
        !arrange_complex_product(first[0], first[2], minus_one))
      continue;
    first->fusion = Fusion::complex_product;
    std::swap(first[1], first[2]);
    first += 3;
  }
}

}  // namespace femtobarn::graph
