#pragma once

// The reduction of a data set's conditional observables to a few representative points.

#include <span>
#include <vector>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

struct ConditionPoint {
  std::vector<double> conditions;  ///< in the order of Shape::conditions
  double fraction;                 ///< of the events' total weight
};

/// Returns at most `max_count` points over which `shape` can be averaged instead of over all
/// `events`. They are exact if the conditions have no more distinct rows. `weights` is empty if all
/// are 1.
std::vector<ConditionPoint> select_condition_points(const Shape& shape, const Data& events,
                                                    std::span<const double> weights,
                                                    std::size_t max_count = 512);

}  // namespace femtobarn::stats
