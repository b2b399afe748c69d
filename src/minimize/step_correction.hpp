#pragma once

// Chebyshev's third-order correction of a Newton step. NVRTC compiles this file, so it includes no
// standard header.

#include "minimize/newton_state.hpp"

namespace femtobarn::minimize {

/// Corrects the trial step for the curvature of a valley. The third derivatives along the previous
/// step follow from the change of the Hessian over it, so `state.has_hessian_change` must be true.
template <class State>
FEMTOBARN_HOST_DEVICE void correct_step(State& state) {
  const int n = state.n;
  const double* const hessian_change = state.trial_hessian;
  double* const hessian_times_previous = state.trial_gradient;
  double* const correction = state.scratch;

  double previous_squared_length = 0;  // in the Hessian's metric, as is `overlap`
  double overlap = 0;
  for (int i = 0; i < n; ++i) {
    hessian_times_previous[i] = state.multiply_row(state.hessian, i, state.previous_step);
    previous_squared_length += hessian_times_previous[i] * state.previous_step[i];
    overlap += hessian_times_previous[i] * state.step[i];
  }
  if (!(previous_squared_length > 0)) return;
  const double parallel = overlap / previous_squared_length;
  double transverse_change = 0;  // of the curvature perpendicular to the previous step
  for (int i = 0; i < n; ++i) {
    const double step_product = state.multiply_row(hessian_change, i, state.step);
    const double previous_product = state.multiply_row(hessian_change, i, state.previous_step);
    correction[i] = parallel * (2 * step_product - parallel * previous_product);
    transverse_change += (state.step[i] - parallel * state.previous_step[i]) *
                         (step_product - parallel * previous_product);
  }
  for (int i = 0; i < n; ++i) {
    const double transverse_term =
        transverse_change * hessian_times_previous[i] / previous_squared_length;
    correction[i] = state.is_active(i) ? 0 : -0.5 * (correction[i] + transverse_term);
  }
  state.solve(correction);

  double step_squared_length = 0;
  double correction_squared_length = 0;
  for (int i = 0; i < n; ++i) {
    step_squared_length += state.metric[i] * state.step[i] * state.step[i];
    correction_squared_length += state.metric[i] * correction[i] * correction[i];
  }
  // The correction is limited to half the step's length. A much longer one means that the Taylor
  // series does not converge.
  const double scale =
      math::min(0.5 * math::sqrt(step_squared_length / correction_squared_length), 1.0);
  if (!(scale > 0.3)) return;
  for (int i = 0; i < n; ++i) {
    const double corrected = state.step[i] + scale * correction[i];
    const double distance = state.get_distance_to_bound(i, corrected < 0);
    if (!state.is_active(i) && math::abs(corrected) > 0.9 * distance) return;
  }
  for (int i = 0; i < n; ++i) {
    state.step[i] += scale * correction[i];
    state.trial_x[i] += scale * correction[i];
  }
}

}  // namespace femtobarn::minimize
