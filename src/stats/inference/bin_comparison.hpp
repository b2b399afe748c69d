#pragma once

// The binned data of a fit, compared with the prediction of its model.

#include <functional>

#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {

struct BinPrediction {
  std::vector<double> means;
  /// For a template fit, whose variances depend on the yields: a number by bin to which the
  /// variance is proportional. Otherwise empty.
  std::vector<double> variance_scales{};
};

/// The bins of one channel.
struct BinComparison {
  std::vector<double> observed{};
  std::vector<double> variances{};     ///< of observed - mean, under the fitted model
  std::vector<double> entry_counts{};  ///< the effective entries that the fitted model expects
  /// The sums of squared weights, which estimate `variances` without bias but with noise. Empty
  /// if the variances are exact.
  std::vector<double> squares{};
  double kurtosis_factor = 1;  ///< see BinVariances

  /// The end index of each run of bins whose total the model does not predict. Empty for an
  /// extended model.
  std::vector<std::size_t> slice_ends{};
  std::function<BinPrediction(const Values&)> predict{};

  /// Set if twice the NLL is asymptotically a chi-square: the excess of its mean for a bin with one
  /// entry. The excess falls as 1 / entries.
  std::optional<double> nll_bias{};
};

/// One comparison for each channel of each term, at the parameter `values`. Unbinned events are
/// put into `bins` along each observable, or into a default number if `bins` is 0. No term may be
/// distributed, and `state` must be locked and outlive the result.
std::vector<BinComparison> compare_with_model(LikelihoodState& state, const Values& values,
                                              int bins);

}  // namespace femtobarn::stats
