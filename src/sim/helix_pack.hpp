#pragma once

// The helices of simulated particles in a uniform field along z, one in each SIMD lane. These
// formulas are independent of those of the fit. For *.simd.cpp files only.

#include <numbers>

#include "sim/tracker_chunk.hpp"

namespace femtobarn::sim {

inline constexpr double full_turn = 2 * std::numbers::pi;

/// Lengths are in mm, and arc lengths are transverse.
struct HelixPack {
  using Pack = simd::Pack;

  /// `field` is in tesla. A lane without transverse motion has sin_theta = 0, and is not valid.
  FEMTOBARN_HOST_DEVICE HelixPack(const TransportedParticle<Pack>& particle, double field)
      : position(particle.position),
        radius(math::sqrt(math::square(position.x) + math::square(position.y))),
        sin_theta(
            math::sqrt(math::square(particle.direction.x) + math::square(particle.direction.y))) {
    const Pack inverse_sin_theta = 1 / sin_theta;
    cos_phi = particle.direction.x * inverse_sin_theta;
    sin_phi = particle.direction.y * inverse_sin_theta;
    slope = particle.direction.z * inverse_sin_theta;
    curvature =
        -tracks::gev_per_tesla_mm * field * particle.charge / particle.momentum * inverse_sin_theta;
    turning_radius = 1 / curvature;

    const Pack longitudinal = position.x * cos_phi + position.y * sin_phi;
    const Pack lateral = position.y * cos_phi - position.x * sin_phi;
    const Pack sine = curvature * longitudinal;
    const Pack cosine = 1 + curvature * lateral;
    perigee_arc =
        -math::select(curvature == 0, longitudinal, math::atan2(sine, cosine) * turning_radius);
    d0 = (lateral * (1 + cosine) + sine * longitudinal) /
         (1 + math::sqrt(math::square(sine) + math::square(cosine)));
  }

  /// Returns the helix with the `position`, `cos_phi` and `sin_phi` after `arc`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE HelixPack propagate(const Pack& arc) const {
    const Pack half_sine = math::sin(0.5 * curvature * arc);
    const Pack half_cosine = math::cos(0.5 * curvature * arc);
    const Pack chord = math::select(curvature == 0, arc, 2 * half_sine * turning_radius);
    const Pack chord_x = cos_phi * half_cosine - sin_phi * half_sine;
    const Pack chord_y = sin_phi * half_cosine + cos_phi * half_sine;
    HelixPack result = *this;
    result.position = position + Vector3<Pack>{chord * chord_x, chord * chord_y, slope * arc};
    result.cos_phi = chord_x * half_cosine - chord_y * half_sine;
    result.sin_phi = chord_y * half_cosine + chord_x * half_sine;
    return result;
  }

  /// Lowers `limit` to the arc to the next crossing of `surface`, where that is shorter.
  FEMTOBARN_HOST_DEVICE void limit_to_crossing(const tracks::PassiveSurface& surface,
                                               Pack& limit) const {
    // This excludes the crossings at which the particle starts.
    const Pack min_arc = tracks::surface_tolerance * sin_theta;
    const auto is_within_extent = [&](const Pack& value) {
      return value >= surface.lower && value <= surface.upper;
    };
    if (surface.is_disc) {
      const Pack arc = (surface.position - position.z) / slope;
      const simd::Mask is_nearer = arc > min_arc && arc < limit;
      if (!math::any(is_nearer)) return;
      const Pack arc_from_perigee = math::select(is_nearer, arc - perigee_arc, Pack(0));
      const Pack chord =
          math::select(curvature == 0, arc_from_perigee,
                       2 * math::sin(0.5 * curvature * arc_from_perigee) * turning_radius);
      const Pack radius2 = math::square(d0) + math::abs(1 + curvature * d0) * math::square(chord);
      tracks::assign_where(is_nearer && is_within_extent(math::sqrt(radius2)), limit, arc);
      return;
    }

    // A particle that moves outwards reaches no smaller radius until it has returned to this one.
    const Pack period = full_turn * math::abs(turning_radius);
    simd::Mask is_active = math::abs(surface.position - radius) <= limit &&
                           !(perigee_arc < 0 && surface.position < (1 + 0x1p-40) * radius &&
                             (1 - 0x1p-20) * period + 2 * perigee_arc >= limit);
    if (!math::any(is_active)) return;
    const Pack chord =
        math::sqrt((math::square(surface.position) - math::square(d0)) / (1 + curvature * d0));
    const Pack half_sine = 0.5 * math::abs(curvature) * chord;
    is_active = is_active && half_sine <= 1;
    if (!math::any(is_active)) return;
    const Pack half_arc = math::select(
        curvature == 0, chord,
        2 * math::asin(math::select(is_active, half_sine, Pack(0))) * math::abs(turning_radius));
    for (Pack centre = perigee_arc; math::any(is_active); centre += period) {
      for (const Pack& arc : {centre - half_arc, centre + half_arc}) {
        tracks::assign_where(
            is_active && arc > min_arc && arc < limit && is_within_extent(position.z + slope * arc),
            limit, arc);
      }
      is_active = is_active && centre + period - half_arc < limit;
    }
  }

  Vector3<Pack> position;
  Pack radius, sin_theta;
  Pack cos_phi, sin_phi, slope, curvature;
  Pack turning_radius;  ///< 1 / curvature
  Pack perigee_arc;     ///< to the closest approach to the beam, within half a turn either way
  Pack d0;
};

}  // namespace femtobarn::sim
