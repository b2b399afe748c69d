#pragma once

/// @file
/// Isobar models of the decay of a scalar to three scalars. docs/amplitudes.md has the conventions.

#include <optional>
#include <string>
#include <vector>

#include "femtobarn/amplitudes/dalitz_plot.hpp"
#include "femtobarn/amplitudes/line_shapes.hpp"
#include "femtobarn/amplitudes/model.hpp"

namespace femtobarn::amplitudes {

/// The options of a Wave.
struct WaveOptions {
  /// The ordered pair of the resonance's daughters. Reversing it multiplies the wave by (-1)^spin.
  /// Only a wave of spin 0 that does not depend on the pair's mass may omit it.
  std::optional<Pair> pair{};
  int spin = 0;                              ///< The spin L of the resonance, from 0 to 10.
  CpCoefficient coefficient = 1.0;           ///< A number, a Cartesian, a Polar or a CpCoefficient.
  std::optional<Expr> radius{};              ///< Replaces IsobarOptions::radius, in 1/GeV.
  std::optional<Expr> parent_radius{};       ///< Replaces IsobarOptions::parent_radius, in 1/GeV.
  std::optional<std::string> spin_factor{};  ///< Replaces IsobarOptions::spin_factor.
  std::optional<std::string> group{};        ///< Waves of one group have one fit fraction.
};

/// One term of an Isobar: coefficient * spin factor * barrier factors * line shape.
struct Wave : Record {
  /// @param name The name in results and messages, which must be unique in a model.
  /// @param line_shape The dependence on the mass of the pair.
  /// @param options The pair, the spin and the coefficient.
  Wave(const std::string& name, const LineShape& line_shape, const WaveOptions& options = {});
};

/// The options of an Isobar.
struct IsobarOptions {
  /// "goofit" or "laura": the default spin factor, whether waves are rescaled, and the treatment of
  /// a pole above the kinematic limit.
  std::string convention = "goofit";
  Expr radius = 1.5;         ///< The barrier radius of the resonances, in 1/GeV.
  Expr parent_radius = 0.0;  ///< The barrier radius of the parent, in 1/GeV. 0 means no barrier.
  /// "goofit", "zemach", "zemach_parent_frame", "covariant" or "legendre". The default is "goofit"
  /// for GooFit's convention and "zemach" for Laura++'s.
  std::optional<std::string> spin_factor{};
  Efficiency efficiency{};     ///< A formula, a DalitzMap or a Sample.
  std::vector<Veto> vetoes{};  ///< Mass windows that are removed from the plot.
  /// Whether the square of each wave integrates to 1. By default only in Laura++'s convention.
  std::optional<bool> normalise_waves{};
  /// Whether each wave is summed over the permutations of identical particles.
  bool symmetrise = true;
  /// Whether to refuse a model without a fixed coefficient. Set it to false if something else sets
  /// the phase and the scale, such as the other amplitude of a Mixing model.
  bool require_fixed_coefficient = true;
};

/// The density efficiency * |sum of waves|^2 on a Dalitz plot, in the observables s12 and s13.
struct Isobar : Shape {
  /// @param plot The phase space.
  /// @param waves The waves. The coefficient of one must be fixed.
  /// @param options The conventions and the acceptance.
  Isobar(const DalitzPlot& plot, const std::vector<Wave>& waves, const IsobarOptions& options = {});
  /// Converts a node of the model tree. Throws ArgumentError if it is of another kind.
  /// @param shape A shape whose kind is "Isobar".
  explicit Isobar(const Shape& shape);

  /// Creates the model of the CP-conjugate decay. Each CpCoefficient takes its other value. All
  /// other parameters, the efficiency and the vetoes stay the same.
  /// @param exchange For a final state that is its own conjugate, the two particles that CP
  /// exchanges. The waves are then mirrored: {2, 3} turns A(s12, s13) into A(s13, s12).
  /// @return The conjugate model, on the same plot.
  [[nodiscard]] Isobar conjugate(const std::optional<Pair>& exchange = {}) const;
};

/// The decays of a particle and of its antiparticle with one normalisation, so that the numbers of
/// events of the two charges measure the total CP asymmetry.
struct ChargePair : Shape {
  /// @param model_plus The amplitude model of the events with charge +1.
  /// @param model_minus The model of those with charge -1, with the same phase space and vetoes.
  /// @param charge The name of the column that holds +1 or -1. It is an observable of this shape,
  /// with the range [-1, 1].
  ChargePair(const Shape& model_plus, const Shape& model_minus, const std::string& charge);
  /// @param model_plus The amplitude model of the events with charge +1.
  /// @param model_minus The model of those with charge -1.
  /// @param charge The observable that names the column.
  ChargePair(const Shape& model_plus, const Shape& model_minus, const Observable& charge)
      : ChargePair(model_plus, model_minus, charge.name()) {}
};

}  // namespace femtobarn::amplitudes
