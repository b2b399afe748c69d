#pragma once

// The threads of a generated kernel that cooperate on one quadrature or table. Only NVRTC compiles
// this file.

#include "core/number.hpp"

namespace femtobarn::graph::cuda {

/// Aligned lanes of a warp, or a whole block. The size is a run-time value, so that one kernel
/// serves every number of rows.
struct ThreadGroup {
  static constexpr int warp_size = 32;
  static constexpr int max_size = 256;

  /// `size` is a power of 2: at most warp_size, or else blockDim.x.
  explicit ThreadGroup(int size) : rank(threadIdx.x & (size - 1)), size(size) {}

  bool is_leader() const { return rank == 0; }

  /// A barrier, which also makes each thread's writes visible to the others.
  void sync() const {
    if (size > warp_size) {
      __syncthreads();
    } else if (size > 1) {
      __syncwarp(get_lane_mask());
    }
  }

  /// Calls body(k) once for each k in [0, count).
  template <class Body>
  __forceinline__ void for_each(int count, const Body& body) const {
#pragma unroll 1
    for (int k = rank; k < count; k += size) body(k);
  }

  /// Returns the sum of `value` over the threads, with the same bits in each.
  double sum(double value) const {
    const unsigned lane_mask = get_lane_mask();
#pragma unroll 1
    for (int offset = math::min(size, warp_size) / 2; offset > 0; offset /= 2)
      value += __shfl_xor_sync(lane_mask, value, offset);
    if (size <= warp_size) return value;
    __shared__ double warp_sums[max_size / warp_size];
    if (rank % warp_size == 0) warp_sums[rank / warp_size] = value;
    __syncthreads();
    double total = 0;
#pragma unroll 1
    for (int warp = 0; warp < size / warp_size; ++warp) total += warp_sums[warp];
    __syncthreads();
    return total;
  }

  /// Returns the calling thread's part of this group, if the group has `task_count` tasks, each of
  /// which can use several threads.
  ThreadGroup select_subgroup(int task_count) const {
    const int task_size = size >> (32 - __clz(task_count - 1));
    return ThreadGroup(math::min(math::max(task_size, 1), warp_size));
  }

  /// Returns `count` / `size`.
  int divide(int count) const { return count >> (__ffs(size) - 1); }

  unsigned get_lane_mask() const {
    return size >= warp_size ? ~0U : ((1U << size) - 1) << (threadIdx.x % warp_size - rank);
  }

  int rank;
  int size;
};

/// Replaces each of `count` `values` by its sum over the threads of `group`.
__noinline__ inline void sum_over_group(ThreadGroup group, double* values, int count) {
#pragma unroll 1
  for (int k = 0; k < count; ++k) values[k] = group.sum(values[k]);
}

}  // namespace femtobarn::graph::cuda
