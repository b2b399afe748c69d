// Symbolic reverse mode within a row. The terms of the sum and of each intermediate variable are
// differentiated in forward mode, and weighted with the variable's adjoint. A second derivative in
// one intermediate variable is pushed down to that variable's own variables (edge pushing). One in
// two intermediate variables would fill the Hessian, and becomes a matrix product of their
// gradients instead. A derivative with respect to a gather becomes a scatter. The
// derivatives of a wide integral become a sum over its points, to which all this applies again.
// ComplexHessian takes over the products of sums of waves.

#include "graph/autodiff/subroutine.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/autodiff/complex_hessian.hpp"
#include "graph/autodiff/forward.hpp"
#include "graph/autodiff/row_variables.hpp"

namespace femtobarn::graph {
namespace {

/// A matrix product with at most this many elements is faster as separate sums.
constexpr std::size_t max_separate_products = 200;

/// A row's integral of at most this many operands is faster to differentiate in forward mode.
constexpr std::size_t max_forward_operands = 2 * RowVariables::max_narrow_size;

class SubroutineCompiler {
 public:
  SubroutineCompiler(Graph& graph, int operand_count, DerivativeOrder order)
      : graph_(graph),
        operand_count_(operand_count),
        order_(order),
        variables_(graph, operand_count) {}

  Subroutine compile_row_sum(const RowSum& sum) && {
    std::vector<NodeId> values;
    std::vector<RowTerm> terms;
    for (RowTerm term : sum.terms) {
      if (order_ != DerivativeOrder::value) {
        variables_.expand_term(term, terms);
        term.value = variables_.rewrite_node(term.value);
      }
      const Term weight = graph_.split_term(term.weight);
      values.push_back(
          graph_.multiply(weight.scalar, graph_.make_sum(0, term.value, weight.monomial)));
    }
    if (order_ == DerivativeOrder::gradient_products) {
      const int total = variables_.add_variable({.terms = std::move(terms)});
      propagate_conditions();
      add_product(total, total, halve(sum.product_weight));
      return build_subroutine(std::array{Graph::zero});
    }
    propagate_conditions();
    if (order_ == DerivativeOrder::hessian) prepare_complex_variables(terms);
    for (const RowTerm& term : terms) {
      const std::optional<int> variable = find_logarithm_variable(term);
      variable ? differentiate_logarithm(term, *variable) : differentiate_term(term, Graph::one);
    }
    is_gradient_complete_ = has_gradient_in_factors_;
    sweep_variables();
    return build_subroutine(std::array{graph_.add(values)});
  }

  Subroutine compile_scalars(std::span<const NodeId> values) && {
    const Node& root = graph_[values[0]];
    if (order_ == DerivativeOrder::gradient_products) order_ = DerivativeOrder::gradient;
    if (order_ == DerivativeOrder::value || root.parameters.none()) return build_subroutine(values);
    const std::vector<int>& operands = variables_.collect_operands(values[0]);
    if (root.op != Op::integral || operands.size() <= RowVariables::max_narrow_size) {
      differentiate_scalar(Graph::one, values[0], operands);
      return build_subroutine(values);
    }
    result_.quadrature = make_plan(graph_, values);
    return std::move(*this).compile_point_sum(root);
  }

 private:
  /// Compiles the node `integral` as a sum whose rows are the points of its quadrature.
  Subroutine compile_point_sum(const Node& integral) && {
    result_.integral = integral.index;
    const NodeId weight = graph_.make_column(graph_.integrals[integral.index].point_column + 1);
    return std::move(*this).compile_row_sum({.terms = {{weight, integral.a}}});
  }

  using Addends = std::vector<NodeId>;
  using Gradient = std::map<int, NodeId>;  // by variable

  /// The scatters that have the same index nodes.
  struct ScatterGroup {
    std::vector<Subroutine::ScatterTarget> targets;
    std::vector<int> values;
  };

  NodeId halve(NodeId id) { return graph_.multiply(graph_.make_constant(0.5), id); }
  NodeId sum_rows(NodeId id) { return graph_.make_sum(0, id, Graph::one); }

  /// Returns `id`, but 0 in the rows where `condition` is 0.
  NodeId mask_rows(NodeId condition, NodeId id) {
    if (condition == Graph::one) return id;
    // The multiples of a wave share one selection.
    const Term term = graph_.has_waves && graph_[condition].op == Op::less ? graph_.split_term(id)
                                                                           : Term{Graph::one, id};
    return graph_.multiply(
        term.scalar, graph_.apply_operation(Op::select, condition, term.monomial, Graph::zero));
  }

  bool is_conditional(int variable) { return variables_.get_definition(variable).is_conditional; }

  bool is_narrow(int variable) {
    return !variables_.is_operand(variable) && variables_.get_definition(variable).is_narrow;
  }

  /// Returns a node that is 0 where the derivatives of `variable` may be NaN although they have the
  /// factor `weight` 0. All derivatives of a sum of waves share one such condition.
  NodeId get_condition(int variable, NodeId weight) {
    if (!is_conditional(variable)) return Graph::one;
    const ComplexNode value = variables_.get_definition(variable).complex_value;
    if (value.is_zero()) return weight;
    return graph_.apply_operation(Op::less, variables_.make_norm(value),
                                  graph_.make_constant(infinity));
  }

  bool depends_only_on_operands(int variable) {
    const Gradient& derivatives = get_total_derivatives(variable);
    return derivatives.empty() || variables_.is_operand(derivatives.rbegin()->first);
  }

  void prepare_complex_variables(std::span<const RowTerm> terms) {
    for (const int variable : variables_.get_complex_variables()) {
      if (!depends_only_on_operands(variable) || !depends_only_on_operands(variable + 1)) continue;
      complex_hessian_.add_variable(
          variable, get_total_derivatives(variable), get_total_derivatives(variable + 1),
          get_condition(is_conditional(variable) ? variable : variable + 1, Graph::one));
    }
    has_gradient_in_factors_ = std::ranges::all_of(terms, [&](RowTerm term) {
      const std::vector<int>& variables = variables_.get_variables(term.value);
      return variables.empty() || variables_.is_operand(variables.back()) ||
             find_logarithm_variable(term);
    });
  }

  /// See RowVariables::find_logarithm_variable. The result is suitable for a matrix product.
  std::optional<int> find_logarithm_variable(RowTerm term) {
    const std::optional<int> variable = variables_.find_logarithm_variable(term.value);
    if (!variable || order_ != DerivativeOrder::hessian) return {};
    const bool is_complex = !variables_.get_definition(*variable).complex_value.is_zero();
    const bool is_suitable =
        is_complex ? complex_hessian_.has_part(*variable) : depends_only_on_operands(*variable);
    return is_suitable ? variable : std::nullopt;
  }

  /// The factors of the term's matrix product are its gradient, whose sums are then the cheapest.
  void differentiate_logarithm(RowTerm term, int variable) {
    const ComplexNode value = variables_.get_definition(variable).complex_value;
    Gradient gradient;
    if (value.is_zero()) {  // the variable has the value 1
      adjoints_[variable].push_back(term.weight);
      add_element(variable, variable, halve(graph_.negate(term.weight)));
      for (const auto& [operand, derivative] : get_total_derivatives(variable))
        gradient[operand] = graph_.multiply(term.weight, derivative);
    } else {
      for (const int part : {variable, variable + 1})
        adjoints_[part].push_back(graph_.multiply(term.weight, differentiate_(term.value, part)));
      gradient = complex_hessian_.add_logarithm(variable, value, term.weight);
    }
    if (!has_gradient_in_factors_) return;
    for (const auto& [operand, derivative] : gradient)
      gradient_[operand].push_back(sum_rows(derivative));
  }

  void propagate_conditions() {
    for (int variable = variables_.get_count(); !variables_.is_operand(--variable);) {
      if (!is_conditional(variable)) continue;
      for (const RowTerm& term : variables_.get_definition(variable).terms) {
        for (const int inner : variables_.get_variables(term.value)) {
          if (!variables_.is_operand(inner)) variables_.get_definition(inner).is_conditional = true;
        }
      }
    }
  }

  /// Calls add(j, element) for each non-zero element (i, j) of the half Hessian with j <= i, given
  /// the first `derivative` with respect to i.
  void list_second_derivatives(NodeId derivative, int i, std::span<const int> variables,
                               const auto& add) {
    if (order_ != DerivativeOrder::hessian || graph_[derivative].parameters.none()) return;
    for (const int j : variables) {
      if (j > i) break;
      if (const NodeId element = differentiate_(derivative, j); element != Graph::zero)
        add(j, i == j ? halve(element) : element);
    }
  }

  /// Adds `factor` times the derivatives of the scalar `id` with respect to `operands`.
  void differentiate_scalar(NodeId factor, NodeId id, std::span<const int> operands) {
    for (const int i : operands) {
      const NodeId derivative = differentiate_(id, i);
      if (derivative == Graph::zero) continue;
      if (!is_gradient_complete_) gradient_[i].push_back(graph_.multiply(factor, derivative));
      list_second_derivatives(derivative, i, operands, [&](int j, NodeId element) {
        hessian_[{i, j}].push_back(graph_.multiply(factor, element));
      });
    }
  }

  void differentiate_term(RowTerm term, NodeId condition) {
    const std::span<const int> variables = variables_.get_variables(term.value);
    if (graph_[term.value].op == Op::integral && variables.size() > max_forward_operands) {
      row_integral_weights_[term.value].push_back(term.weight);
      return;
    }
    const auto operand_count = static_cast<std::size_t>(std::ranges::count_if(
        variables, [&](int variable) { return variables_.is_operand(variable); }));
    const Term weight = graph_.split_term(term.weight);
    const NodeId value = mask_rows(condition, term.value);
    // Differentiating the sum, not the row, keeps the scalar factors out of the loop.
    differentiate_scalar(weight.scalar, graph_.make_sum(0, value, weight.monomial),
                         variables.first(operand_count));
    for (const int i : variables.subspan(operand_count)) {
      const NodeId derivative = differentiate_(value, i);
      if (derivative == Graph::zero) continue;
      adjoints_[i].push_back(graph_.multiply(term.weight, derivative));
      list_second_derivatives(derivative, i, variables, [&](int j, NodeId element) {
        add_element(i, j, graph_.multiply(term.weight, element));
      });
    }
  }

  /// Adds the row node `element` to the half Hessian of the variables i and j.
  void add_element(int i, int j, NodeId element) {
    if (i < j) std::swap(i, j);
    if (is_narrow(j) && complex_hessian_.has_part(i)) std::swap(i, j);
    if (is_narrow(i) && complex_hessian_.has_part(j)) {
      const NodeId condition = get_condition(i, element);
      for (const auto& [operand, derivative] : get_partial_derivatives(i))
        add_element(j, operand, graph_.multiply(element, mask_rows(condition, derivative)));
    } else if (variables_.is_intermediate(i) && variables_.is_intermediate(j)) {
      dense_elements_[{i, j}].push_back(element);
    } else if (variables_.is_intermediate(j)) {
      pushed_elements_[j][i].push_back(element);
    } else if (variables_.is_intermediate(i)) {
      pushed_elements_[i][j].push_back(element);
    } else if (variables_.is_operand(i)) {
      hessian_[{i, j}].push_back(sum_rows(element));
    } else {
      scattered_elements_[{i, j}].push_back(element);
    }
  }

  void sweep_variables() {
    for (int variable = variables_.get_count(); !variables_.is_operand(--variable);) {
      const NodeId adjoint = graph_.add(adjoints_[variable]);
      if (!variables_.is_intermediate(variable)) {
        if (adjoint != Graph::zero) scattered_elements_[{variable, no_index}] = {adjoint};
        continue;
      }
      for (const auto [weight, value] : variables_.get_definition(variable).terms) {
        const NodeId total_weight = graph_.multiply(adjoint, weight);
        if (adjoint != Graph::zero)
          differentiate_term({total_weight, value}, get_condition(variable, total_weight));
      }
      for (const auto& [other, addends] : pushed_elements_[variable]) {
        const NodeId element = graph_.add(addends);
        if (complex_hessian_.has_part(variable) && variables_.is_operand(other)) {
          complex_hessian_.add_cross_element(variable, other, element);
          continue;
        }
        const NodeId condition = get_condition(variable, element);
        for (const auto& [inner, derivative] : get_partial_derivatives(variable))
          add_element(inner, other, graph_.multiply(element, mask_rows(condition, derivative)));
      }
    }
    complex_hessian_.build_products(dense_elements_);
    for (const auto& [pair, addends] : dense_elements_)
      add_product(pair.first, pair.second, graph_.add(addends));
  }

  Gradient add_up(const std::map<int, Addends>& addends) {
    Gradient gradient;
    for (const auto& [variable, list] : addends) gradient.emplace(variable, graph_.add(list));
    return gradient;
  }

  /// The derivatives of an intermediate variable with respect to the variables of its terms.
  const Gradient& get_partial_derivatives(int variable) {
    const auto [entry, is_new] = partial_derivatives_.try_emplace(variable);
    if (!is_new) return entry->second;
    std::map<int, Addends> addends;
    for (const auto [weight, value] : variables_.get_definition(variable).terms) {
      for (const int inner : variables_.get_variables(value)) {
        if (const NodeId derivative = differentiate_(value, inner); derivative != Graph::zero)
          addends[inner].push_back(graph_.multiply(weight, derivative));
      }
    }
    return entry->second = add_up(addends);
  }

  /// The derivatives of an intermediate variable with respect to the operands and the gathers.
  const Gradient& get_total_derivatives(int variable) {
    const auto [entry, is_new] = total_derivatives_.try_emplace(variable);
    if (!is_new) return entry->second;
    std::map<int, Addends> addends;
    for (std::map<int, Addends> pending{{variable, {Graph::one}}}; !pending.empty();) {
      const int next = pending.rbegin()->first;
      const NodeId adjoint = graph_.add(pending.extract(next).mapped());
      const NodeId condition = next == variable ? Graph::one : get_condition(next, adjoint);
      for (const auto& [inner, derivative] : get_partial_derivatives(next)) {
        (variables_.is_intermediate(inner) ? pending : addends)[inner].push_back(
            graph_.multiply(adjoint, mask_rows(condition, derivative)));
      }
    }
    return entry->second = add_up(addends);
  }

  /// Adds `weight` times the outer product of the gradients of two intermediate variables.
  void add_product(int first, int second, NodeId weight) {
    struct Side {
      std::vector<int> variables;  // the operands come first
      std::vector<NodeId> derivatives;
      std::size_t operand_count = 0;
    };
    const auto make_side = [&](int variable) {
      Side side;
      for (const auto& [inner, derivative] : get_total_derivatives(variable)) {
        side.variables.push_back(inner);
        side.derivatives.push_back(mask_rows(
            is_conditional(first) || is_conditional(second) ? weight : Graph::one, derivative));
        side.operand_count += variables_.is_operand(inner) ? 1 : 0;
      }
      return side;
    };
    const Side left = make_side(first);
    const Side right = make_side(second);
    const bool is_symmetric = first == second;
    const bool is_matrix = left.operand_count * right.operand_count > max_separate_products;
    for (std::size_t i = 0; i < left.variables.size(); ++i) {
      const std::size_t end = is_symmetric ? i + 1 : right.variables.size();
      for (std::size_t j = is_matrix && i < left.operand_count ? right.operand_count : 0; j < end;
           ++j) {
        const NodeId multiplicity = graph_.make_constant(is_symmetric && i != j ? 2 : 1);
        const NodeId factor =
            graph_.multiply(graph_.multiply(multiplicity, weight), left.derivatives[i]);
        add_element(left.variables[i], right.variables[j],
                    graph_.multiply(factor, right.derivatives[j]));
      }
    }
    if (!is_matrix) return;
    Subroutine::ProductOperands& operands =
        builder_.product_operands.emplace_back(builder_.add_product(
            weight, std::span(left.derivatives).first(left.operand_count),
            std::span(right.derivatives).first(right.operand_count), is_symmetric));
    for (const int operand : std::span(left.variables).first(left.operand_count))
      operands.left.push_back(builder_.scale_operand(operand));
    for (const int operand : std::span(right.variables).first(right.operand_count))
      operands.right.push_back(builder_.scale_operand(operand));
  }

  /// Returns the index in Subroutine::arrays of the array that the node `gather` reads.
  int get_array(const Node& gather) {
    const auto [entry, is_new] =
        array_indices_.try_emplace(gather.index, static_cast<int>(result_.arrays.size()));
    if (is_new) {
      std::vector<int>& operands = result_.arrays.emplace_back();
      for (const NodeId element : graph_.tables[gather.index].elements)
        operands.push_back(graph_[element].op == Op::input ? graph_[element].order : no_index);
    }
    return entry->second;
  }

  void build_scatters() {
    std::map<std::pair<NodeId, NodeId>, ScatterGroup> groups;  // by first and second index
    for (const auto& [pair, addends] : scattered_elements_) {
      const Node& gather = graph_[variables_.get_definition(pair.first).gather];
      Subroutine::ScatterTarget target{get_array(gather)};
      NodeId second_index = no_index;
      if (variables_.is_operand(pair.second)) {
        target.second_operand = pair.second;
      } else {
        const Node& second_gather = graph_[variables_.get_definition(pair.second).gather];
        target.second_array = get_array(second_gather);
        if (second_gather.a != gather.a) second_index = second_gather.a;
      }
      ScatterGroup& group = groups[{gather.a, second_index}];
      group.targets.push_back(target);
      group.values.push_back(builder_.get_factor(graph_.add(addends)));
    }
    for (auto& [indices, group] : groups) {
      auto [key, second_index] = indices;
      std::uint64_t first_count = 1;
      std::uint64_t second_count = 1;
      for (const Subroutine::ScatterTarget& target : group.targets) {
        first_count = std::max(first_count, result_.arrays[target.first_array].size());
        if (second_index != no_index)
          second_count = std::max(second_count, result_.arrays[target.second_array].size());
      }
      if (second_index != no_index) {
        const NodeId stride = graph_.make_constant(static_cast<double>(first_count));
        key = graph_.add(key, graph_.multiply(stride, second_index));
      }
      builder_.reductions.scatters.push_back(
          {builder_.get_factor(key), first_count * second_count, std::move(group.values)});
      result_.scatters.push_back({first_count, second_index != no_index, std::move(group.targets)});
    }
  }

  void build_row_integrals() {
    if (row_integral_weights_.empty()) return;
    std::vector<NodeId> outputs;
    outputs.reserve(row_integral_weights_.size());
    for (const auto& [id, addends] : row_integral_weights_) outputs.push_back(graph_.add(addends));
    for (const auto& [id, addends] : row_integral_weights_) {
      outputs.push_back(id);
      result_.row_integrals.push_back(
          SubroutineCompiler(graph_, operand_count_, order_).compile_point_sum(graph_[id]));
    }
    result_.row_integral_weights = make_plan(graph_, {}, outputs);
  }

  Subroutine build_subroutine(std::span<const NodeId> values) {
    build_scatters();
    build_row_integrals();
    std::vector outputs(values.begin(), values.end());
    result_.value_count = static_cast<int>(values.size());
    for (const auto& [operand, addends] : gradient_) {
      result_.gradient_operands.push_back(operand);
      outputs.push_back(graph_.add(addends));
    }
    for (const auto& [operands, addends] : hessian_) {
      result_.hessian_operands.push_back(operands);
      outputs.push_back(graph_.add(addends));
    }
    outputs.insert(outputs.end(), builder_.scales.begin(), builder_.scales.end());
    result_.scale_count = static_cast<int>(builder_.scales.size());
    result_.plan = make_plan(graph_, outputs, {}, builder_.reductions);
    result_.products = std::move(builder_.product_operands);
    return std::move(result_);
  }

  Graph& graph_;
  int operand_count_;
  DerivativeOrder order_;
  Derivatives differentiate_{graph_};
  RowVariables variables_;
  Subroutine result_{};
  ReductionBuilder builder_{graph_};
  ComplexHessian complex_hessian_{graph_, builder_};
  bool has_gradient_in_factors_ = false;  // see differentiate_logarithm
  bool is_gradient_complete_ = false;

  // Scalars, by operand.
  std::map<int, Addends> gradient_;
  std::map<std::pair<int, int>, Addends> hessian_;

  // Row nodes, by variable. In `scattered_elements_` the first variable is a gather, and the second
  // is `no_index` for the gradient.
  std::unordered_map<int, Addends> adjoints_;
  std::map<int, std::map<int, Addends>> pushed_elements_;
  std::map<std::pair<int, int>, Addends> dense_elements_;
  std::map<std::pair<int, int>, Addends> scattered_elements_;
  std::unordered_map<int, Gradient> partial_derivatives_;
  std::unordered_map<int, Gradient> total_derivatives_;

  std::map<NodeId, Addends> row_integral_weights_;  // by the integral's node

  std::unordered_map<int, int> array_indices_;  // by table
};

}  // namespace

Subroutine compile_row_sum(Graph& graph, int operand_count, const RowSum& sum,
                           DerivativeOrder order) {
  return SubroutineCompiler(graph, operand_count, order).compile_row_sum(sum);
}

Subroutine compile_scalars(Graph& graph, int operand_count, std::span<const NodeId> values,
                           DerivativeOrder order) {
  return SubroutineCompiler(graph, operand_count, order).compile_scalars(values);
}

}  // namespace femtobarn::graph
