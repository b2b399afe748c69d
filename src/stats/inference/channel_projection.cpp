#include "stats/inference/channel_projection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/inference/channel_selection.hpp"
#include "stats/inference/domain_distribution.hpp"
#include "stats/inference/projection_bins.hpp"
#include "stats/inference/shape_projection.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::stats {
namespace {

/// Sets the counts, variances and magnitudes of `projection` from the selected rows.
void fill_projection_bins(const Likelihood& likelihood, const SelectedChannel& selected,
                          ChannelProjection& projection) {
  const ChannelData& channel = selected.data;
  const std::size_t bin_count = projection.is_fitted.size();
  // Only the fitted bins are searched, so an event at the upper end of a range goes to the bin
  // below.
  std::vector<double> lower_edges;
  std::vector<std::size_t> fitted_bins;
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    if (!projection.is_fitted[bin]) continue;
    lower_edges.push_back(projection.edges[bin]);
    fitted_bins.push_back(bin);
  }
  const std::optional<Histogram>& histogram = likelihood.histogram();
  const bool has_event_weights = !histogram && likelihood.is_weighted();
  const bool has_bin_variances = histogram && !histogram->variances.empty();
  projection.counts.resize(bin_count);
  if (has_event_weights || has_bin_variances) projection.variances.resize(bin_count);
  if (has_event_weights) projection.magnitudes.resize(bin_count);

  const Array<double>& column = channel.events.at(projection.observable);
  if (fitted_bins.empty()) return;
  const auto last_index = static_cast<double>(lower_edges.size() - 1);
  const double bins_per_unit = (last_index + 1) / (projection.edges.back() - lower_edges[0]);
  lower_edges.push_back(infinity);
  for (std::size_t row = 0; row < column.size(); ++row) {
    if (row % 65'536 == 0) InterruptScope::poll();
    if (!selected.is_selected[row]) continue;
    // The first estimate is exact for equal bins.
    const double value = column[row];
    const double position = std::clamp((value - lower_edges[0]) * bins_per_unit, 0.0, last_index);
    auto lower = lower_edges.begin() + static_cast<std::ptrdiff_t>(position);
    if (value < lower[0] || value >= lower[1])
      lower = std::upper_bound(lower_edges.begin() + 1, lower_edges.end() - 1, value) - 1;
    const std::size_t bin = fitted_bins[lower - lower_edges.begin()];
    const double weight = channel.weights.empty() ? 1 : channel.weights[row];
    projection.counts[bin] += weight;
    if (has_bin_variances) projection.variances[bin] += channel.variances[row];
    if (has_event_weights) {
      projection.variances[bin] += weight * weight;
      projection.magnitudes[bin] += std::abs(weight);
    }
  }
}

/// Sets the model's arrays of `projections`, one for each of `points`, along a variable of
/// `domain`.
void project_domain_shape(const SelectedChannel& channel, const DomainPointer& domain,
                          std::span<const Values> points,
                          std::vector<ChannelProjection>& projections) {
  const DomainDistribution distribution(channel, domain, points[0]);
  std::vector<Expr> marginals;
  for (const auto& [component, coefficient] : list_components(channel.data.shape))
    marginals.push_back(distribution.make_marginal(component, coefficient));

  const std::vector<double> zeros(projections[0].is_fitted.size());
  std::vector<double> variances = zeros;
  auto components = distribution.project(marginals, projections[0].observable, projections[0].edges,
                                         points, &variances);
  const double scale = distribution.get_event_scale();
  for (double& variance : variances) variance *= scale * scale;
  for (std::size_t k = 0; k < points.size(); ++k) {
    ChannelProjection& projection = projections[k];
    projection.expected = projection.variance_deficits = zeros;
    projection.template_variances = variances;
    projection.components = std::move(components[k]);
    for (const ProjectionComponent& component : projection.components)
      std::ranges::transform(component.expected, projection.expected, projection.expected.begin(),
                             std::plus());
  }
}

/// Returns the flat indices of the bins of `data` that are inside `cuts` and filled in a template.
std::vector<std::size_t> select_template_cells(const std::vector<Template>& templates,
                                               const Histogram& data, const Ranges& cuts) {
  const BinGrid grid(data);
  BinGrid::BinSelection selection;
  for (const auto& [name, edges] : data.axes) {
    std::vector<Interval> intervals{{edges.front(), edges.back()}};
    if (cuts.contains(name))
      intervals = grid.clip_to_bins({name, edges.front(), edges.back()}, {cuts.at(name), {}, {}});
    const std::vector<bool> is_inside = mark_bins_in_ranges(edges, intervals);
    std::vector<std::size_t>& bins = selection.emplace_back();
    for (std::size_t bin = 0; bin < is_inside.size(); ++bin) {
      if (is_inside[bin]) bins.push_back(bin);
    }
  }
  std::vector<std::size_t> cells;
  grid.for_each_bin(selection, [&](std::size_t cell, std::span<const std::size_t>) {
    const auto is_filled = [&](const Template& term) { return term.histogram.counts[cell] > 0; };
    if (std::ranges::any_of(templates, is_filled)) cells.push_back(cell);
  });
  return cells;
}

/// Projects a template fit to `data`. Bins that are empty in all `templates` are left out.
std::vector<ChannelProjection> project_templates(const std::vector<Template>& templates,
                                                 const Histogram& data,
                                                 const ProjectionOptions& options,
                                                 const Values& values) {
  if (options.category) throw_error("category is given, but a template fit has no categories");
  std::set<std::string> names;
  for (const Histogram::Axis& axis : data.axes) names.insert(axis.observable);
  ChannelProjection projection{select_observable_name(options.observable, names)};
  const std::string& name = projection.observable;
  const Ranges cuts = list_projection_cuts(options, name, names);
  const std::vector<std::size_t> cells = select_template_cells(templates, data, cuts);
  if (cells.empty()) return {};

  const auto axis = std::ranges::find(data.axes, name, &Histogram::Axis::observable);
  const std::vector<Interval> whole_axis{{axis->edges.front(), axis->edges.back()}};
  const std::vector<double>& edges = projection.edges = select_histogram_edges(
      options, cuts.contains(name) ? cuts.at(name) : whole_axis, axis->edges);
  const std::size_t bin_count = edges.size() - 1;
  std::size_t stride = 1;
  for (auto later_axis = axis + 1; later_axis != data.axes.end(); ++later_axis)
    stride *= later_axis->edges.size() - 1;
  std::vector<std::size_t> bins;  // for each of `cells`
  bins.reserve(cells.size());
  projection.is_fitted.resize(bin_count);
  for (const std::size_t cell : cells) {
    const double lower_edge = axis->edges[cell / stride % (axis->edges.size() - 1)];
    bins.push_back(std::ranges::upper_bound(edges, lower_edge) - edges.begin() - 1);
    projection.is_fitted[bins.back()] = true;
  }
  const auto marginalise = [&](const std::vector<double>& contents,
                               double min_content = -infinity) {
    std::vector<double> sums(bin_count);
    for (std::size_t k = 0; k < cells.size(); ++k)
      sums[bins[k]] += std::max(contents[cells[k]], min_content);
    return sums;
  };
  projection.counts = marginalise(data.counts);
  if (!data.variances.empty()) projection.variances = marginalise(data.variances);

  projection.expected = projection.variance_deficits = projection.template_variances =
      std::vector<double>(bin_count);
  for (const auto& [simulated, yield] : templates) {
    const double scale = evaluate_unblinded(yield, select_values(values, yield.parameters())) /
                         std::accumulate(simulated.counts.begin(), simulated.counts.end(), 0.0);
    const std::vector<double> counts = marginalise(simulated.counts, 0);
    const std::vector<double> variances =
        marginalise(simulated.variances.empty() ? simulated.counts : simulated.variances);
    ProjectionComponent& component = projection.components.emplace_back();
    for (std::size_t bin = 0; bin < bin_count; ++bin) {
      projection.expected[bin] += component.expected.emplace_back(scale * counts[bin]);
      projection.template_variances[bin] += scale * scale * variances[bin];
    }
    component.curve = make_step_curve(edges, component.expected);
  }
  return {std::move(projection)};
}

std::vector<double> choose_projection_edges(const Likelihood& likelihood,
                                            const ProjectionOptions& options,
                                            const ChannelSelection& selection) {
  const std::string& name = selection.observable;
  const std::vector<Interval>& ranges = selection.channels[0].ranges.at(name);
  if (const auto values = find_discrete_values(selection.channels[0].data.shape, name);
      !values.empty()) {
    if (!options.edges.empty() || (options.bins && !options.has_round_width))
      throw_error("'", name, "' is discrete, so each of its values has a bin; leave out bins");
    std::set<double> edges;
    for (const int value : values) edges.insert({value - 0.5, value + 0.5});
    return {edges.begin(), edges.end()};
  }
  if (const std::optional<Histogram>& histogram = likelihood.histogram()) {
    const auto axis = std::ranges::find(histogram->axes, name, &Histogram::Axis::observable);
    return select_histogram_edges(options, ranges, axis->edges);
  }
  std::size_t event_count = 0;
  for (const SelectedChannel& channel : selection.channels)
    event_count += std::ranges::count(channel.is_selected, true);
  return make_event_edges(options, ranges, event_count);
}

}  // namespace

std::vector<std::vector<ChannelProjection>> project_channels(const Likelihood& likelihood,
                                                             const ProjectionOptions& options,
                                                             std::span<const Values> points) {
  const std::optional<Histogram>& histogram = likelihood.histogram();
  validate_projection_bins(options, histogram.has_value());
  std::vector<std::vector<ChannelProjection>> channels_by_point(points.size());
  if (histogram && !likelihood.templates().empty()) {
    for (std::size_t k = 0; k < points.size(); ++k)
      channels_by_point[k] =
          project_templates(likelihood.templates(), *histogram, options, points[k]);
    return channels_by_point;
  }
  const ChannelSelection selection = select_projected_channels(likelihood, options);
  if (selection.channels.empty()) return channels_by_point;
  const std::string& name = selection.observable;
  const std::vector<double> edges = choose_projection_edges(likelihood, options, selection);
  check_edges("the projection", edges);

  for (const SelectedChannel& channel : selection.channels) {
    const Shape& shape = channel.data.shape;
    ChannelProjection data{.observable = name,
                           .branch = channel.data.branch,
                           .is_extended = shape.yield().has_value(),
                           .edges = edges,
                           .is_fitted = mark_bins_in_ranges(edges, channel.ranges.at(name)),
                           .event_weights = {channel.conditioned_weight, channel.total_weight}};
    if (const std::span<const int> values = find_discrete_values(shape, name); !values.empty()) {
      for (std::size_t bin = 0; bin < data.is_fitted.size(); ++bin) {
        if (!std::ranges::binary_search(values, edges[bin] + 0.5, std::less()))
          data.is_fitted[bin] = false;
      }
    }
    fill_projection_bins(likelihood, channel, data);
    std::vector<ChannelProjection> projections(points.size(), data);
    if (const DomainPointer domain = find_domain(shape, name)) {
      project_domain_shape(channel, domain, points, projections);
    } else {
      project_channel_shape(channel, points, projections);
    }
    for (std::size_t k = 0; k < points.size(); ++k)
      channels_by_point[k].push_back(std::move(projections[k]));
  }
  return channels_by_point;
}

std::vector<double> order_parameter_values(const std::vector<Parameter>& parameters,
                                           const Values& values) {
  std::vector<double> ordered_values;
  ordered_values.reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    const auto entry = values.find(parameter.name());
    ordered_values.push_back(entry == values.end() ? parameter.start() : entry->second);
  }
  return ordered_values;
}

}  // namespace femtobarn::stats
