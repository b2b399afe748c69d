#include "calo/geometry/link_table.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/error_message.hpp"
#include "core/loops.hpp"
#include "core/offsets.hpp"

namespace femtobarn::calo {
namespace {

constexpr std::uint16_t outward_kinds = kind::next_sampling | kind::next_calorimeter;
constexpr std::uint16_t inward_kinds = kind::previous_sampling | kind::previous_calorimeter;
constexpr std::uint16_t all_kinds = kind::super_3d | kind::corner_3d;
constexpr std::size_t max_links = std::numeric_limits<std::uint16_t>::max();
constexpr std::size_t max_links_in_layer = 64;  // the bits of CellState::cross_layer_links()

void check_neighbour_lists(std::size_t cell_count, const Neighbours& neighbours) {
  if (neighbours.offsets.size() != cell_count + 1) {
    throw_error("the neighbour offsets have ", neighbours.offsets.size(),
                " entries; give n_cells + 1 = ", cell_count + 1);
  }
  check_geometry_size(cell_count, neighbours.cells.size());
  check_offsets("neighbour_offsets", neighbours.offsets, neighbours.cells.size(), "neighbours");
  serial_loop(cell_count, [&](std::size_t cell) {
    for (i64 i = neighbours.offsets[cell]; i < neighbours.offsets[cell + 1]; ++i) {
      const std::int32_t target = neighbours.cells[i];
      if (static_cast<std::size_t>(target) >= cell_count || std::cmp_equal(target, cell)) {
        throw_error("cell ", cell, " lists the neighbour ", target,
                    "; give another cell, from 0 to ", cell_count - 1);
      }
    }
  });
}

void check_kinds(const Neighbours& neighbours) {
  if (neighbours.kinds.size() != neighbours.cells.size()) {
    throw_error("there are ", neighbours.cells.size(), " neighbours but ", neighbours.kinds.size(),
                " kinds; give one kind for each neighbour");
  }
  serial_loop(neighbours.offsets.size() - 1, [&](std::size_t cell) {
    for (i64 i = neighbours.offsets[cell]; i < neighbours.offsets[cell + 1]; ++i) {
      if (const std::uint16_t kind = neighbours.kinds[i]; kind == 0 || kind > all_kinds) {
        throw_error("cell ", cell, " lists a neighbour of kind ", kind,
                    "; set some of bits 0 to 11");
      }
    }
  });
}

/// The kinds of the link to `cell` and of the reverse link; 0 for a link that does not exist.
struct LinkPair {
  u32 cell;
  std::uint16_t forward_kinds, reverse_kinds;

  [[nodiscard]] bool is_in_layer() const {
    return ((forward_kinds | reverse_kinds) & kind::all_2d) != 0;
  }
};

u32 get_neighbourhood_bits(std::uint16_t kinds) {
  return ((kinds & kind::all_2d) != 0 ? link_bits::all_2d : 0) |
         ((kinds & kind::all_3d) != 0 ? link_bits::all_3d : 0) |
         ((kinds & kind::super_3d) != 0 ? link_bits::super_3d : 0);
}

u32 encode_link(const LinkPair& pair) {
  return pair.cell | get_neighbourhood_bits(pair.forward_kinds) |
         ((pair.forward_kinds & kind::next_sampling) != 0 ? link_bits::next_sampling : 0) |
         ((pair.reverse_kinds & outward_kinds) != 0 ? link_bits::from_inside : 0) |
         ((pair.reverse_kinds & inward_kinds) != 0 ? link_bits::from_outside : 0) |
         ((pair.reverse_kinds & kind::all_2d) != 0 ? link_bits::from_2d : 0);
}

/// The neighbour lists with every link reversed. Each list is sorted by cell index.
struct ReversedLists {
  explicit ReversedLists(const Neighbours& lists)
      : offsets(lists.offsets.size() + 1), cells(lists.cells.size()), kinds(cells.size()) {
    serial_loop(cells.size(), [&](std::size_t i) { ++offsets[lists.cells[i] + 2]; });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    serial_loop(lists.offsets.size() - 1, [&](std::size_t cell) {
      for (i64 i = lists.offsets[cell]; i < lists.offsets[cell + 1]; ++i) {
        const u32 index = offsets[lists.cells[i] + 1]++;
        cells[index] = static_cast<u32>(cell);
        kinds[index] = lists.kinds[i];
      }
    });
  }

  std::vector<u32> offsets;
  Array<u32> cells;
  Array<std::uint16_t> kinds;
};

/// Fills `row` with one LinkPair for each neighbour of `cell` in either direction, sorted by index.
/// `forward_pairs` is reusable scratch memory.
void merge_links(const Neighbours& lists, const ReversedLists& reversed, std::size_t cell,
                 std::vector<LinkPair>& forward_pairs, std::vector<LinkPair>& row) {
  forward_pairs.clear();
  for (i64 i = lists.offsets[cell]; i < lists.offsets[cell + 1]; ++i) {
    forward_pairs.push_back({static_cast<u32>(lists.cells[i]), lists.kinds[i], 0});
  }
  if (!std::ranges::is_sorted(forward_pairs, {}, &LinkPair::cell))
    std::ranges::sort(forward_pairs, {}, &LinkPair::cell);
  row.clear();
  const auto add_pair = [&](const LinkPair& pair) {
    if (row.empty() || row.back().cell != pair.cell) {
      row.push_back(pair);
    } else {
      row.back().forward_kinds |= pair.forward_kinds;
      row.back().reverse_kinds |= pair.reverse_kinds;
    }
  };
  auto next = forward_pairs.begin();
  for (u32 i = reversed.offsets[cell]; i < reversed.offsets[cell + 1]; ++i) {
    for (; next != forward_pairs.end() && next->cell <= reversed.cells[i]; ++next) add_pair(*next);
    add_pair({reversed.cells[i], 0, reversed.kinds[i]});
  }
  std::for_each(next, forward_pairs.end(), add_pair);
}

}  // namespace

void check_geometry_size(std::size_t cell_count, std::size_t neighbour_count) {
  if (cell_count == 0 || cell_count > max_cells) {
    throw_error("the geometry has ", cell_count, " cells; give 1 to ", max_cells);
  }
  const std::size_t max_neighbour_count = std::min<std::size_t>(
      std::max(max_neighbours_on_average * cell_count, std::size_t{1} << 22), INT32_MAX);
  if (neighbour_count > max_neighbour_count) {
    throw_error("there are ", neighbour_count, " neighbours; the limit for ", cell_count,
                " cells is ", max_neighbour_count);
  }
}

Neighbours infer_kinds(const Cells& cells, Neighbours neighbours) {
  check_neighbour_lists(cells.x.size(), neighbours);
  neighbours.kinds.resize(neighbours.cells.size());
  serial_loop(cells.x.size(), [&](std::size_t cell) {
    for (i64 i = neighbours.offsets[cell]; i < neighbours.offsets[cell + 1]; ++i) {
      const int layer_difference = cells.layer[neighbours.cells[i]] - cells.layer[cell];
      neighbours.kinds[i] = layer_difference == 0  ? kind::corner_2d
                            : layer_difference > 0 ? kind::next_sampling
                                                   : kind::previous_sampling;
    }
  });
  return neighbours;
}

LinkTable::LinkTable(const Cells& cells, const std::vector<Layer>& layers,
                     const Neighbours& neighbours)
    : nodes(cells.x.size() + 1),
      links(2 * neighbours.cells.size()),
      kinds(links.size()),
      inner_layers(layers.size()),
      outer_layers(layers.size()) {
  const std::size_t cell_count = cells.x.size();
  check_neighbour_lists(cell_count, neighbours);
  check_kinds(neighbours);
  const ReversedLists reversed(neighbours);
  std::vector<LinkPair> forward_pairs;
  std::vector<LinkPair> row;
  u32 link_count = 0;
  serial_loop(cell_count, [&](std::size_t cell) {
    merge_links(neighbours, reversed, cell, forward_pairs, row);
    const auto in_layer_count =
        static_cast<std::size_t>(std::ranges::count_if(row, &LinkPair::is_in_layer));
    if (row.size() > max_links || in_layer_count > max_links_in_layer) {
      throw_error("cell ", cell, " has ", row.size(), " neighbours, ", in_layer_count,
                  " of them in its layer; the limits are ", max_links_in_layer,
                  " within its layer and ", max_links, " in all");
    }
    const u32 layer = cells.layer[cell];
    nodes[cell] = {
        .first_link = link_count,
        .saturating_link_count = std::min(static_cast<u32>(row.size()), CellNode::saturated_count),
        .is_irregular = false,
        .is_forward = std::abs(cells.eta[cell]) > layers[layer].restricted_beyond_eta,
        .in_layer_count = static_cast<u32>(in_layer_count),
        .layer = layer};
    std::size_t cursors[2] = {link_count + in_layer_count, link_count};
    for (const LinkPair& pair : row) {
      const u32 link = encode_link(pair);
      const std::size_t index = cursors[pair.is_in_layer() ? 1 : 0]++;
      links[index] = link;
      kinds[index] = pair.forward_kinds;
      is_symmetric = is_symmetric && get_neighbourhood_bits(pair.forward_kinds) ==
                                         get_neighbourhood_bits(pair.reverse_kinds);
      has_mixed_links =
          has_mixed_links ||
          (pair.is_in_layer() && (pair.reverse_kinds & (inward_kinds | outward_kinds)) != 0);
      const u32 target_layer = cells.layer[pair.cell];
      const bool has_forward_2d_link = (link & link_bits::all_2d) != 0;
      const bool is_cross_layer = target_layer != layer;
      if (pair.is_in_layer() && (is_cross_layer || !has_forward_2d_link))
        nodes[cell].is_irregular = true;
      cross_linked_layers.insert_if(has_forward_2d_link && is_cross_layer, target_layer);
      inner_layers[layer].insert_if((link & link_bits::from_inside) != 0, target_layer);
      outer_layers[layer].insert_if((link & link_bits::from_outside) != 0, target_layer);
    }
    link_count += static_cast<u32>(row.size());
  });
  nodes[cell_count] = {link_count, 0, 0, 0, 0, 0};
  links.reset(link_count);
  kinds.reset(link_count);
}

}  // namespace femtobarn::calo
