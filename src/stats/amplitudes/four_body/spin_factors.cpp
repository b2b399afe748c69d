#include "stats/amplitudes/four_body/spin_factors.hpp"

#include "core/error_message.hpp"

namespace femtobarn::amplitudes {
namespace {

using graph::Expr;
using Kind = FourBodySpinKind;

constexpr std::array<FourBodySpinFactor, 12> four_body_spin_factors = {{
    {"SS", Kind::two_scalars, 0, 0, 0},
    {"VS", Kind::vector_scalar, 1, 1, 0},
    {"VV_S", Kind::two_vectors_s_wave, 0, 1, 1},
    {"VV_P", Kind::two_vectors_p_wave, 1, 1, 1},
    {"VV_D", Kind::two_vectors_d_wave, 2, 1, 1},
    {"P_to_SP", Kind::pseudoscalar_to_scalar, 0, 0, 0},
    {"P_to_VP", Kind::pseudoscalar_to_vector, 0, 1, 1},
    {"A_to_SP", Kind::axial_to_scalar, 1, 1, 0},
    {"A_to_VP_S", Kind::axial_to_vector_s_wave, 1, 0, 1},
    {"A_to_VP_D", Kind::axial_to_vector_d_wave, 1, 2, 1},
    {"V_to_VP", Kind::vector_to_vector, 1, 1, 1},
    {"T_to_VP", Kind::tensor_to_vector, 2, 2, 1},
}};

/// Returns t(a, b), the part of a - b that is orthogonal to a + b.
FourVector make_orbital_vector(const FourVector& a, const FourVector& b) {
  return project_transverse(a - b, a + b);
}

/// Returns left . t2(a, b) . right, where t2 = t t - t^2 G / 3 and G projects out a + b.
Expr contract_orbital_tensor(const FourVector& left, const FourVector& a, const FourVector& b,
                             const FourVector& right) {
  const FourVector t = make_orbital_vector(a, b);
  return compute_dot(left, t) * compute_dot(t, right) -
         compute_dot(t, t) / 3.0 * compute_dot(left, project_transverse(right, a + b));
}

/// Returns the decay amplitude of the three-body resonance of a cascade. The polarisation of a
/// vector is `u`, and that of a tensor is the symmetrised product of `u` and `v`.
Expr contract_cascade_decay(Kind kind, const FourMomenta& momenta, const FourVector& u,
                            const FourVector& v) {
  const auto& [a, b, c, d] = momenta;
  const FourVector pair = c + d;
  const FourVector system = pair + b;
  const FourVector outer = make_orbital_vector(pair, b);
  const FourVector inner = make_orbital_vector(c, d);
  switch (kind) {
    case Kind::pseudoscalar_to_vector:
      return compute_dot(outer, inner);
    case Kind::axial_to_scalar:
      return compute_dot(u, outer);
    case Kind::axial_to_vector_s_wave:
      return compute_dot(u, project_transverse(inner, system));
    case Kind::axial_to_vector_d_wave:
      return contract_orbital_tensor(u, pair, b, inner);
    case Kind::vector_to_vector:
      return contract_epsilon(system, outer, inner, u);
    case Kind::tensor_to_vector:
      return 0.5 * (contract_epsilon(outer, system, inner, u) * compute_dot(outer, v) +
                    contract_epsilon(outer, system, inner, v) * compute_dot(outer, u));
    default:
      return 1.0;
  }
}

}  // namespace

Expr FourBodySpinFactor::build(const FourMomenta& momenta) const {
  const auto& [a, b, c, d] = momenta;
  if (is_cascade()) {
    const FourVector parent = (c + d) + b + a;
    const FourVector orbit = make_orbital_vector((c + d) + b, a);
    Expr product = contract_cascade_decay(kind, momenta, orbit, orbit);
    if (parent_l < 2) return product;
    // The decay tensor is traceless, so only the parent's momentum remains of the projector in t2.
    return product + compute_dot(orbit, orbit) / (3.0 * compute_dot(parent, parent)) *
                         contract_cascade_decay(kind, momenta, parent, parent);
  }
  const FourVector first = make_orbital_vector(a, b);
  const FourVector second = make_orbital_vector(c, d);
  const FourVector orbit = make_orbital_vector(a + b, c + d);
  switch (kind) {
    case Kind::vector_scalar:
      return compute_dot(orbit, first);
    case Kind::two_vectors_s_wave:
      return compute_dot(first, second);
    case Kind::two_vectors_p_wave:
      return contract_epsilon((a + b) + (c + d), orbit, first, second);
    case Kind::two_vectors_d_wave:
      return contract_orbital_tensor(first, a + b, c + d, second);
    default:
      return 1.0;
  }
}

std::vector<Expr> FourBodySpinFactor::build_decay_components(const FourMomenta& momenta) const {
  const std::array<FourVector, 3> axes = {
      {{{0.0, 1.0, 0.0, 0.0}}, {{0.0, 0.0, 1.0, 0.0}}, {{0.0, 0.0, 0.0, 1.0}}}};
  const int component_count = parent_l == 0 ? 1 : parent_l == 1 ? 3 : 9;
  std::vector<Expr> components(component_count);
  for (int index = 0; index < component_count; ++index)
    components[index] = contract_cascade_decay(kind, momenta, axes[index % 3], axes[index / 3]);
  return components;
}

const FourBodySpinFactor& get_four_body_spin_factor(std::string_view name, std::string_view owner) {
  std::string names;
  for (const FourBodySpinFactor& factor : four_body_spin_factors) {
    if (factor.name == name) return factor;
    names += format_message(names.empty() ? "" : ", ", factor.name);
  }
  throw_error(owner, ": spin_factor is '", name, "'; it must be one of ", names);
}

}  // namespace femtobarn::amplitudes
