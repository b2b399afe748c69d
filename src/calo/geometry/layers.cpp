#include "calo/geometry/layers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "calo/geometry/interval.hpp"
#include "core/error_message.hpp"
#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

/// The ranges that the centres of one layer's cells cover.
struct LayerExtent {
  Interval radius, abs_z;
  std::array<Interval, 2> eta;  ///< of the cells at positive and at negative z
  bool has_xy_cells = false;

  [[nodiscard]] bool has_cells() const { return !radius.is_empty(); }

  /// Whether a shower can pass through both layers. This is false for a barrel and a distant
  /// end-cap, and for opposite end-caps.
  [[nodiscard]] bool is_aligned_with(const LayerExtent& other) const {
    const auto overlaps_on_side = [&](std::size_t side) {
      if (eta[side].is_empty() || other.eta[side].is_empty()) return false;
      return (has_xy_cells && other.has_xy_cells) || eta[side].intersects(other.eta[side]);
    };
    return overlaps_on_side(0) || overlaps_on_side(1);
  }

  /// A single ring of eta-phi cells counts as a barrel.
  [[nodiscard]] bool is_barrel() const {
    constexpr double radius_tolerance = 0.01;
    if (!has_cells()) return true;
    return !has_xy_cells && radius.length() <= abs_z.length() + radius_tolerance * radius.upper;
  }
};

std::vector<LayerExtent> measure_layers(const Cells& cells, std::size_t layer_count) {
  std::vector<LayerExtent> extents(layer_count);
  serial_loop(cells.x.size(), [&](std::size_t cell) {
    LayerExtent& extent = extents[cells.layer[cell]];
    const double x = cells.x[cell];
    const double y = cells.y[cell];
    extent.radius.include(std::sqrt(x * x + y * y));
    extent.abs_z.include(std::abs(cells.z[cell]));
    // Slightly less than half the width, so that layers which only touch do not overlap.
    const double margin = cells.deta.empty() ? 0 : 0.45 * cells.deta[cell];
    Interval& eta = extent.eta[cells.z[cell] < 0 ? 1 : 0];
    eta.include(cells.eta[cell] - margin);
    eta.include(cells.eta[cell] + margin);
    extent.has_xy_cells |= !cells.dx.empty() && cells.dx[cell] > 0;
  });
  return extents;
}

/// Returns the first layer at or after `first` that has cells, or the layer count if there is none.
int find_populated_layer(const std::vector<LayerExtent>& extents, int first) {
  const auto match =
      std::ranges::find_if(extents.begin() + first, extents.end(), &LayerExtent::has_cells);
  return static_cast<int>(match - extents.begin());
}

void resolve_next_sampling(Layer& layer, int index, const std::vector<LayerExtent>& extents) {
  if (std::erase(layer.next_sampling, Layer::next_populated) == 0) return;
  if (!layer.next_sampling.empty()) return;
  const auto add_link = [&](int next) {
    if (next < std::ssize(extents) && std::ranges::count(layer.next_subdetector, next) == 0 &&
        std::ranges::count(layer.next_calorimeter, next) == 0) {
      layer.next_sampling.push_back(next);
    }
  };
  const int next = find_populated_layer(extents, index + 1);
  add_link(next);
  // Barrel and end-cap layers may be numbered alternately.
  const auto aligned = std::find_if(extents.begin() + next, extents.end(), [&](const auto& other) {
    return extents[index].is_aligned_with(other);
  });
  if (aligned != extents.begin() + next) add_link(static_cast<int>(aligned - extents.begin()));
}

void check_layer(const Layer& layer, int index, int layer_count) {
  if (layer.primary && layer.secondary) {
    throw_error("layer ", index, " is both primary and secondary; choose one");
  }
  for (const auto* next :
       {&layer.next_sampling, &layer.next_subdetector, &layer.next_calorimeter}) {
    for (const int other : *next) {
      if (other == index || other < 0 || other >= layer_count) {
        throw_error("layer ", index, " is followed by layer ", other,
                    "; give a different layer, from 0 to ", layer_count - 1);
      }
    }
  }
}

/// Returns `targets`, with each layer that has no cells replaced by the samplings behind it.
std::set<int> skip_empty_layers(std::vector<int> targets, const std::vector<Layer>& layers,
                                const std::vector<bool>& is_populated) {
  std::set<int> visited;
  std::set<int> populated;
  while (!targets.empty()) {
    const int target = targets.back();
    targets.pop_back();
    if (!visited.insert(target).second) continue;
    if (is_populated[target]) {
      populated.insert(target);
    } else {
      const std::vector<int>& next_layers = layers[target].next_sampling;
      targets.insert(targets.end(), next_layers.begin(), next_layers.end());
    }
  }
  return populated;
}

}  // namespace

std::vector<LayerPair> list_linked_layers(const Cells& cells, const std::vector<Layer>& layers) {
  std::vector<bool> is_populated(layers.size());
  for (const std::uint16_t layer : cells.layer) is_populated[layer] = true;
  std::vector<LayerPair> pairs;
  for (std::uint32_t layer = 0; layer < layers.size(); ++layer) {
    const auto add_pairs = [&](const std::vector<int>& targets, std::uint16_t forward_kind,
                               std::uint16_t reverse_kind) {
      for (const int target : skip_empty_layers(targets, layers, is_populated)) {
        if (std::cmp_equal(target, layer)) continue;
        pairs.push_back({layer, static_cast<std::uint32_t>(target), forward_kind, reverse_kind});
      }
    };
    add_pairs(layers[layer].next_sampling, kind::next_sampling, kind::previous_sampling);
    add_pairs(layers[layer].next_subdetector, kind::next_subdetector, kind::previous_subdetector);
    add_pairs(layers[layer].next_calorimeter, kind::next_calorimeter, kind::previous_calorimeter);
  }
  return pairs;
}

std::vector<Layer> resolve_layers(std::vector<Layer> layers, const Cells& cells) {
  const std::size_t max_layer = *std::ranges::max_element(cells.layer);
  if (layers.empty()) layers.resize(max_layer + 1);
  const auto layer_count = static_cast<int>(layers.size());
  if (layers.size() > max_layers) {
    throw_error("the geometry has ", layers.size(), " layers; the limit is ", max_layers);
  }
  if (max_layer >= layers.size()) {
    throw_error("a cell is in layer ", max_layer, ", but layers describes only 0 to ",
                layer_count - 1);
  }
  const std::vector<LayerExtent> extents = measure_layers(cells, layers.size());
  const bool has_front =
      std::ranges::any_of(layers, [](const Layer& layer) { return layer.front_rank > 0; });
  const int default_front = has_front ? -1 : find_populated_layer(extents, 0);
  for (int index = 0; index < layer_count; ++index) {
    Layer& layer = layers[index];
    if (layer.name == Layer::numbered_name) layer.name = format_message("layer", index);
    layer.primary.set_if_unset(!layer.secondary);
    layer.barrel.set_if_unset(extents[index].is_barrel());
    layer.front_rank.set_if_unset(index == default_front ? 1 : 0);
    resolve_next_sampling(layer, index, extents);
    check_layer(layer, index, layer_count);
  }
  return layers;
}

bool are_atlas_layers(const std::vector<Layer>& layers) {
  return std::ranges::equal(layers, atlas_layers(), {}, &Layer::name, &Layer::name);
}

}  // namespace femtobarn::calo
