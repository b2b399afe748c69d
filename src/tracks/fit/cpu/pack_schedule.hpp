#pragma once

// The division of a chunk's tracks into packs of equal hit count.

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "femtobarn/core/interrupt.hpp"
#include "tracks/fit/cpu/fit.hpp"
#include "tracks/fit/cpu/packed_tracks.hpp"

namespace femtobarn::tracks::cpu {

/// Sets all of a track's results to 0, and its status to the reason why it is not fitted.
template <class Real>
void reject_track(const Batch<Real>& batch, std::int64_t track) {
  const std::int64_t first_hit = batch.inputs.offsets[track];
  const std::int64_t end_hit = batch.inputs.offsets[track + 1];
  for_each_output(batch.settings, batch.outputs, batch.outputs,
                  [&]<class T>(ColumnShape shape, T* column, T*) {
                    if (column == nullptr) return;
                    std::fill(column + shape.get_offset(track, first_hit),
                              column + shape.get_offset(track + 1, end_hit), T{});
                  });
  batch.outputs.status[track] = get_rejection_status(end_hit - first_hit);
}

/// A counting sort of tracks by hit count. Bucket 0 has those with an invalid count, and bucket 1
/// those that are not selected.
class PackSchedule {
 public:
  /// Selects the tracks [first, end) or, given `statuses`, those that have deferred_status.
  PackSchedule(const std::int64_t* hit_offsets, std::int64_t first, std::int64_t end,
               const Status* statuses)
      : first_(first), end_(end) {
    const auto track_count = static_cast<int>(end - first);
    hit_offsets += first;
    const auto count_hits = [&](int track) { return hit_offsets[track + 1] - hit_offsets[track]; };
    const auto get_bucket = [&](int track) {
      if (statuses != nullptr && statuses[first + track] != deferred_status) return 1;
      const std::int64_t hit_count = count_hits(track);
      return hit_count < min_hits || hit_count > max_hits ? 0 : static_cast<int>(hit_count);
    };
    std::int64_t varying_bits = 0;
    for (int i = 1; i < track_count; ++i) varying_bits |= count_hits(i) ^ count_hits(0);
    if (varying_bits == 0 && statuses == nullptr) {
      last_bucket_ = get_bucket(0);
      std::iota(order_.begin(), order_.begin() + track_count, std::uint16_t{0});
      std::fill_n(offsets_.begin(), last_bucket_ + 1, 0);
      offsets_[last_bucket_ + 1] = track_count;
      return;
    }
    for (int i = 0; i < track_count; ++i) last_bucket_ = std::max(last_bucket_, get_bucket(i));
    std::fill_n(offsets_.begin(), last_bucket_ + 3, 0);
    for (int i = 0; i < track_count; ++i) ++offsets_[get_bucket(i) + 2];
    std::partial_sum(offsets_.begin(), offsets_.begin() + last_bucket_ + 2, offsets_.begin());
    for (int i = 0; i < track_count; ++i) {
      order_[offsets_[get_bucket(i) + 1]++] = static_cast<std::uint16_t>(i);
    }
  }

  [[nodiscard]] int get_max_hit_count() const { return last_bucket_; }

  /// Loads packs of equal hit count into the first elements of `tracks`, and calls
  /// `body(indices)` with a span of their PackIndices, until all packs are done.
  template <class Real, class Body>
  void for_each_group(const Batch<Real>& batch, std::span<PackedTracks> tracks,
                      const Body& body) const {
    for (int hit_count = min_hits; hit_count <= last_bucket_; ++hit_count) {
      for (int index = offsets_[hit_count]; index < offsets_[hit_count + 1];) {
        if (hit_count > max_hits_with_default_material) InterruptScope::poll();
        PackIndices packs[max_group_size];
        const std::size_t pack_count =
            load_group<simd::instruction_set>(batch.inputs, hit_count, index, tracks, packs);
        index += static_cast<int>(pack_count) * lane_count;
        body(std::span<const PackIndices>(packs, pack_count));
      }
    }
  }

  /// Loads each pack into `tracks`, and calls `body(indices)`.
  template <class Real, class Body>
  void for_each_pack(const Batch<Real>& batch, PackedTracks& tracks, const Body& body) const {
    for_each_group(batch, {&tracks, 1},
                   [&](std::span<const PackIndices> packs) { body(packs[0]); });
  }

  /// Overwrites the rows of the tracks that have an invalid hit count or an unknown direction.
  template <class Real>
  void reject_unfittable_tracks(const Batch<Real>& batch) const {
    for (int i = 0; i < offsets_[1]; ++i) reject_track(batch, first_ + order_[i]);
    if (!batch.settings.has_unknown_directions) return;
    for (std::int64_t track = first_; track < end_; ++track) {
      if (batch.inputs.unknown_direction[track]) reject_track(batch, track);
    }
  }

 private:
  /// Loads packs of `hit_count` hits, from `index` of `order_` onwards, until `tracks` is full or
  /// none remain. Returns their number.
  template <InstructionSet, class Real>
  std::size_t load_group(const Inputs<Real>& inputs, int hit_count, int index,
                         std::span<PackedTracks> tracks, PackIndices* packs) const;

  std::int64_t first_, end_;
  int last_bucket_ = 0;
  std::array<std::uint16_t, max_chunk_size> order_;
  std::array<int, max_hits + 3> offsets_;  ///< of the buckets in `order_`
};

}  // namespace femtobarn::tracks::cpu
