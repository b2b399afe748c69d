#pragma once

// Checks that the cells' sizes agree with their positions. Each throws ArgumentError.

#include "calo/geometry/locator.hpp"

namespace femtobarn::calo {

/// Rejects a layer of x-y cells that are not in a plane normal to the z axis. Modules that are
/// staggered in z, and planes with a small tilt, pass.
void check_planes(const Cells& cells, std::size_t layer_count, const Locator& locator);

/// Rejects a layer in which most cells touch no other cell, at all or along one of its coordinates,
/// or overlap another by over 35% of their width. `neighbours` is the result of build_neighbours.
void check_contacts(const Cells& cells, std::size_t layer_count, const Locator& locator,
                    const Neighbours& neighbours);

}  // namespace femtobarn::calo
