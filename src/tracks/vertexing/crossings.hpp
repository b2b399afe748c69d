#pragma once

// The points at which two tracks may meet: the start values of a vertex fit, and a fast test of
// whether it can succeed. Seen along the field, tracks are circles, which cross twice or miss.

#include "tracks/vertexing/daughter.hpp"

namespace femtobarn::tracks {

/// A track as a helix about the last of VertexContext::axes, in their coordinates.
struct SeedHelix {
  Helix<double> helix;
  double secant;  ///< the path length in space over the arc length
  /// A bound on the error across the track at the path length s is the sum of errors[i] |s|^i.
  double errors[3];
  /// The range of the arc length from the anchor in which a decay may lie, in mm.
  double min_arc = -HUGE_VAL, max_arc = HUGE_VAL;

  FEMTOBARN_HOST_DEVICE static SeedHelix from_daughter(const VertexContext& context,
                                                       const Daughter& daughter) {
    const auto project = [&](const Vector3<double>& vector) { return context.project(vector); };
    const Vector3<double> t = project(daughter.state.direction);
    const bool is_along_axis = square(t.x) + square(t.y) < 1e-20;
    const double tx = is_along_axis ? 1e-10 : t.x;
    const double secant = reciprocal_sqrt(square(tx) + square(t.y));
    const Vector3<double> turn = project(daughter.compute_curvature());
    const double curvature = (tx * turn.y - t.y * turn.x) * secant * square(secant);
    const auto& c = daughter.covariance;
    const auto get_error = [&](double variance) { return math::sqrt(math::max(variance, 0.0)); };
    // Material and a field map change the curvature by an unknown few per cent.
    const double curvature_error =
        gev_per_tesla_mm * get_error(dot(daughter.field, daughter.field) * c(state::k, state::k)) +
        (context.environment == nullptr ? 0 : 0.02 * daughter.compute_rate());
    const bool has_material =
        context.environment != nullptr && context.tracks.first_state.is_present();
    return {{project(daughter.state.position), tx * secant, t.y * secant,
             math::abs(curvature) < 1e-14 ? 1e-14 : curvature, t.z * secant},
            secant,
            {get_error(c(state::u, state::u) + c(state::v, state::v)),
             (has_material ? 1.5 : 1) *
                 get_error(c(state::psi, state::psi) + c(state::tau, state::tau)),
             0.5 * curvature_error}};
  }

  /// Limits a decay to the part of the track from its closest approach to `beam_spot` (x, y and z)
  /// to its first hit.
  ///
  /// Without a state at that hit, the errors bound its distance: the offset to the left is best
  /// known at no less than half of it. The errors of another fitter may lack that correlation.
  FEMTOBARN_HOST_DEVICE void limit_to_decay_region(const VertexContext& context,
                                                   const Daughter& daughter,
                                                   const double* beam_spot) {
    constexpr double min_external_range = 300;  // mm
    const Vector3<double> beam = context.project({beam_spot[0], beam_spot[1], beam_spot[2]});
    min_arc = -find_perigee(helix, beam).arc.step.length;
    const TrackCovariance<double>& c = daughter.covariance;
    const double waist = -c(state::u, state::psi) / (c(state::psi, state::psi) * secant);
    if (context.tracks.first_state.is_present()) {
      max_arc = 0;
    } else if (waist >= 0 && waist * math::abs(helix.curvature) < 0.5) {
      max_arc = math::max(2.5 * waist + 20, context.is_external ? min_external_range : 0);
    }
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double bound_error(double arc_length) const {
    const double path = math::abs(arc_length) * secant;
    return errors[0] + path * (errors[1] + path * errors[2]);
  }
};

/// Circles that cross at a larger sine locate their crossing within max_arc_tolerance.
inline constexpr double min_crossing_sine = 0.05;
inline constexpr double max_arc_tolerance = 30;  // mm

/// Whether the arc lengths of a crossing are beyond the decay region by more than `tolerance`. One
/// daughter may be emitted towards the beam, and then starts before its closest approach.
FEMTOBARN_HOST_DEVICE bool is_outside_decay_region(const SeedHelix& first, const SeedHelix& second,
                                                   const double (&arcs)[2], double tolerance) {
  return math::max(arcs[0] - first.max_arc, arcs[1] - second.max_arc) > tolerance ||
         math::max(arcs[0] - first.min_arc, arcs[1] - second.min_arc) < -tolerance;
}

struct CrossingPoint {
  Vector3<double> position;  ///< in the coordinates of SeedHelix
  double min_pull;           ///< a lower estimate of the square root of the vertex fit's chi2
  double cos_opening;        ///< of the angle between the tracks
  bool is_outside_region;    ///< clearly; see SeedHelix::limit_to_decay_region
};

/// The crossings of two circles, as w = 2 tan(a / 2) / curvature for the angle a along the first.
/// That variable makes the equation quadratic, and stays finite for straight tracks.
struct CircleCrossings {
  int count;  ///< 1 if the circles miss; the point is then their closest approach
  double w[2];
  double sine;  ///< of the angle between the circles

  FEMTOBARN_HOST_DEVICE CircleCrossings(const Helix<double>& first, const Helix<double>& second) {
    // The second circle is f(x) = curvature |x - anchor|^2 / 2 - normal . (x - anchor) = 0.
    const double dx = first.anchor.x - second.anchor.x;
    const double dy = first.anchor.y - second.anchor.y;
    const double gradient_x = second.curvature * dx + second.sin_phi;
    const double gradient_y = second.curvature * dy - second.cos_phi;
    const double c =
        0.5 * second.curvature * (dx * dx + dy * dy) + second.sin_phi * dx - second.cos_phi * dy;
    const double b = gradient_x * first.cos_phi + gradient_y * first.sin_phi;
    const double bend = second.curvature +
                        first.curvature * (gradient_y * first.cos_phi - gradient_x * first.sin_phi);
    const double a = 0.5 * bend + 0.25 * c * square(first.curvature);
    const double discriminant = b * b - 4 * a * c;
    count = discriminant > 0 ? 2 : 1;
    if (count == 2) {
      sine = math::sqrt(discriminant);
      const double q = -0.5 * (b + math::copysign(sine, b));
      w[0] = c / q;
      w[1] = q / a;
    } else {
      // The minimum of |f| along the first circle.
      const double sign = c < 0 ? -1 : 1;
      sine = 0;
      w[0] = w[1] =
          -2 * sign * b / (sign * bend + math::sqrt(square(bend) + square(b * first.curvature)));
    }
    for (double& value : w) value = math::abs(value) < 1e9 ? value : 1e9;
  }
};

/// Evaluates the crossing `index` of `crossings`.
FEMTOBARN_HOST_DEVICE CrossingPoint evaluate_crossing(const SeedHelix& first,
                                                      const SeedHelix& second,
                                                      const CircleCrossings& crossings, int index) {
  const Helix<double>& a = first.helix;
  const Helix<double>& b = second.helix;
  const double w = crossings.w[index];
  const double half_tangent = 0.5 * a.curvature * w;
  const double along = w / (1 + square(half_tangent));
  const double across = along * half_tangent;
  Vector3<double> point{a.anchor.x + along * a.cos_phi - across * a.sin_phi,
                        a.anchor.y + along * a.sin_phi + across * a.cos_phi, 0};
  const auto origin = ClosestApproach<double>::at_anchor();
  const ClosestApproach<double> on_first{along, across, along, 1 - a.curvature * across, 0, 1};
  const ClosestApproach<double> on_second = find_closest_approach(b, point);
  const double arcs[] = {
      compute_arc(origin, on_first, a.curvature, max_backward_point_angle).step.length,
      compute_arc(origin, on_second, b.curvature, max_backward_point_angle).step.length};
  const double z_first = a.anchor.z + a.slope * arcs[0];
  const double z_second = b.anchor.z + b.slope * arcs[1];
  const Direction<double> direction = compute_direction(b, on_second);
  point = {point.x + 0.5 * on_second.offset * direction.y,
           point.y - 0.5 * on_second.offset * direction.x, 0.5 * (z_first + z_second)};

  // The crossing of almost tangent circles is uncertain along them, and so is the distance in z.
  const double errors[] = {first.bound_error(arcs[0]), second.bound_error(arcs[1])};
  const double error = math::sqrt(square(errors[0]) + square(errors[1]));
  const double cosine =
      direction.x * (a.cos_phi * on_first.cos_angle - a.sin_phi * a.curvature * along) +
      direction.y * (a.sin_phi * on_first.cos_angle + a.cos_phi * a.curvature * along);
  const double sign = cosine < 0 ? -1 : 1;
  const double arc_error =
      error / (crossings.sine + 1e-12 +
               math::sqrt(0.5 * error * math::abs(a.curvature - sign * b.curvature)));
  const double z_error =
      error * math::max(first.secant, second.secant) +
      arc_error * (math::abs(a.slope - sign * b.slope) + crossings.sine * math::abs(b.slope));
  const double tolerance = math::min(
      5 * arc_error + 1, crossings.sine < min_crossing_sine ? HUGE_VAL : max_arc_tolerance);
  return {point,
          math::max(math::abs(on_second.offset) / error, math::abs(z_first - z_second) / z_error),
          (cosine + a.slope * b.slope) / (first.secant * second.secant),
          is_outside_decay_region(first, second, arcs, tolerance)};
}

/// A cheap test that rejects most crossings of unrelated tracks: whether they lie beyond the decay
/// region, or their distance in z exceeds `max_pull` times a generous error, for all arc lengths
/// that the chords allow.
FEMTOBARN_HOST_DEVICE bool is_clearly_apart(const SeedHelix& first, const SeedHelix& second,
                                            const CircleCrossings& crossings, int index,
                                            double max_pull) {
  if (crossings.sine < min_crossing_sine) return false;
  const Helix<double>& a = first.helix;
  const Helix<double>& b = second.helix;
  const double half_tangent = 0.5 * a.curvature * crossings.w[index];
  const double along = crossings.w[index] / (1 + square(half_tangent));
  const double dx = a.anchor.x - b.anchor.x + along * (a.cos_phi - half_tangent * a.sin_phi);
  const double dy = a.anchor.y - b.anchor.y + along * (a.sin_phi + half_tangent * a.cos_phi);
  const double chords[] = {
      math::copysign(math::sqrt(along * crossings.w[index]), along),
      math::copysign(math::sqrt(dx * dx + dy * dy), dx * b.cos_phi + dy * b.sin_phi)};
  if (math::max(chords[0] - first.max_arc, chords[1] - second.max_arc) > max_arc_tolerance)
    return true;
  double distance = a.anchor.z - b.anchor.z;
  double margin = 0;
  double error = 0;
  for (int i = 0; i < 2; ++i) {
    // For x = sin(angle / 2), arc / chord = asin(x) / x is within 0.21 x^4 of this polynomial.
    const SeedHelix& track = i == 0 ? first : second;
    const double x2 = square(0.5 * track.helix.curvature * chords[i]);
    const double arc = chords[i] * (1 + x2 * (1. / 6 + 0.24 * x2));
    distance += (i == 0 ? 1 : -1) * track.helix.slope * arc;
    margin += 0.21 * square(x2) * math::abs(track.helix.slope * chords[i]);
    error += track.bound_error(arc);
  }
  const double slopes = math::abs(a.slope) + math::abs(b.slope);
  return (math::abs(distance) - margin) * crossings.sine >
         max_pull * error * (math::max(first.secant, second.secant) * crossings.sine + slopes);
}

}  // namespace femtobarn::tracks
