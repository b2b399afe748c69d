#pragma once

#include <span>
#include <vector>

namespace femtobarn::stats {

/// Returns the Monte Carlo variance of the sum of `summands` in each of `bin_count` bins. `bins`
/// has the bin of each summand, and `replicate_count` is that of IntegrationPoints.
std::vector<double> estimate_point_variances(std::span<const double> summands,
                                             std::span<const std::size_t> bins,
                                             std::size_t bin_count, std::size_t replicate_count);

}  // namespace femtobarn::stats
