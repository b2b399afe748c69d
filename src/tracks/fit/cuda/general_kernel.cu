// The general fit on a GPU, with one track in each thread.
//
// Most tracks of pixel hits need a single pass, which has a kernel of its own. A second kernel
// gathers the other tracks into full warps, and iterates.

#include <algorithm>

#include "core/cuda/runtime.hpp"
#include "tracks/fit/cuda/global_memory.cuh"
#include "tracks/fit/general/general_fitter.hpp"

namespace femtobarn::tracks::gpu {
namespace {

constexpr int general_resident_block_count = 2;  // at 255 registers a thread

static_assert(warp_record_count > max_hits + record::end_count + record::hypothesis_count);

/// A batch of either element type, so that each kernel is compiled once.
struct AnyBatch {
  explicit AnyBatch(const Batch<float>& batch) : floats(batch), is_double(false) {}
  explicit AnyBatch(const Batch<double>& batch) : doubles(batch), is_double(true) {}

  /// The members that do not depend on the element type may be read from either.
  union {
    Batch<float> floats;
    Batch<double> doubles;
  };
  bool is_double;

  template <class Visitor>
  __device__ __forceinline__ auto visit(const Visitor& visitor) const {
    return is_double ? visitor(doubles) : visitor(floats);
  }
};

/// The GeneralTrackInput of an AnyBatch.
struct AnyTrack {
  const AnyBatch& batch;
  std::int64_t track_index;
  HitRange hits;
  int hit_count;

  __device__ AnyTrack(const AnyBatch& source, std::int64_t track)
      : batch(source),
        track_index(track),
        hits(load_hit_range(source.floats, track)),
        hit_count(hits.get_fittable_count()) {}

  __device__ bool is_fittable() const {
    return hit_count != 0 && !(batch.floats.settings.has_unknown_directions &&
                               batch.floats.inputs.unknown_direction[track_index]);
  }

  template <class Reader>
  __device__ __forceinline__ auto read(const Reader& reader) const {
    return batch.visit(
        [&](const auto& typed) { return reader(GlobalTrack(typed, track_index, hits)); });
  }
  __device__ Vector3<double> position(int i) const {
    return read([i](const auto& track) { return track.position(i); });
  }
  __device__ Vector3<double> strip(int i) const {
    return read([i](const auto& track) { return track.strip(i); });
  }
  __device__ Vector3<double> normal(int i) const {
    return read([i](const auto& track) { return track.normal(i); });
  }
  __device__ Symmetric3<double> covariance(int i) const {
    return read([i](const auto& track) { return track.covariance(i); });
  }
  __device__ double thickness(int i) const {
    return read([i](const auto& track) { return track.thickness(i); });
  }
  __device__ double drift_radius(int i) const {
    return read([i](const auto& track) { return track.drift_radius(i); });
  }
  __device__ double field() const {
    return read([](const auto& track) { return track.field(); });
  }
  __device__ double momentum() const {
    return read([](const auto& track) { return track.momentum(); });
  }
  __device__ double mass() const {
    return read([](const auto& track) { return track.mass(); });
  }
  __device__ Vector3<double> reference() const {
    return read([](const auto& track) { return track.reference(); });
  }

  __device__ void store_result(const ResultRow<double>& row) const {
    batch.visit([&](const auto& typed) {
      store_row<false>(typed.outputs, track_index, row);
#pragma unroll
      for (int i = 0; i < covariance_size; ++i) {
        typed.outputs.covariance[track_index * covariance_size + i] = row.covariance.elements[i];
      }
    });
  }
};

__global__ void __launch_bounds__(threads_per_block, general_resident_block_count)
    single_pass_kernel(const __grid_constant__ AnyBatch batch,
                       const __grid_constant__ Environment environment) {
  const std::int64_t track_index = std::int64_t{blockIdx.x} * threads_per_block + threadIdx.x;
  if (track_index >= batch.floats.track_count) return;
  const AnyTrack track(batch, track_index);
  if (!track.is_fittable() ||
      (batch.floats.settings.has_default_material && needs_explicit_material(track.hit_count))) {
    batch.floats.outputs.status[track_index] = deferred_status;  // the second kernel reports it
    return;
  }
  const SinglePassSettings settings{batch.floats.settings};
  track.store_result(GeneralFitter<double, AnyTrack, SinglePassSettings, ThreadTape>(
                         track, settings, environment, nullptr)
                         .fit_in_one_pass());
}

/// Fits a track whose settings need no tape, and stores its row.
__device__ __forceinline__ void fit_without_tape(const AnyTrack& track,
                                                 const Environment& environment) {
  const UntapedSettings settings{track.batch.floats.settings};
  ResultRow<double> row = make_rejected_row<double>(track.hits.count);
  if (track.is_fittable()) {
    row = GeneralFitter<double, AnyTrack, UntapedSettings, ThreadTape>(track, settings, environment,
                                                                       nullptr)
              .fit();
  }
  track.store_result(row);
}

/// Fits a track, and stores all of its results.
__device__ __noinline__ void fit_with_tape(const AnyTrack& track, const Environment& environment,
                                           ThreadTape* tape) {
  const Settings& settings = track.batch.floats.settings;
  ResultRow<double> row = make_rejected_row<double>(track.hits.count);
  if (track.is_fittable()) {
    GeneralFitter<double, AnyTrack, Settings, ThreadTape> fitter(track, settings, environment,
                                                                 tape);
    fitter.smoothed.hit_states = track.batch.visit([&](const auto& typed) {
      return HitStateWriter<double>(typed.outputs, [&](int /*lane*/) { return track.hits.first; });
    });
    row = fitter.fit();
  }
  track.store_result(row);
  const bool is_ok = row.status == encode_enum(Status::ok);
  track.batch.visit([&]<class Real>(const Batch<Real>& typed) {
    if (settings.has_residuals) store_residuals(typed.outputs, track.hits, *tape, is_ok);
    if (settings.has_hit_states && !is_ok) {
      clear_hit_states(typed.outputs, track.hits.first, track.hits.first + track.hits.count);
    }
    if (!settings.has_end_states) return;
    store_end_states<double>(typed.outputs, *tape, track.hit_count, is_ok,
                             [&](Real* column, int width, int component, double value) {
                               column[track.track_index * width + component] = value;
                             });
  });
}

/// Fits the track of each thread of a warp for which `is_selected`.
template <bool HasTape>
__device__ __forceinline__ void fit_warp_tracks(const AnyBatch& batch,
                                                const Environment& environment,
                                                const LaunchResources& resources,
                                                std::int64_t track_index, bool is_selected) {
  const Settings& settings = batch.floats.settings;
  const AnyTrack track(batch, is_selected ? track_index : 0);
  if (is_selected) track.hits.report_errors(settings, resources.error_flags);
  if constexpr (HasTape) {
    run_with_tape(resources, is_selected ? count_general_records(settings, track.hit_count) : 0,
                  [&](ThreadTape& tape) {
                    if (is_selected) fit_with_tape(track, environment, &tape);
                  });
  } else if (is_selected) {
    fit_without_tape(track, environment);
  }
}

/// Each warp takes every n-th group of 32 tracks. With `has_statuses`, it selects the deferred
/// ones.
template <bool HasTape>
__global__ void __launch_bounds__(threads_per_block, general_resident_block_count)
    iterating_kernel(const __grid_constant__ AnyBatch batch,
                     const __grid_constant__ Environment environment,
                     const __grid_constant__ LaunchResources resources, bool has_statuses) {
  constexpr int groups_per_scan = 16;
  __shared__ std::int64_t queues[warps_per_block][2 * warp_size];
  std::int64_t* const queue = queues[threadIdx.x / warp_size];
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  const std::int64_t track_count = batch.floats.track_count;
  const std::int64_t stride = std::int64_t{gridDim.x} * threads_per_block;
  int queue_size = 0;
  unsigned selection = 0;  // a bit for each of the next groups
  std::int64_t track = std::int64_t{blockIdx.x} * threads_per_block + threadIdx.x;
  for (int group = 0; track - lane < track_count || queue_size > 0; ++group, track += stride) {
    if (group % groups_per_scan == 0) {
      // These loads are independent, so a batch without deferred tracks takes little time.
#pragma unroll
      for (int i = 0; i < groups_per_scan; ++i) {
        const std::int64_t index = track + i * stride;
        const Status status = batch.floats.outputs.status[min(index, track_count - 1)];
        const bool is_selected =
            index < track_count && (!has_statuses || status == deferred_status);
        selection |= static_cast<unsigned>(is_selected) << i;
      }
    }
    const unsigned selected_lanes = __ballot_sync(cuda::full_warp_mask, (selection & 1U) != 0);
    if ((selection & 1U) != 0)
      queue[queue_size + __popc(selected_lanes & ((1U << lane) - 1))] = track;
    selection >>= 1U;
    queue_size += __popc(selected_lanes);
    if (queue_size < warp_size && track - lane < track_count) continue;

    __syncwarp();
    const int size = min(queue_size, warp_size);
    queue_size -= size;
    const std::int64_t selected_track = queue[queue_size + min(lane, size - 1)];
    __syncwarp();
    fit_warp_tracks<HasTape>(batch, environment, resources, selected_track, lane < size);
  }
}

}  // namespace

template <class Real>
void launch_general_fit(const Batch<Real>& batch, const Environment& environment,
                        const LaunchResources& resources, Stream stream) {
  const Settings& settings = batch.settings;
  const cudaStream_t cuda_stream = cuda::to_cuda_stream(stream);
  const std::int64_t block_count = (batch.track_count + threads_per_block - 1) / threads_per_block;
  const bool has_single_pass = allows_single_pass(settings);
  if (has_single_pass) {
    single_pass_kernel<<<block_count, threads_per_block, 0, cuda_stream>>>(AnyBatch(batch),
                                                                           environment);
  }
  const int max_block_count = needs_general_tape(settings)
                                  ? resources.tape_block_count
                                  : general_resident_block_count * resources.multiprocessor_count;
  const auto kernel =
      needs_general_tape(settings) ? iterating_kernel<true> : iterating_kernel<false>;
  kernel<<<std::min<std::int64_t>(block_count, max_block_count), threads_per_block, 0,
           cuda_stream>>>(AnyBatch(batch), environment, resources,
                          has_single_pass || !settings.needs_general_fit());
  cuda::check_launch("fitting tracks");
}

template void launch_general_fit(const Batch<float>&, const Environment&, const LaunchResources&,
                                 Stream);
template void launch_general_fit(const Batch<double>&, const Environment&, const LaunchResources&,
                                 Stream);

}  // namespace femtobarn::tracks::gpu
