#include "minimize/quasi_newton.hpp"

#include <algorithm>
#include <cmath>

#include "core/linear_algebra.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "minimize/block_cholesky.hpp"

namespace femtobarn::minimize {
namespace {

constexpr int max_quasi_newton_evaluations = 80;
constexpr std::size_t max_held_count = 32;

/// The L-BFGS estimate of the inverse Hessian, with some parameters held constant.
class InverseHessianEstimate {
 public:
  InverseHessianEstimate(const Vector& initial, int n, InstructionSet instruction_set)
      : initial_(initial), n_(n), kernels_(select_block_kernels(instruction_set)) {}

  [[nodiscard]] double compute_dot_product(const Vector& a, const Vector& b) const {
    return kernels_.compute_dot_product(a.data(), b.data(), n_);
  }

  /// Holds the parameters `held`, and discards the updates if they differ from the previous ones.
  void hold_parameters(const std::vector<int>& held) {
    if (held == held_) return;
    held_ = held;
    updates_.clear();
    held_block_.clear();
    for (const int i : held) {
      for (const int j : held) held_block_.push_back(get_row(i)[j]);
    }
  }

  void add_update(Vector step, Vector gradient_change) {
    const double curvature = compute_dot_product(step, gradient_change);
    if (curvature > 0) updates_.push_back({std::move(step), std::move(gradient_change), curvature});
  }

  /// The product of the estimate and `vector`, by the two-loop recursion. Empty on failure.
  [[nodiscard]] Vector multiply(Vector vector) const {
    Vector weights(updates_.size());
    for (std::size_t k = updates_.size(); k-- > 0;) {
      weights[k] = compute_dot_product(updates_[k].step, vector) / updates_[k].curvature;
      add_scaled(vector, -weights[k], updates_[k].gradient_change.data());
    }
    Vector product = multiply_initial(std::move(vector));
    for (std::size_t k = 0; k < updates_.size() && !product.empty(); ++k) {
      const auto& [step, gradient_change, curvature] = updates_[k];
      add_scaled(product, weights[k] - compute_dot_product(gradient_change, product) / curvature,
                 step.data());
    }
    return product;
  }

 private:
  struct Update {
    Vector step;
    Vector gradient_change;
    double curvature;  ///< their dot product
  };

  [[nodiscard]] const double* get_row(int i) const {
    return &initial_[static_cast<std::size_t>(i) * n_];
  }

  static void add_scaled(Vector& destination, double scale, const double* source) {
    for (std::size_t i = 0; i < destination.size(); ++i) destination[i] += scale * source[i];
  }

  /// The initial matrix C, conditioned on the held parameters F, is C - C[:, F] C[F, F]^-1 C[F, :].
  [[nodiscard]] Vector multiply_initial(Vector vector) const {
    for (const int i : held_) vector[i] = 0;
    Vector product(n_);
    for (int i = 0; i < n_; ++i)
      product[i] = kernels_.compute_dot_product(get_row(i), vector.data(), n_);
    if (held_.empty()) return product;
    Vector held_product;
    for (const int i : held_) held_product.push_back(product[i]);
    const std::optional<Vector> multipliers = solve_positive_definite(held_block_, held_product);
    if (!multipliers) return {};
    for (std::size_t k = 0; k < held_.size(); ++k)
      add_scaled(product, -(*multipliers)[k], get_row(held_[k]));
    for (const int i : held_) product[i] = 0;
    return product;
  }

  const Vector& initial_;
  int n_;
  BlockKernels kernels_;
  std::vector<int> held_;
  Vector held_block_;
  std::vector<Update> updates_;
};

class QuasiNewton {
 public:
  QuasiNewton(Objective& objective, const Vector& inverse_hessian, const Bounds& bounds)
      : objective_(objective),
        inverse_hessian_(inverse_hessian),
        bounds_(bounds),
        n_(objective.get_parameter_count()),
        estimate_(inverse_hessian, n_, objective.get_instruction_set()) {}

  Minimum run(const Vector& start, double tolerance) && {
    point_.x = bounds_.clamp_point(start);
    point_.status.reason = TerminationReason::stalled;
    for (int i = 0; i < n_; ++i) {
      if (!has_variance(i) && !bounds_.is_fixed(i)) return std::move(point_);
    }
    point_.status.value = evaluate(point_.x, point_.gradient);
    while (std::isfinite(point_.status.value) && set_direction()) {
      point_.status.edm = -0.5 * estimate_.compute_dot_product(direction_, point_.gradient);
      // The estimate is less exact than a Hessian, so it must meet a lower tolerance.
      if (std::abs(point_.status.edm) < 1e-2 * tolerance * objective_.get_error_scale()) {
        point_.x = get_trial_point(1);
        point_.status.value -= point_.status.edm;
        point_.status.reason = TerminationReason::converged;
        break;
      }
      if (!(point_.status.edm > 0) || !search_line()) break;
    }
    return std::move(point_);
  }

 private:
  /// False for a parameter that the preconditioner already holds.
  [[nodiscard]] bool has_variance(int i) const {
    return inverse_hessian_[static_cast<std::size_t>(i) * (n_ + 1)] > 0;
  }

  double evaluate(const Vector& x, Vector& gradient) {
    InterruptScope::poll();
    ++point_.status.evaluation_count;
    gradient.resize(n_);
    const double value = objective_.evaluate(x.data(), gradient.data(), nullptr);
    for (int i = 0; i < n_; ++i) gradient[i] = bounds_.is_fixed(i) ? 0 : gradient[i];
    return value;
  }

  /// Whether a move of parameter i with the sign of `change` is blocked by a bound.
  [[nodiscard]] bool is_blocked(int i, double change) const {
    return (point_.x[i] <= bounds_.lower[i] && change <= 0) ||
           (point_.x[i] >= bounds_.upper[i] && change >= 0);
  }

  /// Sets the search direction, which is 0 in the blocked parameters. Returns false on failure.
  bool set_direction() {
    std::vector<int> held;
    for (int i = 0; i < n_; ++i) {
      if (has_variance(i) && is_blocked(i, -point_.gradient[i])) held.push_back(i);
    }
    if (held.size() > max_held_count) return false;
    estimate_.hold_parameters(held);
    direction_ = estimate_.multiply(point_.gradient);
    if (direction_.empty()) return false;
    // A component that only a correlation points out of the bounds is an ascent, so it is dropped.
    for (int i = 0; i < n_; ++i) direction_[i] = is_blocked(i, -direction_[i]) ? 0 : -direction_[i];
    return true;
  }

  [[nodiscard]] Vector get_trial_point(double length) const {
    Vector x = point_.x;
    for (int i = 0; i < n_; ++i) x[i] += length * direction_[i];
    return bounds_.clamp_point(std::move(x));
  }

  /// Backtracks to a sufficient decrease, and moves there. Returns false if it finds none.
  bool search_line() {
    const double noise = 1e-13 * (std::abs(point_.status.value) + objective_.get_sample_size());
    Vector gradient;
    for (double length = 1; point_.status.evaluation_count < max_quasi_newton_evaluations;) {
      Vector x = get_trial_point(length);
      const double value = evaluate(x, gradient);
      const double linear_reduction = 2 * length * point_.status.edm;
      const double excess = value - point_.status.value + linear_reduction;
      if (!(excess <= 0.9999 * linear_reduction + noise)) {
        // The minimum of the parabola through the two values and the initial slope.
        length *= std::isfinite(excess) ? std::max(0.5 * linear_reduction / excess, 0.1) : 0.25;
        continue;
      }
      std::swap(x, point_.x);
      std::swap(gradient, point_.gradient);
      for (int i = 0; i < n_; ++i) {
        x[i] = point_.x[i] - x[i];
        gradient[i] = point_.gradient[i] - gradient[i];
      }
      estimate_.add_update(std::move(x), std::move(gradient));
      point_.status.value = value;
      return true;
    }
    return false;
  }

  Objective& objective_;
  const Vector& inverse_hessian_;
  const Bounds& bounds_;
  int n_;
  InverseHessianEstimate estimate_;
  Minimum point_;
  Vector direction_;
};

}  // namespace

Minimum minimize_quasi_newton(Objective& objective, const Vector& inverse_hessian,
                              const Vector& start, const Bounds& bounds, double tolerance) {
  return QuasiNewton(objective, inverse_hessian, bounds).run(start, tolerance);
}

}  // namespace femtobarn::minimize
