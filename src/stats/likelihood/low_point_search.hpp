#pragma once

// Finds where a function on a union of boxes falls below a threshold.

#include <functional>
#include <span>
#include <vector>

#include "femtobarn/stats/data.hpp"
#include "graph/quadrature/partition.hpp"

namespace femtobarn::stats {

struct SearchAxis {
  std::vector<Interval> intervals;           ///< ascending
  std::vector<BreakpointValue> breakpoints;  ///< the function's peaks and edges along this axis
};

struct LowPoint {
  double value;
  std::vector<double> coordinates;
  bool is_minimum;  ///< a local one, which moves with the function; otherwise a node of the grid
};

/// Takes a column of `count` coordinates for each axis, and writes `count` values.
using BatchFunction = std::function<void(std::span<const std::vector<double>> columns,
                                         std::size_t count, double* values)>;

/// Returns the nodes of a grid at which `function` is below `threshold`, with each local minimum of
/// the grid moved to the function's own, and the minima near its peaks that the grid does not
/// resolve. The set thus changes continuously with the function. Values that are exactly 0 or not
/// finite are ignored.
std::vector<LowPoint> find_low_points(const BatchFunction& function,
                                      std::span<const SearchAxis> axes, double threshold);

}  // namespace femtobarn::stats
