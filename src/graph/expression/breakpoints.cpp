// Locates the breakpoints of an expression along a variable: its peaks, edges and joins.

#include <algorithm>
#include <numbers>
#include <unordered_map>

#include "graph/expression/dependence.hpp"
#include "graph/expression/piecewise_polynomial.hpp"

namespace femtobarn::graph {
namespace {

class BreakpointCollector {
 public:
  explicit BreakpointCollector(const Expr& variable) : variable_(variable), dependence_(variable) {}

  BreakpointSet collect_breakpoints(const Expr& expr) && {
    visit_evaluated_nodes(expr, [&](const Expr& subexpression) {
      if (!dependence_.is_dependent(subexpression)) return false;
      add_node(subexpression.node());
      return true;
    });
    std::ranges::stable_sort(result_.searches, {}, [](const BreakpointSearch& search) {
      return search.function.node().depth;
    });
    return std::move(result_);
  }

 private:
  void add_node(const ExprNode& node) {
    const std::vector<Expr>& operands = node.operands;
    if (node.op == Op::integral) inner_variables_.emplace_back(operands[0]);
    if (node.op == Op::less) add_breakpoint(operands[0], {BreakpointKind::edge, operands[1], 0.0});
    if (node.op == Op::breakpoint)
      add_breakpoint(operands[1],
                     {static_cast<BreakpointKind>(node.order), operands[2], operands[3]});
    if (node.op == Op::spline) add_knots(node);
    if (node.op == Op::floor) add_integer_crossings(operands[0]);
    if (node.op != Op::table) return;
    const BreakpointSet table_breakpoints =
        find_breakpoints(operands[1], operands[0], operands[3], operands[4]);
    const bool is_linear = dependence_.find_linear_form(operands[2]).has_value();
    result_.complete = result_.complete && table_breakpoints.complete && is_linear;
    for (const Breakpoint& breakpoint : table_breakpoints.list) {
      if (is_linear || !is_sharp(breakpoint.breakpoint_kind))
        add_breakpoint(operands[2], breakpoint);
    }
  }

  bool depends_on_inner_variable(const Expr& expr) {
    return std::ranges::any_of(inner_variables_,
                               [&](DependenceAnalysis& inner) { return inner.is_dependent(expr); });
  }

  /// Whether the variable passes through stop_gradient(), as it does in smooth_less().
  bool has_stopped_gradient(const Expr& expr) {
    bool is_stopped = false;
    visit_evaluated_nodes(expr, [&](const Expr& subexpression) {
      if (!dependence_.is_dependent(subexpression)) return false;
      is_stopped = is_stopped || subexpression.node().op == Op::stop_gradient;
      return !is_stopped;
    });
    return is_stopped;
  }

  /// Keeps `expr` alive for as long as `dependence_` refers to it.
  Expr keep_alive(Expr expr) { return temporaries_.emplace_back(std::move(expr)); }

  /// Adds the breakpoint at which `argument` equals `breakpoint.position`.
  void add_breakpoint(const Expr& argument, const Breakpoint& breakpoint) {
    // A breakpoint that was detected along another variable does not apply to this one.
    if (breakpoint.breakpoint_kind == BreakpointKind::vague &&
        !dependence_.is_dependent(keep_alive(argument)))
      return;
    const Expr offset = keep_alive(argument - keep_alive(breakpoint.position));
    if (dependence_.is_piecewise_constant(offset) || depends_on_inner_variable(offset) ||
        depends_on_inner_variable(keep_alive(breakpoint.scale)))
      return;
    if (breakpoint.breakpoint_kind == BreakpointKind::exponent) {
      result_.searches.push_back({SearchKind::maxima, argument});
    } else if (const std::optional<LinearForm> linear_form = dependence_.find_linear_form(offset)) {
      const Expr position = linear_form->solve(0.0);
      const bool is_join =
          breakpoint.breakpoint_kind == BreakpointKind::edge && has_stopped_gradient(offset);
      const Expr scale = dependence_.is_dependent(breakpoint.scale)
                             ? substitute(breakpoint.scale, variable_, position)
                             : breakpoint.scale;
      result_.list.push_back(
          {is_join ? BreakpointKind::join : breakpoint.breakpoint_kind, position,
           is_sharp(breakpoint.breakpoint_kind) ? scale : scale / linear_form->slope});
    } else if (is_sharp(breakpoint.breakpoint_kind)) {
      result_.searches.push_back({SearchKind::zeros, offset});
    } else if (breakpoint.breakpoint_kind == BreakpointKind::peak) {
      result_.searches.push_back({SearchKind::maxima, -0.5 * square(offset / breakpoint.scale)});
    }
  }

  /// The number of steps of floor(argument) is unknown, so they are found by a search for zeros.
  void add_integer_crossings(const Expr& argument) {
    add_breakpoint(sin(std::numbers::pi * argument), {BreakpointKind::edge, 0.0, 0.0});
  }

  void add_knots(const ExprNode& node) {
    constexpr std::size_t max_searched_knots = 256;
    const Expr& argument = node.operands[0];
    if (dependence_.is_piecewise_constant(argument) || depends_on_inner_variable(argument)) return;
    const std::span<const double> knots = node.spline->edges();
    const bool is_smooth = node.order == 1;
    if (const std::optional<LinearForm> linear_form = dependence_.find_linear_form(argument)) {
      const Expr& motion =
          displacement_cache_.try_emplace(&argument.node(), linear_form->solve(0.0)).first->second;
      const BreakpointKind breakpoint_kind =
          is_smooth || has_stopped_gradient(argument) ? BreakpointKind::join : BreakpointKind::edge;
      for (const double knot : knots)
        result_.list.push_back({breakpoint_kind, linear_form->solve(knot), 0.0, motion});
    } else if (is_smooth || knots.size() > max_searched_knots) {
      result_.complete = false;
    } else {
      for (const double knot : knots) add_breakpoint(argument, {BreakpointKind::edge, knot, 0.0});
    }
  }

  Expr variable_;
  DependenceAnalysis dependence_;
  std::vector<DependenceAnalysis> inner_variables_;
  std::vector<Expr> temporaries_;
  std::unordered_map<const ExprNode*, Expr>
      displacement_cache_;  // keyed by the argument of a spline
  BreakpointSet result_;
};

}  // namespace

BreakpointSet analyze_breakpoints(const Expr& expr, const Expr& variable) {
  return BreakpointCollector(variable).collect_breakpoints(expr);
}

BreakpointSet find_breakpoints(const Expr& expr, const Expr& variable, const Expr& lower,
                               const Expr& upper) {
  constexpr int results_per_search = 8;
  BreakpointSet result = analyze_breakpoints(expr, variable);
  for (const auto& [kind, function] : result.searches) {
    const Expr search = make_search(kind, function, variable, lower, upper);
    for (int index = 0; index < results_per_search; ++index) {
      result.list.push_back(
          {kind == SearchKind::zeros ? BreakpointKind::branch : BreakpointKind::peak,
           get_search_position(search, index), get_search_scale(search, index)});
    }
  }
  result.searches.clear();
  return result;
}

BreakpointSet find_breakpoints(const Expr& expr, const Observable& x) {
  return find_breakpoints(expr, x, x.lower(), x.upper());
}

std::vector<Breakpoint> find_main_breakpoints(const Expr& expr, const Expr& variable,
                                              const Expr& lower, const Expr& upper) {
  constexpr std::ptrdiff_t max_sharp_count = 20;
  std::vector<Breakpoint> breakpoints = find_breakpoints(expr, variable, lower, upper).list;
  const auto stride =
      std::ranges::count_if(breakpoints, is_sharp, &Breakpoint::breakpoint_kind) / max_sharp_count +
      1;
  std::ptrdiff_t sharp_index = 0;
  std::erase_if(breakpoints, [&](const Breakpoint& breakpoint) {
    return is_sharp(breakpoint.breakpoint_kind) && sharp_index++ % stride != 0;
  });
  return breakpoints;
}

}  // namespace femtobarn::graph
