#pragma once

#include "stats/likelihood/condition_evaluator.hpp"

namespace femtobarn::stats {

/// A condition counts as satisfied down to this distance below 0, relative to its typical
/// magnitude.
inline constexpr double positivity_tolerance = 1e-9;

/// The exterior quadratic penalty of a likelihood's positivity conditions: stiffness / 2 times the
/// sum of the squared shortfalls, over the points at which a condition is below its threshold.
class PositivityPenalty final : public minimize::InequalityConstraints {
 public:
  PositivityPenalty(LikelihoodFunction& function, InstructionSet instruction_set);

  /// The penalty is infinite if an argument such as a width is negative everywhere.
  Penalty evaluate_penalty(const double* x, const Settings& settings, double* gradient,
                           double* hessian) override;
  /// The penalty at the free parameters `x`, for a stiffness of 1 and without derivatives.
  Penalty evaluate_penalty(const double* x) { return evaluate_penalty(x, {}, nullptr, nullptr); }

  /// Whether interval arithmetic alone, without the data, proves that all conditions hold at `x`.
  bool are_guards_satisfied(const double* x);

  /// Describes the largest violation in the last evaluate_penalty.
  [[nodiscard]] std::string describe_violation() const;

  [[nodiscard]] const std::vector<std::vector<double>>& get_violation_gradients() const override {
    return violation_gradients_;
  }

  void reset_violations() override;
  /// Must be called when the data of the likelihood function have changed.
  void discard_data();

 private:
  struct ConditionState {
    std::unique_ptr<ConditionEvaluator> evaluator;
    std::optional<ConditionEvaluator::Points> given_points;
    bool was_violated = false;
  };

  void set_parameters(const double* x);
  [[nodiscard]] bool is_guaranteed(const GuardedCondition& condition) const;
  std::vector<LowPoint> find_low_points(std::size_t index, double threshold);
  /// `indices` are the free parameters to which the derivatives of `condition` belong.
  void add_derivatives(const Evaluation& condition, std::span<const int> indices, double shortfall,
                       double stiffness, double* gradient, double* hessian);

  LikelihoodFunction& function_;
  InstructionSet instruction_set_;
  std::vector<ConditionState> states_;
  std::vector<double> parameter_values_;
  std::vector<Interval> parameter_intervals_;  // `parameter_values_` as intervals, for the guards
  std::vector<std::vector<double>> violation_gradients_;
  std::size_t worst_index_ = 0;
  std::optional<LowPoint> worst_point_;
};

}  // namespace femtobarn::stats
