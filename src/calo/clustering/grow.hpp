#pragma once

// Growing: from seeds to parent clusters, by a breadth-first search from all seeds at once.
//
// Every cell joins the cluster of its origin, which is the most significant of its nearest seeds.
// Merging clusters therefore needs a union-find structure over the seeds only.

#include "calo/event/traversal.hpp"

namespace femtobarn::calo {

/// Returns the `min_noise` of is_seed_candidate: indexed by entry if the event has its own noise,
/// and otherwise by cell.
FEMTOBARN_HOST_DEVICE const float* get_min_noise_column(const Event& event) {
  const Job& job = event.job;
  if (job.inputs.noise != nullptr) return job.inputs.noise + event.first_entry;
  return job.plan.two_gaussian_noise ? job.tables.min_noise : job.tables.noise;
}

template <ClusteringGroup Threads>
class ClusterGrower {
 public:
  FEMTOBARN_HOST_DEVICE ClusterGrower(Threads& threads, const Event& event)
      : threads_(threads),
        event_(event),
        plan_(event.job.plan),
        scratch_(event.scratch),
        states_(event.scratch.states),
        counters_(event.counters),
        frontier_(threads, event.counters.grow_frontier_sizes, event.scratch.queue) {}

  /// Creates a CellGroup for each parent. Returns false if the group capacity is exceeded.
  FEMTOBARN_HOST_DEVICE bool grow_parents() {
    find_seeds();
    frontier_.advance();
    const u32 seed_count = frontier_.size();
    threads_.record_stage_time(counters_, Stage::seeds);
    for (bool has_cells = seed_count != 0; has_cells; has_cells = frontier_.advance()) {
      expand_frontier();
    }
    assign_parent_indices(seed_count);
    if (counters_.group_count > scratch_.group_capacity) return false;
    threads_.sort_members(scratch_, counters_.member_count);
    label_members();
    apply_et_cut();
    return true;
  }

 private:
  FEMTOBARN_HOST_NOINLINE void find_seeds() {
    const float* energy = event_.job.inputs.energy + event_.first_entry;
    const float* min_noise = get_min_noise_column(event_);
    if (!event_.is_sparse()) {
      threads_.for_each_seed_candidate(energy, min_noise, event_.entry_count, plan_.seed.value,
                                       [&](u32 cell) { try_add_seed(cell); });
      return;
    }
    const bool has_event_noise = event_.job.inputs.noise != nullptr;
    threads_.for_each(event_.entry_count, [&](u32 i) {
      const u32 cell = event_.get_entry_cell(i);
      if (is_seed_candidate(energy[i], min_noise[has_event_noise ? i : cell], plan_.seed.value)) {
        try_add_seed(cell);
      }
    });
  }

  FEMTOBARN_HOST_DEVICE void try_add_seed(u32 cell) {
    const CellSignal signal = event_.get_signal(cell);
    if (!is_finite(signal.energy)) {
      threads_.fetch_add(counters_.non_finite_count, 1U);
      return;
    }
    if (!signal.is_good || !plan_.seed.is_exceeded_by(signal.significance)) return;
    const bool is_late = !event_.passes_time_cut(cell, signal);
    if (is_late) threads_.fetch_add(counters_.late_count, 1U);
    if (is_late ? !plan_.time_cut.drops_late_seeds
                : !plan_.layers.seed.contains(event_.get_layer(cell))) {
      return;
    }
    // A dropped late cell is marked as visited but has no origin, so it joins no cluster.
    CellState state{};
    state.origin_key() =
        is_late ? 0 : make_cell_key(plan_.seed.get_compared_value(signal.significance), cell);
    state.grow_round() = 1;
    state.is_growth_cell() = !is_late && plan_.grow.is_exceeded_by(signal.significance);
    state.union_find_link() = cell;
    state.energy = signal.energy;
    states_[cell] = state;
    threads_.append(scratch_.members, counters_.member_count, true, cell);
    frontier_.push_if(!is_late, cell);
  }

  struct OriginSource : LinkSource {
    u64 origin_key;
  };

  FEMTOBARN_HOST_DEVICE void expand_frontier() {
    const GeometryTables& tables = event_.job.tables;
    const u32 next_round = frontier_.round() + 1;
    const auto load_source = [&](u32 cell) {
      const CellNode node = tables.nodes[cell];
      return OriginSource{{node.first_link, tables.count_links(cell, node),
                           plan_.grow_neighbours.get_link_mask(node)},
                          states_[cell].origin_key()};
    };
    const auto has_other_origin = [&](const OriginSource& source, u32 link) {
      return states_[get_target(link)].origin_key() != source.origin_key;
    };
    const auto visit_target = [&](const OriginSource& source, u32 link) {
      const u32 cell = get_target(link);
      CellState& target = states_[cell];
      const u32 round = target.grow_round();
      if (round != 0 && round != next_round) {
        if (target.is_growth_cell() != 0) {
          unite_seeds(get_low_word(target.origin_key()), get_low_word(source.origin_key));
        }
        return;
      }
      const CellSignal signal = event_.get_signal(cell);
      const bool is_growth_cell = signal.is_good & plan_.grow.is_exceeded_by(signal.significance);
      const bool is_boundary_cell = plan_.boundary.is_exceeded_by(signal.significance);
      if (!(is_growth_cell | is_boundary_cell) || !is_finite(signal.energy)) return;
      const u64 previous_key = threads_.fetch_max(target.origin_key(), source.origin_key);
      // On a CPU, a redundant store is cheaper than a branch.
      if (Threads::is_serial || previous_key == 0) {
        target.grow_round() = next_round;
        target.is_growth_cell() = is_growth_cell;
        target.energy = signal.energy;
      }
      threads_.append(scratch_.members, counters_.member_count, previous_key == 0, cell);
      frontier_.push_if((previous_key == 0) & is_growth_cell, cell);
      if ((previous_key != 0) & is_growth_cell) {
        unite_seeds(get_low_word(previous_key), get_low_word(source.origin_key));
      }
    };
    threads_.for_each_link(tables, frontier_.cells(), frontier_.size(), load_source,
                           has_other_origin, visit_target,
                           [&](u32 cell) { event_.prefetch_signal(cell); });
  }

  /// Union-find lookup with path halving. Any ancestor is a valid link, so races are benign.
  FEMTOBARN_HOST_DEVICE u32 find_root(u32 seed) {
    for (u32 next = states_[seed].union_find_link(); next != seed;
         next = states_[seed].union_find_link()) {
      const u32 ancestor = states_[next].union_find_link();
      if (ancestor != next) states_[seed].union_find_link() = ancestor;
      seed = ancestor;
    }
    return seed;
  }

  /// Lock-free union: the root with the higher index is linked to the other.
  FEMTOBARN_HOST_DEVICE void unite_seeds(u32 seed, u32 other_seed) {
    while (true) {
      seed = find_root(seed);
      other_seed = find_root(other_seed);
      if (seed == other_seed) return;
      const u32 child = math::max(seed, other_seed);
      other_seed = math::min(seed, other_seed);
      seed = threads_.compare_exchange(states_[child].union_find_link(), child, other_seed);
      if (seed == child) return;
    }
  }

  FEMTOBARN_HOST_DEVICE static u32 get_biased_exponent(float energy) {
    return (std::bit_cast<u32>(energy) >> 23) & 0xFF;
  }

  /// Creates a group for each root, and sets CellState::root_and_parent() of every seed.
  FEMTOBARN_HOST_DEVICE void assign_parent_indices(u32 seed_count) {
    threads_.for_each(seed_count, [&](u32 i) {
      const u32 seed = scratch_.queue[i];
      const u32 root = find_root(seed);
      u32 parent = 0;
      if (root == seed) {
        parent = threads_.fetch_add(counters_.group_count, 1U);
        if (parent < scratch_.group_capacity) {
          scratch_.groups[parent] = {};
          scratch_.max_exponents[parent] = get_biased_exponent(states_[seed].energy);
        }
      }
      states_[seed].root_and_parent() = u64{parent} << 32 | root;
    });
    threads_.sync();
  }

  /// Sets each member's parent. A state is written only after it has been read, because on a GPU a
  /// store that overtakes the load of its own cache line stalls all other memory traffic.
  FEMTOBARN_HOST_NOINLINE void label_members() {
    for_each_member(threads_, scratch_, counters_, [&](u32, CellState& state) {
      const CellState grown = state;
      if (grown.origin_key() == 0) {
        state = {};
        return;
      }
      const CellState& origin = states_[get_low_word(grown.origin_key())];
      const CellState& root = states_[get_low_word(origin.root_and_parent())];
      const u32 parent = get_high_word(root.root_and_parent());
      const u32 exponent = get_biased_exponent(grown.energy);
      if (Threads::is_serial || exponent > get_biased_exponent(root.energy)) {
        threads_.fetch_max(scratch_.max_exponents[parent], exponent);
      }
      CellState labelled{};
      labelled.root_and_parent() = grown.root_and_parent();  // other threads may still read it
      labelled.parent_id() = parent + 1;
      labelled.group_index() = parent;
      labelled.energy = grown.energy;
      state = labelled;
    });
    threads_.sync();
  }

  /// Sets the cell count of each parent, which is 0 if the parent fails the cut.
  ///
  /// The sums are in fixed point, so they do not depend on the order of the terms. Their unit is
  /// the smallest power of two that cannot overflow: at most 2^-36 of the parent's largest energy.
  FEMTOBARN_HOST_NOINLINE void apply_et_cut() {
    const int headroom_bits = std::bit_width(counters_.member_count);
    const auto get_scale = [&](u32 parent) {
      const int exponent = static_cast<int>(scratch_.max_exponents[parent]) - 126;
      return std::bit_cast<double>(static_cast<u64>(1023 + 62 - headroom_bits - exponent) << 52);
    };
    constexpr double eta_scale = max_abs_eta;
    const bool needs_eta = plan_.et_cut.value != 0;
    for_each_member(threads_, scratch_, counters_, [&](u32 cell, CellState& state) {
      if (state.parent_id() == 0) return;
      state.root_and_parent() = 0;
      CellGroup& parent = scratch_.groups[state.group_index()];
      const double energy = state.energy * get_scale(state.group_index());
      threads_.fetch_add(parent.cell_count, 1U);
      threads_.fetch_add(parent.energy, static_cast<i64>(energy));
      if (!needs_eta) return;
      const double eta = event_.job.tables.properties[cell].eta;
      threads_.fetch_add(parent.abs_energy, static_cast<i64>(std::abs(energy)));
      threads_.fetch_add(parent.weighted_eta, static_cast<i64>(std::abs(energy) * eta / eta_scale));
    });
    threads_.sync();
    threads_.for_each(counters_.group_count, [&](u32 i) {
      CellGroup& parent = scratch_.groups[i];
      double et = static_cast<double>(parent.energy) / get_scale(i);
      if (needs_eta) {
        et /= std::cosh(eta_scale * static_cast<double>(parent.weighted_eta) /
                        static_cast<double>(parent.abs_energy));
      }
      if (!plan_.et_cut.is_exceeded_by(static_cast<float>(et))) parent.cell_count = 0;
    });
  }

  Threads& threads_;
  const Event& event_;
  const Plan& plan_;
  const Scratch& scratch_;
  CellState* states_;
  EventCounters& counters_;
  BfsFrontier<Threads> frontier_;
};

}  // namespace femtobarn::calo
