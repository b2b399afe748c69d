#pragma once

// The GPU's implementations of the concepts in core/thread_group.hpp.

#include <cstdint>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>

#include "core/cuda/warp.cuh"
#include "core/segmented_sort.hpp"
#include "core/thread_group.hpp"

namespace femtobarn::cuda {

/// The LaneGroup of one warp of a one-dimensional block.
struct WarpLanes {
  static constexpr bool is_serial = false;

  __device__ static std::uint32_t lane_index() { return threadIdx.x % warp_size; }
  __device__ static bool is_leader() { return lane_index() == 0; }

  template <class Body>
  __device__ __forceinline__ static void for_each(std::uint32_t count, const Body& body) {
#pragma unroll 1  // long bodies would otherwise overflow the instruction cache
    for (std::uint32_t i = lane_index(); i < count; i += warp_size) body(i);
  }

  /// A butterfly reduction. Unlike cub::WarpReduce, it gives the result to every lane.
  template <class T, class Combine>
  __device__ __forceinline__ static T reduce(T value, const Combine& combine) {
    for (std::uint32_t offset = warp_size / 2; offset > 0; offset /= 2) {
      value = combine(value, __shfl_xor_sync(full_warp_mask, value, offset));
    }
    return value;
  }

  template <class T>
  __device__ static T sum(T value) {
    return reduce(value, [](T a, T b) { return a + b; });
  }

  template <class T>
  __device__ static T max(T value) {
    return reduce(value, [](T a, T b) { return math::max(a, b); });
  }

  /// Each lane scans one contiguous chunk of the elements.
  template <class GetElement>
  __device__ static void exclusive_scan(std::uint32_t count, const GetElement& get_element) {
    using WarpScan = cub::WarpScan<std::uint32_t>;
    constexpr int max_warps_per_block = 32;
    __shared__ WarpScan::TempStorage storage[max_warps_per_block];

    const std::uint32_t chunk_size = (count + warp_size - 1) / warp_size;
    const std::uint32_t begin = math::min(count, lane_index() * chunk_size);
    const std::uint32_t end = math::min(count, begin + chunk_size);
    std::uint32_t chunk_sum = 0;
    for (std::uint32_t i = begin; i < end; ++i) chunk_sum += get_element(i);
    std::uint32_t prefix_sum = 0;
    WarpScan(storage[threadIdx.x / warp_size]).ExclusiveSum(chunk_sum, prefix_sum);
    for (std::uint32_t i = begin; i < end; ++i) {
      const std::uint32_t value = get_element(i);
      get_element(i) = prefix_sum;
      prefix_sum += value;
    }
  }
};

/// Whole warps without a barrier: the loops and the atomic operations of a ThreadGroup.
class ThreadRange {
 public:
  static constexpr bool is_serial = false;

  /// `rank` is the index of the calling thread among the `size` threads.
  __device__ ThreadRange(std::uint32_t rank, std::uint32_t size) : rank_(rank), size_(size) {}

  __device__ std::uint32_t rank() const { return rank_; }
  __device__ std::uint32_t size() const { return size_; }
  __device__ bool is_leader() const { return rank_ == 0; }

  template <class Body>
  __device__ __forceinline__ void for_each(std::uint32_t count, const Body& body) const {
    for (std::uint32_t i = rank_; i < count; i += size_) body(i);
  }

  template <class Body>
  __device__ __forceinline__ void for_each_by_lanes(std::uint32_t count, const Body& body) const {
    WarpLanes lanes;
    for (std::uint32_t i = rank_ / warp_size; i < count; i += size_ / warp_size) body(lanes, i);
  }

  /// Warp-aggregated: the converged threads of a warp share one atomic operation.
  __device__ __forceinline__ static void append(std::uint32_t* list, std::uint32_t& size,
                                                bool condition, std::uint32_t value) {
    if (!condition) return;
    const std::uint32_t active_mask = __activemask();
    const std::uint32_t active_rank = __popc(active_mask & ((1U << WarpLanes::lane_index()) - 1));
    std::uint32_t first_index = 0;
    if (active_rank == 0) first_index = atomicAdd(&size, __popc(active_mask));
    list[__shfl_sync(active_mask, first_index, __ffs(active_mask) - 1) + active_rank] = value;
  }

  __device__ static std::uint32_t fetch_add(std::uint32_t& target, std::uint32_t value) {
    return atomicAdd(&target, value);
  }
  template <class T>
    requires(sizeof(T) == sizeof(std::uint64_t))
  __device__ static void fetch_add(T& target, T value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(&target), value);
  }
  __device__ static std::uint32_t fetch_max(std::uint32_t& target, std::uint32_t value) {
    return atomicMax(&target, value);
  }
  __device__ static std::uint64_t fetch_max(std::uint64_t& target, std::uint64_t value) {
    return atomicMax(reinterpret_cast<unsigned long long*>(&target), value);
  }
  __device__ static void fetch_or(std::uint32_t& target, std::uint32_t bits) {
    atomicOr(&target, bits);
  }
  __device__ static std::uint32_t exchange(std::uint32_t& target, std::uint32_t value) {
    return atomicExch(&target, value);
  }
  __device__ static std::uint32_t compare_exchange(std::uint32_t& target, std::uint32_t expected,
                                                   std::uint32_t value) {
    return atomicCAS(&target, expected, value);
  }

 private:
  std::uint32_t rank_, size_;
};

/// The ThreadGroup of the blocks in one row of the grid, which share blockIdx.y. If gridDim.x is
/// above 1, the launch must be cooperative.
class GridThreadGroup : public ThreadRange {
 public:
  /// `barrier_counter` is in global memory, belongs to this row, and is 0 at the launch.
  /// Consecutive warps are in different blocks, so that a short loop uses every multiprocessor.
  __device__ explicit GridThreadGroup(std::uint32_t& barrier_counter)
      : ThreadRange((threadIdx.x / warp_size * gridDim.x + blockIdx.x) * warp_size +
                        WarpLanes::lane_index(),
                    gridDim.x * blockDim.x),
        barrier_counter_(barrier_counter) {}

  __device__ __forceinline__ void sync() {
    __syncthreads();
    if (size() == blockDim.x) return;
    arrival_count_ += gridDim.x;
    if (threadIdx.x == 0) {
      const ::cuda::atomic_ref<std::uint32_t, ::cuda::thread_scope_device> counter(
          barrier_counter_);
      counter.fetch_add(1, ::cuda::memory_order_release);
      while (static_cast<int>(counter.load(::cuda::memory_order_acquire) - arrival_count_) < 0) {
      }
    }
    __syncthreads();
  }

  template <class Key, class GetSegment>
  __device__ __forceinline__ Key* sort_segments(Key* keys, Key* buffer, std::uint32_t count,
                                                std::uint32_t max_segment_size,
                                                const GetSegment& get_segment) {
    return merge_sort_segments(*this, keys, buffer, count, max_segment_size, get_segment);
  }

  /// Narrows a copy of the group to the calling block, whose barrier is much cheaper.
  __device__ void restrict_to_block() {
    static_cast<ThreadRange&>(*this) = {threadIdx.x, blockDim.x};
  }

  /// Accounts for the barriers that `copy`, a copy of this group, has passed.
  __device__ void adopt_barrier_state(const GridThreadGroup& copy) {
    arrival_count_ = copy.arrival_count_;
  }

 private:
  std::uint32_t& barrier_counter_;
  std::uint32_t arrival_count_ = 0;  ///< the counter's value after the latest barrier
};

static_assert(LaneGroup<WarpLanes> && ParallelLoop<ThreadRange> && ThreadGroup<GridThreadGroup>);

}  // namespace femtobarn::cuda
