#pragma once

// The sequence of stages that takes one event from its energies, or from input clusters, to ranges
// of weighted cells.

#include "calo/clustering/assemble.hpp"
#include "calo/clustering/grow.hpp"
#include "calo/clustering/maxima.hpp"
#include "calo/clustering/regrow.hpp"

namespace femtobarn::calo {

/// Fills the entry map of a sparse event. Returns false if the event is invalid and has a status.
template <ThreadGroup Threads>
FEMTOBARN_HOST_DEVICE bool build_entry_map(Threads& threads, const Event& event) {
  if (!event.is_sparse()) return true;
  const Scratch& scratch = event.scratch;
  if (threads.is_leader()) threads.fetch_or(event.counters.status, event.offset_status);
  threads.for_each(event.entry_count, [&](u32 i) {
    const u32 cell = event.get_entry_cell(i);
    if (cell == no_cell) {
      threads.fetch_or(event.counters.status, status::unknown_cell);
    } else if (threads.exchange(scratch.entry_map[cell], scratch.epoch + i) >= scratch.epoch) {
      threads.fetch_or(event.counters.status, status::repeated_cell);
    }
  });
  threads.sync();
  const bool is_valid = event.counters.status == 0;
  // Every thread must read the status before load_input_clusters can set it.
  if (event.job.first_stage == FirstStage::split) threads.sync();
  return is_valid;
}

/// Loads the input clusters as parents or, if only moments are computed, as the final clusters.
/// Returns false if the group capacity is exceeded.
template <ClusteringGroup Threads>
FEMTOBARN_HOST_DEVICE bool load_input_clusters(Threads& threads, const Event& event) {
  const InputClusters& input = event.job.input_clusters;
  const Scratch& scratch = event.scratch;
  EventCounters& counters = event.counters;
  const i64* offsets = input.cell_offsets + input.event_offsets[event.index];
  const auto cluster_count =
      static_cast<u32>(input.event_offsets[event.index + 1] - input.event_offsets[event.index]);
  const bool are_parents = event.job.first_stage == FirstStage::split;
  const auto* cells = reinterpret_cast<const u32*>(input.cells + offsets[0]);
  const float* weights = input.weights == nullptr ? nullptr : input.weights + offsets[0];
  if (threads.is_leader()) counters.group_count = cluster_count;
  if (cluster_count > scratch.group_capacity) return false;
  if (threads.is_leader() && !are_parents) {
    counters.cluster_count = cluster_count;
    counters.entry_count = static_cast<u32>(offsets[cluster_count] - offsets[0]);
    counters.cells = cells;
    counters.weights = weights;
  }
  threads.for_each_by_lanes(cluster_count, [&](auto& lanes, u32 rank) {
    const auto begin = static_cast<u32>(offsets[rank] - offsets[0]);
    const auto count = static_cast<u32>(offsets[rank + 1] - offsets[rank]);
    double member_count = 0;
    lanes.for_each(count, [&](u32 i) {
      const u32 cell = cells[begin + i];
      CellState& state = scratch.states[cell];
      const float energy = event.get_energy(cell);
      if (are_parents && !is_finite(energy)) {
        threads.fetch_add(counters.non_finite_count, 1U);
        return;
      }
      const u32 previous_owner =
          are_parents
              ? threads.exchange(state.parent_id(), rank + 1)
              : claim_ownership(threads, state, rank, weights == nullptr ? 1 : weights[begin + i]);
      if (previous_owner != 0) {
        if (are_parents) threads.fetch_or(counters.status, status::repeated_cell);
        return;
      }
      if (!is_finite(energy)) threads.fetch_add(counters.non_finite_count, 1U);
      state.energy = is_finite(energy) ? energy : 0;
      state.group_index() = rank;
      threads.append(scratch.members, counters.member_count, true, cell);
      ++member_count;
    });
    member_count = lanes.sum(member_count);
    if (!lanes.is_leader()) return;
    scratch.cluster_ranges[rank] = {begin, count, begin};
    CellGroup& group = scratch.groups[rank] = {};
    group.cell_count = static_cast<u32>(member_count);
    group.first_entry = begin;
    group.entry_count = are_parents ? 0 : count;
    group.rank = rank;
  });
  threads.sync();
  if (are_parents) threads.sort_members(scratch, counters.member_count);
  return true;
}

/// Returns false if the group capacity is exceeded.
template <ClusteringGroup Threads>
FEMTOBARN_HOST_DEVICE bool run_stages(Threads& threads, const Event& event) {
  EventCounters& counters = event.counters;
  const FirstStage first_stage = event.job.first_stage;
  if (!build_entry_map(threads, event)) return true;
  if (!(first_stage == FirstStage::grow ? ClusterGrower<Threads>(threads, event).grow_parents()
                                        : load_input_clusters(threads, event))) {
    return false;
  }
  if (first_stage != FirstStage::moments) {
    const u32 parent_count = counters.group_count;
    if (counters.status != 0) return true;
    threads.sync();
    threads.record_stage_time(counters, Stage::grow);
    if (!MaximumFinder<Threads>(threads, event).find_maxima(parent_count)) return false;
    threads.record_stage_time(counters, Stage::maxima);
    threads.for_each_partition(
        counters, [&]<class Subgroup>(Subgroup& subgroup, SubgroupCounters& subgroup_counters,
                                      u32 partition, u32 partition_count) {
          ClusterRegrower<Subgroup>(subgroup, event, subgroup_counters)
              .regrow_partition(parent_count, partition, partition_count);
        });
    threads.sync();
    threads.record_stage_time(counters, Stage::regrow);
    ClusterAssembler<Threads>(threads, event).assemble_clusters(parent_count);
    threads.record_stage_time(counters, Stage::weights);
  }
  if (event.job.plan.requests(Moment::isolation)) threads.count_perimeters(event);
  threads.record_stage_time(counters, Stage::moments);
  return true;
}

/// Leaves the event's clusters in its counters and Scratch::cluster_ranges, or sets
/// EventCounters::has_overflowed. The caller must call reset_cell_states before the next event.
template <ClusteringGroup Threads>
FEMTOBARN_HOST_DEVICE void find_clusters(Threads& threads, const Event& event) {
  if (!run_stages(threads, event) && threads.is_leader()) event.counters.has_overflowed = 1;
}

/// Returns the event's entry of Clusters::status.
FEMTOBARN_HOST_DEVICE std::int32_t get_event_status(const EventCounters& counters) {
  return static_cast<std::int32_t>(counters.status) |
         (counters.non_finite_count != 0 ? status::non_finite_cells : 0);
}

}  // namespace femtobarn::calo
