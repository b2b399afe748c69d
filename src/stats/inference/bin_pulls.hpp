#pragma once

// The pulls and error bars of a histogram's bins.

#include <span>
#include <vector>

#include "femtobarn/stats/data.hpp"
#include "stats/likelihood/bin_variance.hpp"

namespace femtobarn::stats {

/// Returns the signed square root of each bin's deviance from `means`, which is close to normal
/// also at low counts. `mean_variances` are the variances of simulated means, and
/// `variance_deficits` are as in ChannelProjection. If `is_chi_square` is set, the bins may be
/// measurements, whose pulls use their own variances. All arrays have one entry for each bin.
std::vector<double> compute_bin_pulls(const WeightSums& contents, std::span<const double> means,
                                      std::span<const double> mean_variances,
                                      std::span<const double> variance_deficits,
                                      bool is_chi_square);

/// Returns the central 68.27% interval for the mean of a Poisson count (Garwood, Biometrika 28
/// (1936) 437).
Interval compute_garwood_interval(double count);

}  // namespace femtobarn::stats
