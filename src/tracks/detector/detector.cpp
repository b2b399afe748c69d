#include "femtobarn/tracks/detector.hpp"

#include <cmath>
#include <set>
#include <utility>

#include "core/error_message.hpp"

namespace femtobarn::tracks {
namespace {

void check_layer(const Layer& layer, std::int64_t id) {
  const bool is_disc = layer.kind == LayerKind::disc;
  const auto require = [&](bool condition, const auto&... message) {
    if (!condition) throw_error("layer ", id, " has ", message...);
  };
  const auto [lower, upper] = layer.extent;
  require(id >= 0, "a negative id, which marks a hit without a layer");
  require(std::isfinite(layer.position) && (is_disc || layer.position > 0), "the position ",
          layer.position, " mm; it must be finite, and positive for a cylinder");
  require(std::isfinite(upper - lower) && lower <= upper && (!is_disc || lower >= 0),
          is_disc ? "the r range (" : "the z range (", lower, ", ", upper,
          ") mm; its limits must be finite and ascending, and radii must not be negative");
  require(std::isfinite(layer.half_depth) && layer.half_depth >= 0 &&
              (is_disc || layer.half_depth < layer.position),
          "the half_depth ", layer.half_depth,
          " mm; it must be finite, not negative, and below a cylinder's radius");
  require(std::isfinite(layer.thickness) && layer.thickness >= 0, "the thickness ", layer.thickness,
          "; it must be a finite, non-negative number of radiation lengths");
}

}  // namespace

Detector::Detector(std::vector<Layer> layers, std::vector<PassiveLayer> passive_layers)
    : layers_(std::move(layers)), passive_layers_(std::move(passive_layers)) {
  if (layers_.empty() || layers_.size() > max_layer_count) {
    throw_error("the detector has ", layers_.size(), " layers; it must have 1 to ",
                max_layer_count);
  }
  std::set<std::int64_t> ids;
  for (Layer& layer : layers_) {
    const std::int64_t id = layer.id.value_or(std::ssize(ids));
    if (!ids.insert(id).second) throw_error("two layers of the detector have the id ", id);
    layer.id = id;
    check_layer(layer, id);
  }
  check_passive_layers(passive_layers_);
}

}  // namespace femtobarn::tracks
