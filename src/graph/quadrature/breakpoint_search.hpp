#pragma once

// The host's instantiation of BreakpointFinder.

#include <functional>
#include <span>
#include <vector>

#include "graph/quadrature/partition.hpp"

namespace femtobarn::graph {

/// Writes the function's value at each of `points` to `values`.
using SampledFunction = std::function<void(std::span<const double> points, double* values)>;

/// Returns the breakpoints of `function` on [lower, upper] that `kind` selects.
std::vector<BreakpointValue> search_breakpoints(SearchKind kind, const SampledFunction& function,
                                                double lower, double upper,
                                                std::span<const BreakpointValue> known_breakpoints);

}  // namespace femtobarn::graph
