#include "stats/likelihood/bin_variance.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::stats {
namespace {

using Indices = std::vector<std::size_t>;

/// The weight that all entries have, if every filled bin has the same ratio of squares to sum.
std::optional<double> find_common_weight(const WeightSums& contents, const Indices& filled) {
  const double weight = contents.squares[filled[0]] / contents.sums[filled[0]];
  const auto has_weight = [&](std::size_t bin) {
    return std::abs(weight * contents.sums[bin] / contents.squares[bin] - 1) < 1e-6;
  };
  if (weight > 0 && std::ranges::all_of(filled, has_weight)) return weight;
  return {};
}

/// A lower bound of a bin's sum of |weight| that needs no other bin.
double get_min_magnitude(const WeightSums& contents, std::size_t bin) {
  return std::max(std::abs(contents.sums[bin]), std::sqrt(contents.squares[bin]));
}

/// A conservative estimate of each bin's sum of
/// weight
/// . A small sum with a large sum of squares arises either from a few large weights or from many
/// that cancel. Only in the second case is the sum of squares smooth from bin to bin: its variance
/// is the sum of the weights' fourth powers.
std::vector<double> infer_magnitudes(const WeightSums& contents, const Indices& filled) {
  constexpr std::size_t radius = 3;
  constexpr double safety_factor = 4;
  constexpr double max_entries = 1e12;
  const std::vector<double>& squares = contents.squares;
  std::vector<double> magnitudes(squares.size());
  for (const std::size_t bin : filled) {
    double scatter = 0;  // in units of squares[bin]^2
    double level = 0;    // in units of squares[bin]
    double count = 0;
    for (std::size_t k = std::max(bin, radius + 1) - radius;
         k <= bin + radius && k + 1 < squares.size(); ++k) {
      const double curvature = (squares[k] - (squares[k - 1] + squares[k + 1]) / 2) / squares[bin];
      scatter += curvature * curvature / 1.5;
      level += squares[k] / squares[bin];
      ++count;
    }
    const double entries = count < radius ? 0 : std::min(level, count) / (safety_factor * scatter);
    magnitudes[bin] = std::max(get_min_magnitude(contents, bin),
                               std::sqrt(std::min(entries, max_entries) * squares[bin]));
  }
  return magnitudes;
}

/// Estimates the kurtosis factor from the detrended scatter of the typical weight between
/// neighbouring bins. The factor is 1 for equal weights, about 3 for exponential ones and about 10
/// for log-normal ones.
double estimate_kurtosis_factor(const WeightSums& contents, const Indices& filled) {
  constexpr double max_term = 50;
  const std::size_t row_length =
      contents.row_length < 3 ? contents.sums.size() : contents.row_length;
  double total = 0;
  double count = 0;
  for (std::size_t k = 0; k + 2 < filled.size(); ++k) {
    if (filled[k] / row_length != filled[k + 2] / row_length) continue;
    double curvature = 0;
    double variance = 0;
    for (std::size_t j = 0; j < 3; ++j) {
      const std::size_t bin = filled[k + j];
      const double magnitude =
          contents.magnitudes.empty() ? get_min_magnitude(contents, bin) : contents.magnitudes[bin];
      const double weight = contents.squares[bin] / magnitude;
      const double coefficient = j == 1 ? 1 : -0.5;
      curvature += coefficient * std::log(weight);
      variance += coefficient * coefficient * weight / magnitude;
    }
    total += std::min(curvature * curvature / variance, max_term);
    ++count;
  }
  return count == 0 ? 1 : 1 + 2 * total / count;
}

/// Pools the narrowest symmetric window around `bin` that has `min_entries` effective entries.
BinVariance pool_window(const WeightSums& contents, const Indices& filled, std::size_t bin,
                        double min_entries) {
  constexpr std::ptrdiff_t max_filled_bins = 1000;
  const std::size_t bin_count = contents.sums.size();
  auto end = std::ranges::lower_bound(filled, bin);
  auto begin = end;
  std::size_t radius = 0;
  double sum = 0;
  double squares = 0;
  double magnitude = 0;
  while (begin != filled.begin() || end != filled.end()) {
    const std::size_t left = begin == filled.begin() ? bin_count : bin - begin[-1];
    const std::size_t right = end == filled.end() ? bin_count : *end - bin;
    const bool is_full = squares > 0 && magnitude / squares * magnitude >= min_entries;
    if (std::min(left, right) > radius && (is_full || end - begin >= max_filled_bins)) break;
    radius = std::min(left, right);
    const std::size_t next = left < right ? *--begin : *end++;
    sum += contents.sums[next];
    squares += contents.squares[next];
    magnitude += contents.magnitudes[next];
  }
  const std::size_t width = std::min(bin + radius + 1, bin_count) - (bin - std::min(bin, radius));
  // The weight and the purity are exact if all weights have the same magnitude.
  const double weight = squares / magnitude;
  const double purity = std::clamp(sum / magnitude, 0.0, 1.0);
  return {weight * purity, squares * (1 - purity * purity) / static_cast<double>(width), weight};
}

/// Sums over consecutive bins.
struct BlockSums {
  double squares = 0;
  double mean = 0;
  double bin_count = 0;
  double variance = 0;
  double magnitude = 0;

  void add(const BlockSums& other) {
    squares += other.squares;
    mean += other.mean;
    bin_count += other.bin_count;
    variance += other.variance;
    magnitude += other.magnitude;
  }
  /// The quantity to which the variance is proportional, if each bin adds `baseline` to its mean.
  [[nodiscard]] double get_exposure(double baseline) const { return mean + baseline * bin_count; }
  [[nodiscard]] double count_entries() const { return magnitude / variance * magnitude; }
};

/// Merges consecutive bins into blocks of at least 10 effective entries.
std::vector<BlockSums> merge_into_blocks(const std::vector<BinVariance>& bins,
                                         std::span<const double> squares,
                                         std::span<const double> means) {
  constexpr double min_entries = 10;
  std::vector<BlockSums> blocks;
  BlockSums block;
  for (std::size_t bin = 0; bin < bins.size(); ++bin) {
    const double variance = bins[bin].get_variance(means[bin]);
    block.add({squares[bin], std::max(means[bin], 0.0), 1, variance, variance / bins[bin].weight});
    if (block.count_entries() >= min_entries) blocks.push_back(std::exchange(block, {}));
  }
  if (!blocks.empty()) blocks.back().add(block);
  return blocks;
}

/// The sum of the blocks within `radius` of the one at `index`, without that one.
BlockSums sum_neighbours(const std::vector<BlockSums>& blocks, std::size_t index,
                         std::size_t radius) {
  BlockSums sums;
  const std::size_t end = std::min(index + radius + 1, blocks.size());
  for (std::size_t k = index - std::min(index, radius); k < end; ++k) {
    if (k != index) sums.add(blocks[k]);
  }
  return sums;
}

struct SmoothingWindow {
  std::size_t radius = 0;  ///< in blocks
  double baseline = 0;     ///< see BlockSums::get_exposure
};

/// Whether the mean of `losses` exceeds that of `min_losses` by at most 3 standard errors.
bool is_loss_compatible(const std::vector<double>& losses, const std::vector<double>& min_losses) {
  double sum = 0;
  double squares = 0;
  for (std::size_t k = 0; k < losses.size(); ++k) {
    const double excess = losses[k] - min_losses[k];
    sum += excess;
    squares += excess * excess;
  }
  const double variance = std::max(squares - sum * sum / static_cast<double>(losses.size()), 0.0);
  return sum <= 3 * std::sqrt(variance);
}

/// The widest window that predicts each block's sum of squares from its neighbours about as well
/// as the best one does, by the deviance of a gamma distribution.
SmoothingWindow cross_validate_window(const std::vector<BlockSums>& blocks) {
  constexpr std::size_t max_radius = 64;
  constexpr std::size_t max_tested_blocks = 2000;
  constexpr std::array relative_baselines{0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0};
  BlockSums total;
  for (const BlockSums& block : blocks) total.add(block);
  const double average_mean = total.mean / total.bin_count;
  const std::size_t stride = 1 + blocks.size() / max_tested_blocks;
  SmoothingWindow selected;
  std::vector<double> best_losses;
  double best_loss = std::numeric_limits<double>::infinity();
  for (std::size_t radius = 1; radius <= max_radius && radius < 2 * blocks.size(); radius *= 2) {
    std::array<std::vector<double>, relative_baselines.size()> losses;
    std::array<double, relative_baselines.size()> loss_sums{};
    for (std::size_t index = 0; index < blocks.size(); index += stride) {
      const BlockSums neighbours = sum_neighbours(blocks, index, radius);
      for (std::size_t k = 0; k < losses.size(); ++k) {
        const double baseline = relative_baselines[k] * average_mean;
        const double predicted = neighbours.squares / neighbours.get_exposure(baseline) *
                                 blocks[index].get_exposure(baseline);
        const double loss = blocks[index].squares / predicted + std::log(predicted);
        loss_sums[k] += losses[k].emplace_back(std::isfinite(loss) ? loss : 1e100);
      }
    }
    const auto k =
        static_cast<std::size_t>(std::ranges::min_element(loss_sums) - loss_sums.begin());
    if (loss_sums[k] >= 1e100) continue;
    if (loss_sums[k] < best_loss) {
      best_loss = loss_sums[k];
      best_losses = losses[k];
    }
    if (is_loss_compatible(losses[k], best_losses))
      selected = {radius, relative_baselines[k] * average_mean};
  }
  return selected;
}

}  // namespace

BinVariances estimate_bin_variances(WeightSums contents, double default_weight) {
  const std::size_t bin_count = contents.sums.size();
  Indices filled;
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    if (contents.squares[bin] > 0) filled.push_back(bin);
  }
  if (const auto weight = filled.empty() ? default_weight : find_common_weight(contents, filled))
    return {std::vector(bin_count, BinVariance{*weight, 0, *weight})};

  BinVariances result{{}, estimate_kurtosis_factor(contents, filled)};
  if (contents.magnitudes.empty()) contents.magnitudes = infer_magnitudes(contents, filled);
  // Weights that follow from the position need no pooling, which would only blur their trend.
  const double purity = std::reduce(contents.sums.begin(), contents.sums.end()) /
                        std::reduce(contents.magnitudes.begin(), contents.magnitudes.end());
  const double min_entries =
      20 * (std::min(result.kurtosis_factor - 1, 20.0) + std::clamp(5 * (1 - purity), 0.0, 1.0));
  result.bins.reserve(bin_count);
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    if (bin % 4096 == 0) InterruptScope::poll();
    result.bins.push_back(pool_window(contents, filled, bin, min_entries));
  }
  return result;
}

void smooth_bin_variances(BinVariances& variances, std::span<const double> squares,
                          std::span<const double> means) {
  constexpr std::size_t min_blocks = 4;
  constexpr double max_sigmas = 6;
  if (variances.kurtosis_factor == 1) return;
  const std::vector<BlockSums> blocks = merge_into_blocks(variances.bins, squares, means);
  if (blocks.size() < min_blocks) return;
  const auto [radius, baseline] = cross_validate_window(blocks);
  if (radius <= 1) return;  // the weights' trend exceeds their noise
  auto bin = variances.bins.begin();
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (index % 4096 == 0) InterruptScope::poll();
    const BlockSums& block = blocks[index];
    BlockSums window = sum_neighbours(blocks, index, radius);
    window.add(block);
    const double slope = window.squares / window.get_exposure(baseline);
    const double predicted = slope * block.get_exposure(baseline);
    const double weight = std::max(window.variance / window.magnitude, slope);
    // A block that differs from the window by more than its noise keeps its own estimate.
    const double noise = weight * std::sqrt(variances.kurtosis_factor * predicted);
    const auto bin_count = static_cast<std::ptrdiff_t>(block.bin_count);
    if (std::abs(block.squares - predicted) < max_sigmas * noise)
      std::fill_n(bin, bin_count, BinVariance{slope, slope * baseline, weight});
    bin += bin_count;
  }
}

bool are_measurement_variances(const WeightSums& contents, std::span<const double> means,
                               double kurtosis_factor) {
  constexpr double min_kurtosis_factor = 5;
  constexpr double max_sigmas = 2;
  const std::vector<double>& variances = contents.squares;
  if (kurtosis_factor < min_kurtosis_factor || !(std::ranges::min(variances) > 0)) return false;
  double covariance = 0;
  double scatter = 0;
  for (std::size_t bin = 1; bin + 1 < variances.size(); ++bin) {
    const double excess = std::log(variances[bin]) -
                          (std::log(variances[bin - 1]) + std::log(variances[bin + 1])) / 2;
    covariance += excess * (contents.sums[bin] - means[bin]) / std::sqrt(variances[bin]);
    scatter += excess * excess;
  }
  return covariance < max_sigmas * std::sqrt(scatter);
}

PoissonScaling make_poisson_scaling(const BinVariance& variance, double content) {
  // A slope of 0 is the Gaussian limit, which is approximated by a Poisson count of about 1e6.
  double min_scale = 1e-3 * std::sqrt(variance.offset);
  if (content > 0) min_scale = std::min(min_scale, variance.offset / content);
  const double scale = std::max(variance.slope, min_scale);
  const double shift =
      (variance.offset - (scale - variance.slope) * std::max(content, 0.0)) / scale;
  return {scale, std::max({shift, -content, 0.0})};
}

DifferenceVariance get_difference_variance(const BinVariance& data, double observed,
                                           const BinVariance& simulation, double predicted) {
  // The two estimates of the mean, weighted by the inverse of their variances near it.
  const double reference = std::max({observed, predicted, 1e-9 * data.weight});
  const double data_variance = data.get_variance(reference);
  const double simulation_variance = simulation.get_variance(reference);
  const double mean =
      std::lerp(observed, predicted, data_variance / (data_variance + simulation_variance));
  return {data.get_variance(mean) + simulation.get_variance(mean),
          std::min(data.count_entries(mean), simulation.count_entries(mean)), mean};
}

}  // namespace femtobarn::stats
