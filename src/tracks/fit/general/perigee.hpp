#pragma once

// From the general fit's state at its first hit to the parameters at the perigee.

#include "tracks/fit/error_inflation.hpp"
#include "tracks/fit/general/navigator.hpp"

namespace femtobarn::tracks {

/// Sets the parameters and the covariance of `estimate` from `point`, which is a perigee, and from
/// its curvilinear covariance. The helix's "curvature" is q/pT.
template <class T>
FEMTOBARN_HOST_DEVICE void convert_to_perigee(
    Estimate<T>& estimate, const CurvilinearPoint<T>& point, const Vector3<T>& field,
    TrackCovariance<T> covariance, const Vector3<T>& reference_point, const Mask<T>& is_straight) {
  const FreeState<T>& state = point.state;
  const CurvilinearFrame<T>& frame = point.frame;
  const T sin_theta = clamp_below(frame.v.z, 1 / max_slope);
  const T secant = exact_reciprocal(sin_theta);
  const T cos_theta = state.direction.z;
  estimate.d0 = dot(state.position - reference_point, frame.u);
  estimate.helix = {state.position, frame.u.y, -frame.u.x, state.q_over_p * secant,
                    cos_theta * secant};

  // A deviation moves the perigee along the track, by path_per_v v + path_per_psi psi.
  Vector3<T> curvature = compute_curvature_vector(state, field);
  const T turn_u = dot(curvature, frame.u);
  const T turn_v = dot(curvature, frame.v);
  const T scale = exact_reciprocal(sin_theta + estimate.d0 * turn_u * secant);
  const T path_per_v = cos_theta * scale;
  const T path_per_psi = -estimate.d0 * secant * scale;
  const T zero = 0;
  const T secant2 = square(secant);
  transform_covariance<T>(
      covariance,
      {{{T(1), zero, zero, zero, zero},
        {zero, sin_theta + cos_theta * path_per_v, cos_theta * path_per_psi, zero, zero},
        {zero, secant * turn_u * path_per_v, secant * (1 + turn_u * path_per_psi), zero, zero},
        {zero, secant2 * turn_v * path_per_v, secant2 * turn_v * path_per_psi, secant2, zero},
        {zero, zero, zero, zero, T(1)}}});
  covariance.scale_variable(parameter::q_over_pt, secant);
  covariance.apply_shear(parameter::cot_theta, parameter::q_over_pt,
                         math::select(is_straight, zero, state.q_over_p * cos_theta));
  estimate.covariance = covariance;
}

/// The flags of a Navigator that has gone to the perigee.
template <class T>
struct PerigeeFlags {
  Mask<T> is_outside, is_lost;
};

/// Extrapolates `fitted`, which is before the first hit's material or at the beam spot.
///
/// The perigee of a track that runs along z, straight or through a dipole, may be far from the
/// reference point. Such a track crosses material up to its closest approach in space, and
/// continues from there in the field of that point.
template <class T, FitSettings SettingsType>
FEMTOBARN_STAGE PerigeeFlags<T> extrapolate_to_perigee(
    Estimate<T>& estimate, const FittedPoint<T>& fitted, const SettingsType& settings,
    const Environment& environment, Particle<T> particle, const Vector3<T>& reference_point,
    const Vector3<T>& first_hit, const Mask<T>& is_dipole_like) {
  const T sin2_theta = 1 - square(fitted.state.direction.z);
  const auto is_along_z =
      (is_dipole_like && sin2_theta < 0.0625) || (particle.is_straight && sin2_theta < 1e-4);
  if (settings.has_uniform_material || settings.has_passive_layers) {
    particle.q_over_p_variance = MomentumUncertainty<T>(particle.mass, fitted.state.q_over_p,
                                                        fitted.covariance(state::k, state::k))
                                     .q_over_p_variance;
  }
  if (settings.has_uniform_material) {
    Vector3<T> offset = fitted.state.position - reference_point;
    const T transverse2 = square(offset.x) + square(offset.y);
    particle.medium_length += math::sqrt(math::select(
        is_along_z, dot(offset, offset), transverse2 * reciprocal(sin2_theta + 1e-16)));
  }
  Navigator<T, SettingsType> navigator(settings, environment, particle, fitted, -1);
  CurvilinearCovariance<T> quantity{fitted.covariance};
  Leg<T> leg{false, math::select(is_along_z, T(1), T(0)), Mask<T>(true), !settings.has_beam_spot};
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < 2; ++i) {
    if (!math::any(leg.is_active)) break;
    navigator.advance(
        quantity, leg, [&](const CurvilinearPoint<T>&) { return reference_point; },
        [&](const PassiveSurface& surface) -> Mask<T> {
          return is_attached_to_hit(surface, first_hit);
        });
    leg = {false, T(0), is_along_z, false, false};
  }
  convert_to_perigee<T>(estimate, navigator, navigator.field, quantity.covariance, reference_point,
                        particle.is_straight);
  return {navigator.is_outside, navigator.is_lost};
}

}  // namespace femtobarn::tracks
