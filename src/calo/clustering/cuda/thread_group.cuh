#pragma once

#include "calo/clustering/cuda/kernels.hpp"
#include "calo/event/traversal.hpp"
#include "calo/moments/isolation.hpp"
#include "core/cuda/thread_group.cuh"

namespace femtobarn::calo {

/// The ClusteringGroup of the blocks in one row of the grid.
class GpuClusteringGroup : public cuda::GridThreadGroup {
 public:
  __device__ GpuClusteringGroup(EventSlot& slot, bool is_timed)
      : GridThreadGroup(slot.barrier_counter),
        slot_(slot),
        is_timed_(is_timed),
        stage_start_(clock()) {}

  /// A tick is one clock cycle.
  __device__ void record_stage_time(EventCounters& counters, Stage stage) {
    if (!is_timed_ || !is_leader()) return;
    const auto time = static_cast<u32>(clock());
    counters.stage_ticks[static_cast<int>(stage)] += time - stage_start_;
    stage_start_ = time;
  }

  /// Each block is a subgroup, whose barriers are cheap. If one parent is so large that its block
  /// would delay the others, the whole group takes a single partition instead.
  template <class Body>
  __device__ __forceinline__ void for_each_partition(const EventCounters& counters,
                                                     const Body& body) {
    __shared__ SubgroupCounters block_counters;
    if (threadIdx.x == 0) block_counters = {};
    __syncthreads();
    constexpr u32 max_cells_per_block = 1000;
    const bool uses_all_blocks = counters.max_split_cell_count > max_cells_per_block;
    GpuClusteringGroup subgroup = *this;
    if (!uses_all_blocks) subgroup.restrict_to_block();
    body(subgroup, uses_all_blocks ? slot_.subgroup_counters : block_counters,
         uses_all_blocks ? 0 : blockIdx.x, uses_all_blocks ? 1 : gridDim.x);
    adopt_barrier_state(subgroup);
  }

  /// A cell gets 32 threads in a small frontier, for latency, and as few as 4 in a large one, for
  /// throughput.
  template <class LoadSource, class Filter, class Visit, class... Prefetch>
  __device__ __forceinline__ void for_each_link(const GeometryTables& tables, const u32* cells,
                                                u32 cell_count, const LoadSource& load_source,
                                                const Filter& filter, const Visit& visit,
                                                const Prefetch&...) const {
    const u32 shift = cell_count <= size() / 32   ? 5
                      : cell_count <= size() / 16 ? 4
                      : cell_count <= size() / 8  ? 3
                                                  : 2;
    const u32 threads_per_cell = 1U << shift;
    for (u32 i = rank() >> shift; i < cell_count; i += size() >> shift) {
      const auto source = load_source(cells[i]);
      for (u32 j = rank() & (threads_per_cell - 1); j < source.link_count; j += threads_per_cell) {
        const u32 link = __ldg(tables.links + source.first_link + j);
        if ((link & source.link_mask) != 0 && filter(source, link)) visit(source, link);
      }
    }
  }

  /// The loop is unrolled, so that each thread has several loads in flight.
  template <class Body>
  __device__ __forceinline__ void for_each_seed_candidate(const float* energy,
                                                          const float* min_noise, u32 cell_count,
                                                          float threshold, const Body& body) const {
    constexpr u32 unroll_count = 8;
    for (u32 first = rank(); first < cell_count; first += unroll_count * size()) {
      u32 candidate_bits = 0;
#pragma unroll
      for (u32 k = 0; k < unroll_count; ++k) {
        const u32 i = math::min(first + k * size(), cell_count - 1);
        const bool is_candidate =
            is_seed_candidate(__ldg(energy + i), __ldg(min_noise + i), threshold);
        candidate_bits |= static_cast<u32>(is_candidate && first + k * size() < cell_count) << k;
      }
      for (; candidate_bits != 0; candidate_bits &= candidate_bits - 1) {
        body(first + (__ffs(candidate_bits) - 1) * size());
      }
    }
  }

  __device__ __forceinline__ void count_perimeters(const Event& event) {
    count_perimeters_in_parallel(*this, event);
  }

  __device__ static void sort_members(const Scratch&, u32) {}

 private:
  EventSlot& slot_;
  bool is_timed_;
  u32 stage_start_;
};

}  // namespace femtobarn::calo
