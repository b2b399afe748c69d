#pragma once

/// @file
/// The description of a tracker that track finding needs: its layers, as cylinders and discs about
/// the z axis. Lengths are in mm.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "femtobarn/tracks/material.hpp"

namespace femtobarn::tracks {

/// The thickness of a layer with its supports for which none is given, in radiation lengths.
inline constexpr double default_layer_thickness = 0.02;

/// The surface that a layer's sensors lie close to.
enum class LayerKind : std::uint8_t {
  cylinder,  ///< A surface of constant r.
  disc,      ///< A surface of constant z.
};

/// The sensors near one surface. A ring of inclined sensors is a short layer with a large depth.
struct Layer {
  LayerKind kind = LayerKind::cylinder;  ///< The surface.
  double position = 0;                   ///< A cylinder's mean radius, or a disc's mean z.
  /// The range that the sensors cover: of z for a cylinder, and of r for a disc.
  std::array<double, 2> extent{};
  /// The largest distance of a sensor from the surface.
  double half_depth = 0;
  /// The material of sensors and supports, in radiation lengths at normal incidence.
  double thickness = default_layer_thickness;
  /// The number by which hits refer to the layer. By default it is the layer's index.
  std::optional<std::int64_t> id{};
};

/// An immutable list of layers.
class Detector {
 public:
  /// The most layers of a detector.
  static constexpr int max_layer_count = 1024;

  /// @param layers The sensitive layers, in any order.
  /// @param passive_layers Material without hits, such as a beam pipe.
  /// @throws ArgumentError for no layers, a repeated id, or a layer with an invalid number.
  explicit Detector(std::vector<Layer> layers, std::vector<PassiveLayer> passive_layers = {});

  /// @return The layers as they were given, each with its id.
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }

  /// @return The material without hits.
  [[nodiscard]] const std::vector<PassiveLayer>& passive_layers() const { return passive_layers_; }

  /// @return The content of a detector file, with its format version.
  [[nodiscard]] std::string to_text() const;

  /// @param text The content of a detector file.
  /// @return The detector.
  /// @throws ArgumentError for an invalid line, which it names, or a later format version.
  static Detector from_text(std::string_view text);

 private:
  std::vector<Layer> layers_;
  std::vector<PassiveLayer> passive_layers_;
};

/// Derives the layers of a tracker from its hits, which may come from many events. Hits whose
/// position is not finite are left out. The arrays may be in host or GPU memory.
/// @param position x, y and z of each hit, in mm.
/// @param covariance xx, xy, yy, xz, yz and zz of each hit, in mm^2. It gives the sensors' normals.
/// @param layer The id of each hit's layer; a negative id leaves the hit out. If it is empty, the
/// layers are found from the positions.
/// @param thickness In radiation lengths: one number for all layers, or one for each hit, of which
///     a layer takes the mean.
/// @return The detector, whose layers are in ascending order of their ids.
/// @throws ArgumentError if the hits do not lie on cylinders and discs, or are too few to show
/// them.
template <class Real>
Detector infer_detector(View<const Real> position, View<const Real> covariance,
                        View<const std::int64_t> layer = {},
                        std::span<const double> thickness = {&default_layer_thickness, 1});

}  // namespace femtobarn::tracks
