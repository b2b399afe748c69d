#include "stats/pdf/scaling.hpp"

#include <algorithm>

#include "graph/expression/dependence.hpp"
#include "graph/expression/exponents.hpp"

namespace femtobarn::stats {

bool stays_inside(const Expr& position, const Extent& extent) {
  const ExprNode& node = position.node();
  if (node.op != Op::constant && node.op != Op::parameter) return false;
  Interval limits{node.value, node.value};
  if (node.op == Op::parameter) {
    const Variable& parameter = *node.variable;
    limits = parameter.fixed ? Interval{parameter.start, parameter.start}
                             : Interval{parameter.lower, parameter.upper};
    limits = {limits.lower - parameter.offset, limits.upper - parameter.offset};
  }
  return std::ranges::any_of(extent.intervals, [&](Interval interval) {
    return interval.lower <= limits.lower && limits.upper <= interval.upper;
  });
}

Expr clamp_to(const Expr& position, Interval interval) {
  return smooth_min(smooth_max(position, interval.lower), interval.upper);
}

Curve scale_at_modes(Curve curve, const Observable& x, const Extent& extent) {
  const auto is_inside = [&](const Expr& mode) { return stays_inside(mode, extent); };
  if (curve.modes.empty() || std::ranges::any_of(curve.modes, is_inside)) return curve;
  std::vector<Expr> maxima;
  for (const Expr& exponent : find_exponents(curve.value)) {
    for (const Expr& mode : curve.modes) {
      for (const Interval interval : extent.intervals)
        maxima.push_back(substitute(exponent, x, clamp_to(mode, interval)));
    }
  }
  if (maxima.empty()) return curve;
  const Expr log_scale = select_log_scale(maxima);
  return divide_by_exp(std::move(curve), log_scale);
}

Curve divide_by_exp(Curve curve, const Expr& log_scale) {
  if (is_zero(log_scale)) return curve;
  const Expr offset = -log_scale;
  curve.value = multiply_by_exp(curve.value, offset);
  curve.log_scale = curve.log_scale + log_scale;
  if (!curve.integral) return curve;
  // With constant limits the exponentials would be evaluated, and underflow, before being scaled.
  const Expr lower = make_bound_variable();
  const Expr upper = make_bound_variable();
  curve.integral = [=, scaled = multiply_by_exp(curve.integral(lower, upper), offset)](
                       const Expr& a, const Expr& b) {
    return substitute(substitute(scaled, lower, a), upper, b);
  };
  return curve;
}

ScaledValue find_log_scale(Expr value, const std::vector<Observable>& observables,
                           const Region& region, bool allows_conditions) {
  constexpr std::size_t max_nested_searches = 2;
  constexpr std::size_t max_maxima = 128;
  std::vector<Expr> maxima = find_exponents(value);
  if (std::ranges::none_of(maxima, needs_log_scale)) return {value, 0.0};
  std::vector<Observable> exponent_observables;
  collect_variables(maxima, exponent_observables);
  const std::size_t condition_count = std::erase_if(
      exponent_observables, [&](const Observable& x) { return !contains(observables, x); });
  std::size_t maximum_count = maxima.size();
  for (const Observable& x : exponent_observables) maximum_count *= region[x].intervals.size();
  if (exponent_observables.empty() || exponent_observables.size() > max_nested_searches ||
      maximum_count > max_maxima || (condition_count > 0 && !allows_conditions))
    return {value, 0.0};
  for (const Observable& x : exponent_observables) {
    for (const Expr& exponent : std::exchange(maxima, {})) {
      for (const Interval interval : region[x].intervals) {
        const ExponentMaximum maximum =
            find_exponent_maximum(exponent, x, interval.lower, interval.upper);
        const bool is_searched_again =
            &x != &exponent_observables.back() && maximum.position.node().op == Op::search_result;
        maxima.push_back(is_searched_again ? round_exponent_profile(maximum.value) : maximum.value);
        if (exponent_observables.size() == 1)
          value = annotate_breakpoint(value, x, maximum.position, maximum.scale);
      }
    }
  }
  return {value, select_log_scale(maxima)};
}

Density make_scaled_density(const Expr& value, const std::vector<Observable>& observables,
                            const Region& region, bool allows_conditions) {
  const auto [annotated, log_scale] = find_log_scale(value, observables, region, allows_conditions);
  Density result = make_numerical_density(multiply_by_exp(annotated, -log_scale), observables);
  result.log_scale = log_scale;
  return result;
}

Expr restore_scale(const Density& density, const std::vector<Observable>& observables) {
  const bool is_needed = std::ranges::any_of(
      observables, [&](const Observable& x) { return depends_on(density.log_scale, x); });
  return is_needed ? multiply_by_exp(density.value, density.log_scale) : density.value;
}

}  // namespace femtobarn::stats
