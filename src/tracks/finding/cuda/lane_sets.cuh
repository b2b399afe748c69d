#pragma once

// The lanes of a warp, and the single lane of a thread.

#include "core/cuda/warp.cuh"
#include "tracks/finding/window_search.hpp"

namespace femtobarn::tracks::finding {

struct WarpLanes {
  using Real = float;
  static constexpr bool predicts_branches = false;
  static constexpr int width = cuda::warp_size;

  static __device__ int get_lane_index() { return static_cast<int>(threadIdx.x % width); }

  struct Selection {
    int count, rank;
    bool is_selected;

    __device__ explicit Selection(bool mask) : is_selected(mask) {
      const unsigned bits = __ballot_sync(cuda::full_warp_mask, mask);
      count = __popc(bits);
      rank = __popc(bits & ((1U << get_lane_index()) - 1));
    }
    __device__ void store(float* column, float value) const {
      if (is_selected) column[rank] = value;
    }
  };

  static __device__ float get_indices() { return static_cast<float>(get_lane_index()); }
  static __device__ float load(const float* column) { return column[get_lane_index()]; }
  static __device__ void store(float* column, float value) { column[get_lane_index()] = value; }
  static __device__ bool any(bool mask) { return __any_sync(cuda::full_warp_mask, mask) != 0; }
  template <class Body>
  static __device__ void for_each(int count, const Body& body) {
    for (int i = get_lane_index(); i < count; i += width) body(i);
  }
  static __device__ void synchronize() { __syncwarp(); }
};

struct ThreadLane {
  using Real = float;
  static constexpr bool predicts_branches = false;
  static constexpr int width = 1;

  struct Selection {
    int count;

    __device__ explicit Selection(bool mask) : count(mask ? 1 : 0) {}
    __device__ void store(float* column, float value) const { *column = value; }
  };

  static __device__ float get_indices() { return 0; }
  static __device__ float load(const float* column) { return __ldg(column); }
  static __device__ void store(float* column, float value) { *column = value; }
  static __device__ bool any(bool mask) { return mask; }
  template <class Body>
  static __device__ void for_each(int count, const Body& body) {
    for (int i = 0; i < count; ++i) body(i);
  }
  static __device__ void synchronize() {}

  static __device__ int get_share_count(const Job& job) { return job.threads_per_candidate; }
  static __device__ int get_share(const Job& job) {
    return static_cast<int>(threadIdx.x) & (get_share_count(job) - 1);
  }

  /// Returns the warp's lanes that follow this thread's candidate.
  static __device__ unsigned get_share_mask(const Job& job) {
    return cuda::full_warp_mask >> (WarpLanes::width - get_share_count(job))
                                       << (WarpLanes::get_lane_index() - get_share(job));
  }

  static __device__ void merge_shares(const Job& job, BestHits<float>& best) {
    const unsigned mask = get_share_mask(job);
    for (int distance = 1; distance < get_share_count(job); distance *= 2) {
      const BestHits<float> sent = best;
      best.count += __shfl_xor_sync(mask, sent.count, distance);
      FEMTOBARN_UNROLL
      for (int i = 0; i < max_hits_per_layer; ++i)
        best.insert(__shfl_xor_sync(mask, sent.hit[i], distance),
                    __shfl_xor_sync(mask, sent.chi2[i], distance));
    }
  }
};

}  // namespace femtobarn::tracks::finding
