#pragma once

// The search for the best cluster of one track.

#include <limits>

#include "femtobarn/tracks/matching.hpp"
#include "tracks/derived/row_operations.hpp"
#include "tracks/propagation/stepper.hpp"

namespace femtobarn::tracks {

/// A cluster that may be matched.
struct ClusterCandidate {
  Vector3<double> position;
  double variance;  ///< of the centroid across the shower, in mm^2
  std::int64_t index;
};

/// The candidates of one track's event.
struct CandidateRange {
  std::int64_t begin, end;
};

template <class Real>
struct MatchOperation {
  const Status* status;
  const Real *position, *direction, *covariance;
  const ClusterCandidate* candidates;
  const CandidateRange* ranges;
  double max_distance, max_chi2, min_depth, max_depth;
  std::int64_t* cluster;
  Real *distance, *depth, *residual;
  Real* chi2;  ///< null to rank by distance

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    const Vector3<double> origin = load_vector(position, row);
    const Vector3<double> tangent = load_vector(direction, row);
    const CurvilinearFrame<double> frame = make_curvilinear_frame(tangent);
    TrackCovariance<double> track_covariance;
    for (int i = 0; i < covariance_size; ++i) {
      track_covariance.elements[i] = covariance[covariance_size * row + i];
    }

    struct Match {
      std::int64_t index;
      double distance2, depth, u, v, rank;
    } best{-1, nan, nan, nan, nan, nan};
    const std::int64_t end = status[row] == Status::ok ? ranges[row].end : 0;
    for (std::int64_t i = ranges[row].begin; i < end; ++i) {
      const Vector3<double> offset = candidates[i].position - origin;
      Match match{candidates[i].index,  0, dot(offset, tangent), dot(offset, frame.u),
                  dot(offset, frame.v), 0};
      const double length = math::max(min_depth, math::min(match.depth, max_depth));
      match.rank = match.distance2 =
          square(match.u) + square(match.v) + square(match.depth - length);
      if (!(match.distance2 <= square(max_distance))) continue;
      if (chi2 != nullptr) {
        TrackCovariance<double> c = track_covariance;
        c.apply_shear(state::psi, state::u, length);
        c.apply_shear(state::tau, state::v, length);
        const double uu = c(state::u, state::u) + candidates[i].variance;
        const double vv = c(state::v, state::v) + candidates[i].variance;
        const double uv = c(state::u, state::v);
        match.rank = (vv * square(match.u) - 2 * uv * match.u * match.v + uu * square(match.v)) /
                     (uu * vv - uv * uv);
        if (!(match.rank <= max_chi2)) continue;
      }
      if (best.index < 0 || match.rank < best.rank) best = match;
    }
    cluster[row] = best.index;
    distance[row] = math::sqrt(best.distance2);
    depth[row] = best.depth;
    residual[2 * row] = best.u;
    residual[2 * row + 1] = best.v;
    if (chi2 != nullptr) chi2[row] = best.rank;
  }
};

}  // namespace femtobarn::tracks
