#pragma once

// The channels (categories) of a likelihood and the region in them that a projection shows.

#include <set>
#include <string>
#include <vector>

#include "femtobarn/stats/projection.hpp"
#include "stats/pdf/region.hpp"

namespace femtobarn::stats {

/// A channel, restricted to ProjectionOptions::ranges. The model stays normalised on `data.ranges`.
struct SelectedChannel {
  /// The factor that scales an extended model to the events of `data`.
  [[nodiscard]] double get_yield_fraction() const {
    return total_weight == 0 ? 1 : conditioned_weight / total_weight;
  }

  ChannelData data;  ///< without the events that fail a cut on a conditional observable
  Ranges ranges{};   ///< the selected parts of `data.ranges`
  /// 1 where the cuts on functions of a domain's observables hold, and 0 elsewhere.
  Expr indicator = 1.0;
  std::vector<bool> is_selected{};  ///< for each row of `data`, whether it passes all cuts
  double total_weight = 0;          ///< of the events before any cut
  double conditioned_weight = 0;    ///< of the events of `data`
};

struct ChannelSelection {
  std::string observable;                 ///< the name of the projected variable
  std::vector<SelectedChannel> channels;  ///< those that have the observable and overlap the ranges
};

/// Returns `requested`, which must be one of `names`, or the only one of `names`.
std::string select_observable_name(const std::optional<std::string>& requested,
                                   const std::set<std::string>& names);

/// Returns the disjoint, ascending intervals that both `left` and `right` cover.
std::vector<Interval> intersect_intervals(std::span<const Interval> left,
                                          std::span<const Interval> right);

/// Returns `options.ranges`, further restricted to the span of `options.edges` along `observable`.
/// Throws unless each name of `options.ranges` is one of `names` and has valid intervals.
Ranges list_projection_cuts(const ProjectionOptions& options, const std::string& observable,
                            const std::set<std::string>& names);

/// Returns the region with those of `ranges` that belong to `shape`.
Region make_shape_region(const Shape& shape, const Ranges& ranges);

/// Copies the channels of `likelihood` that `options` selects.
ChannelSelection select_projected_channels(const Likelihood& likelihood,
                                           const ProjectionOptions& options);

}  // namespace femtobarn::stats
