#pragma once

#include <algorithm>

#include "minimize/block_cholesky.hpp"
#include "minimize/newton_state.hpp"

namespace femtobarn::minimize {

/// The state of Newton's method for many parameters, on the host. It hides the linear algebra of
/// NewtonState by a blocked, vectorised form, and avoids factorisations.
class LargeNewtonState : public NewtonState {
 public:
  /// Without the small terms of the barrier, a step reuses the convergence test's factorisation.
  static constexpr double min_relative_barrier = 0.25;
  /// Many bounds are activated after one factorisation.
  static constexpr double activated_fraction = 0.2;

  LargeNewtonState(const NewtonProblem& problem, InstructionSet instruction_set)
      : NewtonState(problem),
        kernels_(select_block_kernels(instruction_set)),
        cholesky_(n, factor, instruction_set),
        ones_(n, 1.0) {}

  bool mask_and_check_finite(double value, double* g, double* h) const {
    mask_fixed_parameters(g, h);
    double checksum = value;
    for (int i = 0; i < n; ++i) checksum += g[i] + multiply_row(h, i, ones_.data());
    return math::isfinite(checksum);
  }

  [[nodiscard]] double multiply_row(const double* matrix, int i, const double* vector) const {
    return kernels_.compute_dot_product(matrix + static_cast<std::ptrdiff_t>(i) * n, vector, n);
  }

  [[nodiscard]] bool factorise_hessian(double barrier_weight, double damping) {
    bool is_unchanged = !diagonal_.empty();
    diagonal_.resize(n);
    is_included_.resize(n);
    for (int i = 0; i < n; ++i) {
      const double element = get_damped_diagonal(i, barrier_weight, damping);
      is_unchanged = is_unchanged && is_included_[i] != is_active(i) &&
                     (is_active(i) || diagonal_[i] == element);
      diagonal_[i] = element;
      is_included_[i] = !is_active(i);
    }
    if (!is_unchanged)
      is_positive_definite_ = cholesky_.factorise(hessian, diagonal_, is_included_);
    return is_positive_definite_;
  }

  /// Starts a little below the damping that the last indefinite Hessian needed.
  [[nodiscard]] double increase_damping(double damping) {
    const bool is_first = damping < 0.01;
    indefinite_damping_ = std::max(0.05, is_first ? 0.25 * indefinite_damping_ : 2 * damping);
    return indefinite_damping_;
  }

  /// Whether one parameter alone shows that the EDM exceeds `threshold`.
  [[nodiscard]] bool is_edm_known_to_exceed(double threshold) const {
    for (int i = 0; i < n; ++i) {
      if (!is_active(i) && 0.5 * gradient[i] * gradient[i] > threshold * hessian[i * n + i])
        return true;
    }
    return false;
  }

  double solve(double* b) { return cholesky_.solve(b); }
  double compute_inverse_form(double* b) { return cholesky_.compute_inverse_form(b); }

  /// The smallest relative pivot. It bounds the independence, and vanishes together with it.
  [[nodiscard]] double compute_independence() const { return cholesky_.get_min_relative_pivot(); }

  void accept_step() {
    NewtonState::accept_step();
    diagonal_.clear();
  }

 private:
  BlockKernels kernels_;
  BlockCholesky cholesky_;
  std::vector<double> ones_;
  // The arguments and the result of the last factorisation of the current Hessian, if any.
  std::vector<double> diagonal_;
  std::vector<bool> is_included_;
  bool is_positive_definite_ = false;
  double indefinite_damping_ = 0;
};

}  // namespace femtobarn::minimize
