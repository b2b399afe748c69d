#include "stats/likelihood/event_compression.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/threads.hpp"

namespace femtobarn::stats {
namespace {

/// The weighted sums of the powers 0 to 3 of the events' distances from an origin, in bins.
using PowerSums = std::array<double, 4>;

/// Events are summed in equal bins, which are then merged into cells of unequal widths.
constexpr std::size_t bins_per_cell = 4;

std::size_t count_cells(std::size_t event_count) {
  const auto count = static_cast<std::size_t>(2 * std::sqrt(static_cast<double>(event_count)));
  return std::clamp<std::size_t>(count, 64, 2048);
}

/// Equal bins from the lowest to the highest event.
struct EventBins {
  double lower;
  double upper;
  std::size_t count;

  /// The factor keeps the highest event inside the last bin.
  [[nodiscard]] double get_width() const {
    return (upper - lower) / static_cast<double>(count) * (1 + 1e-12);
  }
};

EventBins find_event_range(std::span<const double> events) {
  constexpr std::size_t chain_count = 8;  // independent comparisons hide their latency
  std::array<double, chain_count> lowest;
  std::array<double, chain_count> highest;
  lowest.fill(events.back());
  highest.fill(events.back());
  const auto add_event = [&](std::size_t chain, double x) {
    lowest[chain] = x < lowest[chain] ? x : lowest[chain];
    highest[chain] = x > highest[chain] ? x : highest[chain];
  };
  std::size_t row = 0;
  for (; row + chain_count <= events.size(); row += chain_count) {
#pragma omp simd
    for (std::size_t k = 0; k < chain_count; ++k) add_event(k, events[row + k]);
  }
  for (; row < events.size(); ++row) add_event(0, events[row]);
  return {std::ranges::min(lowest), std::ranges::max(highest), 0};
}

/// Adds each event to the sums of its bin, whose origin is the bin's lower edge. The bins of the
/// negative weights follow those of the positive ones.
template <bool is_weighted>
void add_power_sums(std::span<const double> events, const double* weights, const EventBins& bins,
                    PowerSums* sums) {
  const double lower = bins.lower;
  const double inverse_width = 1 / bins.get_width();
  for (std::size_t row = 0; row < events.size(); ++row) {
    const double position = (events[row] - lower) * inverse_width;
    const auto bin = static_cast<int>(position);
    const double u = position - bin;
    const double weight = is_weighted ? weights[row] : 1;
    PowerSums& target = sums[bin + (weight < 0 ? bins.count : 0)];
    const PowerSums powers{weight, weight * u, weight * (u * u), weight * u * (u * u)};
    for (std::size_t k = 0; k < powers.size(); ++k) target[k] += powers[k];
  }
}

/// Appends the Gauss rule of the events of `cell`, whose origin is the lower edge of `first_bin`.
void append_gauss_rule(const PowerSums& cell, std::size_t first_bin, const EventBins& bins,
                       CompressedEvents& result) {
  const auto append_point = [&](double u, double weight) {
    const double x = bins.lower + (static_cast<double>(first_bin) + u) * bins.get_width();
    result.points.push_back(std::clamp(x, bins.lower, bins.upper));
    result.weights.push_back(weight);
  };
  const double inverse_weight = 1 / cell[0];
  const double mean = cell[1] * inverse_weight;
  const double variance = cell[2] * inverse_weight - mean * mean;
  if (!(variance > 1e-8 * (1 + mean * mean))) return append_point(mean, cell[0]);
  const double third_moment = cell[3] * inverse_weight - mean * (3 * variance + mean * mean);
  const double shift = third_moment / (2 * variance);
  const double half_distance = std::sqrt(variance + shift * shift);
  const double lower_weight = cell[0] * (0.5 + 0.5 * shift / half_distance);
  append_point(mean + shift - half_distance, lower_weight);
  append_point(mean + shift + half_distance, cell[0] - lower_weight);
}

/// Merges the bins `sums` into cells whose widths are inversely proportional to the square root of
/// the density of events, and appends their rules.
void append_cells(std::span<const PowerSums> sums, const EventBins& bins,
                  CompressedEvents& result) {
  std::vector<double> measures(sums.size());
  double total_measure = 0;
  for (std::size_t bin = 0; bin < sums.size(); ++bin)
    total_measure += measures[bin] = std::sqrt(std::abs(sums[bin][0]));
  const double cell_measure = total_measure * bins_per_cell / static_cast<double>(sums.size());
  const auto max_cell_bins = static_cast<std::size_t>(4 * bins_per_cell);
  for (std::size_t first = 0, end = 0; first < sums.size(); first = end) {
    PowerSums cell{};
    double measure = 0;
    do {
      const auto [s0, s1, s2, s3] = sums[end];
      const auto d = static_cast<double>(end - first);
      cell[0] += s0;
      cell[1] += s1 + d * s0;
      cell[2] += s2 + d * (2 * s1 + d * s0);
      cell[3] += s3 + d * (3 * s2 + d * (3 * s1 + d * s0));
      measure += measures[end++];
    } while (end < std::min(sums.size(), first + max_cell_bins) &&
             measure + 0.5 * measures[end] < cell_measure);
    if (cell[0] != 0) append_gauss_rule(cell, first, bins, result);
  }
}

}  // namespace

std::size_t estimate_compressed_size(std::size_t event_count) {
  return std::min(event_count, 2 * count_cells(event_count));
}

CompressedEvents compress_events(std::span<const double> events, const double* weights) {
  constexpr std::size_t min_chunk_size = 1 << 16;
  constexpr std::size_t max_chunk_count = 32;
  const auto copy_events = [&] {
    return CompressedEvents{{events.begin(), events.end()},
                            weights == nullptr ? std::vector(events.size(), 1.0)
                                               : std::vector(weights, weights + events.size())};
  };
  if (estimate_compressed_size(events.size()) == events.size()) return copy_events();
  const std::size_t chunk_size =
      std::max(min_chunk_size, count_chunks(events.size(), max_chunk_count));
  const std::size_t chunk_count = count_chunks(events.size(), chunk_size);
  const auto get_chunk = [&](std::size_t k) {
    return events.subspan(k * chunk_size, std::min(chunk_size, events.size() - k * chunk_size));
  };
  std::vector<EventBins> ranges(chunk_count);
  parallel_for(chunk_count,
               [&](std::size_t k, int) { ranges[k] = find_event_range(get_chunk(k)); });
  const EventBins bins{std::ranges::min(ranges, {}, &EventBins::lower).lower,
                       std::ranges::max(ranges, {}, &EventBins::upper).upper,
                       bins_per_cell * count_cells(events.size())};
  if (!std::isnormal(bins.get_width())) return copy_events();

  const std::size_t sign_count = weights == nullptr ? 1 : 2;
  std::vector<std::vector<PowerSums>> sums(chunk_count);
  parallel_for(chunk_count, [&](std::size_t k, int) {
    sums[k].resize(sign_count * bins.count);
    if (weights == nullptr) {
      add_power_sums<false>(get_chunk(k), nullptr, bins, sums[k].data());
    } else {
      add_power_sums<true>(get_chunk(k), weights + k * chunk_size, bins, sums[k].data());
    }
  });
  for (const std::vector<PowerSums>& chunk_sums : std::span(sums).subspan(1)) {
    for (std::size_t bin = 0; bin < chunk_sums.size(); ++bin) {
      for (std::size_t k = 0; k < PowerSums().size(); ++k) sums[0][bin][k] += chunk_sums[bin][k];
    }
  }
  CompressedEvents result;
  result.points.reserve(bins.count);
  result.weights.reserve(bins.count);
  for (std::size_t sign = 0; sign < sign_count; ++sign)
    append_cells(std::span(sums[0]).subspan(sign * bins.count, bins.count), bins, result);
  return result;
}

}  // namespace femtobarn::stats
