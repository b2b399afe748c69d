#pragma once

// The iterate, the trial step and the active set that the parts of Newton's method share. NVRTC
// compiles this file, so it includes no standard header.

#include "core/cholesky.hpp"
#include "minimize/newton_types.hpp"

namespace femtobarn::minimize {

FEMTOBARN_HOST_DEVICE constexpr int get_newton_workspace_size(int n) { return 2 * n * n + 10 * n; }

/// The functions of Newton's method take this type, or a derived one that hides its linear algebra.
struct NewtonState {
  /// A barrier below this fraction of the Hessian's diagonal element is omitted.
  static constexpr double min_relative_barrier = 0;
  /// Bounds are activated together with the nearest one down to this fraction of its overshoot.
  static constexpr double activated_fraction = 1;

  FEMTOBARN_HOST_DEVICE explicit NewtonState(const NewtonProblem& problem)
      : n(problem.parameter_count),
        lower(problem.lower),
        upper(problem.upper),
        x(problem.x),
        gradient(problem.gradient),
        hessian(problem.hessian),
        trial_hessian(problem.workspace),
        factor(trial_hessian + n * n),
        trial_x(factor + n * n),
        trial_gradient(trial_x + n),
        step(trial_gradient + n),
        scratch(step + n),
        metric(scratch + n),
        barrier(metric + n),
        active_set(barrier + n),
        bound_side(active_set + n),
        previous_bound_side(bound_side + n),
        previous_step(previous_bound_side + n) {}

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_fixed(int i) const { return lower[i] == upper[i]; }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_active(int i) const { return active_set[i] != 0; }

  /// Whether parameter i is fixed, or at a bound beyond which the value decreases.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_blocked(int i) const {
    return is_fixed(i) || (x[i] <= lower[i] && gradient[i] >= 0) ||
           (x[i] >= upper[i] && gradient[i] <= 0);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_distance_to_bound(int i, bool is_lower) const {
    return is_lower ? x[i] - lower[i] : upper[i] - x[i];
  }

  /// Sets the derivatives by fixed parameters to 0 in the gradient `g` and the Hessian `h`.
  FEMTOBARN_HOST_DEVICE void mask_fixed_parameters(double* g, double* h) const {
    for (int i = 0; i < n; ++i) {
      if (!is_fixed(i)) continue;
      g[i] = 0;
      for (int j = 0; j < n; ++j) h[i * n + j] = h[j * n + i] = 0;
    }
  }

  /// Masks the fixed parameters, and returns whether `value` and all other derivatives are finite.
  FEMTOBARN_HOST_DEVICE bool mask_and_check_finite(double value, double* g, double* h) const {
    mask_fixed_parameters(g, h);
    double checksum = value;
    for (int i = 0; i < n; ++i) {
      checksum += g[i];
      for (int j = 0; j < n; ++j) checksum += h[i * n + j];
    }
    return math::isfinite(checksum);
  }

  /// The product of row i of the n x n `matrix` and `vector`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double multiply_row(const double* matrix, int i,
                                                          const double* vector) const {
    double product = 0;
    for (int j = 0; j < n; ++j) product += matrix[i * n + j] * vector[j];
    return product;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_damped_diagonal(int i, double barrier_weight,
                                                                 double damping) const {
    return hessian[i * n + i] + barrier_weight * barrier[i] + damping * metric[i];
  }

  /// Makes the active set that of the blocked parameters, and sets the step to 0.
  FEMTOBARN_HOST_DEVICE void reset_active_set() const {
    for (int i = 0; i < n; ++i) {
      active_set[i] = is_blocked(i) ? 1 : 0;
      step[i] = bound_side[i] = 0;
    }
  }

  /// Factorises hessian + barrier_weight * barrier + damping * metric into `factor`, without the
  /// active set. Returns whether that matrix is positive definite.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool factorise_hessian(double barrier_weight,
                                                             double damping) const {
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < i; ++j)
        factor[i * n + j] = is_active(i) || is_active(j) ? 0 : hessian[i * n + j];
      factor[i * n + i] = is_active(i) ? 1 : get_damped_diagonal(i, barrier_weight, damping);
    }
    return factorise_cholesky(factor, n, min_pivot) == n;
  }

  /// The damping to try after factorise_hessian has failed with `damping`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE static double increase_damping(double damping) {
    return math::max(2 * damping, damping < 1e-3 ? 8 * damping + 1e-6 : 0);
  }

  /// A test that spares a factorisation. It does not pay for few parameters.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE static bool is_edm_known_to_exceed(double /*threshold*/) {
    return false;
  }

  /// Replaces b by inverse(A) b, for the factorised matrix A, and returns b' inverse(A) b.
  FEMTOBARN_HOST_DEVICE double solve(double* b) const { return solve_cholesky(factor, n, b); }

  /// Returns b' inverse(A) b, and may overwrite b.
  FEMTOBARN_HOST_DEVICE double compute_inverse_form(double* b) const {
    return solve_lower(factor, n, b);
  }

  /// The smallest 1 - R^2 of a parameter, where R is its multiple correlation with the others. The
  /// factorised matrix must be the Hessian.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_independence() const {
    double independence = 1;
    for (int i = 0; i < n; ++i) {
      if (is_active(i)) continue;
      for (int j = 0; j < n; ++j) scratch[j] = i == j ? 1 : 0;
      independence =
          math::min(independence, 1 / (hessian[i * n + i] * compute_inverse_form(scratch)));
    }
    return independence;
  }

  /// Moves to the trial point. `trial_hessian` then holds the change of the Hessian over the step.
  FEMTOBARN_HOST_DEVICE void accept_step() {
    for (int i = 0; i < n; ++i) {
      x[i] = trial_x[i];
      gradient[i] = trial_gradient[i];
      previous_bound_side[i] = bound_side[i];
      previous_step[i] = step[i];
    }
    for (int k = 0, end = n * n; k < end; ++k) {
      const double element = trial_hessian[k];
      trial_hessian[k] = element - hessian[k];
      hessian[k] = element;
    }
    has_hessian_change = true;
  }

  int n;
  const double* lower;
  const double* upper;
  double* x;
  double* gradient;
  double* hessian;
  double* trial_hessian;
  double* factor;  ///< the Cholesky factor from the last factorise_hessian
  double* trial_x;
  double* trial_gradient;
  double* step;  ///< from `x` to `trial_x`
  double* scratch;
  double* metric;      ///< the diagonal of the trust region's metric
  double* barrier;     ///< the curvature that the bounds add to the diagonal
  double* active_set;  ///< not 0 for a parameter whose step is determined by a bound
  double* bound_side;  ///< -1 or 1 if the lower or the upper bound has truncated the step
  double* previous_bound_side;
  double* previous_step;
  bool has_hessian_change = false;  ///< see accept_step
};

}  // namespace femtobarn::minimize
