#pragma once

// Adaptive interpolation on the host.

#include <functional>
#include <span>

#include "graph/expression/piecewise_polynomial.hpp"
#include "graph/quadrature/adaptive_interpolation.hpp"

namespace femtobarn::graph {

/// Writes outputs[channel][k], the function's values at nodes[k].
using NodeSampler =
    std::function<void(std::span<const double> nodes, std::span<double* const> outputs)>;

/// Interpolates at Chebyshev nodes, bisecting the panels between `points` until channel 0 meets the
/// tolerance. If that takes more than max_table_panels, the result is NaN.
PiecewisePolynomial interpolate(const NodeSampler& sampler, int channel_count,
                                std::span<const double> points,
                                const InterpolationAccuracy& accuracy);

/// Interpolates a single `function` to an absolute `tolerance`. Several threads call it.
PiecewisePolynomial interpolate(const std::function<double(double)>& function,
                                std::span<const double> points, double tolerance);

}  // namespace femtobarn::graph
