#pragma once

// The field and the passive material of a general fit, as plain data for one device.

#include <type_traits>
#include <vector>

#include "tracks/model/settings.hpp"
#include "tracks/propagation/surfaces.hpp"

namespace femtobarn::tracks {

struct Environment {
  FieldView field;         ///< valid only if the settings have a field map
  double max_step_length;  ///< in mm, so that no step misses a feature of the map
  const PassiveSurface* surfaces;
  int surface_count;
};

/// An Environment, and its passive surfaces in host memory.
struct HostEnvironment {
  /// The field is that of `model` in the memory of `gpu`, and is valid while `model` exists.
  HostEnvironment(const FitModel& model, int gpu);
  HostEnvironment(const HostEnvironment&) = delete;
  HostEnvironment& operator=(const HostEnvironment&) = delete;
  ~HostEnvironment() = default;

  std::vector<PassiveSurface> surfaces;
  Environment environment{};
};

/// The settings of a general fit's single pass: pixels in thin layers in a field map, without
/// per-hit results. Constants hide the corresponding flags, as in PixelSettings.
struct SinglePassSettings : Settings {
  static constexpr bool has_strips = false, has_beam_spot = false, has_uniform_material = false;
  static constexpr bool has_drift_radii = false, has_straggling = false, has_field_map = true;
};

template <class SettingsType>
inline constexpr bool is_single_pass = std::is_same_v<SettingsType, SinglePassSettings>;

/// The settings of an iterated general fit without a tape. A GPU compiles it separately and without
/// calls, which need a much larger stack.
struct UntapedSettings : Settings {
  static constexpr bool has_drift_radii = false;
};

/// Whether a general fit stores a record for each hit.
constexpr bool needs_general_tape(const Settings& settings) {
  return settings.has_residuals || settings.has_end_states || settings.has_drift_radii;
}

/// Whether `settings` can be converted to SinglePassSettings.
constexpr bool allows_single_pass(const Settings& settings) {
  return settings.has_field_map && !settings.has_strips && !settings.has_beam_spot &&
         !settings.has_uniform_material && !settings.has_straggling &&
         !needs_general_tape(settings);
}

}  // namespace femtobarn::tracks
