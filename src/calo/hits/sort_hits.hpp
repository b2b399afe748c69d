#pragma once

// The first stage for hits: their validation and sorting, their cells, and the spatial index.

#include "calo/hits/hit_job.hpp"

namespace femtobarn::calo {

template <ThreadGroup Threads>
class HitSorter {
 public:
  FEMTOBARN_HOST_DEVICE HitSorter(Threads& threads, const HitEvent& event)
      : threads_(threads), event_(event), inputs_(event.inputs), scratch_(event.scratch) {}

  /// Fills the event's tree and all its tables, except for the links.
  FEMTOBARN_HOST_DEVICE void sort_hits() {
    const u32 first_hit = event_.first_hit;
    const u32 count = event_.hit_count;
    threads_.for_each(count, [&](u32 i) { scratch_.keys[0][first_hit + i] = classify_hit(i); });
    threads_.sync();
    const HitKey* const keys =
        threads_.sort_segments(scratch_.keys[0] + first_hit, scratch_.keys[1] + first_hit, count,
                               count, [count](const HitKey&) { return SortSegment{0, count}; });
    threads_.for_each(count, [&](u32 i) {
      store_cell(first_hit + i, keys[i].index);
      const bool is_last_active = keys[i].morton_code != ignored_code &&
                                  (i + 1 == count || keys[i + 1].morton_code == ignored_code);
      if (is_last_active) event_.counters.active_count = i + 1;
    });
    threads_.sync();
    event_.get_tree().build(threads_,
                            [&](u32 i) { return get_position(first_hit + keys[i].index); });
  }

 private:
  static constexpr u64 ignored_code = ~u64{0};

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Point get_position(u32 hit) const {
    const float* const coordinates = inputs_.position + 3 * std::size_t{hit};
    return {coordinates[0], coordinates[1], coordinates[2]};
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 get_layer(u32 hit) const {
    return inputs_.layer == nullptr ? 0 : inputs_.layer[hit];
  }

  /// Sets the energy that clustering reads, and returns the hit's sort key.
  FEMTOBARN_HOST_DEVICE HitKey classify_hit(u32 index) {
    const u32 hit = event_.first_hit + index;
    const Point position = get_position(hit);
    const float energy = inputs_.energy[hit];
    const float threshold = inputs_.threshold.get_value(hit);
    const float distance = inputs_.distance.get_value(hit);
    const bool is_valid = compute_squared_norm(position) < max_coordinate * max_coordinate &&
                          std::abs(energy) <= FLT_MAX && std::abs(threshold) <= INFINITY &&
                          distance >= 0 && distance <= max_coordinate;
    const bool is_active = is_valid && energy > threshold;
    scratch_.entry_energy[hit] = is_active ? energy : is_valid ? 0 : NAN;
    if (get_layer(hit) >= inputs_.layer_count) {
      threads_.fetch_or(event_.counters.status, status::unknown_cell);
    }
    if (!is_active) return {ignored_code, 0, index};
    const float values[] = {position.x,
                            position.y,
                            position.z,
                            energy,
                            distance,
                            inputs_.noise.get_value(hit),
                            inputs_.time == nullptr ? 0 : inputs_.time[hit]};
    u64 hash = 2 * get_layer(hit) + (inputs_.is_bad(hit) ? 1 : 0);
    for (const float value : values)
      hash = hash * 0x9E3779B97F4A7C15ULL + std::bit_cast<u32>(value);
    return {compute_morton_code(position), hash_id(hash), index};
  }

  FEMTOBARN_HOST_DEVICE void store_cell(u32 cell, u32 index) const {
    const u32 hit = event_.first_hit + index;
    const Point position = get_position(hit);
    const float noise = inputs_.noise.get_value(hit);
    const u32 layer = math::min(get_layer(hit), inputs_.layer_count - 1);
    scratch_.hit_indices[cell] = index;
    scratch_.entry_cells[hit] = static_cast<std::int32_t>(cell);
    scratch_.nodes[cell] = {0, 0, 0, 0, 0, layer};
    scratch_.noise[cell] = noise > 0 ? noise : INFINITY;
    scratch_.properties[cell] = {position.x,
                                 position.y,
                                 position.z,
                                 compute_eta(position.x, position.y, position.z),
                                 std::atan2(position.y, position.x),
                                 noise,
                                 0,
                                 layer};
  }

  Threads& threads_;
  const HitEvent& event_;
  const HitInputs& inputs_;
  const HitScratch& scratch_;
};

}  // namespace femtobarn::calo
