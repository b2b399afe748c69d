#pragma once

// The variance of a bin's sum of weights under a hypothesis for its mean.
//
// The bin's own sum of squared weights is a poor estimate: it is 0 in an empty bin, noisy in a
// sparse one, and low whenever the sum is low. The variance is therefore modelled as slope * mean +
// offset. For positive weights the slope is their typical magnitude and the offset is 0; weights
// that cancel, as in a subtracted histogram, add the offset. Sparse bins take both from their
// neighbours.

#include <cstddef>
#include <span>
#include <vector>

namespace femtobarn::stats {

/// The variance model of one bin. The defaults describe an unweighted count.
struct BinVariance {
  double slope = 1;
  double offset = 0;
  double weight = 1;  ///< the typical magnitude of one entry

  [[nodiscard]] double get_variance(double mean) const {
    return slope * (mean > 0 ? mean : 0) + offset;
  }
  /// The effective number of entries, of either sign, that a bin with this `mean` has.
  [[nodiscard]] double count_entries(double mean) const {
    return get_variance(mean) / weight / weight;
  }
};

/// Sums over the entries of each bin, for bins in row-major order.
struct WeightSums {
  std::vector<double> sums;
  std::vector<double> squares;
  std::vector<double> magnitudes{};  ///< of |weight|; empty for a histogram, which lacks them
  std::size_t row_length = 0;        ///< the number of bins along the last axis; 0 for one axis
};

struct BinVariances {
  std::vector<BinVariance> bins;
  /// How many times more entries a sum of these weights needs than a count, to be as near normal.
  double kurtosis_factor = 1;
};

/// Estimates the variance model of each bin. `default_weight` is used if all bins are empty.
BinVariances estimate_bin_variances(WeightSums contents, double default_weight = 1);

/// Replaces `variances` by those of a wider window, where the sums of squared weights `squares` are
/// noisy: a narrow window may miss rare large weights. The variance is taken as locally
/// proportional to `means` plus a constant. That constant and the window's width are chosen by
/// leave-one-out cross-validation. Equal weights are left unchanged.
void smooth_bin_variances(BinVariances& variances, std::span<const double> squares,
                          std::span<const double> means);

/// Whether `contents.squares` are the variances of measurements, as opposed to sums of squared
/// weights. Both may vary erratically from bin to bin, which `kurtosis_factor` shows, but a sum of
/// squares then rises and falls with the residual from `means`.
bool are_measurement_variances(const WeightSums& contents, std::span<const double> means,
                               double kurtosis_factor);

/// (content + shift) / scale has the mean and the variance of a Poisson count.
struct PoissonScaling {
  double scale = 1;
  double shift = 0;
};

/// The scaling of a bin that holds `content`, for which content + shift is not negative.
PoissonScaling make_poisson_scaling(const BinVariance& variance, double content);

/// The variance of the difference between a bin of data and a simulated prediction of it, if both
/// have the same mean, and the effective entries of the sparser of the two.
struct DifferenceVariance {
  double variance;
  double entry_count;
  double mean;  ///< the estimate of the common mean
};
DifferenceVariance get_difference_variance(const BinVariance& data, double observed,
                                           const BinVariance& simulation, double predicted);

}  // namespace femtobarn::stats
