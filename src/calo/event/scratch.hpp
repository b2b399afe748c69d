#pragma once

// The scratch memory and the counters of one event in flight.

#include <algorithm>
#include <cstddef>

#include "calo/event/cell_state.hpp"
#include "calo/event/job.hpp"
#include "core/bump_allocator.hpp"

namespace femtobarn::calo {

/// A parent cluster, or the cluster of a local maximum. The parents come first. After a split, the
/// group of a parent holds the cells that no maximum reaches.
struct CellGroup {
  i64 energy, abs_energy, weighted_eta;  ///< a parent's sums of E, |E| and |E| eta, in fixed point

  u32 cell_count;     ///< of a parent; 0 if the parent failed the ET cut
  u32 maximum_count;  ///< of a parent
  u32 parent_id;      ///< of a maximum; 0 if the maximum was vetoed
  u32 maximum_cell;   ///< of a maximum

  u32 first_entry, entry_count;  ///< the final cluster's range of Scratch::entries
  u32 next_entry;                ///< the write cursor in that range
  u32 rank;                      ///< the cluster's index in the event's output

  double x, y, z, core_energy;  ///< the centroid and the energy of the unshared cells
};

/// The cells of one cluster, as a range of EventCounters::cells.
struct ClusterRange {
  u32 begin, count;
  u32 output_offset;  ///< the total count of the clusters of lower rank
};

/// The counters of one event, which start at zero.
struct EventCounters {
  u32 status, non_finite_count, late_count;
  u32 member_count, group_count, touched_count, reserved_count, shared_count;
  u32 entry_count, max_entry_count, cluster_count;
  u32 max_split_cell_count;  ///< of the largest parent that has several maxima
  u32 has_overflowed;        ///< 1 if group_count exceeds Scratch::group_capacity
  u32 grow_frontier_sizes[3], veto_frontier_sizes[3];
  const u32* cells;      ///< the array that each ClusterRange indexes
  const float* weights;  ///< parallel to `cells`; null if all weights are 1
  u64 stage_ticks[stage_names.size()];
};

/// The counters of a subgroup of threads during regrowth, which start at zero.
struct SubgroupCounters {
  u32 cell_count;    ///< of the parents that the subgroup regrows
  u32 queue_offset;  ///< the start of the subgroup's range in the frontiers' storage
  u32 claim_frontier_sizes[3], shared_frontier_sizes[3];
};

/// Returns the group capacity of new scratch memory. An event that exceeds it is run again.
constexpr u32 get_initial_group_capacity(u32 cell_count) { return cell_count / 48 + 64; }

/// Returns the capacity that replaces one below `required_count`.
constexpr u32 grow_group_capacity(u32 capacity, u32 required_count) {
  return std::max(2 * capacity, required_count);
}

struct Scratch {
  CellState* states;
  u32* entry_map;  ///< for a sparse event: `epoch` + the cell's entry, or below `epoch` if absent
  u32* members;    ///< the cells whose state is not zero
  u32* queue;
  std::uint8_t* marks;  ///< one for each cell; zero between stages
  u32* entries[2];      ///< each has room for two entries a cell
  CellGroup* groups;
  u64* sort_keys[2];
  /// The exponent of each parent's largest |E|. In CellGroup, a GPU would read it more slowly.
  u32* max_exponents;
  ClusterRange* cluster_ranges;
  u32 group_capacity;
  u32 epoch;

  /// Points the arrays into `memory`, which must be zero before its first use, and returns their
  /// size in bytes: 61 a cell and 120 a group. With a null `memory`, only the size is meaningful.
  std::size_t assign_buffers(void* memory, std::size_t cell_count, u32 capacity) {
    BumpAllocator allocator(memory);
    allocator.allocate(states, cell_count);
    allocator.allocate(entry_map, cell_count);
    allocator.allocate(members, cell_count + 1);  // append() needs a spare element
    allocator.allocate(queue, cell_count + 1);
    allocator.allocate(marks, cell_count);
    allocator.allocate(entries[0], 2 * cell_count);
    allocator.allocate(entries[1], 2 * cell_count);
    allocator.allocate(groups, capacity);
    allocator.allocate(sort_keys[0], capacity);
    allocator.allocate(sort_keys[1], capacity);
    allocator.allocate(max_exponents, capacity);
    allocator.allocate(cluster_ranges, capacity);
    group_capacity = capacity;
    return allocator.used_bytes();
  }

  [[nodiscard]] static std::size_t count_bytes(std::size_t cell_count, u32 capacity) {
    return Scratch().assign_buffers(nullptr, cell_count, capacity);
  }

  /// Returns a copy in which every array starts `bytes` later.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Scratch offset_by(std::size_t bytes) const {
    const auto shift = [bytes]<class T>(T* array) {
      return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(array) + bytes);
    };
    return {.states = shift(states),
            .entry_map = shift(entry_map),
            .members = shift(members),
            .queue = shift(queue),
            .marks = shift(marks),
            .entries = {shift(entries[0]), shift(entries[1])},
            .groups = shift(groups),
            .sort_keys = {shift(sort_keys[0]), shift(sort_keys[1])},
            .max_exponents = shift(max_exponents),
            .cluster_ranges = shift(cluster_ranges),
            .group_capacity = group_capacity,
            .epoch = epoch};
  }

  /// Rebases the arrays that are indexed by cell, for an event whose cells start at `first_cell`.
  FEMTOBARN_HOST_DEVICE void rebase_cells(i64 first_cell) {
    states -= first_cell;
    entry_map -= first_cell;
    marks -= first_cell;
  }
};

/// Assigns increasing epochs to sparse events, so that the entry map rarely needs to be cleared.
class EpochCounter {
 public:
  /// Returns the next epoch. Calls `clear_entry_map` first if the counter would overflow.
  template <class Clear>
  u32 advance(u32 cell_count, const Clear& clear_entry_map) {
    if (next_epoch_ > ~u32{0} - cell_count) {
      clear_entry_map();
      next_epoch_ = 1;
    }
    next_epoch_ += cell_count;
    return next_epoch_ - cell_count;
  }

 private:
  u32 next_epoch_ = 1;
};

}  // namespace femtobarn::calo
