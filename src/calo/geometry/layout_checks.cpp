#include "calo/geometry/layout_checks.hpp"

#include <array>
#include <span>

#include "calo/geometry/interval.hpp"
#include "core/error_message.hpp"
#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

/// Returns the cells of each of the locator's grids.
std::vector<std::vector<u32>> group_cells_by_grid(const Cells& cells, std::size_t layer_count,
                                                  const Locator& locator) {
  std::vector<std::vector<u32>> groups(2 * layer_count);
  serial_loop(cells.x.size(), [&](u32 cell) {
    groups[&locator.get_grid(cells.layer[cell], cells.z[cell] < 0) - locator.grids].push_back(cell);
  });
  return groups;
}

/// Whether another cell of the layer lies in front of an x-y cell's centre, or behind it.
bool is_stacked(const Cells& cells, const Locator& locator, const Grid& grid, u32 cell) {
  const Box& box = locator.boxes[cell];
  bool is_covered = false;
  locator.for_each_cell_near(grid, {box.a, box.b, 0, 0}, [&](u32 other) {
    const Box& other_box = locator.boxes[other];
    is_covered |= std::abs(other_box.a - box.a) < other_box.half_a &&
                  std::abs(other_box.b - box.b) < other_box.half_b &&
                  cells.z[other] != cells.z[cell];
  });
  return is_covered;
}

bool are_most_cells_stacked(const Cells& cells, const Locator& locator, const Grid& grid,
                            std::span<const u32> members) {
  // A sample bounds the time for cells that crowd into one bin.
  const std::size_t sample_size = std::min<std::size_t>(members.size(), 101);
  std::size_t stacked_count = 0;
  for (std::size_t i = 0; i < sample_size; ++i) {
    InterruptScope::poll();
    const u32 cell = members[i * members.size() / sample_size];
    stacked_count += is_stacked(cells, locator, grid, cell) ? 1 : 0;
  }
  return 2 * stacked_count > sample_size;
}

/// One of a layer's two coordinates: eta or x, and phi or y.
struct Axis {
  const Grid& grid;
  const Box* boxes;
  bool is_first;

  [[nodiscard]] double compute_offset(u32 from, u32 to) const {
    return is_first ? boxes[to].a - boxes[from].a
                    : grid.compute_offset_b(boxes[from].b, boxes[to].b);
  }
  [[nodiscard]] double get_width(u32 cell) const {
    return 2.0 * (is_first ? boxes[cell].half_a : boxes[cell].half_b);
  }
  /// Returns the overlap of two cells, as a fraction of the narrower one's width.
  [[nodiscard]] double compute_overlap(u32 cell, u32 other) const {
    const double mean_width = (get_width(cell) + get_width(other)) / 2;
    return (mean_width - std::abs(compute_offset(cell, other))) /
           std::min(get_width(cell), get_width(other));
  }
  [[nodiscard]] const char* get_name() const {
    if (grid.is_planar) return is_first ? "x" : "y";
    return is_first ? "eta" : "phi";
  }
};

/// Whether the cells are expected to touch along `axis`. This is false for a single row, and for
/// two distant rows, such as one ring on each side of the detector.
bool expects_contacts(const Axis& axis, std::span<const u32> members) {
  Interval centres;
  for (const u32 cell : members) centres.include(axis.compute_offset(members[0], cell));
  return std::ranges::any_of(members, [&](u32 cell) {
    const double offset = axis.compute_offset(members[0], cell);
    const double width = axis.get_width(cell);
    const bool is_inner_row = offset > centres.lower + width && offset < centres.upper - width;
    return is_inner_row || (centres.length() > width && centres.length() < 3 * width);
  });
}

/// Counts the `members` that have no neighbour in their layer for which `predicate(cell, other)`
/// holds.
template <class Predicate>
std::size_t count_isolated_cells(const Neighbours& neighbours, std::span<const u32> members,
                                 const Predicate& predicate) {
  std::size_t count = 0;
  serial_loop(members.size(), [&](std::size_t k) {
    const u32 cell = members[k];
    for (i64 i = neighbours.offsets[cell]; i < neighbours.offsets[cell + 1]; ++i) {
      const bool is_in_layer = (neighbours.kinds[i] & kind::all_2d) != 0;
      if (is_in_layer && predicate(cell, neighbours.cells[i])) return;
    }
    ++count;
  });
  return count;
}

/// Rejects a layer in which most cells overlap a neighbour by over 35% of their width. Such cells
/// also count as touching those two pitches away. Cells that share a centre do not count.
void check_overlaps(const Neighbours& neighbours, std::span<const u32> members,
                    const std::array<Axis, 2>& axes, std::size_t layer) {
  std::string widths;
  std::size_t overlapping_count = 0;
  for (const Axis& axis : axes) {
    const auto is_overlapping = [&](u32 cell, u32 other) {
      return std::abs(axis.compute_offset(cell, other)) > axis.get_width(cell) / 4 &&
             axes[0].compute_overlap(cell, other) > 0.35 &&
             axes[1].compute_overlap(cell, other) > 0.35;
    };
    const std::size_t count =
        members.size() - count_isolated_cells(neighbours, members, is_overlapping);
    if (2 * count <= members.size()) continue;
    widths += format_message(widths.empty() ? "d" : " and d", axis.get_name());
    overlapping_count = std::max(overlapping_count, count);
  }
  if (widths.empty()) return;
  throw_error(overlapping_count, " of ", members.size(), " cells of layer ", layer,
              " overlap another cell of the layer by over 35% of their width; give ", widths,
              " as the distance from centre to centre, or give neighbours");
}

}  // namespace

void check_planes(const Cells& cells, std::size_t layer_count, const Locator& locator) {
  if (cells.dx.empty()) return;
  const auto groups = group_cells_by_grid(cells, layer_count, locator);
  for (std::size_t layer = 0; layer < layer_count; ++layer) {
    if (!locator.grids[2 * layer].is_planar) continue;
    std::array<Interval, 2> z_ranges;  // at positive and at negative z
    double max_width = 0;
    bool is_stack = false;
    for (std::size_t side = 0; side < 2; ++side) {
      const std::vector<u32>& members = groups[2 * layer + side];
      for (const u32 cell : members) {
        z_ranges[side].include(cells.z[cell]);
        max_width = std::max<double>({max_width, cells.dx[cell], cells.dy[cell]});
      }
      is_stack |= z_ranges[side].length() > 0 &&
                  are_most_cells_stacked(cells, locator, locator.grids[2 * layer + side], members);
    }
    // The two signs of z count as two end-caps, whose cells are never neighbours.
    const bool straddles_origin = z_ranges[0].lower - z_ranges[1].upper < 2 * max_width;
    if (!is_stack && !straddles_origin) continue;
    throw_error("the x-y cells (dx > 0) of layer ", layer,
                " are not in a plane on one side of z = 0: ", "their z runs from ",
                std::min(z_ranges[0].lower, z_ranges[1].lower), " to ",
                std::max(z_ranges[0].upper, z_ranges[1].upper),
                "; give barrel cells deta and dphi, and each plane a layer of its own");
  }
}

void check_contacts(const Cells& cells, std::size_t layer_count, const Locator& locator,
                    const Neighbours& neighbours) {
  const auto groups = group_cells_by_grid(cells, layer_count, locator);
  for (std::size_t index = 0; index < groups.size(); ++index) {
    const std::vector<u32>& members = groups[index];
    if (members.size() < 2) continue;
    const Grid& grid = locator.grids[index];
    const auto throw_isolated_error = [&](std::size_t isolated_count, const std::string& direction,
                                          const std::string& widths) {
      throw_error(isolated_count, " of ", members.size(), " cells of layer ", index / 2,
                  " touch no other cell of the layer", direction, "; give ", widths,
                  " as the full width from centre to centre, or give neighbours");
    };
    const std::size_t isolated_count =
        count_isolated_cells(neighbours, members, [](u32, u32) { return true; });
    if (2 * isolated_count > members.size()) {
      throw_isolated_error(isolated_count, "", grid.is_planar ? "dx and dy" : "deta and dphi");
    }
    const std::array axes{Axis{grid, locator.boxes, true}, Axis{grid, locator.boxes, false}};
    check_overlaps(neighbours, members, axes, index / 2);
    for (const Axis& axis : axes) {
      const std::size_t count = count_isolated_cells(neighbours, members, [&](u32 cell, u32 other) {
        return std::abs(axis.compute_offset(cell, other)) > axis.get_width(cell) / 4;
      });
      if (2 * count > members.size() && expects_contacts(axis, members)) {
        throw_isolated_error(count, format_message(" along ", axis.get_name()),
                             format_message('d', axis.get_name()));
      }
    }
  }
}

}  // namespace femtobarn::calo
