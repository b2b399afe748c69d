#pragma once

#include "stats/inference/channel_projection.hpp"
#include "stats/inference/channel_selection.hpp"

namespace femtobarn::stats {

/// Returns the values of a discrete observable `name` of `shape`, and otherwise nothing.
std::span<const int> find_discrete_values(const Shape& shape, const std::string& name);

/// Sets the model's arrays of `projections`, one for each of `points`. Their observable and edges
/// are given. The channel's shape is integrated over its other observables, and averaged over the
/// conditional observables of the channel's events.
void project_channel_shape(const SelectedChannel& channel, std::span<const Values> points,
                           std::vector<ChannelProjection>& projections);

}  // namespace femtobarn::stats
