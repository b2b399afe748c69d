#include "calo/clustering/cuda/kernels.hpp"
#include "calo/clustering/cuda/thread_group.cuh"
#include "calo/clustering/find_clusters.hpp"
#include "calo/moments/cluster_moments.hpp"
#include "core/cuda/runtime.hpp"

namespace femtobarn::calo {

using cuda::ThreadRange, cuda::warp_size, cuda::WarpLanes;

/// The CellReader of a warp. Every pass reloads the cells, and the compiler removes the loads of
/// the fields that a pass does not use.
struct WarpReader : WarpLanes {
  using Number = double;

  __device__ WarpReader(const Event& event, const ClusterCells& cluster)
      : event_(event), cluster_(cluster) {}

  template <class Body>
  __device__ __forceinline__ void for_each_cell(const Body& body) const {
    const Plan& plan = event_.job.plan;
    for_each(cluster_.count, [&](u32 i) {
      const u32 cell = cluster_.cells[i];
      const CellProperties& properties = event_.job.tables.properties[cell];
      const CellState& state = event_.scratch.states[cell];
      const double energy = double{cluster_.get_weight(i)} * state.energy;

      body(WeightedCell<double>{{properties.x, properties.y, properties.z},
                                properties.eta,
                                properties.phi,
                                get_moment_noise(event_, cell, state.energy, properties.noise),
                                properties.volume,
                                static_cast<double>(properties.layer),
                                static_cast<double>(cell),
                                plan.layers.em.contains(properties.layer) ? 1.0 : 0.0,
                                energy,
                                plan.absolute_energy ? std::abs(energy) : energy,
                                cluster_.get_perimeter_count(state)});
    });
  }

  __device__ u64 get_layer_word(u32 word) const {
    u64 bits = 0;
    for_each(cluster_.count, [&](u32 i) {
      const u32 layer = event_.job.tables.properties[cluster_.cells[i]].layer;
      bits |= u64{layer / LayerSet::word_bits == word} << (layer % LayerSet::word_bits);
    });
    return reduce(bits, [](u64 a, u64 b) { return a | b; });
  }

 private:
  const Event& event_;
  const ClusterCells& cluster_;
};

namespace {

constexpr int clustering_block_size = 1024;
constexpr int output_block_size = 128;

static_assert(sizeof(Job) + sizeof(Wave) + sizeof(OutputArrays) <= 4096,
              "the parameters of a kernel are limited to 4 kB on older GPUs");

/// Returns the scratch memory of the event in the calling row of the grid.
__device__ __forceinline__ Scratch get_slot_scratch(const Wave& wave) {
  Scratch scratch = wave.scratch.offset_by(blockIdx.y * wave.slot_scratch_bytes);
  if (wave.first_cells != nullptr) {
    scratch.rebase_cells(wave.first_cells[wave.first_event + blockIdx.y]);
  }
  return scratch;
}

__global__ void __launch_bounds__(clustering_block_size, 1)
    clustering_kernel(const __grid_constant__ Job job, const __grid_constant__ Wave wave) {
  EventSlot& slot = wave.slots[blockIdx.y];
  const Scratch scratch = get_slot_scratch(wave);
  GpuClusteringGroup threads(slot, job.plan.timings);
  find_clusters(threads, Event(job, scratch, slot.counters, wave.first_event + blockIdx.y));
}

/// Returns the totals of the earlier waves and of this wave's first `slot_count` slots.
__device__ OutputTotals sum_totals(const Wave& wave, const OutputArrays& outputs, u32 slot_count) {
  OutputTotals totals{};
  if (WarpLanes::is_leader() && outputs.totals_before != nullptr) totals = *outputs.totals_before;
  WarpLanes::for_each(slot_count, [&](u32 i) {
    const EventCounters& counters = wave.slots[i].counters;
    totals.cluster_count += counters.cluster_count;
    totals.cell_count += counters.entry_count;
    totals.required_group_capacity =
        max(totals.required_group_capacity, counters.has_overflowed * counters.group_count);
  });
  return {WarpLanes::sum(totals.cluster_count), WarpLanes::sum(totals.cell_count),
          WarpLanes::max(totals.required_group_capacity)};
}

/// Writes the event's row of the per-event arrays. One whole warp must call it.
__device__ void write_event_row(const Wave& wave, const OutputArrays& outputs, const Event& event) {
  const OutputTotals totals = sum_totals(wave, outputs, blockIdx.y + 1);
  if (!WarpLanes::is_leader()) return;
  if (event.index == 0) outputs.event_offsets[0] = outputs.cell_offsets[0] = 0;
  outputs.event_offsets[event.index + 1] = static_cast<i64>(totals.cluster_count);
  outputs.status[event.index] = get_event_status(event.counters);
  outputs.non_finite_cells[event.index] =
      static_cast<std::int32_t>(event.counters.non_finite_count);
  outputs.late_cells[event.index] = static_cast<std::int32_t>(event.counters.late_count);
  if (blockIdx.y + 1 == wave.event_count) *outputs.totals_after = *outputs.host_totals = totals;
}

__global__ void __launch_bounds__(output_block_size, 8)
    output_kernel(const __grid_constant__ Job job, const __grid_constant__ Wave wave,
                  const __grid_constant__ OutputArrays outputs) {
  EventCounters& counters = wave.slots[blockIdx.y].counters;
  const Scratch scratch = get_slot_scratch(wave);
  const Event event(job, scratch, counters, wave.first_event + blockIdx.y);
  const ThreadRange threads(blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
  if (blockIdx.x + 1 == gridDim.x && threadIdx.x < warp_size) write_event_row(wave, outputs, event);

  const OutputTotals preceding = sum_totals(wave, outputs, blockIdx.y);
  if (preceding.cluster_count + counters.cluster_count > outputs.cluster_capacity ||
      preceding.cell_count + counters.entry_count > outputs.cell_capacity) {
    return;
  }
  threads.for_each_by_lanes(counters.cluster_count, [&](WarpLanes& lanes, u32 rank) {
    const ClusterCells cluster(counters, scratch.cluster_ranges, rank);
    const u64 first_cell = preceding.cell_count + scratch.cluster_ranges[rank].output_offset;
    lanes.for_each(cluster.count, [&](u32 i) {
      outputs.cells[first_cell + i] =
          static_cast<std::int32_t>(job.get_output_index(cluster.cells[i]));
      outputs.weights[first_cell + i] = cluster.get_weight(i);
    });
    const u64 row = preceding.cluster_count + rank;
    if (lanes.is_leader())
      outputs.cell_offsets[row + 1] = static_cast<i64>(first_cell + cluster.count);
    WarpReader reader(event, cluster);
    compute_moments(lanes, reader, event, cluster,
                    {job.plan, outputs.values, outputs.cluster_capacity, row,
                     job.tables.layer_count, lanes.is_leader()});
  });
}

__global__ void reset_kernel(const __grid_constant__ Wave wave) {
  ThreadRange threads(blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
  reset_cell_states(threads, get_slot_scratch(wave), wave.slots[blockIdx.y].counters);
}

}  // namespace

u32 count_resident_blocks(int multiprocessor_count) {
  int blocks_per_multiprocessor = 0;
  cuda::check_status(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                         &blocks_per_multiprocessor, clustering_kernel, clustering_block_size, 0),
                     "querying the occupancy of the clustering kernel");
  return blocks_per_multiprocessor * multiprocessor_count;
}

void launch_clustering_kernel(const Job& job, const Wave& wave, u32 blocks_per_event,
                              cudaStream_t stream) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeCooperative, {}, {}};
  attribute.val.cooperative = blocks_per_event > 1 ? 1 : 0;
  const cudaLaunchConfig_t config{
      {blocks_per_event, wave.event_count}, clustering_block_size, 0, stream, &attribute, 1};
  cuda::check_status(cudaLaunchKernelEx(&config, clustering_kernel, job, wave), "finding clusters");
}

void launch_output_kernel(const Job& job, const Wave& wave, const OutputArrays& outputs,
                          int multiprocessor_count, cudaStream_t stream) {
  // The grid has one warp for each cluster of an event with high occupancy.
  const u32 warps_per_event =
      math::min(256 * multiprocessor_count / wave.event_count, wave.scratch.group_capacity / 2);
  const dim3 grid(warps_per_event * warp_size / output_block_size + 1, wave.event_count);
  output_kernel<<<grid, output_block_size, 0, stream>>>(job, wave, outputs);
  cuda::check_launch("computing the clusters' moments");
}

void launch_reset_kernel(const Wave& wave, u32 blocks_per_event, cudaStream_t stream) {
  reset_kernel<<<dim3(blocks_per_event, wave.event_count), clustering_block_size, 0, stream>>>(
      wave);
  cuda::check_launch("clearing the clustering's scratch memory");
}

}  // namespace femtobarn::calo
