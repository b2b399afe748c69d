#pragma once

// The likelihood term of a sum of simulated histograms.

#include "stats/likelihood/histogram_data.hpp"

namespace femtobarn::stats {

/// The bins of a template term, as one sample. Weighted data count as the shifted and scaled
/// Poisson counts that have their variance, so all columns are in units of `scales`.
class TemplateData final : public HistogramData {
 public:
  static constexpr std::size_t count_column = 0;
  static constexpr std::size_t shift_column = 1;  ///< see PoissonScaling
  /// The column of the fraction of template k that lies in each bin.
  static constexpr std::size_t get_fraction_column(std::size_t k) { return 2 + 2 * k; }
  /// The column of the variance of that fraction.
  static constexpr std::size_t get_variance_column(std::size_t k) { return 3 + 2 * k; }

  [[nodiscard]] const ChannelBins& get_bins() const { return channels.front(); }
  [[nodiscard]] std::vector<ChannelData> copy_channel_data() const override;

  std::vector<Template> templates;
  Expr expected_variance;  ///< the variance of ChannelBins::expected
  // The histogram's contents, their variances and their Poisson scales, by bin.
  std::vector<double> counts;
  std::vector<double> variances;
  std::vector<double> scales;
};

LikelihoodTerm make_template_term(const std::vector<Template>& templates,
                                  const Histogram& histogram, const LikelihoodOptions& options);

}  // namespace femtobarn::stats
