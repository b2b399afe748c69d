// The hits are divided recursively at their widest gap in r or z, until each part is thin and
// isolated. All criteria are ratios of distances or of counts, so they hold at any scale.

#include "tracks/detector/layer_search.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::tracks {
namespace {

using HitSpan = std::span<ProjectedHit>;

constexpr double unbounded_distance = std::numeric_limits<double>::infinity();

/// A value for each kind of surface, that is, for r and for z.
template <class T>
struct ByKind {
  T cylinder{};
  T disc{};

  T& operator[](LayerKind kind) { return kind == LayerKind::disc ? disc : cylinder; }
};

constexpr std::array layer_kinds{LayerKind::cylinder, LayerKind::disc};

/// Sorts `hits` by their normal coordinate for `kind`, and returns those coordinates.
std::vector<double> sort_along_normal(HitSpan hits, LayerKind kind) {
  std::ranges::sort(hits, {}, [kind](const ProjectedHit& hit) {
    return std::pair(hit.get_normal_coordinate(kind), hit.get_tangential_coordinate(kind));
  });
  std::vector<double> values(hits.size());
  std::ranges::transform(hits, values.begin(), [kind](const ProjectedHit& hit) {
    return hit.get_normal_coordinate(kind);
  });
  return values;
}

/// Returns the length of the shortest interval that holds values[index] and `count` other values.
double measure_spread(std::span<const double> values, std::size_t index, std::size_t count) {
  double spread = unbounded_distance;
  for (std::size_t first = index - std::min(index, count);
       first <= index && first + count < values.size(); ++first)
    spread = std::min(spread, values[first + count] - values[first]);
  return spread;
}

/// Moves the hits that share neither their r nor their z with others to the end, and returns the
/// others. Such noise would fill the gaps between the layers.
HitSpan remove_isolated_hits(HitSpan hits) {
  constexpr std::size_t neighbour_count = 4;
  constexpr double max_spread_ratio = 50;
  constexpr double relative_precision = 1e-5;  // of coordinates that were stored as text or float
  if (hits.size() <= neighbour_count) return hits;
  for (ProjectedHit& hit : hits) hit.spread = unbounded_distance;
  for (const LayerKind kind : layer_kinds) {
    const std::vector<double> values = sort_along_normal(hits, kind);
    for (std::size_t index = 0; index < hits.size(); ++index) {
      const double spread =
          measure_spread(values, index, neighbour_count) / std::abs(values[index]);
      if (spread < hits[index].spread) hits[index].spread = spread;
    }
  }
  const auto quantile = hits.begin() + std::ssize(hits) * 2 / 3;
  std::ranges::nth_element(hits, quantile, {}, &ProjectedHit::spread);
  const double max_spread = max_spread_ratio * quantile->spread + relative_precision;
  const auto isolated = std::ranges::partition(
      hits, [&](const ProjectedHit& hit) { return hit.spread <= max_spread; });
  return hits.first(hits.size() - isolated.size());
}

struct Gap {
  std::size_t index = 0;  ///< Of the first value after the gap.
  double width = 0;
};

/// Returns the widest gap in the ascending `values` that exceeds `min_ratio` times the range of the
/// `side_count` intervals on each side, and so is no fluctuation.
Gap find_widest_gap(std::span<const double> values, std::size_t side_count, double min_ratio) {
  Gap widest;
  for (std::size_t index = 1; index < values.size(); ++index) {
    const double width = values[index] - values[index - 1];
    if (width <= widest.width) continue;
    const double local_range = values[std::min(index + side_count, values.size() - 1)] -
                               values[index - 1 - std::min(index - 1, side_count)] - width;
    if (width > min_ratio * local_range) widest = {index, width};
  }
  return widest;
}

class LayerSearch {
 public:
  /// `clearance` has the distances in r and in z from `hits` to the hits that were split off.
  void split(HitSpan hits, ByKind<double> clearance) {
    constexpr std::size_t min_hit_count = 3;
    constexpr double min_clearance_over_spacing = 20;
    // Staggered sensors leave gaps within a layer, which are small beside the gap to the next one.
    constexpr double max_staggered_depth_over_clearance = 0.5;
    constexpr double max_staggered_relative_depth = 0.12;
    if (hits.size() < min_hit_count || std::ssize(layers_) > Detector::max_layer_count) return;
    InterruptScope::poll();
    ByKind<std::vector<double>> values;
    ByKind<double> range;
    for (const LayerKind kind : layer_kinds) {
      values[kind] = sort_along_normal(hits, kind);
      range[kind] = values[kind].back() - values[kind].front();
    }
    const LayerKind kind = range.disc < range.cylinder ? LayerKind::disc : LayerKind::cylinder;
    const double depth = range[kind];
    const double distance = std::abs(std::midpoint(values[kind].front(), values[kind].back()));
    const auto split_at_widest_gap = [&](std::size_t side_count) {
      ByKind<Gap> gaps{find_widest_gap(values.cylinder, side_count, 2),
                       find_widest_gap(values.disc, side_count, 2)};
      const LayerKind axis =
          gaps.disc.width > gaps.cylinder.width ? LayerKind::disc : LayerKind::cylinder;
      if (gaps[axis].width <= range[axis] / Detector::max_layer_count) return false;
      sort_along_normal(hits, axis);
      clearance[axis] = std::min(clearance[axis], gaps[axis].width);
      split(hits.first(gaps[axis].index), clearance);
      split(hits.subspan(gaps[axis].index), clearance);
      return true;
    };
    const bool is_thin = depth <= std::min(max_staggered_depth_over_clearance * clearance[kind],
                                           max_staggered_relative_depth * distance);
    if (!is_thin && split_at_widest_gap(6)) return;
    if (depth >= max_relative_layer_depth * distance) {
      split_at_widest_gap(2);  // layers of a few hits
    } else if (clearance[kind] * static_cast<double>(hits.size()) >
               min_clearance_over_spacing * depth) {
      split_along_surface(hits, kind);
    }
  }

  /// Numbers the cylinders by radius, and then the discs by z.
  void number_layers() {
    std::ranges::sort(layers_, {}, [](HitSpan layer) {
      const LayerKind kind = layer[0].kind.value_or(LayerKind::cylinder);
      return std::tuple(kind, layer[0].get_normal_coordinate(kind),
                        layer[0].get_tangential_coordinate(kind));
    });
    for (std::int64_t index = 0; index < std::ssize(layers_); ++index) {
      for (ProjectedHit& hit : layers_[index]) hit.layer = index;
    }
  }

 private:
  /// Separates, for example, the pixel and strip discs at one z.
  void split_along_surface(HitSpan hits, LayerKind kind) {
    constexpr double min_gap_over_extent = 0.05;
    constexpr std::size_t side_count = 8;
    const std::vector<double> values =
        sort_along_normal(hits, kind == LayerKind::disc ? LayerKind::cylinder : LayerKind::disc);
    const Gap gap = find_widest_gap(values, side_count, 1);
    if (gap.width > min_gap_over_extent * (values.back() - values.front()) &&
        gap.index > side_count && gap.index + side_count < hits.size()) {
      split_along_surface(hits.first(gap.index), kind);
      split_along_surface(hits.subspan(gap.index), kind);
      return;
    }
    for (ProjectedHit& hit : hits) hit.kind = kind;
    layers_.push_back(hits);
  }

  std::vector<HitSpan> layers_;
};

}  // namespace

void assign_layers(std::span<ProjectedHit> hits) {
  for (ProjectedHit& hit : hits) hit.layer = -1;
  // Sensor normals separate barrels from discs even where no straight cut does.
  std::size_t cylinder_count = hits.size();
  if (std::ranges::all_of(hits, [](const ProjectedHit& hit) { return hit.kind.has_value(); })) {
    cylinder_count -= std::ranges::partition(hits, [](const ProjectedHit& hit) {
                        return hit.kind == LayerKind::cylinder;
                      }).size();
  }
  LayerSearch search;
  for (const HitSpan part : {hits.first(cylinder_count), hits.subspan(cylinder_count)})
    search.split(remove_isolated_hits(part), {unbounded_distance, unbounded_distance});
  search.number_layers();
}

}  // namespace femtobarn::tracks
