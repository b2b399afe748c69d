#pragma once

// What the entry points of vertexing share: their tracks on the chosen device, and validation.

#include <vector>

#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/offsets.hpp"
#include "tracks/extrapolation/staging.hpp"
#include "tracks/vertexing/track_columns.hpp"

namespace femtobarn::tracks {

/// Throws unless `tracks` are independent and have covariances, and waits for `stream` if the
/// tracks are on a GPU.
template <class Real>
void prepare_vertexing_call(const Tracks<Real>& tracks, [[maybe_unused]] Stream stream) {
  if (tracks.covariance.size() != covariance_size * tracks.size()) {
    throw_error("a pre-fit has no covariance, which vertices need; use `method='broken_line'`");
  }
  if (tracks.model.beam_spot) {
    throw_error(
        "the tracks were fitted with a beam_spot, which correlates them; fit them without, "
        "and give it to find_vertices");
  }
  if constexpr (cuda::is_built) {
    if (!tracks.status.on_host() && stream.handle != nullptr)
      cuda::synchronize(tracks.status.gpu(), stream);
  }
}

/// Returns the columns of `tracks` in the memory of `stager`'s device, `gpu`. `field_map` must
/// outlive them, and so must `view`, which receives its description.
template <class Real>
TrackColumns stage_track_columns(const Tracks<Real>& tracks,
                                 const std::optional<FieldMap>& field_map, bool needs_first_states,
                                 InputStager& stager, int gpu, FieldView& view) {
  const FitModel& model = tracks.model;
  if (field_map) view = get_field_view(field_map.value(), gpu);
  return {stager.stage(tracks.status),
          stager.stage(tracks.d0),
          stager.stage(tracks.z0),
          stager.stage(tracks.phi),
          stager.stage(tracks.cot_theta),
          stager.stage(tracks.q_over_pt),
          stager.stage(tracks.covariance),
          needs_first_states ? stager.stage(tracks.first_state) : nullptr,
          needs_first_states ? stager.stage(tracks.first_covariance) : nullptr,
          stager.stage(tracks.field),
          stager.stage(tracks.mass),
          stager.stage(tracks.reference),
          model.field,
          model.mass,
          {model.reference[0], model.reference[1], model.reference[2]},
          field_map ? stager.stage(View<const FieldView>(&view, 1)) : nullptr};
}

/// Returns a validated host copy of `offsets`, which divide `total` `items` into lists.
inline std::vector<std::int64_t> copy_checked_offsets(std::string_view name,
                                                      View<const std::int64_t> offsets,
                                                      std::size_t total, std::string_view items) {
  std::vector<std::int64_t> result = to_vector(offsets);
  check_offsets(name, result, total, items);
  return result;
}

}  // namespace femtobarn::tracks
