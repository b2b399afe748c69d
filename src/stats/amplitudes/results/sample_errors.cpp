#include "stats/amplitudes/results/sample_errors.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "core/hash.hpp"
#include "core/linear_algebra.hpp"
#include "femtobarn/amplitudes/sample.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "stats/inference/locked_likelihood.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr std::size_t max_batch_count = 64;

/// Returns the points of `sum` if they are a Monte Carlo sample, and otherwise null.
const IntegrationPoints* find_sample_points(const Expr& sum) {
  const auto* const points = dynamic_cast<const IntegrationPoints*>(sum.node().points.get());
  return points != nullptr && points->replicate_count > 0 ? points : nullptr;
}

Points select_batch(const IntegrationPoints& points, std::size_t batch) {
  const std::size_t run_length = points.size() / points.replicate_count;
  std::vector<std::vector<double>> columns(points.get_variables().size());
  for (std::size_t run = 0; run < points.replicate_count; ++run) {
    // Events are assigned at random, since a sorted sample would make regular batches too similar.
    const std::size_t assigned =
        points.replicate_count > max_batch_count ? mix_bits(run) % max_batch_count : run;
    for (std::size_t c = 0; c < columns.size() && assigned == batch; ++c) {
      std::ranges::copy(points.get_column(c).subspan(run * run_length, run_length),
                        std::back_inserter(columns[c]));
    }
  }
  std::vector<double> weights = std::move(columns.back());
  columns.pop_back();
  return std::make_shared<const PointSet>(
      std::vector(points.get_variables().begin(), points.get_variables().end() - 1),
      std::move(columns), std::move(weights));
}

std::vector<Expr> list_likelihood_expressions(const LikelihoodGraph& graph) {
  std::vector<Expr> expressions;
  for (const TermFormula& term : graph.get_definition().terms) {
    for (const SampleSum& sum : term.sample_sums)
      expressions.insert(expressions.end(), {sum.density.value_or(0), sum.summand.value_or(0)});
  }
  return expressions;
}

}  // namespace

BatchCounts list_samples(std::span<const Expr> expressions) {
  BatchCounts counts;
  PointSumRewriter visitor([&](const Expr& sum) {
    if (const IntegrationPoints* const points = find_sample_points(sum))
      counts[points->sample_hash] = std::min(points->replicate_count, max_batch_count);
    return sum;
  });
  for (const Expr& expression : expressions) visitor(expression);
  return counts;
}

PointSumRewriter make_batch_perturbation(std::uint64_t sample_hash, std::size_t batch) {
  return PointSumRewriter([=, batches = std::map<Points, Points>()](const Expr& sum) mutable {
    const IntegrationPoints* const points = find_sample_points(sum);
    if (points == nullptr || points->sample_hash != sample_hash) return sum;
    Points& selected = batches[sum.node().points];
    if (!selected) selected = select_batch(*points, batch);
    return selected->size() == 0 ? sum : sum + batch_weight_step * replace_points(sum, selected);
  });
}

Influences compute_parameter_influences(const Result& result) {
  const LockedLikelihood locked(result);
  const LikelihoodGraph& graph = *locked.state.graph;
  const BatchCounts samples = list_samples(list_likelihood_expressions(graph));
  if (samples.empty()) return {};
  if (locked.likelihood.is_distributed())
    throw_error("the fit is distributed; sample errors need a fit of the events in this process");
  const std::size_t n = locked.x.size();
  Vector gradient(n);
  Vector inverse_hessian(n * n);
  locked.function.evaluate(locked.x.data(), gradient.data(), inverse_hessian.data());
  std::vector<bool> is_active(n);
  for (std::size_t i = 0; i < n; ++i) {
    const std::string& name = graph.free_parameters[i].name();
    is_active[i] =
        result.errors.at(name) > 0 && std::ranges::count(result.parameters_at_limit, name) == 0;
  }
  invert_positive_block(inverse_hessian, is_active, 1e-14);

  Influences influences;
  for (const auto& [sample_hash, batch_count] : samples) {
    for (std::size_t batch = 0; batch < batch_count; ++batch) {
      InterruptScope::poll();
      std::vector<double>& shifts = influences[sample_hash].emplace_back(result.names.size());
      PointSumRewriter perturbation = make_batch_perturbation(sample_hash, batch);
      const auto perturbed_graph = rewrite_point_sums(graph, perturbation);
      if (!perturbed_graph) continue;
      Vector change(n);
      replace_graph(locked.state, perturbed_graph, locked.x)
          .state()
          .function.evaluate(locked.x.data(), change.data(), nullptr);
      for (std::size_t i = 0; i < n; ++i)
        change[i] = is_active[i] ? (gradient[i] - change[i]) / batch_weight_step : 0;
      const Vector step = multiply_vector(inverse_hessian, n, change);
      for (std::size_t i = 0; i < n; ++i) shifts[graph.free_inputs[i]] = step[i];
    }
  }
  return influences;
}

std::vector<double> compute_influence_covariance(const Influences& influences, std::size_t size) {
  std::vector<double> covariance(size * size);
  for (const auto& [sample_hash, batches] : influences) {
    const auto count = static_cast<double>(batches.size());
    std::vector<double> means(size);
    for (const std::vector<double>& batch : batches) {
      for (std::size_t i = 0; i < size; ++i) means[i] += batch[i] / count;
    }
    for (const std::vector<double>& batch : batches) {
      for (std::size_t k = 0; k < covariance.size(); ++k) {
        covariance[k] += count / (count - 1) * (batch[k / size] - means[k / size]) *
                         (batch[k % size] - means[k % size]);
      }
    }
  }
  return covariance;
}

SampleErrors compute_sample_errors(const Result& result) {
  const std::size_t size = result.names.size();
  SampleErrors errors{
      result.names, {}, compute_influence_covariance(compute_parameter_influences(result), size)};
  for (std::size_t i = 0; i < size; ++i) {
    const std::string& name = result.names[i];
    errors.errors[name] = std::isnan(result.errors.at(name))
                              ? std::nan("")
                              : std::sqrt(errors.covariance[i * (size + 1)]);
  }
  return errors;
}

}  // namespace femtobarn::amplitudes
