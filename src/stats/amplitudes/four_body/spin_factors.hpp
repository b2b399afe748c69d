#pragma once

// The covariant spin factors of four-body decays, with the signs and scales of GooFit and MINT.

#include <cstdint>
#include <string_view>
#include <vector>

#include "stats/amplitudes/four_body/four_vector.hpp"

namespace femtobarn::amplitudes {

enum class FourBodySpinKind : std::uint8_t {
  two_scalars,
  vector_scalar,
  two_vectors_s_wave,
  two_vectors_p_wave,
  two_vectors_d_wave,
  pseudoscalar_to_scalar,  ///< This and the following are cascades.
  pseudoscalar_to_vector,
  axial_to_scalar,
  axial_to_vector_s_wave,
  axial_to_vector_d_wave,
  vector_to_vector,
  tensor_to_vector,
};

/// A spin factor, and the orbital angular momenta of its three vertices.
struct FourBodySpinFactor {
  std::string_view name;
  FourBodySpinKind kind;
  int parent_l;  ///< In a cascade, also the spin of the three-body resonance.
  int first_l;
  int second_l;

  [[nodiscard]] bool is_cascade() const { return kind >= FourBodySpinKind::pseudoscalar_to_scalar; }

  /// Returns the factor for `momenta` in the order of the roles (a, b, c, d).
  [[nodiscard]] graph::Expr build(const FourMomenta& momenta) const;

  /// Returns the decay amplitude of a cascade's three-body resonance, which must be at rest, for
  /// each Cartesian component of its polarisation. The momentum in the role a is ignored.
  [[nodiscard]] std::vector<graph::Expr> build_decay_components(const FourMomenta& momenta) const;
};

/// Looks up a spin factor. `owner` opens the message of the error for an unknown `name`.
const FourBodySpinFactor& get_four_body_spin_factor(std::string_view name, std::string_view owner);

}  // namespace femtobarn::amplitudes
