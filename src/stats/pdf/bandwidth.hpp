#pragma once

// The default bandwidth of kernel density estimates.

#include <string_view>
#include <vector>

namespace femtobarn::stats {

struct WeightedPoint {
  double x;
  double weight;
};

/// Returns min(standard deviation, interquartile range / 1.349) n^(-1 / (4 + dimension)), with the
/// effective number n of `points`, which it reorders. `kind` opens an error's message.
double compute_reference_bandwidth(std::string_view kind, std::vector<WeightedPoint>& points,
                                   int dimension);

}  // namespace femtobarn::stats
