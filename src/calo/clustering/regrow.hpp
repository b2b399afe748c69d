#pragma once

// Regrowth: a breadth-first search from the local maxima, within each parent.
//
// Each cell of the frontier claims its unclaimed neighbours. A cell that two clusters claim in the
// same round is shared, and claims nothing until the search ends. A second search then assigns the
// shared cells' pairs of clusters to the cells that remain unclaimed.

#include "calo/event/traversal.hpp"

namespace femtobarn::calo {

/// Regrows one partition of the parents. Parents are independent, so a subgroup of threads needs no
/// barrier with the others.
template <ClusteringGroup Subgroup>
class ClusterRegrower {
 public:
  FEMTOBARN_HOST_DEVICE ClusterRegrower(Subgroup& threads, const Event& event,
                                        SubgroupCounters& subgroup_counters)
      : threads_(threads),
        tables_(event.job.tables),
        plan_(event.job.plan),
        scratch_(event.scratch),
        states_(event.scratch.states),
        counters_(event.counters),
        subgroup_counters_(subgroup_counters) {}

  /// Regrows the parents whose index modulo `partition_count` is `partition`.
  FEMTOBARN_HOST_DEVICE void regrow_partition(u32 parent_count, u32 partition,
                                              u32 partition_count) {
    const auto needs_regrowth = [&](u32 parent) {
      return scratch_.groups[parent].maximum_count > (plan_.are_parents_connected ? 1U : 0U);
    };
    const u32 partition_size = (parent_count + partition_count - 1 - partition) / partition_count;
    threads_.for_each(partition_size, [&](u32 i) {
      const u32 parent = partition + i * partition_count;
      if (!needs_regrowth(parent)) return;
      threads_.fetch_add(subgroup_counters_.cell_count, scratch_.groups[parent].cell_count);
    });
    threads_.sync();
    const u32 cell_count = subgroup_counters_.cell_count;
    if (cell_count == 0) return;
    if (partition_count > 1) {
      if (threads_.is_leader()) {
        subgroup_counters_.queue_offset = threads_.fetch_add(counters_.reserved_count, cell_count);
      }
      threads_.sync();
    }

    Frontier frontier(threads_, subgroup_counters_.claim_frontier_sizes,
                      scratch_.queue + subgroup_counters_.queue_offset);
    Frontier shared_frontier(threads_, subgroup_counters_.shared_frontier_sizes,
                             scratch_.entries[0] + subgroup_counters_.queue_offset);
    threads_.for_each(counters_.group_count - parent_count, [&](u32 i) {
      const CellGroup& maximum = scratch_.groups[parent_count + i];
      const u32 parent = maximum.parent_id - 1;
      if (parent % partition_count != partition || maximum.parent_id == 0 ||
          !needs_regrowth(parent)) {
        return;
      }
      CellState& state = states_[maximum.maximum_cell];
      state.best_claim() = make_cell_key(state.energy, maximum.maximum_cell);
      state.claim_round() = ~1U;
      state.group_index() = parent_count + i;
      frontier.push_if(true, maximum.maximum_cell);
    });
    while (frontier.advance()) claim_neighbours(frontier, shared_frontier);
    if (frontier.total_size() == cell_count || !shared_frontier.advance()) return;
    record_earliest_shared_rounds(shared_frontier);
    do {
      expand_shared_frontier(shared_frontier, ~(frontier.round() + shared_frontier.round()));
    } while (shared_frontier.advance());
  }

 private:
  using Frontier = BfsFrontier<Subgroup>;

  struct ClaimSource : LinkSource {
    u32 parent_id;
    u64 claim;
    u64 tag;  ///< the source's group index in the first search, and its round in the second
  };

  [[nodiscard]] FEMTOBARN_HOST_DEVICE ClaimSource make_source(u32 cell, u64 tag) const {
    const CellNode node = tables_.nodes[cell];
    const CellState& state = states_[cell];
    return {{node.first_link, tables_.count_links(cell, node),
             plan_.split_neighbours.get_link_mask(node)},
            state.parent_id(),
            make_cell_key(state.energy, cell),
            tag};
  }

  /// Whether the target is in the source's parent, and was unclaimed when `round` began. One
  /// comparison tests both conditions.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_claimable(const ClaimSource& source, u32 link,
                                                        u32 round) const {
    const CellState& target = states_[get_target(link)];
    return (u64{target.parent_id()} << 32 | target.claim_round()) - (u64{source.parent_id} << 32) <=
           round;
  }

  /// Returns the group of a frontier cell, whose own group_index() may not be written yet.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 get_claiming_group(u32 cell) const {
    return states_[get_low_word(states_[cell].best_claim())].group_index();
  }

  FEMTOBARN_HOST_DEVICE void claim_neighbours(Frontier& frontier, Frontier& shared_frontier) {
    const u32 round = ~(frontier.round() + 1);
    const auto load_source = [&](u32 cell) {
      const u32 group_index = get_claiming_group(cell);
      states_[cell].group_index() = group_index;
      ClaimSource source = make_source(cell, group_index);
      if (states_[cell].rival_claim() != 0) source.link_count = 0;
      return source;
    };
    const auto can_claim = [&](const ClaimSource& source, u32 link) {
      return is_claimable(source, link, round);
    };
    // In any order of arrival, the best claim by another cluster is compared with a larger claim,
    // which must be by the winning cluster. The rival claim is therefore the largest claim that
    // loses a comparison with a claim by a different cluster.
    const auto claim_target = [&](const ClaimSource& source, u32 link) {
      const u32 cell = get_target(link);
      CellState& target = states_[cell];
      const u64 previous_claim = threads_.fetch_max(target.best_claim(), source.claim);
      if (Subgroup::is_serial || previous_claim == 0) target.claim_round() = round;
      frontier.push_if(previous_claim == 0, cell);
      const u32 previous_claimant =
          get_low_word(previous_claim == 0 ? source.claim : previous_claim);
      if (plan_.share_cells && get_claiming_group(previous_claimant) != source.tag) {
        const u64 losing_claim = math::min(previous_claim, source.claim);
        shared_frontier.push_if(threads_.fetch_max(target.rival_claim(), losing_claim) == 0, cell);
      }
    };
    threads_.for_each_link(tables_, frontier.cells(), frontier.size(), load_source, can_claim,
                           claim_target);
  }

  /// Sets earliest_shared_round() of the unclaimed neighbours of the shared cells. In the second
  /// search, a shared cell of an earlier round takes precedence over one of higher energy.
  FEMTOBARN_HOST_DEVICE void record_earliest_shared_rounds(const Frontier& shared_frontier) {
    threads_.for_each_link(
        tables_, shared_frontier.cells(), shared_frontier.size(),
        [&](u32 cell) { return make_source(cell, states_[cell].claim_round()); },
        [&](const ClaimSource& source, u32 link) { return is_claimable(source, link, 0); },
        [&](const ClaimSource& source, u32 link) {
          threads_.fetch_max(states_[get_target(link)].earliest_shared_round(), source.tag);
        });
    threads_.sync();
  }

  /// Propagates each shared cell's pair of clusters to its unclaimed neighbours.
  FEMTOBARN_HOST_DEVICE void expand_shared_frontier(Frontier& shared_frontier, u32 round) {
    const bool is_first_round = shared_frontier.round() == 1;
    const auto load_source = [&](u32 cell) {
      CellState& state = states_[cell];
      if (is_first_round) return make_source(cell, state.claim_round());
      const CellState& claimant = states_[get_low_word(state.best_claim())];
      state.group_index() = claimant.group_index();
      state.rival_claim() = claimant.rival_claim();
      return make_source(cell, 0);
    };
    const auto can_claim = [&](const ClaimSource& source, u32 link) {
      const bool is_in_source_round =
          states_[get_target(link)].earliest_shared_round() == source.tag;
      return is_claimable(source, link, round) & is_in_source_round;  // without a branch
    };
    const auto claim_target = [&](const ClaimSource& source, u32 link) {
      CellState& target = states_[get_target(link)];
      shared_frontier.push_if(threads_.fetch_max(target.best_claim(), source.claim) == 0,
                              get_target(link));
      target.claim_round() = round;
    };
    threads_.for_each_link(tables_, shared_frontier.cells(), shared_frontier.size(), load_source,
                           can_claim, claim_target);
  }

  Subgroup& threads_;
  const GeometryTables& tables_;
  const Plan& plan_;
  const Scratch& scratch_;
  CellState* states_;
  EventCounters& counters_;
  SubgroupCounters& subgroup_counters_;
};

}  // namespace femtobarn::calo
