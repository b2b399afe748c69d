#include "stats/inference/yield_cells.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "stats/likelihood/binned_term.hpp"
#include "stats/likelihood/distributed_term.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/likelihood/parameter_functions.hpp"
#include "stats/likelihood/unbinned_term.hpp"
#include "stats/templates/cell_responses.hpp"
#include "stats/templates/template_model_term.hpp"

namespace femtobarn::stats {
namespace {

std::vector<YieldCell> evaluate_with_gradients(std::span<const Expr> expressions,
                                               const ParameterPoint& point) {
  std::vector<YieldCell> cells(expressions.size());
  std::vector<Expr> formulas;
  std::vector<YieldCell*> formula_cells;
  for (std::size_t k = 0; k < expressions.size(); ++k) {
    if (expressions[k].kind() == ExprKind::parameter && !Parameter(expressions[k]).blind()) {
      const int index = point.indices.at(Parameter(expressions[k]).name());
      cells[k].value = point.values[index];
      cells[k].gradient.emplace_back(index, 1);
    } else {
      formulas.push_back(expressions[k]);
      formula_cells.push_back(&cells[k]);
    }
  }
  if (formulas.empty()) return cells;
  ParameterFunctions functions(formulas, 1, Device("cpu").instruction_set());
  std::vector<int> indices;
  std::vector<double> values;
  values.reserve(functions.parameters.size());
  for (const Parameter& parameter : functions.parameters)
    values.push_back(point.values[indices.emplace_back(point.indices.at(parameter.name()))]);
  functions.evaluate(values);
  for (std::size_t k = 0; k < formulas.size(); ++k) formula_cells[k]->value = functions.values[k];
  for (const auto& [function, parameter, slope] : functions.slopes)
    formula_cells[function]->gradient.emplace_back(indices[parameter], slope);
  return cells;
}

std::vector<ChannelCells> list_template_model_cells(const TemplateModelData& data,
                                                    const ParameterPoint& point) {
  const std::vector<YieldCell> arguments =
      evaluate_with_gradients(data.model.compiled().arguments, point);
  std::vector<double> argument_values(arguments.size());
  std::ranges::transform(arguments, argument_values.begin(), &YieldCell::value);
  const TemplateTables tables = data.get_tables();
  std::vector<ChannelCells> channels;
  for (std::uint32_t k = 0; k < tables.channel_count; ++k) {
    InterruptScope::poll();
    const ChannelRow& row = tables.channels[k];
    ChannelCells& channel = channels.emplace_back(ChannelCells{data.model.channels()[k].name});
    for (const TemplateSample& sample : data.model.channels()[k].samples)
      channel.samples.push_back(sample.name);
    const auto observed = std::span(data.observations).subspan(row.first_bin, row.bin_count);
    channel.observed.assign(observed.begin(), observed.end());
    const ChannelResponses responses = compute_channel_responses(tables, k, argument_values.data());
    for (const double count : responses.counts) channel.cells.push_back({count});
    for (const CellResponse& response : responses.responses) {
      YieldCell& cell = channel.cells[response.sample * row.bin_count + response.bin];
      for (const auto& [parameter, slope] : arguments[response.argument].gradient)
        cell.gradient.emplace_back(parameter, response.derivative * slope);
    }
  }
  return channels;
}

/// Appends the name of a sample: that of its yield if that is a parameter, or else `fallback`. A
/// repeated name gets the sample's position.
void append_sample_name(std::vector<std::string>& names, const Expr& yield,
                        std::string_view fallback) {
  std::string name(yield.kind() == ExprKind::parameter ? Parameter(yield).name() : fallback);
  if (std::ranges::count(names, name) > 0) name += " " + std::to_string(names.size());
  names.push_back(std::move(name));
}

/// The labels that lead to `channel`, separated by slashes.
std::string format_category(const CategoryNameLists& category_names, const Channel& channel) {
  std::string text;
  for (const auto& [selector, interval] : channel.selectors) {
    if (!text.empty()) text += '/';
    const auto names = category_names.find(selector.name());
    const std::vector<int>& labels = selector.node().variable->labels;
    if (names != category_names.end()) {
      text += names->second.at(static_cast<std::size_t>(std::ceil(interval.lower)));
    } else if (!labels.empty()) {
      text += format_message(selector.name(), " = ", std::llround(std::ceil(interval.lower)));
    } else {
      text += format_message(interval.lower, " <= ", selector.name(), " < ", interval.upper);
    }
  }
  return text;
}

/// `observed` has the sum of the weights of each of `categories`.
std::vector<ChannelCells> list_shape_cells(const std::vector<Channel>& categories,
                                           const CategoryNameLists& category_names,
                                           const std::vector<double>& observed,
                                           const ParameterPoint& point) {
  std::vector<ChannelCells> channels;
  for (const Channel& category : categories) {
    const double count = observed.at(channels.size());
    ChannelCells& channel =
        channels.emplace_back(ChannelCells{format_category(category_names, category), {}, {count}});
    std::vector<std::pair<Shape, Expr>> components = list_components(category.shape);
    // Fractions that differ from event to event give no yield for each component.
    const bool is_extended = category.shape.yield().has_value();
    if (std::ranges::any_of(components, [](const auto& c) { return c.second.node().is_varying; }))
      components = {{category.shape, category.shape.yield().value_or(1.0)}};
    if (!is_extended && std::isnan(count)) {
      throw_error("a distributed fit with categories or weights has yields only if its model is ",
                  "extended; give the Sum yields instead of fractions");
    }
    std::vector<Expr> yields;
    for (const auto& [shape, coefficient] : components) {
      append_sample_name(channel.samples, is_extended ? coefficient : Expr(), shape.kind());
      yields.push_back(is_extended ? coefficient : coefficient * count);
    }
    channel.cells = evaluate_with_gradients(yields, point);
  }
  return channels;
}

std::vector<double> sum_channel_weights(const TermData& data) {
  std::vector<double> sums;
  if (const auto* const events = dynamic_cast<const UnbinnedData*>(&data);
      events != nullptr && !events->get_model().is_weighted) {
    for (const Sample& sample : events->get_samples())
      sums.push_back(static_cast<double>(sample.count));
    return sums;
  }
  for (const ChannelData& channel : data.copy_channel_data()) {
    const double* const weights = channel.weights.data();
    sums.push_back(std::accumulate(weights, weights + channel.weights.size(), 0.0));
  }
  return sums;
}

std::vector<ChannelCells> list_distributed_cells(const DistributedData& data,
                                                 const ParameterPoint& point) {
  const std::vector<Channel> categories = split_channels(data.shape);
  std::vector<double> observed(categories.size(), std::nan(""));
  if (observed.size() == 1 && !data.get_partitions()->is_weighted)
    observed[0] = data.event_counts.sample_size;
  return list_shape_cells(categories, data.shape.category_names(), observed, point);
}

ChannelCells list_template_fit_cells(const Likelihood& likelihood, const ParameterPoint& point) {
  ChannelCells channel{"", {}, {likelihood.state().event_counts.sample_size}};
  std::vector<Expr> yields;
  for (const Template& component : likelihood.templates()) {
    append_sample_name(channel.samples, component.yield, "template");
    yields.push_back(component.yield);
  }
  channel.cells = evaluate_with_gradients(yields, point);
  return channel;
}

}  // namespace

std::vector<ChannelCells> list_channel_cells(const Likelihood& likelihood,
                                             const ParameterPoint& point) {
  const LikelihoodState& state = likelihood.state();
  if (const auto* const data = state.find_data<TemplateModelData>())
    return list_template_model_cells(*data, point);
  if (const auto* const data = state.find_data<UnbinnedData>()) {
    const UnbinnedModel& model = data->get_model();
    return list_shape_cells(model.layout.channels, model.shape.category_names(),
                            sum_channel_weights(*data), point);
  }
  if (const auto* const data = state.find_data<BinnedData>())
    return list_shape_cells(data->layout.channels, data->category_names, sum_channel_weights(*data),
                            point);
  if (const auto* const data = state.find_data<DistributedData>())
    return list_distributed_cells(*data, point);
  if (likelihood.templates().empty()) return {};
  return {list_template_fit_cells(likelihood, point)};
}

}  // namespace femtobarn::stats
