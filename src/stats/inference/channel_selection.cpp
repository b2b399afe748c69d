#include "stats/inference/channel_selection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "stats/inference/projection_bins.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/node.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::stats {
namespace {

std::string quote_variable_names(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names)
    text += format_message(text.empty() ? "'" : ", '", name, "'");
  return text;
}

/// Adds the column and the range of the variable `name` if `channel` has it only as a function of
/// the observables of a domain.
void add_domain_variable(ChannelData& channel, const std::string& name) {
  const DomainPointer domain = find_domain(channel.shape, name);
  if (!domain || channel.events.contains(name)) return;
  const DomainVariable& variable = domain->get_variable(name);
  channel.events[name] = evaluate_on_events(variable.value, channel.events);
  channel.ranges[name] = {variable.range};
}

double sum_channel_weights(const ChannelData& channel) {
  if (channel.weights.empty()) return static_cast<double>(channel.events.begin()->second.size());
  return std::reduce(channel.weights.data(), channel.weights.data() + channel.weights.size());
}

/// Removes the rows of `channel` whose value of `name` is outside `intervals`.
void remove_rows_outside(ChannelData& channel, const std::string& name,
                         std::span<const Interval> intervals) {
  const Array<double>& values = channel.events.at(name);
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (is_in_intervals(values[row], intervals)) rows.push_back(row);
  }
  const auto keep_rows = [&](Array<double>& column) {
    if (column.empty()) return;
    Array<double> kept(rows.size());
    for (std::size_t k = 0; k < rows.size(); ++k) kept[k] = column[rows[k]];
    column = std::move(kept);
  };
  for (auto& entry : channel.events) keep_rows(entry.second);
  keep_rows(channel.weights);
  keep_rows(channel.variances);
}

/// Returns whether `cut` contains `branch`, the values of the selector `name` in one channel.
/// Throws if it contains only a part, since a channel does not keep its events' selector values.
bool is_branch_selected(const std::string& name, Interval branch, std::span<const Interval> cut) {
  if (branch.lower == branch.upper) return is_in_intervals(branch.lower, cut);
  double fraction = 0;
  for (const auto [lower, upper] : intersect_intervals({&branch, 1}, cut))
    fraction += (upper - lower) / (branch.upper - branch.lower);
  if (std::min(fraction, 1 - fraction) > 1e-9) {
    throw_error("the range of '", name, "' ends inside the Mapping's bin [", branch.lower, ", ",
                branch.upper, "]; move it to an edge");
  }
  return fraction > 0.5;
}

/// Returns the parts of the fit's `ranges` of `x` that `cut` selects. Each selected value of a
/// discrete observable becomes a narrow interval.
std::vector<Interval> select_fitted_intervals(const Observable& x, std::span<const Interval> ranges,
                                              std::span<const Interval> cut) {
  const std::vector<int>& labels = x.node().variable->labels;
  std::vector<Interval> intervals;
  if (labels.empty()) {
    intervals = intersect_intervals(ranges, cut);
    std::erase_if(intervals, [](Interval interval) { return interval.lower == interval.upper; });
  }
  for (const double label : labels) {
    if (is_in_intervals(label, ranges) && is_in_intervals(label, cut))
      intervals.push_back({std::max(label - 0.25, x.lower()), std::min(label + 0.25, x.upper())});
  }
  return intervals;
}

/// Applies the `cut` on `name` to the conditions and to the model of `channel`. Returns whether any
/// of the channel remains.
bool apply_channel_cut(const std::string& name, std::span<const Interval> cut,
                       const std::optional<Histogram>& histogram, SelectedChannel& channel) {
  ChannelData& data = channel.data;
  if (!data.ranges.contains(name)) return false;
  const std::vector<Observable> variables = list_all_observables(data.shape);
  const auto x = std::ranges::find(variables, name, &Observable::name);
  if (x == variables.end()) {
    const DomainPointer domain = find_domain(data.shape, name);
    if (!domain) return is_branch_selected(name, data.ranges.at(name)[0], cut);
    const Expr& value = domain->get_variable(name).value;
    std::vector<Interval>& intervals = channel.ranges[name] =
        intersect_intervals(data.ranges.at(name), cut);
    Expr is_inside = 0.0;
    for (const auto [lower, upper] : intervals)
      is_inside = is_inside | ((value >= lower) & (value <= upper));
    channel.indicator = channel.indicator * is_inside;
    return !intervals.empty();
  }
  const bool is_modelled = contains(data.shape.observables(), *x);
  std::vector<Interval> intervals = select_fitted_intervals(*x, data.ranges.at(name), cut);
  if (histogram && !intervals.empty() && x->node().variable->labels.empty() &&
      std::ranges::count(histogram->axes, name, &Histogram::Axis::observable) > 0)
    intervals = BinGrid(*histogram).clip_to_bins(*x, {intervals, {}, {}});
  if (!is_modelled) {
    remove_rows_outside(data, name, cut);
    return true;
  }
  channel.ranges[name] = intervals;
  return !intervals.empty();
}

std::optional<SelectedChannel> restrict_channel(ChannelData data, const Ranges& cuts,
                                                const std::optional<Histogram>& histogram) {
  SelectedChannel channel{std::move(data)};
  channel.ranges = channel.data.ranges;
  channel.total_weight = sum_channel_weights(channel.data);
  for (const auto& [name, cut] : cuts) {
    if (!apply_channel_cut(name, cut, histogram, channel)) return {};
  }
  channel.conditioned_weight = sum_channel_weights(channel.data);
  channel.is_selected.assign(channel.data.events.begin()->second.size(), true);
  for (const auto& entry : cuts) {
    const Array<double>& values = channel.data.events.at(entry.first);
    const std::vector<Interval>& intervals = channel.ranges.at(entry.first);
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (!is_in_intervals(values[row], intervals)) channel.is_selected[row] = false;
    }
  }
  return channel;
}

}  // namespace

std::string select_observable_name(const std::optional<std::string>& requested,
                                   const std::set<std::string>& names) {
  if (requested ? names.contains(*requested) : names.size() == 1)
    return requested.value_or(*names.begin());
  throw_error(requested ? format_message("the model has no observable '", *requested, "'")
                        : "the model has several observables",
              "; give observable= as one of ", quote_variable_names(names));
}

std::vector<Interval> intersect_intervals(std::span<const Interval> left,
                                          std::span<const Interval> right) {
  std::vector<Interval> overlaps;
  for (const Interval a : left) {
    for (const Interval b : right) {
      const Interval overlap{std::max(a.lower, b.lower), std::min(a.upper, b.upper)};
      if (overlap.lower <= overlap.upper) overlaps.push_back(overlap);
    }
  }
  std::ranges::sort(overlaps, {}, &Interval::lower);
  std::vector<Interval> merged;
  for (const Interval overlap : overlaps) {
    if (merged.empty() || merged.back().upper < overlap.lower) merged.push_back(overlap);
    merged.back().upper = std::max(merged.back().upper, overlap.upper);
  }
  return merged;
}

Ranges list_projection_cuts(const ProjectionOptions& options, const std::string& observable,
                            const std::set<std::string>& names) {
  for (const auto& [name, intervals] : options.ranges) {
    if (!names.contains(name)) {
      throw_error("the model has no variable '", name, "' to select on; it has ",
                  quote_variable_names(names));
    }
    for (const auto [lower, upper] : intervals) {
      if (!(lower <= upper))
        throw_error("the range of '", name, "' is [", lower, ", ", upper, "]; it must ascend");
    }
  }
  Ranges cuts = options.ranges;
  if (!options.edges.empty()) {
    const std::vector<Interval> span{{options.edges.front(), options.edges.back()}};
    cuts[observable] =
        cuts.contains(observable) ? intersect_intervals(cuts.at(observable), span) : span;
  }
  return cuts;
}

Region make_shape_region(const Shape& shape, const Ranges& ranges) {
  const std::vector<Observable> observables = list_all_observables(shape);
  Ranges own_ranges;
  for (const Observable& x : observables) own_ranges[x.name()] = ranges.at(x.name());
  return {own_ranges, observables};
}

ChannelSelection select_projected_channels(const Likelihood& likelihood,
                                           const ProjectionOptions& options) {
  std::vector<ChannelData> channels = likelihood.copy_channel_data();
  if (options.category) {
    std::erase_if(channels, [&](const ChannelData& channel) {
      return channel.branch.empty() || channel.branch[0] != *options.category;
    });
    if (channels.empty()) throw_error("the model has no category ", *options.category);
  }
  std::set<std::string> projectable_names;
  std::set<std::string> names;
  for (const ChannelData& channel : channels) {
    for (const Observable& x : channel.shape.observables()) {
      // A discrete observable, such as a tag, is projected only on request.
      if (x.node().variable->labels.empty() || x.name() == options.observable)
        projectable_names.insert(x.name());
    }
    for (const DomainPointer& domain : list_domains(channel.shape)) {
      for (const DomainVariable& variable : domain->variables) {
        if (!likelihood.histogram()) projectable_names.insert(variable.name);
      }
    }
    for (const auto& entry : channel.ranges) names.insert(entry.first);
  }
  names.insert(projectable_names.begin(), projectable_names.end());
  if (projectable_names.empty() && !channels.empty())
    projectable_names.insert(channels[0].shape.observables()[0].name());

  ChannelSelection selection{select_observable_name(options.observable, projectable_names), {}};
  const std::string& name = selection.observable;
  const Ranges cuts = list_projection_cuts(options, name, names);
  for (ChannelData& data : channels) {
    if (std::ranges::count(data.shape.observables(), name, &Observable::name) == 0 &&
        !find_domain(data.shape, name))
      continue;
    add_domain_variable(data, name);
    for (const auto& entry : cuts) add_domain_variable(data, entry.first);
    if (auto channel = restrict_channel(std::move(data), cuts, likelihood.histogram()))
      selection.channels.push_back(std::move(*channel));
  }
  return selection;
}

}  // namespace femtobarn::stats
