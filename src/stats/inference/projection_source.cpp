#include "stats/inference/projection_source.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "core/linear_algebra.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/inference/projection_bins.hpp"

namespace femtobarn::stats {
namespace {

using ChannelArrays = std::vector<std::vector<double>>;

/// The step of the finite differences of an error band, in standard deviations.
constexpr double band_step = 0.005;

/// Returns the arrays of `channel` that are sums over the events.
std::vector<std::vector<double>*> list_data_arrays(ChannelProjection& channel) {
  return {&channel.event_weights, &channel.counts, &channel.variances, &channel.magnitudes};
}

/// Returns the arrays of `channel` that are averages of the model over the events.
std::vector<std::vector<double>*> list_model_arrays(ChannelProjection& channel) {
  std::vector<std::vector<double>*> arrays{&channel.expected, &channel.variance_deficits};
  for (ProjectionComponent& component : channel.components)
    arrays.insert(arrays.end(), {&component.curve, &component.expected});
  return arrays;
}

/// Returns all arrays of doubles of `channel`, in the order in which they are transported.
std::vector<std::vector<double>*> list_channel_arrays(ChannelProjection& channel) {
  std::vector<std::vector<double>*> arrays{&channel.branch, &channel.edges,
                                           &channel.template_variances};
  for (const auto& group : {list_data_arrays(channel), list_model_arrays(channel)})
    arrays.insert(arrays.end(), group.begin(), group.end());
  return arrays;
}

void require_valid_partial(bool is_valid) {
  if (!is_valid)
    throw_error(
        "invalid partial projections: project_partitions must return the unchanged result of "
        "project_partition for each partition");
}

/// The encoding is list_channel_arrays, followed by one array of `is_fitted` and `is_extended`.
ChannelArrays encode_channel(ChannelProjection channel) {
  ChannelArrays arrays;
  for (std::vector<double>* array : list_channel_arrays(channel))
    arrays.push_back(std::move(*array));
  arrays.emplace_back(channel.is_fitted.begin(), channel.is_fitted.end())
      .push_back(channel.is_extended ? 1 : 0);
  return arrays;
}

ChannelProjection decode_channel(const std::string& observable, const ChannelArrays& arrays) {
  ChannelProjection channel{observable};
  const std::size_t fixed_array_count = list_channel_arrays(channel).size() + 1;
  require_valid_partial(arrays.size() > fixed_array_count && arrays.back().size() > 1);
  channel.components.resize((arrays.size() - fixed_array_count) / 2);
  for (auto source = arrays.begin(); std::vector<double>* array : list_channel_arrays(channel))
    *array = *source++;
  channel.is_fitted.assign(arrays.back().begin(), arrays.back().end() - 1);
  channel.is_extended = arrays.back().back() != 0;

  const std::size_t bin_count = channel.is_fitted.size();
  require_valid_partial(channel.edges.size() == bin_count + 1 && !channel.components.empty() &&
                        channel.event_weights.size() == 2);
  for (const auto* array : {&channel.counts, &channel.expected, &channel.variance_deficits,
                            &channel.template_variances})
    require_valid_partial(array->size() == bin_count);
  for (const auto* array : {&channel.variances, &channel.magnitudes})
    require_valid_partial(array->empty() || array->size() == bin_count);
  return channel;
}

/// Adds `factor` * `values` to `total`.
void add_array(const std::vector<double>& values, std::vector<double>& total, double factor = 1) {
  require_valid_partial(values.size() == total.size());
  for (std::size_t k = 0; k < total.size(); ++k) total[k] += factor * values[k];
}

/// Merges the partitions of one channel. The data are summed. The model is averaged with the
/// partitions' total weights, and is scaled to the events that pass the cuts on conditions.
ChannelProjection merge_partitions(std::vector<ChannelProjection> partitions) {
  std::vector<double> weights;
  weights.reserve(partitions.size());
  for (const ChannelProjection& partition : partitions)
    weights.push_back(partition.event_weights[0]);
  const double event_weight = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (event_weight == 0) std::ranges::fill(weights, 1.0);

  ChannelProjection merged = partitions[0];
  const auto sum_arrays = [&](const auto& list_arrays, const std::vector<double>& factors) {
    const std::vector<std::vector<double>*> totals = list_arrays(merged);
    for (std::vector<double>* total : totals) std::ranges::fill(*total, 0.0);
    for (std::size_t k = 0; k < partitions.size(); ++k) {
      const std::vector<std::vector<double>*> arrays = list_arrays(partitions[k]);
      require_valid_partial(arrays.size() == totals.size());
      for (std::size_t i = 0; i < totals.size(); ++i) add_array(*arrays[i], *totals[i], factors[k]);
    }
  };
  sum_arrays(list_data_arrays, std::vector(partitions.size(), 1.0));
  sum_arrays(list_model_arrays, weights);
  const double weight_sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  const double total_weight = merged.event_weights[1];
  const double yield_fraction = total_weight == 0 ? 1 : event_weight / total_weight;
  const double scale = merged.is_extended ? yield_fraction : event_weight;
  for (std::vector<double>* array : list_model_arrays(merged)) {
    for (double& value : *array) value = scale * (value / weight_sum);
  }
  return merged;
}

/// Returns the sum of all channels, or nothing if there are none.
std::optional<ChannelProjection> merge_channels(
    std::vector<std::vector<ChannelProjection>> channels_by_partition) {
  require_valid_partial(!channels_by_partition.empty());
  const std::size_t channel_count = channels_by_partition[0].size();
  std::vector<ChannelProjection> channels;
  for (std::size_t k = 0; k < channel_count; ++k) {
    std::vector<ChannelProjection> partitions;
    for (std::vector<ChannelProjection>& partition : channels_by_partition) {
      require_valid_partial(partition.size() == channel_count);
      partitions.push_back(std::move(partition[k]));
    }
    channels.push_back(merge_partitions(std::move(partitions)));
  }
  if (channels.empty()) return {};
  if (channel_count > 1) return add_channels(channels);
  for (ProjectionComponent& component : channels[0].components)
    component.branch = channels[0].branch;
  return std::move(channels[0]);
}

}  // namespace

ProjectionSource::ProjectionSource(const Result& result, std::span<const ProjectionOptions> options,
                                   const PartitionProjector* project_partitions)
    : result_(result), project_partitions_(project_partitions), points_{result.values} {
  for (const std::string& name : result.blinded) {
    double& value = points_.emplace_back(result.values).at(name);
    const double error = result.errors.at(name);
    value += error > 0 && error < infinity ? error : 1e-3 * (value != 0 ? std::abs(value) : 1);
  }
  if (std::ranges::none_of(options, &ProjectionOptions::band)) return;
  std::vector<Parameter> parameters;
  for (const ProjectionOptions& term : options) {
    for (const Parameter& parameter : select_projected_likelihood(result, term).parameters()) {
      if (result.errors.at(parameter.name()) != 0 &&
          std::ranges::count(parameters, parameter.name(), &Parameter::name) == 0)
        parameters.push_back(parameter);
    }
  }
  add_band_points(parameters);
}

void ProjectionSource::add_band_points(const std::vector<Parameter>& parameters) {
  const std::size_t n = parameters.size();
  std::vector<std::size_t> indices;
  indices.reserve(n);
  for (const Parameter& parameter : parameters)
    indices.push_back(std::ranges::find(result_.names, parameter.name()) - result_.names.begin());
  std::vector<double> covariance(n * n);
  for (std::size_t k = 0; k < n * n; ++k)
    covariance[k] = result_.covariance[indices[k / n] * result_.names.size() + indices[k % n]];
  const auto is_finite = [](double element) { return std::isfinite(element); };
  const auto factor = compute_cholesky_factor(covariance, n);
  if (!factor || !std::ranges::all_of(covariance, is_finite)) {
    throw_error(
        "band is set, but the fit's covariance is not positive definite; fix the parameters that "
        "the data do not determine, or leave out band");
  }
  for (std::size_t column = 0; column < n; ++column) {
    Values& point = points_.emplace_back(result_.values);
    for (const double step : {band_step, -band_step}) {
      bool is_within_limits = true;
      for (std::size_t row = column; row < n; ++row) {
        const std::string& name = parameters[row].name();
        const double value = point[name] =
            result_.values.at(name) + step * factor.value()[row * n + column];
        const Interval limits = get_shifted_limits(parameters[row]);
        is_within_limits &= is_in_intervals(value, {&limits, 1});
      }
      if (is_within_limits) break;
    }
  }
}

std::vector<ChannelProjection> ProjectionSource::project_sum(
    const ProjectionOptions& options) const {
  std::vector<ChannelProjection> sums;
  const auto append_sum = [&](std::vector<std::vector<ChannelProjection>> channels_by_partition) {
    if (auto sum = merge_channels(std::move(channels_by_partition)))
      sums.push_back(std::move(*sum));
  };
  if (project_partitions_ == nullptr) {
    const Likelihood& likelihood = select_projected_likelihood(result_, options);
    if (likelihood.is_distributed())
      throw_error("the likelihood of result is distributed; pass project_partitions to project");
    for (std::vector<ChannelProjection>& channels : project_channels(likelihood, options, points_))
      append_sum({std::move(channels)});
    return sums;
  }
  ProjectionOptions partition_options = options;
  if (!options.bins && options.edges.empty()) {  // all partitions need the same bins
    partition_options.bins = choose_projection_bin_count(result_.events);
    partition_options.has_round_width = true;
  }
  for (const Values& values : points_) {
    std::vector<std::vector<ChannelProjection>> channels_by_partition;
    for (const PartialProjection& partial : (*project_partitions_)(partition_options, values)) {
      std::vector<ChannelProjection>& channels = channels_by_partition.emplace_back();
      for (const ChannelArrays& arrays : partial.channels)
        channels.push_back(decode_channel(partial.observable, arrays));
    }
    append_sum(std::move(channels_by_partition));
  }
  require_valid_partial(sums.empty() || sums.size() == points_.size());
  return sums;
}

bool ProjectionSource::is_blinded(std::span<const std::vector<double>> curves, double scale) const {
  // NaN counts as a difference.
  const auto is_equal = [&](double x, double y) { return std::abs(x - y) <= 1e-7 * scale; };
  return std::ranges::any_of(curves.subspan(1, result_.blinded.size()), [&](const auto& shifted) {
    return !std::ranges::equal(shifted, curves[0], is_equal);
  });
}

std::vector<double> ProjectionSource::propagate_errors(
    std::span<const std::vector<double>> curves) const {
  std::vector<double> errors(curves[0].size());
  for (const std::vector<double>& shifted : curves.subspan(1 + result_.blinded.size())) {
    for (std::size_t k = 0; k < errors.size(); ++k)
      errors[k] = std::hypot(errors[k], (shifted.at(k) - curves[0][k]) / band_step);
  }
  return errors;
}

const Likelihood& select_projected_likelihood(const Result& result,
                                              const ProjectionOptions& options) {
  if (!result.likelihood)
    throw_error(
        "result has no likelihood, so it has no data to project; a loaded result must be fitted "
        "again");
  const std::vector<Likelihood>& parts = result.likelihood->parts();
  if (parts.empty()) return *result.likelihood;
  if (!(options.part && *options.part < parts.size()))
    throw_error("the likelihood is a sum; set part to the index of one of its ", parts.size(),
                " parts");
  return parts[*options.part];
}

std::vector<double> sum_curves(const std::vector<ProjectionComponent>& components) {
  std::vector<double> total(components[0].curve.size());
  for (const ProjectionComponent& component : components) add_array(component.curve, total);
  return total;
}

ChannelProjection add_channels(std::span<const ChannelProjection> channels) {
  ChannelProjection total = channels[0];
  total.components.clear();
  for (const ChannelProjection& channel : channels) {
    if (channel.observable != total.observable || channel.edges != total.edges) {
      throw_error("the samples have different bins in '", total.observable, "' and '",
                  channel.observable, "'; give edges within the ranges of both");
    }
    total.components.push_back({channel.branch, sum_curves(channel.components), channel.expected});
  }
  for (const ChannelProjection& channel : channels.subspan(1)) {
    for (const auto array :
         {&ChannelProjection::counts, &ChannelProjection::variances, &ChannelProjection::magnitudes,
          &ChannelProjection::expected, &ChannelProjection::variance_deficits,
          &ChannelProjection::template_variances}) {
      if ((channel.*array).empty() != (total.*array).empty())
        throw_error("only one of the samples has weights; give weights to both, or to neither");
      add_array(channel.*array, total.*array);
    }
  }
  return total;
}

PartialProjection project_partition(const Likelihood& partition, const ProjectionOptions& options,
                                    const Values& values) {
  PartialProjection partial;
  std::vector<ChannelProjection> channels =
      std::move(project_channels(partition, options, {&values, 1})[0]);
  for (ChannelProjection& channel : channels) {
    partial.observable = channel.observable;
    partial.channels.push_back(encode_channel(std::move(channel)));
  }
  return partial;
}

}  // namespace femtobarn::stats
