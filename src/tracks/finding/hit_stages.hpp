#pragma once

// The stages that validate and sort the hits of a group, and list the free ones for a pass. A stage
// is a function object that is called once for each item, in any order.

#include <limits>

#include "tracks/finding/input_hit.hpp"

namespace femtobarn::tracks::finding {

inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

template <class T>
FEMTOBARN_HOST_DEVICE T compute_bin(const T& coordinate, const T& origin, const T& bins_per_mm) {
  return at_most(at_least(T((coordinate - origin) * bins_per_mm), T(0)), T(bin_count - 1));
}

/// For each row: finds its event, surface and bin.
struct ClassifyRows {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int row) const {
    int event = 0;
    for (int remaining = job.event_count; remaining > 1; remaining -= remaining / 2)
      event += job.event_offsets[event + remaining / 2] <= row ? remaining / 2 : 0;
    EventCounters& counters = job.event_counters[event];
    InputHit hit(job.input, row);
    const bool is_finite = hit.is_finite();
    const bool is_valid = is_finite && hit.has_valid_covariance();
    if (!is_valid)
      increment_counter(is_finite ? counters.bad_covariances : counters.non_finite_hits);
    if (is_valid) hit.extract_strip(job.input, row);
    if (dot(hit.strip, hit.strip) > 0) *job.has_strips = 1;
    const int index = is_valid ? find_surface(job, hit, row, counters) : 0;
    if (index == 0) {
      job.row_bins[row] = -1;
      increment_counter(counters.ignored_hits);
      return;
    }
    const Surface& surface = job.geometry.surfaces[index];
    const float coordinate = surface.is_disc != 0 ? hit.compute_radius() : hit.position.z;
    const int bin =
        (event * job.geometry.surface_count + index) * bin_count +
        static_cast<int>(compute_bin(coordinate, surface.bin_origin, surface.bins_per_mm));
    job.row_bins[row] = bin;
    increment_counter(job.bin_sizes[bin]);
  }

  /// Returns the index of a hit's surface, or 0 if it has none.
  FEMTOBARN_HOST_DEVICE static int find_surface(const Job& job, const InputHit& hit, int row,
                                                EventCounters& counters) {
    const Geometry& geometry = job.geometry;
    int first = 1;
    int end = geometry.surface_count - 1;
    if (job.input.layer != nullptr) {
      const std::int64_t id = job.input.layer[row];
      int i = 0;
      for (int remaining = geometry.layer_count; remaining > 1; remaining -= remaining / 2)
        i += geometry.ids[i + remaining / 2].id <= id ? remaining / 2 : 0;
      if (geometry.ids[i].id != id) {
        if (id >= 0) update_maximum(counters.unknown_layer_row, row + 1);
        return 0;
      }
      first = geometry.ids[i].surface;
      end = first + 1;
    }
    const float radius = hit.compute_radius();
    const float strip_length = square_root(dot(hit.strip, hit.strip));
    int nearest = 0;
    float min_distance = std::numeric_limits<float>::max();
    for (int i = first; i < end; ++i) {
      const Surface& surface = geometry.surfaces[i];
      const bool is_disc = surface.is_disc != 0;
      const float coordinate = is_disc ? radius : hit.position.z;
      const float depth = math::abs((is_disc ? hit.position.z : radius) - surface.position);
      const float overhang = math::max(surface.lower - coordinate, coordinate - surface.upper);
      const float distance = clamp_below(depth - surface.half_depth, 0.F) + 1e-3F * depth +
                             (end - first == 1 ? 0 : math::max(overhang - strip_length, 0.F));
      nearest = distance < min_distance ? i : nearest;
      min_distance = at_most(distance, min_distance);
    }
    // The tolerance admits a layer that is described without its depth.
    if (min_distance < 0.05F * radius + 0.03F * math::abs(geometry.surfaces[nearest].position))
      return nearest;
    increment_counter(counters.outside_hits);
    return 0;
  }
};

/// For each segment: stores its size in `free_index`, which is not yet in use.
struct CountSegments {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int segment) const {
    int size = 0;
    for (int i = 0; i < bin_count; ++i) size += job.bin_sizes[segment * bin_count + i];
    job.free_index[segment] = job.segments[segment].size = size;
  }
};

/// For each segment, after a scan of those sizes.
struct LocateSegments {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int segment) const {
    job.segments[segment].begin = job.free_index[segment];
  }
};

/// For each row: counts it in its cell.
struct AssignCells {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int row) const {
    if (job.row_bins[row] < 0) return;
    const Segment& segment = job.segments[job.row_bins[row] / bin_count];
    const Vector3<float> p = InputHit::load_vector(job.input, job.input.position, 3LL * row);
    const auto cell =
        static_cast<int>(compute_azimuth(p.x, p.y) * static_cast<float>(segment.size));
    job.row_cells[row] = segment.begin + math::min(cell, segment.size - 1);
    job.row_slots[row] = increment_counter(job.cell_begin[job.row_cells[row]]);
  }
};

/// For each row, after a scan of the cells' sizes. The order within a cell is still arbitrary.
struct FillCells {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int row) const {
    if (job.row_bins[row] < 0) return;
    job.cell_rows[job.cell_begin[job.row_cells[row]] + job.row_slots[row]] = row;
  }
};

/// For each element of `cell_rows`: ranks the hit within its cell by its numbers, and stores it.
struct StoreHits {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int element) const {
    const int row = job.cell_rows[element];
    const int bin = job.row_bins[row];
    const int begin = job.cell_begin[job.row_cells[row]];
    const int end = job.cell_begin[job.row_cells[row] + 1];
    InputHit hit(job.input, row);
    const bool is_capped = end - begin > max_cell_size;
    bool is_copy = false;
    int index = is_capped ? element : begin;
    for (int i = begin; i < end && !is_capped; ++i) {
      const int other = job.cell_rows[i];
      float order = hit.position.x - job.input.load(job.input.position, 3LL * other);
      if (order == 0 && other != row) [[unlikely]] {
        order = hit.compare(InputHit(job.input, other));
        is_copy |= order == 0 && other < row;
      }
      index += order > 0 || (order == 0 && other < row) ? 1 : 0;
    }
    hit.extract_strip(job.input, row);
    job.hit_rows[index] = row;
    job.bids[index] = 0;
    job.assignments[index] = {is_capped || is_copy ? ignored_hit : free_hit, 0};
    job.hits[index] = convert_hit(job, hit, bin);
    if (job.strips != nullptr) job.strips[index] = {hit.strip.x, hit.strip.y, hit.strip.z, 0};
    if (!(job.hits[index].radius > 0))
      increment_counter(job.event_counters[job.get_event(index)].coarse_hits);
    if (is_capped || is_copy) {
      const int event = job.get_event(index);
      increment_counter(job.bin_sizes[bin], -1);
      increment_counter(job.event_counters[event].ignored_hits);
      if (is_capped) mark_capped(job, event);
    }
  }

  /// Also widens the search windows of the hit's segment to cover the hit.
  FEMTOBARN_HOST_DEVICE static Hit convert_hit(const Job& job, const InputHit& hit, int bin) {
    const Geometry& geometry = job.geometry;
    const Surface& surface = geometry.surfaces[bin / bin_count % geometry.surface_count];
    const bool is_disc = surface.is_disc != 0;
    const auto& [x, y, z] = hit.position;
    const Symmetric3<float>& c = hit.covariance;
    const float radius = at_least(hit.compute_radius(), 1e-10F);
    const float cosine = x * reciprocal(radius);
    const float sine = y * reciprocal(radius);
    const float radial =
        at_least(cosine * (cosine * c.xx + 2 * sine * c.xy) + sine * sine * c.yy, 0.F);
    const float azimuthal = at_least(c.xx + c.yy - radial, 0.F);

    // A window must reach a strip's end.
    const Vector3<float> s = (1.2F / following_window_sigmas) * hit.strip;
    Segment& segment = job.segments[bin / bin_count];
    update_maximum(segment.azimuthal_variance, azimuthal + square(cosine * s.y - sine * s.x));
    update_maximum(segment.coordinate_variance,
                   is_disc ? radial + square(cosine * s.x + sine * s.y) : c.zz + square(s.z));
    update_maximum(segment.half_depth, math::abs((is_disc ? z : radius) - surface.position));

    const float beam_radius =
        square_root(square(x - geometry.beam_x) + square(y - geometry.beam_y));
    return {x,
            y,
            z,
            is_disc ? -1.F : 1.F,
            hit.is_precise() ? beam_radius : not_a_number,
            azimuthal,
            radial,
            c.zz,
            c.xx,
            c.xy,
            c.yy,
            c.xz,
            c.yz,
            c.zz,
            compute_azimuth(x, y),
            bin};
  }
};

/// For each hit.
struct FlagFreeHits {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int hit) const {
    job.free_index[hit] = job.is_free(hit) ? 1 : 0;
  }
};

/// Returns the density of chance hits in 1/mm^2, in a bin of the segment of surface `surface`. One
/// hit is the track's own, and a nearly empty bin takes the mean of its segment.
FEMTOBARN_HOST_DEVICE float compute_density(const Job& job, int segment, int surface, int bin) {
  const auto others =
      static_cast<float>(math::max(job.bin_sizes[segment * bin_count + bin] - 1, 0));
  const float mean = static_cast<float>(job.segments[segment].size + 1) * (0.5F / bin_count);
  return (others + at_most(mean, 1.F)) * job.geometry.bins[surface * bin_count + bin].inverse_area;
}

/// For each hit and one more, after a scan of those flags: fills the columns of free hits.
struct ListFreeHits {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    job.free_cell_begin[index] = job.free_index[job.cell_begin[index]];
    if (index == job.hit_count || !job.is_free(index)) return;
    const Geometry& geometry = job.geometry;
    Hit& hit = job.hits[index];
    const unsigned segment = static_cast<unsigned>(hit.bin) / bin_count;
    const unsigned surface = job.event_count == 1 ? segment : segment % geometry.surface_count;
    hit.density = math::copysign(compute_density(job, static_cast<int>(segment),
                                                 static_cast<int>(surface), hit.bin % bin_count),
                                 hit.density);
    const int i = job.free_index[index];
    job.free_x[i] = hit.x - geometry.beam_x;
    job.free_y[i] = hit.y - geometry.beam_y;
    job.free_z[i] = hit.z - geometry.beam_z;
    job.free_radius[i] = hit.radius;
    job.free_coordinate[i] = hit.density < 0 ? square_root(square(hit.x) + square(hit.y)) : hit.z;
    job.free_bins[i] = hit.bin;
    job.free_hits[i] = static_cast<float>(index);
  }
};

}  // namespace femtobarn::tracks::finding
