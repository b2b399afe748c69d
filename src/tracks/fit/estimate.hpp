#pragma once

// The result of one linearised fit: from the fitted state to the parameters at the perigee.

#include "tracks/fit/backward_filter.hpp"

namespace femtobarn::tracks {

/// The part of a linearised fit's result that does not depend on its parametrisation.
template <class T>
struct FitSummary {
  TrackCovariance<T> covariance;
  T chi2, chi2_circle, ndf;
  T medium_length;   ///< the path between the outermost measurements in a uniform medium, in mm
  T curvature2;      ///< the square of the parameter state::k
  T inverse_gamma2;  ///< of the particle whose scattering was assumed
  Mask<T> input_valid, is_ordered, is_determined;
  Mask<T> converged;  ///< whether relinearising about the result would change nothing

  /// Whether the scattering angle exceeds 1/8 of the bending angle, or 1/16 with an excess in chi2,
  /// or whether the error of the momentum would raise a slow particle's pull RMS by over 1%.
  Mask<T> has_strong_scattering;

  /// For strong scattering, the fraction of the curvature variance that applies. It rises from 0 to
  /// 1 above the threshold for slow particles, so that their errors are continuous.
  T variance_weight;

  /// Sets `has_strong_scattering`, and clears `is_determined` if the momentum is not measured.
  ///
  /// That is so if the scattering angle exceeds half of the bending angle, as along the field, and
  /// the errors that depend on the momentum are then arbitrary. Both angles scale as 1 / p.
  FEMTOBARN_HOST_DEVICE void classify_scattering(const T& scattering_angle2,
                                                 const T& bending_angle2,
                                                 const Mask<T>& is_straight,
                                                 const Settings& settings) {
    const auto has_momentum = is_straight || 4 * scattering_angle2 <= bending_angle2;
    // For a slow particle, the ratio of the angles grows as 1 / beta. A curvature that fluctuates
    // downwards thus hides strong scattering, which the kinks still reveal by an improbable chi2.
    const auto has_excess_chi2 = Mask<T>(!(settings.outlier_chi2 < HUGE_VAL)) && chi2 > 2 * ndf + 5;
    const auto has_large_ratio =
        math::select(has_excess_chi2, T(16 * 16), T(8 * 8)) * scattering_angle2 > bending_angle2;
    // The part of the curvature's relative error that scattering causes is at most twice the ratio.
    const T scaled_variance = 1536 * inverse_gamma2 * covariance(state::k, state::k);
    const T scaled_angle2 = 6144 * inverse_gamma2 * scattering_angle2;
    has_strong_scattering =
        !is_straight &&
        (has_large_ratio || (scaled_variance > curvature2 && scaled_angle2 > bending_angle2));
    variance_weight = 1;
    if (math::any(has_strong_scattering)) {
      const T excess = math::min(scaled_variance / curvature2, scaled_angle2 / bending_angle2) - 1;
      assign_where(!has_large_ratio, variance_weight, math::min(0.5 * excess + 0x1p-20, T(1)));
    }
    is_determined = is_determined && ndf >= 0 && has_momentum;
  }

  /// Whether Highland's logarithm is correct to 0.3% if it was taken for `assumed_length` in mm.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Mask<T> matches_medium_length(const T& assumed_length) const {
    return !(16 * math::abs(math::abs(medium_length) - assumed_length) > assumed_length);
  }
};

/// A result at the perigee. Its covariance is of d0, z0, phi, cot theta and the curvature.
template <class T>
struct Estimate : FitSummary<T> {
  Helix<T> helix;  ///< anchored at the perigee
  T d0;
  T method;  ///< the encoded Method that produced this estimate
  T length;  ///< the arc from the perigee to the last hit

  T relative_loss;  ///< the fraction of the momentum that is lost along that arc

  /// Whether the energy loss is too large for a LossDeviation, so that the general fit is needed.
  Mask<T> has_large_loss;
};

/// Returns a Method or a Status as a double, which a SIMD lane can hold.
template <class Enum>
  requires std::is_enum_v<Enum>
FEMTOBARN_HOST_DEVICE constexpr double encode_enum(Enum value) {
  return static_cast<int>(value);
}

/// Returns the helix that has the state `deviation` where the filter ended.
template <class T>
FEMTOBARN_HOST_DEVICE Helix<T> apply_deviations(const T (&deviation)[state::size],
                                                const ReferenceTrajectory<T>& trajectory,
                                                const FilterResult<T>& filtered) {
  const Direction<T>& direction = filtered.direction;
  const T u = deviation[state::u];
  const T psi = deviation[state::psi];
  const T scale = reciprocal_sqrt(1 + psi * psi);
  return {filtered.point + Vector3<T>{-u * direction.y, u * direction.x, deviation[state::v]},
          (direction.x - psi * direction.y) * scale, (direction.y + psi * direction.x) * scale,
          trajectory.helix.curvature + deviation[state::k],
          trajectory.helix.slope + deviation[state::tau]};
}

/// Adds `loss`, which was accumulated along a helix of `curvature`, to `deviation`.
template <class T>
FEMTOBARN_HOST_DEVICE void add_loss_deviation(T (&deviation)[state::size],
                                              const LossDeviation<T>& loss, const T& curvature) {
  FEMTOBARN_UNROLL
  for (int i = 0; i < state::size; ++i) {
    if (i != state::tau) deviation[i] += curvature * loss.values[i];
  }
}

/// Corrects `perigee` for the loss in a uniform medium along `arc`, and returns the relative loss.
template <class T>
FEMTOBARN_HOST_DEVICE T correct_perigee_for_medium(Perigee<T>& perigee,
                                                   const ReferenceTrajectory<T>& trajectory,
                                                   const Arc<T>& arc,
                                                   double inverse_radiation_length) {
  LossDeviation<T> loss;
  loss.cross_medium(trajectory, arc, inverse_radiation_length);
  Helix<T>& helix = perigee.helix;
  const T u = helix.curvature * loss.values[state::u];
  const T psi = helix.curvature * loss.values[state::psi] * perigee.radius_ratio;
  Direction<T> direction{helix.cos_phi, helix.sin_phi};
  const T shift = -perigee.d0 * psi;  // along the track, to the new perigee
  const T scale = reciprocal_sqrt(1 + psi * psi);
  helix.anchor =
      helix.anchor + Vector3<T>{shift * direction.x - u * direction.y,
                                shift * direction.y + u * direction.x,
                                helix.curvature * loss.values[state::v] + shift * helix.slope};
  helix.cos_phi = (direction.x - psi * direction.y) * scale;
  helix.sin_phi = (direction.y + psi * direction.x) * scale;
  helix.curvature += helix.curvature * loss.values[state::k];
  perigee.d0 += u;
  return loss.get_relative_loss();
}

/// Scales the curvature's error from the track's midpoint to its start, and returns whether
/// `relative_loss` is too large for a first-order treatment: if it changes an error by about 2%,
/// if its square exceeds 0.05 of the curvature's relative error, or if it turns the track by 0.03.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> apply_relative_loss(TrackCovariance<T>& covariance,
                                                  const ReferenceTrajectory<T>& trajectory,
                                                  const T& relative_loss, const T& length) {
  // An offset in q/p grows by 2 times the relative loss at beta = 1, and by 4.6 for a small beta.
  const T growth = relative_loss * (4.625 - 2.625 * reciprocal(trajectory.inverse_beta2));
  const T curvature_change = relative_loss * trajectory.helix.curvature;
  covariance.scale_variable(state::k, 1 - 0.5 * growth);
  return growth > 0x1.8p-5 || math::abs(curvature_change * length) > 0x1p-4 ||
         square(curvature_change * relative_loss) > 0x1.4p-9 * covariance(state::k, state::k);
}

/// Takes `covariance` from the end of the filter to the `perigee` of the fitted helix, and stores
/// both and the filter's diagnostics in `estimate`.
template <class T, FitSettings SettingsType>
FEMTOBARN_INLINE_LATE void propagate_to_perigee(Estimate<T>& estimate,
                                                TrackCovariance<T> covariance, Perigee<T> perigee,
                                                ReferenceTrajectory<T> trajectory,
                                                const FilterResult<T>& filtered,
                                                const SettingsType& settings,
                                                const Vector3<T>& reference_point) {
  const T reference_curvature = trajectory.helix.curvature;
  trajectory.set_helix(perigee.helix);
  T relative_loss = filtered.loss.get_relative_loss();

  covariance(state::k, state::k) =
      math::select(trajectory.is_straight, T(0), covariance(state::k, state::k));
  HelixTransport<T, CovarianceAdapter<T, state::size>> transport{{covariance}};
  const T secant = settings.has_uniform_material ? math::sqrt(trajectory.secant2) : T(0);
  estimate.medium_length = filtered.length * secant;
  if (settings.has_uniform_material && !settings.has_beam_spot) {
    // Within 10 mrad of the z axis, the perigee is far from the reference point, and the medium
    // begins at the closest approach in space.
    Arc<T> medium_arc = perigee.arc;
    const auto is_parallel = trajectory.is_straight && trajectory.secant2 > 1e4;
    T vacuum_length = 0;
    if (math::any(is_parallel)) {
      const T height = reference_point.z - perigee.helix.anchor.z;
      const T slope = perigee.helix.slope;
      assign_where(is_parallel, vacuum_length,
                   height * slope * exact_reciprocal(1 + square(slope)));
      const T length = medium_arc.step.length - vacuum_length;
      medium_arc.step =
          select_step<T>(is_parallel, {length, length, 0.5 * length}, medium_arc.step);
    }
    trajectory.medium_length += math::abs(medium_arc.step.length) * secant;
    transport.add_kink(trajectory, propagate_in_material(transport, trajectory, medium_arc,
                                                         filtered.pending_variance,
                                                         settings.inverse_radiation_length));
    trajectory.medium_length = estimate.medium_length;
    if (math::any(is_parallel)) {
      transport.propagate(trajectory, {vacuum_length, vacuum_length, 0.5 * vacuum_length});
    }
    if (settings.has_energy_loss) {
      relative_loss += correct_perigee_for_medium(perigee, trajectory, medium_arc,
                                                  settings.inverse_radiation_length);
    }
  } else {
    transport.add_kink(trajectory, filtered.pending_variance);
    propagate_in_vacuum(transport, trajectory, perigee.arc);
  }
  estimate.has_large_loss = Mask<T>(false);
  if (settings.has_energy_loss) {
    estimate.has_large_loss =
        apply_relative_loss(covariance, trajectory, relative_loss, filtered.length);
  }
  // Rotating a track with d0 != 0 moves its perigee along the track.
  covariance.scale_variable(parameter::phi, perigee.radius_ratio);
  covariance.apply_shear(parameter::phi, parameter::z0, -trajectory.helix.slope * perigee.d0);

  estimate.helix = perigee.helix;
  estimate.d0 = perigee.d0;
  FEMTOBARN_UNROLL
  for (int i = 0; i < covariance_size; ++i) {
    estimate.covariance.elements[i] = covariance.elements[i];
  }
  estimate.ndf = filtered.coordinate_count - math::select(trajectory.is_straight, T(4), T(5));
  estimate.length = filtered.length + perigee.arc.step.length;
  estimate.relative_loss = relative_loss;
  estimate.input_valid = filtered.input_valid;
  estimate.is_ordered = filtered.is_ordered;
  estimate.curvature2 = square(estimate.helix.curvature);
  estimate.inverse_gamma2 = 1 - reciprocal(trajectory.inverse_beta2);

  T scattering_angle2 = filtered.total_kink_variance;
  if (settings.has_uniform_material) {  // a third of a medium's variance mimics a curvature
    scattering_angle2 = (1. / 3) * trajectory.compute_medium_variance(
                                       filtered.length, settings.inverse_radiation_length);
  }
  const T bending_angle2 =
      (square(reference_curvature) + trajectory.curvature_variance) * square(filtered.length);
  estimate.classify_scattering(scattering_angle2, bending_angle2, trajectory.is_straight, settings);
}

/// The tolerances of is_linearization_valid in radians, for the first pass and for later ones.
inline constexpr double first_pass_tolerance = 0.04;
inline constexpr double relinearized_tolerance = 0.002;

/// Whether the estimate is within the angle `tolerance` of its reference everywhere, and close
/// enough in momentum for the scattering to be correct. `psi` is the fitted change of the azimuth.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_linearization_valid(const Estimate<T>& estimate,
                                                     const ReferenceTrajectory<T>& trajectory,
                                                     const T& psi, double tolerance) {
  const Helix<T>& fitted = estimate.helix;
  const T k2 = square(fitted.curvature - trajectory.helix.curvature);
  const double tolerance2 = tolerance * tolerance;
  // Three hits of a long track give a much worse pre-fit than all of them. Its error is random and
  // matters only at a high momentum, where the scattering is a small part of the errors.
  const T momentum_tolerance2 =
      math::select(estimate.ndf > 64, T(6.25 * tolerance2), T(tolerance2));
  return square(psi) < tolerance2 && k2 * square(estimate.length) < 4 * tolerance2 &&
         square(fitted.slope - trajectory.helix.slope) < tolerance2 * trajectory.secant2 &&
         (k2 <= momentum_tolerance2 * square(fitted.curvature) ||
          k2 < 10 * estimate.covariance(state::k, state::k));
}

}  // namespace femtobarn::tracks
