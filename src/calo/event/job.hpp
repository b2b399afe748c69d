#pragma once

// The arguments of one call as plain data, which a kernel can take by value.

#include "calo/geometry/locator.hpp"
#include "calo/geometry/tables.hpp"
#include "femtobarn/calo/cluster.hpp"

namespace femtobarn::calo {

/// A strict lower limit on a quantity, or on its magnitude.
struct Threshold {
  float value;
  bool is_absolute;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_compared_value(float quantity) const {
    return is_absolute ? std::abs(quantity) : quantity;
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_exceeded_by(float quantity) const {
    return get_compared_value(quantity) > value;
  }
};

/// Selects the links that a search follows.
struct NeighbourMask {
  u32 unrestricted_mask;  ///< flags of link_bits
  bool restricts_forward_cells;
  LayerSet restricted_layers;  ///< cells of these layers link only to the next sampling

  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 get_link_mask(CellNode node) const {
    const bool is_restricted =
        restricted_layers.contains(node.layer) || (restricts_forward_cells && node.is_forward);
    return is_restricted ? link_bits::next_sampling : unrestricted_mask;
  }
};

/// The time cut and its cross-talk rules. A disabled rule has an infinite ratio.
struct TimeCut {
  bool is_enabled, drops_late_seeds;
  float window, exempt_significance, crosstalk_delay;
  float phi_ratio, phi2_ratio, eta_ratio, in_layer_ratio, back_ratio;
};

/// The layers that have each role.
struct LayerMasks {
  LayerSet seed, primary, em, presampler, liquid_argon, tile, barrel, inner_wheel;

  LayerSet primary_or_secondary;
  LayerSet cross_linked;  ///< see LinkTable::cross_linked_layers

  /// The layers from which a path inwards, or outwards, can reach a secondary layer.
  LayerSet secondary_inside, secondary_outside;

  /// The layers from which such a path can have more than one link.
  LayerSet further_inside, further_outside;
};

constexpr u64 to_mask(Moment moment) { return u64{1} << static_cast<int>(moment); }
static_assert(moment_count <= 64, "Plan::moment_mask needs one bit for each moment");

/// Options, validated and resolved against a geometry.
struct Plan {
  LayerMasks layers;
  Threshold seed, grow, boundary, et_cut;
  NeighbourMask grow_neighbours, split_neighbours;
  TimeCut time_cut;
  bool two_gaussian_noise, two_gaussian_moments, recovered_cells_good;

  bool split, share_cells, absolute_energy;
  bool are_parents_connected;  ///< regrowth from any cell of a parent reaches all its cells
  float min_maximum_energy;
  u32 min_maximum_neighbours;
  double shower_scale, units_per_mev;

  u64 moment_mask;
  std::int16_t first_column[moment_count];  ///< of each requested moment, in the result's values
  u32 column_count;
  double max_axis_angle, min_lateral, min_longitudinal, quality_threshold, inner_wheel_eta;
  bool timings;

  /// Whether at least one of `moments` was requested.
  template <class... Moments>
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool requests(Moments... moments) const {
    return (moment_mask & (to_mask(moments) | ...)) != 0;
  }
};

/// The columns of Events, as pointers. An omitted column is null.
struct InputColumns {
  const i64* offsets;
  i64 entry_count;
  const float* energy;
  const std::int32_t* cells;
  const u64* ids;
  const float* noise;
  const float* time;
  const bool* time_valid;
  const bool* bad;
  const bool* recovered;
  const std::uint16_t* quality;
  const bool* quality_valid;
  const float* hv_correction;
  const u32* event_status;  ///< of sparse events; an event with a status is not clustered
};

/// Calls `body(name, view, pointer)` for each column of `events` and its counterpart in `inputs`.
template <class Body>
void for_each_event_column(const Events& events, InputColumns& inputs, const Body& body) {
  body("energy", events.energy, inputs.energy);
  body("cells", events.cells, inputs.cells);
  body("ids", events.ids, inputs.ids);
  body("noise", events.noise, inputs.noise);
  body("time", events.time, inputs.time);
  body("time_valid", events.time_valid, inputs.time_valid);
  body("bad", events.bad, inputs.bad);
  body("recovered", events.recovered, inputs.recovered);
  body("quality", events.quality, inputs.quality);
  body("quality_valid", events.quality_valid, inputs.quality_valid);
  body("hv_correction", events.hv_correction, inputs.hv_correction);
}

/// The arrays of ClusterLists, as pointers.
struct InputClusters {
  const i64* event_offsets;
  const i64* cell_offsets;
  const std::int32_t* cells;
  const float* weights;
};

enum class FirstStage : std::uint8_t { grow, split, moments };

struct Job {
  GeometryTables tables;
  Locator locator;  ///< set only if center_lambda is requested
  Plan plan;
  InputColumns inputs;
  InputClusters input_clusters;
  FirstStage first_stage;

  u32 scratch_cell_count;  ///< the cells that one event can have; for a geometry, all its cells
  u32 min_group_capacity;  ///< of new scratch memory

  /// Null for a geometry. For hits, the tables hold the cells of all events, each event's at the
  /// range of its entries, and this is each cell's index among the hits of its event.
  const u32* hit_indices;

  /// Returns the entry of Clusters::cells for `cell`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 get_output_index(u32 cell) const {
    return hit_indices == nullptr ? cell : hit_indices[cell];
  }
};

}  // namespace femtobarn::calo
