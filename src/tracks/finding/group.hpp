#pragma once

// A group of events that one device searches together, and the assembly of the groups' results.

#include <span>
#include <vector>

#include "tracks/finding/plan.hpp"

namespace femtobarn::tracks::finding {

/// Scratch memory that grows on demand. Growing discards the contents.
class ScratchBuffer {
 public:
  void* reserve(std::size_t bytes, int gpu) {
    if (bytes > buffer_.bytes()) {
      buffer_ = Buffer();
      buffer_ = Buffer(bytes + bytes / 4, gpu);
    }
    return buffer_.data();
  }
  [[nodiscard]] std::size_t bytes() const { return buffer_.bytes(); }

 private:
  Buffer buffer_;
};

/// The memory with which one CPU thread, or one GPU, searches groups.
struct GroupScratch {
  ScratchBuffer input, hits, seed_slots, seeds, candidates;
  ScratchBuffer executor;
  Buffer pinned;  ///< for the totals of a GPU's scans

  [[nodiscard]] std::size_t bytes() const {
    return input.bytes() + hits.bytes() + seed_slots.bytes() + seeds.bytes() + candidates.bytes() +
           executor.bytes() + pinned.bytes();
  }
};

/// A hit of a track, in the result of a group.
struct TrackElement {
  int row, track, layer_index;
};

struct EventGroup {
  std::int64_t first_row = 0;
  std::vector<int> event_offsets{0};  ///< relative to `first_row`
  InputColumns input{};               ///< from `first_row` on, in the device's memory

  std::span<EventCounters> event_counters;
  std::span<PassCounts> pass_counts;
  Array<TrackRecord> tracks;
  Array<TrackElement> elements;
};

/// For each element of a group: copies it, and the track of the same index, into the call's result.
struct MergeGroup {
  const TrackRecord* tracks;
  const TrackElement* elements;
  int track_count;
  std::int64_t first_row, first_track, first_element;
  std::int64_t *label, *hits, *offsets;
  std::int32_t *hit_layers, *holes, *pass_index;
  float* score;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t i) const {
    const TrackElement element = elements[i];
    label[first_row + element.row] = first_track + element.track;
    hits[first_element + i] = first_row + element.row;
    hit_layers[first_element + i] = element.layer_index;
    if (i >= track_count) return;
    offsets[first_track + i] = first_element + tracks[i].first_element;
    score[first_track + i] = tracks[i].score;
    holes[first_track + i] = tracks[i].holes;
    pass_index[first_track + i] = tracks[i].pass_index;
  }
};

/// For each element of `rows`: copies a hit into the arrays of a fit.
template <class Real>
struct GatherHits {
  const Real *position, *covariance, *strips, *layer_thickness;
  const std::int64_t* rows;
  const std::int32_t* hit_layers;
  std::int64_t row_count, layer_count;
  Real *track_position, *track_covariance, *track_strips, *track_thickness;
  std::int64_t* invalid_index;  ///< receives the index of an element that is out of range

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t i) const {
    const std::int64_t row = rows[i];
    if (row < 0 || row >= row_count || hit_layers[i] < 0 || hit_layers[i] >= layer_count) {
      *invalid_index = i;
      return;
    }
    for (int j = 0; j < 3; ++j) track_position[3 * i + j] = position[3 * row + j];
    for (int j = 0; j < 6; ++j) track_covariance[6 * i + j] = covariance[6 * row + j];
    for (int j = 0; j < 3 && strips != nullptr; ++j) track_strips[3 * i + j] = strips[3 * row + j];
    track_thickness[i] = layer_thickness[hit_layers[i]];
  }
};

/// Searches a group with the calling thread, and with all threads unless it is one of them.
void search_group_on_cpu(const Plan& plan, EventGroup& group, GroupScratch& scratch,
                         InstructionSet instruction_set);

// The following are defined only in a build with CUDA, and wait for their work.

void search_group_on_gpu(const Plan& plan, EventGroup& group, GroupScratch& scratch, int gpu,
                         Stream stream);

/// Sets the bytes of `memory` to 0xFF.
void fill_bytes_on_gpu(void* memory, std::size_t bytes, int gpu, Stream stream);

/// Calls `operation(i)` for each i in [0, count). `Operation` is MergeGroup or a GatherHits.
template <class Operation>
void run_on_gpu(const Operation& operation, std::int64_t count, int gpu, Stream stream);

}  // namespace femtobarn::tracks::finding
