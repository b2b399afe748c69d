#pragma once

// The trust region of Newton's method: its metric, the step within it and the bounds, and the
// update of its radius. NVRTC compiles this file, so it includes no standard header.

#include "minimize/newton_state.hpp"

namespace femtobarn::minimize {

/// The reduction of the quadratic model over `state.step`.
template <class State>
FEMTOBARN_HOST_DEVICE double compute_predicted_reduction(const State& state) {
  double change = 0;
  for (int i = 0; i < state.n; ++i) {
    const double mean_slope =
        state.gradient[i] + 0.5 * state.multiply_row(state.hessian, i, state.step);
    change += mean_slope * state.step[i];
  }
  return -change;
}

/// `value - trial_value`. If the integral of the gradient over the step agrees with it within the
/// rounding and interpolation noise of the values, that more precise number is returned instead.
FEMTOBARN_HOST_DEVICE double compute_actual_reduction(const NewtonState& state, double value,
                                                      double trial_value, double sample_size) {
  double integral = 0;
  for (int i = 0; i < state.n; ++i)
    integral -= 0.5 * (state.gradient[i] + state.trial_gradient[i]) * state.step[i];
  const double noise = 1e-7 * math::sqrt(sample_size) + 1e-13 * math::abs(value);
  return math::abs(value - trial_value - integral) < noise ? integral : value - trial_value;
}

class TrustRegion {
 public:
  /// In the metric, a step of length sqrt(sample_size) changes each summand by about 1.
  FEMTOBARN_HOST_DEVICE explicit TrustRegion(double sample_size)
      : radius_(math::sqrt(math::max(sample_size, 16.0))) {}

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_collapsed() const { return !(radius_ > 1e-9); }

  /// Recomputes the metric and the barrier at a new iterate. The barrier is the curvature that the
  /// logarithm of the distance to the downhill bound would add (Coleman and Li, SIAM J. Optim. 6
  /// (1996) 418). It shortens long steps and vanishes at a minimum.
  template <class State>
  FEMTOBARN_HOST_DEVICE void update_metric(State& state, double sample_size, bool is_step_damped) {
    for (int i = 0; i < state.n; ++i) {
      const double slope = state.gradient[i];
      const double distance = state.get_distance_to_bound(i, slope > 0);
      state.barrier[i] = state.is_blocked(i) ? 0 : math::abs(slope) / math::max(distance, 1e-150);
      if (state.barrier[i] < State::min_relative_barrier * state.hessian[i * state.n + i])
        state.barrier[i] = 0;
      const double max_step =
          math::min(state.upper[i] - state.lower[i], 1e3 * (1 + math::abs(state.x[i])));
      const double min_curvature = state.is_fixed(i) ? 1 : 1 / (max_step * max_step);
      const double curvature = math::abs(state.hessian[i * state.n + i]) + state.barrier[i] +
                               slope * slope / math::max(sample_size, 1.0);
      state.metric[i] = math::max(curvature + min_curvature, 0.1 * state.metric[i]);
    }
    min_damping_ = is_step_damped ? 0.5 : 1e-20;  // not 0: a curvature of 1e-200 overflows a step
  }

  /// Sets the step and the trial point, and returns the step's length in the metric. A parameter
  /// moves at most 90% of the distance to a bound, unless that bound truncated the previous step
  /// too, in which case it moves onto the bound.
  template <class State>
  FEMTOBARN_HOST_DEVICE double propose_step(State& state) const {
    state.reset_active_set();
    do {
      solve_subproblem(state);
    } while (activate_nearest_bound(state));
    double squared_length = 0;
    for (int i = 0; i < state.n; ++i) {
      const double side = state.bound_side[i];
      const bool reaches_bound = side != 0 && state.previous_bound_side[i] == side;
      state.trial_x[i] = !reaches_bound ? state.x[i] + state.step[i]
                         : side < 0     ? state.lower[i]
                                        : state.upper[i];
      state.step[i] = state.trial_x[i] - state.x[i];
      squared_length += state.metric[i] * state.step[i] * state.step[i];
    }
    if (squared_length > 4 * radius_ * radius_) {  // only the active set's steps can be this long
      const double scale = radius_ / math::sqrt(squared_length);
      for (int i = 0; i < state.n; ++i) state.trial_x[i] = state.x[i] + (state.step[i] *= scale);
      return radius_;
    }
    return math::sqrt(squared_length);
  }

  FEMTOBARN_HOST_DEVICE void shrink_radius(double factor, double step_length) {
    radius_ = factor * math::min(radius_, step_length);
  }

  /// Adapts the radius to `ratio`, the actual over the predicted reduction, and returns whether to
  /// accept the step.
  template <class State>
  FEMTOBARN_HOST_DEVICE bool update_radius(const State& state, double ratio, double step_length,
                                           bool checks_consistency) {
    if (checks_consistency && ratio > 1e-3 && !is_step_consistent(state)) ratio = 0;
    if (ratio < 0.25) shrink_radius(ratio < -1 ? 0.25 : 0.5, step_length);
    if (ratio > 0.7) radius_ = math::max(radius_, 2 * step_length);
    return ratio > 1e-3;
  }

 private:
  /// Sets the steps of the parameters outside the active set, damped until they fit the radius.
  template <class State>
  FEMTOBARN_HOST_DEVICE void solve_subproblem(State& state) const {
    const int n = state.n;
    double* const solution = state.scratch;
    double damping = min_damping_;
    bool is_indefinite = false;
    for (int attempt = 0; attempt < 100; ++attempt) {
      if (!state.factorise_hessian(1, damping)) {
        damping = state.increase_damping(damping);
        is_indefinite = true;
        continue;
      }
      // The minimal damping would follow a negative curvature to the edge of the region.
      if (is_indefinite) {
        is_indefinite = false;
        damping *= 2;
        continue;
      }
      for (int i = 0; i < n; ++i) solution[i] = state.is_active(i) ? 0 : -state.gradient[i];
      for (int j = 0; j < n; ++j) {
        if (!state.is_active(j) || state.step[j] == 0) continue;
        for (int i = 0; i < n; ++i)
          solution[i] -= state.is_active(i) ? 0 : state.hessian[j * n + i] * state.step[j];
      }
      state.solve(solution);
      double squared_length = 0;
      for (int i = 0; i < n; ++i) {
        if (!state.is_active(i)) state.step[i] = solution[i];
        squared_length += state.metric[i] * solution[i] * solution[i];
        solution[i] *= state.metric[i];
      }
      const double length = math::sqrt(squared_length);
      if (!(length > 1.1 * radius_)) return;
      // More and Sorensen's update, which approaches the radius from outside.
      damping +=
          squared_length / state.compute_inverse_form(solution) * (length - radius_) / radius_;
    }
  }

  /// Truncates the step that covers the largest fraction, above 90%, of the distance to a bound,
  /// and adds its parameter to the active set. Returns false if there is no such step.
  template <class State>
  FEMTOBARN_HOST_DEVICE static bool activate_nearest_bound(State& state) {
    const auto get_fraction = [&](int i) {
      const double distance = state.get_distance_to_bound(i, state.step[i] < 0);
      return state.is_active(i) ? 0 : math::abs(state.step[i]) / math::max(distance, 1e-300);
    };
    double max_fraction = 0;
    for (int i = 0; i < state.n; ++i) {
      if (get_fraction(i) > max_fraction) max_fraction = get_fraction(i);
    }
    if (!(max_fraction > 0.9)) return false;
    for (int i = 0; i < state.n; ++i) {
      const double fraction = get_fraction(i);
      if (!(fraction > 0.9 && fraction >= State::activated_fraction * max_fraction)) continue;
      const double side = state.step[i] < 0 ? -1 : 1;
      state.active_set[i] = 1;
      state.bound_side[i] = side;
      state.step[i] *= (state.previous_bound_side[i] == side ? 1 : 0.9) / fraction;
    }
    return true;
  }

  /// Whether, for each parameter, the gradients and Hessians at both ends of the step fit one
  /// smooth function. A step that leaves a narrow minimum in one parameter can still reduce the
  /// value through the others.
  template <class State>
  FEMTOBARN_HOST_DEVICE static bool is_step_consistent(const State& state) {
    for (int i = 0; i < state.n; ++i) {
      const double trapezoid = 0.5 * (state.multiply_row(state.hessian, i, state.step) +
                                      state.multiply_row(state.trial_hessian, i, state.step));
      const double remainder = state.trial_gradient[i] - state.gradient[i] - trapezoid;
      const double tolerance =
          0.5 * math::abs(state.gradient[i]) + 0.25 * math::abs(state.trial_gradient[i]);
      if ((math::abs(remainder) - tolerance) * math::abs(state.step[i]) > 1) return false;
    }
    return true;
  }

  double radius_;
  double min_damping_ = 0;
};

}  // namespace femtobarn::minimize
