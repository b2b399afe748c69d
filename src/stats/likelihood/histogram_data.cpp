#include "stats/likelihood/histogram_data.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"

namespace femtobarn::stats {

void HistogramData::set_totals(const ContentTotals& totals, const LikelihoodOptions& options) {
  if (options.weights)
    throw_error("a histogram takes no weights; pass the sums of squared weights as its variances");
  if (options.is_partition)
    throw_error("is_partition is set, but only an unbinned likelihood can be a partition");
  validate_weight_sum(totals.in_range, totals.in_range_variance, "the histogram's bins in range");
  if (totals.in_range == 0 && std::ranges::none_of(channels, &ChannelBins::is_extended))
    throw_error("there are no events in range: the histogram's bins there are empty");
  event_counts.sample_size = totals.in_range;
  event_counts.in_range = static_cast<std::size_t>(std::llround(totals.in_range));
  event_counts.excluded =
      static_cast<std::size_t>(std::llround(std::max(totals.all - totals.in_range, 0.0)));
}

std::vector<double> HistogramData::estimate_row_counts() const {
  std::vector<double> row_counts;
  row_counts.reserve(channels.size());
  for (const ChannelBins& channel : channels)
    row_counts.push_back(static_cast<double>(channel.rows[0].size()));
  return row_counts;
}

std::vector<Sample> HistogramData::load_samples(std::span<const int> gpus) {
  std::vector<Sample> samples;
  for (std::size_t k = 0; k < channels.size(); ++k) {
    const Rows& rows = channels[k].rows;
    Sample& sample = samples.emplace_back(Sample{.count = rows[0].size(), .gpu = gpus[k]});
    for (std::size_t c = 0; c < rows.size(); ++c) {
      sample.columns[c] = sample.gpu == host
                              ? rows[c].data()
                              : gpu_columns_.emplace_back(rows[c], sample.gpu).data();
    }
  }
  return samples;
}

}  // namespace femtobarn::stats
