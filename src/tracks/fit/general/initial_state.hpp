#pragma once

// The start of the general fit's first pass: the pre-fit's helix, about the track's mean field.

#include "tracks/fit/general/navigator.hpp"
#include "tracks/fit/prefit.hpp"

namespace femtobarn::tracks {

template <class T>
struct InitialState {
  FreeState<T> state;      ///< at the last hit
  T path_length;           ///< in mm
  Mask<T> is_monotonic;    ///< see Prefit
  Mask<T> is_dipole_like;  ///< whether the mean field is more transverse than along z
  /// Whether the field varies by less than 9% of its part across the track. Otherwise, q/p may be
  /// biased by several percent.
  Mask<T> has_uniform_field;
};

/// The hits from the last to the first, in coordinates whose z is along `axis`.
template <class T, HitPositions<T> Track>
struct ReversedHits {
  const Track& track;
  int hit_count;
  CurvilinearFrame<T> frame;
  Vector3<T> axis;

  FEMTOBARN_HOST_DEVICE Vector3<T> position(int hit_index) const {
    Vector3<T> point = track.position(hit_count - 1 - hit_index);
    return {dot(point, frame.u), dot(point, frame.v), dot(point, axis)};
  }
};

template <class T>
struct MeanField {
  /// The field that gives the track's sagitta: its mean with a weight that rises linearly from
  /// either end.
  Vector3<T> value;
  Mask<T> is_uniform;  ///< see InitialState
};

/// Uses Gauss's rule of two points.
template <class T, HitPositions<T> Track>
FEMTOBARN_HOST_DEVICE MeanField<T> estimate_mean_field(const Track& track, const FieldView& field) {
  Vector3<T> first = track.position(0);
  Vector3<T> last = track.position(track.hit_count - 1);
  Vector3<T> central = track.position(track.hit_count / 2);
  // The central hit's offset from the chord bends the path through the sample points.
  Vector3<T> chord = last - first;
  const T fraction = dot(central - first, chord) * reciprocal(dot(chord, chord) + 1e-30);
  Vector3<T> middle = central + (0.5 - fraction) * chord;
  Vector3<T> sum{T(0), T(0), T(0)};
  Vector3<T> difference = sum;
  FEMTOBARN_NO_UNROLL
  for (int side = -1; side <= 1; side += 2) {
    Vector3<T> value = look_up_field(field, middle + T(0.204 * side) * chord).value;
    sum = sum + value;
    difference = value - difference;
  }
  Vector3<T> across = cross(sum, chord);
  return {T(0.5) * sum,
          512 * dot(difference, difference) * dot(chord, chord) <= dot(across, across)};
}

/// `given_q_over_p` is that of the lanes in which the particle is straight.
template <class T, HitPositions<T> Track, FitSettings SettingsType>
FEMTOBARN_STAGE InitialState<T> estimate_initial_state(const Track& track,
                                                       const SettingsType& settings,
                                                       const Environment& environment,
                                                       const Particle<T>& particle,
                                                       const T& given_q_over_p) {
  Vector3<T> field{T(0), T(0), particle.field};
  Vector3<T> axis{T(0), T(0), T(1)};
  Mask<T> has_uniform_field(true);
  if (settings.has_field_map) {
    MeanField<T> mean = estimate_mean_field<T>(track, environment.field);
    field = mean.value;
    has_uniform_field = mean.is_uniform;
    // Where the field vanishes, any axis that is unlikely to be along a track will do.
    axis = field + Vector3<T>{T(3e-7), T(5e-7), T(1e-7)};
    axis = reciprocal_sqrt(dot(axis, axis)) * axis;
  }
  const ReversedHits<T, Track> hits{track, track.hit_count, make_curvilinear_frame(axis), axis};
  Prefit<T> prefit = prefit_helix<T>(hits, particle.is_straight);
  const Helix<T>& helix = prefit.helix;
  const T sin_theta = reciprocal_sqrt(1 + square(helix.slope));
  Vector3<T> direction = -sin_theta * (helix.cos_phi * hits.frame.u + helix.sin_phi * hits.frame.v +
                                       helix.slope * axis);

  // If the samples miss the field, the fit starts from a straight track.
  const T strength = dot(field, axis);
  const T q_over_p = (1 / gev_per_tesla_mm) * helix.curvature * sin_theta * strength *
                     reciprocal(square(strength) + (settings.has_field_map ? 1e-4 : 1e-60));
  return {{track.position(track.hit_count - 1), direction,
           math::select(particle.is_straight, given_q_over_p, q_over_p)},
          prefit.compute_path_length(),
          prefit.is_monotonic,
          square(axis.z) < 0.5,
          has_uniform_field};
}

}  // namespace femtobarn::tracks
