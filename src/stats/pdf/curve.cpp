#include "stats/pdf/curve.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/expression/analysis.hpp"
#include "graph/expression/breakpoint_detection.hpp"
#include "graph/expression/breakpoint_projection.hpp"
#include "graph/expression/exponents.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {
namespace {

/// Returns whether `expr` is one observable times factors that contain no observable.
bool is_multiple_of_observable(const Expr& expr) {
  const ExprNode& node = expr.node();
  if (node.op != Op::multiply) return node.op == Op::observable;
  const bool is_first_varying = node.operands[0].node().is_varying;
  return is_first_varying != node.operands[1].node().is_varying &&
         is_multiple_of_observable(node.operands[is_first_varying ? 0 : 1]);
}

std::vector<ArgumentCheck> list_curve_checks(const ShapeNode& node, const Curve& curve) {
  return curve.checks.empty() ? list_declared_checks(node) : curve.checks;
}

/// Returns whether an argument depends on the shape's observable, such as a width that grows with
/// it. The closed-form integral and the support of the curve do not hold then.
bool has_varying_argument(const std::vector<ArgumentCheck>& checks, const Observable& x) {
  return std::ranges::any_of(
      checks, [&](const ArgumentCheck& check) { return depends_on(check.value, x); });
}

void initialize_curve(ShapeNode& node, const detail::CurveBuilder& build_curve, bool uses_extent) {
  const Observable x = std::get<Observable>(node.arguments[0].value);
  const auto curve = std::make_shared<const Curve>(build_curve(node, Region()[x]));
  const std::vector<ArgumentCheck> checks = list_curve_checks(node, *curve);
  apply_argument_checks(node, checks);
  std::vector<Expr> expressions;
  std::vector<Expr> widths;
  for (const auto& [name, value, sign] : checks) {
    expressions.push_back(value);
    if (sign == ArgumentSign::positive && is_multiple_of_observable(value)) widths.push_back(value);
  }
  node.observables = {x};
  node.sign_guards = curve->sign_guards;
  if (!has_varying_argument(checks, x)) node.support_lower_bound = curve->support_lower_bound;
  if (!uses_extent) node.cached_curve = curve;
  collect_dependencies(node, expressions, {}, widths);
}

Density build_curve_density(const ShapeNode& node, Curve curve, const Region& region) {
  const Observable& x = node.observables[0];
  if (has_varying_argument(list_curve_checks(node, curve), x)) {
    const Expr value = multiply_by_exp(curve.value, curve.log_scale);
    return make_scaled_density(add_detected_breakpoints(value, x), {x}, region);
  }
  if (curve.has_unknown_mode) {
    const ScaledValue scaled = find_log_scale(curve.value, {x}, region);
    curve.value = scaled.value;
    curve = divide_by_exp(std::move(curve), scaled.log_scale);
  } else {
    curve = scale_at_modes(std::move(curve), x, region[x]);
  }
  Density density = make_numerical_density(curve.value, {x});
  density.log_scale = curve.log_scale;
  if (!curve.integral) return density;
  density.integral = [x, value = curve.value, integral = curve.integral](const Box& box) {
    const BoxSide* side = find_side(box, x);
    if (side == nullptr) return value;
    return add_projected_breakpoints(integral(side->lower, side->upper), value, x, side->lower,
                                     side->upper);
  };
  return density;
}

}  // namespace

std::vector<ArgumentCheck> list_declared_checks(const ShapeNode& node) {
  std::vector<ArgumentCheck> checks;
  for (std::size_t index = 0; const ArgumentSpec& spec : node.definition->kind.arguments) {
    const ArgumentValue& value = node.arguments[index++].value;
    if (const auto* expr = std::get_if<Expr>(&value)) {
      checks.push_back({spec.name, *expr, spec.sign});
    } else if (const auto* list = std::get_if<std::vector<Expr>>(&value)) {
      // The name of a list is a plural, and a message refers to one element.
      const std::string_view singular = spec.name.substr(0, spec.name.size() - 1);
      for (const Expr& element : *list) checks.push_back({singular, element, spec.sign});
    }
  }
  return checks;
}

Expr integrate_gaussian(const Expr& lower, const Expr& upper) {
  const Expr side = smooth_sign(lower + upper);
  const Expr scale = side * (std::numbers::sqrt2 / 2);
  return std::sqrt(std::numbers::pi / 2) * side * (erfc(scale * lower) - erfc(scale * upper));
}

KindDefinition detail::define_curve(ShapeKind kind, const CurveBuilder& build_curve,
                                    bool uses_extent) {
  const auto initialize = [=](ShapeNode& node) {
    initialize_curve(node, build_curve, uses_extent);
  };
  const auto build = [=](const ShapeNode& node, const Region& region) {
    return build_curve_density(
        node, uses_extent ? build_curve(node, region[node.observables[0]]) : *node.cached_curve,
        region);
  };
  return {std::move(kind), initialize, build};
}

}  // namespace femtobarn::stats
