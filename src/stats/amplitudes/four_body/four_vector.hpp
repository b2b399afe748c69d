#pragma once

// Four-vectors whose components are expressions, and the five variables of a four-body decay.

#include <array>
#include <string>

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::amplitudes {

/// The components (E, px, py, pz), with the metric (+, -, -, -).
struct FourVector {
  std::array<graph::Expr, 4> components{};

  const graph::Expr& operator[](std::size_t index) const { return components[index]; }
};

FourVector operator+(const FourVector& a, const FourVector& b);
FourVector operator-(const FourVector& a, const FourVector& b);
FourVector operator*(const graph::Expr& factor, const FourVector& a);

/// Returns the Minkowski product.
graph::Expr compute_dot(const FourVector& a, const FourVector& b);

/// Returns the contraction of the Levi-Civita tensor, with epsilon_0123 = -1, with four vectors.
graph::Expr contract_epsilon(const FourVector& a, const FourVector& b, const FourVector& c,
                             const FourVector& d);

/// Returns the part of `vector` that is orthogonal to `system`.
FourVector project_transverse(const FourVector& vector, const FourVector& system);

/// Transforms `vector` from the rest frame of `system`, of mass `mass`, to the frame in which
/// `system` is given.
FourVector boost_from_rest_frame(const FourVector& vector, const FourVector& system,
                                 const graph::Expr& mass);

/// Returns the squared momentum of the children of a two-body decay, or 0 below its threshold. The
/// arguments are the squared masses of the parent and of the children.
graph::Expr compute_squared_breakup(const graph::Expr& parent, const graph::Expr& first,
                                    const graph::Expr& second);

/// Returns the momenta of the children of a system at rest. `mass`, `first` and `second` are
/// masses. The first child has the polar angle acos(`cosine`) about the x axis, and the azimuth
/// `azimuth`.
std::array<FourVector, 2> decay_at_rest(const graph::Expr& mass, const graph::Expr& first,
                                        const graph::Expr& second, const graph::Expr& cosine,
                                        const graph::Expr& azimuth);

using FourMomenta = std::array<FourVector, 4>;
using FourBodyVariables = std::array<graph::Expr, 5>;
inline constexpr std::array four_body_variable_names = {"m12", "m34", "cos12", "cos34", "phi"};
/// The mass of the parent, followed by those of particles 1 to 4.
using FourBodyMasses = std::array<double, 5>;

/// Returns the momenta in the parent's rest frame, with the pair (1, 2) along the x axis.
FourMomenta compute_momenta(const FourBodyMasses& masses, const FourBodyVariables& variables);

/// Inverts compute_momenta(). `momenta` must be in the parent's rest frame, in any orientation.
FourBodyVariables compute_variables(const FourMomenta& momenta);

/// Returns the squared mass of the particles whose indices, from 0, are the bits of `subset`.
graph::Expr compute_squared_mass(const FourMomenta& momenta, unsigned subset);

/// Returns the name of that squared mass, such as "s134".
std::string format_subset_name(unsigned subset);

}  // namespace femtobarn::amplitudes
