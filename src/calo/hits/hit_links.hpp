#pragma once

// The links between hits. Two hits are neighbours if either is in the HitRange of the other.

#include "calo/hits/hit_job.hpp"

namespace femtobarn::calo {

static_assert(max_hit_neighbours < CellNode::saturated_count);

/// Returns the flags of link_bits for the link from the cell `source` to the cell `target`. As in a
/// geometry whose neighbours have no kinds, a higher layer is the next sampling.
FEMTOBARN_HOST_DEVICE u32 classify_link(const HitEvent& event, u32 source, u32 target) {
  constexpr u32 flags = link_bits::all_3d | link_bits::super_3d;
  if (event.inputs.layer == nullptr) return flags | link_bits::all_2d;
  const u32 source_layer = event.scratch.properties[source].layer;
  const u32 target_layer = event.scratch.properties[target].layer;
  return flags | (target_layer > source_layer   ? link_bits::next_sampling | link_bits::from_outside
                  : target_layer < source_layer ? link_bits::from_inside
                                                : link_bits::all_2d);
}

/// Calls `body(i, link)` for the i-th link of the active hit `hit`, and returns the number of
/// links. The search stops, and returns a larger number, if there are more than max_hit_neighbours.
template <class Body>
FEMTOBARN_HOST_DEVICE u32 for_each_hit_link(const HitEvent& event, const PointTree& tree, u32 hit,
                                            const Body& body) {
  const HitRange* const ranges = event.scratch.ranges + event.first_hit;
  const Point centre = tree.get_point(hit);
  const HitRange range = ranges[hit];
  const float radius2 = tree.radius2(hit);
  float max_distance2 = FLT_MAX;
  u32 count = 0;
  const auto is_near = [&](float distance2, float other_radius2) {
    return distance2 <= math::min(math::max(radius2, other_radius2), max_distance2);
  };
  tree.search(centre, is_near, [&](u32 other, float distance2) {
    if (other == hit) return;
    const auto is_across_layer = [&](const HitRange& either) {
      return distance2 <= either.cross_radius2 &&
             is_off_plane(either.normal, tree.get_point(other) - centre, distance2);
    };
    if (distance2 > math::max(range.radius2, ranges[other].radius2) && !is_across_layer(range) &&
        !is_across_layer(ranges[other]) && !range.has_axial_hit(other) &&
        !ranges[other].has_axial_hit(hit)) {
      return;
    }
    if (count >= max_hit_neighbours) {
      max_distance2 = -1;
    } else {
      const u32 target = event.first_hit + other;
      body(count, target | classify_link(event, event.first_hit + hit, target));
    }
    ++count;
  });
  return count;
}

/// Returns the limit on the total number of links of an event.
constexpr u64 get_max_link_count(u32 active_count) {
  return std::min<u64>(max_hit_neighbours_on_average * active_count, u64{1} << 31);
}

}  // namespace femtobarn::calo
