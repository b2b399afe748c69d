#pragma once

#include <vector>

#include "calo/geometry/tables.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::calo {

/// The neighbour lists, validated and in the form that the algorithms read.
struct LinkTable {
  LinkTable(const Cells& cells, const std::vector<Layer>& layers, const Neighbours& neighbours);

  Array<CellNode> nodes;  ///< one for each cell, and one that holds the end of the links
  Array<u32> links;
  Array<std::uint16_t> kinds;
  bool has_mixed_links = false;  ///< see GeometryTables::has_mixed_links
  bool is_symmetric = true;      ///< in each Neighbourhood, every link has a reverse link

  /// The layers that are the target of an in-layer link from another layer.
  LayerSet cross_linked_layers{};

  /// For each layer, the target layers of its `from_inside` or `from_outside` links.
  std::vector<LayerSet> inner_layers, outer_layers;
};

/// Returns `neighbours` with the kinds that follow from the layers; see Neighbours::kinds.
Neighbours infer_kinds(const Cells& cells, Neighbours neighbours);

}  // namespace femtobarn::calo
