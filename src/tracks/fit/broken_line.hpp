#pragma once

// The broken-line fit (Blobel, NIM A 566 (2006) 5), with both projections in one system as in the
// general broken lines (NIM A 673 (2012) 107).
//
// The fit minimises the squared residuals of the hits plus the squared kinks, each over its
// variance. The normal equations are banded, and eliminating them from the last hit backwards
// involves only five unknowns at a time. The eliminated unknowns are kinks, not offsets, so nothing
// is divided by a scattering variance or by the distance between hits, and either may be 0.

#include "tracks/fit/estimate.hpp"

namespace femtobarn::tracks {

/// The cost in the full state.
template <class T>
struct HelixCost : HelixTransport<T, SymmetricMatrix<T, state::size + 1>> {
  using Matrix = SymmetricMatrix<T, state::size + 1>;
  using HelixTransport<T, Matrix>::matrix;

  FEMTOBARN_HOST_DEVICE HelixCost() { matrix = Matrix::zero(); }

  FEMTOBARN_HOST_DEVICE void add_hit(const T& u, const T& v, const Symmetric2<T>& weight) {
    const T weighted_u = weight.uu * u + weight.uv * v;
    const T weighted_v = weight.uv * u + weight.vv * v;
    matrix(state::u, state::u) += weight.uu;
    matrix(state::u, state::v) += weight.uv;
    matrix(state::v, state::v) += weight.vv;
    matrix(state::u, state::constant) -= weighted_u;
    matrix(state::v, state::constant) -= weighted_v;
    matrix(state::constant, state::constant) += weighted_u * u + weighted_v * v;
  }

  /// Minimises the cost in place; see SymmetricMatrix::sweep.
  FEMTOBARN_HOST_DEVICE Mask<T> solve(const Mask<T>& is_straight) {
    if (math::any(is_straight)) matrix.fix_variable(state::k, is_straight);
    return matrix.template sweep<state::size>();
  }

  /// After solve(), sets the state at the minimum and its covariance, and returns the minimum.
  FEMTOBARN_HOST_DEVICE T read_solution(T (&deviation)[state::size],
                                        TrackCovariance<T>& covariance) const {
    FEMTOBARN_UNROLL
    for (int i = 0; i < state::size; ++i) {
      deviation[i] = -matrix(i, state::constant);
      FEMTOBARN_UNROLL
      for (int j = i; j < state::size; ++j) covariance(i, j) = -matrix(i, j);
    }
    return clamp_below(matrix(state::constant, state::constant), 0);
  }
};

/// The part of a Measurement that BrokenLineCost needs.
template <class T>
struct WeightedHit {
  T u, v;
  Symmetric2<T> weight;
  T circle_weight;
};

/// `is_used` is 1, or 0 to exclude the hit.
template <class T>
FEMTOBARN_HOST_DEVICE WeightedHit<T> make_weighted_hit(const Measurement<T>& measurement,
                                                       const T& is_used = T(1)) {
  const Symmetric2<T>& weight = measurement.weight;
  return {measurement.u,
          measurement.v,
          {is_used * weight.uu, is_used * weight.uv, is_used * weight.vv},
          is_used * reciprocal(measurement.total_errors.covariance.uu)};
}

/// The cost of the transverse coordinates alone.
template <class T>
struct CircleCost : TransverseTransport<T, 4> {
  static constexpr int constant = 3;
};

/// The costs of the helix and of its circle. The circle's minimum is chi2_circle, and the
/// difference of the minima is chi2_line; these are independent chi2 variables.
template <class T>
struct BrokenLineCost {
  HelixCost<T> helix;
  CircleCost<T> circle;

  FEMTOBARN_HOST_DEVICE void add_kink(const ReferenceTrajectory<T>& trajectory, const T& variance) {
    helix.add_kink(trajectory, variance);
    circle.add_kink(trajectory, variance);
  }

  FEMTOBARN_HOST_DEVICE void propagate(const ReferenceTrajectory<T>& trajectory,
                                       const Step<T>& step) {
    helix.propagate(trajectory, step);
    circle.propagate(trajectory, step);
  }

  FEMTOBARN_HOST_DEVICE void add_measurement(const ReferenceTrajectory<T>& /*trajectory*/,
                                             int /*hit_index*/,
                                             const ClosestApproach<T>& /*approach*/,
                                             const Measurement<T>& measurement) {
    add_hit(make_weighted_hit(measurement));
  }

  FEMTOBARN_HOST_DEVICE void add_hit(const WeightedHit<T>& hit) {
    helix.add_hit(hit.u, hit.v, hit.weight);
    circle.matrix(circle.u, circle.u) += hit.circle_weight;
    circle.matrix(circle.u, circle.constant) -= hit.circle_weight * hit.u;
    circle.matrix(circle.constant, circle.constant) += hit.circle_weight * hit.u * hit.u;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE BrokenLineCost
  evaluate(const ReferenceTrajectory<T>& /*trajectory*/) const {
    return *this;
  }
};

/// BrokenLineCost, or a cost that records the filter's calls and evaluates to one afterwards.
template <class Cost, class T>
concept BrokenLineAccumulator =
    FilterCost<Cost, T> && requires(const Cost& cost, ReferenceTrajectory<T> trajectory) {
      { cost.evaluate(trajectory) } -> std::same_as<BrokenLineCost<T>>;
    };

/// Minimises the `cost` that the filter has accumulated, and stores the result in `estimate`.
template <bool Relinearize, class T, FitSettings SettingsType>
FEMTOBARN_INLINE_LATE void solve_broken_line(Estimate<T>& estimate, BrokenLineCost<T>& cost,
                                             const ReferenceTrajectory<T>& trajectory,
                                             const FilterResult<T>& filtered,
                                             const SettingsType& settings,
                                             const Vector3<T>& reference_point) {
  CircleCost<T>& circle = cost.circle;
  if (math::any(trajectory.is_straight)) {
    circle.matrix.fix_variable(circle.k, trajectory.is_straight);
  }
  circle.matrix.template sweep<CircleCost<T>::state_size>();
  estimate.is_determined = cost.helix.solve(trajectory.is_straight);

  T deviation[state::size];
  TrackCovariance<T> covariance;
  estimate.chi2 = cost.helix.read_solution(deviation, covariance);
  const T chi2_circle = clamp_below(circle.matrix(circle.constant, circle.constant), 0);
  estimate.chi2_circle = math::select(chi2_circle < estimate.chi2, chi2_circle, estimate.chi2);
  const Helix<T>& reference = trajectory.helix;
  if (settings.has_energy_loss) add_loss_deviation(deviation, filtered.loss, reference.curvature);
  Helix<T> fitted = apply_deviations(deviation, trajectory, filtered);
  T psi = deviation[state::psi];
  const auto is_axial_track = is_axial(trajectory.is_straight, trajectory.secant2);
  if (Relinearize && math::any(is_axial_track)) {
    assign_where(
        is_axial_track, fitted,
        displace_line(filtered.point, filtered.direction, reference.slope, deviation[state::u],
                      deviation[state::v], deviation[state::psi], deviation[state::tau]));
    assign_where(is_axial_track, psi,
                 math::abs(fitted.cos_phi - reference.cos_phi) +
                     math::abs(fitted.sin_phi - reference.sin_phi));
  }
  propagate_to_perigee(estimate, covariance, find_perigee(fitted, reference_point), trajectory,
                       filtered, settings, reference_point);
  estimate.method = encode_enum(Method::broken_line);

  if constexpr (Relinearize) {
    estimate.converged =
        is_linearization_valid(estimate, trajectory, psi, relinearized_tolerance) &&
        square(deviation[state::u]) + square(deviation[state::v]) < trajectory.secant2;
  } else {
    estimate.converged = is_linearization_valid(estimate, trajectory, psi, first_pass_tolerance) &&
                         filtered.is_localized;
    if (settings.has_strips) {
      // The linearisation error is multiplied by the distance to a strip's centre.
      estimate.converged = estimate.converged &&
                           (!filtered.has_strip || is_linearization_valid(estimate, trajectory, psi,
                                                                          relinearized_tolerance));
    }
  }
}

/// The first pass of the broken-line fit. Each device chooses its accumulator as `Track::Cost`.
template <class T, TrackInput<T> Track, FitSettings SettingsType>
  requires BrokenLineAccumulator<typename Track::Cost, T>
FEMTOBARN_INLINE_LATE void fit_broken_line(Estimate<T>& estimate, const Track& track,
                                           const SettingsType& settings,
                                           const ReferenceTrajectory<T>& trajectory) {
  typename Track::Cost accumulator = track.make_cost();
  FilterResult<T> filtered = run_backward_filter<false>(track, settings, trajectory, accumulator);
  BrokenLineCost<T> cost = accumulator.evaluate(trajectory);
  solve_broken_line<false>(estimate, cost, trajectory, filtered, settings,
                           load_reference<T>(track, settings));
}

}  // namespace femtobarn::tracks
