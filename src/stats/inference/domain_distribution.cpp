#include "stats/inference/domain_distribution.hpp"

#include <algorithm>
#include <numeric>

#include "core/binary_search.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/inference/channel_projection.hpp"
#include "stats/inference/point_variances.hpp"
#include "stats/inference/projection_bins.hpp"
#include "stats/pdf/node.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::stats {
namespace {

/// Each point adds a copy of the model's scalars to a marginal density.
constexpr std::size_t max_condition_points = 48;

/// Returns `edges` with each bin divided into `count` equal parts.
std::vector<double> subdivide_bins(std::span<const double> edges, std::size_t count) {
  std::vector<double> result;
  result.reserve((edges.size() - 1) * count + 1);
  for (std::size_t k = 0; k < (edges.size() - 1) * count; ++k) {
    result.push_back(std::lerp(edges[k / count], edges[k / count + 1],
                               static_cast<double>(k % count) / static_cast<double>(count)));
  }
  result.push_back(edges.back());
  return result;
}

}  // namespace

DomainDistribution::DomainDistribution(const ChannelData& channel, DomainPointer domain,
                                       Values values)
    : channel(channel),
      domain(std::move(domain)),
      values(std::move(values)),
      region(make_shape_region(channel.shape, channel.ranges)),
      selected_region(region),
      condition_points_(select_condition_points(channel.shape, channel.events,
                                                {channel.weights.data(), channel.weights.size()},
                                                max_condition_points)) {}

DomainDistribution::DomainDistribution(const SelectedChannel& selected, DomainPointer domain,
                                       Values values)
    : DomainDistribution(selected.data, std::move(domain), std::move(values)) {
  selected_region = make_shape_region(channel.shape, selected.ranges);
  indicator_ = selected.indicator;
}

Expr DomainDistribution::make_marginal(const Shape& shape, const Expr& factor,
                                       const Values& labels) const {
  return make_marginal(normalise(shape, region), shape.observables(), factor, labels);
}

Expr DomainDistribution::make_marginal(const Density& density, std::vector<Observable> observables,
                                       const Expr& factor, const Values& labels) const {
  std::erase_if(observables, [&](const Observable& x) {
    return contains(domain->observables, x) || labels.contains(x.name());
  });
  Expr marginal = factor * integrate_region(density, observables, selected_region);
  for (const Observable& x : channel.shape.observables()) {
    if (const auto label = labels.find(x.name()); label != labels.end())
      marginal = substitute(region.restrict(marginal, {x}), x, label->second);
  }
  const std::vector<Observable>& conditions = channel.shape.conditions();
  std::vector<Expr> terms;
  for (const ConditionPoint& point : condition_points_) {
    Expr term = marginal;
    for (std::size_t c = 0; c < conditions.size(); ++c)
      term = substitute(term, conditions[c], point.conditions[c]);
    if (&term.node() == &marginal.node()) break;
    terms.push_back(point.fraction * term);
  }
  if (!terms.empty()) marginal = sum_expressions(terms);
  if (indicator_.node().is_varying) marginal = where(indicator_, marginal, 0.0);
  return selected_region.restrict(marginal, domain->observables);
}

std::shared_ptr<const IntegrationPoints> DomainDistribution::make_bin_points(
    const Expr& marginal, const Expr& variable, std::span<const double> edges) const {
  // A factor that jumps at each edge makes a quadrature end its panels there.
  std::vector<double> steps(edges.size() - 1);
  for (std::size_t bin = 0; bin < steps.size(); ++bin) steps[bin] = bin % 2 == 0 ? 1 : 1.25;
  return domain->make_points(marginal * make_step_function(variable, edges, steps), values);
}

double DomainDistribution::get_event_scale() const {
  if (channel.shape.yield()) return 1;
  if (channel.weights.empty())
    return static_cast<double>(channel.events.at(domain->observables[0].name()).size());
  return std::reduce(channel.weights.data(), channel.weights.data() + channel.weights.size());
}

Expr DomainDistribution::make_summand(const Expr& marginal, const PointSet& points) const {
  return where(points.get_weight_variable(),
               points.get_weight_variable() * marginal / domain->measure, 0.0);
}

std::vector<std::vector<ProjectionComponent>> DomainDistribution::project(
    const std::vector<Expr>& marginals, std::string_view name, std::span<const double> edges,
    std::span<const Values> parameter_points, std::vector<double>* variances) const {
  constexpr std::size_t curve_step_count = 800;
  const Expr& variable = domain->get_variable(name).value;
  const std::size_t bin_count = edges.size() - 1;
  const std::size_t grid_size = make_curve_grid(edges).size();
  // A curve is a histogram with finer bins, unless Monte Carlo points would make that noisy.
  std::size_t step_count = grid_size / bin_count;
  while (step_count % 2 == 0 && step_count * bin_count > curve_step_count) step_count /= 2;
  const auto points =
      make_bin_points(sum_expressions(marginals), variable, subdivide_bins(edges, step_count));
  if (points->replicate_count > 0) step_count = 1;
  const std::vector<double> step_edges = subdivide_bins(edges, step_count);

  const Array<double> positions = std::move(evaluate_at_points({variable}, *points, {})[0]);
  std::vector<std::size_t> steps(positions.size());
  for (std::size_t k = 0; k < steps.size(); ++k)
    steps[k] = find_bin_index(std::span(step_edges).first(step_edges.size() - 1), positions[k]);
  std::vector<std::vector<ProjectionComponent>> components(parameter_points.size());
  std::vector<double> totals(steps.size());
  for (const Expr& marginal : marginals) {
    const CompiledFunction::Definition definition{.rows = {make_summand(marginal, *points)},
                                                  .columns = points->get_variables()};
    const std::vector<Parameter> parameters = list_function_parameters(definition);
    CompiledFunction function = compile_at(definition, values);
    for (std::size_t index = 0; index < parameter_points.size(); ++index) {
      if (parameter_points[index] != values || index > 0)
        function.set_values(order_parameter_values(parameters, parameter_points[index]));
      const Array<double> summands = std::move(function(view_columns(*points), host)[0]);
      std::vector<double> contents(step_edges.size() - 1);
      for (std::size_t k = 0; k < steps.size(); ++k) {
        contents[steps[k]] += summands[k];
        if (index == 0) totals[k] += summands[k];
      }
      ProjectionComponent& component = components[index].emplace_back(
          ProjectionComponent{{}, std::vector<double>(grid_size), std::vector<double>(bin_count)});
      for (std::size_t step = 0; step < contents.size(); ++step)
        component.expected[step / step_count] += contents[step];
      for (std::size_t k = 0; k < grid_size; ++k) {
        const std::size_t step = k * contents.size() / grid_size;
        component.curve[k] = contents[step] / (step_edges[step + 1] - step_edges[step]);
      }
    }
  }
  if (variances != nullptr && points->replicate_count > 0)
    *variances = estimate_point_variances(totals, steps, bin_count, points->replicate_count);
  return components;
}

}  // namespace femtobarn::stats
