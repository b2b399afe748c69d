#pragma once

/// @file
/// The matching of extrapolated tracks to calorimeter clusters. Lengths are in mm.

#include <cstdint>
#include <limits>
#include <optional>

#include "femtobarn/tracks/extrapolation.hpp"

namespace femtobarn::tracks {

/// The columns of ExtrapolatedTracks that matching reads, all in one memory space.
template <class Real>
struct TrackTangents {
  View<const Status> status;                ///< One for each track.
  View<const Real> position;                ///< Three numbers for each track.
  View<const Real> direction;               ///< Three numbers for each track.
  View<const Real> curvilinear_covariance;  ///< 15 numbers for each track.
};

/// The clusters of a batch of events. Each array may be on the host or on a GPU.
struct ClusterPoints {
  View<const double> position{};     ///< x, y and z of each centroid. NaN matches no track.
  View<const std::int64_t> event{};  ///< Optional: an id for each cluster, in any order.
  View<const bool> mask{};           ///< Optional: whether each cluster may be matched.
  /// Optional: the standard deviation of a centroid across the shower. With it, clusters are ranked
  /// by chi2 instead of by distance.
  std::optional<ScalarOrArray<double>> resolution{};
};

/// The options of match_clusters.
struct MatchOptions {
  /// The largest distance of a cluster from a track's tangent. It must be given.
  double max_distance = std::numeric_limits<double>::quiet_NaN();
  /// The largest chi2, which has two degrees of freedom. It needs ClusterPoints::resolution.
  double max_chi2 = std::numeric_limits<double>::infinity();
  /// The part of the tangent that distances are measured from, counted from the track's position.
  Surface::Range depth_range{0, std::numeric_limits<double>::infinity()};
  View<const std::int64_t> track_event{};  ///< An id for each track, with ClusterPoints::event.
  Device device{};                         ///< Where to match.
};

/// Each track's cluster, in the same memory space as the tracks. Without one, the numbers are NaN.
template <class Real>
struct ClusterMatches {
  Array<std::int64_t> cluster;  ///< The cluster's index, or -1. A tie goes to the lower index.
  Array<bool> is_best;          ///< Whether no other track that has this cluster ranks before.
  Array<Real> distance;         ///< Of the cluster from the tangent.
  Array<Real> depth;            ///< Of the cluster along the tangent.
  Array<Real> residual;         ///< Cluster minus tangent, along the curvilinear axes u and v.
  Array<Real> chi2;             ///< Of `residual`; empty without ClusterPoints::resolution.
};

/// Finds the best cluster of its event for each track. A shower continues along the direction in
/// which its particle entered, so clusters are compared with the track's tangent.
/// @param tracks The tracks at the front of the calorimeter. A failed one has no cluster.
/// @param clusters The clusters.
/// @param options The cuts, and the tracks' events.
/// @return A row for each track. Several tracks may have the same cluster.
/// @throws ArgumentError for an invalid option, or for arrays whose sizes do not match.
template <class Real>
ClusterMatches<Real> match_clusters(const TrackTangents<Real>& tracks,
                                    const ClusterPoints& clusters, const MatchOptions& options);

/// Overload for the result of extrapolate.
/// @param tracks The tracks at the front of the calorimeter.
/// @param clusters The clusters.
/// @param options The cuts, and the tracks' events.
/// @return A row for each track.
template <class Real>
ClusterMatches<Real> match_clusters(const ExtrapolatedTracks<Real>& tracks,
                                    const ClusterPoints& clusters, const MatchOptions& options) {
  return match_clusters(TrackTangents<Real>{tracks.status, tracks.position, tracks.direction,
                                            tracks.curvilinear_covariance},
                        clusters, options);
}

}  // namespace femtobarn::tracks
