#pragma once

// The backward filter in covariance form, for hits that measure two coordinates.
//
// It has the same solution as BrokenLineCost, in half as many operations: a kink only adds to the
// covariance, and nothing is inverted at the end. The last three hits initialise it exactly, so it
// has no prior. Unlike the information form, it divides by the gaps between those hits and cannot
// take strips. `is_regular` reports whether it has kept its precision.

#include "tracks/model/symmetric_matrix.hpp"
#include "tracks/propagation/transport.hpp"

namespace femtobarn::tracks {

/// A hit's offsets from the reference trajectory in mm, and their covariance in factorised
/// form: the error of v - v_per_u u is independent of that of u.
template <class T>
struct ProjectedHit {
  T u, v;
  T u_variance, v_per_u;
  T v_variance;  ///< for a given u

  FEMTOBARN_HOST_DEVICE void set_covariance(const Symmetric2<T>& covariance) {
    u_variance = covariance.uu;
    v_per_u = covariance.uv * exact_reciprocal(covariance.uu);
    v_variance = covariance.vv - v_per_u * covariance.uv;
  }
};

/// The effect of a thin layer on the state, against the direction of flight.
template <class T>
struct LayerEffect {
  T kink_variance;     ///< of psi
  T curvature_change;  ///< from the energy loss, in 1/mm
};

/// A vector of N variables that a transport can shear, as it does their covariance.
template <class T, int N>
struct StateVector {
  T values[N];

  /// The inverse of the substitution in SymmetricMatrix::apply_shear.
  FEMTOBARN_HOST_DEVICE void apply_shear(int i, int j, const T& factor) {
    values[i] -= factor * values[j];
  }
};

/// The estimate of N variables from the measurements so far.
template <class T, int N>
struct GaussianState {
  StateVector<T, N> mean;
  SymmetricMatrix<T, N> covariance;
  T chi2;

  FEMTOBARN_HOST_DEVICE void apply_shear(int i, int j, const T& factor) {
    mean.apply_shear(i, j, factor);
    CovarianceAdapter<T, N>{covariance}.apply_shear(i, j, factor);
  }

  /// Applies a measurement whose `residual` has `variance`, and `cross` as its covariance with
  /// each variable.
  FEMTOBARN_HOST_DEVICE void update(const T (&cross)[N], const T& residual, const T& variance) {
    const T weight = exact_reciprocal(variance);
    chi2 += weight * square(residual);
    FEMTOBARN_UNROLL
    for (int i = 0; i < N; ++i) {
      const T gain = weight * cross[i];
      mean.values[i] += gain * residual;
      FEMTOBARN_UNROLL
      for (int j = i; j < N; ++j) covariance(i, j) -= gain * cross[j];
    }
  }

  /// Applies a measurement of variable 0, and returns the variance of its residual.
  FEMTOBARN_HOST_DEVICE T measure_first_variable(const T& value, const T& variance) {
    T cross[N];
    FEMTOBARN_UNROLL
    for (int i = 0; i < N; ++i) cross[i] = covariance(0, i);
    const T residual_variance = cross[0] + variance;
    update(cross, value - mean.values[0], residual_variance);
    return residual_variance;
  }
};

/// The filter of the transverse coordinates alone, whose chi2 is chi2_circle.
template <class T>
struct CircleFilter : GaussianState<T, 3> {
  static constexpr int u = 0, psi = 1, k = 2;

  /// Crosses `layer` and the `step` that leads to it, and adds the `hit` at the step's start.
  FEMTOBARN_HOST_DEVICE void advance(const ReferenceTrajectory<T>& trajectory,
                                     const LayerEffect<T>& layer, const Step<T>& step,
                                     const ProjectedHit<T>& hit) {
    this->mean.values[k] += layer.curvature_change;
    this->covariance(psi, psi) += layer.kink_variance;
    this->covariance(k, k) +=
        layer.kink_variance * (trajectory.secant2 * square(trajectory.k_per_tau));
    apply_transverse_shears<u, psi, k>(*this, trajectory, step, [] {});
    this->measure_first_variable(hit.u, hit.u_variance);
  }
};

/// The filter of the full state. Call `start`, `determine_curvature` and `measure_v` for the last
/// three hits, and then `propagate`, `measure_u` and `measure_v` for each other one.
template <class T>
struct HelixFilter : GaussianState<T, state::size> {
  using Base = GaussianState<T, state::size>;
  using Base::covariance, Base::mean;
  static constexpr int u = state::u, v = state::v, psi = state::psi, tau = state::tau, k = state::k;
  static_assert(u == 0 && k == state::size - 1);

  /// The largest ratio of a residual's variance to its hit's. An update loses as many bits.
  static constexpr double max_variance_ratio = 0x1p26;

  Mask<T> is_regular;  ///< whether no update has exceeded max_variance_ratio

  /// Sets the state before the `layer` of the last hit but one, `inner`, from that hit and the
  /// `last`, for k = 0. Returns the state's derivative by k, which is not yet measured.
  FEMTOBARN_HOST_DEVICE StateVector<T, state::size> start(const ReferenceTrajectory<T>& trajectory,
                                                          const ProjectedHit<T>& last,
                                                          const Step<T>& step,
                                                          const ProjectedHit<T>& inner,
                                                          const LayerEffect<T>& layer) {
    // With the turning angle a, the inverse of the step's Jacobian is
    //   psi = (u_last - cos(a) u) / sine_length - tangent_length k,
    //   tau = (w_last - w) / length + tau_per_k k,
    // where w_last = v_last + skew u_last and w = v - skew u.
    const Helix<T>& helix = trajectory.helix;
    const T inverse_sine = exact_reciprocal(step.sine_length);
    const T inverse_length = exact_reciprocal(step.length);
    const T tangent = helix.curvature * step.tangent_length;
    const T skew = helix.slope * tangent;
    const T psi_per_u = helix.curvature * tangent - inverse_sine;
    const T tau_per_k =
        inverse_length * (helix.slope * trajectory.radius * (step.length - step.sine_length) -
                          skew * step.sine_length * step.tangent_length);
    mean = {
        {inner.u, inner.v,
         inverse_sine * last.u + psi_per_u * inner.u + step.tangent_length * layer.curvature_change,
         inverse_length * (last.v - inner.v + skew * (last.u + inner.u)) -
             tau_per_k * layer.curvature_change,
         T(0)}};

    const T last_w_per_u = last.v_per_u + skew;
    const T last_uw = last_w_per_u * last.u_variance;
    const T inner_w_per_u = inner.v_per_u - skew;
    const T inner_uw = inner_w_per_u * inner.u_variance;
    const T w_variance =
        last.v_variance + inner.v_variance + last_w_per_u * last_uw + inner_w_per_u * inner_uw;
    // The layer's kink in tau also changes k, and so the terms above that are proportional to k.
    const T slope_variance = layer.kink_variance * trajectory.secant2;
    const T psi_per_kink = step.tangent_length * trajectory.k_per_tau;
    const T tau_per_kink = 1 - tau_per_k * trajectory.k_per_tau;
    covariance = SymmetricMatrix<T, state::size>::zero();
    covariance(u, u) = inner.u_variance;
    covariance(u, v) = inner.v_per_u * inner.u_variance;
    covariance(v, v) = inner.v_variance + inner.v_per_u * covariance(u, v);
    covariance(u, psi) = psi_per_u * covariance(u, u);
    covariance(v, psi) = psi_per_u * covariance(u, v);
    covariance(u, tau) = -inverse_length * inner_uw;
    covariance(v, tau) = -inverse_length * (inner.v_variance + inner.v_per_u * inner_uw);
    covariance(psi, psi) = layer.kink_variance + square(inverse_sine) * last.u_variance +
                           psi_per_u * covariance(u, psi) +
                           psi_per_kink * (slope_variance * psi_per_kink);
    covariance(psi, tau) = inverse_length * inverse_sine * last_uw +
                           psi_per_u * covariance(u, tau) +
                           tau_per_kink * (slope_variance * psi_per_kink);
    covariance(tau, tau) =
        square(inverse_length) * w_variance + slope_variance * square(tau_per_kink);
    this->chi2 = 0;
    return {{T(0), T(0), -step.tangent_length, tau_per_k, T(1)}};
  }

  /// Takes the result of `start`, and its `derivative` by k, across `step` to the third `hit`
  /// from the end. Sets k to the value with which the state has that hit's u.
  FEMTOBARN_HOST_DEVICE void determine_curvature(const ReferenceTrajectory<T>& trajectory,
                                                 StateVector<T, state::size> derivative,
                                                 const Step<T>& step, const ProjectedHit<T>& hit) {
    HelixTransport<T, FixedCurvatureView>{{*this}}.propagate(trajectory, step);
    HelixTransport<T, StateVector<T, state::size>&>{derivative}.propagate(trajectory, step);
    const T k_per_u = exact_reciprocal(derivative.values[u]);
    const T residual = hit.u - mean.values[u];
    const T residual_variance = covariance(u, u) + hit.u_variance;
    T gain[state::size];
    FEMTOBARN_UNROLL
    for (int i = 1; i < k; ++i) gain[i] = derivative.values[i] * k_per_u;
    FEMTOBARN_UNROLL
    for (int i = 1; i < k; ++i) {
      const T cross = gain[i] * residual_variance - covariance(u, i);
      FEMTOBARN_UNROLL
      for (int j = i; j < k; ++j) covariance(i, j) += gain[j] * cross - gain[i] * covariance(u, j);
      covariance(i, k) = k_per_u * cross;
      covariance(u, i) = gain[i] * hit.u_variance;
      mean.values[i] += gain[i] * residual;
    }
    covariance(u, u) = hit.u_variance;
    covariance(u, k) = k_per_u * hit.u_variance;
    covariance(k, k) = square(k_per_u) * residual_variance;
    mean.values[u] = hit.u;
    mean.values[k] = k_per_u * residual;
    is_regular = residual_variance < max_variance_ratio * hit.u_variance;
  }

  /// Returns the transverse part of the state. Until a v is measured, that is the circle's filter.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE CircleFilter<T> extract_circle() const {
    return {{{{mean.values[u], mean.values[psi], mean.values[k]}},
             {{covariance(u, u), covariance(u, psi), covariance(u, k), covariance(psi, psi),
               covariance(psi, k), covariance(k, k)}},
             T(0)}};
  }

  /// Crosses `layer` and the `step` that leads to it.
  FEMTOBARN_HOST_DEVICE void propagate(const ReferenceTrajectory<T>& trajectory,
                                       const LayerEffect<T>& layer, const Step<T>& step) {
    mean.values[k] += layer.curvature_change;
    HelixTransport<T, CovarianceAdapter<T, state::size>>{{covariance}}.add_kink(
        trajectory, layer.kink_variance);
    HelixTransport<T, Base&>{*this}.propagate(trajectory, step);
  }

  FEMTOBARN_HOST_DEVICE void measure_u(const ProjectedHit<T>& hit) {
    const T residual_variance = this->measure_first_variable(hit.u, hit.u_variance);
    is_regular = is_regular && residual_variance < max_variance_ratio * hit.u_variance;
  }

  /// Applies the combination of v and u whose error is independent of that of u.
  FEMTOBARN_HOST_DEVICE void measure_v(const ProjectedHit<T>& hit) {
    const T& v_per_u = hit.v_per_u;
    T cross[state::size];
    FEMTOBARN_UNROLL
    for (int i = 0; i < state::size; ++i) cross[i] = covariance(v, i) - v_per_u * covariance(u, i);
    const T residual_variance = hit.v_variance + cross[v] - v_per_u * cross[u];
    this->update(cross, hit.v - mean.values[v] - v_per_u * (hit.u - mean.values[u]),
                 residual_variance);
    is_regular = is_regular && residual_variance < max_variance_ratio * hit.v_variance;
  }

 private:
  /// Shears the state while k is 0 and has no covariance.
  struct FixedCurvatureView {
    Base& estimate;

    FEMTOBARN_HOST_DEVICE void apply_shear(int i, int j, const T& factor) {
      if (j == k) return;
      estimate.mean.apply_shear(i, j, factor);
      // The elements of k are overwritten later, so the compiler removes their updates.
      CovarianceAdapter<T, state::size>{estimate.covariance}.apply_shear(i, j, factor);
    }
  };
};

}  // namespace femtobarn::tracks
