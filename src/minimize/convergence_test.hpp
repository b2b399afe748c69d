#pragma once

// The termination test of Newton's method. NVRTC compiles this file, so it includes no standard
// header.

#include "minimize/newton_state.hpp"

namespace femtobarn::minimize {

enum class Convergence : unsigned char {
  none,
  unconfirmed,  ///< the EDM is below the tolerance; the trial point is set to test the curvature
  confirmed,
};

/// The sum of the reductions along each parameter alone. It replaces the EDM where the Hessian is
/// not positive definite.
FEMTOBARN_HOST_DEVICE double compute_diagonal_edm(const NewtonState& state) {
  double edm = 0;
  for (int i = 0; i < state.n; ++i) {
    const double slope = state.gradient[i];
    const double curvature = math::abs(state.hessian[i * state.n + i]) + 1e-6 * state.metric[i];
    if (!state.is_blocked(i) && slope != 0)
      edm += 0.5 * slope * slope / math::max(curvature, 1e-300);
  }
  return edm;
}

class ConvergenceTest {
 public:
  /// Updates `result` for the current iterate. On confirmed convergence the last Newton step is
  /// taken without an evaluation, since the quadratic model is accurate that close to the minimum.
  template <class State>
  FEMTOBARN_HOST_DEVICE Convergence test_iterate(State& state, const NewtonSettings& settings,
                                                 NewtonResult& result) {
    state.reset_active_set();
    for (int i = 0; i < state.n; ++i) {
      state.barrier[i] = 0;
      state.step[i] = state.is_active(i) ? 0 : -state.gradient[i];
    }
    // The exact EDM matters at the start and near the minimum.
    // With a noisy curvature, one step can lead from an EDM of 1 to convergence, and the
    // independence is small, so a test against that iterate saves an evaluation.
    const double max_reference_edm = settings.has_noisy_curvature ? 2 : 0.1;
    const bool is_distant = result.evaluation_count > 0 &&
                            state.is_edm_known_to_exceed(settings.tolerance + max_reference_edm);
    if (is_distant || !state.factorise_hessian(0, 0)) {
      result.edm = compute_diagonal_edm(state);
      return Convergence::none;
    }
    result.edm = 0.5 * state.solve(state.step);
    const bool is_confirmed = !settings.confirms_curvature ||
                              (result.edm < max_reference_edm &&
                               is_curvature_confirmed(state.compute_independence(), result.edm));
    if (!(result.edm < settings.tolerance)) return Convergence::none;
    result.reason = TerminationReason::converged;
    bool crosses_bound = false;
    for (int i = 0; i < state.n; ++i) {
      const double unbounded = state.x[i] + state.step[i];
      state.trial_x[i] = math::min(math::max(unbounded, state.lower[i]), state.upper[i]);
      crosses_bound = crosses_bound || state.trial_x[i] != unbounded;
    }
    if (!is_confirmed) {
      ++confirmation_count_;
      return Convergence::unconfirmed;
    }
    if (crosses_bound) return Convergence::confirmed;
    for (int i = 0; i < state.n; ++i) state.x[i] = state.trial_x[i];
    result.value -= result.edm;
    return Convergence::confirmed;
  }

 private:
  /// If only a nonlinear combination of parameters is determined, such as a product, the Hessian
  /// is singular only on the curve of minima. Near that curve the independence is proportional to
  /// the distance, so it decreases with each step. At an isolated minimum it is stable.
  FEMTOBARN_HOST_DEVICE bool is_curvature_confirmed(double independence, double edm) {
    constexpr int max_confirmations = 30;
    const bool is_comparable = edm < 0.1 * reference_edm_;
    const bool is_stable =
        is_comparable && math::abs(independence - reference_independence_) < 0.02 * independence;
    if (is_comparable || edm > reference_edm_) {
      reference_edm_ = edm;
      reference_independence_ = independence;
    }
    return independence > 20 * math::sqrt(2 * edm) || is_stable ||
           confirmation_count_ == max_confirmations;
  }

  double reference_edm_ = 0;  // at the earlier iterate that is_curvature_confirmed compares with
  double reference_independence_ = 0;
  int confirmation_count_ = 0;
};

}  // namespace femtobarn::minimize
