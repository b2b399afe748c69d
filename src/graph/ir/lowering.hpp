#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/expression/analysis.hpp"
#include "graph/ir/graph.hpp"
#include "graph/ir/overlap_inputs.hpp"

namespace femtobarn::graph {

/// Translates expressions into nodes of a graph.
///
/// The graph's inputs are the parameters, in the given order, followed by the expressions'
/// constants. The graph's structure does not depend on the value of a constant, so changing one
/// never requires a new GPU kernel.
class Lowering {
 public:
  /// `fixed_parameters` are further parameters, which get no derivatives. `columns` are the
  /// observables and bound variables that the data supply, by column index. `released` lists,
  /// in ascending order, the indices of the `parameters` that are free whatever they declare.
  Lowering(Graph& graph, std::span<const Parameter> parameters,
           std::span<const Parameter> fixed_parameters, std::span<const Expr> columns,
           std::span<const int> released = {});

  /// Returns the node of `expr`.
  NodeId operator()(const Expr& expr);

  /// Returns nodes whose sum is log(argument). Exponential factors of `argument` contribute their
  /// exponents directly, so they cannot underflow.
  std::vector<NodeId> split_logarithm(NodeId argument);

  /// The initial values of the parameters, followed by the constants.
  [[nodiscard]] const std::vector<double>& inputs() const { return inputs_; }

  /// Makes the overlaps of waves without free parameters inputs, instead of summing such waves over
  /// their points in each evaluation. The caller must set them with update_overlap_inputs().
  void enable_overlap_inputs() { uses_overlap_inputs_ = true; }
  [[nodiscard]] const std::vector<OverlapInputs>& get_overlap_inputs() const {
    return overlap_inputs_;
  }

 private:
  struct Binding {
    Expr expr;  // keeps the address that is the map's key from being reused
    NodeId id;
  };
  using Bindings = std::unordered_map<const ExprNode*, Binding>;

  NodeId lower_point_sum(const ExprNode& node);
  NodeId lower_overlap_sum(const ExprNode& node);
  /// Returns the matrix of the waves `wave_indices` of `sum`, and adds it if it is new.
  const OverlapInputs& add_overlap_inputs(const OverlapSum& sum, const Points& points,
                                          std::span<const int> wave_indices);
  NodeId lower_quadratic_form(const OverlapSum& sum, const OverlapInputs& matrix,
                              std::span<const int> wave_indices);
  /// Whether each parameter of `expr` is declared as fixed, and is not released.
  bool has_only_fixed_parameters(const Expr& expr);
  NodeId lower_node(const ExprNode& node);
  NodeId lower_integral(const ExprNode& node);
  NodeId lower_table(const ExprNode& node);
  NodeId lower_spline(const ExprNode& node);
  /// Adds a search to the graph's integrals, and returns its index.
  int lower_search(const BreakpointSearch& search, const Expr& variable, const Expr& lower,
                   const Expr& upper, bool use_breakpoints);
  /// Adds `integral`, whose integrand is `scaled_integrand` up to a scalar factor, and returns its
  /// index.
  int add_integral(Integral integral, NodeId scaled_integrand);
  /// Sets `breakpoints` to the limits followed by `breakpoint_set`, and returns the minimum number
  /// of panels.
  int lower_breakpoints(const BreakpointSet& breakpoint_set, const Expr& lower, const Expr& upper,
                        std::vector<GraphBreakpoint>& breakpoints);
  NodeId add_constant_input(double value);
  Bindings& get_bindings(const Expr& expr) {
    return expr.node().is_varying ? row_bindings_ : scalar_bindings_;
  }
  void bind_expression(const Expr& expr, NodeId id) {
    get_bindings(expr).insert_or_assign(&expr.node(), Binding{expr, id});
  }
  /// Appends the exponent of each exponential factor of `monomial` to `exponents`, and returns the
  /// product of the other factors.
  NodeId extract_exponents(NodeId monomial, std::vector<NodeId>& exponents);

  Graph& graph_;
  std::vector<Expr> columns_;
  std::vector<double> inputs_;
  Bindings scalar_bindings_;
  Bindings row_bindings_;
  std::map<Points, Bindings> point_bindings_;  // the row bindings within the sums over each set
  std::unordered_map<const ExprNode*, bool> fixed_nodes_;  // see has_only_fixed_parameters
  std::vector<Expr> retained_expressions_;                 // they own the keys of `fixed_nodes_`
  std::vector<OverlapInputs> overlap_inputs_;
  bool uses_overlap_inputs_ = false;
  int next_column_;
  int integral_depth_ = 0;
};

}  // namespace femtobarn::graph
