#include "stats/likelihood/channels.hpp"

#include <algorithm>

#include "graph/expression/blinding.hpp"

namespace femtobarn::stats {
namespace {

/// A value of the selector `x` with which an event is in `region` and belongs to `channel`.
double find_selector_value(const Channel& channel, const Observable& x, const Region& region) {
  for (Interval overlap : region[x].intervals) {
    for (const auto& [selector, branch] : channel.selectors) {
      if (selector.name() == x.name())
        overlap = {std::max(overlap.lower, branch.lower), std::min(overlap.upper, branch.upper)};
    }
    if (overlap.lower <= overlap.upper) return overlap.lower;
  }
  return x.lower();  // the channel has no events
}

}  // namespace

std::vector<Channel> split_channels(const Shape& model) {
  const std::optional<Observable>& selector = model.node().selector;
  if (!selector) return {{model}};
  std::vector<Channel> channels;
  for (const Branch& branch : model.node().branches) {
    for (Channel& channel : split_channels(branch.shape)) {
      channel.selectors.emplace(channel.selectors.begin(), *selector, branch.interval);
      channels.push_back(std::move(channel));
    }
  }
  return channels;
}

bool has_blinded_yield(const Shape& model) {
  return std::ranges::any_of(split_channels(model), [](const Channel& channel) {
    return has_blinded_parameter(channel.shape.yield().value_or(0));
  });
}

ChannelData ChannelLayout::copy_channel(std::size_t index, const Sample& sample) const {
  const Channel& channel = channels[index];
  const auto copy_to_host = [&](std::size_t column) {
    return Array<double>(View(sample.columns[column], sample.count, sample.gpu), host);
  };
  ChannelData data{channel.shape};
  for (const auto& [selector, branch] : channel.selectors) {
    data.branch.push_back(branch.lower);
    data.ranges[selector.name()] = {branch};
    Array<double>& values = data.events[selector.name()] = Array<double>(sample.count);
    std::fill_n(values.data(), values.size(), find_selector_value(channel, selector, region));
  }
  const std::vector<Observable> channel_observables = list_all_observables(channel.shape);
  for (std::size_t k = 0; k < observables.size(); ++k) {
    const Observable& x = observables[k];
    if (!contains(channel_observables, x)) continue;
    data.events[x.name()] = copy_to_host(first_observable_column + k);
    data.ranges[x.name()] = region[x].intervals;
  }
  if (weight_column) data.weights = copy_to_host(*weight_column);
  if (variance_column) data.variances = copy_to_host(*variance_column);
  return data;
}

}  // namespace femtobarn::stats
