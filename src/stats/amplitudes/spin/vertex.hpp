#pragma once

// Spins, vertices and form factors, read from their records and validated.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "femtobarn/amplitudes/spin.hpp"

namespace femtobarn::amplitudes {

/// The greatest spin of a particle. Wigner's d functions are accurate to 1e-11 up to it.
inline constexpr int max_particle_spin = 12;

struct SpinState {
  int twice_spin = 0;
  int parity = 0;              ///< +1 or -1; 0 if it is not given.
  bool is_transverse = false;  ///< Whether only the helicities +j and -j exist.

  /// Returns the doubled helicities, in ascending order.
  [[nodiscard]] std::vector<int> list_twice_helicities() const;
};

/// Parses text such as "3/2-". `owner` opens the message of an error.
SpinState parse_spin(std::string_view text, std::string_view owner);

/// Formats a doubled spin or helicity, as in "-3/2".
std::string format_half_integer(int twice_value);

/// A decay to two ordered children.
struct TwoBodyDecay {
  SpinState parent;
  SpinState first;
  SpinState second;
  bool conserves_parity = false;
};

enum class VertexKind : std::uint8_t { ls, helicity, parity };

/// A vertex with its defaults filled in.
struct ResolvedVertex {
  VertexKind kind = VertexKind::ls;
  int l = 0;  ///< The orbital angular momentum, or that of the form factor if it is not definite.
  int twice_s = 0;
  std::array<int, 2> twice_helicities{};
  int parity_factor = 1;
  int form_factor_l = 0;
  std::optional<Expr> radius{};  ///< in 1/GeV. Without it, the form factor is a MomentumPower.

  /// Returns the recoupling h for the doubled helicities of the children, without the phase of the
  /// second child.
  [[nodiscard]] double compute_recoupling(const TwoBodyDecay& decay, int twice_first,
                                          int twice_second) const;

  /// Exchanges the children of this vertex of `decay`, and returns the sign that keeps the
  /// amplitude unchanged.
  int reverse_children(const TwoBodyDecay& decay);

  /// Returns the form factor for the children's `squared_momentum`, in GeV^2.
  [[nodiscard]] Expr make_form_factor(const Expr& squared_momentum) const;

  /// Returns a Vertex without defaults.
  [[nodiscard]] Vertex make_record() const;
};

/// Validates `vertex`, or without one selects the only allowed LS coupling. Throws if the result is
/// forbidden. `owner`, such as "chain 'rho': production", opens the message.
ResolvedVertex resolve_vertex(const std::optional<Record>& vertex, const TwoBodyDecay& decay,
                              const Expr& default_radius, const std::string& owner);

/// Throws unless `l` is an orbital angular momentum that the barrier factors support.
void check_orbital_momentum(int l, std::string_view owner);

}  // namespace femtobarn::amplitudes
