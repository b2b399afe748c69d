#include "calo/clustering/cuda/workspace.hpp"

#include <algorithm>
#include <numeric>

#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::calo {
namespace {

/// With fewer blocks an event, more events are in flight, and their cells do not fit the cache.
constexpr u32 min_blocks_per_event = 6;

/// The scratch memory is at most the GPU's memory divided by this, unless one event needs more.
constexpr std::size_t scratch_memory_divisor = 16;

/// The host queues at most twice this many entries ahead of the GPU.
constexpr std::size_t dense_throttle_entries = std::size_t{1} << 27;
constexpr std::size_t sparse_throttle_entries = dense_throttle_entries / 8;

/// With more than one block for 1400 cells, the cost of the barriers outweighs the parallelism.
u32 get_max_blocks_per_event(u32 cell_count) { return cell_count / 1400 + 1; }

void enqueue_clear(void* data, std::size_t bytes, cudaStream_t stream) {
  if (bytes != 0) cuda::check_status(cudaMemsetAsync(data, 0, bytes, stream), "clearing memory");
}

void enqueue_wait(const cuda::Event& event, cudaStream_t stream) {
  cuda::check_status(cudaStreamWaitEvent(stream, event), "ordering streams");
}

/// Calls `launch`. If `is_timed`, waits for the kernel and returns its seconds; otherwise returns
/// 0.
template <class Launch>
double time_launch(bool is_timed, cudaStream_t stream, const Launch& launch) {
  if (!is_timed) {
    launch();
    return 0;
  }
  const cuda::Event start(cudaEventDefault);
  const cuda::Event stop(cudaEventDefault);
  start.record(stream);
  launch();
  stop.record(stream);
  stop.wait();
  float milliseconds = 0;
  cuda::check_status(cudaEventElapsedTime(&milliseconds, start, stop), "timing a kernel");
  return 1e-3 * milliseconds;
}

}  // namespace

GpuWorkspace::GpuWorkspace(int gpu)
    : gpu_(gpu),
      gpu_info_(cuda::get_inventory().gpus.at(gpu)),
      resident_block_count_(count_resident_blocks(gpu_info_.multiprocessors)),
      totals_(2, gpu) {
  auto* host_totals = static_cast<OutputTotals*>(host_totals_.data());
  resident_chunk.host_totals = host_totals++;
  for (GpuChunk& chunk : streamed_chunks) chunk.host_totals = host_totals++;
}

u32 GpuWorkspace::get_group_capacity(const Job& job) const {
  return std::max(min_group_capacity_, job.min_group_capacity);
}

std::size_t GpuWorkspace::get_wave_size(const Job& job) const {
  const u32 cell_count = job.scratch_cell_count;
  const std::size_t slot_bytes = Scratch::count_bytes(cell_count, get_group_capacity(job));
  const std::size_t max_resident_events =
      resident_block_count_ / std::min(min_blocks_per_event, get_max_blocks_per_event(cell_count));
  return std::max<std::size_t>(
      1, std::min(max_resident_events, gpu_info_.memory / scratch_memory_divisor / slot_bytes));
}

void GpuWorkspace::start_chunk(GpuChunk& chunk, cudaStream_t stream) {
  // `margin` covers the fluctuations of a small chunk. An estimate is capped at a quarter of the
  // GPU's memory.
  const auto estimate_capacity = [&](double count_per_entry, std::size_t margin,
                                     std::size_t element_bytes) {
    const double expected_count =
        count_per_entry * static_cast<double>(chunk.job.inputs.entry_count);
    return std::min(static_cast<std::size_t>(1.25 * expected_count) + margin,
                    gpu_info_.memory / 4 / element_bytes);
  };
  if (chunk.job.first_stage != FirstStage::moments) {
    const std::size_t row_bytes = sizeof(i64) + chunk.job.plan.column_count * sizeof(float);
    chunk.capacity.clusters = estimate_capacity(clusters_per_entry_, 2048, row_bytes);
    chunk.capacity.cells =
        estimate_capacity(cells_per_entry_, 1 << 16, sizeof(u32) + sizeof(float));
  }
  enqueue_chunk(chunk, stream);
}

void GpuWorkspace::finish_chunk(GpuChunk& chunk, cudaStream_t stream) {
  const OutputTotals& totals = *chunk.host_totals;
  chunk.completion.wait();
  while (totals.required_group_capacity != 0 || totals.cluster_count > chunk.capacity.clusters ||
         totals.cell_count > chunk.capacity.cells) {
    chunk.capacity.clusters = std::max(chunk.capacity.clusters, totals.cluster_count);
    chunk.capacity.cells = std::max(chunk.capacity.cells, totals.cell_count);
    // Another chunk may have increased the group capacity since this chunk was started.
    const u32 group_capacity = get_group_capacity(chunk.job);
    if (totals.required_group_capacity > group_capacity) {
      min_group_capacity_ = grow_group_capacity(group_capacity, totals.required_group_capacity);
    }
    enqueue_chunk(chunk, stream);
    chunk.completion.wait();
  }
  chunk.result.cell_offsets.reset(totals.cluster_count + 1, gpu_);
  chunk.result.cells.reset(totals.cell_count, gpu_);
  chunk.result.weights.reset(totals.cell_count, gpu_);
  if (chunk.job.first_stage == FirstStage::moments) return;
  const auto update_estimate = [&](double& count_per_entry, u64 count) {
    const double entry_count = std::max(static_cast<double>(chunk.job.inputs.entry_count), 1e4);
    count_per_entry = std::max(0.75 * count_per_entry, static_cast<double>(count) / entry_count);
  };
  update_estimate(clusters_per_entry_, totals.cluster_count);
  update_estimate(cells_per_entry_, totals.cell_count);
}

void GpuWorkspace::prepare_scratch(u32 cell_count, u32 group_capacity, std::size_t slot_count,
                                   cudaStream_t stream) {
  if (group_capacity == wave_.scratch.group_capacity && slot_count <= slots_.size()) return;
  wave_.slot_scratch_bytes = Scratch::count_bytes(cell_count, group_capacity);
  scratch_memory_ = Buffer();
  scratch_memory_ = Buffer(slot_count * wave_.slot_scratch_bytes, gpu_);
  slots_.reset(slot_count, gpu_);
  wave_.scratch.assign_buffers(scratch_memory_.data(), cell_count, group_capacity);
  wave_.slots = slots_.data();
  enqueue_clear(scratch_memory_.data(), scratch_memory_.bytes(), stream);
  enqueue_clear(wave_.slots, slot_count * sizeof(EventSlot), stream);
}

OutputArrays GpuWorkspace::prepare_outputs(GpuChunk& chunk, cudaStream_t stream) {
  const auto allocate = [&](auto& array, std::size_t size) {
    array.reset(size, gpu_);
    return array.data();
  };
  Clusters& result = chunk.result;
  ResultSize& capacity = chunk.capacity;
  capacity.clusters = count_chunks(capacity.clusters, 64) * 64;  // JAX requires aligned columns
  const OutputArrays outputs{
      .event_offsets = allocate(result.event_offsets, chunk.event_count + 1),
      .cell_offsets = allocate(result.cell_offsets, capacity.clusters + 1),
      .cells = allocate(result.cells, capacity.cells),
      .weights = allocate(result.weights, capacity.cells),
      .values = allocate(result.values, capacity.clusters * chunk.job.plan.column_count),
      .status = allocate(result.status, chunk.event_count),
      .non_finite_cells = allocate(result.non_finite_cells, chunk.event_count),
      .late_cells = allocate(result.late_cells, chunk.event_count),
      .cluster_capacity = capacity.clusters,
      .cell_capacity = capacity.cells,
      .host_totals = chunk.host_totals};
  result.stride = capacity.clusters;
  enqueue_clear(outputs.values, result.values.size() * sizeof(float), copy_stream);
  values_cleared_.record(copy_stream);
  enqueue_wait(values_cleared_, stream);
  return outputs;
}

void GpuWorkspace::enqueue_chunk(GpuChunk& chunk, cudaStream_t stream) {
  const Job& job = chunk.job;
  enqueue_wait(scratch_reset_, stream);
  chunk.result.seconds = {};
  if (chunk.event_count == 0) {
    const OutputArrays outputs = prepare_outputs(chunk, stream);
    enqueue_clear(outputs.event_offsets, sizeof(i64), stream);
    enqueue_clear(outputs.cell_offsets, sizeof(i64), stream);
    *chunk.host_totals = {};
    chunk.completion.record(stream);
    return;
  }
  const std::size_t wave_size = std::min(chunk.event_count, get_wave_size(job));
  prepare_scratch(job.scratch_cell_count, get_group_capacity(job), wave_size, stream);
  wave_.first_cells = job.hit_indices == nullptr ? nullptr : job.inputs.offsets;

  const std::size_t entries_per_wave = wave_size * (job.inputs.entry_count / chunk.event_count + 1);
  const std::size_t throttle_entries =
      job.inputs.offsets == nullptr ? dense_throttle_entries : sparse_throttle_entries;
  const std::size_t waves_per_interval = throttle_entries / entries_per_wave + 1;
  OutputArrays outputs{};
  for (std::size_t wave = 0; wave * wave_size < chunk.event_count; ++wave) {
    InterruptScope::poll();
    if (wave != 0 && wave % waves_per_interval == 0) {
      const std::size_t interval = wave / waves_per_interval;
      throttle_events_[interval % 2].record(stream);
      if (interval > 1) throttle_events_[(interval - 1) % 2].wait();
    }
    wave_.first_event = static_cast<i64>(wave * wave_size);
    wave_.event_count = static_cast<u32>(std::min(wave_size, chunk.event_count - wave * wave_size));
    enqueue_wave(chunk, outputs, stream);
  }
  scratch_reset_.record(stream);
}

void GpuWorkspace::enqueue_wave(GpuChunk& chunk, OutputArrays& outputs, cudaStream_t stream) {
  const Job& job = chunk.job;
  if (job.inputs.offsets != nullptr) {
    wave_.scratch.epoch = epochs_.advance(job.scratch_cell_count, [&] {
      enqueue_clear(scratch_memory_.data(), scratch_memory_.bytes(), stream);
    });
  }
  const u32 blocks_per_event = std::min(resident_block_count_ / wave_.event_count,
                                        get_max_blocks_per_event(job.scratch_cell_count));
  const bool is_timed = job.plan.timings;
  const double clustering_seconds = time_launch(
      is_timed, stream, [&] { launch_clustering_kernel(job, wave_, blocks_per_event, stream); });
  // Allocating here overlaps with the first clustering kernel.
  if (wave_.first_event == 0) outputs = prepare_outputs(chunk, stream);
  outputs.totals_before = outputs.totals_after;
  outputs.totals_after = totals_.data() + (outputs.totals_before == totals_.data() ? 1 : 0);
  const double output_seconds = time_launch(is_timed, stream, [&] {
    launch_output_kernel(job, wave_, outputs, gpu_info_.multiprocessors, stream);
  });
  if (wave_.first_event + wave_.event_count == static_cast<i64>(chunk.event_count)) {
    chunk.completion.record(stream);
  }
  if (is_timed) add_stage_times(chunk, clustering_seconds, output_seconds, stream);
  launch_reset_kernel(wave_, blocks_per_event, stream);
  enqueue_clear(wave_.slots, wave_.event_count * sizeof(EventSlot), stream);
}

/// Divides `clustering_seconds` among the stages in proportion to their clock cycles.
void GpuWorkspace::add_stage_times(GpuChunk& chunk, double clustering_seconds,
                                   double output_seconds, cudaStream_t stream) {
  std::array<double, stage_names.size()> ticks{};
  for (const EventSlot& slot : to_vector(slots_.view().subview(0, wave_.event_count), {stream})) {
    for (std::size_t i = 0; i < ticks.size(); ++i) {
      ticks[i] += static_cast<double>(slot.counters.stage_ticks[i]);
    }
  }
  const double total_ticks = std::max(std::reduce(ticks.begin(), ticks.end()), 1.0);
  for (std::size_t i = 0; i < ticks.size(); ++i) {
    chunk.result.seconds[i] += clustering_seconds * ticks[i] / total_ticks;
  }
  chunk.result.seconds.back() += output_seconds;
}

}  // namespace femtobarn::calo
