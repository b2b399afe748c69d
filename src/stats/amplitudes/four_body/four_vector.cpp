#include "stats/amplitudes/four_body/four_vector.hpp"

#include "graph/expression/dependence.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::amplitudes {
namespace {

using graph::Expr;

// Many components are exactly 0, and add no operations.

Expr add_components(const Expr& a, const Expr& b) {
  if (is_zero(a)) return b;
  return is_zero(b) ? a : a + b;
}

Expr subtract_components(const Expr& a, const Expr& b) {
  if (is_zero(b)) return a;
  return is_zero(a) ? -b : a - b;
}

Expr multiply_components(const Expr& a, const Expr& b) {
  return is_zero(a) || is_zero(b) ? Expr(0.0) : a * b;
}

Expr compute_spatial_dot(const FourVector& a, const FourVector& b) {
  Expr sum = 0.0;
  for (std::size_t axis = 1; axis < 4; ++axis)
    sum = add_components(sum, multiply_components(a[axis], b[axis]));
  return sum;
}

Expr compute_minor(const FourVector& a, const FourVector& b, std::size_t first,
                   std::size_t second) {
  return subtract_components(multiply_components(a[first], b[second]),
                             multiply_components(a[second], b[first]));
}

/// Returns the cosine of the helicity angle of `child`, whose component along the momentum of
/// `system` is `longitudinal`, and whose transverse part is `transverse`.
Expr compute_helicity_cosine(const FourVector& child, const Expr& longitudinal,
                             const FourVector& transverse, const Expr& system_energy,
                             const Expr& system_momentum, const Expr& system_mass) {
  const Expr boosted = (system_energy * longitudinal - system_momentum * child[0]) / system_mass;
  const Expr cosine = boosted / sqrt(square(boosted) + compute_spatial_dot(transverse, transverse));
  return where(cosine > 1.0, 1.0, where(cosine < -1.0, -1.0, cosine));
}

}  // namespace

FourVector operator+(const FourVector& a, const FourVector& b) {
  FourVector sum;
  for (std::size_t axis = 0; axis < 4; ++axis)
    sum.components[axis] = add_components(a[axis], b[axis]);
  return sum;
}

FourVector operator-(const FourVector& a, const FourVector& b) {
  FourVector difference;
  for (std::size_t axis = 0; axis < 4; ++axis)
    difference.components[axis] = subtract_components(a[axis], b[axis]);
  return difference;
}

FourVector operator*(const Expr& factor, const FourVector& a) {
  FourVector product;
  for (std::size_t axis = 0; axis < 4; ++axis)
    product.components[axis] = multiply_components(factor, a[axis]);
  return product;
}

Expr compute_dot(const FourVector& a, const FourVector& b) {
  return subtract_components(multiply_components(a[0], b[0]), compute_spatial_dot(a, b));
}

Expr contract_epsilon(const FourVector& a, const FourVector& b, const FourVector& c,
                      const FourVector& d) {
  // The odd permutations of Laplace's expansion of the determinant.
  constexpr std::size_t terms[6][4] = {{0, 1, 3, 2}, {0, 2, 1, 3}, {0, 3, 2, 1},
                                       {1, 2, 3, 0}, {1, 3, 0, 2}, {2, 3, 1, 0}};
  Expr sum = 0.0;
  for (const auto& [i, j, k, l] : terms) {
    sum = add_components(sum,
                         multiply_components(compute_minor(a, b, i, j), compute_minor(c, d, k, l)));
  }
  return sum;
}

FourVector project_transverse(const FourVector& vector, const FourVector& system) {
  return vector - compute_dot(vector, system) / compute_dot(system, system) * system;
}

FourVector boost_from_rest_frame(const FourVector& vector, const FourVector& system,
                                 const Expr& mass) {
  const Expr energy =
      add_components(vector[0] * system[0], compute_spatial_dot(vector, system)) / mass;
  FourVector boosted = vector + (vector[0] + energy) / (system[0] + mass) * system;
  boosted.components[0] = energy;
  return boosted;
}

Expr compute_squared_breakup(const Expr& parent, const Expr& first, const Expr& second) {
  const Expr kallen = square(parent - first - second) - 4.0 * first * second;
  return select_max(0.25 * kallen / parent, 0.0);
}

std::array<FourVector, 2> decay_at_rest(const Expr& mass, const Expr& first, const Expr& second,
                                        const Expr& cosine, const Expr& azimuth) {
  const Expr momentum = sqrt(compute_squared_breakup(square(mass), square(first), square(second)));
  const Expr energy = 0.5 * (mass + (square(first) - square(second)) / mass);
  const Expr transverse = multiply_components(momentum, sqrt((1.0 - cosine) * (1.0 + cosine)));
  const FourVector child = {{energy, momentum * cosine,
                             multiply_components(transverse, cos(azimuth)),
                             multiply_components(transverse, sin(azimuth))}};
  return {child, FourVector{{mass}} - child};
}

FourMomenta compute_momenta(const FourBodyMasses& masses, const FourBodyVariables& variables) {
  const auto& [m12, m34, cos12, cos34, phi] = variables;
  const auto [first_pair, second_pair] = decay_at_rest(masses[0], m12, m34, 1.0, 0.0);
  const auto [p1, p2] = decay_at_rest(m12, masses[1], masses[2], cos12, phi);
  const auto [p4, p3] = decay_at_rest(m34, masses[4], masses[3], cos34, 0.0);
  return {boost_from_rest_frame(p1, first_pair, m12), boost_from_rest_frame(p2, first_pair, m12),
          boost_from_rest_frame(p3, second_pair, m34), boost_from_rest_frame(p4, second_pair, m34)};
}

FourBodyVariables compute_variables(const FourMomenta& momenta) {
  const auto& [p1, p2, p3, p4] = momenta;
  const FourVector first_pair = p1 + p2;
  const FourVector second_pair = p3 + p4;
  const Expr m12 = sqrt(compute_dot(first_pair, first_pair));
  const Expr m34 = sqrt(compute_dot(second_pair, second_pair));
  const Expr momentum = sqrt(compute_spatial_dot(first_pair, first_pair));
  const FourVector axis = 1.0 / momentum * first_pair;
  const Expr along1 = compute_spatial_dot(p1, axis);
  const Expr along3 = compute_spatial_dot(p3, axis);
  const FourVector across1 = p1 - along1 * axis;
  const FourVector across3 = p3 - along3 * axis;
  // Particle 4 is opposite to particle 3 across the axis, and the epsilon tensor is negative.
  const Expr sine = contract_epsilon({{1.0}}, axis, across3, across1);
  return {m12, m34, compute_helicity_cosine(p1, along1, across1, first_pair[0], momentum, m12),
          compute_helicity_cosine(p3, -along3, across3, second_pair[0], momentum, m34),
          atan2(sine, -compute_spatial_dot(across3, across1))};
}

Expr compute_squared_mass(const FourMomenta& momenta, unsigned subset) {
  FourVector system;
  for (std::size_t particle = 0; particle < 4; ++particle)
    if (subset >> particle & 1U) system = system + momenta[particle];
  return compute_dot(system, system);
}

}  // namespace femtobarn::amplitudes
