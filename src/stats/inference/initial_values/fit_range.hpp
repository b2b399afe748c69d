#pragma once

// Fit ranges that suit the data: their ends lie between rounding intervals, and no cut removes a
// part of them.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "femtobarn/stats/data.hpp"

namespace femtobarn::stats::initial_values {

/// Returns the range that `values`, which are not empty, cover.
///
/// An end at which the values are rounded includes that value's whole rounding interval, unless the
/// count there is nearer to half its neighbour's, as it is if the data were cut before rounding.
Interval find_extent(std::span<const double> values);

/// Returns `range` with each end moved to a boundary between rounding intervals.
///
/// A rounded value stands for its whole interval, so a density that is normalised on a part of the
/// interval is biased. An end stays where that bias is negligible. `values` are all events, also
/// those outside `range`. If `can_extend`, an end may move outwards, which keeps the same events;
/// otherwise the interval that the end cuts through is left out.
Interval align_range(std::span<const double> values, Interval range, bool can_extend);

/// Returns those of the ascending `positions` that a cut rejects whatever the other columns hold.
using RejectionTest = std::function<std::vector<double>(const std::vector<double>& positions)>;

/// Returns the first and the last position of `range` that a cut rejects, unless the rejected part
/// is negligible or lies between two rounded values. `values` are those that passed the cut.
std::optional<Interval> find_rejected_interval(std::span<const double> values, Interval range,
                                               const RejectionTest& find_rejected);

}  // namespace femtobarn::stats::initial_values
