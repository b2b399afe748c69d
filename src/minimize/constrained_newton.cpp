// Inequality constraints are enforced by an exterior quadratic penalty, which allows an infeasible
// start. If they hold at the end of the first stage, that stage is the only one. Otherwise the
// stiffness increases in stages, and a last stage adds a margin that moves the minimum inside the
// feasible region.

#include "minimize/constrained_newton.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "minimize/large_newton_state.hpp"
#include "minimize/newton.hpp"
#include "minimize/reciprocal_coordinates.hpp"

namespace femtobarn::minimize {
namespace {

constexpr int max_stages = 16;
constexpr double stiffness_growth = 100;
/// For accuracy, the stiffness increases until the penalty is below `target_penalty`, in units of
/// the error scale, but by at most the factor `max_accuracy_growth`, beyond which the Hessian would
/// appear singular.
constexpr double target_penalty = 2e-5;
constexpr double max_accuracy_growth = 1e6;
constexpr double boundary_margin = 1e-6;

/// minimize_newton, with the linear algebra that suits the number of parameters.
template <class Function>
NewtonResult run_host_newton(Function& function, const Objective& objective, const Bounds& bounds,
                             Vector& x, Vector& gradient, Vector& hessian, double value,
                             const NewtonSettings& settings) {
  const int n = objective.get_parameter_count();
  const auto workspace = std::make_unique_for_overwrite<double[]>(get_newton_workspace_size(n));
  std::fill(workspace.get() + 2 * hessian.size(), workspace.get() + get_newton_workspace_size(n),
            0.0);
  const NewtonProblem problem{n,
                              bounds.lower.data(),
                              bounds.upper.data(),
                              x.data(),
                              gradient.data(),
                              hessian.data(),
                              workspace.get()};
  const NewtonResult result =
      n <= max_small_size
          ? minimize_newton(function, NewtonState(problem), value, settings)
          : minimize_newton(function, LargeNewtonState(problem, objective.get_instruction_set()),
                            value, settings);
  // A step that is truncated at a bound of 0 can pass it by 1e-300.
  for (int i = 0; i < n; ++i) x[i] = std::min(std::max(x[i], bounds.lower[i]), bounds.upper[i]);
  return result;
}

/// Enables InequalityConstraints::set_continuation for its lifetime.
class ContinuationScope {
 public:
  explicit ContinuationScope(InequalityConstraints& constraints)
      : exists(constraints.set_continuation(true)), constraints_(constraints) {}
  ContinuationScope(const ContinuationScope&) = delete;
  ContinuationScope& operator=(const ContinuationScope&) = delete;
  ~ContinuationScope() { constraints_.set_continuation(false); }

  const bool exists;

 private:
  InequalityConstraints& constraints_;
};

class ConstrainedNewton {
 public:
  ConstrainedNewton(Objective& objective, const Bounds& bounds, const NewtonOptions& options,
                    Minimum& point)
      : objective_(objective),
        bounds_(bounds),
        options_(options),
        point_(point),
        constraints_(objective.get_constraints()),
        initial_stiffness_(std::max(objective.get_sample_size(), 16 * objective.get_error_scale())),
        settings_{.stiffness = initial_stiffness_} {}

  void run() {
    if (constraints_ == nullptr || options_.stride > 1) {
      run_stage();
      return;
    }
    constraints_->reset_violations();
    const ContinuationScope continuation(*constraints_);
    // A test concerns the initial point, although Newton's last step moves `point_`.
    const bool is_test = options_.max_evaluations == 0;
    while (is_test && constraints_->refine_continuation(point_.x.data())) continue;
    if (continuation.exists) evaluate_objective();
    Penalty penalty = is_test ? evaluate_penalty() : Penalty();
    run_stage();
    if (point_.is_undefined() && penalty.violation == 0) return;
    if (!is_test) penalty = evaluate_penalty();
    if (penalty.value == 0 && last_penalty_ == 0 && !is_stalled_at_boundary()) return;
    finalise_point(is_test ? penalty.violation == 0 : enforce_constraints(penalty));
  }

 private:
  using Penalty = InequalityConstraints::Penalty;

  Penalty evaluate_penalty() {
    return constraints_->evaluate_penalty(point_.x.data(), settings_, nullptr, nullptr);
  }

  /// Adds the penalty to the objective's `value` and derivatives, and divides them by the error
  /// scale. Returns the resulting value.
  double add_penalty(const double* x, double value, double* gradient, double* hessian) {
    if (constraints_ != nullptr && std::isfinite(value)) {
      last_penalty_ = constraints_->evaluate_penalty(x, settings_, gradient, hessian).value;
      value += last_penalty_;
    } else if (constraints_ != nullptr) {
      last_penalty_ = constraints_->evaluate_penalty(x, settings_, nullptr, nullptr).value;
    }
    if (!std::isfinite(value) && last_penalty_ > 0) is_undefined_outside_ = true;
    scale_derivatives(1 / objective_.get_error_scale(), gradient, hessian);
    return value / objective_.get_error_scale();
  }

  /// Whether Newton's method has stalled at a constraint beyond which the objective is undefined,
  /// such as a radicand of 0. Only a margin makes it converge there.
  [[nodiscard]] bool is_stalled_at_boundary() const {
    return is_undefined_outside_ && point_.status.reason == TerminationReason::stalled;
  }

  void scale_derivatives(double factor, double* gradient, double* hessian) const {
    const int n = objective_.get_parameter_count();
    for (int i = 0; i < n && factor != 1; ++i) {
      gradient[i] *= factor;
      for (int j = 0; j < n; ++j) hessian[i * n + j] *= factor;
    }
  }

  /// Minimises from `point_`, which must hold the value and the derivatives without the penalty,
  /// until the objective's continuation is exact at the minimum.
  void run_stage() {
    run_newton();
    while (constraints_ != nullptr && constraints_->refine_continuation(point_.x.data())) {
      evaluate_objective();
      run_newton();
    }
  }

  void run_newton() {
    const ReciprocalCoordinates coordinates(objective_.get_reciprocal_parameters(), bounds_);
    const Bounds& bounds = coordinates.get_bounds();
    auto function = [&](const double* trial, double* gradient, double* hessian) {
      Vector x = coordinates.get_parameters(trial);
      const double unpenalised =
          objective_.evaluate_subsample(x.data(), gradient, hessian, options_.stride);
      const double value = add_penalty(x.data(), unpenalised, gradient, hessian);
      coordinates.to_reciprocals(x.data(), gradient, hessian);
      return value;
    };
    auto& [x, gradient, hessian, status, constrained_scales] = point_;
    const double value = add_penalty(x.data(), status.value, gradient.data(), hessian.data());
    coordinates.to_reciprocals(x.data(), gradient.data(), hessian.data());
    status = run_host_newton(function, objective_, bounds, x, gradient, hessian, value,
                             {objective_.get_sample_size() / objective_.get_error_scale(),
                              options_.tolerance, options_.max_evaluations - evaluation_count_,
                              options_.is_cold_start && evaluation_count_ == 0,
                              options_.confirms_curvature, objective_.has_noisy_curvature()});
    coordinates.from_reciprocals(x.data(), gradient.data(), hessian.data());
    scale_derivatives(objective_.get_error_scale(), gradient.data(), hessian.data());
    status.value *= objective_.get_error_scale();
    status.evaluation_count = evaluation_count_ += status.evaluation_count;
  }

  void evaluate_objective() {
    point_.status.value =
        objective_.evaluate(point_.x.data(), point_.gradient.data(), point_.hessian.data());
    point_.status.evaluation_count = ++evaluation_count_;
  }

  /// Whether the penalty alone, which is `value` at `point_`, has a local minimum well above 0.
  /// Stiffer stages would only approach that minimum. The test does not evaluate the objective.
  bool is_violation_irreparable(double value) {
    constexpr double repaired_fraction = 1e-2;
    constexpr int max_evaluations = 50;
    // A constraint function with a fixed zero can be satisfied, but never with a margin.
    if (settings_.margin > 0 || !(value > 0 && std::isfinite(value))) return false;
    const std::size_t n = point_.x.size();
    const InequalityConstraints::Settings settings{.stiffness = settings_.stiffness / value};
    bool is_repaired = false;
    auto function = [&](const double* x, double* gradient, double* hessian) {
      std::fill_n(gradient, n, 0.0);
      std::fill_n(hessian, n * n, 0.0);
      if (is_repaired) return 0.0;
      const double fraction = constraints_->evaluate_penalty(x, settings, gradient, hessian).value;
      is_repaired = fraction < repaired_fraction;
      return fraction;
    };
    Vector x = point_.x;
    Vector gradient(n);
    Vector hessian(n * n);
    const double start_value = function(x.data(), gradient.data(), hessian.data());
    const NewtonResult status = run_host_newton(function, objective_, bounds_, x, gradient, hessian,
                                                start_value, {1, 1e-6, max_evaluations});
    return !is_repaired && (status.reason == TerminationReason::converged ||
                            status.reason == TerminationReason::singular);
  }

  /// Runs further stages, and returns whether the constraints then hold.
  bool enforce_constraints(Penalty penalty) {
    const double target =
        std::max(target_penalty, 0.1 * options_.tolerance) * objective_.get_error_scale();
    double violation_before_margin = infinity;
    double last_violation = 0;
    for (int stage = 1; stage < max_stages; ++stage) {
      const bool has_progress = penalty.violation <= 0.5 * last_violation;
      if (!has_progress && is_violation_irreparable(penalty.value)) return false;
      last_violation = penalty.violation;
      const double growth = settings_.stiffness / initial_stiffness_;
      if (penalty.violation == 0 && is_stalled_at_boundary()) {
        settings_ = {std::max(stiffness_growth * settings_.stiffness, 1e4 * initial_stiffness_),
                     boundary_margin};
      } else if (penalty.violation == 0) {
        // The last trial point was penalised, but the final point is not. The stage is repeated for
        // a Hessian without the penalty, with a lower stiffness if the penalty was too steep for
        // any step.
        if (point_.status.reason == TerminationReason::stalled) settings_.stiffness /= 1e6;
      } else if ((penalty.value > target && growth < max_accuracy_growth &&
                  settings_.margin == 0) ||
                 penalty.violation > 0.25 * violation_before_margin) {
        settings_ = {.stiffness = stiffness_growth * settings_.stiffness};
        violation_before_margin = infinity;
      } else {
        // If the objective is nearly as stiff as the penalty, the minimum follows only a part of
        // the margin's increase.
        settings_.margin += (settings_.margin == 0 ? 1.1 : 2) * penalty.violation;
        violation_before_margin = penalty.violation;
      }
      evaluate_objective();
      run_stage();
      penalty = evaluate_penalty();
      if (point_.is_undefined()) return false;
      if (penalty.violation == 0 && !(is_stalled_at_boundary() && growth < max_accuracy_growth))
        return true;
      // No objective balances a penalty this large, so the constraints cannot be satisfied from
      // this point.
      if (penalty.value > 1e3 * initial_stiffness_) return false;
    }
    return false;
  }

  /// Leaves the value without the penalty in `point_`, and the derivatives with the penalty.
  void finalise_point(bool is_feasible) {
    const Vector penalised_gradient = point_.gradient;
    const Vector penalised_hessian = point_.hessian;
    evaluate_objective();
    if (!is_feasible) {
      point_.status.reason = TerminationReason::infeasible;
      return;
    }
    Vector scales(point_.x.size());
    for (std::size_t i = 0; i < scales.size(); ++i) {
      const double slope = point_.gradient[i] / objective_.get_error_scale();
      const double curvature =
          std::abs(point_.hessian[i * scales.size() + i]) / objective_.get_error_scale();
      const double scale = 1 / std::sqrt(curvature + slope * slope);
      const bool can_move = point_.x[i] > bounds_.lower[i] && point_.x[i] < bounds_.upper[i];
      scales[i] = can_move && std::isfinite(scale) ? scale : 0;
    }
    constraints_->evaluate_penalty(point_.x.data(), settings_, point_.gradient.data(),
                                   point_.hessian.data());
    mark_constrained_parameters(scales);
    point_.gradient = penalised_gradient;
    point_.hessian = penalised_hessian;
  }

  /// Each violated constraint restricts the parameters in which its gradient is largest, in units
  /// of their standard deviations `scales`.
  void mark_constrained_parameters(const Vector& scales) {
    std::vector<Vector> gradients = constraints_->get_violation_gradients();
    double overall_max = 0;
    for (Vector& scaled_gradient : gradients) {
      for (std::size_t i = 0; i < scales.size(); ++i) {
        scaled_gradient[i] =
            std::abs(scaled_gradient[i]) * scales[i] / objective_.get_error_scale();
        overall_max = std::max(overall_max, scaled_gradient[i]);
      }
    }
    if (overall_max == 0) return;
    point_.constrained_scales.assign(scales.size(), 0);
    for (const Vector& scaled_gradient : gradients) {
      const double max_component = std::ranges::max(scaled_gradient);
      if (max_component < 1e-3 * std::min(overall_max, 1.0)) continue;
      for (std::size_t i = 0; i < scales.size(); ++i) {
        if (scaled_gradient[i] >= 0.3 * max_component) point_.constrained_scales[i] = scales[i];
      }
    }
  }

  Objective& objective_;
  const Bounds& bounds_;
  const NewtonOptions& options_;
  Minimum& point_;
  InequalityConstraints* constraints_;  // null if the objective has none
  double initial_stiffness_;
  InequalityConstraints::Settings settings_;
  double last_penalty_ = 0;
  bool is_undefined_outside_ = false;  // the objective was undefined at an infeasible point
  int evaluation_count_ = 0;
};

}  // namespace

void run_constrained_newton(Objective& objective, const Bounds& bounds,
                            const NewtonOptions& options, Minimum& point) {
  ConstrainedNewton(objective, bounds, options, point).run();
}

}  // namespace femtobarn::minimize
