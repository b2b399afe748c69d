#pragma once

// The three kernels that process a wave: consecutive events that are in flight together. Event
// `first_event + i` of a job uses slot i, and row i of the grid.

#include <cuda_runtime_api.h>

#include "calo/event/scratch.hpp"

namespace femtobarn::calo {

/// The counters of one event on the GPU, which must be zero before each wave.
struct EventSlot {
  alignas(128) EventCounters counters;
  SubgroupCounters subgroup_counters;
  alignas(128) u32 barrier_counter;
};

struct Wave {
  Scratch scratch;                 ///< of slot 0
  std::size_t slot_scratch_bytes;  ///< the distance to the scratch memory of the next slot
  EventSlot* slots;
  const i64* first_cells;  ///< of each event of a job of hits; null for a geometry
  i64 first_event;
  u32 event_count;
};

/// Running totals over the events so far.
struct OutputTotals {
  u64 cluster_count, cell_count;
  u32 required_group_capacity;  ///< the largest group count of an event that overflowed, or 0
};

/// The result arrays. An event that exceeds their capacity is not written, but counts in the
/// totals.
struct OutputArrays {
  i64* event_offsets;
  i64* cell_offsets;
  std::int32_t* cells;
  float* weights;
  float* values;
  std::int32_t* status;
  std::int32_t* non_finite_cells;
  std::int32_t* late_cells;
  u64 cluster_capacity, cell_capacity;
  const OutputTotals* totals_before = nullptr;  ///< null for the first wave
  OutputTotals* totals_after = nullptr;
  OutputTotals* host_totals = nullptr;  ///< a copy of `totals_after` in pinned memory
};

/// Returns how many blocks of the clustering kernel can be resident on the current GPU.
u32 count_resident_blocks(int multiprocessor_count);

/// Queues find_clusters for each event of `wave`.
void launch_clustering_kernel(const Job& job, const Wave& wave, u32 blocks_per_event,
                              cudaStream_t stream);

/// Queues the kernel that writes the clusters of `wave`, with their moments, to `outputs`.
void launch_output_kernel(const Job& job, const Wave& wave, const OutputArrays& outputs,
                          int multiprocessor_count, cudaStream_t stream);

/// Queues reset_cell_states for each event of `wave`.
void launch_reset_kernel(const Wave& wave, u32 blocks_per_event, cudaStream_t stream);

}  // namespace femtobarn::calo
