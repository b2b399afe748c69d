#include "stats/templates/compiled_templates.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "core/thread_group.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/templates/evaluation.hpp"
#include "stats/templates/model_validation.hpp"
#include "stats/templates/parameter_resolution.hpp"
#include "stats/templates/table_builder.hpp"

namespace femtobarn::stats {
namespace {

void append_channel_counts(const TemplateChannel& channel, const TemplateDataset& data,
                           std::vector<double>& observations) {
  const auto entry = data.counts.find(channel.name);
  if (entry == data.counts.end())
    throw_error("channel '", channel.name, "' has no observed counts; add them to the data");
  const std::vector<double>& counts = entry->second;
  if (counts.size() != channel.samples[0].counts.size()) {
    throw_error("channel '", channel.name, "' has ", counts.size(), " observed counts, but ",
                channel.samples[0].counts.size(), " bins");
  }
  for (std::size_t b = 0; b < counts.size(); ++b) {
    if (counts[b] >= 0 && std::isfinite(counts[b])) continue;
    throw_error("channel '", channel.name, "' has the observed count ", counts[b], " in bin ", b,
                "; it must be finite and not negative");
  }
  observations.insert(observations.end(), counts.begin(), counts.end());
}

}  // namespace

CompiledTemplates::CompiledTemplates(std::vector<TemplateChannel> given_channels,
                                     const TemplateModelOptions& options)
    : channels(std::move(given_channels)) {
  complete_and_validate_channels(channels);
  constraints = resolve_parameters(channels, options);
  build_tables(*this, options.parameters);
  has_only_parameter_arguments = std::ranges::all_of(arguments, [](const Expr& argument) {
    return argument.kind() == ExprKind::parameter && !Parameter(argument).blind();
  });
}

std::vector<double> CompiledTemplates::flatten(const TemplateDataset& data) const {
  std::vector<double> observations;
  observations.reserve(storage.bins.size() + constraints.size());
  for (const TemplateChannel& channel : channels)
    append_channel_counts(channel, data, observations);
  for (const auto& [name, counts] : data.counts) {
    if (data.counts.size() > channels.size() &&
        std::ranges::count(channels, name, &TemplateChannel::name) == 0)
      throw_error("the data have the channel '", name, "', which the model lacks; remove it");
  }
  std::size_t given_count = 0;
  for (const ConstraintTerm& term : constraints) {
    const auto entry = data.auxiliary.find(term.parameter);
    const bool is_given = entry != data.auxiliary.end();
    const double value = is_given ? entry->second : term.auxiliary.value_or(0);
    if (!std::isfinite(value) || (term.tau && value < 0)) {
      throw_error("the auxiliary measurement of '", term.parameter, "' is ", value,
                  "; it must be finite", term.tau ? " and not negative" : "");
    }
    given_count += is_given ? 1 : 0;
    observations.push_back(value);
  }
  for (const auto& [name, value] : data.auxiliary) {
    if (given_count < data.auxiliary.size() &&
        std::ranges::count(constraints, name, &ConstraintTerm::parameter) == 0) {
      throw_error("the data have an auxiliary measurement of '", name,
                  "', which has no constraint term in the model; remove it");
    }
  }
  return observations;
}

TemplateDataset CompiledTemplates::unflatten(std::span<const double> observations) const {
  TemplateDataset data;
  for (std::size_t k = 0; k < channels.size(); ++k) {
    const auto counts =
        observations.subspan(storage.channels[k].first_bin, storage.channels[k].bin_count);
    data.counts[channels[k].name].assign(counts.begin(), counts.end());
  }
  for (std::size_t k = 0; k < constraints.size(); ++k)
    data.auxiliary[constraints[k].parameter] = observations[storage.bins.size() + k];
  return data;
}

std::vector<double> CompiledTemplates::evaluate_arguments(const Values& values) const {
  std::vector<double> result;
  result.reserve(arguments.size());
  for (const Expr& argument : arguments) result.push_back(evaluate_unblinded(argument, values));
  return result;
}

std::vector<double> CompiledTemplates::compute_expectations(
    std::span<const double> argument_values) const {
  const TemplateTables tables = storage.get_tables();
  std::vector<double> workspace(tables.workspace_size);
  std::vector<double> expectations;
  SerialThreadGroup thread;
  for (std::uint32_t k = 0; k < tables.channel_count; ++k) {
    ChannelEvaluation evaluation(thread, tables, k, argument_values.data(), workspace.data());
    evaluation.compute_cells();
    for (std::uint32_t b = 0; b < tables.channels[k].bin_count; ++b)
      expectations.push_back(evaluation.sum_cells(b));
  }
  for (const ConstraintRow& row : storage.constraints)
    expectations.push_back(argument_values[row.argument] * (row.tau > 0 ? row.tau : 1));
  return expectations;
}

double CompiledTemplates::compute_constant(std::span<const double> observations) const {
  return sum_observation_constants(storage.get_tables(), observations.data());
}

}  // namespace femtobarn::stats
