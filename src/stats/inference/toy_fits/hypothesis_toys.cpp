#include "femtobarn/stats/hypothesis_toys.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "stats/inference/toy_fits/toy_plan.hpp"

namespace femtobarn::stats {
namespace {

int find_free_parameter(const LikelihoodGraph& graph, const std::string& name) {
  const auto match = std::ranges::find(graph.free_parameters, name, &Parameter::name);
  if (match == graph.free_parameters.end())
    throw_error("the likelihood has no free parameter '", name, "'");
  return static_cast<int>(match - graph.free_parameters.begin());
}

PlannedFit plan_hypothesis(const LikelihoodState& state, const Hypothesis& hypothesis,
                           const Values& truth) {
  const LikelihoodGraph& graph = *state.graph;
  PlannedFit fit{state.function.get_bounds(), {}};
  for (const auto& [name, interval] : hypothesis.bounds) {
    const int i = find_free_parameter(graph, name);
    fit.bounds.lower[i] = std::max(interval.lower, graph.bounds.lower[i]);
    fit.bounds.upper[i] = std::min(interval.upper, graph.bounds.upper[i]);
    if (!(fit.bounds.lower[i] <= fit.bounds.upper[i])) {
      throw_error("the hypothesis puts '", name, "' in [", interval.lower, ", ", interval.upper,
                  "], which has no point within its limits");
    }
  }
  Values start = truth;
  for (const auto& [name, value] : hypothesis.start) {
    if (!start.contains(name)) throw_error("the model has no parameter '", name, "'");
    if (!std::isfinite(value))
      throw_error("the start of '", name, "' is ", value, "; it must be finite");
    start[name] = value;
  }
  for (const Parameter& parameter : graph.free_parameters) {
    if (!start.contains(parameter.name()))
      throw_error("truth needs a value for '", parameter.name(), "', which the generator lacks");
    fit.start.push_back(start.at(parameter.name()));
  }
  fit.start = fit.bounds.clamp_point(std::move(fit.start));
  return fit;
}

}  // namespace

ToyFits fit_toys(const Likelihood& likelihood, const ToyRequest& request, const Device& device) {
  return fit_toys(likelihood, likelihood, request, device);
}

ToyFits fit_toys(const Likelihood& likelihood, const Likelihood& generator,
                 const ToyRequest& request, const Device& device) {
  validate_toy_indices(request.first_toy, request.n_toys);
  if (request.hypotheses.empty()) throw_error("hypotheses is empty; give at least one");
  const LikelihoodState& state = likelihood.state();
  ToyGenerator toy_generator(state, generator.state(), request.truth, request.seed);
  ToyPlan plan{state, toy_generator, request.first_toy, request.n_toys};
  for (const Hypothesis& hypothesis : request.hypotheses)
    plan.fits.push_back(plan_hypothesis(state, hypothesis, toy_generator.get_truth()));
  for (const std::string& name : request.reported)
    plan.reported.push_back(find_free_parameter(*state.graph, name));
  ToyResults results = run_toy_plan(plan, device);
  ToyFits answer{{}, results.device};
  for (FitColumns& columns : results.fits) {
    answer.fits.push_back({std::move(columns.nll), std::move(columns.valid), {}});
    for (std::size_t k = 0; k < request.reported.size(); ++k)
      answer.fits.back().values[request.reported[k]] = std::move(columns.values[k]);
  }
  return answer;
}

ToyFits concatenate_toy_fits(std::span<const ToyFits> shards) {
  if (shards.empty()) throw_error("shards is empty; give at least one");
  const auto append = [](auto& destination, const auto& source) {
    destination.insert(destination.end(), source.begin(), source.end());
  };
  ToyFits total{std::vector<HypothesisFits>(shards.front().fits.size()), {}};
  std::set<std::string> devices;
  for (const ToyFits& shard : shards) {
    if (shard.fits.size() != total.fits.size())
      throw_error("the shards have ", total.fits.size(), " and ", shard.fits.size(), " hypotheses");
    devices.insert(shard.device);
    for (std::size_t h = 0; h < total.fits.size(); ++h) {
      append(total.fits[h].nll, shard.fits[h].nll);
      append(total.fits[h].valid, shard.fits[h].valid);
      for (const auto& [name, values] : shard.fits[h].values)
        append(total.fits[h].values[name], values);
    }
  }
  for (const std::string& name : devices) total.device += (total.device.empty() ? "" : ", ") + name;
  return total;
}

}  // namespace femtobarn::stats
