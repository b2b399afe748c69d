#include "stats/likelihood/positivity_penalty.hpp"

#include <algorithm>

namespace femtobarn::stats {
namespace {

constexpr std::ptrdiff_t max_penalised_points = 320;  // for each condition; the lowest are kept

}  // namespace

PositivityPenalty::PositivityPenalty(LikelihoodFunction& function, InstructionSet instruction_set)
    : function_(function),
      instruction_set_(instruction_set),
      states_(function.get_graph().positivity_conditions.size()) {}

void PositivityPenalty::reset_violations() {
  for (ConditionState& state : states_) state.was_violated = false;
}

void PositivityPenalty::discard_data() {
  for (ConditionState& state : states_) state.given_points.reset();
}

void PositivityPenalty::set_parameters(const double* x) {
  const LikelihoodGraph& graph = function_.get_graph();
  parameter_values_.assign(function_.inputs.begin(),
                           function_.inputs.begin() + std::ssize(graph.parameters));
  for (int i = 0; i < graph.get_free_count(); ++i) parameter_values_[graph.free_inputs[i]] = x[i];
  parameter_intervals_.clear();
  for (const double value : parameter_values_) parameter_intervals_.push_back({value, value});
}

bool PositivityPenalty::is_guaranteed(const GuardedCondition& condition) const {
  return !condition.guards.empty() &&
         std::ranges::all_of(condition.guards, [&](const BoundsProgram& guard) {
           return guard.evaluate(parameter_intervals_).lower >= 0;
         });
}

bool PositivityPenalty::are_guards_satisfied(const double* x) {
  set_parameters(x);
  return std::ranges::all_of(function_.get_graph().positivity_conditions,
                             [&](const GuardedCondition& entry) { return is_guaranteed(entry); });
}

std::vector<LowPoint> PositivityPenalty::find_low_points(std::size_t index, double threshold) {
  const PositivityCondition& condition =
      function_.get_graph().positivity_conditions[index].condition;
  ConditionState& state = states_[index];
  if (!state.evaluator)
    state.evaluator =
        std::make_unique<ConditionEvaluator>(condition, function_.get_graph(), instruction_set_);
  if (!state.given_points) {
    state.given_points = condition.point_variables.empty()
                             ? function_.select_condition_rows(
                                   condition.sample, state.evaluator->get_given_variables())
                             : condition.points;
  }
  std::vector<LowPoint> points =
      state.evaluator->find_low_points(parameter_values_, *state.given_points, threshold);
  if (std::ssize(points) > max_penalised_points) {
    std::ranges::stable_sort(points, {}, &LowPoint::value);
    points.erase(points.begin() + max_penalised_points, points.end());
  }
  return points;
}

void PositivityPenalty::add_derivatives(const Evaluation& condition, std::span<const int> indices,
                                        double shortfall, double stiffness, double* gradient,
                                        double* hessian) {
  const std::size_t size = condition.gradient.size();
  if (size == 0) return;
  const std::size_t free_count = function_.get_graph().free_parameters.size();
  std::vector<double>& point_gradient = violation_gradients_.emplace_back(free_count);
  for (std::size_t i = 0; i < size; ++i) {
    point_gradient[indices[i]] = -stiffness * shortfall * condition.gradient[i];
    gradient[indices[i]] += point_gradient[indices[i]];
    for (std::size_t j = 0; j < size; ++j) {
      hessian[indices[i] * free_count + indices[j]] +=
          stiffness * (condition.gradient[i] * condition.gradient[j] -
                       shortfall * condition.hessian[i * size + j]);
    }
  }
}

PositivityPenalty::Penalty PositivityPenalty::evaluate_penalty(const double* x,
                                                               const Settings& settings,
                                                               double* gradient, double* hessian) {
  set_parameters(x);
  violation_gradients_.clear();
  worst_point_.reset();
  Penalty penalty;
  for (std::size_t index = 0; index < states_.size(); ++index) {
    const GuardedCondition& entry = function_.get_graph().positivity_conditions[index];
    ConditionState& state = states_[index];
    const bool has_margin = state.was_violated && settings.margin > 0;
    if (!has_margin && is_guaranteed(entry)) continue;
    // Shapes are often even in a width, so a penalty would trap the fit on the mirrored side.
    if (entry.condition.is_argument && entry.guards[0].evaluate(parameter_intervals_).upper < 0) {
      state.was_violated = true;
      worst_index_ = index;
      worst_point_.reset();
      return {infinity, infinity};
    }
    const double scale = entry.condition.scales_with_events
                             ? std::max(function_.get_sample_size(), function_.get_error_scale())
                             : 1;
    const double threshold = scale * (has_margin ? settings.margin : -positivity_tolerance);
    const double stiffness = settings.stiffness / (scale * scale);
    for (const LowPoint& point : find_low_points(index, threshold)) {
      const double shortfall = threshold - point.value;
      penalty.value += 0.5 * stiffness * shortfall * shortfall;
      state.was_violated = state.was_violated || settings.margin == 0;
      if (-point.value / scale > std::max(penalty.violation, positivity_tolerance)) {
        penalty.violation = -point.value / scale;
        worst_index_ = index;
        worst_point_ = point;
      }
      if (gradient != nullptr) {
        const Evaluation derivatives = state.evaluator->differentiate(parameter_values_, point);
        add_derivatives(derivatives, state.evaluator->get_free_indices(), shortfall, stiffness,
                        gradient, hessian);
      }
    }
  }
  return penalty;
}

std::string PositivityPenalty::describe_violation() const {
  return function_.get_graph().positivity_conditions[worst_index_].condition.description +
         " is negative" +
         (worst_point_ ? states_[worst_index_].evaluator->describe_location(*worst_point_) : "");
}

}  // namespace femtobarn::stats
