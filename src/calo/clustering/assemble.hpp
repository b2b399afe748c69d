#pragma once

// Assembly: from labelled cells to weighted clusters in their output order.
//
// An entry identifies one cell in one cluster: twice the cell's index, plus 1 for the second of a
// shared cell's two clusters.

#include <cstring>

#include "calo/event/traversal.hpp"
#include "calo/moments/isolation.hpp"

namespace femtobarn::calo {

template <ClusteringGroup Threads>
class ClusterAssembler {
 public:
  FEMTOBARN_HOST_DEVICE ClusterAssembler(Threads& threads, const Event& event)
      : threads_(threads),
        properties_(event.job.tables.properties),
        plan_(event.job.plan),
        scratch_(event.scratch),
        states_(event.scratch.states),
        groups_(event.scratch.groups),
        counters_(event.counters) {}

  /// Fills Scratch::cluster_ranges, and the cells and weights of the event's counters.
  FEMTOBARN_HOST_DEVICE void assemble_clusters(u32 parent_count) {
    count_entries();
    u32* const entries = list_entries();
    u32* const weight_bits =
        entries == scratch_.entries[0] ? scratch_.entries[1] : scratch_.entries[0];
    if (counters_.shared_count != 0) {
      compute_cores(entries, parent_count);
      threads_.for_each(counters_.shared_count,
                        [&](u32 i) { compute_shared_weights(scratch_.queue[i]); });
      threads_.sync();
    }
    unpack_entries(entries, weight_bits);
    const u32 cluster_count = counters_.cluster_count;
    const u64* sorted_keys =
        threads_.sort_segments(scratch_.sort_keys[0], scratch_.sort_keys[1], cluster_count,
                               cluster_count, [&](u64) { return SortSegment{0, cluster_count}; });
    const auto* weights = reinterpret_cast<const float*>(weight_bits);
    threads_.for_each_by_lanes(cluster_count, [&](auto& lanes, u32 rank) {
      CellGroup& group = groups_[get_group_index(get_low_word(sorted_keys[rank]))];
      if (lanes.is_leader()) {
        scratch_.cluster_ranges[rank] = {group.first_entry, group.entry_count, group.entry_count};
        group.rank = rank;
      }
      if (!plan_.requests(Moment::isolation)) return;
      lanes.for_each(group.entry_count, [&](u32 i) {
        claim_ownership(threads_, states_[entries[group.first_entry + i]], rank,
                        weights[group.first_entry + i]);
      });
    });
    if (threads_.is_leader()) {
      counters_.cells = entries;
      counters_.weights = weights;
    }
    threads_.sync();
    threads_.for_each_by_lanes(1, [&](auto& lanes, u32) {
      lanes.exclusive_scan(cluster_count, [&](u32 rank) -> u32& {
        return scratch_.cluster_ranges[rank].output_offset;
      });
    });
  }

 private:
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 get_group_index(u32 entry) const {
    const CellState& state = states_[entry >> 1];
    return (entry & 1) != 0 ? state.second_group_index() : state.group_index();
  }

  /// Reserves each group's range of entries, and lists the shared cells in Scratch::queue.
  FEMTOBARN_HOST_NOINLINE void count_entries() {
    for_each_member(threads_, scratch_, counters_, [&](u32 cell, CellState& state) {
      if (state.parent_id() == 0) return;
      state.second_group_index() = 0;
      state.packed_weights() = std::bit_cast<u32>(1.0F);
      threads_.fetch_add(groups_[state.group_index()].entry_count, 1U);
      if (state.rival_claim() == 0) return;
      state.second_group_index() = states_[get_low_word(state.rival_claim())].group_index();
      state.rival_claim() = 0;
      threads_.fetch_add(groups_[state.second_group_index()].entry_count, 1U);
      threads_.append(scratch_.queue, counters_.shared_count, true, cell);
    });
    threads_.sync();
    threads_.for_each(counters_.group_count, [&](u32 i) {
      CellGroup& group = groups_[i];
      group.next_entry = group.first_entry =
          threads_.fetch_add(counters_.entry_count, group.entry_count);
      threads_.fetch_max(counters_.max_entry_count, group.entry_count);
    });
    threads_.sync();
  }

  /// Returns the entries, grouped by cluster and sorted within each cluster.
  FEMTOBARN_HOST_NOINLINE u32* list_entries() {
    u32* const entries = scratch_.entries[0];
    for_each_member(threads_, scratch_, counters_, [&](u32 cell, const CellState& state) {
      if (state.parent_id() == 0) return;
      prefetch(properties_ + cell);
      entries[threads_.fetch_add(groups_[state.group_index()].next_entry, 1U)] = 2 * cell;
      if (state.second_group_index() == 0) return;
      entries[threads_.fetch_add(groups_[state.second_group_index()].next_entry, 1U)] =
          2 * cell + 1;
    });
    threads_.sync();
    if (Threads::is_serial) return entries;  // sort_members has already ordered the cells
    return threads_.sort_segments(entries, scratch_.entries[1], counters_.entry_count,
                                  counters_.max_entry_count, [&](u32 entry) {
                                    const CellGroup& group = groups_[get_group_index(entry)];
                                    return SortSegment{group.first_entry, group.entry_count};
                                  });
  }

  /// Computes the energy and the centroid of the unshared cells of each maximum's cluster.
  FEMTOBARN_HOST_NOINLINE void compute_cores(const u32* entries, u32 parent_count) {
    threads_.for_each_by_lanes(counters_.group_count - parent_count, [&](auto& lanes, u32 i) {
      CellGroup& group = groups_[parent_count + i];
      if (group.entry_count == 0) return;
      double energy_sum = 0, weight_sum = 0, x = 0, y = 0, z = 0;
      lanes.for_each(group.entry_count, [&](u32 j) {
        const u32 cell = entries[group.first_entry + j] >> 1;
        const CellState& state = states_[cell];
        const double energy = double{state.energy} * (state.second_group_index() == 0);
        energy_sum += energy;
        weight_sum += std::abs(energy);
        x += std::abs(energy) * properties_[cell].x;
        y += std::abs(energy) * properties_[cell].y;
        z += std::abs(energy) * properties_[cell].z;
      });
      // The maximum itself is unshared, so the sum is positive.
      const double inverse_weight = 1 / lanes.sum(weight_sum);
      energy_sum = lanes.sum(energy_sum);
      if (plan_.absolute_energy) energy_sum = std::abs(energy_sum);
      x = lanes.sum(x);
      y = lanes.sum(y);
      z = lanes.sum(z);
      if (!lanes.is_leader()) return;
      group.x = x * inverse_weight;
      group.y = y * inverse_weight;
      group.z = z * inverse_weight;
      group.core_energy = energy_sum > 0 ? energy_sum : plan_.units_per_mev;
    });
    threads_.sync();
  }

  /// Sets a shared cell's first weight to E1 / (E1 + E2 exp((d1 - d2) / shower_scale)), where E is
  /// a cluster's core energy and d the distance to its centroid. The two weights sum to 1.
  FEMTOBARN_HOST_DEVICE void compute_shared_weights(u32 cell) {
    CellState& state = states_[cell];
    const CellProperties& position = properties_[cell];
    const auto compute_distance = [&](const CellGroup& core) {
      return std::sqrt(math::square(position.x - core.x) + math::square(position.y - core.y) +
                       math::square(position.z - core.z));
    };
    const CellGroup& first = groups_[state.group_index()];
    const CellGroup& second = groups_[state.second_group_index()];
    const double exponent =
        (compute_distance(first) - compute_distance(second)) / plan_.shower_scale;
    const double second_term =
        second.core_energy * std::exp(math::max(-10.0, math::min(exponent, 10.0)));
    const double inverse_sum = 1 / (first.core_energy + second_term);
    state.packed_weights() =
        u64{std::bit_cast<u32>(static_cast<float>(second_term * inverse_sum))} << 32 |
        std::bit_cast<u32>(static_cast<float>(first.core_energy * inverse_sum));
  }

  /// Replaces each entry by its cell, and stores its weight in `weight_bits`. Gives each cluster a
  /// sort key, which orders by descending ET and then by the lowest entry.
  FEMTOBARN_HOST_NOINLINE void unpack_entries(u32* entries, u32* weight_bits) {
    threads_.for_each_by_lanes(counters_.group_count, [&](auto& lanes, u32 i) {
      const u32 begin = groups_[i].first_entry;
      const u32 count = groups_[i].entry_count;
      if (count == 0) return;
      const u32 lowest_entry = lanes.is_leader() ? entries[begin] : 0;
      double energy_sum = 0, weight_sum = 0, eta_sum = 0;
      lanes.for_each(count, [&](u32 j) {
        const u32 entry = entries[begin + j];
        const CellState& state = states_[entry >> 1];
        const auto weight =
            std::bit_cast<float>(get_low_word(state.packed_weights() >> (32 * (entry & 1))));
        entries[begin + j] = entry >> 1;
        std::memcpy(weight_bits + begin + j, &weight, sizeof weight);
        const double energy = double{weight} * state.energy;
        energy_sum += energy;
        weight_sum += std::abs(energy);
        eta_sum += std::abs(energy) * properties_[entry >> 1].eta;
      });
      energy_sum = lanes.sum(energy_sum);
      weight_sum = lanes.sum(weight_sum);
      eta_sum = lanes.sum(eta_sum);
      if (!lanes.is_leader()) return;
      const auto et =
          static_cast<float>(energy_sum / std::cosh(weight_sum > 0 ? eta_sum / weight_sum : 0));
      scratch_.sort_keys[0][threads_.fetch_add(counters_.cluster_count, 1U)] =
          make_cell_key(-et, lowest_entry);
    });
    threads_.sync();
  }

  Threads& threads_;
  const CellProperties* properties_;
  const Plan& plan_;
  const Scratch& scratch_;
  CellState* states_;
  CellGroup* groups_;
  EventCounters& counters_;
};

}  // namespace femtobarn::calo
