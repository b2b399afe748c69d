#include "stats/inference/point_variances.hpp"

#include <numeric>

namespace femtobarn::stats {

std::vector<double> estimate_point_variances(std::span<const double> summands,
                                             std::span<const std::size_t> bins,
                                             std::size_t bin_count, std::size_t replicate_count) {
  std::vector<double> variances(bin_count);
  if (replicate_count < 2) return variances;
  for (std::size_t k = 0; k < summands.size(); ++k) variances[bins[k]] += summands[k] * summands[k];
  const double independent_total = std::reduce(variances.begin(), variances.end());
  if (replicate_count == summands.size() || !(independent_total > 0)) return variances;

  // Quasi-random points vary less than independent ones. The spread of a few replicates gives that
  // factor precisely only when it is pooled over the bins.
  const std::size_t run_length = summands.size() / replicate_count;
  std::vector<double> sums(bin_count * replicate_count);
  for (std::size_t k = 0; k < summands.size(); ++k)
    sums[bins[k] * replicate_count + k / run_length] += summands[k];
  const auto count = static_cast<double>(replicate_count);
  double total = 0;
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    const std::span<const double> runs =
        std::span(sums).subspan(bin * replicate_count, replicate_count);
    const double mean = std::reduce(runs.begin(), runs.end()) / count;
    for (const double run : runs) total += count / (count - 1) * (run - mean) * (run - mean);
  }
  for (double& variance : variances) variance *= total / independent_total;
  return variances;
}

}  // namespace femtobarn::stats
