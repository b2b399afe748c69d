#include "femtobarn/amplitudes/minima.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/progress.hpp"
#include "femtobarn/core/seed.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/results/coefficient_space.hpp"
#include "stats/amplitudes/results/wave_groups.hpp"
#include "stats/inference/fit_outcome.hpp"
#include "stats/likelihood/integral_adaptation.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The end point of one or more starts.
struct Solution {
  double nll = infinity;
  bool is_converged = false;
  Values values{};
  int start_count = 1;
};

/// Returns the indices of the distinct converged `solutions`, best first, and adds the start counts
/// of their duplicates to them. If none has converged, returns the best one.
std::vector<std::size_t> merge_solutions(std::vector<Solution>& solutions, CoefficientSpace& space,
                                         double error_scale) {
  std::vector<std::size_t> order(solutions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t k) { return solutions[k].nll; });
  std::vector<std::pair<std::size_t, std::vector<double>>> distinct;
  for (const std::size_t k : order) {
    if (!solutions[k].is_converged) continue;
    std::vector<double> amplitudes = space.evaluate(solutions[k].values);
    // Ambiguous solutions have the same NLL, and differ only in their coefficients.
    const auto match = std::ranges::find_if(distinct, [&](const auto& entry) {
      double squared_distance = 0;
      double squared_size = 0;
      for (std::size_t i = 0; i < amplitudes.size(); ++i) {
        squared_distance += std::pow(amplitudes[i] - entry.second[i], 2);
        squared_size += std::pow(amplitudes[i], 2);
      }
      return solutions[k].nll - solutions[entry.first].nll < 0.1 * error_scale &&
             squared_distance < 1e-4 * squared_size;
    });
    if (match == distinct.end()) {
      distinct.emplace_back(k, std::move(amplitudes));
    } else {
      solutions[match->first].start_count += solutions[k].start_count;
    }
  }
  if (distinct.empty()) return {order[0]};
  order.resize(distinct.size());
  std::ranges::transform(distinct, order.begin(), [](const auto& entry) { return entry.first; });
  return order;
}

/// Returns the free parameters of `likelihood` on which the waves or the efficiencies depend, with
/// their `values`.
FixedValues list_shape_parameters(std::span<const Shape> models, const Likelihood& likelihood,
                                  const Values& values) {
  std::vector<Expr> expressions = list_wave_parts(models);
  for (const Shape& model : models)
    expressions.push_back(model.node().amplitude_model->acceptance.efficiency);
  std::vector<Parameter> parameters;
  collect_variables(expressions, parameters);
  FixedValues fixed;
  for (const Parameter& parameter : likelihood.free_parameters()) {
    if (std::ranges::count(parameters, parameter.name(), &Parameter::name) > 0)
      fixed[parameter.name()] = values.at(parameter.name());
  }
  return fixed;
}

/// Returns `likelihood` compiled without the derivatives by those of its fixed parameters that are
/// at their declared values, so that the overlaps of their waves are cached. It lacks the
/// positivity conditions, which may need those parameters.
Likelihood compile_without_fixed(const Likelihood& likelihood) {
  const LikelihoodState& state = likelihood.state();
  LikelihoodGraph::Definition definition = state.graph->get_definition();
  const auto is_constant_parameter = [&](const Parameter& parameter) {
    const auto entry = state.fixed.find(parameter.name());
    return entry != state.fixed.end() && entry->second == get_shifted_start(parameter);
  };
  std::vector<LikelihoodTerm> terms = state.terms;
  for (LikelihoodTerm& term : terms) {
    if (term.formula.is_distributed || term.formula.is_direct()) return likelihood;
    std::erase_if(term.formula.parameters, is_constant_parameter);
    std::erase_if(term.formula.constraints, [&](const Constraint& constraint) {
      return std::ranges::all_of(sum_expressions(constraint.quantities).parameters(),
                                 is_constant_parameter);
    });
    term.formula.positivity_conditions.clear();
  }
  std::ranges::transform(terms, definition.terms.begin(), &LikelihoodTerm::formula);
  const std::vector<Parameter> remaining = list_term_parameters(definition.terms);
  for (const Parameter& parameter : state.graph->parameters) {
    if (std::ranges::count(remaining, parameter.name(), &Parameter::name) == 0)
      definition.external_parameters.push_back(parameter);
  }
  if (definition.external_parameters.empty()) return likelihood;
  return Likelihood(std::make_shared<LikelihoodState>(
      LikelihoodState::Definition{std::move(terms),
                                  state.device,
                                  false,
                                  state.fixed,
                                  {},
                                  std::make_shared<const LikelihoodGraph>(std::move(definition))}));
}

/// Minimises `likelihood` from each of `starts`, which have values for all parameters.
std::vector<Solution> minimize_starts(const Likelihood& likelihood, std::vector<Values> starts) {
  // A large data set occupies all threads, or the whole GPU, by itself.
  constexpr std::size_t max_parallel_events = 200'000;
  const LikelihoodState& state = likelihood.state();
  const std::vector<Parameter>& parameters = state.graph->free_parameters;
  std::vector<std::unique_ptr<LikelihoodFunction>> functions(thread_count());
  std::vector<Solution> solutions(starts.size());
  ProgressTask progress("Starts", ProgressUnit::step, starts.size());
  const auto minimize_start = [&](std::size_t k, int worker) {
    if (!functions[worker]) functions[worker] = state.make_function();
    LikelihoodFunction& function = *functions[worker];
    Vector x(parameters.size());
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = starts[k].at(parameters[i].name());
    const Minimum minimum =
        Minimizer(function, FitOptions().max_evaluations)
            .minimize_with_restarts(function.get_bounds().clamp_point(x), function.get_bounds(), 0);
    for (std::size_t i = 0; i < x.size(); ++i) starts[k][parameters[i].name()] = minimum.x[i];
    solutions[k] = {minimum.get_value(), minimum.is_converged(), std::move(starts[k])};
    progress.advance_own();
  };
  if (state.device.is_cuda() || likelihood.is_distributed() ||
      likelihood.events() > max_parallel_events) {
    for (std::size_t k = 0; k < starts.size(); ++k) minimize_start(k, 0);
  } else {
    parallel_for(starts.size(), minimize_start);
  }
  return solutions;
}

std::optional<FitFractions> compute_visible_fractions(const Shape& model, const Result& result) {
  const std::vector<Shape> models = find_fraction_models(model);
  std::vector<Parameter> parameters;
  collect_variables(list_coefficient_parts(models), parameters);
  collect_variables(list_wave_parts(models), parameters);
  if (models.empty() || std::ranges::any_of(parameters, &Parameter::blind)) return {};
  return compute_fit_fractions(model, result, {.include_sample_errors = false});
}

}  // namespace

std::vector<LocalMinimum> find_minima(const Shape& model, const Likelihood& likelihood,
                                      const MinimaOptions& options) {
  constexpr int max_start_count = 100'000;
  if (options.start_count < 1 || options.start_count > max_start_count)
    throw_error("start_count is ", options.start_count, "; give 1 to ", max_start_count);
  const std::vector<Shape> models = list_model_shapes(model);
  if (models.empty())
    throw_error("find_minima: the ", model.kind(), " contains no amplitude model");
  const LikelihoodState& state = likelihood.state();
  const Vector x = state.function.get_initial_values(options.start);
  Values initial_values = likelihood.fixed_values();
  for (std::size_t i = 0; i < x.size(); ++i)
    initial_values[state.graph->free_parameters[i].name()] = x[i];
  for (const Parameter& parameter : model.parameters()) {
    if (initial_values.contains(parameter.name())) continue;
    throw_error("find_minima: `model` has the parameter '", parameter.name(),
                "', but the likelihood does not");
  }

  auto adapted_graph = adapt_graph(*state.graph, x);
  const Likelihood adapted = adapted_graph ? replace_graph(state, adapted_graph, x) : likelihood;
  const Likelihood first_stage = compile_without_fixed(
      adapted.with_fixed(list_shape_parameters(models, likelihood, initial_values)));
  std::set<std::string> varied_names;
  for (const Parameter& parameter : first_stage.free_parameters())
    varied_names.insert(parameter.name());
  CoefficientSpace space(models, initial_values, varied_names);
  std::vector<Values> starts(options.start_count, initial_values);
  const std::uint64_t seed = resolve_seed(options.seed);
  for (std::size_t k = 1; k < starts.size(); ++k) {
    Random random(seed, k);
    for (const auto& [name, value] : space.draw_start(random)) starts[k][name] = value;
  }
  std::vector<Solution> first_solutions = minimize_starts(first_stage, std::move(starts));

  const double error_scale = state.function.get_error_scale();
  std::vector<Result> results;
  std::vector<Solution> solutions;
  for (const std::size_t k : merge_solutions(first_solutions, space, error_scale)) {
    const Result& result = results.emplace_back(
        fit(likelihood,
            {.start = select_values(first_solutions[k].values, likelihood.free_parameters()),
             .retries = 0}));
    solutions.push_back(
        {result.nll, result.converged, result.values, first_solutions[k].start_count});
    // A result withholds the value of a blinded parameter that has not moved.
    for (auto& [name, value] : solutions.back().values) {
      if (std::isnan(value)) value = first_solutions[k].values.at(name);
    }
  }
  std::vector<LocalMinimum> minima;
  for (const std::size_t k : merge_solutions(solutions, space, error_scale)) {
    std::optional<FitFractions> fractions = compute_visible_fractions(model, results[k]);
    minima.push_back({std::move(results[k]), solutions[k].start_count, std::move(fractions)});
  }
  return minima;
}

}  // namespace femtobarn::amplitudes
