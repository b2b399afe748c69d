#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "femtobarn/calo/cluster.hpp"

namespace femtobarn::calo {

inline constexpr std::size_t max_hits = max_cells;                  ///< in an event
inline constexpr std::size_t max_hit_neighbours = 8190;             ///< of one hit
inline constexpr std::size_t max_hit_neighbours_on_average = 1024;  ///< of the hits of an event

/// A batch of events without a geometry, whose columns are all in host memory or all on one GPU.
/// The columns from `noise` on are optional, and parallel to `energy`.
struct Hits {
  View<const float> position{};  ///< x, y and z of each hit's cell, in mm
  View<const float> energy{};    ///< in HitOptions::energy_unit

  /// Event e has the hits [offsets[e], offsets[e + 1]). If empty, all hits are one event.
  View<const std::int64_t> offsets{};

  View<const float> noise{};          ///< replaces HitOptions::noise
  View<const float> threshold{};      ///< replaces HitOptions::threshold
  View<const float> distance{};       ///< replaces HitOptions::distance
  View<const std::uint16_t> layer{};  ///< the index of the hit's layer; 0 by default
  View<const float> time{};           ///< in ns
  View<const bool> bad{};             ///< a bad hit can only be a boundary cell
};

/// What cluster_hits() needs in place of a geometry. Energies are in `energy_unit`.
struct HitOptions {
  /// The standard deviation of each hit's noise, to which the thresholds of Options refer. Without
  /// a noise, a cluster grows through every hit above `threshold`.
  std::optional<double> noise{};

  /// A hit whose energy does not exceed this is ignored. The default is 0 without a noise, and no
  /// threshold with one.
  std::optional<double> threshold{};

  /// Without a noise: a seed's energy exceeds this. By default every hit can be a seed.
  std::optional<double> seed_energy{};

  /// Two hits are neighbours if they are at most this far apart, in mm; with Hits::distance, the
  /// larger of their two distances. By default each hit's distance follows from the spacing of the
  /// hits around it.
  std::optional<double> distance{};

  /// A hit is no local maximum if a hit of more energy is within this distance of the shower axis
  /// through it, in mm; Options::maximum_energy applies to the sum within half of it. The default
  /// is 25 mm, or more in large cells. With 0, only neighbours compete, as in a geometry.
  std::optional<double> shower_radius{};

  /// The direction of that axis, as in a test beam. The default is away from the origin.
  std::optional<std::array<double, 3>> shower_direction{};

  /// The roles of the layers. By default there is one layer for each index up to the batch's
  /// largest.
  std::vector<Layer> layers{};

  std::string energy_unit = "GeV";  ///< "keV", "MeV", "GeV" or "TeV"
};

/// Finds clusters in hits that have no geometry, with the algorithm of cluster().
///
/// An event's result depends neither on the order of its hits nor on the other events. A hit whose
/// position, energy, threshold or distance is invalid joins no cluster, and counts in
/// Clusters::non_finite_cells. An event gets status::too_many_neighbours if it exceeds
/// max_hit_neighbours or max_hit_neighbours_on_average.
///
/// @param hits The positions, the energies and the optional columns.
/// @param hit_options The noise or threshold, and the distance between neighbours.
/// @param options The options of clustering. The moments that need a geometry are not available.
/// @param device Where to compute. "auto" selects the faster device.
/// @param stream The CUDA stream for the work on a GPU.
/// @return The clusters, in the same memory as `hits`. Clusters::cells holds each hit's index
/// within
///   its event. The hits of a cluster are in an order that depends only on their values.
Clusters cluster_hits(const Hits& hits, const HitOptions& hit_options = {},
                      const Options& options = {}, Device device = {}, Stream stream = {});

}  // namespace femtobarn::calo
