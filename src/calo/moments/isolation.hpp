#pragma once

// The perimeters of the clusters, for the isolation moment.
//
// Each clustered cell is owned by one cluster. The perimeter of a cluster consists of the in-layer
// neighbours of its owned cells that it does not own. Each perimeter cell is counted by one owned
// cell: in CellState::perimeter_count() or, if the two are in different layers, in
// CellState::cross_layer_links(). ATLAS has such in-layer links between its tile layers.

#include "calo/event/traversal.hpp"

namespace femtobarn::calo {

inline constexpr u32 majority_owner_bit = 1U << 31;

/// Offers the cell to the cluster `rank`, and returns the previous owner code. The owner is the
/// last cluster with a `weight` above 0.5, or else the first cluster. Every owner code exceeds
/// every parent id, which it replaces.
template <ThreadGroup Threads>
FEMTOBARN_HOST_DEVICE u32 claim_ownership(Threads& threads, CellState& state, u32 rank,
                                          float weight) {
  state.cross_layer_links() = 0;
  return threads.fetch_max(state.owner_code(),
                           weight > 0.5F ? majority_owner_bit | rank : ~majority_owner_bit - rank);
}

/// Returns the rank of the owner. For an unclustered cell, the result is no cluster's rank.
FEMTOBARN_HOST_DEVICE u32 decode_owner_rank(u32 owner_code) {
  return (owner_code ^ ~static_cast<u32>(static_cast<std::int32_t>(owner_code) >> 31)) &
         ~majority_owner_bit;
}

/// A packed count is the number of perimeter cells, plus this unit for each unclustered one. The
/// unit exceeds any count, and a packed count is exact in a double.
inline constexpr u64 unclustered_cell_unit = 2 * max_cells;

/// Returns the packed count of one perimeter cell.
FEMTOBARN_HOST_DEVICE u64 get_perimeter_increment(u32 owner_code) {
  return owner_code == 0 ? unclustered_cell_unit + 1 : 1;
}

/// Counts the perimeters of all clusters at once. Of the owned cells that link to a perimeter cell,
/// the one with the lowest index counts it.
template <class Threads>
FEMTOBARN_HOST_DEVICE void count_perimeters_in_parallel(Threads& threads, const Event& event) {
  static_assert(ClusteringGroup<Threads>);  // as a constraint, it would depend on itself
  const GeometryTables& tables = event.job.tables;
  CellState* const states = event.scratch.states;
  struct OwnedSource : LinkSource {
    u32 cell, owner_rank, layer;
  };
  const auto load_source = [&](u32 cell) {
    const CellNode node = tables.nodes[cell];
    const u32 owner_code = states[cell].owner_code();
    return OwnedSource{
        {node.first_link, owner_code != 0 ? node.in_layer_count : 0U, link_bits::all_2d},
        cell,
        decode_owner_rank(owner_code),
        node.layer};
  };
  const auto is_perimeter_link = [&](const OwnedSource& source, u32 link) {
    return decode_owner_rank(states[get_target(link)].owner_code()) != source.owner_rank;
  };
  const auto count_target = [&](const OwnedSource& source, u32 link) {
    const CellNode target = tables.nodes[get_target(link)];
    // The target's links are sorted by cell, and one of them leads back to the source. They are
    // read in batches, so that the loads overlap.
    constexpr u32 batch_size = 4;
    for (u32 first = 0, neighbour = 0; neighbour < source.cell; first += batch_size) {
      bool has_lower_source = false;
      for (u32 i = first; i < first + batch_size; ++i) {
        const u32 reverse_link =
            tables.links[target.first_link + math::min(i, target.in_layer_count - 1U)];
        neighbour = get_target(reverse_link);
        const bool is_lower = (reverse_link & link_bits::from_2d) != 0 && neighbour < source.cell;
        const u32 owner_code = states[is_lower ? neighbour : get_target(link)].owner_code();
        has_lower_source |= decode_owner_rank(owner_code) == source.owner_rank;
      }
      if (has_lower_source) return;
    }
    if (target.layer == source.layer) {
      threads.fetch_add(states[source.cell].perimeter_count(),
                        get_perimeter_increment(states[get_target(link)].owner_code()));
      return;
    }
    u32 link_index = 0;
    while (tables.links[source.first_link + link_index] != link) ++link_index;
    threads.fetch_add(states[source.cell].cross_layer_links(), u64{1} << link_index);
  };
  threads.for_each_link(tables, event.scratch.members, event.counters.member_count, load_source,
                        is_perimeter_link, count_target);
}

/// Returns the packed count of the perimeter cells in `layer` that `cell`, which is in another
/// layer, accounts for.
FEMTOBARN_HOST_DEVICE u64 count_cross_layer_perimeter(const Event& event, u32 cell, u32 layer) {
  const GeometryTables& tables = event.job.tables;
  u64 count = 0;
  for (u64 bits = event.scratch.states[cell].cross_layer_links(); bits != 0; bits &= bits - 1) {
    const u32 target =
        get_target(tables.links[tables.nodes[cell].first_link + find_lowest_bit(bits)]);
    if (event.get_layer(target) == layer) {
      count += get_perimeter_increment(event.scratch.states[target].owner_code());
    }
  }
  return count;
}

}  // namespace femtobarn::calo
