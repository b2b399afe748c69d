#include "stats/sampling/channel_source.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/sampling/term_sampler.hpp"

namespace femtobarn::stats {
namespace {

/// The source of `channel` without conditions. Its count is the yield, or 0 if it has none or if
/// `region` excludes the channel.
ChannelSource make_channel_source(const Channel& channel, const Region& region,
                                  const Values& truth) {
  ChannelSource source{channel.shape, select_values(truth, channel.shape.parameters()), {}};
  for (const Observable& x : list_all_observables(channel.shape))
    source.ranges[x.name()] = region[x].intervals;
  for (const auto& [selector, branch] : channel.selectors) {
    for (Interval overlap : region[selector].intervals) {
      for (const auto& [other, other_branch] : channel.selectors) {
        if (other.name() != selector.name()) continue;
        overlap = {std::max(overlap.lower, other_branch.lower),
                   std::min(overlap.upper, other_branch.upper)};
      }
      if (overlap.lower <= overlap.upper) source.selectors.emplace(selector.name(), overlap.lower);
    }
    if (!source.selectors.contains(selector.name())) return source;
  }
  if (const std::optional<Expr>& yield = channel.shape.yield()) {
    source.is_count_random = true;
    source.event_count = evaluate_unblinded(*yield, truth);
    if (!(source.event_count >= 0 && std::isfinite(source.event_count))) {
      throw_error("the model's yield is ",
                  has_blinded_parameter(*yield) ? "blinded and out of range"
                                                : format_message(source.event_count),
                  "; give values for which it is finite and >= 0");
    }
  }
  return source;
}

void validate_has_conditions(const ChannelSource& source) {
  for (const Observable& x : source.shape.conditions()) {
    if (source.event_count > 0 && source.conditions.at(x.name()).empty()) {
      throw_error("the model is conditional on '", x.name(),
                  "', but a category that expects events has no row from which to take its values");
    }
  }
}

/// The indices of the rows of `table` that are in `region` and belong to `channel`.
std::vector<std::size_t> select_condition_indices(const std::map<std::string, Vector>& table,
                                                  const Channel& channel, const Region& region,
                                                  const std::vector<Observable>& conditions) {
  std::vector<std::size_t> rows(table.empty() ? 0 : table.begin()->second.size());
  std::iota(rows.begin(), rows.end(), 0);
  const auto keep_rows = [&](const Observable& x, const std::vector<Interval>& intervals) {
    const auto column = table.find(x.name());
    if (column == table.end()) return;
    std::erase_if(rows, [&](std::size_t row) {
      return std::ranges::none_of(intervals, [value = column->second[row]](Interval interval) {
        return value >= interval.lower && value <= interval.upper;
      });
    });
  };
  for (const Observable& x : conditions) keep_rows(x, region[x].intervals);
  for (const auto& [selector, branch] : channel.selectors) keep_rows(selector, {branch});
  return rows;
}

/// Copies the model's conditions from `data`. Only the selectors of extended channels may be
/// absent.
std::map<std::string, Vector> copy_condition_table(const Shape& model, const Data& data,
                                                   const std::vector<Channel>& channels) {
  std::vector<std::string> names;
  for (const Observable& x : model.conditions()) {
    const auto needs_column = [&](const Channel& channel) {
      return !channel.shape.yield() || contains(channel.shape.conditions(), x);
    };
    if (data.contains(x.name())) {
      names.push_back(x.name());
    } else if (std::ranges::any_of(channels, needs_column)) {
      throw_error("the model is conditional on '", x.name(), "'; give its values in conditions");
    }
  }
  const InputColumns columns(data, names);
  std::map<std::string, Vector> table;
  for (std::size_t c = 0; c < names.size(); ++c) {
    Vector& values = table[names[c]] = Vector(columns.count);
    copy_column(columns.columns[c], values.data(), host);
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
      throw_error("the condition '", names[c], "' holds NaN; remove those rows");
  }
  return table;
}

}  // namespace

std::vector<ChannelSource> list_channel_sources(const UnbinnedData& data, const Values& truth) {
  const ChannelLayout& layout = data.get_model().layout;
  std::vector<ChannelSource> sources;
  for (std::size_t k = 0; k < layout.channels.size(); ++k) {
    ChannelSource& source =
        sources.emplace_back(make_channel_source(layout.channels[k], layout.region, truth));
    const Sample& sample = data.get_samples()[k];
    if (!source.is_count_random) source.event_count = static_cast<double>(sample.count);
    if (source.shape.conditions().empty() && !layout.weight_column) continue;
    ChannelData observed = layout.copy_channel(k, sample);
    for (const Observable& x : source.shape.conditions())
      source.conditions[x.name()] = std::move(observed.events.at(x.name()));
    if (layout.weight_column && !source.is_count_random)
      source.event_count = compute_total(to_vector(observed.weights));
    source.weights = std::move(observed.weights);
    validate_has_conditions(source);
  }
  return sources;
}

std::vector<ChannelSource> list_channel_sources(const Shape& model, const Values& truth,
                                                const AsimovOptions& options) {
  if (options.n_events && !(*options.n_events >= 0 && std::isfinite(*options.n_events)))
    throw_error("n_events is ", *options.n_events, "; it must be finite and >= 0");
  if (!options.n_events && !model.yield() && model.conditions().empty())
    throw_error("the model has no yields, so the number of events must be given in n_events");
  const Region region(options.ranges, list_all_observables(model));
  const std::vector<Channel> channels = split_channels(model);
  const std::map<std::string, Vector> table =
      copy_condition_table(model, options.conditions, channels);
  std::vector<ChannelSource> sources;
  double total = 0;
  for (const Channel& channel : channels) {
    ChannelSource& source = sources.emplace_back(make_channel_source(channel, region, truth));
    const std::vector<std::size_t> rows =
        select_condition_indices(table, channel, region, model.conditions());
    for (const Observable& x : channel.shape.conditions()) {
      Array<double>& column = source.conditions[x.name()] = Array<double>(rows.size());
      const Vector& values = table.at(x.name());
      for (std::size_t k = 0; k < rows.size(); ++k) column[k] = values[rows[k]];
    }
    if (!source.is_count_random)
      source.event_count = table.empty() ? 1 : static_cast<double>(rows.size());
    validate_has_conditions(source);
    total += source.event_count;
  }
  if (total == 0 && (!model.yield() || options.n_events.value_or(0) > 0))
    throw_error(
        "the model expects no events: its yields are 0, or no row of conditions is in range");
  for (ChannelSource& source : sources) {
    if (options.n_events && total > 0) source.event_count *= *options.n_events / total;
  }
  return sources;
}

Events join_channels(std::span<const ChannelSource> sources, std::span<const ChannelEvents> events,
                     const std::vector<Observable>& observables) {
  std::size_t total = 0;
  for (const ChannelEvents& channel : events) total += channel.count;
  Events table;
  for (const Observable& x : observables) {
    double* output = (table[x.name()] = Array<double>(total)).data();
    for (std::size_t k = 0; k < sources.size(); ++k) {
      const auto column = events[k].columns.find(x.name());
      const auto selector = sources[k].selectors.find(x.name());
      output = column != events[k].columns.end()
                   ? std::copy_n(column->second.data(), events[k].count, output)
                   : std::fill_n(output, events[k].count,
                                 selector != sources[k].selectors.end() ? selector->second : 0);
    }
  }
  return table;
}

LikelihoodTerm make_counted_term(const Shape& model, const AsimovEvents& data,
                                 LikelihoodOptions options) {
  options.weights = Column(data.weights.view());
  LikelihoodTerm term = make_unbinned_term(model, data.events, options);
  for (SampleSum& sum : term.formula.sample_sums) sum.variance.reset();
  return term;
}

void count_weights_as_events(TermData& data) {
  double total = 0;
  for (const ChannelData& channel : data.copy_channel_data())
    total += compute_total(to_vector(channel.weights));
  data.event_counts.sample_size = total;
  data.event_counts.in_range = static_cast<std::size_t>(std::llround(total));
  data.event_counts.excluded = data.event_counts.excluded_by_category = 0;
}

}  // namespace femtobarn::stats
