#pragma once

/// @file
/// Decays of a scalar to four scalars. docs/amplitudes-four-body.md has the formulas. Masses are in
/// GeV, and the particles are numbered from 1.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "femtobarn/amplitudes/dalitz_plot.hpp"
#include "femtobarn/amplitudes/line_shapes.hpp"
#include "femtobarn/amplitudes/model.hpp"

namespace femtobarn::amplitudes {

/// The phase space of a decay to four particles. Its observables, which compute_invariants()
/// derives from four-momenta, are the masses "m12" and "m34" in GeV, the cosines "cos12" and
/// "cos34" of the helicity angles of the particles 1 and 3, and the angle "phi" between the decay
/// planes.
class FourBodyPhaseSpace : public Record {
 public:
  /// @param parent_mass The mass of the decaying particle, in GeV.
  /// @param masses The masses of the particles 1 to 4, in GeV.
  /// @param identical The groups of identical particles, such as {{1, 3}, {2, 4}}. Each wave is
  /// summed over their permutations.
  FourBodyPhaseSpace(double parent_mass, const std::array<double, 4>& masses,
                     const std::vector<std::vector<int>>& identical = {});
  /// Converts an argument of a shape. Throws ArgumentError if it is of another kind or invalid.
  /// @param record A record whose kind is "FourBodyPhaseSpace".
  explicit FourBodyPhaseSpace(const Record& record);

  /// @return The mass of the decaying particle, followed by those of the particles 1 to 4, in GeV.
  [[nodiscard]] const std::array<double, 5>& all_masses() const { return all_masses_; }
  /// @return m12, m34, cos12, cos34 and phi.
  [[nodiscard]] const std::vector<Observable>& observables() const { return observables_; }

  /// @param particles The numbers of two or three different particles.
  /// @return Their squared invariant mass in GeV^2, as a formula of the observables.
  [[nodiscard]] Expr get_squared_mass(const std::vector<int>& particles) const;

  /// @return The density p q12 q34 of phase space in the observables, in GeV^3. It is not
  /// normalised, and is 0 outside the kinematic boundary.
  [[nodiscard]] Expr get_measure() const;

 private:
  std::array<double, 5> all_masses_{};
  std::vector<Observable> observables_;
};

/// A table of the running width of a resonance, whose scale does not matter.
struct WidthTable {
  std::vector<double> masses;  ///< Ascending, in GeV.
  std::vector<double> widths;  ///< The width Gamma at each mass, in any unit.
};

/// The line shape 1 / (m0^2 - s - i m0 Gamma(m)), where Gamma is a cubic spline through a table,
/// scaled to the given width at the pole mass.
struct TabulatedBreitWigner : LineShape {
  /// @param mass The pole mass m0, in GeV.
  /// @param width The width at the pole mass, in GeV.
  /// @param table The shape of the running width. It must cover the pole and the wave's masses.
  TabulatedBreitWigner(const Expr& mass, const Expr& width, const WidthTable& table);
};

/// The options of a FourBodyWave.
struct FourBodyWaveOptions {
  /// The particles that take the roles (a, b, c, d) of the spin factor. Two resonances decay to
  /// (a, b) and (c, d). In a cascade, the first decays to b and the second, and that to (c, d).
  std::array<int, 4> particles{1, 2, 3, 4};
  ComplexExpr coefficient{1.0, 0.0};  ///< The complex coefficient.
  std::string group{};                ///< The group in fit fractions. By default, the name.
};

/// A spin factor times two line shapes and their barrier factors.
struct FourBodyWave : Record {
  /// @param name The name in results and messages.
  /// @param spin_factor For two resonances, "SS", "VS", "VV_S", "VV_P" or "VV_D". For a cascade,
  /// "P_to_SP", "P_to_VP", "A_to_SP", "A_to_VP_S", "A_to_VP_D", "V_to_VP" or "T_to_VP".
  /// @param line_shapes The line shapes of the first and of the second resonance. The BreitWigner
  /// of a three-body resonance has the running width that compute_running_width() gives for this
  /// wave.
  /// @param options The particles and the coefficient.
  FourBodyWave(const std::string& name, const std::string& spin_factor,
               const std::array<LineShape, 2>& line_shapes,
               const FourBodyWaveOptions& options = {});
  /// Converts an argument of a shape. Its fields are validated when a model is built.
  /// @param record A record whose kind is "FourBodyWave".
  explicit FourBodyWave(const Record& record) : Record(record) {}
};

/// The options of a FourBody model.
struct FourBodyOptions {
  Expr radius = 1.5;           ///< The radius of the resonances, in 1/GeV.
  Expr parent_radius = 0.0;    ///< The radius of the parent, in 1/GeV; 0 for no barrier.
  Efficiency efficiency{};     ///< A formula of the observables, or a Sample.
  std::vector<Veto> vetoes{};  ///< Windows in the mass of two or three particles.
  /// The greatest number of integration points, which are sampled along the resonances. By
  /// default it is 2^18, and a fit raises it to at least 2 for each event, up to 2^22.
  std::optional<int> sample_size{};
  int seed = 0;           ///< The seed of the integration points.
  bool mirrored = false;  ///< Whether all three-momenta are reversed.
};

/// The density of a four-body decay: the squared sum of the waves, times phase space.
struct FourBody : Shape {
  /// @param phase_space The masses and the identical particles.
  /// @param waves The terms of the amplitude. At least one coefficient must be fixed.
  /// @param options The radii, the acceptance and the integration points.
  FourBody(const FourBodyPhaseSpace& phase_space, const std::vector<FourBodyWave>& waves,
           const FourBodyOptions& options = {});
  /// Converts a node of the model tree. Throws ArgumentError if it is of another kind.
  /// @param shape A shape whose kind is "FourBody".
  explicit FourBody(const Shape& shape);

  /// Builds the model of the CP-conjugate decay, with all three-momenta reversed. It shares the
  /// parameters, the radii and the acceptance with this model.
  /// @param exchange The pairs of particles that are each other's antiparticles, if the final state
  /// is its own conjugate. Without it, each number denotes the antiparticle of the original.
  /// @return The conjugate model.
  [[nodiscard]] FourBody conjugate(const std::vector<Pair>& exchange = {}) const;
};

/// Integrates the decay rate of a three-body resonance over its Dalitz plot, as a function of its
/// mass.
/// @param phase_space The four-body decay.
/// @param waves Cascades through the resonance, which add coherently with their coefficients. The
/// line shape of the resonance itself is ignored.
/// @param radius The radius of the resonances, in 1/GeV.
/// @param values Parameter values by name. Absent parameters take their initial values.
/// @return The running width, from the three-body threshold to the mass of the parent or beyond.
WidthTable compute_running_width(const FourBodyPhaseSpace& phase_space,
                                 const std::vector<FourBodyWave>& waves, const Expr& radius = 1.5,
                                 const Values& values = {});

}  // namespace femtobarn::amplitudes
