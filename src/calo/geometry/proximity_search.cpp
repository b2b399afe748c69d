#include "calo/geometry/proximity_search.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <utility>

#include "calo/geometry/layers.hpp"
#include "calo/geometry/link_table.hpp"
#include "calo/geometry/point_tree.hpp"
#include "core/error_message.hpp"
#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

Point get_centre(const Cells& cells, u32 cell) {
  return {cells.x[cell], cells.y[cell], cells.z[cell]};
}

/// A PointTree of some of a geometry's cells.
class CellTree {
 public:
  CellTree(const Cells& cells, std::vector<u32> members)
      : points_(PointTree::count_point_blocks(members.size())),
        boxes_(PointTree::count_box_blocks(members.size())),
        tree(points_.data(), boxes_.data(), static_cast<u32>(members.size())),
        cells(std::move(members)) {
    std::vector<std::pair<u64, u32>> keys(this->cells.size());
    serial_loop(keys.size(), [&](std::size_t i) {
      const u32 cell = this->cells[i];
      const Point centre = get_centre(cells, cell);
      if (!(compute_squared_norm(centre) < math::square(max_coordinate))) {
        throw_error("cell ", cell, " is more than ", max_coordinate,
                    " mm from the origin; give the positions in mm");
      }
      keys[i] = {compute_morton_code(centre), cell};
    });
    std::ranges::sort(keys);
    SerialThreadGroup threads;
    tree.build(threads, [&](u32 i) { return get_centre(cells, this->cells[i] = keys[i].second); });
  }

 private:
  Array<PointBlock> points_;
  Array<BoxBlock> boxes_;

 public:
  PointTree tree;
  std::vector<u32> cells;  ///< the cell of each point
};

/// A link, which implies its reverse link.
struct CellPair {
  u32 cell, neighbour;
  std::uint16_t kind, reverse_kind;
};

/// Collects pairs of cells on all threads, and converts them to symmetric lists.
class PairCollector {
 public:
  /// Calls `body(i, pairs)` for each i in [0, count), where `body` appends to `pairs`.
  template <class Body>
  void collect_pairs(std::size_t count, const Body& body) {
    constexpr std::size_t task_size = 2048;
    const std::size_t first_list = lists_.size();
    lists_.resize(first_list + count_chunks(count, task_size));
    parallel_for(lists_.size() - first_list, [&](std::size_t task, int) {
      std::vector<CellPair>& pairs = lists_[first_list + task];
      for (std::size_t i = task * task_size; i < std::min(count, (task + 1) * task_size); ++i) {
        InterruptScope::poll();
        body(static_cast<u32>(i), pairs);
        if (pairs.size() > task_size * max_neighbours_on_average) {
          throw_error("the cells near cell ", pairs.back().cell, " have more than ",
                      max_neighbours_on_average,
                      " neighbours each; check their positions, or give a smaller distance");
        }
      }
    });
  }

  /// A pair that was collected in both directions is listed twice, which LinkTable accepts.
  [[nodiscard]] Neighbours make_lists(std::size_t cell_count) const {
    const auto for_each_link = [&](const auto& body) {
      for (const std::vector<CellPair>& pairs : lists_) {
        InterruptScope::poll();
        for (const CellPair& pair : pairs) {
          body(pair.cell, pair.neighbour, pair.kind);
          body(pair.neighbour, pair.cell, pair.reverse_kind);
        }
      }
    };
    Neighbours result;
    result.offsets.resize(cell_count + 2);
    for_each_link([&](u32 cell, u32, std::uint16_t) { ++result.offsets[cell + 2]; });
    std::partial_sum(result.offsets.begin(), result.offsets.end(), result.offsets.begin());
    result.cells.resize(result.offsets.back());
    result.kinds.resize(result.offsets.back());
    for_each_link([&](u32 cell, u32 neighbour, std::uint16_t kind) {
      const i64 index = result.offsets[cell + 1]++;
      result.cells[index] = static_cast<std::int32_t>(neighbour);
      result.kinds[index] = kind;
    });
    result.offsets.pop_back();
    return result;
  }

 private:
  std::vector<std::vector<CellPair>> lists_;
};

/// The squared spacings of a layer's cells around one cell, in mm^2; 0 for a layer's only cell.
struct CellSpacing {
  float pitch2;     ///< to the nearest cell
  float diagonal2;  ///< the sum of that and the same in an independent direction
};

CellSpacing measure_cell_spacing(const PointTree& tree, const Point& centre) {
  constexpr float max_aspect_ratio = 64;
  const u32 nearest = tree.find_nearest(
      centre, FLT_MAX, [](u32, const Point&, float distance2) { return distance2 > 0; });
  if (nearest == no_cell) return {0, 0};
  const Point axis = tree.get_point(nearest) - centre;
  const float pitch2 = compute_squared_norm(axis);
  const u32 second = tree.find_nearest(centre, math::square(max_aspect_ratio) * pitch2,
                                       [&](u32, const Point& offset, float distance2) {
                                         return is_off_line(axis, offset, distance2);
                                       });
  return {pitch2,
          pitch2 +
              (second == no_cell ? pitch2 : compute_squared_norm(tree.get_point(second) - centre))};
}

/// Appends the neighbours of a cell within its layer. Two cells are adjacent if no third lies
/// inside the sphere that has them as its diameter (the Gabriel graph), which gives a rectangle
/// eight neighbours and a hexagon six. Gaps of about one cell, as between staves, are bridged.
void add_adjacent_cells(const CellTree& layer, u32 index, float diagonal2,
                        std::vector<CellPair>& pairs) {
  constexpr float max_diagonals = 1.5F;
  constexpr float max_obtuse_cosine = 0.09F;  // the corners of a trapezoid are near the sphere
  constexpr std::size_t max_candidates = 1024;
  const PointTree& tree = layer.tree;
  const Point centre = tree.get_point(index);
  std::vector<std::pair<float, u32>> candidates;
  candidates.reserve(32);
  tree.search(
      centre,
      [limit2 = math::square(max_diagonals) * diagonal2](float distance2, float) {
        return distance2 <= limit2;
      },
      [&](u32 other, float distance2) {
        if (other != index) candidates.emplace_back(distance2, other);
      });
  std::ranges::sort(candidates);
  candidates.resize(std::min(candidates.size(), max_candidates));
  for (auto candidate = candidates.begin(); candidate != candidates.end(); ++candidate) {
    const Point end = tree.get_point(candidate->second);
    const bool is_blocked = std::any_of(candidates.begin(), candidate, [&](const auto& nearer) {
      const Point middle = tree.get_point(nearer.second);
      const float product = dot(centre - middle, end - middle);
      return product < 0 && math::square(product) > math::square(max_obtuse_cosine) * nearer.first *
                                                        compute_squared_norm(end - middle);
    });
    if (is_blocked) continue;
    pairs.push_back(
        {layer.cells[index], layer.cells[candidate->second], kind::corner_2d, kind::corner_2d});
  }
}

/// Appends the cells of `target` that face `cell`, which is in `source`: the nearest, and those
/// that are about equally near. A cell beyond the edge of `target` faces none.
void add_facing_cells(const CellTree& source, const CellTree& target, u32 index,
                      const std::vector<CellSpacing>& spacings, const LayerPair& link,
                      std::vector<CellPair>& pairs) {
  constexpr float max_gap_diagonals = 15, min_gap_limit = 300;  // mm
  constexpr float tie_fraction = 0.16F;
  const auto accept_any = [](u32, const Point&, float) { return true; };
  const u32 cell = source.cells[index];
  const Point centre = source.tree.get_point(index);
  const u32 nearest = target.tree.find_nearest(centre, FLT_MAX, accept_any);
  if (nearest == no_cell) return;
  const Point opposite = target.tree.get_point(nearest);
  const float distance2 = compute_squared_norm(opposite - centre);
  const CellSpacing& opposite_spacing = spacings[target.cells[nearest]];
  const float diagonal2 = std::max(spacings[cell].diagonal2, opposite_spacing.diagonal2);
  const Point foot = source.tree.get_point(source.tree.find_nearest(opposite, FLT_MAX, accept_any));
  const float gap2 = compute_squared_norm(opposite - foot);
  const float max_gap2 =
      std::max(math::square(max_gap_diagonals) * diagonal2, math::square(min_gap_limit));
  if (gap2 > max_gap2 || distance2 > gap2 + diagonal2 / 2) return;
  target.tree.search(
      centre,
      [limit2 = distance2 + tie_fraction * opposite_spacing.pitch2](float other2, float) {
        return other2 <= limit2;
      },
      [&](u32 other, float) {
        pairs.push_back({cell, target.cells[other], link.forward_kind, link.reverse_kind});
      });
}

}  // namespace

Neighbours find_neighbours_by_distance(const Cells& cells) {
  std::vector<u32> members(cells.x.size());
  std::iota(members.begin(), members.end(), 0);
  const CellTree all_cells(cells, std::move(members));
  PairCollector collector;
  collector.collect_pairs(cells.x.size(), [&](u32 index, std::vector<CellPair>& pairs) {
    const u32 cell = all_cells.cells[index];
    const float limit2 = compute_distance_limit2(std::min(cells.distance[cell], 2 * max_coordinate),
                                                 get_centre(cells, cell));
    all_cells.tree.search(
        get_centre(cells, cell), [limit2](float distance2, float) { return distance2 <= limit2; },
        [&](u32 other, float) {
          // Each pair is collected by the cell with the larger distance.
          const u32 neighbour = all_cells.cells[other];
          if (std::pair(cells.distance[neighbour], neighbour) <
              std::pair(cells.distance[cell], cell)) {
            pairs.push_back({cell, neighbour, 0, 0});
          }
        });
  });
  Neighbours neighbours = collector.make_lists(cells.x.size());
  if (neighbours.cells.empty() && cells.x.size() > 1) {
    throw_error("no two cells are within their distance, which is ", cells.distance[0],
                " mm for cell 0; give at least the distance from centre to centre, or none");
  }
  return infer_kinds(cells, std::move(neighbours));
}

Neighbours find_neighbours_by_position(const Cells& cells, const std::vector<Layer>& layers) {
  std::vector<std::vector<u32>> members(layers.size());
  serial_loop(cells.x.size(), [&](u32 cell) { members[cells.layer[cell]].push_back(cell); });
  std::deque<CellTree> trees;
  std::vector<CellSpacing> spacings(cells.x.size());
  PairCollector collector;
  for (std::vector<u32>& layer_members : members) {
    const CellTree& layer = trees.emplace_back(cells, std::move(layer_members));
    collector.collect_pairs(layer.cells.size(), [&](u32 index, std::vector<CellPair>& pairs) {
      const CellSpacing spacing = measure_cell_spacing(layer.tree, layer.tree.get_point(index));
      spacings[layer.cells[index]] = spacing;
      add_adjacent_cells(layer, index, spacing.diagonal2, pairs);
    });
  }
  for (const LayerPair& pair : list_linked_layers(cells, layers)) {
    for (const LayerPair& link :
         {pair, LayerPair{pair.back, pair.front, pair.reverse_kind, pair.forward_kind}}) {
      const CellTree& source = trees[link.front];
      collector.collect_pairs(source.cells.size(), [&](u32 index, std::vector<CellPair>& pairs) {
        add_facing_cells(source, trees[link.back], index, spacings, link, pairs);
      });
    }
  }
  return collector.make_lists(cells.x.size());
}

}  // namespace femtobarn::calo
