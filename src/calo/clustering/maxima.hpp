#pragma once

// The search for the local maxima of the parents.
//
// A candidate in a secondary layer is vetoed if a path of links inwards or outwards from it meets a
// primary maximum, or a candidate with a larger key. A search from each candidate could visit a
// cell many times, so the keys of all candidates are instead propagated along the reversed paths.
// Candidates are marked in Scratch::marks, so that the last link of a path touches no other cell.

#include "calo/event/traversal.hpp"

namespace femtobarn::calo {

template <ClusteringGroup Threads>
class MaximumFinder {
 public:
  FEMTOBARN_HOST_DEVICE MaximumFinder(Threads& threads, const Event& event)
      : threads_(threads),
        event_(event),
        tables_(event.job.tables),
        plan_(event.job.plan),
        scratch_(event.scratch),
        states_(event.scratch.states),
        counters_(event.counters),
        frontier_(threads, counters_.veto_frontier_sizes, scratch_.entries[0],
                  scratch_.entries[1]) {}

  /// Creates a CellGroup for each candidate, and releases the cells of the parents that failed the
  /// ET cut. Returns false if the group capacity is exceeded.
  FEMTOBARN_HOST_DEVICE bool find_maxima(u32 parent_count) {
    for_each_member(threads_, scratch_, counters_, [&](u32 cell, CellState& state) {
      if (state.parent_id() == 0) return;
      if (scratch_.groups[state.group_index()].cell_count == 0) {
        state.parent_id() = 0;
      } else if (plan_.split && get_compared_energy(state.energy) >= plan_.min_maximum_energy) {
        try_add_candidate(cell);
      }
    });
    while (frontier_.advance()) propagate_veto_keys();
    const u32 group_count = counters_.group_count;
    if (group_count == parent_count) return true;
    const bool is_within_capacity = group_count <= scratch_.group_capacity;
    threads_.for_each(is_within_capacity ? group_count - parent_count : 0,
                      [&](u32 i) { accept_unless_vetoed(parent_count + i); });
    threads_.sync();
    threads_.for_each(counters_.touched_count, [&](u32 i) {
      CellState& state = states_[scratch_.queue[i]];
      state.outer_veto_key() = state.inner_veto_key() = 0;
      state.veto_round() = 0;
      scratch_.marks[scratch_.queue[i]] = 0;
    });
    threads_.sync();
    return is_within_capacity;
  }

 private:
  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_compared_energy(float energy) const {
    return plan_.absolute_energy ? std::abs(energy) : energy;
  }

  /// A primary maximum has the largest key, so nothing vetoes it.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u64 get_veto_key(u32 cell) const {
    const bool is_primary = plan_.layers.primary.contains(event_.get_layer(cell));
    return is_primary ? ~u64{0} : make_cell_key(states_[cell].energy, cell);
  }

  /// Whether the cell has enough neighbours in its parent, and more energy than its competitors.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_candidate(u32 cell) const {
    if (tables_.is_dominated != nullptr && tables_.is_dominated[cell]) return false;
    const CellNode node = tables_.nodes[cell];
    const LayerSet& eligible_layers = plan_.layers.primary_or_secondary;
    if (!eligible_layers.contains(node.layer) || event_.is_bad(cell)) return false;
    const LayerSet& competing_layers =
        plan_.layers.primary.contains(node.layer) ? plan_.layers.primary : eligible_layers;
    const u32 parent_id = states_[cell].parent_id();
    const float energy = get_compared_energy(states_[cell].energy);
    u32 neighbour_count = 0;
    const u32 end_link = node.first_link + tables_.count_links(cell, node);
    for (u32 i = node.first_link; i < end_link; ++i) {
      const u32 link = tables_.links[i];
      const u32 target = get_target(link);
      const bool is_neighbour = ((link & plan_.split_neighbours.unrestricted_mask) != 0) &
                                (states_[target].parent_id() == parent_id);
      neighbour_count += is_neighbour;
      if ((is_neighbour & (get_compared_energy(states_[target].energy) >= energy)) &&
          !(tables_.has_ranked_ties && get_compared_energy(states_[target].energy) == energy) &&
          competing_layers.contains(event_.get_layer(target)) && !event_.is_bad(target)) {
        return false;
      }
    }
    return neighbour_count >= plan_.min_maximum_neighbours;
  }

  FEMTOBARN_HOST_NOINLINE void try_add_candidate(u32 cell) {
    if (!is_candidate(cell)) return;
    const u32 group_index = threads_.fetch_add(counters_.group_count, 1U);
    if (group_index >= scratch_.group_capacity) return;
    scratch_.groups[group_index] = {};
    scratch_.groups[group_index].maximum_cell = cell;
    states_[cell].outer_veto_key() = states_[cell].inner_veto_key() = get_veto_key(cell);
    states_[cell].veto_round() = 1;
    scratch_.marks[cell] = 1;
    threads_.append(scratch_.queue, counters_.touched_count, true, cell);
    frontier_.push_if(true, cell);
  }

  struct VetoSource : LinkSource {
    u32 continuation_mask;  ///< the links beyond whose target a path can continue
    u64 outer_key;          ///< propagates inwards
    u64 inner_key;          ///< propagates outwards

    [[nodiscard]] FEMTOBARN_HOST_DEVICE u64 get_outer_key(u32 link) const {
      return outer_key * ((link & link_bits::from_inside) != 0);
    }
    [[nodiscard]] FEMTOBARN_HOST_DEVICE u64 get_inner_key(u32 link) const {
      return inner_key * ((link & link_bits::from_outside) != 0);
    }
  };

  FEMTOBARN_HOST_DEVICE void propagate_veto_keys() {
    using link_bits::from_inside, link_bits::from_outside;
    const u32 next_round = frontier_.round() + 1;
    const std::uint8_t* const marks = scratch_.marks;
    const auto load_source = [&](u32 cell) {
      const CellNode node = tables_.nodes[cell];
      const LayerMasks& layers = plan_.layers;
      const u64 outer_key = states_[cell].outer_veto_key();
      const u64 inner_key = states_[cell].inner_veto_key();
      const bool goes_inwards = (outer_key != 0) & layers.secondary_inside.contains(node.layer);
      const bool goes_outwards = (inner_key != 0) & layers.secondary_outside.contains(node.layer);
      const u32 link_mask = (goes_inwards ? from_inside : 0) | (goes_outwards ? from_outside : 0);
      const u32 continuation_mask =
          (layers.further_inside.contains(node.layer) ? from_inside : 0) |
          (layers.further_outside.contains(node.layer) ? from_outside : 0);
      const u32 skipped_count = tables_.has_mixed_links ? 0 : node.in_layer_count;
      return VetoSource{
          {node.first_link + skipped_count,
           link_mask != 0 ? tables_.count_links(cell, node) - skipped_count : 0, link_mask},
          link_mask & continuation_mask,
          outer_key * goes_inwards,
          inner_key * goes_outwards};
    };
    const auto can_reach_candidate = [&](const VetoSource& source, u32 link) {
      return ((link & source.continuation_mask) != 0) | (marks[get_target(link)] != 0);
    };
    const auto update_target = [&](const VetoSource& source, u32 link) {
      const u32 cell = get_target(link);
      CellState& target = states_[cell];
      const u64 outer_key = source.get_outer_key(link);
      const u64 inner_key = source.get_inner_key(link);
      const u64 previous_outer_key = threads_.fetch_max(target.outer_veto_key(), outer_key);
      const u64 previous_inner_key = threads_.fetch_max(target.inner_veto_key(), inner_key);
      const bool has_increased =
          (previous_outer_key < outer_key) | (previous_inner_key < inner_key);
      const u32 previous_round =
          threads_.fetch_max(target.veto_round(), has_increased ? next_round : 0);
      threads_.append(scratch_.queue, counters_.touched_count,
                      has_increased & (previous_round == 0), cell);
      frontier_.push_if(has_increased & (previous_round != next_round), cell);
    };
    threads_.for_each_link(tables_, frontier_.cells(), frontier_.size(), load_source,
                           can_reach_candidate, update_target, [&](u32 cell) {
                             prefetch(states_ + cell);
                             prefetch(tables_.nodes + cell);
                           });
  }

  FEMTOBARN_HOST_DEVICE void accept_unless_vetoed(u32 group_index) {
    CellGroup& maximum = scratch_.groups[group_index];
    const CellState& state = states_[maximum.maximum_cell];
    const u64 max_key = math::max(state.outer_veto_key(), state.inner_veto_key());
    if (max_key > get_veto_key(maximum.maximum_cell)) return;
    CellGroup& parent = scratch_.groups[state.group_index()];
    maximum.parent_id = state.parent_id();
    if (threads_.fetch_add(parent.maximum_count, 1U) == 1) {
      threads_.fetch_max(counters_.max_split_cell_count, parent.cell_count);
    }
  }

  Threads& threads_;
  const Event& event_;
  const GeometryTables& tables_;
  const Plan& plan_;
  const Scratch& scratch_;
  CellState* states_;
  EventCounters& counters_;
  BfsFrontier<Threads> frontier_;
};

}  // namespace femtobarn::calo
