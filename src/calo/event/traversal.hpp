#pragma once

// Traversal of an event's cells and links by a group of threads (core/thread_group.hpp). Every
// conflict is resolved by an integer maximum or sum, so no result depends on the order of the work.

#include "calo/event/event.hpp"
#include "core/thread_group.hpp"

namespace femtobarn::calo {

/// The links that for_each_link follows from one cell. A search derives from this type to add the
/// data that it passes to the targets.
struct LinkSource {
  u32 first_link, link_count;
  u32 link_mask;  ///< flags of link_bits, of which a link must have one
};

/// Callback types that ClusteringGroup tests its members with.
struct LoadSourceArchetype {
  FEMTOBARN_HOST_DEVICE LinkSource operator()(u32) const { return {}; }
};
struct LinkFilterArchetype {
  FEMTOBARN_HOST_DEVICE bool operator()(const LinkSource&, u32) const { return true; }
};

/// A ThreadGroup with the loops whose distribution differs between the CPU and the GPU.
template <class T>
concept ClusteringGroup =
    ThreadGroup<T> && requires(T threads, const Event& event, const u32* cells, const float* column,
                               u32 count, LoadSourceArchetype load_source,
                               LinkFilterArchetype filter, archetype::LoopBody body) {
      /// for_each_link(tables, cells, count, load_source, filter, visit[, prefetch_target]) calls
      /// `visit(source, link)` for each link of `cells` that matches the source's mask and passes
      /// `filter(source, link)`, which must have no side effects. `load_source(cell)` returns a
      /// LinkSource, and may be called repeatedly for one cell.
      threads.for_each_link(event.job.tables, cells, count, load_source, filter, body);
      /// for_each_seed_candidate(energy, min_noise, count, threshold, body) calls `body(cell)` for
      /// each cell of a dense event that passes is_seed_candidate.
      threads.for_each_seed_candidate(column, column, count, 1.0F, body);
      /// Calls `body(subgroup, subgroup_counters, partition, partition_count)`. Each subgroup is an
      /// independent ClusteringGroup, for the parents whose index modulo the count is `partition`.
      threads.for_each_partition(event.counters, body);
      /// Sorts the first `count` of Scratch::members if the group is serial; otherwise a no-op.
      threads.sort_members(event.scratch, count);
      /// Fills the cell states as moments/isolation.hpp describes.
      threads.count_perimeters(event);
      /// Adds the time since the previous call to the stage's ticks, if timing is enabled.
      threads.record_stage_time(event.counters, Stage::grow);
    };

/// The frontier of a level-synchronous breadth-first search, with one barrier for each round.
template <ThreadGroup Threads>
class BfsFrontier {
 public:
  /// `sizes` points to three zeros, which rotate: a size is read after one barrier and cleared
  /// after the next. Successive frontiers are stored consecutively in `storage` or, if
  /// `second_storage` is given, alternately in the two arrays.
  FEMTOBARN_HOST_DEVICE BfsFrontier(Threads& threads, u32* sizes, u32* storage,
                                    u32* second_storage = nullptr)
      : threads_(threads),
        sizes_(sizes),
        next_size_(sizes),
        cells_(second_storage),
        next_cells_(storage),
        is_double_buffered_(second_storage != nullptr) {}

  /// Adds `cell` to the next frontier if `condition` holds.
  FEMTOBARN_HOST_DEVICE void push_if(bool condition, u32 cell) {
    threads_.append(next_cells_, *next_size_, condition, cell);
  }

  /// Waits for all threads, and starts the next round. Returns whether its frontier has any cell.
  FEMTOBARN_HOST_DEVICE bool advance() {
    threads_.sync();
    size_ = *next_size_;
    if (threads_.is_leader()) sizes_[(round_ + 2) % 3] = 0;
    next_size_ = sizes_ + (round_ + 1) % 3;
    u32* const previous_cells = cells_;
    cells_ = next_cells_;
    next_cells_ = is_double_buffered_ ? previous_cells : next_cells_ + size_;
    total_size_ += size_;
    ++round_;
    return size_ != 0;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE const u32* cells() const { return cells_; }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 size() const { return size_; }

  /// The sum of size() over all rounds so far.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 total_size() const { return total_size_; }

  /// The number of the current round, starting at 1.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 round() const { return round_; }

 private:
  Threads& threads_;
  u32* sizes_;
  u32* next_size_;
  u32* cells_;
  u32* next_cells_;
  bool is_double_buffered_;
  u32 size_ = 0, total_size_ = 0, round_ = 0;
};

/// Calls `body(cell, state)` for each cell of Scratch::members.
template <ParallelLoop Threads, class Body>
FEMTOBARN_HOST_DEVICE void for_each_member(Threads& threads, const Scratch& scratch,
                                           const EventCounters& counters, const Body& body) {
  constexpr u32 prefetch_distance = 48;
  const u32* const members = scratch.members;
  CellState* const states = scratch.states;
  const u32 member_count = counters.member_count;
  threads.for_each(member_count, [&](u32 i) {
    if (Threads::is_serial && i + prefetch_distance < member_count) {
      prefetch(states + members[i + prefetch_distance]);
    }
    body(members[i], states[members[i]]);
  });
}

/// Resets the cell states to zero, in a time that does not depend on the size of the geometry.
template <ParallelLoop Threads>
FEMTOBARN_HOST_DEVICE void reset_cell_states(Threads& threads, const Scratch& scratch,
                                             const EventCounters& counters) {
  for_each_member(threads, scratch, counters, [](u32, CellState& state) { state = {}; });
}

}  // namespace femtobarn::calo
