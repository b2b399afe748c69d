#pragma once

// The inputs and the result of Newton's method. NVRTC compiles this file, so it includes no
// standard header.

namespace femtobarn::minimize {

/// Why a minimisation ended, from the best outcome to the worst.
enum class TerminationReason : unsigned char {
  converged,         ///< the Hessian is positive definite, and the EDM is below the tolerance
  singular,          ///< no step reduces the value, but the Hessian is singular
  stalled,           ///< steps fail to give the reduction that the derivatives predict
  evaluation_limit,  ///< `max_evaluations` was reached
  infeasible,        ///< no point was found that satisfies the inequality constraints
  undefined,         ///< the value or a derivative is not finite at the initial point
};

/// The smallest Cholesky pivot, relative to its diagonal element, of a regular Hessian. A Hessian
/// is therefore singular if a parameter's multiple correlation is within `min_pivot / 2` of 1.
constexpr double min_pivot = 1e-12;

struct NewtonSettings {
  double sample_size;  ///< see Objective::get_sample_size; in units of the error scale
  double tolerance;    ///< on the estimated distance to the minimum (EDM)
  int max_evaluations;
  /// The initial point is not the minimum of a similar problem, so a long first step is damped.
  bool is_cold_start = false;
  /// Iterate past the tolerance until a nearly singular Hessian has proved stable, or singular.
  bool confirms_curvature = false;
  bool has_noisy_curvature = false;  ///< see Objective
};

struct NewtonResult {
  double value;
  double edm;  ///< the estimated distance to the minimum: the reduction that a Newton step predicts
  int evaluation_count;
  TerminationReason reason;
};

/// `function(x, gradient, hessian)` writes the gradient and the row-major Hessian at `x`, and
/// returns the value.
template <class Function>
concept TwiceDifferentiable = requires(Function& function, const double* x, double* derivatives) {
  static_cast<double>(function(x, derivatives, derivatives));
};

/// A minimisation within bounds. All arrays belong to the caller.
struct NewtonProblem {
  int parameter_count;
  const double* lower;  ///< a parameter whose two bounds are equal is fixed
  const double* upper;
  double* x;          ///< the initial point, which is replaced by the final one
  double* gradient;   ///< at `x`
  double* hessian;    ///< at `x`, row-major
  double* workspace;  ///< get_newton_workspace_size(parameter_count) elements
};

}  // namespace femtobarn::minimize
