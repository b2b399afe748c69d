#include "stats/amplitudes/model/kinematics.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/dependence.hpp"

namespace femtobarn::amplitudes {
namespace {

bool have_equal_masses(const Expr& mass_a, const Expr& mass_b) {
  return &mass_a.node() == &mass_b.node() || is_zero(mass_a - mass_b);
}

/// Returns `distance` where it exceeds `margin`. Below that, the result falls smoothly towards
/// margin / 2.
Expr saturate_distance(const Expr& distance, double margin) {
  const Expr deficit = smooth_min(distance / margin - 1.0, 0.0);
  return where(smooth_less(distance, margin), margin * (1.0 + deficit / (1.0 - 2.0 * deficit)),
               distance);
}

}  // namespace

Expr make_kallen(const Expr& s, const Expr& mass_a, const Expr& mass_b) {
  return (s - square(mass_a + mass_b)) * (s - square(mass_a - mass_b));
}

Expr make_squared_momentum(const Expr& s, const Expr& mass_a, const Expr& mass_b) {
  if (have_equal_masses(mass_a, mass_b)) return 0.25 * (s - 4.0 * square(mass_a));
  return 0.25 * (make_kallen(s, mass_a, mass_b) / s);
}

Expr make_clamped_root(const Expr& value) {
  const Expr is_positive = smooth_less(0.0, value);
  if (value.parameters().empty()) return sqrt(where(is_positive, value, 0.0));
  return where(is_positive, sqrt(where(is_positive, value, 1.0)), 0.0);
}

Expr make_polynomial(const Expr& x, std::span<const double> coefficients) {
  Expr value = coefficients.back();
  for (std::size_t power = coefficients.size() - 1; power-- > 0;) {
    value = is_constant(value) && value.value() == 1 ? x : value * x;
    if (coefficients[power] != 0) value = value + coefficients[power];
  }
  return value;
}

Expr make_barrier_polynomial(int spin, const Expr& z) {
  // The coefficient of z^(L - n) is (L + n)! (2n)! / ((L - n)! n!^2 4^n).
  std::vector<double> coefficients(spin + 1, 1.0);
  for (int n = 1; n <= spin; ++n) {
    coefficients[spin - n] =
        coefficients[spin - n + 1] * (spin + n) * (spin - n + 1) * (2 * n - 1) / (2 * n);
  }
  return make_polynomial(z, coefficients);
}

Expr make_helicity_product(const DalitzPlot& plot, Pair pair) {
  const int bachelor = pair.get_bachelor();
  const auto get_square = [&](int particle) { return std::pow(plot.get_mass(particle), 2); };
  const double mass_term = (std::pow(plot.parent_mass(), 2) - get_square(bachelor)) *
                           (get_square(pair.first) - get_square(pair.second));
  const Expr difference = plot.get_squared_mass({pair.second, bachelor}) -
                          plot.get_squared_mass({pair.first, bachelor});
  return mass_term == 0 ? difference : difference + mass_term / plot.get_squared_mass(pair);
}

Expr make_reference_mass(const Expr& mass, Interval range, bool keeps_pole_above_range) {
  constexpr double relative_margin = 1e-3;
  const double start = evaluate_unblinded(mass, {});
  const double span = range.upper - range.lower;
  if (!(start > range.lower && (keeps_pole_above_range || start < range.upper)))
    return range.lower + 0.5 * span * (1.0 + tanh((mass - range.lower) / span - 0.5));
  if (is_constant(mass)) return mass;
  // A free mass may leave the range during a fit, where a momentum would become imaginary.
  Expr above_threshold =
      range.lower +
      saturate_distance(mass - range.lower, std::min(start - range.lower, relative_margin * span));
  if (keeps_pole_above_range) return above_threshold;
  return range.upper - saturate_distance(range.upper - above_threshold,
                                         std::min(range.upper - start, relative_margin * span));
}

void check_pair(std::string_view owner, Pair pair) {
  const auto is_particle = [](int number) { return number >= 1 && number <= 3; };
  if (!is_particle(pair.first) || !is_particle(pair.second) || pair.first == pair.second) {
    throw_error(owner, ": the pair is (", pair.first, ", ", pair.second,
                "); it must have two different particles from 1 to 3");
  }
}

}  // namespace femtobarn::amplitudes
