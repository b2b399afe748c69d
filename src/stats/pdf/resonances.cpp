// Breit-Wigner resonances.

#include <numbers>

#include "core/error_message.hpp"
#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {
namespace {

/// Returns atan(b) - atan(a), without cancellation where both are far out on one side.
Expr atan_difference(const Expr& a, const Expr& b) {
  return where(smooth_less(1.0, a * b), atan((b - a) / (1.0 + a * b)), atan(b) - atan(a));
}

Curve make_breit_wigner(const Observable& x, const Expr& mean, const Expr& width) {
  const Expr half_width = 0.5 * width;
  return {annotate_breakpoint(1.0 / (square(x - mean) + square(half_width)), x, mean, half_width),
          [=](const Expr& a, const Expr& b) {
            return atan_difference((a - mean) / half_width, (b - mean) / half_width) / half_width;
          },
          unbounded_support};
}

Expr squared_mass_difference(const Observable& x, const Expr& mass) {
  return square(x) - square(mass);
}

/// The denominator is ((x - p)^2 + q^2) ((x + p)^2 + q^2), which partial fractions integrate.
Curve make_relativistic_breit_wigner(const Observable& x, const Expr& mass, const Expr& width) {
  const Expr value = 1.0 / (square(squared_mass_difference(x, mass)) + square(mass * width));
  const Expr modulus = mass * sqrt(square(mass) + square(width));  // p^2 + q^2
  const Expr p = sqrt(0.5 * (modulus + square(mass)));
  const Expr q = 0.5 * mass * width / p;
  return {annotate_breakpoint(value, x, mass, 0.5 * width),
          [=](const Expr& a, const Expr& b) {
            const auto logarithm = [&](const Expr& m) {
              return log1p(4.0 * m * p / (square(m - p) + square(q)));
            };
            const Expr angles = atan_difference((a - p) / q, (b - p) / q) +
                                atan_difference((a + p) / q, (b + p) / q);
            return ((logarithm(b) - logarithm(a)) / (8.0 * p) + angles / (4.0 * q)) / modulus;
          },
          0.0};
}

Curve make_two_body_breit_wigner(const Observable& x, const Expr& mass, const Expr& width,
                                 double m1, double m2, int spin) {
  if (!(m1 >= 0 && m2 >= 0))
    throw_error("TwoBodyBreitWigner's m1 and m2 are ", m1, " and ", m2,
                "; they must not be negative");
  if (spin < 0 || spin > 8) throw_error("TwoBodyBreitWigner's spin is ", spin, "; give 0 to 8");
  const auto breakup_momentum = [&](const Expr& m) {
    return sqrt((square(m) - (m1 + m2) * (m1 + m2)) * (square(m) - (m1 - m2) * (m1 - m2))) / m;
  };
  const Expr running_width =
      width * pow(breakup_momentum(x) / breakup_momentum(mass), 2.0 * spin + 1) * mass / x;
  const Expr value =
      x * running_width / (square(squared_mass_difference(x, mass)) + square(mass * running_width));
  return {.value = annotate_breakpoint(where(x > m1 + m2, value, 0.0), x, mass, 0.5 * width),
          .support_lower_bound = 0.0,
          .checks = {{"mass - m1 - m2", mass - (m1 + m2), ArgumentSign::positive},
                     {"width", width, ArgumentSign::positive}}};
}

Curve make_voigtian(const Observable& x, const Expr& mean, const Expr& width, const Expr& sigma) {
  const Expr scale = (std::numbers::sqrt2 / 2) / sigma;
  const Expr t = (x - mean) * scale;
  const Expr y = 0.5 * smooth_sign(width * sigma) * width * scale;
  return {.value = annotate_breakpoint(faddeeva(t, y), x, mean,
                                       sqrt(square(sigma) + 0.25 * square(width))),
          .support_lower_bound = unbounded_support};
}

}  // namespace

void add_resonance_kinds(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(
      define_curve("BreitWigner", make_breit_wigner,
                   {{"x", observable}, {"mean", location}, {"width", width, positive}}));
  table.push_back(
      define_curve("RelativisticBreitWigner", make_relativistic_breit_wigner,
                   {{"x", observable}, {"mass", location, positive}, {"width", width, positive}}));
  table.push_back(define_curve("TwoBodyBreitWigner", make_two_body_breit_wigner,
                               {{"x", observable},
                                {"mass", location, positive},
                                {"width", width, positive},
                                {"m1", other},
                                {"m2", other},
                                {"spin", other}}));
  table.push_back(define_curve("Voigtian", make_voigtian,
                               {{"x", observable},
                                {"mean", location},
                                {"width", width, positive},
                                {"sigma", width, positive}}));
}

BreitWigner::BreitWigner(const Observable& x, const Expr& mean, const Expr& width)
    : Shape(make_shape_from_list("BreitWigner", {x, mean, width})) {}

RelativisticBreitWigner::RelativisticBreitWigner(const Observable& x, const Expr& mass,
                                                 const Expr& width)
    : Shape(make_shape_from_list("RelativisticBreitWigner", {x, mass, width})) {}

TwoBodyBreitWigner::TwoBodyBreitWigner(const Observable& x, const Expr& mass, const Expr& width,
                                       double m1, double m2, int spin)
    : Shape(make_shape_from_list("TwoBodyBreitWigner", {x, mass, width, m1, m2, spin})) {}

Voigtian::Voigtian(const Observable& x, const Expr& mean, const Expr& width, const Expr& sigma)
    : Shape(make_shape_from_list("Voigtian", {x, mean, width, sigma})) {}

}  // namespace femtobarn::stats
