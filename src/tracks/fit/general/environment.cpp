#include "tracks/fit/general/environment.hpp"

#include <algorithm>

namespace femtobarn::tracks {

HostEnvironment::HostEnvironment(const FitModel& model, int gpu) {
  if (!model.passive.empty()) surfaces = make_passive_surfaces(model.passive, model.energy_loss);
  environment.surfaces = surfaces.data();
  environment.surface_count = static_cast<int>(surfaces.size());
  environment.max_step_length = 1e30;
  if (!model.field_map) return;
  environment.field = get_field_view(*model.field_map, gpu);
  if (model.field_map->kind() == FieldKind::uniform) return;

  // A step samples the field at its ends and its midpoint, and is halved where they disagree. This
  // limit leaves at most four cells, or 1/24 of the map, between two samples.
  double extent = 0;
  for (const std::vector<double>& axis : model.field_map->axes()) {
    extent = std::max(extent, axis.back() - axis.front());
  }
  environment.max_step_length = std::max(8 * environment.field.min_spacing, extent / 12);
}

}  // namespace femtobarn::tracks
