#include "calo/geometry/locator.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "calo/geometry/layout_checks.hpp"
#include "core/error_message.hpp"
#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

using std::numbers::pi;

bool is_planar_cell(const Cells& cells, std::size_t cell) {
  return !cells.dx.empty() && cells.dx[cell] > 0;
}

Box get_cell_box(const Cells& cells, std::size_t i) {
  Box box{};
  if (is_planar_cell(cells, i)) {
    box = {cells.x[i], cells.y[i], cells.dx[i] / 2, cells.dy[i] / 2};
  } else if (!cells.deta.empty()) {
    box = {cells.eta[i], cells.phi[i], cells.deta[i] / 2, cells.dphi[i] / 2};
  }
  if (!(box.half_a > 0 && box.half_b > 0)) {
    throw_error("cell ", i,
                " has no size, which neighbours from sizes, locating cells and center_lambda ",
                "need; give positive deta and dphi, or dx and dy");
  }
  return box;
}

double compute_median(std::vector<float> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Sets the bin size to the median cell size, or larger if most bins would then be empty.
void size_grid(Grid& grid, const std::vector<u32>& members, const std::vector<Box>& boxes,
               const Cells& cells) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  double max_a = -infinity;
  double max_b = -infinity;
  grid.min_a = grid.min_b = infinity;
  std::vector<float> widths_a;
  std::vector<float> widths_b;
  serial_loop(members.size(), [&](std::size_t i) {
    const u32 cell = members[i];
    const Box& box = boxes[cell];
    grid.min_a = std::min(grid.min_a, double{box.a} - box.half_a);
    grid.min_b = std::min(grid.min_b, double{box.b} - box.half_b);
    max_a = std::max(max_a, double{box.a} + box.half_a);
    max_b = std::max(max_b, double{box.b} + box.half_b);
    grid.z += cells.z[cell] / static_cast<double>(members.size());
    widths_a.push_back(2 * box.half_a);
    widths_b.push_back(2 * box.half_b);
  });
  if (!grid.is_planar) {
    grid.min_b = -pi;
    max_b = pi;
  }
  const double length_a = std::max(max_a - grid.min_a, 1e-9);
  const double length_b = std::max(max_b - grid.min_b, 1e-9);
  double bin_count_a = std::ceil(length_a / compute_median(widths_a));
  double bin_count_b = std::ceil(length_b / compute_median(widths_b));
  while (bin_count_a * bin_count_b > 4.0 * static_cast<double>(members.size())) {
    bin_count_a = std::ceil(bin_count_a / 2);
    bin_count_b = std::ceil(bin_count_b / 2);
  }
  grid.bin_count_a = static_cast<int>(bin_count_a);
  grid.bin_count_b = static_cast<int>(bin_count_b);
  grid.bins_per_a = bin_count_a / length_a;
  grid.bins_per_b = bin_count_b / length_b;
}

std::vector<u32> list_front_layers(const std::vector<Layer>& layers) {
  std::vector<u32> front_layers;
  for (u32 i = 0; i < layers.size(); ++i) {
    if (layers[i].front_rank > 0) front_layers.push_back(i);
  }
  std::ranges::sort(front_layers, {},
                    [&](u32 i) { return std::pair<int, u32>(layers[i].front_rank, i); });
  return front_layers;
}

std::vector<float> compute_front_faces(const Cells& cells, const std::vector<Layer>& layers) {
  std::vector<float> front_faces;
  const bool has_thickness = std::ranges::none_of(layers, [&](const Layer& layer) {
    return layer.front_rank > 0 && (layer.barrel ? cells.dr : cells.dz).empty();
  });
  for (std::size_t i = 0; has_thickness && i < cells.x.size(); ++i) {
    const Layer& layer = layers[cells.layer[i]];
    front_faces.push_back(layer.front_rank <= 0 ? 0
                          : layer.barrel ? std::hypot(cells.x[i], cells.y[i]) - cells.dr[i] / 2
                                         : std::abs(cells.z[i]) - cells.dz[i] / 2);
  }
  return front_faces;
}

}  // namespace

LocatorData::LocatorData(const Cells& cells, const std::vector<Layer>& layers)
    : grids(2 * layers.size()),
      front_layers(list_front_layers(layers)),
      front_faces(compute_front_faces(cells, layers)) {
  std::vector<std::vector<u32>> members(grids.size());
  boxes.reserve(cells.x.size());
  serial_loop(cells.x.size(), [&](u32 cell) {
    boxes.push_back(get_cell_box(cells, cell));
    const std::size_t first_grid = 2 * std::size_t{cells.layer[cell]};
    const bool is_planar = is_planar_cell(cells, cell);
    if (members[first_grid].empty() && members[first_grid + 1].empty()) {
      grids[first_grid].is_planar = grids[first_grid + 1].is_planar = is_planar;
    } else if (is_planar != grids[first_grid].is_planar) {
      throw_error("layer ", first_grid / 2,
                  " mixes x-y cells (dx > 0) with eta-phi cells, at cell ", cell,
                  "; give each kind a layer of its own");
    }
    members[first_grid + (is_planar && cells.z[cell] < 0 ? 1 : 0)].push_back(cell);
  });

  u32 bin_count = 0;
  for (std::size_t i = 0; i < grids.size(); ++i) {
    if (!members[i].empty()) size_grid(grids[i], members[i], boxes, cells);
    grids[i].first_bin = bin_count;
    bin_count += grids[i].bin_count_a * grids[i].bin_count_b;
  }

  const auto for_each_bin_entry = [&](const auto& body) {
    for (std::size_t i = 0; i < grids.size(); ++i) {
      serial_loop(members[i].size(), [&](std::size_t k) {
        const u32 cell = members[i][k];
        grids[i].for_each_bin(boxes[cell], [&](u32 bin) { body(bin, cell); });
      });
    }
  };
  bin_offsets.resize(std::size_t{bin_count} + 2);
  std::size_t entry_count = 0;
  for_each_bin_entry([&](u32 bin, u32 cell) {
    ++bin_offsets[bin + 2];
    if (++entry_count > 64 * boxes.size()) {
      throw_error("cell ", cell,
                  " and other cells of its layer overlap many times over; check the ",
                  "unit of their sizes");
    }
  });
  std::partial_sum(bin_offsets.begin(), bin_offsets.end(), bin_offsets.begin());
  bin_cells.resize(entry_count);
  for_each_bin_entry([&](u32 bin, u32 cell) { bin_cells[bin_offsets[bin + 1]++] = cell; });
  check_planes(cells, layers.size(), view());
}

}  // namespace femtobarn::calo
