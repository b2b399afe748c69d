#pragma once

#include <vector>

#include "femtobarn/calo/geometry.hpp"

namespace femtobarn::calo {

/// Validates `layers`, and infers each unset field from `cells`.
/// An empty `layers` stands for a default Layer for each index up to the highest in `cells`.
std::vector<Layer> resolve_layers(std::vector<Layer> layers, const Cells& cells);

/// Whether `layers` have the names of atlas_layers(), in that order.
bool are_atlas_layers(const std::vector<Layer>& layers);

/// Two layers whose facing cells are neighbours.
struct LayerPair {
  std::uint32_t front, back;
  std::uint16_t forward_kind;  ///< of the links from `front` to `back`
  std::uint16_t reverse_kind;
};

/// Returns the pairs that the resolved `layers` name. A layer without cells forwards a link to its
/// own Layer::next_sampling.
std::vector<LayerPair> list_linked_layers(const Cells& cells, const std::vector<Layer>& layers);

}  // namespace femtobarn::calo
