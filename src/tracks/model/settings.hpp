#pragma once

#include <concepts>
#include <cstdint>

#include "femtobarn/tracks/fit.hpp"
#include "tracks/model/loss_model.hpp"

namespace femtobarn::tracks {

/// The validated options that apply to every track of a call, as plain data.
struct Settings {
  Method method;
  bool has_strips, has_normals, has_beam_spot, has_unknown_directions;
  bool has_uniform_material;  ///< instead of thin layers
  bool has_residuals;         ///< which outlier rejection needs too
  bool has_default_material;
  bool has_energy_loss;
  bool has_track_constants;  ///< whether the mass or the reference point differs for each track
  bool has_momenta;          ///< whether they are given, so that tracks may be straight

  // Each of the following needs the general fit (see fit/general).
  bool has_field_map, has_passive_layers, has_straggling, has_drift_radii;
  bool has_end_states, has_hit_states, has_unbiased_residuals;

  int max_outliers;
  double outlier_chi2;
  double field, momentum, thickness;  ///< used if the batch has no such array
  double inverse_radiation_length;    ///< 1/mm
  double mass;
  double reference[3];
  double beam_position[3];
  double beam_variance[3];
  double beam_strip_length;  ///< 1 if the beam spot is a strip along z, and 0 if it is a point
  LossModel loss_model;

  /// Whether no track of the call can be fitted as a helix.
  [[nodiscard]] constexpr bool needs_general_fit() const {
    return has_field_map || has_passive_layers || has_straggling || has_drift_radii ||
           has_end_states || has_unbiased_residuals;
  }
};

/// Whether a track is fitted, but has too many hits for the default material.
constexpr bool needs_explicit_material(std::int64_t hit_count) {
  return hit_count > max_hits_with_default_material && hit_count <= max_hits;
}

/// The status with which the helix fit passes a track on to the general fit. No result has it.
inline constexpr auto deferred_status = static_cast<Status>(127);

/// The settings of the fast path: pixels in thin layers in a field, without a beam spot. Constants
/// hide the corresponding flags, so that the compiler removes the other cases.
template <bool HasEnergyLoss>
struct PixelSettings : Settings {
  static constexpr bool has_strips = false, has_beam_spot = false, has_uniform_material = false;
  static constexpr bool has_unknown_directions = false, has_track_constants = false;
  static constexpr bool has_momenta = false;
  static constexpr bool has_energy_loss = HasEnergyLoss;
};

/// Whether `settings` can be converted to PixelSettings.
constexpr bool are_pixel_settings(const Settings& settings) {
  return !settings.has_strips && !settings.has_beam_spot && !settings.has_uniform_material &&
         !settings.has_unknown_directions && !settings.has_track_constants && !settings.has_momenta;
}

/// Settings, or a specialisation in which some of these flags are compile-time constants.
template <class SettingsType>
concept FitSettings = std::derived_from<SettingsType, Settings> && requires(SettingsType settings) {
  { settings.has_strips } -> std::convertible_to<bool>;
  { settings.has_beam_spot } -> std::convertible_to<bool>;
  { settings.has_uniform_material } -> std::convertible_to<bool>;
  { settings.has_unknown_directions } -> std::convertible_to<bool>;
  { settings.has_track_constants } -> std::convertible_to<bool>;
  { settings.has_momenta } -> std::convertible_to<bool>;
  { settings.has_energy_loss } -> std::convertible_to<bool>;
};

}  // namespace femtobarn::tracks
