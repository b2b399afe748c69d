#pragma once

#include "calo/geometry/tables.hpp"
#include "core/sort_key.hpp"

namespace femtobarn::calo {

/// Returns a key that orders cells by `value`, then by index. No key is 0, and the low word of a
/// key is `cell`.
FEMTOBARN_HOST_DEVICE u64 make_cell_key(float value, u32 cell) {
  return u64{to_sort_key(value)} << 32 | cell;
}

FEMTOBARN_HOST_DEVICE u32 get_low_word(u64 bits) { return static_cast<u32>(bits); }
FEMTOBARN_HOST_DEVICE u32 get_high_word(u64 bits) { return static_cast<u32>(bits >> 32); }

/// The mutable state of one cell, which is all zeros between events.
///
/// The stages reuse five words, so that the state fits half a cache line. Each accessor names one
/// use of a word, and accessors of the same word alias each other.
class alignas(32) CellState {
  u64 key_a_, key_b_;
  u32 round_, owner_, label_;

 public:
  float energy;

#define FEMTOBARN_CELL_ACCESSOR(name, word)           \
  FEMTOBARN_HOST_DEVICE auto& name() { return word; } \
  [[nodiscard]] FEMTOBARN_HOST_DEVICE auto name() const { return word; }

  // During growing.

  /// The key of the cell's origin, which is the most significant of the nearest seeds.
  FEMTOBARN_CELL_ACCESSOR(origin_key, key_a_)
  /// For a seed: its root seed in the low word. A root has its parent's index in the high word.
  FEMTOBARN_CELL_ACCESSOR(root_and_parent, key_b_)
  /// 1 + the distance from the origin in links, or 0 while the cell is unvisited.
  FEMTOBARN_CELL_ACCESSOR(grow_round, round_)
  /// 1 if the cell passes the grow threshold, otherwise 0.
  FEMTOBARN_CELL_ACCESSOR(is_growth_cell, owner_)
  /// For a seed: the next seed towards its root in the union-find forest.
  FEMTOBARN_CELL_ACCESSOR(union_find_link, label_)

  // From the end of growing to the end of assembly.

  /// 1 + the index of the cell's parent cluster, or 0 if the cell is in no cluster.
  FEMTOBARN_CELL_ACCESSOR(parent_id, owner_)
  /// The cell's CellGroup: that of its parent, until regrowth assigns that of a local maximum.
  FEMTOBARN_CELL_ACCESSOR(group_index, label_)

  // During the search for local maxima. All three are 0 afterwards.

  /// The largest key of a candidate on any path outwards from the cell.
  FEMTOBARN_CELL_ACCESSOR(outer_veto_key, key_a_)
  /// The largest key of a candidate on any path inwards from the cell.
  FEMTOBARN_CELL_ACCESSOR(inner_veto_key, key_b_)
  /// The last round in which either veto key increased.
  FEMTOBARN_CELL_ACCESSOR(veto_round, round_)

  // During regrowth. A claim is the key of the claiming cell, so the highest energy wins.

  /// The largest claim on the cell.
  FEMTOBARN_CELL_ACCESSOR(best_claim, key_a_)
  /// The largest claim by another cluster than that of best_claim(); not 0 for a shared cell.
  FEMTOBARN_CELL_ACCESSOR(rival_claim, key_b_)
  /// For an unclaimed cell: the largest claim_round() among the shared cells that link to it.
  FEMTOBARN_CELL_ACCESSOR(earliest_shared_round, key_b_)
  /// The bitwise complement of the round in which the cell was claimed, or 0 while unclaimed.
  FEMTOBARN_CELL_ACCESSOR(claim_round, round_)

  // During assembly.

  /// Two floats: the weight in the first cluster (low word) and in the second (high word).
  FEMTOBARN_CELL_ACCESSOR(packed_weights, key_a_)
  /// The second CellGroup of a shared cell, or 0. The group of a local maximum is never 0.
  FEMTOBARN_CELL_ACCESSOR(second_group_index, round_)

  // For the isolation moment; see moments/isolation.hpp.

  /// One bit for each in-layer link that leads to a perimeter cell in another layer.
  FEMTOBARN_CELL_ACCESSOR(cross_layer_links, key_a_)
  /// The packed count of the perimeter cells in the cell's own layer that the cell accounts for.
  FEMTOBARN_CELL_ACCESSOR(perimeter_count, key_b_)
  /// Identifies the cluster that owns the cell; 0 if the cell is in no cluster.
  FEMTOBARN_CELL_ACCESSOR(owner_code, owner_)

#undef FEMTOBARN_CELL_ACCESSOR
};

static_assert(sizeof(CellState) == 32);

}  // namespace femtobarn::calo
