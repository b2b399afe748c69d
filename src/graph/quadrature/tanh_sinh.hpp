#pragma once

// The tanh-sinh rule, which shares no nodes, panels or error estimate with the Gauss rule. Its
// nodes cluster at the ends of each interval, so it resolves a singularity at a cut.

#include <span>

#include "graph/quadrature/breakpoint_search.hpp"

namespace femtobarn::graph {

struct IntegralEstimate {
  double value = 0;
  double magnitude = 0;  ///< the integral of the function's absolute value
  double error = 0;
};

/// Returns the integral from the first to the last of the ascending `cuts`. Intervals are bisected,
/// a limited number of times, until each has an error below `tolerance` times the magnitude.
IntegralEstimate integrate_tanh_sinh(const SampledFunction& function, std::span<const double> cuts,
                                     double tolerance);

}  // namespace femtobarn::graph
