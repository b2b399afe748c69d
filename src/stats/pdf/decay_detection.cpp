#include "stats/pdf/decay_detection.hpp"

#include <algorithm>
#include <cmath>

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/dependence.hpp"

namespace femtobarn::stats {
namespace {

/// Returns the lowest degree in `x` of an exponent of `value`, outside its denominators; or 0 if it
/// has none.
int find_lowest_exponent_degree(const Expr& value, const Observable& x) {
  DependenceAnalysis dependence(x);
  int min_degree = 0;
  visit_evaluated_nodes(value, [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    if (!dependence.is_dependent(subexpression)) return false;
    if (node.op == Op::exp) {
      const int degree = dependence.get_degree(node.operands[0]);
      min_degree = min_degree == 0 ? degree : std::min(min_degree, degree);
    }
    return node.op != Op::reciprocal || node.operands[0].node().op == Op::exp;
  });
  return min_degree;
}

/// Returns the median of `function` on `window`. Unlike the mean, the median ignores a prompt peak
/// or an oscillation's zeros.
double compute_median(CompiledFunction& function, Interval window) {
  constexpr int point_count = 33;
  std::vector<double> points(point_count);
  for (int k = 0; k < point_count; ++k)
    points[k] = std::lerp(window.lower, window.upper, (k + 0.5) / point_count);
  const Array<double> values = std::move(function(std::array{Column(points)}, host)[0]);
  for (int k = 0; k < point_count; ++k) points[k] = values[k] > 0 ? values[k] : 0;
  std::ranges::sort(points);
  return points[point_count / 2];
}

}  // namespace

Expr substitute_upper_limits(Expr expr, const std::vector<Observable>& conditions) {
  for (const Observable& condition : conditions)
    expr = substitute(expr, condition, condition.upper());
  return expr;
}

bool may_be_decay(const Shape& shape, const Observable& x, double width) {
  std::vector<Observable> others = list_all_observables(shape);
  std::erase_if(others, [&](const Observable& other) { return other.name() == x.name(); });
  const Region region = Region().with_interval(x, {-width, width}, {0, width});
  const Expr value = substitute_upper_limits(build_density(shape, region).value, others);
  const int degree = find_lowest_exponent_degree(value, x);
  if (degree == 0) return false;
  if (shape.kind() == "Exponential") return true;
  CompiledFunction function({.rows = {value}, .columns = {x}}, shape.parameters(), {},
                            Device().instruction_set());
  const double median_below_zero = compute_median(function, {-0.25 * width, 0});
  const double median_far_below = compute_median(function, {-width, -0.75 * width});
  return median_below_zero > 0 &&
         median_far_below > (degree == 1 ? 0.5 : 1.001) * median_below_zero;
}

}  // namespace femtobarn::stats
