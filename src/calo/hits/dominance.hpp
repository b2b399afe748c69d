#pragma once

// The hits that cannot be local maxima. In cells that are smaller than a shower, sampling
// fluctuations give one shower many maxima, of which only the largest must start a cluster. The
// energy of one hit also depends on the segmentation, so the minimum energy of a maximum applies to
// the sum over the shower's core. Hits of equal energy, as in a digital calorimeter, are ranked by
// the density of the hits around them.

#include "calo/event/cell_state.hpp"
#include "calo/hits/hit_job.hpp"

namespace femtobarn::calo {

/// A typical lateral size of an electromagnetic shower, in mm.
inline constexpr float moliere_radius = 25;

/// The largest distance between adjacent layers, in mm.
inline constexpr float max_layer_gap = 600;

/// Returns the unit vector along which a shower at `position` develops.
FEMTOBARN_HOST_DEVICE Point get_shower_axis(const HitInputs& inputs, const Point& position) {
  if (inputs.has_shower_direction) return inputs.shower_direction;
  return (1 / std::sqrt(math::max(compute_squared_norm(position), FLT_MIN))) * position;
}

/// Returns the energy by which the active hit `hit` competes for a maximum.
FEMTOBARN_HOST_DEVICE float get_competing_energy(const HitEvent& event, u32 hit) {
  const HitInputs& inputs = event.inputs;
  const u32 entry = event.first_hit + event.scratch.hit_indices[event.first_hit + hit];
  if (inputs.is_bad(entry)) return 0;
  return inputs.absolute_energy ? std::abs(inputs.energy[entry]) : inputs.energy[entry];
}

/// Returns the density of the hits around `hit` in an arbitrary unit, or 0 unless it ties for the
/// largest energy among the adjacent hits of the tree. `spacing2` is the squared distance of the
/// cells, in mm^2. The kernel is elongated like a shower, whose core may have a hit in every cell.
FEMTOBARN_HOST_DEVICE float measure_density(const HitEvent& event, const PointTree& tree, u32 hit,
                                            float spacing2) {
  constexpr u32 window = 3;
  const HitInputs& inputs = event.inputs;
  if (inputs.shower_radius == 0 || inputs.min_maximum_energy > FLT_MAX) return 0;
  const float energy = get_competing_energy(event, hit);
  bool has_tie = false;
  const u32 end = math::min(hit + window + 1, tree.size());
  for (u32 other = math::max(hit, window) - window; other < end; ++other) {
    const float other_energy = get_competing_energy(event, other);
    if (other_energy > energy) return 0;
    has_tie |= other != hit && other_energy == energy;
  }
  if (!has_tie) return 0;

  // Integer weights and powers of two make the ranking independent of rounding errors.
  float radius2 =
      math::square(inputs.shower_radius > 0 ? inputs.shower_radius : float{moliere_radius});
  float scale = 1;
  for (int i = 0; i < 8 && radius2 < 3.7F * spacing2; ++i) {
    radius2 *= 4;
    scale /= 8;
  }
  constexpr float elongation2 = 16;
  const Point centre = tree.get_point(hit);
  const Point axis = get_shower_axis(inputs, centre);
  u32 weight_sum = 0;
  tree.search(
      centre, [&](float distance2, float) { return distance2 < elongation2 * radius2; },
      [&](u32 other, float distance2) {
        const float length2 = math::square(dot(tree.get_point(other) - centre, axis));
        const float fraction = (distance2 - (1 - 1 / elongation2) * length2) / radius2;
        weight_sum += static_cast<u32>(16.37F * math::max(1 - fraction, 0.0F));
      });
  return scale * static_cast<float>(weight_sum);
}

/// Returns whether the energy within `radius` of the line from `start` to `start + offset` is much
/// lower midway than at `start`, as it is between two showers. If the energy `is_counted` in few
/// levels, the difference must also exceed its fluctuations.
template <class GetEnergy>
FEMTOBARN_HOST_DEVICE bool has_minimum_between(const PointTree& tree, const Point& start,
                                               const Point& offset, float radius, bool is_counted,
                                               const GetEnergy& get_energy) {
  constexpr float max_energy_ratio = 0.7F;
  const float length2 = compute_squared_norm(offset);
  float start_energy = 0, middle_energy = 0, variance = 0;
  tree.search(
      start, [&](float distance2, float) { return distance2 < length2 + radius * radius; },
      [&](u32 other, float distance2) {
        const float fraction = dot(tree.get_point(other) - start, offset) / length2;
        if (distance2 - fraction * fraction * length2 >= radius * radius) return;
        // Triangular weights make the sums insensitive to the positions of the layers.
        const float start_term = get_energy(other) * math::max(1 - std::abs(2 * fraction), 0.0F);
        const float middle_term =
            get_energy(other) * math::max(1 - std::abs(2 * fraction - 1), 0.0F);
        start_energy += start_term;
        middle_energy += middle_term;
        variance += math::square(start_term - middle_term);
      });
  constexpr float min_significance2 = 6;
  return middle_energy < max_energy_ratio * start_energy &&
         (!is_counted || math::square(start_energy - middle_energy) > min_significance2 * variance);
}

/// Returns whether `outranks(other)` holds for a hit of the next layer along the unit vector
/// `direction`, beyond `min_length` in mm. A shower that crosses layers obliquely, as at the end of
/// a barrel, has no hits for hundreds of mm.
template <class Outranks>
FEMTOBARN_HOST_DEVICE bool is_outranked_across_gap(const PointTree& tree, const Point& centre,
                                                   const Point& direction, float radius,
                                                   float min_length, const Outranks& outranks) {
  constexpr float opening = 0.1F;       // of the cone, in radians
  constexpr float layer_thickness = 2;  // the layer ends at this multiple of its distance
  const auto is_in_cone = [&](const Point& offset, float distance2) {
    const float length = dot(offset, direction);
    return length > 3 * radius &&
           distance2 - length * length < math::square(radius + opening * length);
  };
  const u32 next = tree.find_nearest(
      centre, max_layer_gap * max_layer_gap,
      [&](u32, const Point& offset, float distance2) { return is_in_cone(offset, distance2); });
  if (next == no_cell) return false;
  const float max_distance2 =
      math::square(layer_thickness) * compute_squared_norm(tree.get_point(next) - centre);
  return max_distance2 > min_length * min_length &&
         tree.find_nearest(centre, max_distance2,
                           [&](u32 other, const Point& offset, float distance2) {
                             return is_in_cone(offset, distance2) && outranks(other);
                           }) != no_cell;
}

/// Returns the distance in mm to the next plane of cells if the shower axis runs along the plane
/// with the unit `normal`, as it does in long strips. Returns 0 otherwise.
FEMTOBARN_HOST_DEVICE float measure_lateral_gap(const PointTree& tree, const Point& centre,
                                                const Point& axis, const Point& normal) {
  constexpr float max_gap = 120;
  constexpr float max_cosine2 = 0.5F;
  if (compute_squared_norm(normal) == 0 || math::square(dot(normal, axis)) > max_cosine2) return 0;
  const u32 other =
      tree.find_nearest(centre, max_gap * max_gap, [&](u32, const Point& offset, float distance2) {
        return is_off_plane(normal, offset, distance2);
      });
  return other == no_cell ? 0 : std::abs(dot(normal, tree.get_point(other) - centre));
}

/// Returns whether the active hit `hit` cannot be a maximum: a hit of more energy is in the same
/// shower, or the shower's core has less than HitInputs::min_maximum_energy.
FEMTOBARN_HOST_DEVICE bool is_dominated(const HitEvent& event, const PointTree& tree, u32 hit,
                                        const HitRange& range) {
  constexpr float max_length_in_radii = 10;
  constexpr float min_length_in_layer_gaps = 1.5F;
  constexpr float sampling_length_in_layer_gaps = 6;
  constexpr float axis_uncertainty = 0.25F;  // the radius grows by this fraction of the length
  constexpr float core_fraction = 0.5F;      // of the radius
  constexpr float gap_margin = 1.1F;
  const HitInputs& inputs = event.inputs;
  const auto get_energy = [&](u32 index) { return get_competing_energy(event, index); };
  const float energy = get_energy(hit);
  if (energy <= 0 || inputs.min_maximum_energy > FLT_MAX) return true;
  if (inputs.shower_radius == 0) return energy < inputs.min_maximum_energy;

  const float* const densities = event.scratch.densities + event.first_hit;
  const auto outranks = [&](u32 other) {
    const float other_energy = get_energy(other);
    if (other_energy != energy) return other_energy > energy;
    return make_cell_key(densities[other], other) > make_cell_key(densities[hit], hit);
  };
  float radius = inputs.shower_radius > 0
                     ? inputs.shower_radius
                     : math::max(std::sqrt(range.radius2), float{moliere_radius});
  const Point centre = tree.get_point(hit);
  const Point axis = get_shower_axis(inputs, centre);
  const float layer_gap = math::max(range.get_axial_gap(tree, hit), std::sqrt(range.cross_radius2));
  const bool is_sampling = !range.is_flat && compute_squared_norm(range.normal) > 0;
  const float max_length = math::max(
      max_length_in_radii * radius,
      (is_sampling ? sampling_length_in_layer_gaps : min_length_in_layer_gaps) * layer_gap);
  bool is_found = false;
  float core_energy = 0;
  // Nearly all hits are dominated within the first, small sphere.
  for (int pass = 0; pass < 2 && !is_found; ++pass) {
    if (pass == 1 && inputs.shower_radius < 0) {
      radius =
          math::max(radius, gap_margin * measure_lateral_gap(tree, centre, axis, range.normal));
    }
    float max_distance2 = math::square(pass == 0 ? radius : max_length);
    core_energy = energy;
    tree.search(
        centre, [&](float distance2, float) { return distance2 < max_distance2; },
        [&](u32 other, float distance2) {
          const float length = std::abs(dot(tree.get_point(other) - centre, axis));
          const float lateral2 = distance2 - length * length;
          const float cone_radius = radius + axis_uncertainty * length;
          if (other == hit || lateral2 >= math::square(cone_radius)) return;
          if (lateral2 < math::square(core_fraction * cone_radius))
            core_energy += get_energy(other);
          if (outranks(other)) {
            is_found = true;
            max_distance2 = 0;
          }
        });
  }
  if (is_found || math::max(energy, core_energy) < inputs.min_maximum_energy) return true;
  for (int side = -1; side <= 1; side += 2) {
    const Point direction = static_cast<float>(side) * axis;
    if (is_outranked_across_gap(tree, centre, direction, radius, max_length, outranks)) return true;
  }

  // A shower that does not follow the axis leaves the cone, but has no minimum between its maxima.
  const u32 larger_hit =
      tree.find_nearest(centre, math::square(max_length),
                        [&](u32 other, const Point&, float) { return outranks(other); });
  // Counts of hits saturate in a shower's core, so they are compared over its whole width.
  const bool is_counted = densities[hit] > 0;
  return larger_hit != no_cell &&
         !has_minimum_between(tree, centre, tree.get_point(larger_hit) - centre,
                              is_counted ? radius : core_fraction * radius, is_counted, get_energy);
}

}  // namespace femtobarn::calo
