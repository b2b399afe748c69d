#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "femtobarn/calo/geometry.hpp"
#include "femtobarn/calo/options.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::calo {

/// A batch of events, whose columns are all in host memory or all on one GPU.
///
/// A dense event has one entry for each cell. A sparse event has a range of `offsets`, and names
/// the cell of each entry in `cells` or `ids`. An omitted cell has no energy, no flags and the
/// geometry's noise. The columns from `noise` on are optional, and parallel to `energy`.
struct Events {
  View<const float> energy{};  ///< in the geometry's unit

  View<const std::int64_t> offsets{};  ///< event e has the entries [offsets[e], offsets[e + 1])
  View<const std::int32_t> cells{};    ///< the cell index of each entry
  View<const std::uint64_t> ids{};     ///< the detector id of each entry; see Cells::ids

  View<const float> noise{};            ///< replaces the geometry's noise
  View<const float> time{};             ///< in ns
  View<const bool> time_valid{};        ///< by default, every finite time is valid
  View<const bool> bad{};               ///< a bad cell can only be a boundary cell
  View<const bool> recovered{};         ///< a bad cell's energy was estimated by other means
  View<const std::uint16_t> quality{};  ///< for a tile cell, one byte for each of two channels
  View<const bool> quality_valid{};     ///< by default, every quality is valid
  View<const float> hv_correction{};    ///< the high-voltage correction factor
};

/// A view of the clusters of a batch, as nested lists of cells.
struct ClusterLists {
  View<const std::int64_t> event_offsets{};  ///< each event's first cluster, and the total
  View<const std::int64_t> cell_offsets{};   ///< each cluster's first entry, and the total
  View<const std::int32_t> cells{};          ///< the cell index of each entry
  View<const float> weights{};               ///< the weight of each entry; all 1 if empty
};

/// The bit flags of an event's status. With any flag but the first, the event has no clusters.
namespace status {
inline constexpr std::int32_t non_finite_cells = 1;  ///< some energies are NaN or infinite
inline constexpr std::int32_t unknown_cell = 2;      ///< an entry names no cell, or a hit no layer
inline constexpr std::int32_t repeated_cell = 4;     ///< a cell occurs twice in entries or parents
inline constexpr std::int32_t bad_offsets = 8;       ///< the offsets in GPU memory are invalid
inline constexpr std::int32_t too_many_neighbours = 16;  ///< of hits; see cluster_hits()
}  // namespace status

/// The stages of clustering, which index Clusters::seconds.
enum class Stage : std::uint8_t {
  seeds,    ///< the search for seeds
  grow,     ///< growing, and the ET cut
  maxima,   ///< the search for local maxima
  regrow,   ///< regrowth from the maxima
  weights,  ///< the weights of shared cells, and sorting
  moments,  ///< kinematics and moments
};

/// The name of each Stage.
inline constexpr std::array<std::string_view, 6> stage_names = {"seeds",  "grow",    "maxima",
                                                                "regrow", "weights", "moments"};

/// The clusters of a batch, in the same memory as its events. An event's clusters are sorted by
/// descending signed ET, then by their lowest cell. A cluster's cells are sorted by index.
struct Clusters {
  Array<std::int64_t> event_offsets;  ///< each event's first cluster, and the total
  Array<std::int64_t> cell_offsets;   ///< each cluster's first entry, and the total
  Array<std::int32_t> cells;          ///< the cell index of each entry
  Array<float> weights;  ///< the fraction of the entry's cell that belongs to the cluster

  Array<std::int32_t> status;            ///< for each event, flags of calo::status; normally 0
  Array<std::int32_t> non_finite_cells;  ///< for each event, how many energies are NaN or infinite
  Array<std::int32_t> late_cells;        ///< for each event, how many cells failed the time cut

  Device device;  ///< the device that computed the result

  /// The time in each Stage, summed over the CPU's threads, if Options::timings was set.
  std::array<double, stage_names.size()> seconds{};

  std::vector<Moment> moments;  ///< the computed moments, in the order of their columns
  Array<float> values;       ///< one column for each moment, or `n_layers` for a per-layer moment
  std::size_t stride = 0;    ///< the number of elements of `values` in one column
  std::size_t n_layers = 0;  ///< the number of layers of the geometry

  /// @return The number of clusters.
  [[nodiscard]] std::size_t size() const { return cell_offsets.size() - 1; }

  /// @return The number of events.
  [[nodiscard]] std::size_t n_events() const { return status.size(); }

  /// @return A view of the clusters, as split() and calo::moments() take it.
  [[nodiscard]] ClusterLists lists() const { return {event_offsets, cell_offsets, cells, weights}; }

  /// @param moment A moment that was computed. Any other throws ArgumentError.
  /// @return One value for each cluster or, for a per-layer moment, an array (size(), n_layers).
  [[nodiscard]] View<const float> operator[](Moment moment) const;
};

/// Grows clusters, splits them if Options::split is set, and computes their moments.
///
/// @param geometry The calorimeter.
/// @param events The cell energies and the optional columns.
/// @param options The thresholds, and the moments to compute.
/// @param device Where to compute. "auto" selects the faster device.
/// @param stream The CUDA stream for the work on a GPU.
/// @return The clusters, in the same memory as `events`.
Clusters cluster(const Geometry& geometry, const Events& events, const Options& options = {},
                 Device device = {}, Stream stream = {});

/// Splits existing clusters at their local maxima, and computes the moments of the results.
///
/// @param geometry The calorimeter.
/// @param events The cell energies and the optional columns.
/// @param parents The clusters to split, which must not share cells. Their weights are ignored.
/// @param options The thresholds, and the moments to compute.
/// @param device Where to compute. "auto" selects the faster device.
/// @param stream The CUDA stream for the work on a GPU.
/// @return The split clusters, in the same memory as `events`.
Clusters split(const Geometry& geometry, const Events& events, const ClusterLists& parents,
               const Options& options = {}, Device device = {}, Stream stream = {});

/// Computes the moments of existing clusters.
///
/// @param geometry The calorimeter.
/// @param events The cell energies and the optional columns.
/// @param clusters The clusters, with or without weights.
/// @param options The thresholds, and the moments to compute.
/// @param device Where to compute. "auto" selects the faster device.
/// @param stream The CUDA stream for the work on a GPU.
/// @return The clusters and their cells in the given order, in the same memory as `events`.
Clusters moments(const Geometry& geometry, const Events& events, const ClusterLists& clusters,
                 const Options& options = {}, Device device = {}, Stream stream = {});

/// A massless four-momentum, in the energy unit of its clusters.
struct FourVector {
  double px, py, pz, energy;
};

/// Converts clusters to massless four-vectors towards their centroids, as jet algorithms take them.
///
/// @param clusters A result in host memory or on a GPU, with center_x, center_y and center_z.
/// @return One four-vector for each cluster, in host memory. A cluster of negative energy gives a
///   four-vector of negative energy, which jet algorithms must not be given.
std::vector<FourVector> to_four_vectors(const Clusters& clusters);

class PendingCall;

/// The asynchronous form of cluster().
class PendingClusters {
 public:
  /// Validates the arguments and, for events on a GPU, queues the work on `stream`. The events must
  /// stay alive and unchanged until wait() returns.
  ///
  /// @param geometry The calorimeter.
  /// @param events The cell energies and the optional columns.
  /// @param options The thresholds, and the moments to compute.
  /// @param device Where to compute. "auto" selects the faster device.
  /// @param stream The CUDA stream for the work on a GPU.
  PendingClusters(const Geometry& geometry, const Events& events, const Options& options = {},
                  Device device = {}, Stream stream = {});
  PendingClusters(PendingClusters&&) noexcept;
  PendingClusters& operator=(PendingClusters&&) noexcept;
  ~PendingClusters();

  /// Completes the work. A second call throws ArgumentError.
  ///
  /// @return The clusters, in the same memory as the events.
  Clusters wait();

 private:
  std::unique_ptr<PendingCall> call_;
};

}  // namespace femtobarn::calo
