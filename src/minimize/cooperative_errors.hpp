#pragma once

// A minimisation by CooperativeNewton together with the parameters' errors. They are defined as in
// covariance.hpp for an objective that is regular at its bounds: by the whole Hessian or, if that
// does not determine the parameters at a bound, by their profiles.

#include "minimize/cooperative_newton.hpp"

namespace femtobarn::minimize {

struct ErrorEstimate {
  double value = 0;
  bool is_regular = false;  ///< false if the fit must be repeated with a Minimizer
  bool is_at_bound = false;
};

template <class Newton>
class CooperativeErrors {
 public:
  FEMTOBARN_HOST_DEVICE CooperativeErrors(Newton& newton, const NewtonSettings& settings)
      : newton_(newton), state_(newton.state), settings_(settings) {}

  /// Minimises from `state.x`, and sets `state.minimum` and `state.variances`.
  FEMTOBARN_HOST_DEVICE ErrorEstimate run() {
    ErrorEstimate estimate;
    if (!minimize_and_invert(estimate.value)) return estimate;
    // The sign of a variance marks a parameter at a bound until its profile has been added.
    const double profile_count = newton_.sum([&](int i) {
      state_.minimum[i] = state_.x[i];
      if (state_.bound_side[i] != 0) state_.variances[i] = newton_.is_fixed(i) ? 0 : -get_step(i);
      return state_.variances[i] < 0;
    });
    estimate.is_at_bound = newton_.sum([&](int i) { return is_at_own_bound(i); }) > 0;
    for (int i = 0; profile_count > 0 && i < state_.size; ++i) {
      if (state_.variances[i] < 0 && !add_profile_variances(i, estimate.value)) return estimate;
    }
    estimate.is_regular = true;
    return estimate;
  }

 private:
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_at_own_bound(int i) const {
    return !newton_.is_fixed(i) &&
           is_at_bound(state_.x[i], state_.lower[i], state_.upper[i], state_.curvature[i]);
  }

  /// The positive root of slope * offset + curvature * offset^2 / 2 = 1 / 2.
  FEMTOBARN_HOST_DEVICE static double solve_for_offset(double slope, double curvature) {
    return 1 / (slope + math::sqrt(math::max(slope * slope + curvature, 0.0)));
  }

  /// A first estimate of the length of the profile interval of parameter i, which is at a bound.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_step(int i) const {
    return math::min(solve_for_offset(math::abs(state_.gradient[i]), state_.curvature[i]),
                     get_range_width(state_.x[i], state_.lower[i], state_.upper[i]));
  }

  /// Writes the diagonal of the inverse Hessian to `state.scratch`. The parameters at a bound are
  /// left out, with a `bound_side` that is not 0, unless the whole Hessian determines them.
  FEMTOBARN_HOST_DEVICE bool invert_hessian() {
    bool is_factorised =
        newton_.sum([&](int i) { return newton_.is_fixed(i) != (state_.bound_side[i] != 0); }) == 0;
    for (int attempt = 0; attempt < 2; ++attempt) {
      const bool omits_bounds = attempt > 0;
      is_factorised = is_factorised || newton_.factorise_without([&](int i) {
        return newton_.is_fixed(i) || (omits_bounds && is_at_own_bound(i));
      });
      if (!is_factorised) continue;
      newton_.cholesky.compute_inverse_diagonal(state_.scratch);
      const auto is_undetermined = [&](int i) {
        return is_at_own_bound(i) &&
               !(state_.scratch[i] < math::square(state_.upper[i] - state_.lower[i]));
      };
      if (omits_bounds || newton_.sum(is_undetermined) == 0) return true;
      is_factorised = false;
    }
    return false;
  }

  /// Finds the minimum and the variances of the parameters that need no profile. Near a curve of
  /// minima the Hessian is regular, but the variances grow with each step; see ConvergenceTest.
  FEMTOBARN_HOST_DEVICE bool minimize_and_invert(double& value) {
    constexpr int max_passes = 3;
    NewtonSettings settings = settings_;
    settings.confirms_curvature = true;
    for (int pass = 0; pass < max_passes; ++pass) {
      const NewtonResult result = newton_.minimize(settings);
      if (result.reason != TerminationReason::converged) return false;
      value = result.value;
      if (!invert_hessian()) return false;
      const double unconfirmed_count = newton_.sum([&](int i) {
        const double variance = state_.scratch[i];
        const bool is_stable =
            pass > 0 && math::abs(variance - state_.variances[i]) < 0.02 * variance;
        state_.variances[i] = variance;
        if (state_.bound_side[i] != 0) return false;
        const double inflation = variance * state_.curvature[i];  // 1 / (1 - R^2)
        const double width = get_range_width(state_.x[i], state_.lower[i], state_.upper[i]);
        if (inflation > 1e4 && variance > 9 * width * width) return true;
        return !is_stable && !(20 * math::sqrt(2 * math::abs(result.edm)) * inflation < 1);
      });
      if (unconfirmed_count == 0) return true;
    }
    return false;
  }

  /// Adds the squared shifts of the parameters at the end of the profile interval of parameter i,
  /// which is at a bound. Returns false if that end is not found.
  FEMTOBARN_HOST_DEVICE bool add_profile_variances(int i, double min_value) {
    constexpr int max_points = 12;
    constexpr double precision = 0.01;
    const double lower = state_.lower[i];
    const double upper = state_.upper[i];
    const double origin = state_.minimum[i];
    const double side = origin - lower < upper - origin ? 1 : -1;
    const double max_offset = side > 0 ? upper - origin : origin - lower;
    double offset = math::min(-state_.variances[i], max_offset);
    NewtonSettings settings = settings_;
    settings.tolerance = 1e-3;
    newton_.for_each([&](int k) { state_.x[k] = state_.minimum[k]; });
    for (int point = 0; point < max_points; ++point) {
      newton_.set_parameter(i, origin + side * offset, origin + side * offset,
                            origin + side * offset);
      const NewtonResult result = newton_.minimize(settings);
      const double rise = result.value - min_value;
      const double slope = side * state_.gradient[i];
      if (result.reason != TerminationReason::converged || !(rise > 1e-5 && slope > 0)) break;
      // Newton's step for the power law rise = c * offset^p, which is exact for a line and a
      // parabola.
      const double scale =
          math::min(math::exp(math::log(0.5 / rise) * rise / (slope * offset)), 10.0);
      const double next_offset = math::min(scale * offset, max_offset);
      if (math::abs(next_offset - offset) > precision * offset) {
        offset = next_offset;
        continue;
      }
      newton_.set_parameter(i, origin + side * offset, lower, upper);
      newton_.for_each([&](int k) {
        const double shift = (state_.x[k] - state_.minimum[k]) * next_offset / offset;
        const bool is_inside =
            state_.minimum[k] > state_.lower[k] && state_.minimum[k] < state_.upper[k];
        if (k == i) {
          state_.variances[k] = shift * shift;
        } else if (is_inside && state_.variances[k] > 0) {
          state_.variances[k] += shift * shift;
        }
      });
      newton_.threads.sync();
      return true;
    }
    return false;
  }

  Newton& newton_;
  const CooperativeWorkspace& state_;
  NewtonSettings settings_;
};

}  // namespace femtobarn::minimize
