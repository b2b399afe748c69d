#pragma once

// The geometry and the statistics of doublets and triplets. Positions are relative to the beam. The
// slope is cot(theta), and a positive curvature turns anticlockwise.

#include "tracks/finding/seed_limits.hpp"
#include "tracks/propagation/material.hpp"

namespace femtobarn::tracks::finding {

/// Returns the variance of the azimuth from scattering in `radiation_lengths`, for a pion.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_kink_variance(const T& inverse_pt2, const T& secant2,
                                              const T& radiation_lengths) {
  const T inverse_momentum2 = inverse_pt2 * reciprocal(secant2);
  return compute_highland_variance(
      compute_highland_scale(secant2, inverse_momentum2),
      compute_inverse_beta2(static_cast<float>(pion_mass), inverse_momentum2), radiation_lengths);
}

/// The middle hit of seeds, with the limits of the search around it.
struct MiddleHit : SeedLimits {
  int index;
  float x, y, z, radius, inverse_radius, cosine, sine;
  float azimuthal_variance, radial_variance, z_variance;
  bool is_disc;
  float thickness, inverse_bending2, field_variation, transverse_field;
  float scattering_scale;  ///< see estimate_scattering

  FEMTOBARN_HOST_DEVICE MiddleHit(const Job& job, int hit_index, const Hit& hit,
                                  const SurfaceBin& bin)
      : SeedLimits(job, bin, job.bin_openings[hit.bin], hit.radius, hit.z - job.geometry.beam_z),
        index(hit_index),
        x(hit.x - job.geometry.beam_x),
        y(hit.y - job.geometry.beam_y),
        z(hit.z - job.geometry.beam_z),
        radius(hit.radius),
        inverse_radius(reciprocal(radius)),
        cosine(x * inverse_radius),
        sine(y * inverse_radius),
        azimuthal_variance(hit.azimuthal_variance),
        radial_variance(hit.radial_variance),
        z_variance(hit.z_variance),
        is_disc(hit.density < 0),
        thickness(bin.thickness),
        inverse_bending2(reciprocal(square(bin.bending))),
        field_variation(bin.field_variation),
        transverse_field(bin.transverse_field),
        scattering_scale(bin.highland_factor * inverse_bending2) {
    z_range += 10 * square_root(z_variance + square(z * inverse_radius) * radial_variance);
  }

  /// A cheap form of compute_scattering for windows, in which Highland's logarithm is constant.
  template <class T>
  FEMTOBARN_HOST_DEVICE T estimate_scattering(const T& curvature2, const T& slope,
                                              const T& incidence_cosine) const {
    constexpr auto mass2 = static_cast<float>(pion_mass * pion_mass);
    const T secant2 = 1 + square(slope);
    const T projection = at_least(is_disc ? T(math::abs(slope)) : incidence_cosine, T(0.2F));
    return scattering_scale * curvature2 * (secant2 + (mass2 * inverse_bending2) * curvature2) *
           estimate_reciprocal_sqrt(T(secant2 * square(projection)));
  }

  /// Returns the variance of the azimuth from scattering in this hit's layer.
  template <class T>
  FEMTOBARN_HOST_DEVICE T compute_scattering(const T& curvature2, const T& slope,
                                             const T& incidence_cosine) const {
    const T secant2 = 1 + square(slope);
    const T projection = at_least(is_disc ? T(math::abs(slope)) : incidence_cosine, T(0.2F));
    const T radiation_lengths = thickness * square_root(secant2) * reciprocal(projection);
    return compute_kink_variance(T(curvature2 * inverse_bending2), secant2, radiation_lengths);
  }
};

/// The chord between a middle hit and a partner, in the direction of flight.
template <class T>
struct Doublet {
  T radial, tangential, dz;  ///< its components in the middle hit's frame
  T chord, inverse_chord, cosine, sine;
  T inverse_radius;          ///< of the partner
  T beam_curvature;          ///< of the circle through both hits and the beam
  T u_variance, v_variance;  ///< of the partner: across the track, and along z
  T middle_u_variance, middle_v_variance;
  T density;  ///< as Hit::density

  /// `side` is -1 for inner partners, and 1 for outer ones.
  FEMTOBARN_HOST_DEVICE Doublet(const Job& job, const MiddleHit& middle, const T& partner,
                                float side) {
    const LaneIndices<T> indices(partner);
    const auto [x, y, z, hit_density] = gather_quad(job.hits, indices, 0);
    const auto [radius, azimuthal_variance, radial_variance, z_variance] =
        gather_quad(job.hits, indices, 1);
    const T dx = side * (x - (middle.x + job.geometry.beam_x));
    const T dy = side * (y - (middle.y + job.geometry.beam_y));
    dz = side * (z - (middle.z + job.geometry.beam_z));
    radial = dx * middle.cosine + dy * middle.sine;
    tangential = dy * middle.cosine - dx * middle.sine;
    const T chord2 = square(dx) + square(dy);
    inverse_chord = reciprocal_sqrt(chord2);
    chord = chord2 * inverse_chord;
    cosine = radial * inverse_chord;
    sine = tangential * inverse_chord;
    inverse_radius = reciprocal(radius);
    beam_curvature = 2 * sine * inverse_radius;
    const T slope2 = square(dz * inverse_chord);
    u_variance = azimuthal_variance + square(sine) * radial_variance;
    v_variance = z_variance + slope2 * radial_variance;
    middle_u_variance = middle.azimuthal_variance + square(sine) * middle.radial_variance;
    middle_v_variance = middle.z_variance + slope2 * middle.radial_variance;
    density = hit_density;
  }

  /// Returns the chance hits per unit of azimuth and of slope, as seen from the middle hit.
  FEMTOBARN_HOST_DEVICE T compute_chance_density() const {
    const T projection = math::select(density < 0, T(math::abs(dz) * inverse_chord), T(1));
    return math::abs(density) * square(chord) * reciprocal(projection);
  }
};

/// The intervals in which a doublet places its track's slope, and the sine of its angle to the
/// radius, at the middle hit. Two doublets can form a triplet only if both intervals overlap.
template <class T>
struct DoubletWindow {
  T slope, slope_width, sine, sine_width;

  FEMTOBARN_HOST_DEVICE DoubletWindow(const MiddleHit& middle, const Doublet<T>& d) {
    const T beam_width = middle.max_d0 * math::abs(d.inverse_radius - middle.inverse_radius);
    const T bending_width = 0.5F * middle.max_curvature * d.chord;
    const Mask<T> uses_beam = beam_width < bending_width;
    const T curvature = math::select(uses_beam, d.beam_curvature, T(0));
    const T curvature_margin = (2 * middle.max_d0 * middle.inverse_radius) * d.inverse_radius;
    const T max_curvature =
        at_most(T(math::abs(d.beam_curvature) + curvature_margin), T(middle.max_curvature));
    const T max_curvature2 = square(max_curvature);
    const T chord_slope = d.dz * d.inverse_chord;
    slope = chord_slope * compute_chord_ratio(curvature, d.chord);
    sine = math::select(uses_beam, T(0.5F * middle.radius * curvature), d.sine);

    const T scattering = middle.estimate_scattering(max_curvature2, chord_slope, d.cosine);
    const T error_scale = 1.5F * square(d.inverse_chord);
    const T arc_error =
        (1.F / 24) * math::abs(max_curvature2 - square(curvature)) * square(d.chord);
    const T secant2 = 1 + square(slope);
    slope_width =
        arc_error * math::abs(slope) +
        0.5F * middle.transverse_field * max_curvature * d.chord * secant2 +
        seed_window_sigmas * estimate_sqrt(T(0.3F * secant2 * scattering +
                                             error_scale * (d.v_variance + d.middle_v_variance)));
    sine_width =
        at_most(beam_width, bending_width) + 1.5F * middle.field_variation * math::abs(sine) +
        seed_window_sigmas * estimate_sqrt(T(0.5F * scattering +
                                             error_scale * (d.u_variance + d.middle_u_variance)));
  }
};

template <class T>
struct Triplet {
  T score;  ///< the log odds of a track against three chance hits
  T curvature, curvature_variance;
  Mask<T> is_valid;
};

/// Compares the slopes of two doublets, and the curvature of their three hits with that which the
/// inner doublet has with the beam.
template <class T>
FEMTOBARN_HOST_DEVICE Triplet<T> evaluate_triplet(const Job& job, const MiddleHit& middle,
                                                  const Doublet<T>& a, const Doublet<T>& c) {
  const T inverse_span =
      reciprocal_sqrt(T(square(a.radial + c.radial) + square(a.tangential + c.tangential)));
  const T curvature = 2 * (a.cosine * c.sine - a.sine * c.cosine) * inverse_span;

  // Both curvatures are a difference of two angles over half a length.
  const T hit_scale = 2 * inverse_span;
  const float beam_scale = 2 * middle.inverse_radius;
  const T middle_weight = a.inverse_chord + c.inverse_chord;
  const T inner_weight = a.inverse_chord + a.inverse_radius;
  const T hit_errors = a.u_variance * square(a.inverse_chord) +
                       c.u_variance * square(c.inverse_chord) +
                       a.middle_u_variance * square(middle_weight);
  const T beam_errors = square(job.pass.d0_sigma * a.inverse_radius) +
                        a.u_variance * square(inner_weight) +
                        a.middle_u_variance * square(a.inverse_chord);
  const T covariance = -beam_scale * hit_scale * a.inverse_chord *
                       (a.u_variance * inner_weight + a.middle_u_variance * middle_weight);
  const T scattering_curvature2 =
      at_most(at_most(T(square(curvature) + square(hit_scale) * hit_errors),
                      T(square(a.beam_curvature) + 4 * square(beam_scale) * beam_errors)),
              T(square(middle.max_curvature)));
  const T scattering =
      job.pass.noise_scale *
      middle.compute_scattering(scattering_curvature2, T(a.dz * a.inverse_chord), c.cosine);
  const T hit_variance = square(hit_scale) * (scattering + hit_errors);
  const T beam_variance = square(beam_scale) * (scattering + beam_errors) +
                          square(middle.field_variation * a.beam_curvature);
  const T difference = a.beam_curvature - curvature;
  const T difference_variance = hit_variance + beam_variance - 2 * covariance;
  const T inverse_variance = reciprocal(difference_variance);

  Triplet<T> result;
  const T gain = (hit_variance - covariance) * inverse_variance;
  result.curvature = curvature + gain * difference;
  result.curvature_variance =
      at_least(T(hit_variance - gain * (hit_variance - covariance)), T(1e-4F * hit_variance));

  const T inner_slope = a.dz * a.inverse_chord * compute_chord_ratio(result.curvature, a.chord);
  const T outer_slope = c.dz * c.inverse_chord * compute_chord_ratio(result.curvature, c.chord);
  const T slope_variance =
      (1 + square(inner_slope)) * scattering + a.v_variance * square(a.inverse_chord) +
      c.v_variance * square(c.inverse_chord) + a.middle_v_variance * square(middle_weight) +
      square(0.3F * middle.transverse_field * result.curvature * (a.chord + c.chord) *
             (1 + square(inner_slope)));
  const T chi2 = square(difference) * inverse_variance +
                 square(inner_slope - outer_slope) * reciprocal(slope_variance);
  const T excess = math::abs(result.curvature) - middle.max_curvature;
  result.is_valid =
      chi2 < max_triplet_chi2 && (excess < 0 || square(excess) < 4 * result.curvature_variance);

  // The score compares the fraction of the middle hits that have a track of this pass with the
  // chance hits in the windows of both partners.

  const float sine_range = middle.compute_max_sine(middle.radius, middle.inverse_radius);
  const T inner_chance =
      a.compute_chance_density() * (4 * sine_range * middle.z_range * middle.inverse_radius);
  const T curvature_spread2 = at_most(difference_variance, T(square(0.8F * middle.max_curvature)));
  const T outer_chance = c.compute_chance_density() * (0.5F * two_pi) * reciprocal(inverse_span) *
                         square_root(T(curvature_spread2 * slope_variance));
  const T z0 = middle.z - inner_slope * middle.radius *
                              (2 - compute_chord_ratio(result.curvature, T(middle.radius)));
  // Prompt tracks crowd at the centre of the beam region.
  const float z_weight = job.pass.is_displaced ? 0 : 4.F;
  result.score = z_weight * (0.25F - square(z0 * reciprocal(middle.z_range))) - 0.5F * chi2 -
                 approximate_log(T((1 / track_fraction) * inner_chance * outer_chance));
  return result;
}

}  // namespace femtobarn::tracks::finding
