// The helix fits on a GPU, with one track in each thread. A block takes a tile of consecutive
// tracks and, if their hit counts differ, sorts them so that the threads of a warp have similar
// loop counts.

#include <algorithm>
#include <cub/warp/warp_scan.cuh>

#include "core/cuda/runtime.hpp"
#include "core/cuda/warp.cuh"
#include "tracks/fit/cuda/pixel_pass.cuh"

namespace femtobarn::tracks::gpu {
namespace {

constexpr int last_bucket = warp_size;  // for all tracks of this many hits or more
constexpr int max_tile_size = 256;

/// Three blocks leave 168 registers to a thread.
constexpr int resident_block_count = 3;

/// Loads one word from each sector of a tile's first hits, with all threads of the block. The fits
/// then find the hits in L1, which a prefetch instruction does not fill. Returns bits that the
/// caller must use, or the compiler would remove the loads.
template <int Width, class Real>
__device__ unsigned preload_hits(const Real* array, std::int64_t first_hit, std::int64_t end_hit) {
  constexpr int max_hit_count = 5 * max_tile_size;
  constexpr int words_per_hit = Width * sizeof(Real) / sizeof(unsigned);
  constexpr int words_per_sector = 32 / sizeof(unsigned);
  const auto* words = reinterpret_cast<const unsigned*>(array + first_hit * Width);
  const int word_count =
      static_cast<int>(min(end_hit - first_hit, std::int64_t{max_hit_count})) * words_per_hit;
  unsigned bits = 0;
#pragma unroll
  for (int word = 0; word < max_hit_count * words_per_hit;
       word += threads_per_block * words_per_sector) {
    bits ^=
        __ldg(words + min(word + static_cast<int>(threadIdx.x) * words_per_sector, word_count - 1));
  }
  return bits;
}

/// The order in which a block processes the tracks of its tile, in shared memory.
struct TileSchedule {
  using BucketScan = cub::WarpScan<int>;

  HitRange hit_ranges[max_tile_size];
  std::uint16_t order[max_tile_size];
  int bucket_offsets[last_bucket + 1];  ///< indexed by hit count
  int next_slice;                       ///< a slice is `warp_size` consecutive entries of `order`
  BucketScan::TempStorage scan_storage;

  /// Loads the tile's hit ranges, and orders its tracks by descending hit count. Returns whether
  /// that needed a sort. All threads of the block must call this.
  ///
  /// There are only 33 keys, so a counting sort needs fewer registers than cub::BlockRadixSort.
  template <class Real>
  __device__ bool sort_tile(const Batch<Real>& batch, std::int64_t first_track, int tile_size,
                            ErrorFlags* error_flags) {
    constexpr int tracks_per_thread = max_tile_size / threads_per_block;
    const HitRange first_range = load_hit_range(batch, first_track);
    const HitRange last_range = load_hit_range(batch, first_track + tile_size - 1);
    int buckets[tracks_per_thread];
    bool needs_sort = false;
#pragma unroll
    for (int i = 0; i < tracks_per_thread; ++i) {
      const int index = i * threads_per_block + static_cast<int>(threadIdx.x);
      const HitRange range = load_hit_range(batch, first_track + min(index, tile_size - 1));
      buckets[i] = index < tile_size ? min(range.get_fittable_count(), last_bucket) : -1;
      needs_sort |= range.get_fittable_count() != first_range.get_fittable_count();
      range.report_errors(batch.settings, error_flags);
      hit_ranges[index] = range;
      order[index] = index;
    }
    const std::int64_t end_hit = last_range.first + last_range.count;
    if (batch.inputs.covariance && end_hit > first_range.first) {
      // The comparison keeps the loads. It causes a harmless sort once in 2^32 tiles.
      needs_sort |=
          (preload_hits<3>(batch.inputs.position, first_range.first, end_hit) ^
           preload_hits<6>(batch.inputs.covariance, first_range.first, end_hit)) == 0x9E3779B9;
    }
    if (threadIdx.x <= last_bucket) bucket_offsets[threadIdx.x] = 0;
    if (threadIdx.x == 0) next_slice = warps_per_block;
    if (__syncthreads_or(needs_sort) == 0) return false;

    int ranks[tracks_per_thread];
#pragma unroll
    for (int i = 0; i < tracks_per_thread; ++i) {
      ranks[i] = buckets[i] < 0 ? 0 : atomicAdd(&bucket_offsets[buckets[i]], 1);
    }
    __syncthreads();
    if (threadIdx.x < warp_size) {
      // The first warp scans the buckets from the last down to 1. Bucket 0 follows them.
      const int bucket = last_bucket - static_cast<int>(threadIdx.x);
      int offset = 0;
      int total = 0;
      BucketScan(scan_storage).ExclusiveSum(bucket_offsets[bucket], offset, total);
      bucket_offsets[bucket] = offset;
      if (threadIdx.x == 0) bucket_offsets[0] = total;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < tracks_per_thread; ++i) {
      if (buckets[i] < 0) continue;
      order[bucket_offsets[buckets[i]] + ranks[i]] = i * threads_per_block + threadIdx.x;
    }
    __syncthreads();
    return true;
  }

  /// Returns the index of the next unclaimed slice. All threads of a warp must call this.
  __device__ int claim_slice() {
    const int slice = threadIdx.x % warp_size == 0 ? atomicAdd(&next_slice, 1) : 0;
    return __shfl_sync(cuda::full_warp_mask, slice, 0);
  }
};

/// Copies a warp's covariances from shared to global memory, with coalesced stores.
template <class Real>
__device__ void store_covariances(Real* tile_covariances, const Real* staged,
                                  const std::uint16_t* order, int track_count, bool is_contiguous) {
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  __syncwarp();
  if (is_contiguous && track_count == warp_size) {
    Real* target = tile_covariances + order[0] * covariance_size + lane;
#pragma unroll
    for (int i = 0; i < covariance_size; ++i) target[i * warp_size] = staged[i * warp_size + lane];
  } else {
#pragma unroll 1
    for (int i = lane; i < track_count * covariance_size; i += warp_size) {
      const int row = i / covariance_size;
      tile_covariances[(order[row] - row) * covariance_size + i] = staged[i];
    }
  }
  __syncwarp();
}

/// Fits a track and stores its row, with the covariance at `covariance`. With PixelSettings, it
/// stores nothing and returns false for a track that needs more than the first pass.
template <Method FitMethod, FitSettings SettingsType, class Real, OptionalTape<double> Tape>
__device__ __forceinline__ bool fit_track(const Batch<Real>& batch, std::int64_t track_index,
                                          const HitRange& hits, Tape& tape, Real* covariance) {
  constexpr bool is_fast_path = !std::is_same_v<SettingsType, Settings>;
  const GlobalTrack<Real> track(batch, track_index, hits);
  ResultRow<double> row;
  if (track.hit_count == 0 || (!is_fast_path && batch.settings.has_unknown_directions &&
                               batch.inputs.unknown_direction[track_index])) {
    if constexpr (is_fast_path) return false;
    row = make_rejected_row<double>(hits.count);
  } else {
    TrackFitter<double> fitter;
    if constexpr (is_fast_path && FitMethod == Method::broken_line) {
      if (!run_pixel_pass(fitter, track, SettingsType{batch.settings})) return false;
    } else {
      fitter.run_first_pass<FitMethod>(track, SettingsType{batch.settings});
    }
    if constexpr (is_fast_path) {
      if (!fitter.try_finalize_row(row, track, SettingsType{batch.settings})) return false;
    } else {
      if constexpr (FitMethod != Method::prefit) {
        fitter.run_further_passes(track, batch.settings, tape);
      }
      fitter.finalize_row(row, track, batch.settings);
    }
  }
  store_row(batch.outputs, track_index, row);
  if constexpr (std::is_same_v<Tape, ThreadTape>) {
    store_residuals(batch.outputs, hits, tape, row.status == encode_enum(Status::ok));
  }
  if constexpr (FitMethod != Method::prefit) {
#pragma unroll
    for (int i = 0; i < covariance_size; ++i) covariance[i] = row.covariance.elements[i];
  }
  return true;
}

/// The tracks for which a block's fast path failed. They are queued until they fill the block, and
/// then refitted out of line, so that they cost the fast path neither time nor registers.
struct RefitQueue {
  std::int64_t tracks[threads_per_block + max_tile_size];
  int size;

  __device__ void push(std::int64_t track) { tracks[atomicAdd(&size, 1)] = track; }

  /// Refits tracks until fewer than `threads_per_block` remain or, if `should_flush`, until none
  /// remain. All threads of the block must call this.
  template <Method FitMethod, class Real>
  __device__ __noinline__ void refit_tracks(const Batch<Real>& batch, bool should_flush) {
    int remaining = size;
    for (; remaining >= (should_flush ? 1 : threads_per_block);
         remaining = max(remaining - threads_per_block, 0)) {
      if (const int i = remaining - 1 - static_cast<int>(threadIdx.x); i >= 0) {
        NoTape no_tape;
        fit_track<FitMethod, Settings>(batch, tracks[i], load_hit_range(batch, tracks[i]), no_tape,
                                       batch.outputs.covariance + tracks[i] * covariance_size);
      }
    }
    __syncthreads();
    if (threadIdx.x == 0) size = remaining;
  }
};

template <Method FitMethod, bool HasResiduals, class Real, class SettingsType = Settings>
__global__ void __launch_bounds__(threads_per_block, HasResiduals ? 1 : resident_block_count)
    fit_kernel(const __grid_constant__ Batch<Real> batch, LaunchResources resources,
               int full_tile_size) {
  constexpr bool is_fast_path = !std::is_same_v<SettingsType, Settings>;
  __shared__ TileSchedule schedule;
  __shared__ RefitQueue refit_queue;
  __shared__ Real covariances[warps_per_block][warp_size * covariance_size];
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  const int warp = static_cast<int>(threadIdx.x) / warp_size;
  if (is_fast_path && threadIdx.x == 0) refit_queue.size = 0;

  const std::int64_t stride = std::int64_t{gridDim.x} * full_tile_size;
  for (std::int64_t first = std::int64_t{blockIdx.x} * full_tile_size; first < batch.track_count;
       first += stride) {
    const int tile_size =
        static_cast<int>(min(batch.track_count - first, std::int64_t{full_tile_size}));
    // Prefetches the offsets of the tile that will follow this one on the multiprocessor.
    const int lookahead = resident_block_count * resources.multiprocessor_count * full_tile_size +
                          8 * static_cast<int>(threadIdx.x);
    if (warp == 0 && first + lookahead < batch.track_count) {
      asm volatile("prefetch.global.L2 [%0];" : : "l"(batch.inputs.offsets + first + lookahead));
    }
    const bool is_reordered = schedule.sort_tile(batch, first, tile_size, resources.error_flags);
    for (int slice = warp; slice * warp_size < tile_size; slice = schedule.claim_slice()) {
      const std::uint16_t* order = schedule.order + slice * warp_size;
      const int slice_size = min(tile_size - slice * warp_size, warp_size);
      const auto fit_lane = [&](auto& tape) {
        if (lane < slice_size && !fit_track<FitMethod, SettingsType>(
                                     batch, first + order[lane], schedule.hit_ranges[order[lane]],
                                     tape, covariances[warp] + lane * covariance_size)) {
          refit_queue.push(first + order[lane]);
        }
      };
      if constexpr (HasResiduals) {
        const HitRange& hits = schedule.hit_ranges[order[min(lane, slice_size - 1)]];
        run_with_tape(resources, hits.get_fittable_count(), fit_lane);
      } else {
        NoTape no_tape;
        fit_lane(no_tape);
      }
      if constexpr (FitMethod != Method::prefit) {
        store_covariances(batch.outputs.covariance + first * covariance_size, covariances[warp],
                          order, slice_size, !is_reordered);
      }
    }
    __syncthreads();
    if constexpr (is_fast_path) {
      const bool is_last_tile = first + stride >= batch.track_count;
      if (refit_queue.size >= (is_last_tile ? 1 : threads_per_block)) {
        refit_queue.refit_tracks<FitMethod>(batch, is_last_tile);
      }
    }
  }
}

template <Method FitMethod, class Real>
auto select_kernel(const Settings& settings) {
  if (settings.has_residuals) return fit_kernel<FitMethod, true, Real>;
  if (!are_pixel_settings(settings)) return fit_kernel<FitMethod, false, Real>;
  return settings.has_energy_loss ? fit_kernel<FitMethod, false, Real, PixelSettings<true>>
                                  : fit_kernel<FitMethod, false, Real, PixelSettings<false>>;
}

}  // namespace

std::size_t get_block_tape_bytes() {
  return sizeof(double) * record::size * warp_record_count * warps_per_block;
}

template <class Real>
void launch_helix_fit(const Batch<Real>& batch, const LaunchResources& resources, Stream stream) {
  const Settings& settings = batch.settings;
  const auto kernel = settings.method == Method::prefit ? fit_kernel<Method::prefit, false, Real>
                      : settings.method == Method::riemann
                          ? select_kernel<Method::riemann, Real>(settings)
                          : select_kernel<Method::broken_line, Real>(settings);

  // A larger tile sorts better, but a small batch must still occupy every multiprocessor.
  const bool is_large =
      batch.track_count >= std::int64_t{8} * max_tile_size * resources.multiprocessor_count;
  const int tile_size = is_large ? max_tile_size : threads_per_block;
  std::int64_t block_count = (batch.track_count + tile_size - 1) / tile_size;
  if (settings.has_residuals) {
    block_count = std::min<std::int64_t>(block_count, resources.tape_block_count);
  } else if (settings.method == Method::riemann) {
    // The Riemann fit refits more tracks, and only a block with many tiles can fill its queue.
    block_count =
        std::min<std::int64_t>(block_count, resident_block_count * resources.multiprocessor_count);
  }
  kernel<<<block_count, threads_per_block, 0, cuda::to_cuda_stream(stream)>>>(batch, resources,
                                                                              tile_size);
  cuda::check_launch("fitting tracks");
}

template void launch_helix_fit(const Batch<float>&, const LaunchResources&, Stream);
template void launch_helix_fit(const Batch<double>&, const LaunchResources&, Stream);

}  // namespace femtobarn::tracks::gpu
