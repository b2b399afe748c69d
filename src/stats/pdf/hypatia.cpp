// The Hypatia distribution (Martínez Santos and Dupertuis, NIM A 764 (2014) 150). Its Bessel
// functions are quadratures, since a fit needs their derivatives with respect to the order.

#include <algorithm>
#include <cmath>

#include "femtobarn/stats/peak_shapes.hpp"
#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {
namespace {

// The range of the table's argument z. Above it, BesselK::factor is constant to 1e-9.
constexpr double min_bessel_argument = 1e-12;
constexpr double max_bessel_argument = 1e9;

/// The modified Bessel function K_nu(z), as exp(exponent) factor up to a constant. The exponent is
/// Debye's, so the factor varies slowly and neither part overflows.
struct BesselK {
  Expr exponent;
  Expr factor;

  [[nodiscard]] Expr divide_by(const BesselK& other) const {
    return exp(exponent - other.exponent) * factor / other.factor;
  }
};

Expr compute_bessel_exponent(const Expr& nu, const Expr& z) {
  const Expr radius = sqrt(square(nu) + square(z));
  return nu * asinh(nu / z) - radius - 0.25 * log1p(square(radius));
}

/// Integrates exp(nu u - z cosh u) over the offset y of u from the maximum.
Expr integrate_bessel_factor(const Expr& nu, const Expr& z) {
  const Expr radius = sqrt(square(nu) + square(z));
  // The coefficients radius + nu and radius - nu, whose product is z^2, without cancellation.
  const Expr right = where(smooth_less(nu, 0.0), square(z) / (radius - nu), radius + nu);
  const Expr left = square(z) / right;
  // At this distance from the maximum, the integrand is below exp(-40).
  const auto find_limit = [&](const Expr& coefficient, const Expr& linear_rate) {
    const Expr distance = log1p((80.0 + sqrt(400.0 * radius)) / coefficient) + 1.0 / (1.0 + radius);
    const Expr linear_distance = (40.0 + linear_rate + sqrt(80.0 * radius)) / linear_rate;
    return stop_gradient(
        where(smooth_less(1.0, linear_rate), smooth_min(distance, linear_distance), distance));
  };
  const Expr y = make_bound_variable();
  const Expr integrand = exp(nu * y - 0.5 * (right * expm1(y) + left * expm1(-y)));
  const Expr scale = sqrt(sqrt(1.0 + square(radius)));
  return scale * integrate(annotate_breakpoint(integrand, y, 0.0, 1.0 / scale), y,
                           -find_limit(left, nu), find_limit(right, -nu));
}

BesselK make_bessel(const Expr& nu, const Expr& z) {
  return {compute_bessel_exponent(nu, z), integrate_bessel_factor(nu, z)};
}

/// Like make_bessel, for an argument that varies from event to event. The factor is a table in
/// ln z, which depends on `nu` alone.
BesselK tabulate_bessel(const Expr& nu, const Expr& z) {
  if (nu.node().is_varying) return make_bessel(nu, z);
  const Expr log_z = make_bound_variable();
  const Expr table = tabulate(integrate_bessel_factor(nu, exp(log_z)), log_z,
                              std::log(min_bessel_argument), std::log(max_bessel_argument), 1e-9);
  return {compute_bessel_exponent(nu, z),
          substitute(table, log_z, log(smooth_min(z, max_bessel_argument)))};
}

/// The symmetric part of the core, as a function of t.
struct HypatiaCore {
  std::function<Expr(const Expr& t)> logarithm;
  std::function<Expr(const Expr& t)> decay_rate;  ///< The negated derivative of the logarithm.
};

HypatiaCore make_power_law_core(const Expr& lambda) {
  return {[=](const Expr& t) { return (lambda - 0.5) * log1p(square(t)); },
          [=](const Expr& t) { return (1.0 - 2.0 * lambda) * t / (1.0 + square(t)); }};
}

HypatiaCore make_hyperbolic_core(const Expr& lambda, const Expr& zeta) {
  const Expr nu = lambda - 0.5;
  // 1 / A^2
  const Expr curvature =
      make_bessel(lambda + 1.0, zeta).divide_by(make_bessel(lambda, zeta)) / zeta;
  return {[=](const Expr& t) {
            const Expr excess = curvature * square(t);
            const BesselK bessel = tabulate_bessel(nu, zeta * sqrt(1.0 + excess));
            return 0.5 * nu * log1p(excess) + log(bessel.factor) +
                   (bessel.exponent - compute_bessel_exponent(nu, zeta));
          },
          [=](const Expr& t) {
            const Expr s = sqrt(1.0 + curvature * square(t));
            return zeta * curvature * t / s *
                   make_bessel(nu - 1.0, zeta * s).divide_by(make_bessel(nu, zeta * s));
          }};
}

/// Returns whether `zeta` is the number 0, or is 0 and has only fixed parameters.
bool is_fixed_at_zero(const Expr& zeta) {
  return !zeta.node().is_varying && std::ranges::all_of(zeta.parameters(), &Parameter::fixed) &&
         zeta.evaluate() == 0;
}

Curve make_hypatia(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& lambda,
                   const Expr& zeta, const Expr& beta, const Expr& alpha_left, const Expr& n_left,
                   const Expr& alpha_right, const Expr& n_right) {
  // The meaning of sigma changes abruptly at zeta = 0, so zeta stays either 0 or positive.
  const bool is_power_law = is_fixed_at_zero(zeta);
  const HypatiaCore core =
      is_power_law ? make_power_law_core(lambda)
                   : make_hyperbolic_core(lambda, smooth_max(zeta, min_bessel_argument));
  const Expr is_zeta_valid = is_power_law ? stop_gradient(zeta) == 0.0 : smooth_less(0.0, zeta);
  const Expr t = (x - mean) * (1.0 / sigma);
  const Expr tilt = beta * sigma + where(is_zeta_valid, 0.0, std::nan(""));
  Expr core_t = t;
  Expr tails = 0.0;
  const auto add_tail = [&](double side, const Expr& alpha, const Expr& n) {
    const Expr is_in_tail = smooth_less(alpha, side * t);
    const Expr slope = (core.decay_rate(alpha) - side * tilt) / n;
    core_t = where(is_in_tail, side * alpha, core_t);
    tails = tails + n * log1p(where(is_in_tail, side * slope * t - slope * alpha, 0.0));
  };
  add_tail(-1, alpha_left, n_left);
  add_tail(1, alpha_right, n_right);
  using enum ArgumentSign;
  const Expr value = exp(core.logarithm(core_t) + tilt * core_t - tails);
  return {
      .value = annotate_breakpoint(value, x, mean, sigma),
      .support_lower_bound = unbounded_support,
      .modes = {mean},
      .checks = {
          {"mean", mean},
          {"sigma", sigma, positive},
          is_power_law ? ArgumentCheck{"-lambda_ at zeta = 0", -lambda, positive}
                       : ArgumentCheck{"lambda_", lambda},
          is_power_law
              ? ArgumentCheck{"condition zeta == 0, which holds if zeta is declared as fixed at 0,",
                              where(is_zeta_valid, 1.0, -1.0), positive}
              : ArgumentCheck{"zeta", zeta, positive},
          {"beta", beta},
          {"alpha_left", alpha_left, positive},
          {"n_left", n_left, positive},
          {"alpha_right", alpha_right, positive},
          {"n_right", n_right, positive}}};
}

}  // namespace

void add_hypatia_kind(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(define_curve("Hypatia", make_hypatia,
                               {{"x", observable},
                                {"mean", location},
                                {"sigma", width, positive},
                                {"lambda_", tail},
                                {"zeta", tail},
                                {"beta", tail},
                                {"alpha_left", tail, positive},
                                {"n_left", tail, positive},
                                {"alpha_right", tail, positive},
                                {"n_right", tail, positive}}));
}

Hypatia::Hypatia(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& lambda,
                 const Expr& zeta, const Expr& beta, const Expr& alpha_left, const Expr& n_left,
                 const Expr& alpha_right, const Expr& n_right)
    : Shape(make_shape_from_list("Hypatia", {x, mean, sigma, lambda, zeta, beta, alpha_left, n_left,
                                             alpha_right, n_right})) {}

}  // namespace femtobarn::stats
