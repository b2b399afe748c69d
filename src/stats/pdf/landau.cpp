// Landau's distribution has no closed form. Its logarithm is tabulated once, from two of its
// integral representations, to 1e-13.

#include <cmath>
#include <mutex>
#include <numbers>

#include "graph/quadrature/interpolation.hpp"
#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {
namespace {

using std::numbers::pi;

constexpr double landau_table_lower = -7.5;  // of t; the density is about 1e-287 here
// Below this t, the density falls by a factor of e within 1e-12.
constexpr double landau_cutoff = -30;
constexpr double landau_table_upper = 1e15;  // beyond this t, the density is 1 / t^2

/// Integrates `function` over [0, end], on panels whose widths halve towards 0.
template <class Function>
double integrate_graded(const Function& function, double end) {
  constexpr int equal_panel_count = 24;
  constexpr int halving_count = 30;
  const GaussRule& rule = get_gauss_rule();
  double total = 0;
  double upper = end;
  for (int panel = 1; panel < equal_panel_count + halving_count; ++panel) {
    const double lower = panel < equal_panel_count ? upper - end / equal_panel_count : upper / 2;
    for (int i = 0; i < panel_points; ++i) {
      total += (upper - lower) / 2 * rule.weights[i] *
               function((upper + lower + (upper - lower) * rule.nodes[i]) / 2);
    }
    upper = lower;
  }
  return total + upper * function(upper / 2);
}

double compute_log_landau(double x) {
  if (x > 0) {  // Landau's integral, which oscillates for negative x
    const auto integrand = [x](double t) {
      return std::exp(-t * (std::log(t) + x)) * std::sin(pi * t);
    };
    return std::log(integrate_graded(integrand, 45 / (x + 2.5)) / pi);
  }
  // Zolotarev's integral for stable distributions, with its smallest exponent factored out.
  const double min_exponent = std::exp(-x - 1);
  const auto integrand = [=](double angle) {
    const double z = angle / std::sin(angle) * std::exp(-x - angle / std::tan(angle));
    return z * std::exp(min_exponent - z);
  };
  return std::log(integrate_graded(integrand, 2.6) / pi) - min_exponent;
}

/// Returns the logarithm of the density as a function of asinh(t).
std::shared_ptr<const PiecewisePolynomial> get_landau_table() {
  // Unlike the guard of a static, a once_flag does not block a child that was forked meanwhile.
  static std::once_flag is_built;
  static std::shared_ptr<const PiecewisePolynomial> table;
  std::call_once(is_built, [] {
    const std::vector<double> points{
        std::asinh(landau_table_lower), -2.3, -1.8, -1, 0, 1, 2, 3, 5, 8, 14, 24,
        std::asinh(landau_table_upper)};
    table = std::make_shared<const PiecewisePolynomial>(
        interpolate([](double v) { return compute_log_landau(std::sinh(v)); }, points, 1e-12));
  });
  return table;
}

Curve make_landau(const Observable& x, const Expr& location, const Expr& scale) {
  const Expr t = (x - location) / scale;
  // Below the table, the leading terms of the saddle-point expansion are accurate to 1e-10.
  const Expr log_exponent = -1.0 - t;
  const Expr inverse = exp(-log_exponent);
  const Expr expansion = 0.5 * (log_exponent - std::log(2 * pi)) - exp(log_exponent) +
                         inverse * (1.0 / 24 - inverse / 48.0);
  const Expr logarithm = where(smooth_less(landau_table_lower, t),
                               make_spline(get_landau_table(), asinh(t), true), expansion);
  const Expr value = where(smooth_less(landau_cutoff, t), exp(logarithm), 0.0);
  return {.value = annotate_breakpoint(value, x, location, scale),
          .support_lower_bound = unbounded_support,
          .modes = {location}};
}

}  // namespace

void add_landau_kind(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(
      define_curve("Landau", make_landau,
                   {{"x", observable}, {"location", location}, {"scale", width, positive}}));
}

Landau::Landau(const Observable& x, const Expr& location, const Expr& scale)
    : Shape(make_shape_from_list("Landau", {x, location, scale})) {}

}  // namespace femtobarn::stats
