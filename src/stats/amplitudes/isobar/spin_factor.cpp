#include "stats/amplitudes/isobar/spin_factor.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/model/kinematics.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns Zemach's factor divided by (-1/2)^L: a polynomial z^L + ... in z = 4 p q cos(theta) and
/// in (p q)^2, which is a multiple of (p q)^L P_L(cos(theta)).
Expr make_monic_zemach_factor(int spin, const Expr& z, const Expr& squared_momenta) {
  Expr previous = 1.0;
  Expr current = z;
  for (int n = 1; n < spin; ++n) {
    const Expr weighted = 16.0 * n * n / (4 * n * n - 1) * squared_momenta;
    previous = std::exchange(current, z * current - (n == 1 ? weighted : weighted * previous));
  }
  return current;
}

/// Returns the relativistic correction of the covariant form, for the Lorentz factor `gamma` of the
/// pair in the parent's rest frame.
Expr make_covariant_correction(const LineContext& context, const Expr& gamma) {
  switch (context.spin) {
    case 1:
      return gamma;
    case 2:
      return square(gamma) + 0.5;
    case 3:
      return gamma * (square(gamma) + 1.5);
    case 4:
      return make_polynomial(square(gamma), std::array{3.0 / 35, 24.0 / 35, 8.0 / 35});
    default:
      throw_error(context.owner, ": `spin` is ", context.spin,
                  ", but the covariant spin factor is defined only up to spin 4");
  }
}

}  // namespace

SpinFactor make_spin_factor(const DalitzPlot& plot, Pair pair, std::string_view form,
                            const LineContext& context, const Expr& parent_radius,
                            const std::optional<Expr>& pole_mass) {
  const int spin = context.spin;
  if (spin == 0) return {};
  const double parent_mass = plot.parent_mass();
  const double bachelor_mass = plot.get_mass(pair.get_bachelor());
  const Expr& s = context.s;
  const Expr q2 = make_squared_momentum(s, context.mass_a, context.mass_b);
  const Expr p2 = make_squared_momentum(s, parent_mass, bachelor_mass);

  // Both orders of a pair use the ascending one, so that they share their expressions.
  const bool is_reversed = pair.first > pair.second;
  const Pair ascending = is_reversed ? Pair{pair.second, pair.first} : pair;
  SpinFactor factor{
      std::pow((is_reversed ? 1 : -1) * (form == "goofit" ? 1 : 0.5), spin),
      make_monic_zemach_factor(spin, make_helicity_product(plot, ascending), p2 * q2)};

  const bool is_in_parent_frame = form == "zemach_parent_frame" || form == "covariant";
  if (is_in_parent_frame) {
    factor.scale = factor.scale / std::pow(parent_mass, spin);
    factor.shape = factor.shape * pow(sqrt(s), spin);
  }
  if (form == "covariant") {
    const Expr gamma = (s + (parent_mass * parent_mass - bachelor_mass * bachelor_mass)) /
                       (2 * parent_mass * sqrt(s));
    factor.shape = factor.shape * make_covariant_correction(context, gamma);
  }
  if (!pole_mass) {
    if (form == "legendre") {
      const Expr momenta = make_clamped_root(p2 * q2);
      factor.shape = factor.shape / pow(where(momenta, momenta, 1.0), spin);
    }
    return factor;
  }

  const auto make_barrier_momentum = [&](const Expr& squared_mass) {  // p^2 or p*^2
    return is_in_parent_frame ? 0.25 / (parent_mass * parent_mass) *
                                    make_kallen(squared_mass, parent_mass, bachelor_mass)
                              : make_squared_momentum(squared_mass, parent_mass, bachelor_mass);
  };
  const Expr pole_q2 = make_squared_pole_momentum(*pole_mass, context);
  const Expr pole_p2 =
      make_barrier_momentum(square(make_reference_mass(*pole_mass, context.mass_range)));
  if (form == "legendre") factor.scale = factor.scale / pow(sqrt(pole_q2 * pole_p2), spin);
  const auto apply_barrier = [&](const Expr& radius, const Expr& squared_momentum,
                                 const Expr& at_pole) {
    if (is_zero(radius)) return;
    factor.scale = factor.scale * sqrt(make_barrier_polynomial(spin, square(radius) * at_pole));
    factor.shape =
        factor.shape *
        sqrt(apply_operation(Op::reciprocal,
                             {make_barrier_polynomial(spin, square(radius) * squared_momentum)}));
  };
  apply_barrier(context.radius, q2, pole_q2);
  apply_barrier(parent_radius, make_barrier_momentum(s), pole_p2);
  return factor;
}

}  // namespace femtobarn::amplitudes
