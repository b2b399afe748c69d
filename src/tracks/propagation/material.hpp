#pragma once

// Interactions of a particle of unit charge with material. Throughout, `secant2` is
// 1 + cot^2 theta: the square of the path length in space over the transverse arc length.

#include <numbers>

#include "tracks/model/hit.hpp"
#include "tracks/propagation/helix.hpp"

namespace femtobarn::tracks {

/// Returns 1 / beta^2 for `mass` in GeV and `inverse_momentum2` = 1 / p^2 in 1/GeV^2.
template <class T, class Mass>
FEMTOBARN_HOST_DEVICE T compute_inverse_beta2(const Mass& mass, const T& inverse_momentum2) {
  return 1 + (mass * mass) * inverse_momentum2;
}

/// Returns (13.6 MeV / (p sin theta))^2: the factor of compute_highland_variance that is constant
/// along a track.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_highland_scale(const T& secant2, const T& inverse_momentum2) {
  constexpr double highland_energy = 0.0136;  // GeV
  return broadcast<T>(highland_energy * highland_energy) * secant2 * inverse_momentum2;
}

/// Returns the variance of the azimuth from multiple scattering in `x` radiation lengths. This is
/// (theta_0 / sin theta)^2, with Highland's formula as the Review of Particle Physics gives it:
/// theta_0 = 13.6 MeV / (beta p) sqrt(x) (1 + 0.038 ln(x / beta^2)).
template <class T>
FEMTOBARN_HOST_DEVICE T compute_highland_variance(const T& highland_scale, const T& inverse_beta2,
                                                  const T& x) {
  const T scaled_x = x * inverse_beta2;
  return highland_scale * scaled_x *
         square(1 + broadcast<T>(0.038 * std::numbers::ln2) * approximate_log2(scaled_x));
}

/// Returns theta_0^2, the variance of each projected angle, for a layer in which q/p changes from
/// `before` to `after`. The geometric means of p and beta are exact for a constant loss of p beta.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_scattering_variance(const T& mass, const T& before, const T& after,
                                                    const T& radiation_lengths) {
  const T inverse_momentum2 = before * after;
  return compute_highland_variance(compute_highland_scale(T(1), inverse_momentum2),
                                   compute_inverse_beta2(mass, inverse_momentum2),
                                   radiation_lengths);
}

/// Returns the radiation lengths along an arc through a uniform medium, or 0 for a negative
/// `arc_length`. Lengths are in mm.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_radiation_lengths(const T& arc_length, const T& secant2,
                                                  double inverse_radiation_length) {
  const T secant = positive_sqrt(secant2);
  return math::select(arc_length > 0, arc_length, T(0)) * secant * inverse_radiation_length;
}

/// The squared cosine of the angle between a track and a layer's normal, as a fraction.
template <class T>
struct Incidence {
  T numerator, denominator;
};

template <class T>
FEMTOBARN_HOST_DEVICE Incidence<T> compute_incidence(const Vector3<T>& normal,
                                                     const Direction<T>& direction, const T& slope,
                                                     const T& secant2) {
  constexpr double epsilon = 0x1p-100;  // a normal of length 0 means normal incidence
  return {square(direction.project_longitudinal(normal) + slope * normal.z) + epsilon,
          dot(normal, normal) * secant2 + epsilon};
}

/// Returns the incidence on the sensor of a hit whose total covariance has `invariants`, and the
/// determinant `projected_determinant` in (u, v).
///
/// The adjugate of a covariance of rank 2 is a multiple of n n^T, where n is its null vector and
/// the sensor's normal. For the track's direction d, d^T adjugate d is `projected_determinant`, so
/// n itself is not needed. This also holds approximately for the eigenvector of a covariance of
/// rank 3 whose eigenvalue is clearly the smallest. Any other covariance defines no sensor. Its
/// layer is then a cylinder about z, or a plane across z for |eta| > 2.8, which no barrel covers.
template <class T, TrackInput<T> Track>
FEMTOBARN_HOST_DEVICE Incidence<T> infer_incidence(const Track& track, int hit_index,
                                                   const Direction<T>& direction, const T& slope,
                                                   const T& secant2,
                                                   const Invariants<T>& invariants,
                                                   const T& projected_determinant) {
  Incidence<T> result{projected_determinant,
                      clamp_below(invariants.minor_sum * secant2, projected_determinant)};
  // The smallest eigenvalue may change the squared cosine by less than 3/8, and so the scattering
  // angle by about 10%. With two equal smallest eigenvalues, that ratio is at least 1/2.
  const auto is_planar = invariants.determinant * invariants.trace * secant2 <
                         0.375 * projected_determinant * invariants.minor_sum;
  if (!math::all(is_planar)) {
    Vector3<T> position = track.position(hit_index);
    const auto is_forward = secant2 > 68 * (secant2 - square(slope));
    Incidence<T> assumed = compute_incidence<T>(
        {math::select(is_forward, T(0), position.x), math::select(is_forward, T(0), position.y),
         math::select(is_forward, T(1), T(0))},
        direction, slope, secant2);
    assign_where(!is_planar, result.numerator, assumed.numerator);
    assign_where(!is_planar, result.denominator, assumed.denominator);
  }
  return result;
}

/// Returns the path length in a layer over its thickness, limited to 50 for a grazing track.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_path_correction(const Incidence<T>& incidence) {
  const T numerator = clamp_below(incidence.numerator, 0x1.ap-12F * incidence.denominator);
  return incidence.denominator * reciprocal_sqrt(incidence.denominator * numerator);
}

}  // namespace femtobarn::tracks
