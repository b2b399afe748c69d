#pragma once

// The sum of a projection over channels and partitions, at the fitted and at shifted parameters.

#include "stats/inference/channel_projection.hpp"

namespace femtobarn::stats {

/// Projects the likelihood of a result at several points in parameter space: the fitted values, a
/// shift of each blinded parameter, and for an error band a shift along each independent direction
/// of the covariance.
class ProjectionSource {
 public:
  /// `options` selects the parts of a sum and whether there is a band. `result` and
  /// `project_partitions`, which is null unless the likelihood is distributed, must outlive this.
  ProjectionSource(const Result& result, std::span<const ProjectionOptions> options,
                   const PartitionProjector* project_partitions);

  /// Returns the sum of the channels that `options` selects, for each point. It is empty if no
  /// channel overlaps `options.ranges`. If there are several channels, each becomes one component.
  [[nodiscard]] std::vector<ChannelProjection> project_sum(const ProjectionOptions& options) const;

  /// Returns whether a blinded parameter changes the curve, which is given for each point, by more
  /// than a rounding error of `scale`. A test of the values is needed, because a parameter can
  /// cancel in a sum, as an asymmetry does.
  [[nodiscard]] bool is_blinded(std::span<const std::vector<double>> curves, double scale) const;

  /// Returns the standard deviations of a curve that is given for each point.
  [[nodiscard]] std::vector<double> propagate_errors(
      std::span<const std::vector<double>> curves) const;

 private:
  void add_band_points(const std::vector<Parameter>& parameters);

  const Result& result_;
  const PartitionProjector* project_partitions_;
  std::vector<Values> points_;
};

/// Returns the likelihood of `result`, or its part that `options` selects.
const Likelihood& select_projected_likelihood(const Result& result,
                                              const ProjectionOptions& options);

/// Returns the sum of the curves of `components`.
std::vector<double> sum_curves(const std::vector<ProjectionComponent>& components);

/// Returns the sum of `channels`, which must have the same bins. Each becomes one component.
ChannelProjection add_channels(std::span<const ChannelProjection> channels);

}  // namespace femtobarn::stats
