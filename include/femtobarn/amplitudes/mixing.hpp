#pragma once

/// @file
/// Time-dependent decays of neutral mesons that mix. docs/amplitudes-mixing.md has the formulas.

#include <optional>
#include <vector>

#include "femtobarn/amplitudes/coefficients.hpp"
#include "femtobarn/amplitudes/dalitz_plot.hpp"

namespace femtobarn::amplitudes {

/// The options of a Mixing model. Times are in the unit of its observable t.
struct MixingOptions {
  /// +1 or -1: the factor of the conjugate amplitude. It reverses both x and y, and differs between
  /// publications, so it is required unless `conjugate` is given.
  std::optional<int> conjugate_sign{};
  ComplexExpr q_over_p{1.0};  ///< The ratio q/p of the mass eigenstates' coefficients.
  /// The standard deviation of each Gaussian of the time resolution. It may depend on per-event
  /// errors. If it is empty, the resolution is perfect.
  std::vector<Expr> resolution{};
  /// The flavour at production: positive for the meson, negative for the antimeson, and 0 if it is
  /// unknown. An observable here is a condition.
  Expr tag = 1.0;
  Expr mistag = 0.0;  ///< The probability that `tag` is wrong, which may depend on conditions.
  std::vector<Expr> resolution_fractions{};  ///< The fraction of each Gaussian but the last.
  std::vector<Expr> resolution_means{};      ///< One bias for all Gaussians, or one for each.
  /// A factor of the model's efficiency, such as an acceptance in the measured time.
  Expr efficiency = 1.0;
  /// The model of the antimeson's amplitude to the same final state, with the same phase space and
  /// vetoes. Its efficiency is not used. The default is Isobar::conjugate(`exchange`).
  std::optional<Shape> conjugate{};
  /// The two particles that CP exchanges. The default is the only pair of equal masses, or {2, 3}.
  std::optional<Pair> exchange{};
  Expr delta_x = 0.0;  ///< The meson oscillates with x + delta_x, the antimeson with x - delta_x.
  Expr delta_y = 0.0;  ///< The meson has y + delta_y, and the antimeson y - delta_y.
};

/// The density of a neutral meson's decays in phase space and in the decay time, with mixing. It is
/// normalised on the range of t, for each value of the tag and of the per-event errors.
struct Mixing : Shape {
  /// @param model The amplitude model of the meson, with its efficiency and vetoes.
  /// @param t The measured decay time.
  /// @param tau The mean lifetime, in the unit of `t`.
  /// @param x The mass difference divided by the mean width.
  /// @param y The width difference divided by twice the mean width, between -1 and 1.
  /// @param options The conjugate amplitude, the resolution and the tag.
  Mixing(const Shape& model, const Observable& t, const Expr& tau, const Expr& x, const Expr& y,
         const MixingOptions& options);
};

}  // namespace femtobarn::amplitudes
