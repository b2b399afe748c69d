#include "stats/templates/model_validation.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "core/error_message.hpp"
#include "graph/expression/node.hpp"
#include "stats/templates/modifier_traits.hpp"

namespace femtobarn::stats {
namespace {

void validate_numbers(const ModifierLocation& location, std::string_view name,
                      std::span<const double> values, std::size_t expected_count) {
  if (values.size() != expected_count) {
    throw_error(location, name, " has ", values.size(), " values; it must have ", expected_count);
  }
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (!std::isfinite(values[k]))
      throw_error(location, name, " has the value ", values[k], " at index ", k,
                  "; it must be finite");
  }
}

void validate_modifier_parameters(const ModifierLocation& location) {
  const Modifier& modifier = *location.modifier;
  if (modifier.parameters.empty()) {
    if (modifier.name.empty()) throw_error(location, "the name is empty; give it a name");
    return;
  }
  const std::size_t expected_count =
      has_bin_parameters(modifier.kind) ? location.sample->counts.size() : 1;
  if (modifier.parameters.size() != expected_count) {
    throw_error(location, "it has ", modifier.parameters.size(), " parameters; it must have ",
                expected_count);
  }
  for (const Expr& parameter : modifier.parameters) {
    if (parameter.kind() == ExprKind::parameter) continue;
    if (!is_free_factor(modifier.kind))
      throw_error(location, "it has an expression; give a Parameter, which can be constrained");
    if (parameter.node().is_varying)
      throw_error(location, "the factor depends on an observable; use only parameters");
    if (is_constant(parameter) && !std::isfinite(parameter.value()))
      throw_error(location, "the factor is ", parameter.value(), "; it must be finite");
  }
}

/// Throws unless a factor can take the `nominal` values to the `varied` ones.
void validate_ratios(const ModifierLocation& location, std::string_view side,
                     std::span<const double> varied, std::span<const double> nominal) {
  const bool is_exponential = location.modifier->interpolation != Interpolation::code6;
  for (std::size_t b = 0; b < varied.size(); ++b) {
    const double ratio = varied[b] == nominal[b] ? 1 : varied[b] / nominal[b];
    if (std::isfinite(ratio) && (ratio > 0 || !is_exponential)) continue;
    if (location.modifier->kind == ModifierKind::normsys) {
      throw_error(location, "the factor ", side, " is ", varied[b],
                  "; it must be positive, since it is interpolated exponentially");
    }
    throw_error(location, "bin ", b, " changes from ", nominal[b], " to ", varied[b], " ", side,
                ", which the interpolation's factor cannot describe; use code4p");
  }
}

void validate_modifier(const ModifierLocation& location) {
  const Modifier& modifier = *location.modifier;
  const std::vector<double>& counts = location.sample->counts;
  validate_modifier_parameters(location);
  if (is_interpolated(modifier.kind)) {
    constexpr double unit_factor[] = {1};
    const auto nominal = modifier.kind == ModifierKind::normsys
                             ? std::span<const double>(unit_factor)
                             : std::span(counts);
    validate_numbers(location, "the variation at -1", modifier.down, nominal.size());
    validate_numbers(location, "the variation at +1", modifier.up, nominal.size());
    if (is_shift(modifier.interpolation)) return;
    validate_ratios(location, "at -1", modifier.down, nominal);
    validate_ratios(location, "at +1", modifier.up, nominal);
  } else if (modifier.kind == ModifierKind::lumi) {
    validate_numbers(location, "sigma", modifier.errors, 1);
    if (modifier.errors[0] <= 0)
      throw_error(location, "sigma is ", modifier.errors[0], "; it must be positive");
  } else if (!modifier.errors.empty()) {
    validate_numbers(location, "the list of errors", modifier.errors, counts.size());
  }
}

/// Throws for the first sample whose number of bins is not the most frequent one in `channel`.
void validate_bin_counts(const TemplateChannel& channel) {
  std::map<std::size_t, int> frequencies;
  for (const TemplateSample& sample : channel.samples) {
    if (sample.counts.empty())
      throw_error(ModifierLocation{&channel, &sample}, "it has no counts; give one for each bin");
    ++frequencies[sample.counts.size()];
  }
  const TemplateSample& reference = *std::ranges::max_element(
      channel.samples, {},
      [&](const TemplateSample& sample) { return frequencies[sample.counts.size()]; });
  for (const TemplateSample& sample : channel.samples) {
    if (sample.counts.size() == reference.counts.size()) continue;
    throw_error(ModifierLocation{&channel, &sample}, "the list of counts has ",
                sample.counts.size(), " values, but that of sample '", reference.name, "' has ",
                reference.counts.size(), "; give each sample one count for each bin");
  }
}

void complete_and_validate_sample(const TemplateChannel& channel, TemplateSample& sample) {
  const ModifierLocation location{&channel, &sample};
  validate_numbers(location, "the list of counts", sample.counts, channel.samples[0].counts.size());
  if (!sample.errors.empty()) {
    validate_numbers(location, "the list of errors", sample.errors, sample.counts.size());
    if (const double lowest = std::ranges::min(sample.errors); lowest < 0)
      throw_error(location, "an error is ", lowest, "; it must not be negative");
    if (std::ranges::count(sample.modifiers, ModifierKind::staterror, &Modifier::kind) == 0)
      sample.modifiers.push_back(StatError());
  }
  for (Modifier& modifier : sample.modifiers) {
    if (modifier.kind == ModifierKind::staterror) {
      if (modifier.name.empty()) modifier.name = "staterror_" + channel.name;
      if (modifier.errors.empty()) modifier.errors = sample.errors;
    } else if (!has_bin_parameters(modifier.kind) && modifier.parameters.size() == 1 &&
               modifier.parameters[0].kind() == ExprKind::parameter) {
      modifier.name = Parameter(modifier.parameters[0]).name();
    }
    validate_modifier({&channel, &sample, &modifier});
  }
}

}  // namespace

void complete_and_validate_channels(std::vector<TemplateChannel>& channels) {
  if (channels.empty()) throw_error("the template model has no channels; give at least one");
  std::set<std::string_view> channel_names;
  for (TemplateChannel& channel : channels) {
    if (!channel_names.insert(channel.name).second)
      throw_error("two channels are named '", channel.name, "'; rename one");
    if (channel.samples.empty())
      throw_error("channel '", channel.name, "' has no samples; give at least one");
    validate_bin_counts(channel);
    std::set<std::string_view> sample_names;
    for (TemplateSample& sample : channel.samples) {
      if (!sample_names.insert(sample.name).second) {
        throw_error(ModifierLocation{&channel, &sample},
                    "the channel has two samples of that name; rename one");
      }
      complete_and_validate_sample(channel, sample);
    }
  }
}

}  // namespace femtobarn::stats
