#include "graph/reduction/closed_forms.hpp"

#include <numbers>

#include "graph/expression/breakpoint_detection.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/variation.hpp"

namespace femtobarn::graph {
namespace {

/// Limits the recursion into operands, which could otherwise visit shared ones very often.
constexpr int max_matched_depth = 12;

/// The coefficients of x^2 and of x.
struct QuadraticCoefficients {
  Expr curvature;
  Expr slope;
};

/// Whether `expr` is not 0 for any finite values of its variables within their limits.
bool is_never_zero(const Expr& expr, int level = 0) {
  const ExprNode& node = expr.node();
  if (node.op == Op::reciprocal || node.op == Op::exp) return true;
  if ((node.op == Op::multiply || node.op == Op::negate) && level < max_matched_depth) {
    return std::ranges::all_of(node.operands,
                               [&](const Expr& a) { return is_never_zero(a, level + 1); });
  }
  if (node.op == Op::add && level < max_matched_depth) {
    const Interval a = analyze_variation(node.operands[0]).bounds;
    const Interval b = analyze_variation(node.operands[1]).bounds;
    if ((a.lower >= 0 && b.lower >= 0) || (a.upper <= 0 && b.upper <= 0)) {
      return is_never_zero(node.operands[0], level + 1) ||
             is_never_zero(node.operands[1], level + 1);
    }
  }
  const Interval bounds = analyze_variation(expr).bounds;
  return bounds.lower > 0 || bounds.upper < 0;
}

/// Writes an integrand as `factor` * exp(`exponent`) between `lower` and `upper`, and 0 elsewhere.
class ExponentialMatcher {
 public:
  explicit ExponentialMatcher(const IntegrationAxis& axis)
      : lower(axis.lower), upper(axis.upper), dependence_(axis.x) {}

  /// Multiplies the form by `expr`, and returns whether that was possible.
  bool absorb_factor(const Expr& expr, int level = 0) {
    if (!dependence_.is_dependent(expr)) {
      factor = factor * expr;
      return true;
    }
    const ExprNode& node = expr.node();
    const std::vector<Expr>& operands = node.operands;
    if (node.op == Op::breakpoint) {
      const auto is_dependent = [&](const Expr& a) { return dependence_.is_dependent(a); };
      if (std::ranges::none_of(std::span(operands).subspan(1), is_dependent))
        factor = copy_annotation(factor, expr);
      return absorb_factor(operands[0], level);
    }
    if (node.op == Op::exp) {
      exponent = is_zero(exponent) ? operands[0] : exponent + operands[0];
      return true;
    }
    if (level == max_matched_depth) return false;
    if (node.op == Op::less) return narrow_limits(node, true);
    if (node.op == Op::select && is_zero(operands[1]) != is_zero(operands[2])) {
      const bool is_true_branch = is_zero(operands[2]);
      return narrow_limits(operands[0].node(), is_true_branch) &&
             absorb_factor(operands[is_true_branch ? 1 : 2], level + 1);
    }
    return node.op == Op::multiply && absorb_factor(operands[0], level + 1) &&
           absorb_factor(operands[1], level + 1);
  }

  std::optional<QuadraticCoefficients> find_coefficients(const Expr& expr, int level = 0) {
    if (const std::optional<LinearForm> line = dependence_.find_linear_form(expr))
      return QuadraticCoefficients{0.0, line->slope};
    const ExprNode& node = expr.node();
    if (dependence_.get_degree(expr) != 2 || level == max_matched_depth) return {};
    const std::vector<Expr>& operands = node.operands;
    if (node.op == Op::multiply) {
      const std::optional<LinearForm> a = dependence_.find_linear_form(operands[0]);
      const std::optional<LinearForm> b = dependence_.find_linear_form(operands[1]);
      if (a && b) {
        return QuadraticCoefficients{a->slope * b->slope,
                                     a->slope * b->offset + a->offset * b->slope};
      }
      const Expr& factor = operands[a ? 0 : 1];
      const auto other = find_coefficients(operands[a ? 1 : 0], level + 1);
      if (!other) return {};
      return QuadraticCoefficients{factor * other->curvature, factor * other->slope};
    }
    if (node.op != Op::add && node.op != Op::negate) return {};
    const auto first = find_coefficients(operands[0], level + 1);
    if (!first) return {};
    if (node.op == Op::negate) return QuadraticCoefficients{-first->curvature, -first->slope};
    const auto second = find_coefficients(operands[1], level + 1);
    if (!second) return {};
    return QuadraticCoefficients{first->curvature + second->curvature,
                                 first->slope + second->slope};
  }

  Expr factor = 1.0;  ///< It keeps the annotations along other variables.
  Expr exponent = 0.0;
  Expr lower;
  Expr upper;

 private:
  /// Restricts the limits to the side of a linear `comparison` on which it has the value `is_true`.
  bool narrow_limits(const ExprNode& comparison, bool is_true) {
    if (comparison.op != Op::less) return false;
    const std::optional<LinearForm> a = dependence_.find_linear_form(comparison.operands[0]);
    const std::optional<LinearForm> b = dependence_.find_linear_form(comparison.operands[1]);
    if (!a || !b) return false;
    const LinearForm difference{a->slope - b->slope, a->offset - b->offset};
    if (!is_constant(difference.slope) || is_zero(difference.slope)) return false;
    const bool sets_upper = (difference.slope.value() > 0) == is_true;
    // A comparison with NaN is false on the whole range.
    Expr edge = difference.solve(0.0);
    edge = where(smooth_less(-infinity, edge) | smooth_less(edge, infinity), edge,
                 sets_upper == is_true ? lower : upper);
    if (sets_upper) {
      upper = smooth_min(upper, edge);
    } else {
      lower = smooth_max(lower, edge);
    }
    return true;
  }

  DependenceAnalysis dependence_;
};

}  // namespace

std::optional<Expr> integrate_exponential_form(const Expr& integrand, const IntegrationAxis& axis) {
  ExponentialMatcher matcher(axis);
  if (!matcher.absorb_factor(integrand)) return {};
  const Expr& factor = matcher.factor;
  const Expr& exponent = matcher.exponent;
  const std::optional<QuadraticCoefficients> coefficients = matcher.find_coefficients(exponent);
  if (!coefficients) return {};
  const auto& [curvature, slope] = *coefficients;
  const Expr lower = smooth_min(matcher.lower, axis.upper);
  const Expr upper = smooth_max(matcher.upper, lower);
  if (is_zero(exponent)) return factor * (upper - lower);
  if (is_zero(curvature)) {
    // The exponential is taken at the end where it is greatest, so no factor overflows.
    const Expr highest_end = where(smooth_less(slope, 0.0), lower, upper);
    const Expr integral = (upper - lower) * exp(substitute(exponent, axis.x, highest_end)) *
                          exprel(-smooth_sign(slope) * slope * (upper - lower));
    return factor * where(smooth_less(lower, upper), integral, 0.0);
  }
  if (analyze_variation(curvature).bounds.upper > 0 || !is_never_zero(curvature)) return {};
  const Expr vertex = -0.5 * slope / curvature;
  const Expr peak_exponent = substitute(exponent, axis.x, vertex);
  // The difference is taken in the tail that is nearer to the range.
  const Expr scale = smooth_sign(lower + upper - 2.0 * vertex) * sqrt(-curvature);
  return factor * (0.5 / std::numbers::inv_sqrtpi) / scale *
         (scaled_erfc(scale * (lower - vertex), peak_exponent) -
          scaled_erfc(scale * (upper - vertex), peak_exponent));
}

}  // namespace femtobarn::graph
