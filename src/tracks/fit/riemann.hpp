#pragma once

// The Riemann fit (Strandlie and Wroldsen, CHEP 2000): on the paraboloid (x, y, x^2 + y^2) a circle
// is a plane, which an eigenvector gives without iteration. A line in arc length and z follows.
//
// The hits' weight matrix, which includes scattering, is never formed: the backward filter applies
// it to the lifted coordinates in a time linear in the hit count. The coordinates are in the frame
// of the pre-fit, so the fit is invariant under rotations about the beam.

#include "tracks/fit/estimate.hpp"

namespace femtobarn::tracks {

namespace riemann_detail {

/// The cost in the scattering's u, psi and k, and in the four coefficients of the plane
/// c + n . (x, y, x^2 + y^2), whose value at a hit is the hit's distance from the circle.
template <class T>
struct PlaneCost : TransverseTransport<T, 7> {
  static constexpr int c = 3, x = 4, y = 5, r2 = 6;

  /// Whether each hit's errors in u and v are independent enough for two separate fits.
  Mask<T> is_separable = Mask<T>(true);

  FEMTOBARN_HOST_DEVICE void add_measurement(const ReferenceTrajectory<T>& /*trajectory*/,
                                             int hit_index, const ClosestApproach<T>& approach,
                                             const Measurement<T>& measurement) {
    const Symmetric2<T>& covariance = measurement.total_errors.covariance;
    const T weight = reciprocal(covariance.uu);
    const int indices[5] = {this->u, c, x, y, r2};
    const T row[5] = {T(-1), T(1), approach.longitudinal, approach.lateral,
                      square(approach.longitudinal) + square(approach.lateral)};
    FEMTOBARN_UNROLL
    for (int i = 0; i < 5; ++i) {
      FEMTOBARN_UNROLL
      for (int j = i; j < 5; ++j) this->matrix(indices[i], indices[j]) += weight * row[i] * row[j];
    }
    if (hit_index == beam_spot_index) return;
    is_separable = is_separable && measurement.coordinate_count == 2 &&
                   square(covariance.uv) < 0.3 * covariance.uu * covariance.vv;
  }
};

template <class T>
struct CircleFit {
  Helix<T> helix;
  T sin_psi;  ///< of its angle to the pre-fit, at the first hit
  T chi2;
};

/// Returns the circle of the plane that minimises `cost`. Coordinates are divided by
/// `track_length`, to be of order 1.
template <class T>
FEMTOBARN_HOST_DEVICE CircleFit<T> solve_circle(const PlaneCost<T>& cost,
                                                const ReferenceTrajectory<T>& trajectory,
                                                const T& track_length) {
  constexpr int constant = 0, x = 1, y = 2, r2 = 3;
  SymmetricMatrix<T, 4> moments;
  FEMTOBARN_UNROLL
  for (int i = 0; i < 4; ++i) {
    FEMTOBARN_UNROLL
    for (int j = i; j < 4; ++j) moments(i, j) = cost.matrix(cost.c + i, cost.c + j);
  }
  const T inverse_length = reciprocal(track_length);
  moments.scale_variable(x, inverse_length);
  moments.scale_variable(y, inverse_length);
  moments.scale_variable(r2, square(inverse_length));
  moments.template sweep<1>();  // leaves the weighted mean and the scatter matrix about it
  if (math::any(trajectory.is_straight)) {
    moments.fix_variable(r2, trajectory.is_straight);
    moments(r2, r2) =
        math::select(trajectory.is_straight, 2 * (moments(x, x) + moments(y, y)), moments(r2, r2));
  }
  EigenSystem<T> eigen_system =
      symmetric_eigen_closed_form(Symmetric3<T>{moments(x, x), moments(x, y), moments(y, y),
                                                moments(x, r2), moments(y, r2), moments(r2, r2)});
  Vector3<T> n = math::copysign(T(1), eigen_system.vectors[0].y) * eigen_system.vectors[0];
  n.z = math::select(trajectory.is_straight, T(0), n.z);
  const T c =
      -dot(n, Vector3<T>{moments(constant, x), moments(constant, y), moments(constant, r2)});

  // The gradient of the plane's value is (n.x, n.y) at the first hit, and has the length h on the
  // circle. No centre or radius is needed.
  const T n2 = n.x * n.x + n.y * n.y;
  const T h2 = n2 - 4 * n.z * c;
  const T inverse_n = reciprocal_sqrt(n2);
  const T inverse_h = reciprocal_sqrt(h2);
  const T offset = -2 * c * track_length * reciprocal(n2 * inverse_n + h2 * inverse_h);
  const Helix<T>& reference = trajectory.helix;
  const T cos_phi = (n.y * reference.cos_phi + n.x * reference.sin_phi) * inverse_n;
  const T sin_phi = (n.y * reference.sin_phi - n.x * reference.cos_phi) * inverse_n;
  Vector3<T> anchor{reference.anchor.x - offset * sin_phi, reference.anchor.y + offset * cos_phi,
                    reference.anchor.z};
  return {{anchor, cos_phi, sin_phi, -2 * n.z * inverse_h * inverse_length, reference.slope},
          -n.x * inverse_n,
          clamp_below(eigen_system.values[0], 0) * square(track_length * inverse_h)};
}

/// The cost in v and tau. A track that is offset from the circle has a different arc length, which
/// is corrected with the measured offsets u.
template <class T>
struct LineCost {
  static constexpr int v = 0, tau = 1, constant = 2;
  static constexpr int state_size = 2;
  SymmetricMatrix<T, 3> matrix = SymmetricMatrix<T, 3>::zero();
  T previous_u = 0;
  T half_length = 0;  ///< of the arc since the previous hit, for the trapezoidal integral of u

  FEMTOBARN_HOST_DEVICE void add_kink(const ReferenceTrajectory<T>& trajectory, const T& variance) {
    matrix.add_process_noise(tau, variance * trajectory.secant2);
  }

  FEMTOBARN_HOST_DEVICE void propagate(const ReferenceTrajectory<T>& /*trajectory*/,
                                       const Step<T>& step) {
    matrix.apply_shear(v, tau, step.length);
    half_length += 0.5 * step.length;
  }

  FEMTOBARN_HOST_DEVICE void add_measurement(const ReferenceTrajectory<T>& trajectory,
                                             int hit_index, const ClosestApproach<T>& /*approach*/,
                                             const Measurement<T>& measurement) {
    const Helix<T>& helix = trajectory.helix;
    matrix.apply_shear(v, constant,
                       -helix.slope * helix.curvature * half_length * (previous_u + measurement.u));
    previous_u = measurement.u;
    half_length = 0;
    T weight = reciprocal(measurement.total_errors.covariance.vv);
    // A beam spot that leaves z free has one coordinate.
    if (hit_index == beam_spot_index) weight *= measurement.coordinate_count - 1;
    matrix(v, v) += weight;
    matrix(v, constant) -= weight * measurement.v;
    matrix(constant, constant) += weight * square(measurement.v);
  }
};

}  // namespace riemann_detail

/// `trajectory` is anchored at the first hit, and `track_length` is the approximate arc length.
template <class T, TrackInput<T> Track, FitSettings SettingsType>
FEMTOBARN_INLINE_LATE void fit_riemann(Estimate<T>& estimate, const Track& track,
                                       const SettingsType& settings,
                                       const MomentumModel<T>& momentum_model,
                                       const ReferenceTrajectory<T>& trajectory,
                                       const T& track_length) {
  using namespace riemann_detail;
  PlaneCost<T> plane;
  LossDeviation<T> loss = run_backward_filter<false>(track, settings, trajectory, plane).loss;
  CircleFit<T> circle = solve_circle(plane, trajectory, track_length);

  // To first order, the plane's errors are those of the least-squares circle, whose information
  // matrix the filter has left in the block of u, psi and k.
  constexpr int circle_size = PlaneCost<T>::state_size;
  SymmetricMatrix<T, circle_size> information;
  FEMTOBARN_UNROLL
  for (int i = 0; i < circle_size; ++i) {
    FEMTOBARN_UNROLL
    for (int j = i; j < circle_size; ++j) information(i, j) = plane.matrix(i, j);
  }
  if (math::any(trajectory.is_straight)) information.fix_variable(plane.k, trajectory.is_straight);
  estimate.is_determined = information.template sweep<circle_size>();

  ReferenceTrajectory<T> circle_trajectory(circle.helix, momentum_model, settings);
  circle_trajectory.medium_length = trajectory.medium_length;
  LineCost<T> line;
  FilterResult<T> filtered = run_backward_filter<false>(track, settings, circle_trajectory, line);
  estimate.is_determined =
      line.matrix.template sweep<LineCost<T>::state_size>() && estimate.is_determined;

  auto covariance = TrackCovariance<T>::zero();
  const int circle_indices[circle_size] = {state::u, state::psi, state::k};
  FEMTOBARN_UNROLL
  for (int i = 0; i < circle_size; ++i) {
    FEMTOBARN_UNROLL
    for (int j = i; j < circle_size; ++j) {
      covariance(circle_indices[i], circle_indices[j]) = -information(i, j);
    }
  }
  covariance(state::v, state::v) = -line.matrix(line.v, line.v);
  covariance(state::v, state::tau) = -line.matrix(line.v, line.tau);
  covariance(state::tau, state::tau) = -line.matrix(line.tau, line.tau);
  estimate.chi2_circle = circle.chi2;
  estimate.chi2 = circle.chi2 + clamp_below(line.matrix(line.constant, line.constant), 0);

  T deviation[state::size] = {T(0), -line.matrix(line.v, line.constant), T(0),
                              -line.matrix(line.tau, line.constant), T(0)};
  if (settings.has_energy_loss) {
    // The circle and the line each get back the deviation that their own pass subtracted.
    loss.values[state::v] = 0;
    add_loss_deviation(deviation, loss, trajectory.helix.curvature);
    deviation[state::v] += circle.helix.curvature * filtered.loss.values[state::v];
  }
  Vector3<T> reference_point = load_reference<T>(track, settings);
  Helix<T> fitted = apply_deviations(deviation, circle_trajectory, filtered);
  propagate_to_perigee(estimate, covariance, find_perigee(fitted, reference_point),
                       circle_trajectory, filtered, settings, reference_point);
  estimate.method = encode_enum(Method::riemann);

  // On a steep track with a large turning angle, z measures the curvature too. Below these bounds,
  // neglecting that degrades the resolution of q/pT by less than 8%.
  const auto has_small_turn =
      square(circle_trajectory.k_per_tau * filtered.length) * circle_trajectory.secant2 < 0.625 &&
      square(circle.helix.curvature * filtered.length) < 4;
  // The line fit takes the arc lengths as exact. An error dk of the curvature changes the length L
  // by up to curvature dk L^3 / 12, which is reached if the hits are bunched at both ends. That may
  // add at most 5% to the variance of the slope.
  const T slope_per_k =
      (1. / 12) * estimate.helix.slope * circle.helix.curvature * square(filtered.length);
  const auto is_decoupled = square(slope_per_k) * estimate.covariance(state::k, state::k) <
                            0.05 * estimate.covariance(state::tau, state::tau);
  estimate.converged =
      is_linearization_valid(estimate, trajectory, circle.sin_psi, first_pass_tolerance) &&
      filtered.is_localized && plane.is_separable && has_small_turn && is_decoupled;
}

}  // namespace femtobarn::tracks
