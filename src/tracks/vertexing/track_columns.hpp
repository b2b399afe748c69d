#pragma once

// Fitted tracks as plain data for one device, and their closest approach to the beam.

#include "femtobarn/tracks/vertices.hpp"
#include "tracks/extrapolation/real_array.hpp"
#include "tracks/propagation/helix.hpp"
#include "tracks/propagation/stepper.hpp"

namespace femtobarn::tracks {

/// The chi2 at which a track has the weight 0.5 in an adaptive fit.
inline constexpr double adaptive_chi2_cutoff = 9;
inline constexpr int annealing_step_count = 5;
/// The variance of d0 and z0 in mm^2 that is assumed for a pre-fit; its other errors are 0.
inline constexpr double prefit_variance = 0.0625;

/// Returns the temperature of an adaptive fit, which is 1 from annealing_step_count on.
FEMTOBARN_HOST_DEVICE double get_annealing_temperature(int step) {
  return step <= 0 ? 8 : step == 1 ? 4 : step == 2 ? 2 : step == 3 ? 1.4 : step == 4 ? 1.2 : 1;
}

/// A track at its closest transverse approach to a point, which is the origin of `d0` and `z0`.
struct BeamTrack {
  double d0, z0, cos_phi, sin_phi, slope, curvature;
  Symmetric2<double> covariance;  ///< of the offsets to the track's left and along z

  struct ConstrainedZ {
    double z, variance, d0_chi2;
  };

  /// Returns the z of a vertex on a beam through the point, of the transverse covariance `width`
  /// (xx, xy, yy).
  [[nodiscard]] FEMTOBARN_HOST_DEVICE ConstrainedZ
  constrain_to_beam(const Symmetric2<double>& width) const {
    const double mixed = 2 * cos_phi * sin_phi * width.uv;
    const double across = square(sin_phi) * width.uu + square(cos_phi) * width.vv - mixed;
    const double along = square(cos_phi) * width.uu + square(sin_phi) * width.vv + mixed;
    const double gain = 1 / (covariance.uu + across);
    return {z0 - d0 * covariance.uv * gain,
            covariance.vv - square(covariance.uv) * gain + square(slope) * along,
            square(d0) * gain};
  }
};

/// The columns of Tracks that vertexing reads, and the field.
struct TrackColumns {
  const Status* status;
  RealInput d0, z0, phi, cot_theta, q_over_pt;
  RealInput covariance;                     ///< absent after a pre-fit
  RealInput first_state, first_covariance;  ///< absent without Options::end_states
  RealInput fields, masses, references;     ///< if one is absent, all tracks have the value below
  double field, mass;
  Vector3<double> reference;
  const FieldView* field_map;  ///< null for a uniform field along z

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_solenoid_field(std::int64_t row) const {
    return fields.is_present() ? fields[row] : field;
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_fitted_mass(std::int64_t row) const {
    return masses.is_present() ? masses[row] : mass;
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Vector3<double> get_reference(std::int64_t row) const {
    return references.is_present() ? references.load_vector(row) : reference;
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Vector3<double> evaluate_field(
      std::int64_t row, const Vector3<double>& position) const {
    if (field_map != nullptr) return field_map->evaluate(position).value;
    return {0, 0, get_solenoid_field(row)};
  }

  /// Returns the helix at the perigee, without its curvature.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Helix<double> load_perigee(std::int64_t row) const {
    const double cos_phi = math::cos(phi[row]);
    const double sin_phi = math::sin(phi[row]);
    const Vector3<double> offset{-d0[row] * sin_phi, d0[row] * cos_phi, z0[row]};
    return {get_reference(row) + offset, cos_phi, sin_phi, 0, cot_theta[row]};
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE TrackCovariance<double> load_covariance(
      std::int64_t row) const {
    auto result = TrackCovariance<double>::zero();
    result(parameter::d0, parameter::d0) = result(parameter::z0, parameter::z0) = prefit_variance;
    if (!covariance.is_present()) return result;
    for (int i = 0; i < covariance_size; ++i)
      result.elements[i] = covariance[covariance_size * row + i];
    return result;
  }

  /// Moves a track along its helix from the perigee to its closest approach to `point`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE BeamTrack move_to_beam(std::int64_t row,
                                                             const Vector3<double>& point) const {
    Helix<double> helix = load_perigee(row);
    const Vector3<double> b = evaluate_field(row, helix.anchor);
    const double t = helix.slope;
    const double rate = -gev_per_tesla_mm * (b.z - t * (b.x * helix.cos_phi + b.y * helix.sin_phi));
    const double kappa = helix.curvature = rate * q_over_pt[row];
    const Perigee<double> perigee = find_perigee(helix, point);
    const double s = -perigee.arc.step.length;
    const HelixCoefficients<double> c = compute_helix_coefficients(square(kappa * s));

    // The derivatives of both offsets by the parameters. A change of phi moves the old perigee
    // along the track, unless its d0 is 0.
    const double turn = 1 + kappa * d0[row];
    const double bend = -t * kappa * s;
    const double by_u[] = {c.c0, 0, s * c.c1 * turn, 0, s * s * c.c2 * rate};
    const double by_v[] = {bend * c.c1, 1, t * d0[row] + bend * s * c.c2 * turn, s,
                           bend * s * s * c.c3 * rate};
    const TrackCovariance<double> matrix = load_covariance(row);
    Symmetric2<double> result{0, 0, 0};
    FEMTOBARN_UNROLL
    for (int i = 0; i < parameter_count; ++i) {
      double with_u = 0;
      double with_v = 0;
      FEMTOBARN_UNROLL
      for (int j = 0; j < parameter_count; ++j) {
        with_u += matrix(i, j) * by_u[j];
        with_v += matrix(i, j) * by_v[j];
      }
      result = {result.uu + by_u[i] * with_u, result.uv + by_u[i] * with_v,
                result.vv + by_v[i] * with_v};
    }
    return {perigee.d0,
            perigee.helix.anchor.z - point.z,
            perigee.helix.cos_phi,
            perigee.helix.sin_phi,
            t,
            kappa,
            result};
  }
};

}  // namespace femtobarn::tracks
