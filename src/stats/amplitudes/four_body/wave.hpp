#pragma once

// The arguments of a FourBodyWave, and the radial factors of its vertices.

#include "stats/amplitudes/four_body/peaks.hpp"
#include "stats/amplitudes/four_body/phase_space.hpp"
#include "stats/amplitudes/four_body/spin_factors.hpp"
#include "stats/amplitudes/lines/line.hpp"

namespace femtobarn::amplitudes {

/// A line shape times its barrier factor, as a function of the squared mass `s`.
struct Propagator {
  Expr s;  ///< A bound variable, in GeV^2.
  Line line;
  Expr barrier = 1.0;
  Interval mass_range{};  ///< in GeV

  /// Returns the term `index` of the line shape, without the barrier, at `squared_mass`.
  [[nodiscard]] ComplexExpr get_term(std::size_t index, const Expr& squared_mass) const;
  [[nodiscard]] std::vector<MassPeak> find_peaks() const;
};

/// A validated FourBodyWave.
struct FourBodyWaveDefinition {
  FourBodyWaveDefinition(const Record& record, const FourBodyPhaseSpace& space);

  /// Returns the mass of the particle in the role `role`, from 0 for a to 3 for d, in GeV.
  [[nodiscard]] double get_mass(int role) const { return masses[order[role] + 1]; }

  /// Returns the momenta in the order of the roles, after the permutation `exchange`.
  [[nodiscard]] FourMomenta assign_roles(const FourMomenta& momenta,
                                         const ParticleOrder& exchange) const;

  /// Returns the propagator of the resonance `index`, 0 or 1, which must decay to two particles.
  /// Its barrier factor is 1 at the pole. `radius` is in 1/GeV.
  [[nodiscard]] Propagator build_pair_propagator(int index, const Expr& radius) const;

  /// Returns the barrier factor of the decay of a cascade's three-body resonance, given its squared
  /// mass and that of its pair, in GeV^2.
  [[nodiscard]] Expr make_cascade_barrier(const Expr& s, const Expr& pair_s,
                                          const Expr& radius) const;

  std::string name;
  std::string owner;  ///< Opens each message, such as "wave 'rho rho'".
  FourBodyMasses masses;
  FourBodySpinFactor spin_factor;
  ParticleOrder order{};  ///< The particle in each role.
  std::vector<Record> lines;
  ComplexExpr coefficient;
};

/// Returns sqrt(D_l(0) / D_l(z)), the barrier factor of a vertex that has no fixed pole momentum.
/// `radius` is in 1/GeV, and `squared_momentum` in GeV^2.
Expr make_threshold_barrier(int l, const Expr& radius, const Expr& squared_momentum);

/// Like build_line(), but also for a TabulatedBreitWigner.
Line build_four_body_line(const LineShape& shape, const LineContext& context);

/// Returns the running width of the coherent sum of `waves`, up to `max_mass` in GeV.
WidthTable tabulate_running_width(std::span<const FourBodyWaveDefinition> waves,
                                  const FourBodyPhaseSpace& space, const Expr& radius,
                                  const Values& values, double max_mass);

}  // namespace femtobarn::amplitudes
