#pragma once

// Locator::find_cell for many rays at once. The locator's tables exceed the caches near the core,
// so each level is prefetched for all rays before any reads it.

#include <bit>
#include <numbers>

#include "calo/geometry/locator.hpp"

namespace femtobarn::sim {

/// A ray from the origin, and a layer.
struct LayerRay {
  float eta, phi;            ///< phi is in [-pi, pi]
  float x_over_z, y_over_z;  ///< needed only for a layer of x-y cells
  calo::u32 layer;
};

class CellLookup {
 public:
  static constexpr std::size_t max_ray_count = 256;

  explicit CellLookup(const calo::Locator& locator) : locator_(locator) {}

  [[nodiscard]] bool is_planar(calo::u32 layer) const {
    return locator_.get_grid(layer, false).is_planar;
  }

  /// Sets `cells` to the cell on each of at most max_ray_count `rays`, or to no_cell.
  [[gnu::noinline]] void find_cells(std::span<const LayerRay> rays, calo::u32* cells) const {
    const calo::Locator locator = locator_;
    Query queries[max_ray_count];
    Query* end = queries;
    for (calo::u32 i = 0; i < rays.size(); ++i) {
      const LayerRay& ray = rays[i];
      const calo::Grid& grid = locator.get_grid(ray.layer, ray.eta < 0);
      const double a = grid.is_planar ? grid.z * ray.x_over_z : ray.eta;
      const double b = grid.is_planar ? grid.z * ray.y_over_z : ray.phi;
      const double bin_a = (a - grid.min_a) * grid.bins_per_a;
      const double bin_b = (b - grid.min_b) * grid.bins_per_b;
      const auto is_within = [&](double margin) {
        return bin_a >= -margin && bin_a < grid.bin_count_a + margin && bin_b >= -margin &&
               bin_b < grid.bin_count_b + margin;
      };
      if (!is_within(0)) {
        cells[i] = is_within(search_margin) ? search_cell(ray) : calo::no_cell;
        continue;
      }
      const auto index_a = static_cast<int>(bin_a);
      const auto index_b = static_cast<int>(bin_b);
      const calo::u32 bin = grid.first_bin + index_a * grid.bin_count_b + index_b;
      __builtin_prefetch(locator.bin_offsets + bin);
      const double off_centre =
          math::max(std::abs(bin_a - index_a - 0.5), std::abs(bin_b - index_b - 0.5));
      *end++ = {static_cast<float>(a), static_cast<float>(b),           i, bin, 0,
                grid.is_planar,        off_centre > 0.5 - search_margin};
    }
    for (Query* query = queries; query != end; ++query) {
      query->end = locator.bin_offsets[query->begin + 1];
      query->begin = locator.bin_offsets[query->begin];
      __builtin_prefetch(locator.bin_cells + query->begin);
    }
    for (const Query* query = queries; query != end; ++query) {
      if (query->begin == query->end) continue;
      __builtin_prefetch(locator.boxes + locator.bin_cells[query->begin]);
      __builtin_prefetch(locator.boxes + locator.bin_cells[query->end - 1]);
    }
    for (const Query* query = queries; query != end; ++query) {
      const calo::u32 cell = find_containing_cell(locator, *query);
      const bool needs_search =
          cell == calo::no_cell && (query->begin != query->end || query->is_near_edge);
      cells[query->ray] = needs_search ? search_cell(rays[query->ray]) : cell;
    }
  }

 private:
  /// A distance in bins beyond which Locator::find_cell finds no cell.
  static constexpr double search_margin = 0.03;

  struct Query {
    float a, b;  ///< in the coordinates of the layer's grid
    calo::u32 ray;
    calo::u32 begin, end;  ///< in Locator::bin_cells; `begin` is at first the bin's index
    bool is_planar, is_near_edge;
  };

  /// Returns the cell that contains the point if there is exactly one, and otherwise no_cell.
  static calo::u32 find_containing_cell(const calo::Locator& locator, const Query& query) {
    const float period = query.is_planar ? HUGE_VALF : 2 * std::numbers::pi_v<float>;
    calo::u32 match_count = 0;
    calo::u32 match_sum = 0;
#pragma GCC unroll 1
    for (std::size_t i = query.begin; i != query.end; ++i) {
      const calo::u32 cell = locator.bin_cells[i];
      const calo::Box& box = locator.boxes[cell];
      const float distance_b = std::abs(query.b - box.b);
      const float excess =
          math::max(std::abs(query.a - box.a) - box.half_a,
                    math::min(distance_b, std::abs(period - distance_b)) - box.half_b);
      const calo::u32 is_inside = std::bit_cast<calo::u32>(excess) >> 31U;
      match_count += is_inside;
      match_sum += is_inside * cell;
    }
    return match_count == 1 ? match_sum : calo::no_cell;
  }

  [[nodiscard, gnu::noinline]] calo::u32 search_cell(const LayerRay& ray) const {
    return locator_.find_cell(ray.layer, ray.eta, ray.phi);
  }

  calo::Locator locator_;
};

}  // namespace femtobarn::sim
