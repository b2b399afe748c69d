#include "stats/inference/toy_fits/toy_fitter.hpp"

#include <algorithm>
#include <cmath>

#include "stats/inference/template_errors.hpp"

namespace femtobarn::stats {

bool are_bounds_nested(const Bounds& inner, const Bounds& outer) {
  return std::ranges::equal(inner.lower, outer.lower, std::greater_equal()) &&
         std::ranges::equal(inner.upper, outer.upper, std::less_equal());
}

ToyFitter::ToyFitter(const ToyPlan& plan, std::vector<FitColumns>& results, int gpu)
    : plan_(plan), results_(results), gpu_(gpu), function_(plan.state.make_function()) {
  for (const SamplerInputs& inputs : plan.generator.get_term_inputs()) {
    std::vector<int>& indices = graph_columns_.emplace_back();
    for (const Expr& column : inputs.fitted.formula.columns)
      indices.push_back(plan.state.graph->find_column(column));
  }
}

std::vector<Sample> ToyFitter::load_samples(const ToyData& toy, EventCounts& counts) const {
  std::vector<Sample> samples;
  for (std::size_t t = 0; t < toy.term_data.size(); ++t) {
    const TermFormula& formula = plan_.generator.get_term_inputs()[t].fitted.formula;
    const std::vector<int> gpus(formula.sample_sums.size(), gpu_);
    for (const Sample& loaded : toy.term_data[t]->load_samples_once(gpus)) {
      Sample& sample = samples.emplace_back(Sample{.count = loaded.count, .gpu = loaded.gpu});
      for (std::size_t c = 0; c < graph_columns_[t].size(); ++c)
        sample.columns.at(graph_columns_[t][c]) = loaded.columns[c];
    }
    counts += toy.term_data[t]->event_counts;
  }
  return samples;
}

void ToyFitter::load_toy(const ToyData& toy) {
  const LikelihoodGraph& graph = *plan_.state.graph;
  EventCounts counts;
  std::vector<Sample> samples = load_samples(toy, counts);
  std::vector<const TermData*> direct_data;
  for (std::size_t t = 0; t < toy.term_data.size(); ++t) {
    if (plan_.generator.get_term_inputs()[t].fitted.formula.is_direct())
      direct_data.push_back(toy.term_data[t].get());
  }
  for (std::size_t k = 0; k < toy.measurements.size(); ++k)
    function_->inputs[graph.measurement_inputs[k]] = toy.measurements[k];
  function_->set_direct_data(std::move(direct_data));
  function_->set_data(std::move(samples), counts.sample_size);
  event_count_ = counts.in_range;
}

void ToyFitter::fit_toy(const ToyData& toy, std::size_t row) {
  const bool is_usable = !toy.term_data.empty();
  if (is_usable) load_toy(toy);
  for (FitColumns& fit : results_) {
    fit.nll[row] = std::nan("");
    fit.valid[row] = fit.at_limit[row] = 0;
    fit.events[row] = is_usable ? static_cast<std::int64_t>(event_count_) : 0;
    for (Vector& column : fit.values) column[row] = std::nan("");
    for (Vector& column : fit.errors) column[row] = std::nan("");
  }
  if (!is_usable) return;
  if (plan_.computes_errors) {
    fit_with_errors(toy, row);
  } else {
    fit_hypotheses(row);
  }
}

void ToyFitter::fit_with_errors(const ToyData& toy, std::size_t row) {
  const FitOutcome outcome = run_fit(*function_, plan_.fits.front().start, plan_.options);
  if (outcome.minimum.is_undefined()) return;
  bool is_valid = outcome.problem.empty();
  Vector corrected_covariance;
  if (plan_.state.find_data<TemplateData>() != nullptr) {
    const Likelihood likelihood = plan_.state.replace_data(toy.term_data, toy.measurements);
    if (std::optional<TemplateErrors> errors = TemplateErrors::create(likelihood.state())) {
      corrected_covariance = errors->correct_covariance(outcome);
      is_valid = is_valid && errors->describe_bias(outcome, corrected_covariance).empty();
    }
  }
  const Vector& covariance =
      corrected_covariance.empty() ? outcome.errors.covariance : corrected_covariance;
  FitColumns& fit = results_.front();
  for (std::size_t k = 0; k < plan_.reported.size(); ++k) {
    const int i = plan_.reported[k];
    fit.values[k][row] = outcome.minimum.x[i];
    fit.errors[k][row] = std::sqrt(covariance[i * (outcome.minimum.x.size() + 1)]);
  }
  fit.nll[row] = outcome.minimum.status.value;
  fit.valid[row] = is_valid ? 1 : 0;
  fit.at_limit[row] = outcome.errors.at_bound.empty() ? 0 : 1;
}

void ToyFitter::fit_hypotheses(std::size_t row) {
  Minimizer minimizer(*function_, plan_.options.max_evaluations);
  std::vector<Minimum> minima;
  for (const auto& [bounds, start, starts_at_previous_minimum] : plan_.fits) {
    Vector warm_start;
    if (starts_at_previous_minimum && minima.back().is_converged())
      warm_start = bounds.clamp_point(minima.back().x);
    Minimum& minimum = minima.emplace_back();
    if (bounds.lower != bounds.upper && !warm_start.empty())
      minimum = minimizer.minimize_with_restarts(warm_start, bounds, plan_.options.retries);
    if (bounds.lower != bounds.upper && (warm_start.empty() || !minimum.is_strict())) {
      Minimum cold = minimizer.minimize_with_restarts(start, bounds, plan_.options.retries);
      if (warm_start.empty() || !minimum.is_converged() || cold.get_value() < minimum.get_value())
        minimum = std::move(cold);
    }
    if (!minimum.is_undefined()) continue;
    // Either there is nothing to minimise, or no point makes the data possible.
    minimum.x = start;
    minimum.status.value = function_->evaluate(start.data(), nullptr, nullptr);
    if (bounds.lower == bounds.upper || std::isinf(minimum.status.value))
      minimum.status.reason = TerminationReason::converged;
  }
  for (std::size_t outer = 0; outer < minima.size(); ++outer) {
    const Bounds& bounds = plan_.fits[outer].bounds;
    for (std::size_t inner = 0; inner < minima.size(); ++inner) {
      const bool is_better =
          minima[inner].is_converged() && std::isfinite(minima[inner].get_value()) &&
          (!minima[outer].is_converged() ||
           minima[inner].get_value() < minima[outer].get_value() - toy_nll_tolerance);
      if (is_better && are_bounds_nested(plan_.fits[inner].bounds, bounds))
        minima[outer] = minimizer.minimize_local(minima[inner].x, bounds);
    }
  }
  for (std::size_t h = 0; h < minima.size(); ++h) {
    if (!minima[h].is_converged()) continue;
    FitColumns& fit = results_[h];
    fit.nll[row] = minima[h].get_value();
    fit.valid[row] = 1;
    for (std::size_t k = 0; k < plan_.reported.size(); ++k)
      fit.values[k][row] = minima[h].x[plan_.reported[k]];
  }
}

}  // namespace femtobarn::stats
