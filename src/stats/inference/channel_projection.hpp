#pragma once

// The projection of each channel (category) of a likelihood whose data are in this process.

#include <span>
#include <string>
#include <vector>

#include "femtobarn/stats/projection.hpp"

namespace femtobarn::stats {

/// Arrays have one entry for each bin unless stated otherwise.
struct ChannelProjection {
  std::string observable;
  std::vector<double> branch{};  ///< see ProjectionComponent
  /// Whether the model's arrays are in events. Otherwise they are in fractions of the events.
  bool is_extended = true;
  std::vector<double> edges{};
  std::vector<bool> is_fitted{};

  /// The weight of the events that pass the cuts on conditional observables, and of all events.
  std::vector<double> event_weights{1, 1};
  std::vector<double> counts{};
  std::vector<double> variances{};   ///< the sums of squared weights; empty for plain counts
  std::vector<double> magnitudes{};  ///< the sums of |weight|; empty except for weighted events

  std::vector<double> expected{};
  /// How far the variance of a count is below its mean, given the events' conditional observables.
  std::vector<double> variance_deficits{};
  std::vector<double> template_variances{};  ///< the variance of `expected`
  std::vector<ProjectionComponent> components{};
};

/// Returns the channels of `likelihood` that `options` selects, for each of the `points` in
/// parameter space. Integrals are adapted to the first point. All channels have the same bins. A
/// template fit has one channel.
std::vector<std::vector<ChannelProjection>> project_channels(const Likelihood& likelihood,
                                                             const ProjectionOptions& options,
                                                             std::span<const Values> points);

/// Returns the entry of `values` for each of `parameters`, or else its initial value.
std::vector<double> order_parameter_values(const std::vector<Parameter>& parameters,
                                           const Values& values);

}  // namespace femtobarn::stats
