// A batch in host memory is divided into chunks, each of which fits one slot of a PinnedPipeline.

#include "tracks/fit/cuda/stream_pipeline.hpp"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "core/cuda/pipeline.hpp"
#include "core/cuda/runtime.hpp"
#include "core/dispatch.hpp"
#include "core/threads.hpp"
#include "core/workspace_pool.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "tracks/fit/cpu/fit.hpp"
#include "tracks/fit/cuda/kernel.hpp"

namespace femtobarn::tracks::gpu {
namespace {

// With all slots and the largest tape, the scratch memory is 254 MB.
constexpr int max_worker_count = 16;
constexpr std::size_t slot_bytes = std::size_t{1280} << 10;
constexpr int max_tape_block_count = 132;

}  // namespace

struct Scratch : PooledWorkspace {
  explicit Scratch(int gpu_index) : gpu(gpu_index), pipeline(slot_bytes, gpu_index) {
    error_flags() = {};
  }

  int gpu;
  cuda::PinnedPipeline pipeline;
  Buffer flag_memory = Buffer::pinned(sizeof(ErrorFlags));
  Buffer tape;
  Array<PassiveSurface> surfaces;
  cuda::Event last_launch;
  Stream last_stream;
  bool has_queued_work = false;

  [[nodiscard]] ErrorFlags& error_flags() const {
    return *static_cast<ErrorFlags*>(flag_memory.data());
  }

  /// Returns the environment of `model`, whose passive surfaces are copied on `stream`.
  Environment upload_environment(const FitModel& model, Stream stream) {
    const HostEnvironment source(model, gpu);
    Environment environment = source.environment;
    if (source.surfaces.empty()) return environment;
    surfaces.reset(source.surfaces.size(), gpu);
    // Pageable memory is staged before this call returns.
    cuda::check_status(cudaMemcpyAsync(surfaces.data(), source.surfaces.data(),
                                       source.surfaces.size() * sizeof(PassiveSurface),
                                       cudaMemcpyHostToDevice, cuda::to_cuda_stream(stream)),
                       "copying passive layers");
    environment.surfaces = surfaces.data();
    return environment;
  }

  /// Returns the resources of launch `index` out of `launch_count` that may run concurrently.
  template <class Real>
  LaunchResources prepare_launch(const Batch<Real>& batch, int index = 0, int launch_count = 1) {
    const auto block_count = static_cast<int>(std::min<std::size_t>(
        needs_general_tape(batch.settings) ? count_chunks(batch.track_count, threads_per_block) : 0,
        max_tape_block_count / launch_count));
    const std::size_t launch_bytes = block_count * get_block_tape_bytes();
    if (tape.bytes() < launch_bytes * launch_count) {
      tape = Buffer();  // frees the old tape first
      tape = Buffer(launch_bytes * launch_count, gpu);
    }
    return {cuda::get_inventory().gpus[gpu].multiprocessors, &error_flags(),
            static_cast<double*>(tape.data()) + index * (launch_bytes / sizeof(double)),
            block_count};
  }
};

namespace {

template <class Real>
void launch_fit(const Batch<Real>& batch, const Environment& environment,
                const LaunchResources& resources, Stream stream) {
  const Settings& settings = batch.settings;
  if (!settings.needs_general_fit()) launch_helix_fit(batch, resources, stream);
  if (settings.needs_general_fit() || settings.has_energy_loss) {
    launch_general_fit(batch, environment, resources, stream);
  }
}

/// The tracks [first, end) of `parent`, laid out in `memory` with the inputs before the outputs.
/// Without `memory`, only the sizes are computed.
template <class Real>
struct Chunk {
  Chunk(const Batch<Real>& parent, std::int64_t first, std::int64_t end, void* memory = nullptr)
      : batch(parent), first_track(first) {
    batch.track_count = end - first;
    batch.first_hit = parent.inputs.offsets[first];
    batch.hit_count = parent.inputs.offsets[end] - batch.first_hit;
    BumpAllocator allocator(memory);
    batch.inputs = allocate_inputs(allocator, parent.inputs, batch);
    input_bytes = allocator.used_bytes();
    batch.outputs = allocate_outputs(allocator, batch);
    total_bytes = allocator.used_bytes();
  }

  Batch<Real> batch;
  std::int64_t first_track;
  std::size_t input_bytes = 0, total_bytes = 0;

  void copy_inputs_from(const Batch<Real>& parent) {
    for_each_input(parent.inputs, batch.inputs,
                   [&]<class T>(ColumnShape shape, const T* source, const T* target) {
                     std::copy_n(source + shape.get_offset(first_track, batch.first_hit),
                                 shape.count_elements(batch), const_cast<T*>(target));
                   });
  }

  void copy_outputs_to(const Batch<Real>& parent) const {
    for_each_output(batch.settings, batch.outputs, parent.outputs,
                    [&](ColumnShape shape, auto* source, auto* target) {
                      if (source == nullptr) return;
                      std::copy_n(source, shape.count_elements(batch),
                                  target + shape.get_offset(first_track, batch.first_hit));
                    });
  }
};

/// Returns the first track of each chunk, followed by the track count.
template <class Real>
std::vector<std::int64_t> split_into_chunks(const Batch<Real>& batch, int worker_count) {
  // A small batch is still divided among the workers, if each chunk justifies a launch.
  const std::size_t bytes_per_worker =
      Chunk(batch, 0, batch.track_count).total_bytes / worker_count * 9 / 8;
  const std::size_t max_bytes = std::clamp(bytes_per_worker, slot_bytes / 4, slot_bytes);
  std::vector<std::int64_t> offsets{0};
  while (offsets.back() < batch.track_count) {
    InterruptScope::poll();
    const std::int64_t first = offsets.back();
    const auto candidate_ends = std::views::iota(
        first + 1, std::min<std::int64_t>(batch.track_count, first + max_bytes / 16) + 1);
    const auto is_within_limit = [&](std::int64_t end) {
      return Chunk(batch, first, end).total_bytes <= max_bytes;
    };
    const auto track_count =
        std::ranges::partition_point(candidate_ends, is_within_limit) - candidate_ends.begin();
    offsets.push_back(first + std::max<std::int64_t>(track_count, 1));
  }
  return offsets;
}

}  // namespace

Scratch& ensure_scratch(int gpu, std::shared_ptr<Scratch>& scratch) {
  if (!scratch || scratch->gpu != gpu) {
    if (scratch) wait_for_batches(*scratch);
    const cuda::DeviceScope scope(gpu);
    scratch = std::make_shared<Scratch>(gpu);
  }
  return *scratch;
}

void run_with_pooled_scratch(int gpu, const std::function<void(Scratch&)>& body) {
  // The pool is never destroyed, because the CUDA runtime may shut down before the statics do.
  static auto& pool = *new WorkspacePool;
  const cuda::DeviceScope scope(gpu);
  std::unique_ptr<Scratch> scratch = pool.acquire<Scratch>(gpu, gpu);
  body(*scratch);
  pool.release(gpu, std::move(scratch));
}

std::size_t count_bytes(const Scratch& scratch) {
  return scratch.tape.bytes() + scratch.pipeline.bytes();
}

void enqueue_copy(void* target, const void* source, std::size_t bytes, const Scratch& scratch,
                  Stream stream) {
  const cuda::DeviceScope scope(scratch.gpu);
  cuda::check_status(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice,
                                     cuda::to_cuda_stream(stream)),
                     "copying the tracks' options");
}

template <class Real>
void enqueue_batch(const Batch<Real>& batch, const FitModel& model, Scratch& scratch,
                   Stream stream) {
  if (batch.track_count == 0) return;
  const cuda::DeviceScope scope(scratch.gpu);
  // The tape may still be in use on another stream, and `last_launch` must cover all launches.
  if (scratch.has_queued_work &&
      (stream.handle != scratch.last_stream.handle || needs_general_tape(batch.settings))) {
    cuda::check_status(cudaStreamWaitEvent(cuda::to_cuda_stream(stream), scratch.last_launch),
                       "ordering streams");
  }
  launch_fit(batch, scratch.upload_environment(model, stream), scratch.prepare_launch(batch),
             stream);
  scratch.last_launch.record(cuda::to_cuda_stream(stream));
  scratch.has_queued_work = true;
  scratch.last_stream = stream;
}

ErrorFlags wait_for_batches(Scratch& scratch) {
  if (std::exchange(scratch.has_queued_work, false)) scratch.last_launch.wait();
  return std::exchange(scratch.error_flags(), {});
}

template <class Real>
void stream_batch(const Batch<Real>& batch, const FitModel& model, Scratch& scratch) {
  const cuda::DeviceScope scope(scratch.gpu);
  scratch.error_flags() = {};  // an interrupted call may have left them set
  const Environment environment = scratch.upload_environment(model, {});
  if (!model.passive.empty()) {
    cuda::check_status(cudaStreamSynchronize(nullptr), "copying passive layers");
  }
  const int available_workers = std::min(thread_count(), max_worker_count);
  const std::vector<std::int64_t> offsets = split_into_chunks(batch, available_workers);
  const std::size_t chunk_count = offsets.size() - 1;
  const auto worker_count = static_cast<int>(std::min<std::size_t>(available_workers, chunk_count));
  const int slot_count = slots_per_worker * worker_count;
  std::vector<LaunchResources> resources(slot_count);
  for (int slot = 0; slot < slot_count; ++slot) {
    resources[slot] = scratch.prepare_launch(batch, slot, slot_count);
  }

  const auto make_chunk = [&](std::size_t index, void* memory) {
    return Chunk(batch, offsets[index], offsets[index + 1], memory);
  };
  // Only a single track with far more than max_hits hits can exceed a slot. It needs only a status.
  const auto exceeds_slot = [&](std::size_t index) {
    return make_chunk(index, nullptr).total_bytes > slot_bytes;
  };
  const auto start_chunk = [&](std::size_t index, int slot_index) {
    if (exceeds_slot(index)) {
      cpu::fit_chunk<lowest_instruction_set>(batch, offsets[index], offsets[index + 1]);
      return;
    }
    const cuda::PipelineSlot& slot = scratch.pipeline.get_slot(slot_index);
    make_chunk(index, slot.pinned.data()).copy_inputs_from(batch);
    const Chunk<Real> chunk = make_chunk(index, slot.device.data());
    slot.enqueue_upload(0, chunk.input_bytes);
    launch_fit(chunk.batch, environment, resources[slot_index], slot.stream);
    slot.enqueue_download(chunk.input_bytes, chunk.total_bytes);
  };
  const auto finish_chunk = [&](std::size_t index, int slot_index) {
    if (exceeds_slot(index)) return;
    make_chunk(index, scratch.pipeline.get_slot(slot_index).pinned.data()).copy_outputs_to(batch);
  };
  scratch.pipeline.run(chunk_count, worker_count, start_chunk, finish_chunk);
}

template void enqueue_batch(const Batch<float>&, const FitModel&, Scratch&, Stream);
template void enqueue_batch(const Batch<double>&, const FitModel&, Scratch&, Stream);
template void stream_batch(const Batch<float>&, const FitModel&, Scratch&);
template void stream_batch(const Batch<double>&, const FitModel&, Scratch&);

}  // namespace femtobarn::tracks::gpu
