#pragma once

#include <unordered_map>
#include <vector>

#include "graph/autodiff/subroutine.hpp"

namespace femtobarn::graph {

/// Collects the array reductions of a subroutine, with each distinct factor once.
class ReductionBuilder {
 public:
  explicit ReductionBuilder(const Graph& graph) : graph_(graph) {}

  /// Returns the index of node `id` in ArrayReductions::factors, and adds it if it is new.
  int get_factor(NodeId id) {
    const auto [entry, is_new] =
        factor_indices_.try_emplace(id, static_cast<int>(reductions.factors.size()));
    if (is_new) reductions.factors.push_back(id);
    return entry->second;
  }

  /// Returns `operand` with the index of the scalar `scale` in `scales`, which is added if it is
  /// new.
  Subroutine::ScaledOperand scale_operand(int operand, NodeId scale = Graph::one) {
    const auto [entry, is_new] = scale_indices_.try_emplace(scale, static_cast<int>(scales.size()));
    if (is_new) scales.push_back(scale);
    return {operand, entry->second};
  }

  /// Adds the product of the nodes `left` and `right`. Returns a record for its operands, whose
  /// scale is the constant factor of `weight`.
  Subroutine::ProductOperands add_product(NodeId weight, std::span<const NodeId> left,
                                          std::span<const NodeId> right, bool is_symmetric) {
    const Term term = graph_.split_term(weight);
    const bool has_constant_factor = graph_[term.scalar].op == Op::constant;
    const NodeId row_weight = has_constant_factor ? term.monomial : weight;
    MatrixProduct product{
        row_weight == Graph::one ? no_index : get_factor(row_weight), {}, {}, is_symmetric};
    for (const NodeId id : left) product.left.push_back(get_factor(id));
    for (const NodeId id : right) product.right.push_back(get_factor(id));
    reductions.products.push_back(std::move(product));
    return {static_cast<int>(reductions.products.size()) - 1,
            has_constant_factor ? graph_[term.scalar].value : 1};
  }

  ArrayReductions reductions;
  std::vector<Subroutine::ProductOperands> product_operands;
  std::vector<NodeId> scales;

 private:
  const Graph& graph_;
  std::unordered_map<NodeId, int> factor_indices_;
  std::unordered_map<NodeId, int> scale_indices_;
};

}  // namespace femtobarn::graph
