#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/autodiff/subroutine.hpp"

namespace femtobarn::graph {

/// Rewrites the row nodes of a Subgraph so that each depends on few variables, for which forward
/// mode is cheap.
///
/// The first variables are the operands. The others vary by row: each is a gather, or an
/// intermediate value whose definition is a sum of terms in variables of lower index.
class RowVariables {
 public:
  /// A node that depends on more variables than this is wide.
  static constexpr std::size_t max_narrow_size = 24;

  struct Definition {
    NodeId gather = no_index;
    std::vector<RowTerm> terms{};  ///< of an intermediate value
    bool is_conditional = false;   ///< rows that do not select the variable may make it NaN
    bool is_narrow = false;  ///< a factor of sums of waves, which depends only on a few operands
    ComplexNode complex_value{};  ///< for a part of a sum of waves: the variables of both parts
  };

  RowVariables(Graph& graph, int operand_count) : graph_(graph), operand_count_(operand_count) {}

  /// Returns a node with the value of node `id`, in terms of the variables.
  NodeId rewrite_node(NodeId id);

  /// Appends rewritten terms to `terms`, whose sum has the derivatives of `term`. None of them is a
  /// wide sum.
  void expand_term(RowTerm term, std::vector<RowTerm>& terms);

  /// Returns the index of a new variable, which no node reads.
  int add_variable(Definition definition);

  /// The ascending variables of a term of expand_term() or of a definition.
  [[nodiscard]] const std::vector<int>& get_variables(NodeId id) const {
    return dependences_.at(id).variables;
  }

  /// Records and returns the operands of node `id`, which is not rewritten.
  const std::vector<int>& collect_operands(NodeId id);

  /// The real part of each sum of waves. The next variable is its imaginary part.
  [[nodiscard]] const std::vector<int>& get_complex_variables() const { return complex_variables_; }

  /// If the term `id` is the logarithm of a function of sums of waves, returns either the real part
  /// of A for log|A|^2, or the variable that is the argument divided by its current value.
  [[nodiscard]] std::optional<int> find_logarithm_variable(NodeId id) const {
    const auto entry = logarithm_variables_.find(id);
    return entry == logarithm_variables_.end() ? std::nullopt : std::optional(entry->second);
  }

  NodeId make_norm(ComplexNode z) {
    const NodeId real_square = graph_.multiply(z.real, z.real);
    return graph_.add(real_square, graph_.multiply(z.imag, z.imag));
  }

  [[nodiscard]] int get_count() const {
    return operand_count_ + static_cast<int>(definitions_.size());
  }
  [[nodiscard]] bool is_operand(int variable) const { return variable < operand_count_; }
  [[nodiscard]] bool is_intermediate(int variable) const {
    return !is_operand(variable) && definitions_[variable - operand_count_].gather == no_index;
  }
  Definition& get_definition(int variable) { return definitions_[variable - operand_count_]; }

 private:
  struct Dependence {
    std::vector<int> variables{};  // empty for a wide sum
    bool is_wide_sum = false;

    [[nodiscard]] bool is_wide() const { return is_wide_sum || variables.size() > max_narrow_size; }
  };

  /// Returns the sum of the rewritten nodes `a` and `b`.
  NodeId add_rewritten(NodeId a, NodeId b);
  /// Returns the rewritten node `id` with each term of its sum as an intermediate variable.
  NodeId isolate_terms(NodeId id);
  [[nodiscard]] bool has_complex_variable(NodeId id) const;
  NodeId rewrite_complex_part(const Node& node);
  NodeId rewrite_operation(const Node& node);
  /// Returns a node that reads a new variable with the value of `value`.
  NodeId make_variable(NodeId value, Definition definition);
  /// Returns the intermediate variable that equals the rewritten node `id`.
  NodeId make_intermediate(NodeId id);
  void expand_logarithm(NodeId weight, NodeId argument, std::vector<RowTerm>& terms);
  /// Appends the addends of the rewritten node `id`, which is its own addend unless a wide sum.
  void flatten_sum(NodeId weight, NodeId id, std::vector<RowTerm>& terms);

  Graph& graph_;
  int operand_count_;
  std::vector<Definition> definitions_;
  std::vector<int> complex_variables_;
  std::map<std::pair<NodeId, NodeId>, ComplexNode> complex_values_;  // by the parts that they equal
  std::unordered_map<NodeId, int> logarithm_variables_;
  std::unordered_map<NodeId, NodeId> isolated_nodes_;  // see isolate_terms
  std::unordered_map<NodeId, NodeId> rewritten_nodes_;
  std::unordered_map<NodeId, NodeId> intermediates_;    // by the rewritten node that they equal
  std::unordered_map<NodeId, Dependence> dependences_;  // by rewritten node
};

}  // namespace femtobarn::graph
