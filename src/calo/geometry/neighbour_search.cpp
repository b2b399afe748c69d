// Builds neighbour lists from the cells' positions and sizes.

#include <algorithm>
#include <numeric>
#include <utility>

#include "calo/geometry/layers.hpp"
#include "calo/geometry/layout_checks.hpp"
#include "calo/geometry/locator.hpp"
#include "core/error_message.hpp"
#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

/// Edges that are closer than this fraction of the narrower cell's width coincide. Real layers are
/// displaced against each other by up to a fifth of a cell.
constexpr float edge_tolerance = 0.3F;

/// Bounds the search time if positions or sizes are in a wrong unit.
constexpr u64 max_steps_on_average = 4096;

enum class Contact : std::uint8_t { apart, touching, overlapping };

Contact classify_contact(double distance, float half_width, float other_half_width) {
  const double gap = std::abs(distance) - (half_width + other_half_width);
  const double allowed_gap = 2 * edge_tolerance * std::min(half_width, other_half_width);
  return gap > allowed_gap    ? Contact::apart
         : gap < -allowed_gap ? Contact::overlapping
                              : Contact::touching;
}

struct LayerLink {
  u32 layer;
  std::uint16_t kind;
  bool crosses_zero_z = false;  ///< between two planes of one stack, on opposite sides of z = 0
};

using LayerLinks = std::vector<std::vector<LayerLink>>;

bool has_cells(const Grid& grid) { return grid.bin_count_a != 0; }

/// Returns the grid of a layer of x-y cells that are all on one side of z = 0; otherwise null.
const Grid* find_single_plane(const Locator& locator, u32 layer) {
  const Grid& positive = locator.get_grid(layer, false);
  const Grid& negative = locator.get_grid(layer, true);
  if (!positive.is_planar || has_cells(positive) == has_cells(negative)) return nullptr;
  return has_cells(positive) ? &positive : &negative;
}

/// Planes on opposite sides of z = 0 are either two end-caps, or part of a stack around the origin,
/// as in a test beam. In a stack, their distance is similar to that of the other planes, or a few
/// cell widths.
void mark_links_across_zero_z(LayerLinks& links, const Locator& locator) {
  const auto for_each_plane_link = [&](const auto& body) {
    for (u32 layer = 0; layer < links.size(); ++layer) {
      for (LayerLink& link : links[layer]) {
        const Grid* const source_plane = find_single_plane(locator, layer);
        const Grid* const target_plane = find_single_plane(locator, link.layer);
        if (source_plane == nullptr || target_plane == nullptr) continue;
        const double cell_width = 1 / std::min(source_plane->bins_per_a, target_plane->bins_per_a);
        body(link, (source_plane->z < 0) != (target_plane->z < 0),
             std::abs(target_plane->z - source_plane->z), cell_width);
      }
    }
  };
  std::vector<double> spacings;
  for_each_plane_link([&](LayerLink&, bool is_opposite, double distance, double) {
    if (!is_opposite) spacings.push_back(distance);
  });
  std::ranges::sort(spacings);
  const double median_spacing = spacings.empty() ? 0 : spacings[spacings.size() / 2];
  for_each_plane_link([&](LayerLink& link, bool is_opposite, double distance, double cell_width) {
    link.crosses_zero_z = is_opposite && distance <= std::max(3 * median_spacing, 5 * cell_width);
  });
}

LayerLinks find_layer_links(const Cells& cells, const std::vector<Layer>& layers,
                            const Locator& locator) {
  LayerLinks links(layers.size());
  for (const LayerPair& pair : list_linked_layers(cells, layers)) {
    links[pair.front].push_back({pair.back, pair.forward_kind});
    links[pair.back].push_back({pair.front, pair.reverse_kind});
  }
  mark_links_across_zero_z(links, locator);
  return links;
}

class NeighbourFinder {
 public:
  NeighbourFinder(const Cells& cells, const std::vector<Layer>& layers, const Locator& locator)
      : cells_(cells), locator_(locator), links_(find_layer_links(cells, layers, locator)) {}

  /// Appends the neighbours of `cell` to `entries`, as sorted values of `neighbour << 16 | kind`.
  /// Returns the number of search steps.
  u64 find_neighbours(u32 cell, std::vector<u64>& entries) const {
    const auto first_entry = static_cast<std::ptrdiff_t>(entries.size());
    const auto add_neighbour = [&](u32 neighbour, std::uint16_t kind) {
      if (kind != 0 && neighbour != cell) entries.push_back(u64{neighbour} << 16 | kind);
    };
    const Grid& cell_grid = get_cell_grid(cell, cells_.layer[cell]);
    Box search_box = locator_.boxes[cell];
    search_box.half_a *= 1 + 2.1F * edge_tolerance;
    search_box.half_b *= 1 + 2.1F * edge_tolerance;
    u64 step_count = locator_.for_each_cell_near(cell_grid, search_box, [&](u32 neighbour) {
      add_neighbour(neighbour, get_in_layer_kind(cell_grid, cell, neighbour));
    });

    for (const LayerLink& link : links_[cells_.layer[cell]]) {
      const Grid& grid = locator_.get_grid(link.layer, (cells_.z[cell] < 0) != link.crosses_zero_z);
      const Box box = cell_grid.is_planar == grid.is_planar ? locator_.boxes[cell]
                      : cell_grid.is_planar                 ? compute_angular_box(cell)
                                                            : project_onto_plane(cell, grid);
      step_count += locator_.for_each_cell_near(grid, box, [&](u32 neighbour) {
        if (do_cells_overlap(cell_grid, cell, grid, neighbour)) add_neighbour(neighbour, link.kind);
      });
    }
    std::sort(entries.begin() + first_entry, entries.end());
    entries.erase(std::unique(entries.begin() + first_entry, entries.end()), entries.end());
    return step_count;
  }

 private:
  [[nodiscard]] const Grid& get_cell_grid(u32 cell, u32 layer) const {
    return locator_.get_grid(layer, cells_.z[cell] < 0);
  }

  [[nodiscard]] std::uint16_t get_in_layer_kind(const Grid& grid, u32 cell, u32 neighbour) const {
    const Box& cell_box = locator_.boxes[cell];
    const Box& box = locator_.boxes[neighbour];
    const Contact a = classify_contact(box.a - cell_box.a, cell_box.half_a, box.half_a);
    if (a == Contact::apart) return 0;
    const double offset_b = grid.compute_offset_b(cell_box.b, box.b);
    const Contact b = classify_contact(offset_b, cell_box.half_b, box.half_b);
    if (b == Contact::apart) return 0;
    if (grid.is_planar || a == b) return kind::corner_2d;
    if (b == Contact::touching) return offset_b > 0 ? kind::next_phi : kind::previous_phi;
    return box.a > cell_box.a ? kind::next_eta : kind::previous_eta;
  }

  /// Two x-y cells are compared in x and y; any other pair is compared in eta and phi.
  [[nodiscard]] bool do_cells_overlap(const Grid& cell_grid, u32 cell, const Grid& grid,
                                      u32 neighbour) const {
    const Box cell_box =
        cell_grid.is_planar && !grid.is_planar ? compute_angular_box(cell) : locator_.boxes[cell];
    const Box other_box = grid.is_planar && !cell_grid.is_planar ? compute_angular_box(neighbour)
                                                                 : locator_.boxes[neighbour];
    return classify_contact(other_box.a - cell_box.a, cell_box.half_a, other_box.half_a) ==
               Contact::overlapping &&
           classify_contact(
               (cell_grid.is_planar ? grid : cell_grid).compute_offset_b(cell_box.b, other_box.b),
               cell_box.half_b, other_box.half_b) == Contact::overlapping;
  }

  /// Returns the eta-phi box that has the same area as an x-y cell.
  [[nodiscard]] Box compute_angular_box(u32 cell) const {
    const Box& box = locator_.boxes[cell];
    const float half_width = std::sqrt(box.half_a * box.half_b);
    const float angle = half_width / std::max(std::hypot(box.a, box.b), half_width);
    return {cells_.eta[cell], cells_.phi[cell], angle * std::abs(std::tanh(cells_.eta[cell])),
            angle};
  }

  /// Returns an x-y box around the projection of an eta-phi cell onto `plane`, with a margin.
  [[nodiscard]] Box project_onto_plane(u32 cell, const Grid& plane) const {
    const Box& box = locator_.boxes[cell];
    const auto compute_radius = [&](double eta) {
      return std::abs(plane.z) / std::sinh(std::max(eta, 0.01));
    };
    const double radius = compute_radius(std::abs(box.a));
    const double outer_radius = compute_radius(std::abs(box.a) - box.half_a);
    const auto half_width = static_cast<float>(outer_radius - radius + outer_radius * box.half_b +
                                               2 / std::min(plane.bins_per_a, plane.bins_per_b));
    return {static_cast<float>(radius * std::cos(box.b)),
            static_cast<float>(radius * std::sin(box.b)), half_width, half_width};
  }

  const Cells& cells_;
  Locator locator_;
  LayerLinks links_;
};

}  // namespace

Neighbours build_neighbours(const Cells& cells, const std::vector<Layer>& layers,
                            const Locator& locator) {
  const NeighbourFinder finder(cells, layers, locator);
  const std::size_t cell_count = cells.x.size();
  constexpr std::size_t chunk_size = 8192;
  std::vector<std::vector<u64>> entries(count_chunks(cell_count, chunk_size));
  Neighbours result;
  result.offsets.resize(cell_count + 1);
  parallel_for(entries.size(), [&](std::size_t task, int) {
    u64 step_count = 0;
    for (std::size_t cell = task * chunk_size; cell < std::min(cell_count, (task + 1) * chunk_size);
         ++cell) {
      const std::size_t previous_size = entries[task].size();
      step_count += finder.find_neighbours(static_cast<u32>(cell), entries[task]);
      result.offsets[cell + 1] = static_cast<i64>(entries[task].size() - previous_size);
      if (entries[task].size() > chunk_size * max_neighbours_on_average) {
        throw_error("the cells near cell ", cell, " have more than ", max_neighbours_on_average,
                    " neighbours each; check the unit of their sizes");
      }
      if (step_count > chunk_size * max_steps_on_average) {
        throw_error("the cells near cell ", cell,
                    " are concentrated in a very small part of their layer or the next; ",
                    "check the positions and sizes, or give the neighbours");
      }
    }
  });
  std::partial_sum(result.offsets.begin(), result.offsets.end(), result.offsets.begin());
  result.cells.reserve(result.offsets.back());
  result.kinds.reserve(result.offsets.back());
  for (std::vector<u64>& chunk_entries : entries) {
    InterruptScope::poll();
    for (const u64 entry : std::exchange(chunk_entries, {})) {
      result.cells.push_back(static_cast<std::int32_t>(entry >> 16));
      result.kinds.push_back(static_cast<std::uint16_t>(entry));
    }
  }
  check_contacts(cells, layers.size(), locator, result);
  return result;
}

}  // namespace femtobarn::calo
