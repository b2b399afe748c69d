#pragma once

// The range within which each hit has neighbours, inferred from the hits around it.
//
// Cells form a lattice, so the hits of a shower repeat one distance to their nearest neighbour, the
// pitch. A hit at which the pitch repeats is regular, and measures the lattice: its three shortest
// independent vectors. Any other hit adopts the range of the nearest regular hit. Without one it
// gets a short range, so that scattered hits are not mistaken for a coarse calorimeter.
//
// Layers that are many pitches apart, or whose cells differ, form no common lattice. A hit in such
// a layer is linked to the one hit of each adjacent layer that is nearest to its shower axis. A
// range that spans the gap would give it so many neighbours that noise percolates.
//
// The three steps each read the results of the previous step for other hits.

#include "calo/hits/dominance.hpp"

namespace femtobarn::calo {

class RangeEstimator {
 public:
  FEMTOBARN_HOST_DEVICE explicit RangeEstimator(const HitEvent& event)
      : event_(event),
        tree_(event.get_tree()),
        nearest_(event.scratch.nearest + event.first_hit),
        pitch2_(event.scratch.pitch2 + event.first_hit),
        local_ranges_(event.scratch.local_ranges + event.first_hit) {}

  /// Step 1, only with inference: fills HitScratch::nearest and HitScratch::pitch2.
  FEMTOBARN_HOST_DEVICE void find_nearest_hits(u32 hit) const {
    // A key holds the squared distance above the index, so keys sort by distance.
    u64 keys[NearestHits::count];
    for (u64& key : keys) key = u64{std::bit_cast<u32>(FLT_MAX)} << 32 | hit;
    float max_distance2 = FLT_MAX;
    const auto is_near = [&](float distance2, float) { return distance2 < max_distance2; };
    const auto insert_hit = [&](u32 other, float distance2) {
      if (other == hit || !(distance2 < max_distance2)) return;
      const u64 key = u64{std::bit_cast<u32>(distance2)} << 32 | other;
      for (u32 k = NearestHits::count - 1; k > 0; --k) {
        keys[k] = math::min(keys[k], math::max(keys[k - 1], key));
      }
      keys[0] = math::min(keys[0], key);
      max_distance2 = std::bit_cast<float>(static_cast<u32>(keys[NearestHits::count - 1] >> 32));
    };
    // The adjacent blocks give a tight bound before the tree is searched.
    const Point centre = tree_.get_point(hit);
    const u32 first_block = math::max(hit / tree_arity, 1U) - 1;
    const u32 end_block = math::min(first_block + 3, (tree_.size() - 1) / tree_arity + 1);
    for (u32 block = first_block; block < end_block; ++block) {
      tree_.search_block(block, centre, is_near, insert_hit);
    }
    tree_.search(centre, is_near, insert_hit, first_block, end_block);

    float pitch2 = 0;
    for (u32 k = 0; k < NearestHits::count; ++k) {
      const auto other = static_cast<u32>(keys[k]);
      nearest_[hit].indices[k] = other;
      if (pitch2 == 0 && other != hit)
        pitch2 = std::bit_cast<float>(static_cast<u32>(keys[k] >> 32));
    }
    pitch2_[hit] = pitch2;
  }

  /// Step 2: fills HitScratch::densities and, with inference, HitScratch::local_ranges.
  FEMTOBARN_HOST_DEVICE void measure_range(u32 hit) const {
    const bool infers_distance = event_.inputs.infers_distance;
    event_.scratch.densities[event_.first_hit + hit] = measure_density(
        event_, tree_, hit,
        infers_distance ? pitch2_[hit] : math::square(0.5F * get_given_distance(hit)));
    if (!infers_distance) return;
    const Point centre = tree_.get_point(hit);
    const float pitch2 = pitch2_[hit];
    float min_pitch2 = pitch2;
    float min_nearby_pitch2 = pitch2;  // without the finer cells of another layer
    u32 repeat_count = 0, close_repeat_count = 0, adjacent_count = 0;
    for (u32 k = 0; k < NearestHits::count; ++k) {
      const u32 other = nearest_[hit].indices[k];
      const bool is_repeat = other != hit && have_equal_pitch(hit, other) &&
                             get_distance2(centre, other) < max_repeat_ratio2 * pitch2;
      repeat_count += is_repeat ? 1 : 0;
      close_repeat_count += is_repeat && k < 6 ? 1 : 0;
      adjacent_count +=
          is_repeat && get_distance2(centre, other) < (1 + pitch2_tolerance) * pitch2 ? 1 : 0;
      min_pitch2 = math::min(min_pitch2, pitch2_[other]);
      if (get_distance2(centre, other) < max_repeat_ratio2 * pitch2) {
        min_nearby_pitch2 = math::min(min_nearby_pitch2, pitch2_[other]);
      }
    }
    // Among scattered hits, two pairs of equal length give three repeats by chance, but neither
    // pair has a third hit at that distance. Next to a finer lattice, more evidence is required.
    const bool is_lattice = repeat_count >= (adjacent_count >= 2 ? 3 : 6);
    const bool is_finest = pitch2 < 2.25F * min_pitch2;
    if (pitch2 < max_pitch2 && ((is_finest && is_lattice) || close_repeat_count >= 5)) {
      local_ranges_[hit] = measure_lattice(hit);
      return;
    }
    const float radius2 =
        math::min(math::max(touching_ratio2 * min_nearby_pitch2, min_irregular_radius2),
                  max_irregular_radius2);
    local_ranges_[hit] = {radius2, 0, {0, 0, 0}, false, false};
  }

  /// Step 3: fills HitScratch::ranges, HitScratch::is_dominated and the tree's radii.
  FEMTOBARN_HOST_DEVICE void assign_range(u32 hit) const {
    const u32 cell = event_.first_hit + hit;
    HitRange range{};
    if (event_.inputs.infers_distance) {
      range = local_ranges_[hit];
      for (u32 k = 0; k < NearestHits::count && !range.is_regular; ++k) {
        const HitRange& other_range = local_ranges_[nearest_[hit].indices[k]];
        if (other_range.is_regular) range = other_range;
      }
      if (range.cross_radius2 == 0) link_adjacent_layers(hit, range);
    } else {
      range.radius2 = compute_distance_limit2(get_given_distance(hit), tree_.get_point(hit));
    }
    event_.scratch.is_dominated[cell] = is_dominated(event_, tree_, hit, range);
    if (event_.inputs.infers_distance) {
      const bool is_in_halo = range.is_regular && !range.is_flat && !local_ranges_[hit].is_regular;
      // Where every cell has a hit, a range that bridges gaps would let noise percolate.
      range.radius2 = math::min((is_in_halo ? halo_ratio2 : 1.0F) * range.radius2,
                                dense_ratio2 * get_list_radius2(hit));
    }
    event_.scratch.ranges[cell] = range;
    tree_.radius2(hit) = math::max(math::max(range.radius2, range.cross_radius2),
                                   math::square(rounding_margin * range.get_axial_gap(tree_, hit)));
  }

 private:
  // Lengths are squared, and are multiples of the squared pitch unless they have a unit.
  static constexpr float pitch2_tolerance = 0.01F;            ///< 0.5% of the pitch
  static constexpr float max_repeat_ratio2 = 3.1F * 3.1F;     ///< covers a row of four hits
  static constexpr float touching_ratio2 = 1.6F * 1.6F;       ///< includes a square's diagonals
  static constexpr float bridging_ratio2 = 2.9F * 2.9F;       ///< spans an empty cell diagonally
  static constexpr float max_lattice_ratio2 = 10.5F * 10.5F;  ///< of a lattice's longest vector
  static constexpr float max_pitch2 = 400.0F * 400.0F;        ///< in mm^2
  static constexpr float min_irregular_radius2 = moliere_radius * moliere_radius;
  static constexpr float max_irregular_radius2 = 200.0F * 200.0F;  ///< in mm^2
  static constexpr float rounding_margin = 1.001F;

  /// The hits of a shower's halo are sparser than those of its core, by about this squared factor.
  static constexpr float halo_ratio2 = 4;

  /// In a full cubic lattice, this times the squared distance of the last of NearestHits includes
  /// exactly the 26 touching cells.
  static constexpr float dense_ratio2 = 1.6F;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_given_distance(u32 hit) const {
    return event_.inputs.distance.get_value(event_.first_hit +
                                            event_.scratch.hit_indices[event_.first_hit + hit]);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_distance2(const Point& centre, u32 other) const {
    return compute_squared_norm(tree_.get_point(other) - centre);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool have_equal_pitch(u32 hit, u32 other) const {
    return std::abs(pitch2_[other] - pitch2_[hit]) < pitch2_tolerance * pitch2_[hit];
  }

  /// Returns the squared radius within which NearestHits has every hit.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_list_radius2(u32 hit) const {
    const u32 last = nearest_[hit].indices[NearestHits::count - 1];
    return last == hit ? max_coordinate * max_coordinate
                       : get_distance2(tree_.get_point(hit), last);
  }

  /// Returns the offset of the nearest hit that `accept(offset, distance2)` admits as a vector of
  /// the lattice, or a zero vector. A long vector must end at a hit of equal pitch.
  template <class Accept>
  FEMTOBARN_HOST_DEVICE Point find_lattice_vector(u32 hit, const Accept& accept) const {
    const Point centre = tree_.get_point(hit);
    const float max_distance2 = max_lattice_ratio2 * pitch2_[hit];
    const auto is_lattice_vector = [&](u32 other, const Point& offset, float distance2) {
      return accept(offset, distance2) &&
             (distance2 < touching_ratio2 * pitch2_[hit] || have_equal_pitch(hit, other));
    };
    for (const u32 other : nearest_[hit].indices) {
      const Point offset = tree_.get_point(other) - centre;
      const float distance2 = compute_squared_norm(offset);
      if (other == hit || distance2 >= max_distance2) return {0, 0, 0};
      if (is_lattice_vector(other, offset, distance2)) return offset;
    }
    const u32 other = tree_.find_nearest(centre, max_distance2, is_lattice_vector);
    return other == no_cell ? Point{0, 0, 0} : tree_.get_point(other) - centre;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE HitRange measure_lattice(u32 hit) const {
    const float pitch2 = pitch2_[hit];
    HitRange range{bridging_ratio2 * pitch2, 0, {0, 0, 0}, true, false};
    const Point first =
        find_lattice_vector(hit, [](const Point&, float distance2) { return distance2 > 0; });
    const Point second = find_lattice_vector(hit, [&](const Point& offset, float distance2) {
      return is_off_line(first, offset, distance2);
    });
    const Point normal = cross(first, second);
    if (!(compute_squared_norm(normal) > FLT_MIN)) return range;  // a single row, such as a track
    range.normal = (1 / std::sqrt(compute_squared_norm(normal))) * normal;
    const float third2 =
        compute_squared_norm(find_lattice_vector(hit, [&](const Point& offset, float distance2) {
          return is_off_plane(range.normal, offset, distance2);
        }));
    // A single layer absorbs the whole shower, so sampling leaves no gaps that need bridging.
    range.is_flat = third2 == 0;
    const float touching_radius2 = touching_ratio2 * compute_squared_norm(second);
    range.radius2 = math::max(range.is_flat ? 0 : range.radius2, touching_radius2);
    if (range.is_flat) return range;
    range.cross_radius2 = third2 + touching_ratio2 * pitch2;
    return range;
  }

  /// Whether `other`, at `offset` from a hit with `range`, belongs to another layer of cells.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_in_other_layer(const HitRange& range, u32 other,
                                                             const Point& offset) const {
    constexpr float min_sine2 = 0.1F;  // of the angle between `offset` and a layer
    const float distance2 = compute_squared_norm(offset);
    const auto leaves_layer = [&](const Point& normal) {
      return math::square(dot(normal, offset)) >=
             min_sine2 * distance2 * compute_squared_norm(normal);
    };
    const HitRange& other_range = local_ranges_[other];
    // At least one of the two hits is in a layer, so that scattered hits are not linked.
    const bool has_layer = range.is_regular
                               ? other_range.is_regular || pitch2_[other] < distance2 / 4
                               : other_range.is_flat;
    return has_layer && distance2 < max_layer_gap * max_layer_gap && leaves_layer(range.normal) &&
           leaves_layer(other_range.normal);
  }

  /// Returns the hit of the first layer along the unit vector `direction` that is nearest to that
  /// ray from `hit`, or no_cell. The search covers a cone with overlapping spheres, which exclude
  /// the hit's own layer.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 find_axial_hit(u32 hit, const HitRange& range,
                                                         const Point& direction) const {
    constexpr float sphere_radius_ratio = 0.4F;
    constexpr float min_length = 0.1F;  // in mm
    const Point centre = tree_.get_point(hit);
    u32 nearest = no_cell;
    float min_lateral2 = FLT_MAX;
    // NOLINTBEGIN(bugprone-float-loop-counter): doubling is exact
    for (float length = math::max(std::sqrt(range.radius2), min_length);
         nearest == no_cell && (1 - sphere_radius_ratio) * length < max_layer_gap; length *= 2) {
      // NOLINTEND(bugprone-float-loop-counter)
      const float radius2 = math::square(sphere_radius_ratio * length);
      tree_.search(
          centre + length * direction, [&](float distance2, float) { return distance2 < radius2; },
          [&](u32 other, float) {
            const Point point = tree_.get_point(other);
            const float lateral2 = compute_squared_norm(cross(point - centre, direction));
            const bool is_beyond_origin =
                !event_.inputs.has_shower_direction && dot(point, centre) < 0;
            // With the margin, equidistant hits are ranked by their index on every device.
            if (rounding_margin * lateral2 < min_lateral2 && !is_beyond_origin &&
                is_in_other_layer(range, other, point - centre)) {
              min_lateral2 = lateral2;
              nearest = other;
            }
          });
    }
    return nearest;
  }

  /// find_axial_hit for layers that have too few hits to show a lattice. To be linked, a hit must
  /// be among the nearest, close to the ray, and part of a group, which scattered hits rarely are.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 find_aligned_hit(u32 hit, const Point& direction) const {
    constexpr float max_sine2 = 0.2F * 0.2F;
    const Point centre = tree_.get_point(hit);
    for (const u32 other : nearest_[hit].indices) {
      const Point offset = tree_.get_point(other) - centre;
      const float distance2 = compute_squared_norm(offset);
      if (dot(offset, direction) > 0 && distance2 < max_layer_gap * max_layer_gap &&
          compute_squared_norm(cross(offset, direction)) < max_sine2 * distance2 &&
          max_repeat_ratio2 * math::min(pitch2_[hit], pitch2_[other]) < distance2) {
        return other;
      }
    }
    return no_cell;
  }

  /// Sets HitRange::axial_hits. Several layers of the same cells sample a shower, so their range is
  /// widened to bridge empty cells.
  FEMTOBARN_HOST_DEVICE void link_adjacent_layers(u32 hit, HitRange& range) const {
    const Point axis = get_shower_axis(event_.inputs, tree_.get_point(hit));
    bool is_sampling = false;
    for (int side = 0; side < 2; ++side) {
      const Point direction = (side == 0 ? 1.0F : -1.0F) * axis;
      const u32 other = find_axial_hit(hit, range, direction);
      range.axial_hits[side] = other != no_cell ? other : find_aligned_hit(hit, direction);
      is_sampling |=
          other != no_cell && (!local_ranges_[hit].is_regular || have_equal_pitch(hit, other));
    }
    if (range.is_flat && is_sampling) {
      range.is_flat = false;
      range.radius2 *= bridging_ratio2 / touching_ratio2;
    }
  }

  const HitEvent& event_;
  PointTree tree_;
  NearestHits* nearest_;
  float* pitch2_;
  HitRange* local_ranges_;
};

}  // namespace femtobarn::calo
