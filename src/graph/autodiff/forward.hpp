#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/ir/graph.hpp"

namespace femtobarn::graph {

/// Forward-mode symbolic differentiation of a graph with respect to its free parameters.
///
/// A derivative is kept as a sum of terms, each a scalar times a monomial. All the first and second
/// derivatives of a shape then share a few monomials, and only those are summed over events or
/// quadrature points: a Gaussian needs five, whatever its mean and width depend on.
class Derivatives {
 public:
  explicit Derivatives(Graph& graph) : graph_(graph) {}

  /// Returns the node of the derivative of node `id` with respect to the free `parameter`.
  NodeId operator()(NodeId id, int parameter) { return sum_terms(get_terms(id, parameter)); }

 private:
  using Terms = std::vector<Term>;

  const Terms& get_terms(NodeId id, int parameter);
  Terms compute_terms(NodeId id, int parameter);
  Terms differentiate_product(NodeId id, int parameter);
  Terms differentiate_logarithm(NodeId argument, int parameter);
  Terms differentiate_selection(const Node& node, int parameter);
  Terms differentiate_gather(const Node& node, int parameter);
  NodeId differentiate_unary(NodeId id);

  NodeId sum_terms(const Terms& terms);
  void add_terms(Terms& destination, const Terms& terms, NodeId factor);
  /// Adds `factor` times the derivative of `inner` to `destination`.
  void apply_chain_rule(Terms& destination, NodeId factor, NodeId inner, int parameter);

  Graph& graph_;
  const Terms no_terms_;
  std::unordered_map<std::uint64_t, Terms> cache_;
  /// The monomials of the form (1 / u) * u', which come from the logarithm of u.
  std::unordered_set<NodeId> score_monomials_;
};

}  // namespace femtobarn::graph
