#pragma once

// Converts a Chebyshev series, which is well conditioned on any range, to the powers of x.

#include <span>
#include <vector>

#include "femtobarn/stats/data.hpp"

namespace femtobarn::stats::initial_values {

/// Returns c0 to cN of the polynomial 1 + series[0] T1 + ... on `range`, scaled to |c0| = 1.
std::vector<double> convert_to_powers(std::span<const double> series, Interval range);

/// Returns `covariance`, a square matrix row by row, with the rows and columns `indices` converted
/// from the elements of `series` to the coefficients c1 to cN of convert_to_powers.
std::vector<double> convert_covariance_to_powers(std::span<const double> series, Interval range,
                                                 std::vector<double> covariance,
                                                 std::span<const std::size_t> indices);

}  // namespace femtobarn::stats::initial_values
