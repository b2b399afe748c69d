// The serial count of the clusters' perimeters; see moments/isolation.hpp. It works on
// Scratch::marks, which are far more compact than the cell states and stay in the cache.

#include <span>

#include "calo/clustering/cpu/thread_group.hpp"
#include "calo/moments/isolation.hpp"

namespace femtobarn::calo {
namespace {

constexpr std::uint8_t clustered_mark = 1;
constexpr std::uint8_t visited_mark = 2;

/// The packed count that a neighbour adds to a perimeter, indexed by its marks.
constexpr u64 perimeter_increments[] = {unclustered_cell_unit + 1, 1, 0, 0};

/// Counts the perimeter of `owned_cells`, which must be marked as visited, and then clears every
/// visited mark.
[[gnu::noinline]] void count_perimeter_cells(const Event& event, std::span<const u32> owned_cells) {
  const CellNode* const nodes = event.job.tables.nodes;
  const u32* const all_links = event.job.tables.links;
  CellState* const states = event.scratch.states;
  std::uint8_t* const marks = event.scratch.marks;
  const auto visit_neighbour = [&](u32 neighbour) {
    const std::size_t mark = marks[neighbour];
    marks[neighbour] = mark | visited_mark;
    return perimeter_increments[mark];
  };
  for (const u32 cell : owned_cells) {
    const CellNode node = nodes[cell];
    const u32* const links = all_links + node.first_link;
    u64 count = 0;
    if (!node.is_irregular) {
#pragma GCC unroll 8
      for (std::size_t i = 0; i < node.in_layer_count; ++i) {
        count += visit_neighbour(get_target(links[i]));
      }
    } else {
      for (std::size_t i = 0; i < node.in_layer_count; ++i) {
        if ((links[i] & link_bits::all_2d) == 0) continue;
        const u64 increment = visit_neighbour(get_target(links[i]));
        const bool is_cross_layer = nodes[get_target(links[i])].layer != node.layer;
        count += is_cross_layer ? 0 : increment;
        states[cell].cross_layer_links() |= u64{is_cross_layer && increment != 0} << i;
      }
    }
    states[cell].perimeter_count() = count;
  }
  for (const u32 cell : owned_cells) {
    const CellNode node = nodes[cell];
    const u32* const links = all_links + node.first_link;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < node.in_layer_count; ++i) {
      marks[get_target(links[i])] &= clustered_mark;
    }
    marks[cell] = clustered_mark;
  }
}

}  // namespace

void CpuClusteringGroup::count_perimeters(const Event& event) {
  constexpr std::size_t prefetch_distance = 48;
  const CellNode* const nodes = event.job.tables.nodes;
  const u32* const links = event.job.tables.links;
  const CellState* const states = event.scratch.states;
  std::uint8_t* const marks = event.scratch.marks;
  u32* const owned_begin = event.scratch.queue;
  const u32* const cells = event.counters.cells;
  const std::size_t entry_count = event.counters.entry_count;
  for (std::size_t i = 0; i < entry_count; ++i) marks[cells[i]] = clustered_mark;

  for (const CellGroup& group : std::span(event.scratch.groups, event.counters.group_count)) {
    const u32 rank = group.rank;
    u32* owned_end = owned_begin;
    for (std::size_t i = group.first_entry, end = i + group.entry_count; i < end; ++i) {
      if (i + 2 * prefetch_distance < entry_count) {
        prefetch(nodes + cells[i + 2 * prefetch_distance]);
        prefetch(states + cells[i + 2 * prefetch_distance]);
        prefetch(links + nodes[cells[i + prefetch_distance]].first_link);
        prefetch(links + nodes[cells[i + prefetch_distance]].first_link + 7);
      }
      const u32 cell = cells[i];
      const bool is_owned =
          (decode_owner_rank(states[cell].owner_code()) == rank) & (marks[cell] == clustered_mark);
      marks[cell] |= is_owned * visited_mark;
      *owned_end = cell;
      owned_end += is_owned;
    }
    count_perimeter_cells(event, {owned_begin, owned_end});
    if (rank % 1024 == 1023) InterruptScope::poll();
  }
  for (std::size_t i = 0; i < entry_count; ++i) marks[cells[i]] = 0;
}

}  // namespace femtobarn::calo
