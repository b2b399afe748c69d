#pragma once

// A spatial index of the cells. Each layer has a uniform grid, whose bins list the overlapping
// cells.

#include <vector>

#include "calo/geometry/tables.hpp"

namespace femtobarn::calo {

/// A rectangle in a layer's own coordinates: (eta, phi), or (x, y).
struct alignas(16) Box {
  float a, b, half_a, half_b;
};

/// The bins of a layer of eta-phi cells, or of one side (sign of z) of a layer of x-y cells.
struct Grid {
  double min_a = 0, min_b = 0;
  double bins_per_a = 0, bins_per_b = 0;
  double z = 0;  ///< of the plane of x-y cells
  int bin_count_a = 0, bin_count_b = 0;
  u32 first_bin = 0;
  bool is_planar = false;

  FEMTOBARN_HOST_DEVICE int get_bin_a(double a) const {
    return floor_to_int((a - min_a) * bins_per_a);
  }
  FEMTOBARN_HOST_DEVICE int get_bin_b(double b) const {
    return floor_to_int((b - min_b) * bins_per_b);
  }
  FEMTOBARN_HOST_DEVICE double compute_offset_b(double from, double to) const {
    return is_planar ? to - from : wrap_angle(to - from);
  }

  /// Calls `body` with the index of each bin that overlaps `box`.
  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_bin(const Box& box, const Body& body) const {
    const int last_a = math::min(get_bin_a(box.a + box.half_a), bin_count_a - 1);
    int first_b = get_bin_b(box.b - box.half_b);
    int last_b = get_bin_b(box.b + box.half_b);
    if (is_planar) first_b = math::max(first_b, 0);
    last_b = math::min(last_b, (is_planar ? 0 : first_b) + bin_count_b - 1);
    if (last_a < 0 || last_b < first_b) return;
    const int begin_b = first_b >= 0 && first_b < bin_count_b
                            ? first_b
                            : (first_b % bin_count_b + bin_count_b) % bin_count_b;
    const int end_b = begin_b + (last_b - first_b) + 1;
    for (int a = math::max(get_bin_a(box.a - box.half_a), 0); a <= last_a; ++a) {
      for (int b = begin_b; b < end_b; ++b)
        body(first_bin + a * bin_count_b + (b < bin_count_b ? b : b - bin_count_b));
    }
  }

 private:
  FEMTOBARN_HOST_DEVICE static int floor_to_int(double x) {
    const double clamped = x < 1e9 ? math::max(x, -1e9) : 1e9;
    const auto truncated = static_cast<int>(clamped);
    return truncated > clamped ? truncated - 1 : truncated;
  }
};

struct Locator {
  const Grid* grids;  ///< two for each layer; the second is for x-y cells at negative z
  const u32* bin_offsets;
  const u32* bin_cells;
  const Box* boxes;
  const u32* front_layers;  ///< the layers of positive Layer::front_rank, in order of rank
  u32 front_layer_count;
  const float* front_faces;  ///< the r or abs(z) of each cell's front face; null without dr and dz

  FEMTOBARN_HOST_DEVICE const Grid& get_grid(u32 layer, bool is_negative_z) const {
    const Grid* layer_grids = grids + 2 * static_cast<std::size_t>(layer);
    return layer_grids[layer_grids->is_planar && is_negative_z ? 1 : 0];
  }

  /// Calls `body` at least once for each cell that overlaps `box`, and for some others. Returns the
  /// number of bins and cells that were visited.
  template <class Body>
  FEMTOBARN_HOST_DEVICE u64 for_each_cell_near(const Grid& grid, const Box& box,
                                               const Body& body) const {
    u64 step_count = 0;
    grid.for_each_bin(box, [&](u32 bin) {
      step_count += 1 + bin_offsets[bin + 1] - bin_offsets[bin];
      for (u32 i = bin_offsets[bin]; i < bin_offsets[bin + 1]; ++i) body(bin_cells[i]);
    });
    return step_count;
  }

  /// Returns the cell of `layer` on the ray from the origin along (eta, phi), or no_cell.
  FEMTOBARN_HOST_DEVICE u32 find_cell(u32 layer, double eta, double phi) const {
    const Grid& grid = get_grid(layer, eta < 0);
    double a = eta;
    double b = phi;
    if (grid.is_planar) {
      const double radius = grid.z / std::sinh(eta);
      a = radius * std::cos(phi);
      b = radius * std::sin(phi);
    }
    if (!std::isfinite(a + b)) return no_cell;
    // Surveyed positions leave small gaps between the nominal boxes, which the margin covers.
    constexpr double margin = 0.02;
    double min_distance = 1 + margin;
    u32 nearest_cell = no_cell;
    const Box search_box{static_cast<float>(a), static_cast<float>(b),
                         static_cast<float>(margin / grid.bins_per_a),
                         static_cast<float>(margin / grid.bins_per_b)};
    for_each_cell_near(grid, search_box, [&](u32 cell) {
      const Box box = boxes[cell];
      const double distance = math::max(std::abs(a - box.a) / box.half_a,
                                        std::abs(grid.compute_offset_b(box.b, b)) / box.half_b);
      if (distance < min_distance) {
        min_distance = distance;
        nearest_cell = cell;
      }
    });
    return nearest_cell;
  }
};

/// Owns a Locator's tables.
struct LocatorData {
  /// Throws ArgumentError if the cells have no sizes, or if x-y cells are not in planes.
  LocatorData(const Cells& cells, const std::vector<Layer>& layers);

  [[nodiscard]] Locator view() const {
    return {grids.data(),
            bin_offsets.data(),
            bin_cells.data(),
            boxes.data(),
            front_layers.data(),
            static_cast<u32>(front_layers.size()),
            front_faces.empty() ? nullptr : front_faces.data()};
  }

  std::vector<Grid> grids;
  std::vector<u32> bin_offsets, bin_cells;
  std::vector<Box> boxes;
  std::vector<u32> front_layers;
  std::vector<float> front_faces;
};

/// Returns the neighbours that follow from the cells' sizes and the layers' order. Throws
/// ArgumentError if the sizes contradict the positions; see check_contacts.
Neighbours build_neighbours(const Cells& cells, const std::vector<Layer>& layers,
                            const Locator& locator);

}  // namespace femtobarn::calo
