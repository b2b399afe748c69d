#include "femtobarn/stats/fit.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/core/progress.hpp"
#include "graph/expression/blinding.hpp"
#include "minimize/derivative_free.hpp"
#include "stats/inference/fit_outcome.hpp"
#include "stats/inference/template_errors.hpp"
#include "stats/likelihood/integral_adaptation.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/likelihood/positivity_penalty.hpp"
#include "stats/likelihood/sample_enlargement.hpp"
#include "stats/likelihood/sample_size_check.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {
namespace {

/// Whether a large step of parameter i from `x` changes the value by more than its rounding error.
bool is_sensitive_to(LikelihoodFunction& function, Vector x, int i) {
  const Bounds& bounds = function.get_bounds();
  const double initial_value = function.evaluate(x.data(), nullptr, nullptr);
  const double step = 0.3 * bounds.get_width(i, x[i]);
  const double origin = x[i];
  return std::ranges::any_of(std::array{-step, step}, [&](double offset) {
    x[i] = std::clamp(origin + offset, bounds.lower[i], bounds.upper[i]);
    const double change = function.evaluate(x.data(), nullptr, nullptr) - initial_value;
    return !(std::abs(change) <= 1e-13 * (function.get_sample_size() + std::abs(initial_value)));
  });
}

/// Describes the first event at which an unbinned likelihood is undefined for the free parameters
/// `x`. The event is located by bisection over the number of rows that are summed.
std::string describe_undefined_event(LikelihoodState& state, const Vector& x) {
  const auto* const data = state.find_data<UnbinnedData>();
  if (data == nullptr || state.term_data.size() > 1) return "some of the data";
  LikelihoodFunction& function = state.function;
  function.evaluate(x.data(), nullptr, nullptr);
  std::vector<Sample> samples = function.get_samples();
  for (Sample& sample : samples) sample.count = 0;
  Evaluator& evaluator = function.get_evaluator(LikelihoodGraph::Outputs::value);
  for (std::size_t k = 0; k < samples.size(); ++k) {
    const auto is_defined_through = [&](std::size_t row) {
      samples[k].count = row + 1;
      evaluator.run(function.inputs, samples);
      return std::isfinite(evaluator.output(0));
    };
    const std::size_t row_count = function.get_samples()[k].count;
    std::size_t row = 0;
    for (std::size_t end = row_count; row < end;) {
      const std::size_t middle = row + (end - row) / 2;
      if (is_defined_through(middle)) {
        row = middle + 1;
      } else {
        end = middle;
      }
    }
    if (row == row_count) continue;
    std::string coordinates;
    for (const Observable& observable : data->get_model().layout.observables) {
      const double* const column =
          samples[k].columns.at(function.get_graph().find_column(observable));
      if (column == nullptr) continue;
      coordinates += format_message(coordinates.empty() ? "" : ", ", observable.name(), " = ",
                                    to_vector(View(column + row, 1, samples[k].gpu))[0]);
    }
    return "the event with " + coordinates;
  }
  return "some of the data";
}

Result make_result(const Likelihood& likelihood, const FitOutcome& outcome, int evaluations) {
  const Minimum& minimum = outcome.minimum;
  const CovarianceEstimate& errors = outcome.errors;
  LikelihoodState& state = likelihood.state();
  const LikelihoodGraph& graph = state.function.get_graph();
  std::optional<TemplateErrors> template_errors = TemplateErrors::create(state);
  const Vector covariance =
      template_errors ? template_errors->correct_covariance(outcome) : errors.covariance;
  Result result;
  result.converged = minimum.is_converged();
  result.positive_definite = errors.undetermined.empty();
  result.problem = outcome.problem.empty() && template_errors
                       ? template_errors->describe_bias(outcome, covariance)
                       : outcome.problem;
  if (result.problem.empty()) result.problem = describe_small_sample(state.function, minimum.x);
  result.valid = result.problem.empty();
  result.nll = minimum.status.value;
  result.edm = minimum.status.edm;
  result.events = likelihood.events();
  result.excluded = likelihood.excluded();
  result.excluded_by_category = likelihood.excluded_by_category();
  result.is_event_count_blinded = state.event_counts.is_event_count_blinded;
  result.is_excluded_count_blinded = state.event_counts.is_excluded_count_blinded;
  result.weighted = graph.is_weighted;
  result.evaluations = evaluations;
  result.device = likelihood.device_description();
  result.likelihood = likelihood;
  auto next_free = state.free_parameters.begin();
  for (const Parameter& parameter : graph.parameters) {
    result.names.push_back(parameter.name());
    result.values[parameter.name()] = parameter.start();
    result.errors[parameter.name()] = 0;
    const bool is_free =
        next_free != state.free_parameters.end() && &next_free->node() == &parameter.node();
    if (is_free) ++next_free;
    if (!is_free) result.fixed.push_back(parameter.name());
    if (parameter.blind()) result.blinded.push_back(parameter.name());
  }
  const int n = graph.get_free_count();
  const std::size_t parameter_count = result.names.size();
  result.covariance.resize(parameter_count * parameter_count);
  for (int i = 0; i < n; ++i) {
    // A blinded parameter that has not moved would reveal its offset.
    const bool reveals_offset = graph.free_parameters[i].blind() && !result.valid &&
                                minimum.x[i] == get_shifted_start(graph.free_parameters[i]);
    result.values[graph.free_parameters[i].name()] = reveals_offset ? std::nan("") : minimum.x[i];
    result.errors[graph.free_parameters[i].name()] = std::sqrt(covariance[i * n + i]);
    for (int j = 0; j < n; ++j) {
      result.covariance[graph.free_inputs[i] * parameter_count + graph.free_inputs[j]] =
          covariance[i * n + j];
    }
  }
  for (const int i : errors.at_bound) {
    if (!graph.free_parameters[i].blind())
      result.parameters_at_limit.push_back(graph.free_parameters[i].name());
  }
  result.at_limit = !result.parameters_at_limit.empty();
  return result;
}

/// A minimiser can exploit points that no longer resolve a peak, and end where no quadrature
/// exists, such as at a width of 0. If `minimum` is such a point, returns one between `start` and
/// it that needs other points, with their graph.
std::optional<std::pair<Vector, std::shared_ptr<const LikelihoodGraph>>> retreat_from_singularity(
    const LikelihoodGraph& graph, const Vector& start, const Vector& minimum) {
  bool is_singular = false;
  for (const double fraction : {1.0, 0.5, 0.75, 0.25}) {
    Vector x(start.size());
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::lerp(start[i], minimum[i], fraction);
    try {
      auto adapted_graph = adapt_graph(graph, x);
      if (!is_singular) return {};
      if (adapted_graph) return std::pair(std::move(x), std::move(adapted_graph));
    } catch (const ArgumentError&) {
      is_singular = true;
    }
  }
  return {};
}

/// Minimises `likelihood`, whose mutex the caller holds. Throws if the model cannot be fitted.
FitOutcome run_validated_fit(const Likelihood& likelihood, const Vector& start,
                             const FitOptions& options) {
  LikelihoodFunction& function = likelihood.state().function;
  FitOutcome outcome = run_fit(function, start, options);
  if (outcome.minimum.is_undefined()) {
    if (const std::string reason = function.describe_undefined_direct_term(start.data());
        !reason.empty()) {
      throw_error("at the initial values, ", reason, ", and the likelihood is undefined at ",
                  minimize::max_random_points,
                  " random restart points too; add a sample that fills the bin, or merge bins");
    }
    PositivityPenalty& penalty = function.get_penalty();
    if (std::isinf(penalty.evaluate_penalty(start.data()).value))
      throw_error(penalty.describe_violation(), " at the start; it must be positive");
    throw_error("the PDF is zero, negative or NaN for ",
                describe_undefined_event(likelihood.state(), start),
                " at the initial values, and the likelihood is undefined at ",
                minimize::max_random_points,
                " random restart points too; the PDF must be positive at each event and defined on "
                "the whole fit range, so add a background component, or narrow ranges");
  }
  for (const int i : outcome.errors.undetermined) {
    if (function.get_sample_size() > 0 && !is_sensitive_to(function, start, i) &&
        !is_sensitive_to(function, outcome.minimum.x, i)) {
      throw_error("parameter '", function.get_graph().free_parameters[i].name(),
                  "' changes nothing in the likelihood; fix it or remove it");
    }
  }
  return outcome;
}

}  // namespace

Result fit(const Likelihood& likelihood, const FitOptions& options) {
  validate_fit_options(options);
  const ProgressTask progress("Fit", ProgressUnit::evaluation);
  const Likelihood enlarged = enlarge_samples(likelihood);
  Vector start = enlarged.state().function.get_initial_values(options.start);
  std::shared_ptr<const LikelihoodGraph> graph = adapt_graph(*enlarged.state().graph, start);
  int evaluation_count = 0;
  for (int adaptation = 0;; ++adaptation) {
    const Likelihood adapted = graph ? replace_graph(enlarged.state(), graph, start) : enlarged;
    const std::scoped_lock lock(adapted.state().mutex);
    FitOutcome outcome = run_validated_fit(adapted, start, options);
    evaluation_count += outcome.evaluation_count;
    if (!outcome.adapted_graph && !outcome.problem.empty() && adaptation < max_graph_adaptations) {
      if (auto retreat = retreat_from_singularity(*adapted.state().graph, start, outcome.minimum.x))
        std::tie(outcome.minimum.x, outcome.adapted_graph) = std::move(*retreat);
    }
    if (!outcome.adapted_graph || adaptation == max_graph_adaptations)
      return make_result(adapted, outcome, evaluation_count);
    graph = std::move(outcome.adapted_graph);
    start = std::move(outcome.minimum.x);
  }
}

Result make_result_at(const Likelihood& likelihood, std::span<const double> values,
                      int evaluations) {
  constexpr double tolerance = 1e-3;
  if (!std::isfinite(likelihood(values)))
    throw_error("the PDF is zero, negative or NaN for some event at the given values");
  const Likelihood adapted = follow_parameters(likelihood, likelihood.state().expand_point(values));
  const std::scoped_lock lock(adapted.state().mutex);
  LikelihoodFunction& function = adapted.state().function;
  const Bounds& bounds = function.get_bounds();
  Minimizer minimizer(function, FitOptions().max_evaluations);
  Minimum minimum = minimizer.verify_minimum(
      bounds.clamp_point(likelihood.state().expand_point(values)), bounds, tolerance);
  if (minimum.is_undefined()) minimum.status.reason = TerminationReason::stalled;
  if (minimum.is_converged() &&
      minimize::minimize_derivative_free(minimizer, minimum, bounds).get_value() <
          minimum.get_value() - 0.05 * function.get_error_scale()) {
    minimum.status.reason = TerminationReason::evaluation_limit;
  }
  return make_result(adapted, analyse_minimum(function, minimizer, std::move(minimum)),
                     evaluations);
}

}  // namespace femtobarn::stats
