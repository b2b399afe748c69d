#pragma once

// Clebsch-Gordan coefficients and Wigner's d functions. Spins and their projections are passed
// doubled, so that they are integers.

#include <array>
#include <map>

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::amplitudes {

/// Returns (-1)^(twice_exponent / 2). `twice_exponent` must be even.
constexpr int compute_phase(int twice_exponent) { return twice_exponent % 4 == 0 ? 1 : -1; }

/// Whether the spins a and b can couple to c.
bool can_couple(int twice_a, int twice_b, int twice_c);

/// Returns <a m_a; b m_b | c m_a + m_b>, in the convention of Condon and Shortley.
double compute_clebsch_gordan(int twice_a, int twice_m_a, int twice_b, int twice_m_b, int twice_c);

/// A rotation about the normal of the decay plane, by an angle from -pi to pi.
class PlaneRotation {
 public:
  /// Creates the identity.
  PlaneRotation() = default;
  /// `cosine` must lie in [-1, 1].
  PlaneRotation(const graph::Expr& cosine, bool is_positive);

  /// Returns Wigner's d^j_{m,n} of the angle. Repeated calls return the same expression.
  graph::Expr get_wigner_d(int twice_j, int twice_m, int twice_n);

 private:
  [[nodiscard]] graph::Expr build_wigner_d(int twice_j, int twice_m, int twice_n) const;

  bool is_identity_ = true;
  bool is_positive_ = true;
  graph::Expr cosine_ = 1.0;
  /// 1, cos(angle / 2), |sin(angle / 2)|, and the product of the last two.
  std::array<graph::Expr, 4> half_angle_factors_{};
  std::map<std::array<int, 3>, graph::Expr> elements_;
};

}  // namespace femtobarn::amplitudes
