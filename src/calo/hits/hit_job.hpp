#pragma once

// The input and the scratch memory of the stages that turn hits into GeometryTables.
//
// The hits of each event are sorted by position, and each becomes a cell. The cells of an event
// have the same range of indices as its hits, and the ignored hits come last.

#include "calo/event/job.hpp"
#include "calo/geometry/point_tree.hpp"
#include "core/bump_allocator.hpp"
#include "femtobarn/calo/hits.hpp"

namespace femtobarn::calo {

/// A column of Hits, or the value of HitOptions that applies if the column is null.
struct HitColumn {
  const float* values;
  float default_value;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_value(i64 hit) const {
    return values == nullptr ? default_value : values[hit];
  }
};

/// The columns of Hits as pointers, with the resolved HitOptions. An omitted column is null.
struct HitInputs {
  const i64* offsets;
  const float* position;
  const float* energy;
  HitColumn noise, threshold, distance;
  const std::uint16_t* layer;
  const float* time;
  const bool* bad;

  u32 layer_count;
  bool infers_distance;
  bool has_shower_direction;
  Point shower_direction;    ///< a unit vector
  float shower_radius;       ///< in mm; negative if it follows from each hit's range
  float min_maximum_energy;  ///< of a shower's core; infinite without splitting
  bool absolute_energy;

  /// Any non-zero byte is true, as in NumPy.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_bad(u32 hit) const {
    return bad != nullptr && reinterpret_cast<const unsigned char*>(bad)[hit] != 0;
  }
};

/// Calls `body(name, view, pointer, width)` for each column of `hits` and its counterpart in
/// `inputs`. `width` is the number of elements for each hit.
template <class Body>
void for_each_hit_column(const Hits& hits, HitInputs& inputs, const Body& body) {
  body("position", hits.position, inputs.position, std::size_t{3});
  body("energy", hits.energy, inputs.energy, std::size_t{1});
  body("noise", hits.noise, inputs.noise.values, std::size_t{1});
  body("threshold", hits.threshold, inputs.threshold.values, std::size_t{1});
  body("distance", hits.distance, inputs.distance.values, std::size_t{1});
  body("layer", hits.layer, inputs.layer, std::size_t{1});
  body("time", hits.time, inputs.time, std::size_t{1});
  body("bad", hits.bad, inputs.bad, std::size_t{1});
}

/// Orders hits by position and then by a hash of their values, so the input's order decides only
/// between identical hits.
struct alignas(16) HitKey {
  u64 morton_code;
  u32 hash, index;

  FEMTOBARN_HOST_DEVICE friend bool operator<(const HitKey& left, const HitKey& right) {
    if (left.morton_code != right.morton_code) return left.morton_code < right.morton_code;
    return (u64{left.hash} << 32 | left.index) < (u64{right.hash} << 32 | right.index);
  }
};

/// The hits that are nearest to one hit, in order of distance. In a small event, the hit itself
/// fills the unused entries.
struct NearestHits {
  static constexpr u32 count = 12;
  u32 indices[count];
};

/// The region in which a hit has neighbours: a ball, and a longer range across its layer.
struct alignas(32) HitRange {
  float radius2;        ///< in mm^2
  float cross_radius2;  ///< applies to the directions that are independent of the plane `normal`
  Point normal;
  bool is_regular;  ///< the spacing is that of a lattice of cells
  bool is_flat;     ///< the lattice has a single layer

  /// Further neighbours, in the next and the previous layer along the shower axis; or no_cell.
  u32 axial_hits[2] = {no_cell, no_cell};

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool has_axial_hit(u32 hit) const {
    return axial_hits[0] == hit || axial_hits[1] == hit;
  }

  /// Returns the larger distance of `axial_hits` from `hit`, in mm; 0 if there is none.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_axial_gap(const PointTree& tree, u32 hit) const {
    float gap2 = 0;
    for (const u32 other : axial_hits) {
      if (other == no_cell) continue;
      gap2 = math::max(gap2, compute_squared_norm(tree.get_point(other) - tree.get_point(hit)));
    }
    return std::sqrt(gap2);
  }
};

/// The counters of one event, which start at zero.
struct HitCounters {
  u32 active_count;  ///< of the hits that are not ignored
  u32 status;
  u64 link_count;
};

/// Arrays with one element for each hit or cell, unless noted.
struct HitScratch {
  HitCounters* counters;  ///< for each event
  HitKey* keys[2];
  PointBlock* points;
  BoxBlock* boxes;
  NearestHits* nearest;
  float* pitch2;     ///< the squared distance to the nearest other position; 0 if there is none
  float* densities;  ///< see measure_density
  HitRange* local_ranges;
  HitRange* ranges;

  // The tables and the sparse events that clustering reads.
  CellNode* nodes;
  CellProperties* properties;
  float* noise;
  u32* hit_indices;
  bool* is_dominated;
  std::int32_t* entry_cells;
  float* entry_energy;  ///< 0 for an ignored hit, and NaN for an invalid one

  /// Points the arrays into `memory`, and returns their size in bytes: about 230 a hit. With a null
  /// `memory`, only the size is meaningful.
  std::size_t assign_buffers(void* memory, std::size_t hit_count, std::size_t event_count) {
    BumpAllocator allocator(memory);
    const std::size_t count = hit_count + 1;  // an empty array would be null
    allocator.allocate(counters, event_count);
    allocator.allocate(keys[0], count);
    allocator.allocate(keys[1], count);
    allocator.allocate(points, get_first_point_block(hit_count, event_count));
    allocator.allocate(boxes, get_first_box_block(hit_count, event_count));
    allocator.allocate(nearest, count);
    allocator.allocate(pitch2, count);
    allocator.allocate(densities, count);
    allocator.allocate(local_ranges, count);
    allocator.allocate(ranges, count);
    allocator.allocate(nodes, count);
    allocator.allocate(properties, count);
    allocator.allocate(noise, count);
    allocator.allocate(hit_indices, count);
    allocator.allocate(is_dominated, count);
    allocator.allocate(entry_cells, count);
    allocator.allocate(entry_energy, count);
    return allocator.used_bytes();
  }

  FEMTOBARN_HOST_DEVICE static std::size_t get_first_point_block(std::size_t first_hit,
                                                                 std::size_t event) {
    return PointTree::count_point_blocks(first_hit) + event * PointTree::count_point_blocks(0);
  }
  FEMTOBARN_HOST_DEVICE static std::size_t get_first_box_block(std::size_t first_hit,
                                                               std::size_t event) {
    return PointTree::count_box_blocks(first_hit) + event * PointTree::count_box_blocks(0);
  }
};

/// Consecutive events with at most max_hits hits in total. The offsets start at 0.
struct HitJob {
  HitInputs inputs;
  HitScratch scratch;

  /// Returns `job` with the tables and the events that the linked hits form.
  [[nodiscard]] Job make_clustering_job(Job job, u32 hit_count, const u32* links,
                                        const u32* event_status) const {
    job.tables.cell_count = hit_count;
    job.tables.nodes = scratch.nodes;
    job.tables.links = links;
    job.tables.properties = scratch.properties;
    job.tables.noise = scratch.noise;
    job.tables.is_dominated = scratch.is_dominated;
    job.tables.has_ranked_ties = inputs.shower_radius != 0;
    job.inputs.offsets = inputs.offsets;
    job.inputs.entry_count = hit_count;
    job.inputs.energy = scratch.entry_energy;
    job.inputs.cells = scratch.entry_cells;
    job.inputs.time = inputs.time;
    job.inputs.bad = inputs.bad;
    job.inputs.event_status = event_status;
    job.hit_indices = scratch.hit_indices;
    return job;
  }
};

/// One event of a HitJob. Its hits and cells are indexed from 0.
struct HitEvent {
  FEMTOBARN_HOST_DEVICE HitEvent(const HitJob& job, u32 index)
      : inputs(job.inputs),
        scratch(job.scratch),
        counters(job.scratch.counters[index]),
        index(index),
        first_hit(static_cast<u32>(job.inputs.offsets[index])),
        hit_count(static_cast<u32>(job.inputs.offsets[index + 1]) - first_hit) {}

  /// Returns the tree of the active hits. HitCounters::active_count must be final.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE PointTree get_tree() const {
    return {scratch.points + HitScratch::get_first_point_block(first_hit, index),
            scratch.boxes + HitScratch::get_first_box_block(first_hit, index),
            counters.active_count};
  }

  const HitInputs& inputs;
  const HitScratch& scratch;
  HitCounters& counters;
  u32 index, first_hit, hit_count;
};

}  // namespace femtobarn::calo
