#pragma once

// Linear transport of the state (see model/parameters.hpp) along a reference helix.
//
// As functions of the arc length, u' = psi, psi' = k - curvature^2 u and
// v' = tau - slope curvature u, and material adds random kinks. A cost is the minimum chi2 of all
// hits and kinks beyond some point of the track, as a quadratic form in the state at that point.

#include "tracks/model/parameters.hpp"
#include "tracks/propagation/helix.hpp"
#include "tracks/propagation/ionization.hpp"
#include "tracks/propagation/material.hpp"

namespace femtobarn::tracks {

/// The relation between a track's curvature and its momentum.
template <class T>
struct MomentumModel {
  T curvature_per_q_over_pt;
  Mask<T> is_straight;  ///< the field is 0, so the momentum is given and not measured
  T q_over_p;           ///< of a straight track, in 1/GeV
  T mass;               ///< in GeV
};

/// The helix about which a fit is linearised, and the constants of its steps and kinks.
template <class T>
struct ReferenceTrajectory {
  Helix<T> helix;
  T secant2;               ///< 1 + slope^2
  T radius;                ///< 1 / curvature, or 0 if the curvature is negligible
  T highland_scale;        ///< see compute_highland_scale
  T inverse_beta2;         ///< of the particle
  T k_per_tau;             ///< a kink conserves p, so one in the slope changes the curvature
  T curvature_variance;    ///< added to the squared curvature that determines the scattering
  T loss_rate = T(0);      ///< the fraction of the momentum that is lost per radiation length
  T medium_length = T(0);  ///< the whole path through a uniform medium, in mm
  Mask<T> is_straight;

  template <FitSettings SettingsType>
  FEMTOBARN_HOST_DEVICE ReferenceTrajectory(const Helix<T>& reference_helix,
                                            const MomentumModel<T>& momentum_model,
                                            const SettingsType& settings, const T& variance = T(0))
      : secant2(1 + square(reference_helix.slope)),
        curvature_variance(variance),
        is_straight(momentum_model.is_straight) {
    set_helix(reference_helix);
    const T cos2 = reciprocal(secant2);
    const T inverse_momentum2 =
        math::select(is_straight, square(momentum_model.q_over_p),
                     (square(helix.curvature) + variance) *
                         square(reciprocal(momentum_model.curvature_per_q_over_pt)) * cos2);
    inverse_beta2 = compute_inverse_beta2(momentum_model.mass, inverse_momentum2);
    highland_scale = compute_highland_scale(secant2, inverse_momentum2);
    k_per_tau = helix.curvature * helix.slope * cos2;
    if (settings.has_energy_loss) {
      const T finite_inverse2 = clamp_below(inverse_momentum2, 0x1p-80);
      const T energy_factor2 = finite_inverse2 * inverse_beta2;  // dp / p = dE / (beta p)
      loss_rate = positive_sqrt(energy_factor2) *
                  compute_stopping_power(settings.loss_model, momentum_model.mass,
                                         reciprocal(finite_inverse2))
                      .value;
    }
  }

  /// Replaces the helix by a nearby one, without changing the scattering.
  FEMTOBARN_HOST_DEVICE void set_helix(const Helix<T>& nearby_helix) {
    helix = nearby_helix;
    radius = math::select(math::abs(helix.curvature) > 0x1p-27, reciprocal(helix.curvature), T(0));
  }

  /// Returns the variance of psi from a path of `radiation_lengths`.
  FEMTOBARN_HOST_DEVICE T compute_kink_variance(const T& radiation_lengths) const {
    return compute_highland_variance(highland_scale, inverse_beta2, radiation_lengths);
  }

  /// Returns the variance of psi from an arc through a uniform medium. Highland's logarithm takes
  /// `medium_length`, so that the sum over all arcs does not depend on their number.
  FEMTOBARN_HOST_DEVICE T compute_medium_variance(const T& arc_length,
                                                  double inverse_radiation_length) const {
    const T path = compute_radiation_lengths(arc_length, secant2, inverse_radiation_length);
    const T whole_path = clamp_below(path, medium_length * inverse_radiation_length + 1e-30);
    return compute_kink_variance(whole_path) * path * reciprocal(whole_path);
  }

  /// Returns the approximate variance of u after an arc through a typical tracker, in mm^2.
  FEMTOBARN_HOST_DEVICE T predict_position_variance(const T& arc_length) const {
    return 0.1 + 0.02 * highland_scale * inverse_beta2 * square(arc_length);
  }
};

/// A cost or a covariance that can be moved towards the start of a track. `add_kink` takes it
/// across a scatterer with the given variance of psi, and `propagate` from the end of a step to the
/// start.
template <class Quantity, class T>
concept Transportable =
    requires(Quantity& quantity, ReferenceTrajectory<T> trajectory, T variance, Step<T> step) {
      quantity.add_kink(trajectory, variance);
      quantity.propagate(trajectory, step);
    };

/// Takes a matrix in (u, psi, k) from the end of a step to its start. The exact Jacobian is a
/// product of shears; `apply_midpoint_shears()` is called before the last one.
template <int U, int Psi, int K, class T, class Matrix, std::invocable Callback>
FEMTOBARN_HOST_DEVICE void apply_transverse_shears(Matrix& matrix,
                                                   const ReferenceTrajectory<T>& trajectory,
                                                   const Step<T>& step,
                                                   const Callback& apply_midpoint_shears) {
  matrix.apply_shear(U, Psi, step.tangent_length);
  matrix.apply_shear(Psi, K, step.sine_length);
  matrix.apply_shear(Psi, U, -square(trajectory.helix.curvature) * step.sine_length);
  apply_midpoint_shears();
  matrix.apply_shear(U, Psi, step.tangent_length);
}

/// Transports an N x N cost of the transverse projection, whose first unknowns are u, psi and k.
template <class T, int N>
struct TransverseTransport {
  static constexpr int u = 0, psi = 1, k = 2;
  static constexpr int state_size = 3;
  SymmetricMatrix<T, N> matrix = SymmetricMatrix<T, N>::zero();

  FEMTOBARN_HOST_DEVICE void add_kink(const ReferenceTrajectory<T>& trajectory, const T& variance) {
    matrix.add_process_noise(psi, variance);
    matrix.add_process_noise(k, variance * (trajectory.secant2 * square(trajectory.k_per_tau)));
  }

  FEMTOBARN_HOST_DEVICE void propagate(const ReferenceTrajectory<T>& trajectory,
                                       const Step<T>& step) {
    apply_transverse_shears<u, psi, k>(matrix, trajectory, step, [] {});
  }
};

/// Transports a cost in the full state or, through a CovarianceAdapter, its covariance.
template <class T, class Matrix>
struct HelixTransport {
  Matrix matrix;

  FEMTOBARN_HOST_DEVICE void add_kink(const ReferenceTrajectory<T>& trajectory, const T& variance) {
    matrix.add_process_noise(state::psi, variance);
    matrix.add_process_noise(state::tau, state::k, trajectory.k_per_tau,
                             variance * trajectory.secant2);
  }

  FEMTOBARN_HOST_DEVICE void propagate(const ReferenceTrajectory<T>& trajectory,
                                       const Step<T>& step) {
    apply_transverse_shears<state::u, state::psi, state::k>(matrix, trajectory, step, [&] {
      const Helix<T>& helix = trajectory.helix;
      matrix.apply_shear(state::v, state::tau, step.length);
      matrix.apply_shear(state::v, state::u, -helix.slope * helix.curvature * step.sine_length);
      matrix.apply_shear(state::v, state::k,
                         helix.slope * trajectory.radius * (step.sine_length - step.length));
    });
  }
};

/// Takes `quantity` backwards along an arc through a uniform medium, after a kink of
/// `pending_variance`. Returns the variance of the kink that is pending at the arc's start.
///
/// Simpson's rule puts a sixth of the medium at each end and the rest at the midpoint, which is
/// exact for offsets, angles and their correlation.
template <class T, Transportable<T> Quantity>
FEMTOBARN_HOST_DEVICE T propagate_in_material(Quantity& quantity,
                                              const ReferenceTrajectory<T>& trajectory,
                                              const Arc<T>& arc, const T& pending_variance,
                                              double inverse_radiation_length) {
  const T end_variance =
      (1. / 6) * trajectory.compute_medium_variance(arc.step.length, inverse_radiation_length);
  Step<T> half_step = arc.compute_half_step(trajectory.helix.curvature);
  T variance = pending_variance + end_variance;
  FEMTOBARN_NO_UNROLL
  for (int half = 0; half < 2; ++half) {
    quantity.add_kink(trajectory, variance);
    quantity.propagate(trajectory, half_step);
    variance = 4 * end_variance;
  }
  return end_variance;
}

/// Takes `quantity` backwards along an arc without material. An arc of about half a turn is taken
/// in two steps, because tan(a / 2) diverges there.
template <class T, Transportable<T> Quantity>
FEMTOBARN_HOST_DEVICE void propagate_in_vacuum(Quantity& quantity,
                                               const ReferenceTrajectory<T>& trajectory,
                                               const Arc<T>& arc) {
  Step<T> step = arc.step;
  if (const auto is_split = arc.cos_angle < -0.5; math::any(is_split)) [[unlikely]] {
    Step<T> half_step = arc.compute_half_step(trajectory.helix.curvature);
    quantity.propagate(trajectory, select_step<T>(is_split, half_step, {T(0), T(0), T(0)}));
    step = select_step<T>(is_split, half_step, step);
  }
  quantity.propagate(trajectory, step);
}

/// The deviation from a helix that a small energy loss causes, over the helix's curvature. It is 0
/// at the last hit, and is accumulated towards the start of the track. The fits subtract it from
/// the hits, so that their costs are those of a helix.
template <class T>
struct LossDeviation {
  T values[state::size] = {T(0), T(0), T(0), T(0), T(0)};

  /// Returns the fraction of the momentum that has been lost.
  FEMTOBARN_HOST_DEVICE T get_relative_loss() const { return -values[state::k]; }

  FEMTOBARN_HOST_DEVICE void cross_layer(const ReferenceTrajectory<T>& trajectory,
                                         const T& radiation_lengths) {
    values[state::k] -= trajectory.loss_rate * radiation_lengths;
  }

  /// Crosses a uniform medium, by Simpson's rule as in propagate_in_material.
  FEMTOBARN_HOST_DEVICE void cross_medium(const ReferenceTrajectory<T>& trajectory,
                                          const Arc<T>& arc, double inverse_radiation_length) {
    const T sixth = (1. / 6) * compute_radiation_lengths(arc.step.length, trajectory.secant2,
                                                         inverse_radiation_length);
    Step<T> half_step = arc.compute_half_step(trajectory.helix.curvature);
    cross_layer(trajectory, sixth);
    propagate(trajectory, half_step);
    cross_layer(trajectory, 4 * sixth);
    propagate(trajectory, half_step);
    cross_layer(trajectory, sixth);
  }

  FEMTOBARN_HOST_DEVICE void propagate(const ReferenceTrajectory<T>& trajectory,
                                       const Step<T>& step) {
    HelixTransport<T, LossDeviation&>{*this}.propagate(trajectory, step);
  }

  /// The inverse of the substitution in SymmetricMatrix::apply_shear. The slope never deviates.
  FEMTOBARN_HOST_DEVICE void apply_shear(int i, int j, const T& factor) {
    if (j != state::tau) values[i] -= factor * values[j];
  }

  /// A kink does not change the mean deviation.
  FEMTOBARN_HOST_DEVICE void add_kink(const ReferenceTrajectory<T>& /*trajectory*/,
                                      const T& /*variance*/) {}
};

}  // namespace femtobarn::tracks
