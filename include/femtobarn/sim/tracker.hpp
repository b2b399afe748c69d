#pragma once

/// @file
/// A fast simulation of a tracker: any field, Gaussian multiple scattering and ionisation loss in
/// thin layers, and Gaussian hit errors. Its defaults are those of tracks::fit.

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::sim {

/// A cylinder about the beam, or a disc perpendicular to it. Its sensors measure u, along phi, and
/// v, along z on a cylinder and along r on a disc.
struct Layer {
  bool disc = false;    ///< Whether the layer is a disc.
  double position = 0;  ///< A cylinder's radius or a disc's z, in mm.

  /// The lower limit in mm: of z for a cylinder, and of r for a disc.
  double lower = -std::numeric_limits<double>::infinity();
  /// The upper limit of that coordinate, in mm.
  double upper = std::numeric_limits<double>::infinity();

  double thickness = 0.015;  ///< In radiation lengths.
  double sigma_u = 0.010;    ///< The resolution along u, in mm.
  double sigma_v = 0.025;    ///< The resolution along v, in mm.
  double strip_length = 0;   ///< In mm. If positive, the sensors are strips along v.
  double tilt = 0;           ///< The rotation of the sensors about u, in radians.
  double stereo = 0;         ///< The rotation of the sensors about their normal, in radians.
};

/// Layers in a magnetic field.
struct Tracker {
  std::vector<Layer> layers;  ///< In any order.
  double field = 3.8;         ///< In tesla, along +z.

  /// A particle is propagated for this many turns, until it stops, or until it has
  /// tracks::max_hits hits.
  double turns = 0.5;

  std::optional<tracks::FieldMap> field_map{};  ///< Replaces `field`. Its edge continues beyond it.
  /// The substance of the layers. Without one, no layer causes a loss.
  std::optional<tracks::Substance> energy_loss = tracks::silicon;
  /// Whether a loss is drawn from a gamma distribution with Bohr's variance, instead of its mean.
  bool straggling = false;
  std::vector<tracks::PassiveLayer> passive{};  ///< Material without sensors.

  /// Makes a tracker of cylinders.
  /// @param radii The cylinders' radii, in mm.
  /// @param field In tesla, along +z.
  /// @param prototype The other properties of each layer.
  /// @return The tracker.
  static Tracker barrel(std::span<const double> radii, double field = 3.8,
                        const Layer& prototype = {});
};

/// The radii in mm of the benchmarks' tracker.
inline constexpr double full_radii[] = {29, 68, 109, 160, 255, 339, 419, 498, 608, 692};
/// The radii in mm of that tracker's pixel layers.
inline constexpr std::span<const double> pixel_radii(full_radii, 4);

/// The particles to simulate, as columns in host memory.
struct TrackerParticles {
  View<const double> momentum;  ///< px, py and pz of each particle, in GeV.
  View<const double> charge;    ///< In units of e. A neutral particle makes no hits.
  View<const double> vertex;    ///< x, y and z of each particle's origin, in mm.
  tracks::ScalarOrArray<double> mass = tracks::pion_mass;  ///< In GeV; for all or for each.
};

/// One track for each particle, in the arrays that tracks::fit takes.
struct TrackerHits {
  Array<double> position;       ///< See tracks::Hits::position.
  Array<double> covariance;     ///< See tracks::Hits::covariance.
  Array<double> strips;         ///< See tracks::Hits::strips.
  Array<double> normals;        ///< See tracks::ThinLayers::normals.
  Array<double> thickness;      ///< Of each hit's layer, in radiation lengths.
  Array<std::int64_t> offsets;  ///< See tracks::Hits::offsets.
  Array<double> truth;          ///< Each particle's five parameters, relative to the origin.
};

/// Simulates the hits of particles.
/// @param tracker The layers and the field.
/// @param particles The particles at their vertices.
/// @param seed A particle's hits depend only on this and on its row. By default each call uses a
///     new seed.
/// @return One track for each particle.
TrackerHits simulate(const Tracker& tracker, const TrackerParticles& particles,
                     std::optional<std::uint64_t> seed = std::nullopt);

}  // namespace femtobarn::sim
