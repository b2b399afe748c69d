#pragma once

// Runs the kernels on events that are in GPU memory, one wave after another.
//
// The size of the result is unknown when the work is queued, so its capacity is estimated from
// earlier events. If the result or the scratch memory overflows, the work is repeated.

#include <array>

#include "calo/clustering/cuda/kernels.hpp"
#include "calo/clustering/result_builder.hpp"
#include "core/cuda/pipeline.hpp"
#include "core/cuda/runtime.hpp"

namespace femtobarn::calo {

/// Consecutive events whose results go into one set of arrays. `job` points at GPU memory only.
struct GpuChunk {
  Job job{};
  std::size_t event_count = 0;
  ResultSize capacity;  ///< of the result's arrays; set by the caller if only moments are computed
  Clusters result;
  OutputTotals* host_totals = nullptr;  ///< in pinned memory
  cuda::Event completion;
};

/// The scratch memory of one call on one GPU, which must be the current GPU. All jobs of a
/// workspace must have the same Job::scratch_cell_count.
class GpuWorkspace : public PooledWorkspace {
 public:
  explicit GpuWorkspace(int gpu);

  /// Returns the maximum number of events in a wave.
  [[nodiscard]] std::size_t get_wave_size(const Job& job) const;

  /// Sets the initial estimate of the result's size, for each entry of the input.
  void set_expected_size(double clusters_per_entry, double cells_per_entry) {
    clusters_per_entry_ = clusters_per_entry;
    cells_per_entry_ = cells_per_entry;
  }

  /// Queues the chunk's work on `stream`. Blocks only to bound the length of the queue, which an
  /// interrupted call must wait for.
  void start_chunk(GpuChunk& chunk, cudaStream_t stream);

  /// Waits until the chunk's result is complete, and truncates its arrays to their used size.
  void finish_chunk(GpuChunk& chunk, cudaStream_t stream);

  GpuChunk resident_chunk;                                      ///< a batch in GPU memory
  std::array<GpuChunk, slots_per_worker> streamed_chunks;       ///< of a batch in host memory
  std::array<cuda::ChunkUploader, slots_per_worker> uploaders;  ///< one for each streamed chunk
  Array<float> download_buffer;                                 ///< for moments, in host memory
  cuda::OwnedStream copy_stream;                                ///< overlaps with the kernels

 private:
  [[nodiscard]] u32 get_group_capacity(const Job& job) const;
  void prepare_scratch(u32 cell_count, u32 group_capacity, std::size_t slot_count,
                       cudaStream_t stream);
  OutputArrays prepare_outputs(GpuChunk& chunk, cudaStream_t stream);
  void enqueue_chunk(GpuChunk& chunk, cudaStream_t stream);
  void enqueue_wave(GpuChunk& chunk, OutputArrays& outputs, cudaStream_t stream);
  void add_stage_times(GpuChunk& chunk, double clustering_seconds, double output_seconds,
                       cudaStream_t stream);

  int gpu_;
  const GpuInfo& gpu_info_;
  u32 resident_block_count_;
  u32 min_group_capacity_ = 0;
  Buffer scratch_memory_;
  Array<EventSlot> slots_;
  Wave wave_{};
  EpochCounter epochs_;
  Array<OutputTotals> totals_;  ///< after even and odd waves
  Buffer host_totals_ = Buffer::pinned((1 + slots_per_worker) * sizeof(OutputTotals));
  cuda::Event values_cleared_, scratch_reset_;
  std::array<cuda::Event, 2> throttle_events_;

  /// Decaying maxima over recent chunks, for each entry of the input.
  double clusters_per_entry_ = 1.0 / 128, cells_per_entry_ = 1.0 / 3;
};

}  // namespace femtobarn::calo
