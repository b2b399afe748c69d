#pragma once

/// @file
/// Fit ranges and histograms.

#include <map>
#include <string>
#include <vector>

#include "femtobarn/graph/columns.hpp"
#include "femtobarn/stats/expression.hpp"

namespace femtobarn::stats {

/// Intervals by observable name, in that observable's unit. They replace its declared range.
using Ranges = std::map<std::string, std::vector<Interval>>;

/// Bin contents on a rectangular grid, in row-major order: the last axis varies fastest.
struct Histogram {
  /// The binning along one observable.
  struct Axis {
    std::string observable;     ///< the observable's name
    std::vector<double> edges;  ///< ascending, in the observable's unit
  };
  std::vector<Axis> axes;           ///< one for each dimension
  std::vector<double> counts;       ///< the number of events, or the sum of weights, in each bin
  std::vector<double> variances{};  ///< the sums of squared weights; empty for unweighted counts
};

}  // namespace femtobarn::stats
