#pragma once

// The geometry of a helix, in forms that stay finite for a straight track (Karimaki, NIM A 305
// (1991) 187). Arc lengths are transverse. "Longitudinal" is along the transverse direction of
// flight, and "lateral" is to its left, as seen from +z.

#include <numbers>

#include "tracks/model/arithmetic.hpp"

namespace femtobarn::tracks {

/// A helix, given by its state at one point, the anchor.
template <class T>
struct Helix {
  Vector3<T> anchor;
  T cos_phi, sin_phi;  ///< of the direction of flight at the anchor
  T curvature;         ///< d phi / d s: positive for an anticlockwise turn
  T slope;             ///< d z / d s = cot theta
};

template <class T>
FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, Helix<T>& target,
                                        const Helix<T>& value) {
  assign_where(mask, target.anchor.x, value.anchor.x);
  assign_where(mask, target.anchor.y, value.anchor.y);
  assign_where(mask, target.anchor.z, value.anchor.z);
  assign_where(mask, target.cos_phi, value.cos_phi);
  assign_where(mask, target.sin_phi, value.sin_phi);
  assign_where(mask, target.curvature, value.curvature);
  assign_where(mask, target.slope, value.slope);
}

/// The closest transverse approach of a helix to a point.
template <class T>
struct ClosestApproach {
  T longitudinal, lateral;  ///< the point's coordinates in the frame of the anchor
  T sine_length;            ///< sin(angle turned since the anchor) / curvature
  T cos_angle;              ///< of that angle
  T offset;                 ///< the point's lateral distance from the helix
  T radius_ratio;           ///< the helix's radius over the point's distance from its axis

  FEMTOBARN_HOST_DEVICE static ClosestApproach at_anchor() {
    return {T(0), T(0), T(0), T(1), T(0), T(1)};
  }
};

template <class T>
FEMTOBARN_HOST_DEVICE ClosestApproach<T> find_closest_approach(const Helix<T>& helix,
                                                               const Vector3<T>& point) {
  const T x = point.x - helix.anchor.x;
  const T y = point.y - helix.anchor.y;
  const T longitudinal = x * helix.cos_phi + y * helix.sin_phi;
  const T lateral = y * helix.cos_phi - x * helix.sin_phi;
  const T sin = helix.curvature * longitudinal;
  const T cos = 1 - helix.curvature * lateral;
  const T norm2 = sin * sin + cos * cos;
  const T ratio = reciprocal_sqrt(norm2);
  const T offset = (lateral * (1 + cos) - sin * longitudinal) * reciprocal(1 + norm2 * ratio);
  return {longitudinal, lateral, longitudinal * ratio, cos * ratio, offset, ratio};
}

/// A transverse unit vector.
template <class T>
struct Direction {
  T x, y;

  FEMTOBARN_HOST_DEVICE T project_longitudinal(const Vector3<T>& v) const {
    return v.x * x + v.y * y;
  }
  FEMTOBARN_HOST_DEVICE T project_lateral(const Vector3<T>& v) const { return v.y * x - v.x * y; }
};

template <class T>
FEMTOBARN_HOST_DEVICE Direction<T> compute_direction(const Helix<T>& helix,
                                                     const ClosestApproach<T>& approach) {
  const T sin_angle = helix.curvature * approach.sine_length;
  return {helix.cos_phi * approach.cos_angle - helix.sin_phi * sin_angle,
          helix.sin_phi * approach.cos_angle + helix.cos_phi * sin_angle};
}

/// A segment of a helix, over which the direction turns by an angle a.
template <class T>
struct Step {
  T length;          ///< a / curvature
  T sine_length;     ///< sin(a) / curvature
  T tangent_length;  ///< tan(a / 2) / curvature

  FEMTOBARN_HOST_DEVICE Step operator-() const { return {-length, -sine_length, -tangent_length}; }
};

template <class T>
FEMTOBARN_HOST_DEVICE Step<T> select_step(const Mask<T>& mask, const Step<T>& if_true,
                                          const Step<T>& if_false) {
  return {math::select(mask, if_true.length, if_false.length),
          math::select(mask, if_true.sine_length, if_false.sine_length),
          math::select(mask, if_true.tangent_length, if_false.tangent_length)};
}

template <class T>
struct Arc {
  Step<T> step;
  T cos_angle;
  Mask<T> is_wide;  ///< whether the angle's magnitude exceeds 0.355

  /// Returns the step over either half of the arc.
  FEMTOBARN_HOST_DEVICE Step<T> compute_half_step(const T& curvature) const {
    const T cos2 = clamp_below(0.5 + 0.5 * cos_angle, 1e-30);
    const T secant = reciprocal_sqrt(cos2);
    T half_cos = cos2 * secant;
    T sine = 0.5 * step.sine_length * secant;
    if (math::any(is_wide)) {
      const auto exceeds_half_turn = math::abs(step.length * curvature) > std::numbers::pi;
      half_cos = math::select(exceeds_half_turn, -half_cos, half_cos);
      const T sine2 = (1 - cos2) * reciprocal(square(curvature));
      sine =
          math::select(is_wide, math::copysign(sine2 * reciprocal_sqrt(sine2), step.length), sine);
    }
    return {0.5 * step.length, sine, sine * reciprocal(1 + half_cos)};
  }
};

/// The largest angle by which an arc leads backwards; beyond it, a full turn is added. The first
/// limit applies between two hits, and the second to a point that may lie on either side.
inline constexpr double max_backward_hit_angle = std::numbers::pi / 4;
inline constexpr double max_backward_point_angle = std::numbers::pi;

/// Returns the arc whose Step::sine_length is `sine`, and whose angle has the cosine `cos`.
template <class T>
FEMTOBARN_HOST_DEVICE Arc<T> make_arc(const T& sine, const T& cos, const T& curvature,
                                      double max_backward_angle) {
  const T tangent = sine * reciprocal(1 + cos);

  // The series of 2 atan(x) / x, accurate to 1e-11 for |x| <= 0.18.
  const T y = square(curvature * tangent);
  const T tail = ((0x1.3b13bp-3 * y - 0x1.745d1p-3) * y + 0x1.c71c7p-3) * y - 0x1.24925p-2;
  T length = tangent * (((tail * y + 2. / 5) * y - 2. / 3) * y + 2);
  const auto is_wide = cos < 0.9375;
  if (math::any(is_wide)) [[unlikely]] {
    T angle = math::atan2(sine * math::abs(curvature), cos);
    angle = math::select(angle < -max_backward_angle, angle + 2 * std::numbers::pi, angle);
    length = math::select(is_wide, angle * reciprocal(math::abs(curvature)), length);
  }
  return {{length, sine, tangent}, cos, is_wide};
}

template <class T>
FEMTOBARN_HOST_DEVICE Arc<T> compute_arc(const ClosestApproach<T>& start,
                                         const ClosestApproach<T>& end, const T& curvature,
                                         double max_backward_angle) {
  const T sine = end.sine_length * start.cos_angle - end.cos_angle * start.sine_length;
  const T cos =
      end.cos_angle * start.cos_angle + square(curvature) * end.sine_length * start.sine_length;
  return make_arc(sine, cos, curvature, max_backward_angle);
}

/// Returns the arc length from the anchor to `approach`, plus the number of full turns that brings
/// it nearest to `expected_length`.
template <class T>
FEMTOBARN_HOST_DEVICE T unwrap_arc_length(const ClosestApproach<T>& approach, const T& curvature,
                                          const T& expected_length) {
  const T length =
      make_arc(approach.sine_length, approach.cos_angle, curvature, max_backward_point_angle)
          .step.length;
  const T turns_per_mm = clamp_below(math::abs(curvature), 1e-30) * (0.5 * std::numbers::inv_pi);
  return length +
         math::floor((expected_length - length) * turns_per_mm + 0.5) * reciprocal(turns_per_mm);
}

/// A helix that is anchored at its closest transverse approach to the reference point.
template <class T>
struct Perigee {
  Helix<T> helix;
  T d0;
  T radius_ratio;  ///< see ClosestApproach
  Arc<T> arc;      ///< from the perigee to the original anchor
};

template <class T>
FEMTOBARN_HOST_DEVICE Perigee<T> find_perigee(const Helix<T>& helix, const Vector3<T>& point) {
  ClosestApproach<T> approach = find_closest_approach(helix, point);
  Direction<T> direction = compute_direction(helix, approach);
  Arc<T> arc = make_arc(T(-approach.sine_length), approach.cos_angle, helix.curvature,
                        max_backward_point_angle);
  const T d0 = -approach.offset;
  Vector3<T> anchor{point.x - d0 * direction.y, point.y + d0 * direction.x,
                    helix.anchor.z - helix.slope * arc.step.length};
  return {{anchor, direction.x, direction.y, helix.curvature, helix.slope},
          d0,
          approach.radius_ratio,
          arc};
}

}  // namespace femtobarn::tracks
