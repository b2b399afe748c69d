#pragma once

// The likelihood term of a model and a histogram.

#include "stats/likelihood/condition_axis.hpp"
#include "stats/likelihood/histogram_data.hpp"

namespace femtobarn::stats {

/// The bins of a binned term, with a sample for each channel of the model.
class BinnedData final : public HistogramData {
 public:
  static constexpr std::size_t count_column = 0;
  static constexpr std::size_t variance_column = 1;
  /// The number of events in the bin's slice, or their fraction in an extended channel.
  static constexpr std::size_t slice_factor_column = 2;

  [[nodiscard]] std::vector<ChannelData> copy_channel_data() const override;

  /// Data for the same formula with other `contents`, which must have the same axes.
  [[nodiscard]] std::shared_ptr<BinnedData> replace_contents(Histogram contents) const;

  /// Whether a chi-square divides by the histogram's variance in this row of a channel.
  [[nodiscard]] bool has_given_variance(std::size_t channel, std::size_t row) const {
    return first_scaling_column ? channels[channel].rows[*first_scaling_column][row] == 0
                                : uses_given_variances;
  }

  ChannelLayout layout;
  CategoryNameLists category_names;                   ///< of the model
  std::vector<std::vector<std::size_t>> bin_indices;  ///< in `histogram`, by channel and row
  /// Of PoissonScaling's scale and shift, if a chi-square has sparse bins.
  std::optional<std::size_t> first_scaling_column;
  std::vector<ConditionAverage> averages;
  Statistic statistic = Statistic::poisson;
  bool uses_given_variances =
      false;  ///< a chi-square in which every bin has the histogram's variance

 private:
  /// The bins of a channel, each split into a row for every point of the `averages`.
  [[nodiscard]] Rows split_bins(std::size_t channel) const;
};

LikelihoodTerm make_binned_term(const Shape& model, const Histogram& histogram,
                                const LikelihoodOptions& options);

}  // namespace femtobarn::stats
