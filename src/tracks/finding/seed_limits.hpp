#pragma once

// The limits of the search for seeds around a middle hit, and the stage that prepares them for each
// bin of each segment. Positions are relative to the beam.

#include "tracks/finding/hit_stages.hpp"

namespace femtobarn::tracks::finding {

struct SeedLimits {
  float sine_limit;  ///< of the angle between a doublet and the middle hit's radius
  float max_curvature, max_d0;
  float z_range;      ///< the largest |z0|
  float z_tolerance;  ///< the relative error of the extrapolation to the beam

  /// `opening` is below max_sine where the density of hits restricts a search for displaced tracks.
  /// All limits then shrink with it.
  FEMTOBARN_HOST_DEVICE SeedLimits(const Job& job, const SurfaceBin& bin, float opening,
                                   float radius, float z) {
    const PassSettings& pass = job.pass;
    const float inverse_radius = reciprocal(radius);
    const float distance = square_root(square(radius) + square(z));
    sine_limit = opening;
    max_curvature = 1.05F * bin.bending * pass.inverse_min_pt;
    // The scattering before the middle hit acts like a wider beam.
    max_d0 = 3 * pass.d0_sigma + 0.002F * radius;
    float spread = pass.z_spread * inverse_radius;
    if (pass.max_doublets > 0) {
      // The ratio is about the opening angle while that is small, and large when it is fully open.
      const float ratio = opening * reciprocal(1 - opening);
      spread = at_most(spread, 0.5F * ratio);
      max_curvature = at_most((pass.is_displaced ? 1.F : 2) * ratio * inverse_radius,
                              max_curvature * at_least(opening * (1 / max_sine), 0.5F));
    }
    z_range = pass.z_range + distance * (spread + 0.03F);
    z_tolerance = 0.02F + 0.3F * square(compute_max_sine(radius, inverse_radius));
  }

  /// Returns the largest sine of the angle between a track and the radius.
  FEMTOBARN_HOST_DEVICE float compute_max_sine(float radius, float inverse_radius) const {
    return at_most(0.5F * max_curvature * radius + max_d0 * inverse_radius, sine_limit);
  }
};

/// The part of a partner surface that doublets from a point can reach.
struct PartnerWindow {
  float min_radius, max_radius;
  float lower, upper;  ///< of the surface's coordinate

  /// `side` is -1 for an inner partner, and 1 for an outer one. `margin` is the uncertainty in mm
  /// of the distance between the two surfaces.
  FEMTOBARN_HOST_DEVICE PartnerWindow(const Job& job, const SeedLimits& limits, float radius,
                                      float z, const Partner& partner, float side, float margin) {
    const Surface& surface = job.geometry.surfaces[partner.surface];
    const float z_margin = limits.z_range + limits.z_tolerance * math::abs(z);
    const float min_slope = math::max((z - z_margin) * reciprocal(radius), partner.min_slope);
    const float max_slope = math::min((z + z_margin) * reciprocal(radius), partner.max_slope);
    const float detector_z = z + job.geometry.beam_z;
    float first = 0;
    float last = 0;
    if (surface.is_disc != 0) {
      const float dz = side * (surface.position - detector_z);
      constexpr float min_abs_slope = 1e-6F;
      first = radius + side * (math::abs(dz) - margin) *
                           reciprocal(at_least(dz > 0 ? max_slope : -min_slope, min_abs_slope));
      last = radius + side * (math::abs(dz) + margin) *
                          reciprocal(at_least(dz > 0 ? min_slope : -max_slope, min_abs_slope));
    } else {
      first = detector_z + (surface.position - radius) * min_slope;
      last = detector_z + (surface.position - radius) * max_slope;
    }
    lower = math::max(side > 0 ? first : last, surface.lower - margin);
    upper = math::min(side > 0 ? last : first, surface.upper + margin);
    min_radius = surface.is_disc != 0 ? math::min(lower, surface.upper) : surface.position - margin;
    max_radius = surface.is_disc != 0 ? math::max(upper, surface.lower) : surface.position + margin;
  }
};

/// For each bin of each segment: sets its opening, and the window of azimuth on each partner.
struct PrepareBins {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    if (job.bin_sizes[index] == 0) return;
    const Geometry& geometry = job.geometry;
    const int event = index / (geometry.surface_count * bin_count);
    const int bin = index - event * geometry.surface_count * bin_count;
    const PartnerRange range = job.pass.partner_ranges[bin];
    if (range.count == 0) return;
    const Surface& surface = geometry.surfaces[bin / bin_count];
    const Segment* const segments = job.segments + event * geometry.surface_count;
    float radius[3];  // at the bin's edges, and at its centre
    float z[3];
    FEMTOBARN_UNROLL
    for (int i = 0; i < 3; ++i) {
      const float fraction = i == 2 ? 0.5F : static_cast<float>(i);
      const float coordinate =
          surface.bin_origin +
          (static_cast<float>(bin % bin_count) + fraction) * reciprocal(surface.bins_per_mm);
      radius[i] =
          surface.is_disc != 0 ? at_least(coordinate, 1e-3F * surface.upper) : surface.position;
      z[i] = (surface.is_disc != 0 ? surface.position : coordinate) - geometry.beam_z;
    }
    const float opening = job.pass.max_doublets > 0
                              ? find_opening(job, event, bin, range, radius[2], z[2])
                              : max_sine;
    job.bin_openings[index] = opening;
    const SeedLimits limits[] = {SeedLimits(job, geometry.bins[bin], opening, radius[0], z[0]),
                                 SeedLimits(job, geometry.bins[bin], opening, radius[1], z[1])};
    for (int i = 0; i < range.count; ++i) {
      const Partner& partner = job.pass.partners[range.begin + i];
      const float side = i < range.inner_count ? -1 : 1;
      const float margin = segments[bin / bin_count].half_depth +
                           segments[partner.surface].half_depth + 2 * geometry.beam_offset;
      job.half_widths[std::int64_t{event} * job.pass.partner_count + range.begin + i] =
          math::max(compute_half_width(job, limits[0], radius[0], z[0], partner, side, margin),
                    compute_half_width(job, limits[1], radius[1], z[1], partner, side, margin));
    }
  }

  /// Returns the widest opening at which a middle hit has at most a given number of doublets. With
  /// more, chance triplets would displace the true ones. In a sparse region it is max_sine.
  FEMTOBARN_HOST_DEVICE static float find_opening(const Job& job, int event, int bin,
                                                  PartnerRange range, float radius, float z) {
    float lower = 0;
    float upper = max_sine;
    FEMTOBARN_NO_UNROLL
    for (int step = 0; step < 7; ++step) {
      const float opening = step == 0 ? upper : 0.5F * (lower + upper);
      const SeedLimits limits(job, job.geometry.bins[bin], opening, radius, z);
      float area_density = 0;
      for (int i = 0; i < range.count; ++i) {
        const Partner& partner = job.pass.partners[range.begin + i];
        const Surface& surface = job.geometry.surfaces[partner.surface];
        const PartnerWindow window(job, limits, radius, z, partner, i < range.inner_count ? -1 : 1,
                                   0);
        const auto partner_bin = static_cast<int>(compute_bin(
            0.5F * (window.lower + window.upper), surface.bin_origin, surface.bins_per_mm));
        const int segment = event * job.geometry.surface_count + partner.surface;
        const auto size = static_cast<float>(job.bin_sizes[segment * bin_count + partner_bin]);
        area_density += size *
                        job.geometry.bins[partner.surface * bin_count + partner_bin].inverse_area *
                        at_least(window.upper - window.lower, 0.F) *
                        math::abs(window.min_radius + window.max_radius - 2 * radius);
      }
      const bool is_affordable =
          area_density * limits.compute_max_sine(radius, reciprocal(radius)) <
          job.pass.max_doublets;
      if (is_affordable && step == 0) return max_sine;
      (is_affordable ? lower : upper) = opening;
    }
    return 0.5F * (lower + upper);
  }

  /// Returns the half width in turns of the window of azimuth on a partner.
  FEMTOBARN_HOST_DEVICE static float compute_half_width(const Job& job, const SeedLimits& limits,
                                                        float radius, float z,
                                                        const Partner& partner, float side,
                                                        float margin) {
    const PartnerWindow window(job, limits, radius, z, partner, side, margin);
    const float inner_radius = side < 0 ? at_least(window.min_radius, 0.05F * radius) : radius;
    const float outer_radius = side < 0 ? radius : window.max_radius;
    const float inverse_inner = reciprocal(inner_radius);
    // These are the sines of the angles between the chord and the radii of its two ends.
    const float inner_sine =
        at_most(at_most(0.5F * limits.max_curvature * outer_radius + limits.max_d0 * inverse_inner,
                        limits.sine_limit * radius * inverse_inner),
                1.F);
    const float outer_sine = at_most(inner_sine * inner_radius * reciprocal(outer_radius), 1.F);
    const float sine = inner_sine * square_root(1 - square(outer_sine)) -
                       outer_sine * square_root(1 - square(inner_sine));
    return (1 / two_pi) * (sine * (1 + 0.571F * square(sine)) +
                           job.geometry.beam_offset * (inverse_inner - reciprocal(outer_radius)));
  }
};

}  // namespace femtobarn::tracks::finding
