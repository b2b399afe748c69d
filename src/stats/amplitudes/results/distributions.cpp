#include "femtobarn/amplitudes/distributions.hpp"

#include <algorithm>
#include <cmath>

#include "core/binary_search.hpp"
#include "core/error_message.hpp"
#include "stats/amplitudes/mixing/conjugate_model.hpp"
#include "stats/amplitudes/model/cached_density.hpp"
#include "stats/amplitudes/results/fitted_functions.hpp"
#include "stats/amplitudes/results/wave_groups.hpp"
#include "stats/inference/adaptive_bins.hpp"
#include "stats/inference/bin_pulls.hpp"
#include "stats/inference/projection_source.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the channels of `result` that `options` selects and that are on a phase space.
std::vector<ChannelData> select_amplitude_channels(const Result& result,
                                                   const ProjectionOptions& options,
                                                   std::string_view caller) {
  if (!result.likelihood)
    throw_error(caller, ": `result` was loaded, so it has no data; fit again");
  const std::vector<Likelihood>& parts = result.likelihood->parts();
  if (!parts.empty() && !(options.part && *options.part < parts.size()))
    throw_error(caller, ": the likelihood is a sum; set part to the index of one of its ",
                parts.size(), " parts");
  const Likelihood& likelihood = parts.empty() ? *result.likelihood : parts[*options.part];
  if (likelihood.histogram() || likelihood.is_distributed())
    throw_error(caller, " needs an unbinned fit that is not distributed; use project()");
  std::vector<ChannelData> channels = likelihood.copy_channel_data();
  std::erase_if(channels, [&](const ChannelData& channel) {
    return list_domains(channel.shape).empty() ||
           (options.category && (channel.branch.empty() || channel.branch[0] != *options.category));
  });
  if (channels.empty())
    throw_error(caller, ": the fit has no amplitude model",
                options.category ? " in that category" : "");
  return channels;
}

bool has_blinded_shape_parameter(const Shape& shape) {
  return std::ranges::any_of(shape.parameters(), &Parameter::blind);
}

/// Returns the events of `channel` in equal bins of the first two `observables`.
Histogram fill_plot_histogram(const ChannelData& channel, std::span<const Observable> observables) {
  const std::size_t event_count = channel.events.at(observables[0].name()).size();
  const auto bin_count =
      static_cast<std::size_t>(std::clamp(0.4 * std::sqrt(event_count), 20., 150.));
  Histogram histogram{{}, std::vector<double>(bin_count * bin_count)};
  std::vector<std::size_t> bins(event_count);
  for (const Observable& x : observables.first(2)) {
    std::vector<double> edges(bin_count + 1);
    for (std::size_t k = 0; k <= bin_count; ++k)
      edges[k] =
          std::lerp(x.lower(), x.upper(), static_cast<double>(k) / static_cast<double>(bin_count));
    const Array<double>& column = channel.events.at(x.name());
    for (std::size_t row = 0; row < event_count; ++row)
      bins[row] =
          bins[row] * bin_count + find_bin_index(std::span(edges).first(bin_count), column[row]);
    histogram.axes.push_back({x.name(), std::move(edges)});
  }
  for (std::size_t row = 0; row < event_count; ++row)
    histogram.counts[bins[row]] += channel.weights.empty() ? 1 : channel.weights[row];
  return histogram;
}

/// Builds the marginal densities of the groups of waves in one channel.
class WaveMarginals {
 public:
  WaveMarginals(const DomainDistribution& distribution, const WaveGrouping& grouping,
                double yield_fraction)
      : marginals(grouping.names.size() + 1), distribution_(distribution), grouping_(grouping) {
    const Shape& shape = distribution.channel.shape;
    add_shape(shape, shape.yield() ? yield_fraction * *shape.yield()
                                   : Expr(distribution.get_event_scale()));
  }

  std::vector<Expr> marginals;  ///< by group, followed by the background
  bool has_background = false;

 private:
  /// Returns `shape` with the coefficients of all other groups set to 0.
  [[nodiscard]] Shape isolate_group(const Shape& shape, std::size_t group) const {
    if (const auto& model = shape.node().amplitude_model) {
      Model isolated = *model;
      const std::vector<ComplexExpr> coefficients = grouping_.select_coefficients(*model, group);
      for (std::size_t k = 0; k < coefficients.size(); ++k)
        isolated.waves[k].coefficient = coefficients[k];
      ShapeNode node = shape.node();
      cache_density(node, build_model_density(isolated));
      node.amplitude_model = std::make_shared<const Model>(std::move(isolated));
      return Shape(std::make_shared<const ShapeNode>(std::move(node)));
    }
    if (list_model_shapes(shape).empty()) return shape;
    std::map<std::string, ArgumentValue> arguments;
    for (const ShapeArgument& argument : shape.arguments())
      arguments[std::string(argument.name)] = argument.value;
    if (shape.kind() == "Mixing") {
      arguments["conjugate"] = make_conjugate_model(shape.node());
      arguments.erase("exchange");
    }
    for (auto& [name, value] : arguments) {
      if (auto* const child = std::get_if<Shape>(&value)) *child = isolate_group(*child, group);
    }
    return make_shape(shape.kind(), std::move(arguments));
  }

  void add_shape(const Shape& shape, const Expr& factor) {
    const ShapeNode& node = shape.node();
    const Region& region = distribution_.region;
    if (list_model_shapes(shape).empty()) {
      marginals.back() = marginals.back() + distribution_.make_marginal(shape, factor);
      has_background = true;
    } else if (!node.components.empty()) {
      for (const auto& [component, coefficient] : list_components(shape))
        add_shape(component, factor * coefficient / shape.yield().value_or(1.0));
    } else if (node.kind == "Product") {
      add_product(shape, factor);
    } else if (node.selector || node.kind == "Mapping") {
      throw_error("project_waves: a ", node.kind,
                  " of amplitude models must be the outermost shape, and select by a condition");
    } else {
      const Expr norm = integrate_region(build_density(shape, region), shape.observables(), region);
      for (std::size_t group = 0; group < grouping_.names.size(); ++group) {
        marginals[group] =
            marginals[group] +
            distribution_.make_marginal(build_density(isolate_group(shape, group), region),
                                        shape.observables(), factor / norm);
      }
    }
  }

  void add_product(const Shape& product, const Expr& factor) {
    const std::vector<Shape>& factors = product.node().parts;
    const auto is_on_domain = [&](const Shape& part) {
      return std::ranges::any_of(distribution_.domain->observables, [&](const Observable& x) {
        return contains(part.observables(), x);
      });
    };
    const auto first = std::ranges::find_if(factors, is_on_domain);
    const auto is_modelled = [&](const Observable& x) {
      return contains(product.observables(), x);
    };
    if (std::ranges::count_if(factors, is_on_domain) > 1 ||
        std::ranges::any_of(first->conditions(), is_modelled)) {
      throw_error(
          "project_waves: a Product multiplies the amplitude model by another shape in its "
          "observables or conditions; pass that factor as `efficiency`, or use project()");
    }
    std::vector<Shape> other_factors(factors.begin(), first);
    other_factors.insert(other_factors.end(), first + 1, factors.end());
    if (other_factors.empty()) return add_shape(*first, factor);
    const Product others(other_factors);
    add_shape(*first,
              factor * integrate_region(normalise(others, distribution_.region),
                                        others.observables(), distribution_.selected_region));
  }

  const DomainDistribution& distribution_;
  const WaveGrouping& grouping_;
};

}  // namespace

WaveProjection project_waves(const Result& result, const ProjectionOptions& options,
                             const WaveGroups& groups) {
  select_amplitude_channels(result, options, "project_waves");  // validates the fit
  WaveProjection projection{project(result, options), {}, {}};
  const std::string& name = projection.total.observable;
  std::vector<SelectedChannel> channels =
      select_projected_channels(select_projected_likelihood(result, options), options).channels;
  std::erase_if(channels, [&](const SelectedChannel& channel) {
    return !find_domain(channel.data.shape, name);
  });
  if (channels.empty())
    throw_error("project_waves: '", name,
                "' is not a variable of phase space; use project() or plots.fit");
  std::vector<Shape> models;
  for (const SelectedChannel& channel : channels)
    std::ranges::move(list_model_shapes(channel.data.shape), std::back_inserter(models));
  const WaveGrouping grouping(models, groups);
  for (const SelectedChannel& channel : channels) {
    if (has_blinded_shape_parameter(channel.data.shape)) return projection;
  }

  bool has_background = false;
  for (const SelectedChannel& channel : channels) {
    const DomainDistribution distribution(channel, find_domain(channel.data.shape, name),
                                          result.values);
    const WaveMarginals waves(distribution, grouping, channel.get_yield_fraction());
    has_background |= waves.has_background;
    const std::vector<ProjectionComponent> components =
        distribution.project(waves.marginals, name, projection.total.edges, {&result.values, 1})[0];
    if (projection.waves.empty()) {
      projection.waves = components;
      continue;
    }
    for (std::size_t k = 0; k < components.size(); ++k) {
      for (const auto array : {&ProjectionComponent::curve, &ProjectionComponent::expected}) {
        std::vector<double>& total = projection.waves[k].*array;
        std::ranges::transform(components[k].*array, total, total.begin(), std::plus());
      }
    }
  }
  if (has_background) projection.background = std::move(projection.waves.back());
  projection.waves.pop_back();
  projection.names = grouping.names;
  return projection;
}

BinnedPulls compute_pulls(const Result& result, const ProjectionOptions& options) {
  if (!options.edges.empty() || !options.ranges.empty())
    throw_error(
        "compute_pulls: its bins are adaptive and cover phase space; leave out edges and ranges");
  const std::vector<ChannelData> channels =
      select_amplitude_channels(result, options, "compute_pulls");
  if (channels.size() > 1) {
    throw_error("compute_pulls: the fit has ", channels.size(),
                " categories with an amplitude model; select one with `category`");
  }
  const ChannelData& channel = channels[0];
  const DomainDistribution distribution(channel, list_domains(channel.shape)[0], result.values);
  AdaptiveBins bins(distribution, options.bins.value_or(0),
                    static_cast<int>(result.names.size() - result.fixed.size()), false);
  const WeightSums contents = bins.sum_weights(channel);
  const double scale = distribution.get_event_scale();
  BinnedPulls pulls{get_names(distribution.domain->observables),
                    bins.list_limits(),
                    contents.sums,
                    bins.predict(result.values),
                    {}};
  std::vector<double> variances = bins.get_sample_variances();
  for (double& mean : pulls.expected) mean *= scale;
  for (double& variance : variances) variance *= scale * scale;
  pulls.pulls = compute_bin_pulls(contents, pulls.expected, variances,
                                  std::vector<double>(variances.size()), false);
  if (has_blinded_shape_parameter(channel.shape)) {
    pulls.counts = pulls.expected = {};
  } else {
    pulls.histogram = fill_plot_histogram(channel, distribution.domain->observables);
  }
  return pulls;
}

ArgandCurve compute_argand_curve(const Shape& model, const std::vector<std::string>& waves,
                                 std::span<const double> masses, const Result* result) {
  constexpr int default_mass_count = 1000;
  if (waves.empty()) throw_error("compute_argand_curve: `waves` is empty; name at least one");
  const std::vector<Shape> models = find_fraction_models(model);
  const std::vector<WaveLine>& all_lines =
      get_model(models.size() == 1 ? models[0] : model, "compute_argand_curve").lines;
  std::vector<const WaveLine*> lines;
  for (const std::string& name : waves) {
    const auto line = std::ranges::find(all_lines, name, &WaveLine::name);
    if (line == all_lines.end())
      throw_error("compute_argand_curve: the model has no wave '", name,
                  "' with a line shape in one mass");
    lines.push_back(&*line);
  }
  const auto [lower, upper] = lines[0]->mass_range;
  ArgandCurve curve{{masses.begin(), masses.end()}, {}, {}};
  for (int k = 0; k < default_mass_count && masses.empty(); ++k)
    curve.masses.push_back(std::lerp(lower, upper, (k + 0.5) / default_mass_count));

  const Expr s = make_bound_variable();
  ComplexExpr total;
  for (const WaveLine* line : lines) total = total + line->make_value(s);
  std::vector<Expr> functions;
  for (const double mass : curve.masses) {
    if (!(mass >= lower && mass <= upper)) {
      throw_error("compute_argand_curve: the mass ", mass, " is outside the range of wave '",
                  waves[0], "', [", lower, ", ", upper, "] GeV");
    }
    for (const Expr& part : {total.real(), total.imag()})
      functions.push_back(substitute(part, s, mass * mass));
  }
  const FittedFunctions fitted(std::move(functions), result, {}, "compute_argand_curve");
  for (std::size_t k = 0; k < fitted.values.size(); k += 2) {
    curve.values.emplace_back(fitted.values[k], fitted.values[k + 1]);
    curve.covariances.push_back({fitted.get_covariance(k, k), fitted.get_covariance(k, k + 1),
                                 fitted.get_covariance(k + 1, k + 1)});
  }
  return curve;
}

}  // namespace femtobarn::amplitudes
