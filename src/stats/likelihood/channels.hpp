#pragma once

// The channels of a model: its categories, each of which is fitted to its own sample of the data.

#include "femtobarn/stats/likelihood.hpp"
#include "graph/backend/evaluator.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats {

struct Channel {
  Shape shape;
  /// The selector observables of the enclosing mappings, outermost first, each with the interval
  /// that leads to this channel.
  std::vector<std::pair<Observable, Interval>> selectors{};
};

/// A channel for each branch of a mapping by a conditional observable; otherwise just the model.
std::vector<Channel> split_channels(const Shape& model);

/// Whether the yield of a channel depends on a blinded parameter, which the event count reveals.
bool has_blinded_yield(const Shape& model);

/// The meaning of the samples of a term, one for each channel, and of their columns.
struct ChannelLayout {
  /// Copies the rows of `sample`, which belongs to channel `index`, to the host.
  [[nodiscard]] ChannelData copy_channel(std::size_t index, const Sample& sample) const;

  std::vector<Channel> channels{};
  std::vector<Observable> observables{};
  Region region{};
  std::size_t first_observable_column = 0;
  std::optional<std::size_t> weight_column{};
  std::optional<std::size_t> variance_column{};
};

}  // namespace femtobarn::stats
