#pragma once

// The expected events of each channel of an unbinned model.

#include "femtobarn/stats/pseudo_data.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {

/// All that is needed to produce the events of one channel.
struct ChannelSource {
  Shape shape;
  Values values;  ///< of the shape's parameters
  Ranges ranges;
  Values selectors{};            ///< for each column that selects the channel, a value that does
  Events conditions{};           ///< a sample of the shape's conditional observables
  Array<double> weights{};       ///< of the rows of `conditions`; empty if they are equal
  double event_count = 0;        ///< the mean, or else the exact number
  bool is_count_random = false;  ///< whether the number of events is a Poisson count
};

/// The channels of a term, whose events supply the conditions and the counts without a yield.
std::vector<ChannelSource> list_channel_sources(const UnbinnedData& data, const Values& truth);

/// The channels of a model without data.
std::vector<ChannelSource> list_channel_sources(const Shape& model, const Values& truth,
                                                const AsimovOptions& options);

/// The events of one channel, with a column for each observable and condition of its shape.
struct ChannelEvents {
  Events columns;
  std::size_t count = 0;
};

/// One table of the events of all channels, with a column for each of `observables`.
Events join_channels(std::span<const ChannelSource> sources, std::span<const ChannelEvents> events,
                     const std::vector<Observable>& observables);

/// The weighted quadrature nodes of all channels, without constraints and ranges.
AsimovEvents make_asimov_nodes(std::span<const ChannelSource> sources,
                               const std::vector<Observable>& observables);

/// The term of `model` for events whose weights are Poisson counts, or their expectations. Once
/// its data are loaded, call count_weights_as_events.
LikelihoodTerm make_counted_term(const Shape& model, const AsimovEvents& data,
                                 LikelihoodOptions options);

/// Sets the event count of such a term to the sum of its weights.
void count_weights_as_events(TermData& data);

}  // namespace femtobarn::stats
