#pragma once

#include "stats/likelihood/bins.hpp"
#include "stats/likelihood/term.hpp"

namespace femtobarn::stats {

/// The totals of a histogram's contents.
struct ContentTotals {
  double in_range = 0;
  double in_range_variance = 0;
  double all = 0;
};

/// The data that binned and template terms have in common: samples in which each bin is a row.
class HistogramData : public TermData {
 public:
  /// One sample, and the model's prediction for it.
  struct ChannelBins {
    Rows rows{};
    Expr expected{};  ///< the mean content of a bin, as a function of `columns`
    bool is_extended = true;
    /// By row: the index of the slice of bins that is normalised to its own data. Empty if the
    /// model predicts the total.
    std::vector<std::size_t> slices{};
    std::size_t row_length = 0;  ///< the number of bins along the last axis of a slice
  };

  /// Sets `event_counts` once `channels` is complete. Throws if the totals, or the `options`, are
  /// unusable for a histogram.
  void set_totals(const ContentTotals& totals, const LikelihoodOptions& options);

  [[nodiscard]] std::vector<double> estimate_row_counts() const override;
  std::vector<Sample> load_samples(std::span<const int> gpus) override;

  std::optional<Histogram> histogram;  ///< as the caller has supplied it
  std::vector<Expr> columns;
  std::vector<ChannelBins> channels;

 private:
  std::vector<Array<double>> gpu_columns_;
};

}  // namespace femtobarn::stats
