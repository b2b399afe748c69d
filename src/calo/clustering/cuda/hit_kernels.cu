#include "calo/clustering/cuda/hit_kernels.hpp"
#include "calo/hits/hit_links.hpp"
#include "calo/hits/hit_ranges.hpp"
#include "calo/hits/sort_hits.hpp"
#include "core/cuda/runtime.hpp"
#include "core/cuda/thread_group.cuh"
#include "core/threads.hpp"

namespace femtobarn::calo {
namespace {

constexpr u32 max_event_block_size = 1024;
constexpr u32 hit_block_size = 128;

enum class HitStep : std::uint8_t { find_nearest, measure_range, assign_range };

__global__ void __launch_bounds__(max_event_block_size)
    sort_hits_kernel(const __grid_constant__ HitJob job) {
  u32 unused_barrier_counter = 0;  // a single block needs none
  cuda::GridThreadGroup threads(unused_barrier_counter);
  HitSorter(threads, HitEvent(job, blockIdx.y)).sort_hits();
}

__global__ void __launch_bounds__(max_event_block_size)
    fit_boxes_kernel(const __grid_constant__ HitJob job) {
  u32 unused_barrier_counter = 0;
  cuda::GridThreadGroup threads(unused_barrier_counter);
  HitEvent(job, blockIdx.y).get_tree().fit_boxes(threads);
}

/// Calls `body(event, hit)` if the calling thread's cell is an active hit.
template <class Body>
__device__ __forceinline__ void visit_active_hit(const HitJob& job, HitJobSize size,
                                                 const Body& body) {
  const u32 cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell >= size.hit_count) return;
  u32 event_index = 0;  // the last event that starts at or before `cell`
  for (u32 end = size.event_count; end - event_index > 1;) {
    const u32 middle = (event_index + end) / 2;
    (job.inputs.offsets[middle] <= cell ? event_index : end) = middle;
  }
  const HitEvent event(job, event_index);
  const u32 hit = cell - event.first_hit;
  if (hit < event.counters.active_count) body(event, hit);
}

template <HitStep step>
__global__ void __launch_bounds__(hit_block_size)
    hit_step_kernel(const __grid_constant__ HitJob job, HitJobSize size) {
  visit_active_hit(job, size, [&](const HitEvent& event, u32 hit) {
    if constexpr (step == HitStep::find_nearest) {
      RangeEstimator(event).find_nearest_hits(hit);
    } else if constexpr (step == HitStep::measure_range) {
      RangeEstimator(event).measure_range(hit);
    } else {
      RangeEstimator(event).assign_range(hit);
    }
  });
}

/// Counts each cell's links if `links` is null, and otherwise stores them. Both passes run the same
/// instructions, so they find the same links. No result depends on the order of the cells' lists.
__global__ void __launch_bounds__(hit_block_size)
    link_hits_kernel(const __grid_constant__ HitJob job, HitJobSize size, const u32* event_status,
                     u32* link_cursor, u32* links) {
  visit_active_hit(job, size, [&](const HitEvent& event, u32 hit) {
    CellNode& node = event.scratch.nodes[event.first_hit + hit];
    u32 capacity = 0;
    if (links != nullptr) {
      if (event_status[event.index] != 0) return;
      capacity = node.saturating_link_count;
      node.first_link = atomicAdd(link_cursor, capacity);
    }
    const u32 first_link = node.first_link;
    const u32 count = for_each_hit_link(event, event.get_tree(), hit, [&](u32 i, u32 link) {
      if (i < capacity) links[first_link + i] = link;
    });
    if (links != nullptr) return;
    node.saturating_link_count = count;
    cuda::ThreadRange::fetch_add(event.counters.link_count, u64{count});
    if (count > max_hit_neighbours) atomicOr(&event.counters.status, status::too_many_neighbours);
  });
}

u32 count_hit_blocks(HitJobSize size) { return size.hit_count / hit_block_size + 1; }

}  // namespace

void launch_hit_counting(const HitJob& job, HitJobSize size, cudaStream_t stream) {
  const dim3 event_grid(1, size.event_count);
  const u32 event_block_size =
      size.hit_count / size.event_count < 1024 ? 256 : max_event_block_size;
  const u32 hit_grid = count_hit_blocks(size);
  sort_hits_kernel<<<event_grid, event_block_size, 0, stream>>>(job);
  if (job.inputs.infers_distance) {
    hit_step_kernel<HitStep::find_nearest><<<hit_grid, hit_block_size, 0, stream>>>(job, size);
  }
  hit_step_kernel<HitStep::measure_range><<<hit_grid, hit_block_size, 0, stream>>>(job, size);
  hit_step_kernel<HitStep::assign_range><<<hit_grid, hit_block_size, 0, stream>>>(job, size);
  fit_boxes_kernel<<<event_grid, event_block_size, 0, stream>>>(job);
  link_hits_kernel<<<hit_grid, hit_block_size, 0, stream>>>(job, size, nullptr, nullptr, nullptr);
  cuda::check_launch("counting the neighbours of hits");
}

void launch_hit_linking(const HitJob& job, HitJobSize size, const u32* event_status,
                        u32* link_cursor, u32* links, cudaStream_t stream) {
  link_hits_kernel<<<count_hit_blocks(size), hit_block_size, 0, stream>>>(job, size, event_status,
                                                                          link_cursor, links);
  cuda::check_launch("storing the neighbours of hits");
}

}  // namespace femtobarn::calo
