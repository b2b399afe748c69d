#include "femtobarn/tracks/matching.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error_message.hpp"
#include "core/loops.hpp"
#include "core/radix_sort.hpp"
#include "tracks/derived/for_each_row.hpp"
#include "tracks/extrapolation/matching_operation.hpp"
#include "tracks/extrapolation/staging.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

void check_match_options(const ClusterPoints& clusters, const MatchOptions& options,
                         std::size_t track_count) {
  if (!(options.max_distance > 0)) {
    throw_error("max_distance is ", options.max_distance, "; give a length above 0 mm");
  }
  if (!(options.max_chi2 > 0)) {
    throw_error("max_chi2 is ", options.max_chi2, "; give a number above 0");
  }
  if (std::isfinite(options.max_chi2) && !clusters.resolution) {
    throw_error("max_chi2 is ", options.max_chi2,
                ", but the clusters have no errors; give `resolution=` in mm");
  }
  if (!(options.depth_range[0] <= options.depth_range[1])) {
    throw_error("depth_range is (", options.depth_range[0], ", ", options.depth_range[1],
                "); give a lower and an upper limit, in mm");
  }
  if (clusters.position.size() % 3 != 0) {
    throw_error("the clusters' position has ", clusters.position.size(),
                " numbers; give x, y and z of each cluster");
  }
  if (track_count > 0 && !clusters.position.empty() &&
      clusters.event.empty() != options.track_event.empty()) {
    throw_error("only ", clusters.event.empty() ? "track_event" : "cluster_event",
                " is given; give the event ids of both tracks and clusters, or of neither");
  }
}

/// Returns an optional column in host memory, or `fill` for each row if it is empty.
template <class T>
Array<T> copy_optional_column(View<const T> values, const char* name, std::size_t row_count,
                              const char* row_name, T fill) {
  if (values.empty()) {
    Array<T> result(row_count);
    std::fill_n(result.data(), row_count, fill);
    return result;
  }
  ArrayValidator{row_count, row_name, values.gpu()}.require_array(values, name, 1);
  return {values, host};
}

/// The clusters that may be matched, sorted by event and then by index.
struct CandidateIndex {
  explicit CandidateIndex(const ClusterPoints& clusters) {
    const std::size_t count = clusters.position.size() / 3;
    const std::vector<double> position = to_vector(clusters.position);
    const ScalarOrArray<double> resolution = clusters.resolution.value_or(1);
    const auto event =
        copy_optional_column<std::int64_t>(clusters.event, "cluster_event", count, "clusters", 0);
    const auto mask = copy_optional_column(clusters.mask, "mask", count, "clusters", true);
    const auto sigma =
        copy_optional_column(resolution.array, "resolution", count, "clusters", resolution.scalar);
    std::vector<std::int64_t> order(count);
    sort_indices_by_key({event.data(), count}, order);
    serial_loop(count, [&](std::size_t rank) {
      const std::int64_t i = order[rank];
      const Vector3<double> point = load_vector(position.data(), i);
      if (!mask[i] || !std::isfinite(dot(point, point))) return;
      if (!(sigma[i] >= 0 && std::isfinite(sigma[i]))) {
        throw_error("resolution is ", sigma[i], " for cluster ", i,
                    "; give a finite length of 0 mm or more");
      }
      candidates.push_back({point, square(sigma[i]), i});
      events.push_back(event[i]);
    });
  }

  [[nodiscard]] CandidateRange find_range(std::int64_t event) const {
    const auto range = std::ranges::equal_range(events, event);
    return {range.begin() - events.begin(), range.end() - events.begin()};
  }

  std::vector<ClusterCandidate> candidates;
  std::vector<std::int64_t> events;
};

/// Marks the track of the lowest `ranks` for each cluster. A tie goes to the lower index.
template <class Real>
Array<bool> mark_best_tracks(const std::vector<std::int64_t>& clusters,
                             const std::vector<Real>& ranks, std::size_t cluster_count) {
  std::vector<std::int64_t> best_tracks(cluster_count, -1);
  Array<bool> is_best(clusters.size());
  serial_loop(clusters.size(), [&](std::size_t track) {
    is_best[track] = false;
    if (clusters[track] < 0) return;
    std::int64_t& best = best_tracks[clusters[track]];
    if (best >= 0 && ranks[best] <= ranks[track]) return;
    if (best >= 0) is_best[best] = false;
    best = static_cast<std::int64_t>(track);
    is_best[track] = true;
  });
  return is_best;
}

}  // namespace

template <class Real>
ClusterMatches<Real> match_clusters(const TrackTangents<Real>& tracks,
                                    const ClusterPoints& clusters, const MatchOptions& options) {
  const std::size_t track_count = tracks.status.size();
  const ArrayValidator validator{track_count, "tracks", tracks.status.gpu()};
  validator.require_array(tracks.position, "position", 3);
  validator.require_array(tracks.direction, "direction", 3);
  validator.require_array(tracks.curvilinear_covariance, "curvilinear_covariance", covariance_size);
  check_match_options(clusters, options, track_count);

  const CandidateIndex index(clusters);
  const auto events = copy_optional_column<std::int64_t>(options.track_event, "track_event",
                                                         track_count, "tracks", 0);
  std::vector<CandidateRange> ranges(track_count);
  double pair_count = 0;
  serial_loop(track_count, [&](std::size_t i) {
    ranges[i] = index.find_range(events[i]);
    pair_count += static_cast<double>(ranges[i].end - ranges[i].begin);
  });
  constexpr std::size_t chunk_size = 256;
  const auto count = static_cast<double>(track_count);
  const int gpu = choose_row_device(
      options.device, validator.gpu, 3e-9 * pair_count, std::ceil(count / chunk_size),
      30 * sizeof(Real) * count +
          static_cast<double>(sizeof(ClusterCandidate) * index.events.size()));

  ClusterMatches<Real> result{Array<std::int64_t>(track_count, gpu),
                              {},
                              Array<Real>(track_count, gpu),
                              Array<Real>(track_count, gpu),
                              Array<Real>(2 * track_count, gpu),
                              Array<Real>(clusters.resolution ? track_count : 0, gpu)};
  InputStager stager(gpu);
  for_each_row(
      MatchOperation<Real>{
          stager.stage(tracks.status), stager.stage(tracks.position),
          stager.stage(tracks.direction), stager.stage(tracks.curvilinear_covariance),
          stager.stage(index.candidates), stager.stage(ranges), options.max_distance,
          options.max_chi2, options.depth_range[0], options.depth_range[1], result.cluster.data(),
          result.distance.data(), result.depth.data(), result.residual.data(),
          clusters.resolution ? result.chi2.data() : nullptr},
      track_count, gpu, chunk_size);
  result.is_best = mark_best_tracks(to_vector(result.cluster),
                                    to_vector(clusters.resolution ? result.chi2 : result.distance),
                                    clusters.position.size() / 3);
  move_to_memory(result.cluster, validator.gpu);
  move_to_memory(result.is_best, validator.gpu);
  for (Array<Real>* column : {&result.distance, &result.depth, &result.residual, &result.chi2}) {
    move_to_memory(*column, validator.gpu);
  }
  return result;
}

template ClusterMatches<float> match_clusters(const TrackTangents<float>&, const ClusterPoints&,
                                              const MatchOptions&);
template ClusterMatches<double> match_clusters(const TrackTangents<double>&, const ClusterPoints&,
                                               const MatchOptions&);

}  // namespace femtobarn::tracks
