#pragma once

// Relinearised broken-line passes: for tracks that do not converge in the first pass, and for
// residuals and outlier rejection.
//
// A SIMD lane that has converged keeps its reference, so further passes reproduce its bits.

#include "tracks/fit/error_inflation.hpp"
#include "tracks/fit/smoother.hpp"

namespace femtobarn::tracks {

/// The tape argument of a fit without residuals.
struct NoTape {};

template <class Tape, class T>
concept OptionalTape = std::same_as<Tape, NoTape> || FilterTape<Tape, T>;

template <class T>
FEMTOBARN_HOST_DEVICE void assign_summary_where(const Mask<T>& mask, FitSummary<T>& target,
                                                const FitSummary<T>& value) {
  FEMTOBARN_UNROLL
  for (int i = 0; i < covariance_size; ++i) {
    assign_where(mask, target.covariance.elements[i], value.covariance.elements[i]);
  }
  assign_where(mask, target.chi2, value.chi2);
  assign_where(mask, target.chi2_circle, value.chi2_circle);
  assign_where(mask, target.ndf, value.ndf);
  assign_where(mask, target.curvature2, value.curvature2);
  assign_mask_where(mask, target.is_ordered, value.is_ordered);
  assign_mask_where(mask, target.is_determined, value.is_determined);
  assign_mask_where(mask, target.converged, value.converged);
}

template <class T>
FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, Estimate<T>& target,
                                        const Estimate<T>& value) {
  assign_summary_where<T>(mask, target, value);
  assign_where(mask, target.helix, value.helix);
  assign_where(mask, target.d0, value.d0);
  assign_where(mask, target.method, value.method);
  assign_mask_where(mask, target.has_large_loss, value.has_large_loss);
}

/// The state of a fit between its passes. `run_pass` fits about the present reference, with the
/// scattering of `curvature_variance` (see ReferenceTrajectory). `relinearize` moves the reference
/// to an estimate, and `smooth` writes the residuals of the last pass to the tape.
template <class State, class T>
concept Linearization = requires(State& state, Mask<T> mask) {
  { state.curvature_variance } -> std::convertible_to<T>;
  state.relinearize(mask, state.run_pass());
};

/// solve_broken_line for a relinearised pass, compiled once for passes with and without a tape.
template <class T>
FEMTOBARN_STAGE void solve_relinearized(Estimate<T>& estimate, BrokenLineCost<T>& cost,
                                        const ReferenceTrajectory<T>& trajectory,
                                        const FilterResult<T>& filtered, const Settings& settings,
                                        const Vector3<T>& reference_point) {
  solve_broken_line<true>(estimate, cost, trajectory, filtered, settings, reference_point);
}

/// The Linearization about a helix.
template <class T, TrackInput<T> Track, OptionalTape<T> Tape>
struct HelixLinearization {
  const Track& track;
  const Settings& settings;
  const MomentumModel<T>& momentum_model;
  Tape& tape;
  Helix<T> helix;
  T length;         ///< the arc from the anchor to the last hit
  T relative_loss;  ///< along that arc
  T medium_length;  ///< see ReferenceTrajectory
  T curvature_variance = T(0);

  [[nodiscard]] FEMTOBARN_HOST_DEVICE ReferenceTrajectory<T> make_trajectory() const {
    // The helix has the initial curvature, whose square is lower than the mean along the track.
    ReferenceTrajectory<T> trajectory(helix, momentum_model, settings,
                                      curvature_variance + relative_loss * square(helix.curvature));
    trajectory.medium_length = medium_length;
    return trajectory;
  }

  FEMTOBARN_STAGE Estimate<T> run_pass() {
    ReferenceTrajectory<T> trajectory = make_trajectory();
    Vector3<T> reference_point = load_reference<T>(track, settings);
    Estimate<T> estimate;
    if constexpr (std::is_same_v<Tape, NoTape>) {
      BrokenLineCost<T> cost;
      FilterResult<T> filtered =
          run_backward_filter<true>(track, settings, trajectory, cost, length);
      solve_relinearized(estimate, cost, trajectory, filtered, settings, reference_point);
    } else {
      RecordingCost<T, Tape> recorder(tape);
      FilterResult<T> filtered =
          run_backward_filter<true>(track, settings, trajectory, recorder, length);
      filtered.coordinate_count -= recorder.excluded_coordinate_count;
      solve_relinearized(estimate, recorder.cost, trajectory, filtered, settings, reference_point);
    }
    return estimate;
  }

  FEMTOBARN_HOST_DEVICE void relinearize(const Mask<T>& mask, const Estimate<T>& estimate) {
    assign_where(mask, helix, estimate.helix);
    assign_where(mask, length, estimate.length);
    assign_where(mask, relative_loss, estimate.relative_loss);
    assign_where(mask, medium_length, estimate.medium_length);
  }

  FEMTOBARN_STAGE OutlierCandidate<T> smooth(const Estimate<T>& /*estimate*/) {
    return run_smoother(tape, make_trajectory(), settings.has_beam_spot ? beam_spot_index : 0,
                        track.hit_count);
  }
};

/// Returns the variance to add to the squared curvature of a track with strong scattering.
///
/// A kink's variance is proportional to the true squared curvature, whose expectation is the fitted
/// one plus its variance. Without that term, a curvature that fluctuates to 0 removes the
/// scattering from all errors, its own included. The excess in chi2 that this leaves scales the
/// variance, unless `settings` ascribe that excess to outliers.
template <class T>
FEMTOBARN_HOST_DEVICE T estimate_curvature_variance(const FitSummary<T>& estimate,
                                                    const Settings& settings) {
  const T variance = estimate.covariance(state::k, state::k);
  if (settings.outlier_chi2 < HUGE_VAL) return variance;
  return variance * clamp_below(estimate.chi2 * reciprocal(clamp_below(estimate.ndf, 1)) - 3, 1);
}

/// Returns the next iterate of the curvature variance for the covariance alone, after a pass with
/// `previous_variance`. For `weight`, see FitSummary::variance_weight.
///
/// The errors need the expectation of the squared curvature given all hits, and the kinks measure
/// it too: chi2 - ndf approximates the log-likelihood's derivative by the logarithm of the
/// scattering. The constants are calibrated to a numerical integration over the curvature. The
/// parameters do not use this variance, since misjudged hit errors would then bias their weights.
template <class T>
FEMTOBARN_HOST_DEVICE T update_curvature_variance(const FitSummary<T>& estimate,
                                                  const T& previous_variance, const T& weight) {
  // The scattering of a slow particle depends more steeply on its curvature.
  const T slope = 2 + 2.25 * square(estimate.inverse_gamma2);
  const T variance = weight * estimate.covariance(state::k, state::k) *
                     clamp_below(2 + slope * (estimate.chi2 - estimate.ndf), 0.25);
  // More scattering lowers chi2, so plain iteration oscillates. A geometric mean damps it.
  return math::select(previous_variance > 0, math::sqrt(variance * previous_variance), variance);
}

/// Returns the factor for inflate_curvature_variance, after a pass with `curvature_variance`.
///
/// Large kinks of a slow particle indicate a larger curvature than the fitted one. The parameters
/// ignore that shift, so it adds to their error.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_curvature_inflation(const FitSummary<T>& estimate,
                                                    const T& curvature_variance) {
  // This approximates the squared difference of the curvatures with and without that variance.
  const T shift2 =
      square(curvature_variance) * reciprocal(4 * estimate.curvature2 + curvature_variance);
  // Each degree of freedom excludes more of the tail towards large curvatures.
  const T scaled_variance = clamp_below(estimate.ndf, 1) * estimate.covariance(state::k, state::k);
  return 1 + 3.25 * estimate.inverse_gamma2 * shift2 * reciprocal(scaled_variance);
}

/// Repeats relinearised passes until the `is_active` lanes have converged, and returns the last.
///
/// Once a track with strong scattering has converged, three passes about a fixed reference
/// determine its covariance. Its parameters then converge again, with estimate_curvature_variance.
template <class T, Linearization<T> State>
FEMTOBARN_HOST_DEVICE auto iterate_until_converged(State& point, const Settings& settings,
                                                   const Mask<T>& is_active) {
  constexpr int max_pass_count = 12;
  constexpr double covariance_pass_count = 3;
  T pass_count = 0;  // without the covariance passes
  T remaining_covariance_passes = 0;
  T fit_variance = 0;  // the curvature variance for the parameters
  T weight = 1, inflation = 1;
  auto covariance = TrackCovariance<T>::zero();
  assign_where(is_active, point.curvature_variance, T(0));
  while (true) {
    auto estimate = point.run_pass();
    const auto is_covariance_pass = remaining_covariance_passes > 0;
    assign_where(!is_covariance_pass, pass_count, pass_count + 1);
    const auto can_continue = is_active && !is_covariance_pass && estimate.is_determined &&
                              pass_count < static_cast<double>(max_pass_count);
    // fit_variance is set once, since it increases the scattering, which increases the variance.
    const auto needs_variance =
        can_continue && estimate.converged && estimate.has_strong_scattering && fit_variance == 0;
    const auto should_relinearize = needs_variance || (can_continue && !estimate.converged);
    if (!math::any(should_relinearize || is_covariance_pass)) {
      if (!math::any(fit_variance > 0)) return estimate;
      inflate_curvature_variance(covariance, inflation);
      FEMTOBARN_UNROLL
      for (int i = 0; i < covariance_size; ++i) {
        assign_where(fit_variance > 0, estimate.covariance.elements[i], covariance.elements[i]);
      }
      // If the kinks imply a far larger curvature than the bending, no Gaussian describes the
      // error.
      estimate.is_determined = estimate.is_determined &&
                               !(Mask<T>(!(settings.outlier_chi2 < HUGE_VAL)) && inflation > 32 &&
                                 covariance(state::k, state::k) > estimate.curvature2);
      return estimate;
    }
    FEMTOBARN_UNROLL
    for (int i = 0; i < covariance_size; ++i) {
      assign_where(is_covariance_pass, covariance.elements[i], estimate.covariance.elements[i]);
    }
    assign_where(is_covariance_pass, inflation,
                 compute_curvature_inflation(estimate, point.curvature_variance));
    assign_where(needs_variance, weight, estimate.variance_weight);
    assign_where(needs_variance, fit_variance,
                 weight * estimate_curvature_variance(estimate, settings));
    assign_where(is_covariance_pass, remaining_covariance_passes, remaining_covariance_passes - 1);
    assign_where(needs_variance, remaining_covariance_passes, T(covariance_pass_count));
    assign_where(needs_variance || is_covariance_pass, point.curvature_variance,
                 math::select(remaining_covariance_passes > 0,
                              update_curvature_variance(estimate, point.curvature_variance, weight),
                              fit_variance));
    point.relinearize(should_relinearize, estimate);
  }
}

template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void mark_hits_used(Tape& tape, const Settings& settings, int hit_count) {
  const int first = settings.has_beam_spot ? beam_spot_index : 0;
  for (int i = first; i < hit_count; ++i) tape(i, record::is_used) = 1;
}

/// Fits the `is_active` lanes until they converge, rejects their outliers one at a time, and leaves
/// the residuals on `tape`, if that is not null. Without an outlier, `estimate` changes only where
/// `should_update`.
template <class T, class EstimateType, Linearization<T> State, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void reject_outliers(EstimateType& estimate, State& point, Tape* tape,
                                           const Settings& settings, int hit_count,
                                           int max_outliers, Mask<T> is_active,
                                           Mask<T> should_update) {
  for (int outlier_count = 0;; ++outlier_count) {
    const EstimateType refitted = iterate_until_converged<T>(point, settings, is_active);
    assign_where(should_update, estimate, refitted);
    if (tape == nullptr) return;
    const OutlierCandidate<T> worst = point.smooth(estimate);
    estimate.is_determined = estimate.is_determined && worst.are_residuals_finite;

    // A degree of freedom must remain; otherwise removing any hit would give chi2 = 0.
    is_active = is_active && refitted.is_determined && worst.chi2 > settings.outlier_chi2 &&
                refitted.ndf > worst.coordinate_count;
    if (outlier_count == max_outliers || !math::any(is_active)) return;
    should_update = is_active;
    for (int i = 0; i < hit_count; ++i) {
      assign_where(is_active && worst.hit_index == static_cast<double>(i),
                   (*tape)(i, record::is_used), T(0));
    }
  }
}

/// Relinearises `estimate` in the lanes in which it has not converged. With a tape, it also rejects
/// outliers and leaves the residuals there.
template <class T, TrackInput<T> Track, OptionalTape<T> Tape>
FEMTOBARN_HOST_DEVICE void relinearize_estimate(Estimate<T>& estimate, const Track& track,
                                                const Settings& settings,
                                                const MomentumModel<T>& momentum_model,
                                                Tape& tape) {
  HelixLinearization<T, Track, Tape> point{
      track,          settings,        momentum_model,         tape,
      estimate.helix, estimate.length, estimate.relative_loss, estimate.medium_length};
  const Mask<T> is_active =
      estimate.input_valid && estimate.is_determined && !estimate.has_large_loss;
  const Mask<T> should_update = is_active && !estimate.converged;
  if constexpr (std::is_same_v<Tape, NoTape>) {
    if (!math::any(should_update)) return;
    assign_where(should_update, estimate,
                 iterate_until_converged<T>(point, settings, should_update));
  } else {
    mark_hits_used<T>(tape, settings, track.hit_count);
    reject_outliers<T>(estimate, point, &tape, settings, track.hit_count, settings.max_outliers,
                       is_active, should_update);
  }
}

}  // namespace femtobarn::tracks
