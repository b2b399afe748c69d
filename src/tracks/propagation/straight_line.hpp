#pragma once

// Axial tracks: straight tracks that run close to the z axis.
//
// The fits locate each hit along the track by its transverse position, and update the direction by
// phi and cot theta. Both operations are singular along z, where a hit's error or a scattering
// angle is as large as the track's transverse extent. The linear model of transport.hpp is still
// exact there, so axial tracks are relinearised with both operations done in three dimensions.

#include "tracks/propagation/helix.hpp"

namespace femtobarn::tracks {

/// The largest |cot theta| of a straight track. A track exactly along z is reported with this
/// value, which turns it by 1e-8 rad and keeps its variances within the range of float32.
inline constexpr double max_slope = 1e8;

/// Whether a track with 1 + cot^2 theta = `secant2` is straight and within 0.25 rad of the z axis.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_axial(const Mask<T>& is_straight, const T& secant2) {
  return is_straight && secant2 > 16;
}

/// Returns `chord` or, if its |cot theta| exceeds max_slope, a vector in the x-z plane with that
/// slope.
template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> limit_slope(const Vector3<T>& chord) {
  const T min_length = math::abs(chord.z) * (1 / max_slope);
  const auto is_parallel = square(chord.x) + square(chord.y) < square(min_length);
  return {math::select(is_parallel, min_length, chord.x), math::select(is_parallel, T(0), chord.y),
          chord.z};
}

/// Returns the line through `point` along the unit vector `direction` and `slope`, displaced by the
/// components of the offsets (u, v) and the angles (psi, tau) that are perpendicular to it. If the
/// slope would exceed max_slope, phi is kept, so that it cannot depend on rounding errors.
template <class T>
FEMTOBARN_HOST_DEVICE Helix<T> displace_line(const Vector3<T>& point, const Direction<T>& direction,
                                             const T& slope, const T& u, const T& v, const T& psi,
                                             const T& tau) {
  const T cos2 = exact_reciprocal(1 + square(slope));
  const T shift = -v * slope * cos2;
  Vector3<T> offset{shift * direction.x - u * direction.y, shift * direction.y + u * direction.x,
                    v * cos2};
  const T z = slope + tau * cos2;
  T longitudinal = 1 - tau * slope * cos2;
  const T min_length = math::abs(z) * (1 / max_slope);
  const auto is_parallel = square(longitudinal) + square(psi) < square(min_length);
  longitudinal = math::select(is_parallel, min_length, longitudinal);
  const T lateral = math::select(is_parallel, T(0), psi);
  const T scale = reciprocal_sqrt(square(longitudinal) + square(lateral));
  return {point + offset, (longitudinal * direction.x - lateral * direction.y) * scale,
          (longitudinal * direction.y + lateral * direction.x) * scale, T(0), z * scale};
}

}  // namespace femtobarn::tracks
