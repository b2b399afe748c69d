// Shapes with an edge, a threshold or an end point.

#include <numbers>

#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {
namespace {

Curve make_uniform(const Observable& x, const Expr* lower_edge, const Expr* upper_edge) {
  if (lower_edge == nullptr && upper_edge == nullptr)
    return {1.0, [](const Expr& a, const Expr& b) { return b - a; }};
  const Expr lower = lower_edge ? *lower_edge : x.lower();
  const Expr upper = upper_edge ? *upper_edge : x.upper();
  return {.value = annotate_breakpoint(where(x < lower, 0.0, ~(x > upper)), x,
                                       0.5 * (lower + upper), upper - lower),
          .integral =
              [=](const Expr& a, const Expr& b) {
                return smooth_max(select_min(b, upper) - select_max(a, lower), 0.0);
              },
          .support_lower_bound = unbounded_support,
          .checks = {{"lower", lower}, {"upper - lower", upper - lower, ArgumentSign::positive}}};
}

Curve make_step(const Observable& x, const Expr& edge) {
  return {~(x < edge),
          [=](const Expr& a, const Expr& b) { return smooth_max(b - select_max(a, edge), 0.0); }};
}

Curve make_argus(const Observable& x, const Expr& m0, const Expr& c, const Expr& power) {
  const Expr is_inside = x < m0;
  const Expr u = where(is_inside, (m0 - x) * (m0 + x) / square(m0), 1.0);
  const Expr value = where(is_inside, x * exp(power * log(u) + c * u), 0.0);
  // In s = u^(1/4), neither the integrand nor its derivative with respect to the power is singular
  // at the end point.
  const auto integral = [=](const Expr& a, const Expr& b) {
    const auto transform_limit = [&](const Expr& point) {
      const Expr clamped = smooth_max(point, 0.0);
      return sqrt(sqrt(smooth_max((m0 - clamped) * (m0 + clamped), 0.0)) / m0);
    };
    const Expr s = make_bound_variable();
    const Expr integrand = exp((4.0 * power + 3.0) * log(s) + c * pow(s, 4));
    const Expr annotated_integrand =
        annotate_breakpoint(integrand, s, 0.0, 0.5 * pow(square(c) + 1.0, -0.125));
    return 2.0 * square(m0) *
           integrate(annotated_integrand, s, transform_limit(b), transform_limit(a));
  };
  return {.value = annotate_breakpoint(where(x > 0.0, value, 0.0), x, m0,
                                       m0 / sqrt(4.0 * square(c) + 1.0)),
          .integral = integral,
          .support_lower_bound = 0.0,
          .has_unknown_mode = true,
          .checks = {{"m0", m0, ArgumentSign::positive},
                     {"c", c},
                     {"power + 1", power + 1.0, ArgumentSign::positive}}};
}

Curve make_dst_d0_background(const Observable& x, const Expr& threshold, const Expr& c,
                             const Expr& a, const Expr& b) {
  const Expr is_inside = x > threshold;
  const Expr excess = where(is_inside, x - threshold, 0.0);
  const Expr value =
      b * excess / threshold - expm1(-excess / c) * exp(a * log1p(excess / threshold));
  return {annotate_breakpoint(smooth_max(value, 0.0), x, threshold, c)};
}

Curve make_trigger_threshold(const Observable& x, const Expr& threshold, const Expr& width,
                             const Expr& floor) {
  const Expr t = (x - threshold) / width;
  // The test t < 0 would count the width among the parameters that move the kink.
  const Expr is_before_threshold = where(smooth_less(0.0, width), (x < threshold), (x > threshold));
  const Expr rise = where(is_before_threshold, 0.0,
                          where(smooth_less(t, 1.0), sin(std::numbers::pi / 2 * t), 1.0));
  return {.value = floor + (1.0 - floor) * rise, .sign_guards = {floor}};
}

}  // namespace

void add_edge_kinds(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(
      define_curve("Uniform", make_uniform, {{"x", observable}, {"lower", edge}, {"upper", edge}}));
  table.push_back(define_curve("Step", make_step, {{"x", observable}, {"edge", edge}}));
  table.push_back(
      define_curve("Argus", make_argus,
                   {{"x", observable}, {"m0", edge, positive}, {"c", slope}, {"power", tail}}));
  table.push_back(define_curve("DstD0Background", make_dst_d0_background,
                               {{"x", observable},
                                {"threshold", edge, positive},
                                {"c", width, positive},
                                {"a", coefficient},
                                {"b", coefficient}}));
  table.push_back(define_curve(
      "TriggerThreshold", make_trigger_threshold,
      {{"x", observable}, {"threshold", edge}, {"width", width, non_zero}, {"floor", fraction}}));
}

Step::Step(const Observable& x, const Expr& edge)
    : Shape(make_shape_from_list("Step", {x, edge})) {}

Argus::Argus(const Observable& x, const Expr& m0, const Expr& c, const Expr& power)
    : Shape(make_shape_from_list("Argus", {x, m0, c, power})) {}

DstD0Background::DstD0Background(const Observable& x, const Expr& threshold, const Expr& c,
                                 const Expr& a, const Expr& b)
    : Shape(make_shape_from_list("DstD0Background", {x, threshold, c, a, b})) {}

TriggerThreshold::TriggerThreshold(const Observable& x, const Expr& threshold, const Expr& width,
                                   const Expr& floor)
    : Shape(make_shape_from_list("TriggerThreshold", {x, threshold, width, floor})) {}

Uniform::Uniform(const Observable& x) : Shape(make_shape("Uniform", {{"x", x}})) {}

Uniform::Uniform(const Observable& x, const Expr& lower, const Expr& upper)
    : Shape(make_shape_from_list("Uniform", {x, lower, upper})) {}

}  // namespace femtobarn::stats
