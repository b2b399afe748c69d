#pragma once

// The memory of one event's search for primary vertices, and the loops over it.

#include "core/bump_allocator.hpp"
#include "core/sort_key.hpp"
#include "core/thread_group.hpp"
#include "tracks/vertexing/track_columns.hpp"

namespace femtobarn::tracks {

/// A vertex visits the tracks within so many times PrimaryEventState::scale in z.
inline constexpr float vertex_window = 3;

/// A vertex as a component of the mixture along z.
struct MixtureComponent {
  float z;
  float multiplicity;  ///< the expected number of tracks
  float information;   ///< the inverse variance of `z`
  float cost;          ///< in log likelihood, of the cheaper of removing and merging it
  bool prefers_merge;  ///< with the next component
  bool is_removed;
};

/// A vertex of the adaptive fit. Its position is relative to the beam, and z to `window_z` too.
struct AdaptiveVertex {
  Vector3<double> position;
  Symmetric3<double> covariance;
  double chi2, weight_sum, sum_pt2;
  float window_z;  ///< the centre of the range of tracks that the fit visits
  float multiplicity;
  float step_chi2;  ///< the square of the last step, in standard deviations
  bool is_frozen;   ///< whether it and its neighbours have converged
  std::uint32_t track_count, inverted_first_track, last_track, rank;
};

/// The transverse position and covariance of the beam, and its length. `position.z` is the origin
/// of all z values of an event.
struct BeamLine {
  Vector3<double> position;
  Symmetric2<double> width;
  double z_variance;
};

/// The values that all threads of an event read.
struct PrimaryEventState {
  BeamLine beam;
  float scale;  ///< the largest z error of a track in the mixture, in mm
  std::uint32_t counter, vertex_count;
};

/// The arrays of consecutive events. An event of n tracks has n + padding elements of each.
struct PrimaryArrays {
  /// Lets a SIMD pack be loaded at any track.
  static constexpr std::uint32_t padding = 16;

  BeamTrack* unsorted;
  std::uint32_t* selection;                         ///< two for each track
  std::uint64_t *keys, *key_buffer;                 ///< two for each track
  MixtureComponent *components, *component_buffer;  ///< two for each track
  AdaptiveVertex *vertices, *vertex_buffer;

  // The tracks near the beam, sorted by `z`, their position under the beam constraint.
  std::uint32_t* rows;
  std::int32_t* labels;
  float *z, *inverse_sigma;
  float* max_pull2;  ///< beyond which the track's Gaussian is 0, so that it ends within the window
  float* peak_density;  ///< of the track's Gaussian; 0 for a track that is not in the mixture
  float *background, *density, *peak_ratio;  ///< `peak_ratio` is `peak_density` over `density`
  float *seed_gain, *seed_multiplicity;
  float *d0, *z0_offset, *cos_phi, *sin_phi, *slope, *half_curvature;  ///< z0 is z + z0_offset
  float *variance_u, *covariance_uv, *variance_v, *weight_uu, *weight_uv, *weight_vv;
  float* weight_scale;

  /// Calls `visit(array, elements_per_track)` for each array.
  template <class Visitor>
  FEMTOBARN_HOST_DEVICE void for_each_array(const Visitor& visit) {
    const auto visit_all = [&](std::size_t width, auto*&... arrays) {
      (visit(arrays, width), ...);
    };
    visit_all(2, selection, keys, key_buffer, components, component_buffer);
    visit_all(1, unsorted, vertices, vertex_buffer, rows, labels, z, inverse_sigma, max_pull2,
              peak_density, background, density, peak_ratio, seed_gain, seed_multiplicity, d0,
              z0_offset, cos_phi, sin_phi, slope, half_curvature, variance_u, covariance_uv,
              variance_v, weight_uu, weight_uv, weight_vv, weight_scale);
  }
};

/// A finished vertex.
struct PrimaryRecord {
  Vector3<double> position;
  Symmetric3<double> covariance;
  double chi2, ndf, sum_pt2;
  std::int32_t track_count;
  VertexStatus status;
};

/// A call of find_vertices, for the events from `first_event` on that `arrays` has room for.
struct PrimaryJob {
  TrackColumns tracks;
  const std::int64_t* track_offsets;
  bool has_beam_spot;
  BeamLine beam;  ///< without a beam spot, the point from which the estimate starts
  float min_gain;
  std::uint32_t min_tracks;

  std::int64_t first_event;
  PrimaryArrays arrays;

  PrimaryEventState* states;
  PrimaryRecord* records;  ///< those of an event start at half the index of its first track
  std::int64_t* labels;    ///< within the event
  double* weights;
};

/// Returns exp(-chi2 / 2) within 3e-4 for a chi2 below `max_chi2`, at most 36; and otherwise 0.
template <class T>
FEMTOBARN_HOST_DEVICE T approximate_gaussian(const T& chi2,
                                             const std::type_identity_t<T>& max_chi2) {
  const T x = chi2 * (-1.F / 64);
  T y =
      1 + x * (1 + x * (0.5F + x * (1.F / 6 + x * (1.F / 24 + x * (1.F / 120 + x * (1.F / 720))))));
  y = math::select(chi2 < max_chi2, y, T(0));
  return square(square(square(square(square(y)))));
}

/// One event, the threads that work on it, and their float or SIMD pack T.
template <class T, ThreadGroup Threads>
struct PrimaryEvent : PrimaryArrays {
  static constexpr std::uint32_t pack_size = lane_count<T>;
  static_assert(pack_size <= padding);

  Threads& threads;
  PrimaryEventState& state;
  std::uint32_t track_count = 0;  ///< of the sorted arrays

  /// Indices in the order of their keys.
  struct SortedIndices {
    const std::uint64_t* keys;
    std::uint32_t count;
    FEMTOBARN_HOST_DEVICE std::uint32_t operator[](std::uint32_t i) const {
      return static_cast<std::uint32_t>(keys[i]);
    }
  };

  FEMTOBARN_HOST_DEVICE static T load(const float* array, std::uint32_t index) {
    if constexpr (pack_size == 1) {
      return array[index];
    } else {
      T result;
      __builtin_memcpy(static_cast<void*>(&result), array + index, sizeof(T));
      return result;
    }
  }

  FEMTOBARN_HOST_DEVICE static void store(float* array, std::uint32_t index, const T& value) {
    if constexpr (pack_size == 1) {
      array[index] = value;
    } else {
      __builtin_memcpy(array + index, &value, sizeof(T));
    }
  }

  /// Returns the sum over the lanes of a pack and of a LaneGroup.
  template <LaneGroup Lanes>
  FEMTOBARN_HOST_DEVICE static double sum(const Lanes& lanes, const T& value) {
    if constexpr (pack_size == 1) {
      return lanes.sum(double{value});
    } else {
      return lanes.sum(double{reduce(value)});
    }
  }

  /// Returns the first index below `count` whose ascending `get_z` is at least `limit`, or `count`.
  template <class GetZ>
  FEMTOBARN_HOST_DEVICE static std::uint32_t find_first(std::uint32_t count, float limit,
                                                        const GetZ& get_z) {
    if (count == 0) return 0;
    std::uint32_t index = 0;
    for (std::uint32_t remaining = count; remaining > 1; remaining -= remaining / 2)
      index += get_z(index + remaining / 2) < limit ? remaining / 2 : 0;
    return index + (get_z(index) < limit ? 1 : 0);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE std::uint32_t find_first_track(float limit) const {
    return find_first(track_count, limit, [&](std::uint32_t i) { return z[i]; });
  }

  /// Calls `body(i)` for the packs of tracks with z from `lower` to `upper`. The last pack may
  /// reach further.
  template <LaneGroup Lanes, class Body>
  FEMTOBARN_HOST_DEVICE void for_each_pack_between(const Lanes& lanes, float lower, float upper,
                                                   const Body& body) const {
    const std::uint32_t begin = find_first_track(lower);
    const std::uint32_t count = find_first_track(upper) - begin;
    lanes.for_each((count + pack_size - 1) / pack_size,
                   [&](std::uint32_t pack) { body(begin + pack * pack_size); });
  }

  /// Calls `body(i, begin, end)` for each pack of tracks, with the range of the `count` items whose
  /// `get_z` is within `window` of the pack. Ends with a barrier.
  template <class GetZ, class Body>
  FEMTOBARN_HOST_DEVICE void for_each_pack(std::uint32_t count, float window, const GetZ& get_z,
                                           const Body& body) {
    threads.for_each((track_count + pack_size - 1) / pack_size, [&](std::uint32_t pack) {
      const std::uint32_t i = pack * pack_size;
      const float upper = z[math::min(i + pack_size, track_count) - 1] + window;
      const std::uint32_t begin = find_first(count, z[i] - window, get_z);
      std::uint32_t end = begin;
      while (end < count && get_z(end) <= upper) ++end;
      body(i, begin, end);
    });
    threads.sync();
  }

  /// Returns, to every thread, the value that `update(counter)` leaves in a counter that was 0.
  template <class Update>
  FEMTOBARN_HOST_DEVICE std::uint32_t run_with_counter(const Update& update) {
    threads.sync();
    if (threads.is_leader()) state.counter = 0;
    threads.sync();
    update(state.counter);
    threads.sync();
    return state.counter;
  }

  /// Sorts the indices below `count` that pass `is_selected` by `get_key`, a float.
  template <class Predicate, class GetKey>
  FEMTOBARN_HOST_DEVICE SortedIndices sort_selected(std::uint32_t count,
                                                    const Predicate& is_selected,
                                                    const GetKey& get_key) {
    const std::uint32_t size = run_with_counter([&](std::uint32_t& counter) {
      threads.for_each(
          count, [&](std::uint32_t i) { threads.append(selection, counter, is_selected(i), i); });
    });
    threads.for_each(size, [&](std::uint32_t i) {
      keys[i] = std::uint64_t{to_sort_key(float{get_key(selection[i])})} << 32U | selection[i];
    });
    threads.sync();
    return {sort_keys(size), size};
  }

  /// Replaces `items` by those that pass `is_selected`, sorted by `get_key`. Returns their number.
  template <class Item, class Predicate, class GetKey>
  FEMTOBARN_HOST_DEVICE std::uint32_t compact(Item*& items, Item*& buffer, std::uint32_t count,
                                              const Predicate& is_selected, const GetKey& get_key) {
    const SortedIndices order = sort_selected(count, is_selected, get_key);
    threads.for_each(order.count, [&](std::uint32_t i) { buffer[i] = items[order[i]]; });
    threads.sync();
    Item* const sorted = buffer;
    buffer = items;
    items = sorted;
    return order.count;
  }

  FEMTOBARN_OUT_OF_LINE const std::uint64_t* sort_keys(std::uint32_t size) {
    return threads.sort_segments(keys, key_buffer, size, size,
                                 [size](std::uint64_t) { return SortSegment{0, size}; });
  }
};

}  // namespace femtobarn::tracks
