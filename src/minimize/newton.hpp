#pragma once

// The iteration of a trust-region Newton method with bounds, for the host and for generated
// kernels. NVRTC compiles this file, so it includes no standard header.

#include "minimize/convergence_test.hpp"
#include "minimize/step_correction.hpp"
#include "minimize/trust_region.hpp"

namespace femtobarn::minimize {

/// Minimises `function` from `state.x`. The caller has evaluated that point: its value is
/// `initial_value`, and its derivatives are in `state`, a NewtonState.
template <TwiceDifferentiable Function, class State>
FEMTOBARN_HOST_DEVICE NewtonResult minimize_newton(Function& function, State state,
                                                   double initial_value,
                                                   const NewtonSettings& settings) {
  NewtonResult result{initial_value, 0, 0, TerminationReason::undefined};
  if (!state.mask_and_check_finite(initial_value, state.gradient, state.hessian)) return result;
  for (int i = 0; i < state.n; ++i) state.metric[i] = state.previous_bound_side[i] = 0;
  TrustRegion region(settings.sample_size);
  ConvergenceTest convergence_test;
  for (bool is_new_iterate = true;;) {
    const Convergence convergence =
        is_new_iterate ? convergence_test.test_iterate(state, settings, result) : Convergence::none;
    if (convergence == Convergence::confirmed) return result;
    if (is_new_iterate) {
      // Far from the minimum, the Hessian's correlations misdirect an undamped first step.
      const bool is_distant_start =
          settings.is_cold_start && result.evaluation_count == 0 && result.edm > 3 * state.n;
      region.update_metric(state, settings.sample_size, is_distant_start);
    }

    const bool is_confirming = convergence == Convergence::unconfirmed;
    const double step_length = is_confirming ? 0 : region.propose_step(state);
    const double predicted_reduction = compute_predicted_reduction(state);
    const bool is_negligible = math::abs(predicted_reduction) < 1e-3 * settings.tolerance;
    const bool is_exhausted = result.evaluation_count >= settings.max_evaluations;
    if (!is_confirming && (is_negligible || region.is_collapsed() || is_exhausted)) {
      const bool is_stationary = is_negligible && compute_diagonal_edm(state) < settings.tolerance;
      result.reason = is_stationary  ? TerminationReason::singular
                      : is_exhausted ? TerminationReason::evaluation_limit
                                     : TerminationReason::stalled;
      result.edm = is_stationary ? math::abs(predicted_reduction) : result.edm;
      return result;
    }
    is_new_iterate = false;
    if (!is_confirming && !(predicted_reduction > 0)) {
      region.shrink_radius(0.25, step_length);
      continue;
    }
    if (!is_confirming && state.has_hessian_change) correct_step(state);
    state.has_hessian_change = false;

    const double trial_value = function(state.trial_x, state.trial_gradient, state.trial_hessian);
    ++result.evaluation_count;
    const bool is_finite =
        state.mask_and_check_finite(trial_value, state.trial_gradient, state.trial_hessian);
    if (is_confirming && !is_finite) return result;
    if (!is_confirming) {
      const double ratio = is_finite ? compute_actual_reduction(state, result.value, trial_value,
                                                                settings.sample_size) /
                                           predicted_reduction
                                     : -2;
      if (!region.update_radius(state, ratio, step_length, !settings.has_noisy_curvature)) continue;
    }
    state.accept_step();
    result.value = trial_value;
    is_new_iterate = true;
  }
}

}  // namespace femtobarn::minimize
