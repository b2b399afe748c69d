#pragma once

// The bins of a projection.

#include <span>
#include <vector>

#include "femtobarn/stats/projection.hpp"

namespace femtobarn::stats {

/// Returns the default number of bins for an unbinned fit.
int choose_projection_bin_count(std::size_t event_count);

/// Throws unless `bins` and `edges` of `options` are valid and suit the kind of data.
void validate_projection_bins(const ProjectionOptions& options, bool is_histogram);

/// Returns the edges for unbinned events in `ranges`, with an edge at each end of a range.
/// `event_count` determines the default number of bins.
std::vector<double> make_event_edges(const ProjectionOptions& options,
                                     std::span<const Interval> ranges, std::size_t event_count);

/// Returns those of a histogram's `axis_edges` that `options` selects within `ranges`.
std::vector<double> select_histogram_edges(const ProjectionOptions& options,
                                           std::span<const Interval> ranges,
                                           std::span<const double> axis_edges);

/// Returns whether one of the closed `intervals` contains `value`.
bool is_in_intervals(double value, std::span<const Interval> intervals);

/// Returns whether the centre of each bin lies in one of `ranges`.
std::vector<bool> mark_bins_in_ranges(std::span<const double> edges,
                                      std::span<const Interval> ranges);

/// Returns the points at which the curves are evaluated, equally many in each bin.
std::vector<double> make_curve_grid(std::span<const double> edges);

/// Returns the curve that is constant in each bin and has the integrals `contents`.
std::vector<double> make_step_curve(std::span<const double> edges,
                                    std::span<const double> contents);

}  // namespace femtobarn::stats
