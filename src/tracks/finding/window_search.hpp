#pragma once

// The search for the hits of least chi2 in the window of each candidate.

#include "tracks/finding/navigation.hpp"

namespace femtobarn::tracks::finding {

inline constexpr int max_hits_per_layer = 3;

/// The hits of least chi2 in a window, best first. The result does not depend on the order of the
/// insertions.
template <class T>
struct BestHits {
  T hit[max_hits_per_layer], chi2[max_hits_per_layer];
  T count = 0;  ///< of all hits in the window; exact up to max_listed_hits

  FEMTOBARN_HOST_DEVICE BestHits() {
    FEMTOBARN_UNROLL
    for (int i = 0; i < max_hits_per_layer; ++i) {
      hit[i] = 0;
      chi2[i] = T(max_hit_chi2);
    }
  }

  /// Returns values[i] without a variable index, which would move the array out of a GPU's
  /// registers.
  FEMTOBARN_HOST_DEVICE static T select_rank(const T (&values)[max_hits_per_layer], int i) {
    static_assert(max_hits_per_layer == 3);
    return i == 0 ? values[0] : i == 1 ? values[1] : values[2];
  }

  FEMTOBARN_HOST_DEVICE void insert(T new_hit, T new_chi2) {
    FEMTOBARN_UNROLL
    for (int i = 0; i < max_hits_per_layer; ++i) {
      const Mask<T> is_better = new_chi2 < chi2[i] || (new_chi2 == chi2[i] && new_hit < hit[i]);
      const T displaced_hit = math::select(is_better, hit[i], new_hit);
      const T displaced_chi2 = math::select(is_better, chi2[i], new_chi2);
      assign_where(is_better, hit[i], new_hit);
      assign_where(is_better, chi2[i], new_chi2);
      new_hit = displaced_hit;
      new_chi2 = displaced_chi2;
    }
  }
};

/// Lanes that follow candidates. Several threads of a GPU may follow the same candidate, and share
/// the hits of its windows. Only share 0 stores results.
template <class L>
concept CandidateLanes = LaneSet<L> && requires(const Job& job, BestHits<typename L::Real> best) {
  { L::get_share(job) } -> std::same_as<int>;
  { L::get_share_count(job) } -> std::same_as<int>;
  /// merge_shares(job, best) gives each of those threads the best hits of all.
  L::merge_shares(job, best);
};

/// Lists the hits in each lane's window with a scan of their coordinates, and then compares one hit
/// of each list at a time with the tracks.
template <CandidateLanes Lanes, class T>
FEMTOBARN_STAGE BestHits<T> search_window(const Job& job, const TrackState<T>& track,
                                          const T& candidate, const LaneIndices<T>& segments,
                                          const SearchWindow<T>& window, const Mask<T>& is_active) {
  constexpr int lanes = lane_count<T>;
  constexpr int list_size = lanes == 1 ? 1 : 16;
  const int first_offset = Lanes::get_share(job) * Lanes::width;
  const int stride = Lanes::get_share_count(job) * Lanes::width;
  T excluded_hits[max_retries];
  FEMTOBARN_UNROLL
  for (int i = 0; i < max_retries; ++i) {
    excluded_hits[i] = job.strips == nullptr ? T(-1) : generate_lanes<T>([&](int lane) {
      return job.candidates[get_index_lane(candidate, lane)].excluded_hits[i];
    });
  }
  AzimuthRange ranges[lanes];
  for_each_lane<T>(is_active, [&](int lane) {
    ranges[lane] =
        AzimuthRange(job, job.segments[segments.lanes[lane]], get_lane(window.azimuth, lane),
                     get_lane(window.azimuth_width, lane));
    if (ranges[lane].count_hits() > max_window_hits) [[unlikely]] {
      ranges[lane] = AzimuthRange();
      mark_capped(job, segments.lanes[lane] / job.geometry.surface_count);
    }
  });

  BestHits<T> best;
  int totals[lanes] = {};
  for (int max_count = list_size; max_count >= list_size;) {
    float lists[lanes][list_size + Lanes::width - 1];
    int counts[lanes];
    max_count = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      AzimuthRange range = ranges[lane];
      const float centre = get_lane(window.coordinate, lane);
      const float width = get_lane(window.coordinate_width, lane);
      int count = 0;
      for (; count < list_size && range.has_hits(); range.position += stride) {
        const int i = range.position + first_offset;
        const typename Lanes::Selection selection(
            Lanes::get_indices() < static_cast<float>(range.end - i) &&
            math::abs(Lanes::load(job.free_coordinate + i) - centre) < width);
        selection.store(lists[lane] + (lanes == 1 ? 0 : count), Lanes::load(job.free_hits + i));
        count += selection.count;
      }
      totals[lane] += count;
      ranges[lane] = totals[lane] > max_listed_hits ? AzimuthRange() : range;
      counts[lane] = count;
      max_count = math::max(max_count, count);
    }
    const T count = generate_lanes<T>([&](int lane) { return counts[lane]; });
    for (int i = 0; i < max_count; ++i) {
      Mask<T> is_listed = count > static_cast<float>(i);
      const T hit = math::select(
          is_listed, generate_lanes<T>([&](int lane) { return lists[lane][lanes == 1 ? 0 : i]; }),
          T(0));
      if (job.strips != nullptr) {
        FEMTOBARN_UNROLL
        for (const T& excluded : excluded_hits) is_listed = is_listed && hit != excluded;
      }
      best.insert(hit,
                  math::select(is_listed, track.compute_residual(job, LaneIndices<T>(hit)).chi2,
                               T(2 * max_hit_chi2)));
    }
  }
  best.count = generate_lanes<T>([&](int lane) { return totals[lane]; });
  Lanes::merge_shares(job, best);
  return best;
}

template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_strip(const Job& job, const T& hit) {
  if (job.strips == nullptr) return Mask<T>(false);
  const Quad<T> strip = gather_quad(job.strips, LaneIndices<T>(hit), 0);
  return square(strip.a) + square(strip.b) + square(strip.c) > 0;
}

/// As search_window, but if the best hit is one of several strips, each of them is tried. The first
/// of the result is that which agrees best with a strip on another sensor, such as its stereo
/// partner.
template <CandidateLanes Lanes, class T>
FEMTOBARN_HOST_DEVICE BestHits<T> select_hits(const Job& job, const TrackState<T>& track,
                                              const T& candidate, const LaneIndices<T>& segments,
                                              const SearchWindow<T>& window,
                                              const Mask<T>& is_active) {
  const BestHits<T> best = search_window<Lanes>(job, track, candidate, segments, window, is_active);
  if (job.strips == nullptr) [[likely]]
    return best;
  const Mask<T> is_ambiguous =
      best.chi2[1] < max_hit_chi2 && best.count <= max_listed_hits && is_strip(job, best.hit[0]);
  BestHits<T> result = best;
  T min_chi2 = 2 * max_hit_chi2;
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < max_hits_per_layer; ++i) {
    const T hit = best.select_rank(best.hit, i);
    const T chi2 = best.select_rank(best.chi2, i);
    const Mask<T> is_tried = is_ambiguous && chi2 < at_most(min_chi2, T(max_hit_chi2));
    if (!math::any(is_tried)) break;
    TrackState<T> trial = track;
    trial.update(track.compute_residual(job, LaneIndices<T>(hit)), is_tried);
    const BestHits<T> found =
        search_window<Lanes>(job, trial, candidate, segments, window, is_tried);
    BestHits<T> ordered;
    ordered.insert(hit, T(-1));
    FEMTOBARN_UNROLL
    for (int j = 0; j < max_hits_per_layer; ++j)
      ordered.insert(found.hit[j],
                     math::select(found.hit[j] == hit, T(2 * max_hit_chi2), found.chi2[j]));
    const T pair_chi2 = chi2 + at_most(ordered.chi2[1], T(unpaired_strip_chi2));
    const Mask<T> is_better = is_tried && pair_chi2 < min_chi2;
    assign_where(is_better, min_chi2, pair_chi2);
    FEMTOBARN_UNROLL
    for (int j = 0; j < max_hits_per_layer; ++j) {
      assign_where(is_better, result.hit[j], ordered.hit[j]);
      assign_where(is_better, result.chi2[j], ordered.chi2[j]);
    }
  }
  return result;
}

}  // namespace femtobarn::tracks::finding
