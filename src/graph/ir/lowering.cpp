#include "graph/ir/lowering.hpp"

#include <algorithm>
#include <utility>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/spline_channel.hpp"

namespace femtobarn::graph {
namespace {

/// Whether `node` is a - stop_gradient(a), which has the value 0 and the derivatives of a.
bool is_displacement(const ExprNode& node) {
  if (node.op != Op::add || node.operands[1].node().op != Op::negate) return false;
  const ExprNode& subtrahend = node.operands[1].node().operands[0].node();
  return subtrahend.op == Op::stop_gradient &&
         &subtrahend.operands[0].node() == &node.operands[0].node();
}

}  // namespace

Lowering::Lowering(Graph& graph, std::span<const Parameter> parameters,
                   std::span<const Parameter> fixed_parameters, std::span<const Expr> columns,
                   std::span<const int> released)
    : graph_(graph),
      columns_(columns.begin(), columns.end()),
      next_column_(static_cast<int>(columns.size())) {
  const auto is_free = [&](int index) {
    return index < std::ssize(parameters) &&
           (!parameters[index].fixed() || std::ranges::binary_search(released, index));
  };
  inputs_.resize(parameters.size() + fixed_parameters.size());
  for (int index = 0, free_index = 0; index < std::ssize(parameters) + std::ssize(fixed_parameters);
       ++index) {
    const bool is_fixed = index >= std::ssize(parameters);
    const Parameter& parameter =
        is_fixed ? fixed_parameters[index - parameters.size()] : parameters[index];
    inputs_[index] = get_shifted_start(parameter);
    NodeId id = graph_.make_input(index, is_free(index) ? free_index++ : no_index);
    if (parameter.blind())
      id = graph_.add(id, add_constant_input(-parameter.node().variable->offset));
    bind_expression(parameter, id);
  }
}

NodeId Lowering::add_constant_input(double value) {
  inputs_.push_back(value);
  return graph_.make_input(static_cast<int>(inputs_.size()) - 1, no_index);
}

NodeId Lowering::operator()(const Expr& expr) {
  const Bindings& bindings = get_bindings(expr);
  if (const auto iterator = bindings.find(&expr.node()); iterator != bindings.end())
    return iterator->second.id;
  const NodeId id = lower_node(expr.node());
  bind_expression(expr, id);
  return id;
}

NodeId Lowering::lower_node(const ExprNode& node) {
  switch (node.op) {
    case Op::constant:
      return add_constant_input(node.value);
    case Op::parameter:
      throw_error("parameter '", node.variable->name,
                  "' is used in an expression, but is not a parameter of the model");
    case Op::observable:
    case Op::bound_variable: {
      const auto iterator = std::ranges::find_if(
          columns_, [&](const Expr& x) { return is_same_variable(x.node(), node); });
      if (iterator != columns_.end())
        return graph_.make_column(static_cast<int>(iterator - columns_.begin()));
      throw_error("observable '", node.variable ? node.variable->name : "",
                  "' is used in an expression, but has no data column");
    }
    case Op::breakpoint:
      return (*this)(node.operands[0]);
    case Op::integral:
      return lower_integral(node);
    case Op::point_sum:
      return lower_point_sum(node);
    case Op::overlap_sum:
      return lower_overlap_sum(node);
    case Op::search: {
      const int index = lower_search({static_cast<SearchKind>(node.order), node.operands[1]},
                                     node.operands[0], node.operands[2], node.operands[3], true);
      return graph_.make_search_result(index, 0);
    }
    case Op::search_result:
      return graph_.make_search_result(graph_[(*this)(node.operands[0])].index, node.order);
    case Op::table:
      return lower_table(node);
    case Op::spline:
      return lower_spline(node);
    case Op::gather: {
      std::vector<NodeId> elements(node.operands.size() - 1);
      std::transform(node.operands.begin() + 1, node.operands.end(), elements.begin(),
                     std::ref(*this));
      return graph_.make_gather((*this)(node.operands[0]), std::move(elements));
    }
    default:
      break;
  }
  NodeId operands[3] = {no_index, no_index, no_index};
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    // The analysis of a varying node may reuse its operands later, so they always get a binding.
    const Expr& operand = node.operands[i];
    operands[i] =
        node.is_varying || is_shared(operand) ? (*this)(operand) : lower_node(operand.node());
  }
  // A branch that is known to be 0 lets split_logarithm() remove the selection.
  for (std::size_t i = 1; i < 3 && node.op == Op::select && graph_.has_waves; ++i) {
    if (is_zero(node.operands[i]) && graph_.is_varying(operands[3 - i])) operands[i] = Graph::zero;
  }
  if (is_displacement(node) && graph_[operands[0]].parameters.none()) return Graph::zero;
  if (node.op == Op::add) return graph_.add(operands[0], operands[1]);
  if (node.op == Op::multiply) return graph_.multiply(operands[0], operands[1]);
  if (node.op == Op::negate) return graph_.negate(operands[0]);
  return graph_.apply_operation(node.op, operands[0], operands[1], operands[2], node.order);
}

int Lowering::lower_breakpoints(const BreakpointSet& breakpoint_set, const Expr& lower,
                                const Expr& upper, std::vector<GraphBreakpoint>& breakpoints) {
  constexpr int fallback_panel_count = 32;
  breakpoints = {{BreakpointKind::edge, (*this)(lower), Graph::zero},
                 {BreakpointKind::edge, (*this)(upper), Graph::zero}};
  for (const Breakpoint& breakpoint : breakpoint_set.list) {
    breakpoints.push_back(
        {breakpoint.breakpoint_kind, (*this)(breakpoint.position), (*this)(breakpoint.scale)});
  }
  return breakpoint_set.complete ? 1 : fallback_panel_count;
}

int Lowering::add_integral(Integral integral, NodeId scaled_integrand) {
  std::vector<NodeId> roots{scaled_integrand};
  for (const GraphBreakpoint& breakpoint : integral.breakpoints)
    roots.insert(roots.end(), {breakpoint.position, breakpoint.scale});
  for (const int index : integral.breakpoint_searches) {
    for (const int column : graph_.integrals[index].outer_columns)
      roots.push_back(graph_.make_column(column));
  }
  integral.outer_columns = graph_.list_columns(roots);
  std::erase_if(integral.outer_columns,
                [&](int column) { return column >= integral.point_column; });
  graph_.integrals.push_back(std::move(integral));
  return static_cast<int>(graph_.integrals.size()) - 1;
}

int Lowering::lower_search(const BreakpointSearch& search, const Expr& variable, const Expr& lower,
                           const Expr& upper, bool use_breakpoints) {
  const Expr point = make_bound_variable();
  const Expr function = substitute(search.function, variable, point);
  Integral result{};
  result.search = search.kind;
  lower_breakpoints(use_breakpoints ? analyze_breakpoints(function, point) : BreakpointSet(), lower,
                    upper, result.breakpoints);
  result.point_column = next_column_++;
  bind_expression(point, graph_.make_column(result.point_column));
  const NodeId scaled_integrand = result.integrand = (*this)(function);
  next_column_ = result.point_column;
  return add_integral(std::move(result), scaled_integrand);
}

// The quadrature points follow each edge that moves with the parameters: a point is shifted by the
// edge's displacement times its hat function. The displacement has the value 0 and the edge's
// derivatives, so differentiating under the integral sign yields the boundary terms.
NodeId Lowering::lower_integral(const ExprNode& node) {
  // Each level takes about a hundred times as long as the one inside it.
  constexpr int max_integral_depth = 4;
  if (++integral_depth_ > max_integral_depth) {
    throw_error("the model needs a nested numerical integral in more than ", max_integral_depth,
                " variables, which is the maximum; factorise it into a Product of shapes in fewer "
                "observables");
  }
  const Expr variable = make_bound_variable();  // copies of an integral share the original variable
  const Expr integrand = substitute(node.operands[1], node.operands[0], variable);
  Integral integral{};
  integral.tolerance = node.value;
  const Expr& lower = node.operands[2];
  const Expr& upper = node.operands[3];
  const BreakpointSet breakpoint_set = analyze_breakpoints(integrand, variable);
  integral.min_panels = lower_breakpoints(breakpoint_set, lower, upper, integral.breakpoints);
  for (const BreakpointSearch& search : breakpoint_set.searches)
    integral.breakpoint_searches.push_back(lower_search(search, variable, lower, upper, false));
  for (int column = 0; node.variable && column < std::ssize(columns_); ++column) {
    const std::shared_ptr<const Variable>& observable = columns_[column].node().variable;
    if (observable && observable->name == node.variable->name) integral.data_column = column;
  }
  integral.point_column = next_column_;
  next_column_ += 2;
  graph_.make_column(integral.point_column + 1);

  NodeId point = graph_.make_column(integral.point_column);
  NodeId jacobian = Graph::one;
  std::unordered_map<NodeId, int> hat_columns;  // keyed by the node that moves the edge
  for (std::size_t k = 0; k < integral.breakpoints.size(); ++k) {
    GraphBreakpoint& breakpoint = integral.breakpoints[k];
    if (breakpoint.breakpoint_kind != BreakpointKind::edge ||
        graph_[breakpoint.position].parameters.none())
      continue;
    const std::optional<Expr> shared_motion =
        k < 2 ? std::nullopt : breakpoint_set.list[k - 2].motion;
    const NodeId motion = shared_motion ? (*this)(*shared_motion) : breakpoint.position;
    const auto [entry, is_new] = hat_columns.try_emplace(motion, next_column_);
    breakpoint.hat_column = entry->second;
    if (!is_new) continue;
    next_column_ += 2;
    const NodeId displacement =
        graph_.add(motion, graph_.negate(graph_.apply_operation(Op::stop_gradient, motion)));
    point =
        graph_.add(point, graph_.multiply(displacement, graph_.make_column(breakpoint.hat_column)));
    jacobian = graph_.add(
        jacobian, graph_.multiply(displacement, graph_.make_column(breakpoint.hat_column + 1)));
  }
  bind_expression(variable, point);
  const NodeId scaled_integrand = graph_.multiply(jacobian, (*this)(integrand));
  next_column_ = integral.point_column;
  --integral_depth_;
  integral.integrand = graph_.split_term(scaled_integrand).monomial;
  return graph_.make_integral(add_integral(std::move(integral), scaled_integrand),
                              scaled_integrand);
}

NodeId Lowering::lower_table(const ExprNode& node) {
  const Expr& variable = node.operands[0];
  const Expr& body = node.operands[1];
  const int outer_next_column = std::exchange(next_column_, 1);
  const int outer_integral_depth = std::exchange(integral_depth_, 0);
  bind_expression(variable, graph_.make_column(0));
  const NodeId tabulated_node = (*this)(body);
  integral_depth_ = outer_integral_depth;
  next_column_ = outer_next_column;

  auto iterator = std::ranges::find(graph_.tables, tabulated_node, &Table::body);
  if (iterator == graph_.tables.end()) {
    Table table{.body = tabulated_node, .tolerance = node.value, .refine = node.order == 0};
    const Expr& lower = node.operands[3];
    const Expr& upper = node.operands[4];
    table.min_panels = lower_breakpoints(find_breakpoints(body, variable, lower, upper), lower,
                                         upper, table.breakpoints);
    if (!table.refine) {
      table.min_panels = node.order;
      table.breakpoints.resize(2);
    }
    iterator = graph_.tables.insert(graph_.tables.end(), std::move(table));
  }
  const auto index = static_cast<int>(iterator - graph_.tables.begin());
  const NodeId argument = (*this)(node.operands[2]);
  if (node.operands[2].node().op == Op::observable)
    graph_.tables[index].data_column = graph_[argument].index;
  const NodeId scale =
      graph_.apply_operation(Op::exp, graph_.make_lookup(index, argument, no_index, 0));
  return graph_.multiply(scale, graph_.make_lookup(index, argument, tabulated_node, 0));
}

NodeId Lowering::lower_spline(const ExprNode& node) {
  const auto iterator = std::ranges::find(graph_.tables, node.spline, &Table::spline);
  const auto index = static_cast<int>(iterator - graph_.tables.begin());
  if (iterator == graph_.tables.end()) graph_.tables.push_back({.spline = node.spline});
  return graph_.make_lookup(index, (*this)(node.operands[0]), no_index,
                            spline_channel_stride * get_spline_channel(node));
}

NodeId Lowering::extract_exponents(NodeId monomial, std::vector<NodeId>& exponents) {
  constexpr std::size_t max_visits = 256;
  NodeId remaining_factors = Graph::one;
  std::vector<NodeId> factors{monomial};
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const Node& node = graph_[factors[i]];
    if (node.op == Op::exp) {
      exponents.push_back(node.a);
    } else if (graph_.is_product(factors[i]) && factors.size() < max_visits) {
      factors.insert(factors.end(), {node.a, node.b});
    } else if (graph_.has_waves && node.op == Op::select && factors.size() < max_visits &&
               (node.b == Graph::zero || node.c == Graph::zero)) {
      // The logarithm is not finite where the 0 is selected, even if the other branch is NaN.
      const bool is_inverted = node.b == Graph::zero;
      const Term branch = graph_.split_term(is_inverted ? node.c : node.b);
      const NodeId indicator =
          graph_.apply_operation(Op::select, node.a, is_inverted ? Graph::zero : Graph::one,
                                 is_inverted ? Graph::one : Graph::zero);
      remaining_factors =
          graph_.multiply(remaining_factors, graph_.multiply(branch.scalar, indicator));
      factors.push_back(branch.monomial);
    } else {
      remaining_factors = graph_.multiply(remaining_factors, factors[i]);
    }
  }
  return remaining_factors;
}

std::vector<NodeId> Lowering::split_logarithm(NodeId argument) {
  const Term term = graph_.split_term(argument);
  std::vector<NodeId> logarithms;
  const NodeId remaining_factors =
      graph_.multiply(term.scalar, extract_exponents(term.monomial, logarithms));
  if (remaining_factors != Graph::one)
    logarithms.push_back(graph_.apply_operation(Op::log, remaining_factors));
  return logarithms;
}

}  // namespace femtobarn::graph
