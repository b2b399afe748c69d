#pragma once

// Groups hits into layers by their positions in the r-z plane.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "femtobarn/tracks/detector.hpp"

namespace femtobarn::tracks {

struct ProjectedHit {
  double r = 0;
  double z = 0;
  double thickness = 0;
  std::int64_t layer = 0;
  std::optional<LayerKind> kind{};  ///< Set if the sensor's normal shows it.
  double spread = 0;  ///< The relative distance in r or z to its neighbours, for the search.

  /// The coordinate that is constant on a surface of `surface_kind`.
  [[nodiscard]] double get_normal_coordinate(LayerKind surface_kind) const {
    return surface_kind == LayerKind::disc ? z : r;
  }
  /// The other coordinate.
  [[nodiscard]] double get_tangential_coordinate(LayerKind surface_kind) const {
    return surface_kind == LayerKind::disc ? r : z;
  }
};

/// The largest depth of a layer, relative to the distance of its hits from the origin.
inline constexpr double max_relative_layer_depth = 0.4;

/// Sets the `kind` of each hit, and its `layer` to a number from 0, or to -1 if it is on no layer.
/// The cylinders are numbered first. Reorders `hits`; the result does not depend on their order.
void assign_layers(std::span<ProjectedHit> hits);

}  // namespace femtobarn::tracks
