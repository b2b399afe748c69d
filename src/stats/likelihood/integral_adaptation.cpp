#include "stats/likelihood/integral_adaptation.hpp"

#include <algorithm>

#include "stats/likelihood/distributed_term.hpp"
#include "stats/likelihood/sample_enlargement.hpp"

namespace femtobarn::stats {
namespace {

/// Returns `data` with requests whose values are followed by the point `x` of adaptation.
std::shared_ptr<TermData> forward_adaptation(const DistributedData& data, Vector x) {
  Partitions partitions = *data.get_partitions();
  partitions.evaluate_all = [evaluate_all = std::move(partitions.evaluate_all),
                             x = std::move(x)](EvaluationRequest request) {
    // A later adaptation has already added its point.
    if (request.values.size() == x.size())
      request.values.insert(request.values.end(), x.begin(), x.end());
    return evaluate_all(request);
  };
  auto copy = std::make_shared<DistributedData>(data.shape, std::move(partitions),
                                                data.estimate_row_counts().size());
  copy->event_counts = data.event_counts;
  return copy;
}

}  // namespace

bool has_point_sums(const LikelihoodGraph& graph) {
  const auto has_sum = [](const std::optional<Expr>& expr) {
    return expr && expr->node().point_sum_depth > 0;
  };
  return std::ranges::any_of(graph.get_definition().terms, [&](const TermFormula& term) {
    return std::ranges::any_of(term.sample_sums, [&](const SampleSum& sum) {
      return has_sum(sum.density) || has_sum(sum.summand);
    });
  });
}

std::shared_ptr<const LikelihoodGraph> rewrite_point_sums(const LikelihoodGraph& graph,
                                                          PointSumRewriter& rewriter) {
  if (!has_point_sums(graph)) return nullptr;
  LikelihoodGraph::Definition definition = graph.get_definition();
  for (TermFormula& term : definition.terms) {
    for (SampleSum& sum : term.sample_sums) {
      if (sum.density) sum.density = rewriter(*sum.density);
      if (sum.summand) sum.summand = rewriter(*sum.summand);
    }
  }
  if (!rewriter.has_changes()) return nullptr;
  return std::make_shared<const LikelihoodGraph>(std::move(definition));
}

std::shared_ptr<const LikelihoodGraph> adapt_graph(const LikelihoodGraph& graph,
                                                   std::span<const double> x) {
  if (!has_point_sums(graph)) return nullptr;
  Values values;
  for (std::size_t i = 0; i < x.size(); ++i) values[graph.free_parameters[i].name()] = x[i];
  PointSumRewriter adapter = make_point_adapter(values);
  return rewrite_point_sums(graph, adapter);
}

Likelihood replace_graph(const LikelihoodState& state, std::shared_ptr<const LikelihoodGraph> graph,
                         std::span<const double> x) {
  std::vector<LikelihoodTerm> terms = state.terms;
  for (std::size_t k = 0; k < terms.size(); ++k)
    terms[k].formula.sample_sums = graph->get_definition().terms[k].sample_sums;
  if (const auto* const data = state.find_data<DistributedData>()) {
    const std::span<const double> remote = x.first(graph->count_first_term_parameters());
    terms.front().data = forward_adaptation(*data, {remote.begin(), remote.end()});
  }
  return Likelihood(std::make_shared<LikelihoodState>(
      LikelihoodState::Definition{std::move(terms), state.device, state.is_partition, state.fixed,
                                  state.parts, std::move(graph)}));
}

Likelihood follow_parameters(const Likelihood& likelihood, std::span<const double> x) {
  LikelihoodState& state = likelihood.state();
  if (!has_point_sums(*state.graph)) return likelihood;
  const std::scoped_lock lock(state.mutex);
  if (!state.adapted) {
    if (Likelihood enlarged = enlarge_samples(likelihood); &enlarged.state() != &state)
      state.adapted = std::move(enlarged);
  }
  try {
    if (auto graph = adapt_graph(*state.adapted.value_or(likelihood).state().graph, x))
      state.adapted = replace_graph(state, std::move(graph), x);
  } catch (const ArgumentError&) {
    // No rule exists where the model is singular or undefined, which its value shows.
    return likelihood;
  }
  return state.adapted.value_or(likelihood);
}

Likelihood adapt_partition(const Likelihood& partition, std::span<const double> x) {
  LikelihoodState& state = partition.state();
  const std::scoped_lock lock(state.mutex);
  if (!std::ranges::equal(state.adapted_point, x)) {
    auto graph = adapt_graph(*state.graph, x);
    state.adapted = graph ? std::optional(replace_graph(state, std::move(graph), x)) : std::nullopt;
    state.adapted_point.assign(x.begin(), x.end());
  }
  return state.adapted.value_or(partition);
}

}  // namespace femtobarn::stats
