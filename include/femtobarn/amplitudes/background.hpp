#pragma once

/// @file
/// Backgrounds on the phase space of an amplitude model.

#include <optional>

#include "femtobarn/amplitudes/dalitz_plot.hpp"

namespace femtobarn::amplitudes {

/// The options of a Background.
struct BackgroundOptions {
  /// If set, the shape's two observables are m' and theta' of this pair's square Dalitz plot.
  std::optional<Pair> square_pair{};
  /// Whether the density is multiplied by the model's efficiency. It must be set if that is a
  /// Sample.
  bool apply_efficiency = false;
};

/// A density that is normalised on the phase space of an amplitude model, without its vetoes. Add
/// it to the model with a Sum.
struct Background : Shape {
  /// @param model An amplitude model, or a shape that contains one. Only its phase space, its
  /// vetoes and optionally its efficiency are used.
  /// @param shape The density: omitted for one that is uniform in phase space; a formula, which
  /// multiplies that; a DalitzMap; or a Shape. A density on the square Dalitz plot is divided by
  /// the Jacobian.
  /// @param options The square plot and the efficiency.
  explicit Background(const Shape& model, const ArgumentValue& shape = {},
                      const BackgroundOptions& options = {});
};

}  // namespace femtobarn::amplitudes
