#pragma once

// The angular part of the Dalitz-plot decomposition (Mikhasenko et al., Phys. Rev. D 101, 034033).
// All helicities are aligned with those of the chains whose bachelor is particle 1.

#include "stats/amplitudes/spin/angular_momentum.hpp"
#include "stats/amplitudes/spin/chain_terms.hpp"

namespace femtobarn::amplitudes {

class DalitzDecomposition {
 public:
  /// `system` must outlive this object.
  explicit DalitzDecomposition(const ThreeBodySystem& system);

  /// Returns the doubled helicities of the parent and of the particles 1 to 3 in each component.
  /// They ascend, and that of particle 3 varies fastest.
  [[nodiscard]] const std::vector<std::array<int, 4>>& twice_helicities() const {
    return twice_helicities_;
  }

  /// Returns the real factor of the line shape in each component, summed over the terms of `chain`
  /// that have the given `bachelor`. It does not include the form factors.
  std::vector<Expr> build_angular_factors(const ResolvedChain& chain, int bachelor);

 private:
  /// The rotations of the chains of one bachelor.
  struct Rotations {
    PlaneRotation decay;                       ///< By the helicity angle of the pair.
    std::array<PlaneRotation, 4> alignment{};  ///< Of the parent, and of the particles 1 to 3.
  };

  /// Returns `amplitudes` after the alignment of `particle`.
  std::vector<Expr> align_particle(const std::vector<Expr>& amplitudes, int bachelor, int particle);

  const ThreeBodySystem& system_;
  std::vector<std::array<int, 4>> twice_helicities_;
  std::array<Rotations, 3> rotations_;
};

}  // namespace femtobarn::amplitudes
