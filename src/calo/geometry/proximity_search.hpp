#pragma once

// Neighbour lists for cells of any shape and orientation, from the positions of their centres.

#include <vector>

#include "femtobarn/calo/geometry.hpp"

namespace femtobarn::calo {

/// Links each pair of cells that are at most the larger of their Cells::distance apart.
Neighbours find_neighbours_by_distance(const Cells& cells);

/// Links the adjacent cells of each layer, and the facing cells of linked layers.
Neighbours find_neighbours_by_position(const Cells& cells, const std::vector<Layer>& layers);

}  // namespace femtobarn::calo
