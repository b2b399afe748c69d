#include "graph/expression/breakpoint_detection.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/peak_condition.hpp"
#include "graph/expression/variation.hpp"

namespace femtobarn::graph {
namespace {

// At each zero, panels shrink to this fraction of the range. A search finds any narrower peak.
constexpr double min_scale_fraction = 1e-6;
constexpr std::size_t max_linear_subexpressions = 10'000;
constexpr int max_searches = 200;

/// Returns the subexpression whose zeros are those of `expr`, without factors and magnitudes.
Expr find_vanishing_part(const Expr& expr) {
  const ExprNode& node = expr.node();
  const std::vector<Expr>& operands = node.operands;
  if (node.op == Op::multiply && operands[0].node().is_varying != operands[1].node().is_varying)
    return find_vanishing_part(operands[operands[0].node().is_varying ? 0 : 1]);
  const bool is_magnitude = node.op == Op::select && operands[1].node().op == Op::negate &&
                            &operands[1].node().operands[0].node() == &operands[2].node();
  return is_magnitude ? find_vanishing_part(operands[2]) : expr;
}

/// Whether `expr` is `value` at x = `position`, for all values of its other variables.
bool has_value_at(const Expr& expr, const Observable& x, double position, double value) {
  constexpr double tolerance = 1e-14;
  const auto [lower, upper] = analyze_variation(substitute(expr, x, position)).bounds;
  return std::abs(lower - value) < tolerance && std::abs(upper - value) < tolerance;
}

class BreakpointDetector {
 public:
  /// If `condition` is set, peaks are searched only where that scalar is not 0.
  BreakpointDetector(const Expr& formula, const Observable& x, std::optional<Expr> condition)
      : formula_(formula),
        result_(formula),
        condition_(std::move(condition)),
        x_(x),
        dependence_(x),
        min_scale_(min_scale_fraction * (x.upper() - x.lower())) {}

  Expr annotate_formula() && {
    add_linear_subexpressions();
    visit_evaluated_nodes(formula_, [&](const Expr& subexpression) {
      if (!dependence_.is_dependent(subexpression) || subexpression.node().op == Op::integral)
        return false;
      if (subexpression.node().depth <= max_searched_depth)
        add_nonlinear_subexpression(subexpression.node());
      return true;
    });
    return result_;
  }

 private:
  /// The zero of a subexpression that is linear in the observable.
  struct LinearZero {
    const ExprNode* node;
    Expr position;
    Expr scale;
  };

  [[nodiscard]] bool is_peakless() const { return condition_ && is_zero(*condition_); }

  [[nodiscard]] Expr annotate_vague_point(const Expr& value, const Expr& position,
                                          const Expr& scale) const {
    if (is_peakless()) return value;
    return annotate_breakpoint(value, x_, position,
                               condition_ ? where(*condition_, scale, std::nan("")) : scale,
                               BreakpointKind::vague);
  }

  void add_linear_subexpressions() {
    const std::vector<LinearZero> zeros = list_linear_zeros();
    const auto annotate_zero = [&](const Expr& value, const LinearZero& zero) {
      return annotate_vague_point(value, zero.position, zero.scale);
    };
    if (formula_.node().depth + std::ssize(zeros) + max_searches < max_depth / 2) {
      for (const LinearZero& zero : zeros) result_ = annotate_zero(result_, zero);
      return;
    }
    // A chain of annotations at the root would be too deep, so each subexpression gets its own.
    std::unordered_map<const ExprNode*, const LinearZero*> zeros_by_node;
    for (const LinearZero& zero : zeros) zeros_by_node.emplace(zero.node, &zero);
    result_ = rewrite_nodes(formula_, [&](const Expr& subexpression) -> std::optional<Expr> {
      const auto iterator = zeros_by_node.find(&subexpression.node());
      if (iterator == zeros_by_node.end()) return {};
      return annotate_zero(subexpression, *iterator->second);
    });
  }

  std::vector<LinearZero> list_linear_zeros() {
    std::vector<LinearZero> zeros;
    bool has_origin = false;
    std::vector<Expr> peaking_functions;
    visit_evaluated_nodes(formula_, [&](const Expr& subexpression) {
      if (dependence_.is_piecewise_constant(subexpression)) return false;
      const ExprNode& node = subexpression.node();
      if (!node.operands.empty() && !is_peak_free(node.op))
        peaking_functions.push_back(subexpression);
      return is_peak_free(node.op);
    });
    peaking_part_ = analyze_variation(formula_).degree == Variation::peaking_degree
                        ? formula_
                        : sum_expressions(peaking_functions);
    visit_evaluated_nodes(peaking_part_, [&](const Expr& subexpression) {
      const ExprNode& node = subexpression.node();
      if (dependence_.is_piecewise_constant(subexpression) || node.op == Op::integral) return false;
      const std::optional<LinearForm> linear_form = dependence_.find_linear_form(subexpression);
      if (!linear_form) return true;
      if (is_zero(linear_form->offset) && std::exchange(has_origin, true)) return false;
      if (zeros.size() == max_linear_subexpressions) {
        throw_error("the formula has more than ", max_linear_subexpressions,
                    " parts that are linear in '", x_.name(), "', which is the limit");
      }
      const Expr scale =
          linear_form->slope.node().is_varying
              ? Expr(min_scale_)
              : smooth_min(min_scale_, smooth_sign(linear_form->slope) / linear_form->slope);
      zeros.push_back({&node, linear_form->solve(0.0), scale});
      return false;
    });
    return zeros;
  }

  void add_search(const Expr& argument, BreakpointKind breakpoint_kind) {
    if ((is_peakless() && breakpoint_kind != BreakpointKind::branch) ||
        ++search_count_ > max_searches)
      return;
    const bool is_conditional = condition_ && breakpoint_kind == BreakpointKind::exponent;
    result_ = annotate_breakpoint(
        result_, is_conditional ? make_conditional_search(*condition_, argument) : argument, 0.0,
        1.0, breakpoint_kind);
  }

  /// Adds a search for a function that varies while `argument` is within about 1 of 0.
  void add_transition(const Expr& argument) {
    if (!dependence_.find_linear_form(argument) && transitions_.insert(&argument.node()).second)
      add_search(argument, BreakpointKind::peak);
  }

  void add_nonlinear_subexpression(const ExprNode& node) {
    if (node.operands.empty()) return;
    const Expr& argument = node.operands[0];
    switch (node.op) {
      case Op::exp:
      case Op::expm1:
        if (!dependence_.find_linear_form(argument)) add_search(argument, BreakpointKind::exponent);
        break;
      case Op::erf:
      case Op::erfc:
      case Op::atan:
      case Op::asinh:
        add_transition(argument);
        break;
      case Op::reciprocal:
      case Op::log:
        add_denominator(argument, argument);
        break;
      case Op::log1p:
        add_denominator(argument, 1.0 + argument);
        break;
      case Op::less:
        for (const Expr& side : node.operands) add_radicands(side);
        break;
      case Op::multiply:
        if (&argument.node() == &node.operands[1].node()) add_squared_subexpression(argument);
        break;
      default:
        break;
    }
  }

  /// `denominator` is `subexpression` plus a constant. An exponential term in it makes a sigmoid.
  void add_denominator(const Expr& subexpression, const Expr& denominator) {
    if (dependence_.find_linear_form(subexpression) ||
        dependence_.is_piecewise_constant(subexpression))
      return;
    add_search(-0.5 * log(square(denominator) + 1e-300), BreakpointKind::exponent);
    visit_evaluated_nodes(subexpression, [&](const Expr& inner) {
      const ExprNode& node = inner.node();
      if (!dependence_.is_dependent(inner)) return false;
      if (node.op == Op::exp || node.op == Op::expm1) add_transition(node.operands[0]);
      return true;
    });
  }

  /// A side of a comparison is NaN, and so has an edge, beyond the zeros of its radicands.
  void add_radicands(const Expr& side) {
    visit_evaluated_nodes(side, [&](const Expr& inner) {
      if (!dependence_.is_dependent(inner)) return false;
      if (inner.node().op == Op::sqrt && radicands_.insert(&inner.node()).second)
        add_search(inner.node().operands[0], BreakpointKind::branch);
      return true;
    });
  }

  /// Unlike the result of a search, the zeros of a subexpression such as x^2 - mass^2 have
  /// derivatives, which a convolution needs for a narrow resonance.
  void add_squared_subexpression(const Expr& base) {
    if (dependence_.get_degree(base) != 2 || base.observables().size() != 1) return;
    const std::optional<Parabola> parabola = fit_parabola(base, x_, x_.lower(), x_.upper());
    if (!parabola || base.node().op != Op::add || ++search_count_ > max_searches) return;
    for (const Expr& zero : parabola->zeros)
      result_ = annotate_vague_point(result_, zero, min_scale_);
  }

  Expr formula_;
  Expr result_;
  std::optional<Expr> condition_;
  Expr peaking_part_;  // a member, because `dependence_` refers to its nodes
  Observable x_;
  DependenceAnalysis dependence_;
  double min_scale_;
  int search_count_ = 0;
  std::unordered_set<const ExprNode*> transitions_;
  std::unordered_set<const ExprNode*> radicands_;
};

// Beside a branch point, the quadrature integrates over the square root of the distance from it.
Expr add_branch_points(const Expr& formula, const Observable& x) {
  constexpr int max_branch_points = 32;
  DependenceAnalysis dependence(x);
  std::vector<double> constant_positions;
  int moving_count = 0;
  Expr result = formula;
  const auto add_constant_position = [&](double position) {
    if (position >= x.lower() && position <= x.upper()) constant_positions.push_back(position);
  };
  const auto add_crossings = [&](const Expr& argument, double value) {
    const std::optional<LinearForm> line = dependence.find_linear_form(argument);
    if (!line || argument.observables().size() > 1) {
      for (const double end : {x.lower(), x.upper()}) {
        if (has_value_at(argument, x, end, value)) add_constant_position(end);
      }
    } else if (const Expr position = line->solve(value); is_constant(position)) {
      add_constant_position(position.value());
    } else if (++moving_count <= max_branch_points) {
      result = annotate_breakpoint(result, argument, value, 0.0, BreakpointKind::branch);
    }
  };
  visit_evaluated_nodes(formula, [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    if (!dependence.is_dependent(subexpression) || node.op == Op::integral) return false;
    if (node.depth > max_searched_depth) return true;
    if (node.op == Op::sqrt) add_crossings(find_vanishing_part(node.operands[0]), 0);
    if (node.op == Op::asin || node.op == Op::acos) {
      for (const double value : {-1.0, 1.0}) add_crossings(node.operands[0], value);
    }
    return true;
  });
  std::ranges::sort(constant_positions);
  constant_positions.erase(std::ranges::unique(constant_positions).begin(),
                           constant_positions.end());
  constant_positions.resize(std::min<std::size_t>(constant_positions.size(), max_branch_points));
  for (const double position : constant_positions)
    result = annotate_breakpoint(result, x, position, 0.0, BreakpointKind::branch);
  return result;
}

}  // namespace

Expr add_detected_breakpoints(const Expr& formula, const Observable& x) {
  return add_branch_points(BreakpointDetector(formula, x, {}).annotate_formula(), x);
}

// The panels and the searches around possible peaks multiply in nested integrals.
Expr add_detected_breakpoints(const Expr& formula, const std::vector<Observable>& observables) {
  if (observables.size() == 1) return add_detected_breakpoints(formula, observables[0]);
  std::optional<Expr> condition = Expr(0.0);
  if (analyze_variation(formula).may_have_narrow_peak) condition = make_peak_condition(formula);
  if (condition && is_constant(*condition) && !is_zero(*condition)) condition.reset();
  Expr result = formula;
  for (const Observable& x : observables) {
    result = add_branch_points(BreakpointDetector(result, x, condition).annotate_formula(), x);
  }
  return result;
}

Expr copy_annotation(const Expr& value, const Expr& annotation) {
  ExprNode node = annotation.node();
  node.operands[0] = value;
  return make_expr(std::move(node));
}

}  // namespace femtobarn::graph
