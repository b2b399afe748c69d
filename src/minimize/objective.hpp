#pragma once

// The abstract function that this directory minimises.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "femtobarn/core/device.hpp"
#include "minimize/parameter_diagnostics.hpp"

namespace femtobarn::minimize {

/// A vector, or a matrix in row-major order.
using Vector = std::vector<double>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// A lower and an upper bound for each parameter. Either may be infinite.
struct Bounds {
  void fix_parameter(int i, double value) { lower[i] = upper[i] = value; }
  [[nodiscard]] bool is_fixed(int i) const { return lower[i] == upper[i]; }

  [[nodiscard]] std::vector<bool> mark_free_parameters() const {
    std::vector<bool> is_free(lower.size());
    for (std::size_t i = 0; i < lower.size(); ++i) is_free[i] = lower[i] != upper[i];
    return is_free;
  }

  [[nodiscard]] Vector clamp_point(Vector x) const {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::clamp(x[i], lower[i], upper[i]);
    return x;
  }

  /// The finite length scale of parameter i at `value`; see get_range_width.
  [[nodiscard]] double get_width(int i, double value) const {
    return get_range_width(value, lower[i], upper[i]);
  }

  Vector lower;
  Vector upper;
};

/// Constraints c(x) >= 0, each scaled to be of order 1, as an exterior quadratic penalty:
/// stiffness / 2 times the sum of the squared violations.
class InequalityConstraints {
 public:
  struct Settings {
    double stiffness = 1;
    /// If positive, the constraints that were violated since reset_violations become
    /// c(x) >= margin. That moves the penalised minimum from just outside the feasible region to
    /// just inside.
    double margin = 0;
  };

  struct Penalty {
    double value = 0;      ///< infinite where no step may go
    double violation = 0;  ///< the largest -c(x); 0 if `x` is feasible
  };

  virtual ~InequalityConstraints() = default;

  /// The penalty at `x`. Unless `gradient` and `hessian` are null, its derivatives are added to
  /// them.
  virtual Penalty evaluate_penalty(const double* x, const Settings& settings, double* gradient,
                                   double* hessian) = 0;

  /// Each violated constraint's contribution to the gradient in the last evaluate_penalty.
  [[nodiscard]] virtual const std::vector<Vector>& get_violation_gradients() const = 0;

  virtual void reset_violations() = 0;

  /// Some objectives are infinite where a constraint is violated, but have a smooth continuation
  /// there. This switches it on or off, and returns whether there is one.
  virtual bool set_continuation(bool /*is_enabled*/) { return false; }

  /// A continuation may also smooth the objective near a boundary. If it does so at `x`, this
  /// narrows the smoothed region and returns true. After a few calls none is left.
  virtual bool refine_continuation(const double* /*x*/) { return false; }
};

/// A function to minimise. Only `get_bounds` and `evaluate` are required; the other methods
/// describe optional properties. One thread at a time may use an instance.
class Objective {
 public:
  virtual ~Objective() = default;

  [[nodiscard]] virtual const Bounds& get_bounds() const = 0;

  /// Returns the value at `x`, or infinity where the function is undefined, and writes the gradient
  /// and the row-major Hessian. `hessian`, or both, may be null.
  virtual double evaluate(const double* x, double* gradient, double* hessian) = 0;

  /// One standard deviation raises the value by half of this scale.
  [[nodiscard]] virtual double get_error_scale() const { return 1; }

  /// For a sum over observations: their number, or the sum of their absolute weights. It sets the
  /// initial trust radius and penalty stiffness. 0 disables restarts from a converged point.
  [[nodiscard]] virtual double get_sample_size() const { return 1; }

  /// The covariance matrix of the gradient at `x`, if it is not the error scale times the Hessian.
  /// The parameters' covariance is then the sandwich estimate.
  virtual std::optional<Vector> compute_gradient_covariance(const double* /*x*/) { return {}; }

  /// Whether a subsample of 1 / `stride` of the observations is worth a minimisation of its own.
  [[nodiscard]] virtual bool should_subsample(std::size_t /*stride*/) const { return false; }

  /// Estimates the result of `evaluate` from 1 / `stride` of the observations.
  virtual double evaluate_subsample(const double* x, double* gradient, double* hessian,
                                    std::size_t /*stride*/) {
    return evaluate(x, gradient, hessian);
  }

  /// Returns a much cheaper function that has nearly the same value wherever this one is smooth on
  /// the scale that it resolves, or null. It has the same bounds and constraints, and this object
  /// must outlive it.
  virtual std::unique_ptr<Objective> make_surrogate() { return nullptr; }

  /// Whether a few terms can dominate the Hessian and change it abruptly, as events near a zero of
  /// an amplitude do. The Hessians at the ends of a step then do not show whether it is smooth.
  [[nodiscard]] virtual bool has_noisy_curvature() const { return false; }

  /// The parameters in which the function has jumps or kinks, so that derivatives are unreliable.
  [[nodiscard]] virtual std::span<const int> get_nonsmooth_parameters() const { return {}; }

  /// Whether there are non-smooth parameters, and they move only the boundary of the region in
  /// which the function is finite.
  [[nodiscard]] virtual bool has_moving_support() const { return false; }

  /// The parameters in whose reciprocals the function is closer to quadratic.
  [[nodiscard]] virtual std::span<const int> get_reciprocal_parameters() const { return {}; }

  /// The parameters in which the function has a kink at 0. On either side it is smooth.
  [[nodiscard]] virtual std::span<const int> get_kinked_parameters() const { return {}; }

  /// At the minimum `x`: the parameters that may have another minimum of opposite sign.
  virtual std::vector<int> list_multimodal_parameters(const double* /*x*/) { return {}; }

  /// Whether the function continues smoothly through its bounds, without plateaus next to them. A
  /// minimum at a bound then needs no restart, and a positive-definite Hessian gives its errors.
  [[nodiscard]] virtual bool is_regular_at_bounds() const { return false; }

  /// The instruction set for the linear algebra of large problems.
  [[nodiscard]] virtual InstructionSet get_instruction_set() const {
    return Device("cpu").instruction_set();
  }

  /// Null if every point within the bounds is feasible.
  virtual InequalityConstraints* get_constraints() { return nullptr; }

  [[nodiscard]] int get_parameter_count() const {
    return static_cast<int>(get_bounds().lower.size());
  }
  [[nodiscard]] bool is_nonsmooth(int i) const {
    return std::ranges::count(get_nonsmooth_parameters(), i) > 0;
  }
  /// Whether the function is smooth in 1 / x[i], and the bounds let x[i] tend to infinity.
  [[nodiscard]] bool can_diverge(int i) const {
    return get_bounds().upper[i] >= min_open_bound &&
           std::ranges::count(get_reciprocal_parameters(), i) > 0;
  }
};

}  // namespace femtobarn::minimize
