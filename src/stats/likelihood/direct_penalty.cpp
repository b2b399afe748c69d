#include "stats/likelihood/direct_penalty.hpp"

#include <algorithm>
#include <cmath>

#include "stats/likelihood/positivity_penalty.hpp"

namespace femtobarn::stats {

minimize::InequalityConstraints* DirectTermPenalty::get_positivity_penalty() {
  return function_.get_graph().positivity_conditions.empty() ? nullptr : &function_.get_penalty();
}

void DirectTermPenalty::reset_violations() {
  violated_conditions_.clear();
  if (auto* const positivity = get_positivity_penalty()) positivity->reset_violations();
}

bool DirectTermPenalty::set_continuation(bool is_enabled) {
  for (DirectTermFunction& term : function_.get_direct_functions())
    term.get_evaluator().set_continuation(is_enabled);
  return true;
}

bool DirectTermPenalty::refine_continuation(const double* x) {
  function_.set_inputs(x);
  bool has_changed = false;
  for (DirectTermFunction& term : function_.get_direct_functions())
    has_changed = term.refine_continuation(function_.inputs) || has_changed;
  return has_changed;
}

DirectTermPenalty::Penalty DirectTermPenalty::evaluate_penalty(const double* x,
                                                               const Settings& settings,
                                                               double* gradient, double* hessian) {
  Penalty penalty;
  violation_gradients_.clear();
  if (auto* const positivity = get_positivity_penalty()) {
    penalty = positivity->evaluate_penalty(x, settings, gradient, hessian);
    violation_gradients_ = positivity->get_violation_gradients();
  }
  // The initial stiffness grows with the sample size, but a condition is in events, and the NLL has
  // a slope of 1 in it.
  const double scale = std::sqrt(std::max(function_.get_sample_size() / 16, 1.0));
  const double stiffness = settings.stiffness / (scale * scale);
  constexpr double min_margin = 1e-9;  // above the rounding error of a condition
  function_.set_inputs(x);
  std::vector<DirectTermFunction>& terms = function_.get_direct_functions();
  for (std::size_t t = 0; t < terms.size(); ++t) {
    const std::vector<double> values = terms[t].evaluate_conditions(function_.inputs);
    std::vector<ConditionWeight> weights;
    for (std::size_t k = 0; k < values.size(); ++k) {
      const bool has_margin = settings.margin > 0 && violated_conditions_.contains({t, k});
      const double threshold = has_margin ? std::max(scale * settings.margin, min_margin) : 0;
      const double shortfall = threshold - values[k];
      if (!(shortfall > 0)) continue;
      if (settings.margin == 0) violated_conditions_.emplace(t, k);
      penalty.value += 0.5 * stiffness * shortfall * shortfall;
      penalty.violation = std::max(penalty.violation, -values[k] / scale);
      weights.push_back({k, -stiffness * shortfall, stiffness});
    }
    if (gradient == nullptr || weights.empty()) continue;
    terms[t].add_condition_derivatives(weights, gradient, hessian);
    for (const ConditionWeight& weight : weights) {
      Vector& contribution = violation_gradients_.emplace_back(function_.get_parameter_count());
      terms[t].add_condition_derivatives({&weight, 1}, contribution.data(), nullptr);
    }
  }
  return penalty;
}

}  // namespace femtobarn::stats
