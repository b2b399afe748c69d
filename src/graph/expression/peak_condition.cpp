#include "graph/expression/peak_condition.hpp"

#include <cmath>
#include <unordered_map>

#include "graph/expression/analysis.hpp"
#include "graph/expression/variation.hpp"

namespace femtobarn::graph {
namespace {

/// The values within `radius` of `centre`. Both are functions of the parameters.
struct ValueBall {
  Expr centre;
  Expr radius;
};

Expr get_smooth_magnitude(const Expr& a) { return smooth_sign(a) * a; }

/// Midpoint-radius interval arithmetic over the ranges of the observables. Results are cached by
/// node address, so the expressions must outlive the analysis.
class BallArithmetic {
 public:
  std::optional<ValueBall> enclose_values(const Expr& expr) {
    if (!expr.node().is_varying) return ValueBall{expr, 0.0};
    if (const auto iterator = cache_.find(&expr.node()); iterator != cache_.end())
      return iterator->second;
    std::optional<ValueBall> ball = compute_ball(expr);
    return cache_[&expr.node()] = std::move(ball);
  }

 private:
  std::optional<ValueBall> compute_ball(const Expr& expr) {
    const ExprNode& node = expr.node();
    const bool is_arithmetic =
        node.op == Op::add || node.op == Op::multiply || node.op == Op::negate;
    if (!node.has_parameters || !is_arithmetic) {
      const Interval bounds = analyze_variation(expr).bounds;
      if (std::isfinite(bounds.upper - bounds.lower))
        return ValueBall{0.5 * (bounds.lower + bounds.upper), 0.5 * (bounds.upper - bounds.lower)};
    }
    if (!is_arithmetic && node.op != Op::exp && node.op != Op::sqrt) return {};
    const std::optional<ValueBall> a = enclose_values(node.operands[0]);
    if (!a) return {};
    if (node.op == Op::negate) return ValueBall{-a->centre, a->radius};
    if (!is_arithmetic) {
      const Expr half_maximum = 0.5 * apply_operation(node.op, {a->centre + a->radius});
      return ValueBall{half_maximum, half_maximum};
    }
    const std::optional<ValueBall> b = enclose_values(node.operands[1]);
    if (!b) return {};
    if (node.op == Op::add) return ValueBall{a->centre + b->centre, a->radius + b->radius};
    if (&node.operands[0].node() == &node.operands[1].node()) {
      const Expr highest = square(get_smooth_magnitude(a->centre) + a->radius);
      const Expr lowest = square(smooth_max(get_smooth_magnitude(a->centre) - a->radius, 0.0));
      return ValueBall{0.5 * (highest + lowest), 0.5 * (highest - lowest)};
    }
    return ValueBall{a->centre * b->centre,
                     (get_smooth_magnitude(a->centre) + a->radius) * b->radius +
                         get_smooth_magnitude(b->centre) * a->radius};
  }

  std::unordered_map<const ExprNode*, std::optional<ValueBall>> cache_;
};

}  // namespace

std::optional<Expr> make_peak_condition(const Expr& formula) {
  constexpr std::size_t max_function_count = 32;
  if (analyze_variation(formula).degree == Variation::peaking_degree) return {};
  BallArithmetic arithmetic;
  std::vector<Expr> conditions;
  bool is_bounded = true;
  visit_evaluated_nodes(formula, [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    if (!node.is_varying || !is_bounded) return false;
    // The zeros of a comparison are searched in any case.
    if (node.operands.empty() || is_peak_free(node.op) || node.op == Op::select ||
        node.op == Op::less || node.op == Op::stop_gradient)
      return true;
    const std::optional<ValueBall> argument =
        is_unary(node.op) && node.op != Op::floor && conditions.size() < max_function_count
            ? arithmetic.enclose_values(node.operands[0])
            : std::nullopt;
    is_bounded = argument.has_value();
    if (!argument) return false;
    if (node.op == Op::reciprocal || node.op == Op::log || node.op == Op::log1p) {
      const Expr distance =
          get_smooth_magnitude(argument->centre + (node.op == Op::log1p ? 1.0 : 0.0));
      conditions.push_back(
          smooth_less(Variation::max_argument_ratio * (distance - argument->radius),
                      distance + argument->radius));
    } else {
      conditions.push_back(smooth_less(Variation::max_argument_range, 2.0 * argument->radius));
    }
    return true;
  });
  return is_bounded ? std::optional(sum_expressions(conditions)) : std::nullopt;
}

Expr make_conditional_search(const Expr& condition, const Expr& function) {
  return where(condition, function, std::nan(""));
}

bool is_conditional_search(const Expr& function) {
  const ExprNode& node = function.node();
  return node.op == Op::select && !node.operands[0].node().is_varying &&
         is_constant(node.operands[2]) && std::isnan(node.operands[2].value());
}

}  // namespace femtobarn::graph
