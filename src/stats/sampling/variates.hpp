#pragma once

// The random numbers of binned and auxiliary data. Each datum is a monotonic function of one normal
// deviate, which depends only on the seed, the toy and the datum's index. Toys at neighbouring true
// values are therefore nearly equal, which makes a p-value a smooth function of those values.

#include <cstdint>
#include <numbers>

#include "core/random.hpp"

namespace femtobarn::stats {

/// The normal deviate of datum `index` of term number `term` in a toy.
FEMTOBARN_HOST_DEVICE double draw_deviate(std::uint64_t seed, std::uint64_t toy, std::uint32_t term,
                                          std::uint32_t index) {
  // Events use the key `seed`, and `toys` of a shape uses counters below 2^33 of this key.
  return Random(~seed, toy, (std::uint64_t{term} + 2) << 32 | index).normal();
}

/// The quantile of a Poisson distribution at the probability Phi(deviate).
FEMTOBARN_HOST_DEVICE double invert_poisson(double mean, double deviate) {
  constexpr double max_summed_mean = 500;
  if (mean > max_summed_mean) {
    // The expansion of Giles, ACM Trans. Math. Softw. 42 (2016) 7, is within 1e-5 of a count here.
    const double sigma = math::sqrt(mean);
    const double square = deviate * deviate;
    return math::floor(mean + sigma * deviate + (2 + square) / 6 -
                       deviate * (2 + square) / (72 * sigma) +
                       (square * (7 + 3 * square) - 16) / (810 * mean));
  }
  const double probability = 0.5 * math::erfc(-deviate / std::numbers::sqrt2);
  double count = 0;
  double term = math::exp(-mean);
  for (double cumulative = term; cumulative < probability && term > 1e-17 * cumulative;) {
    count += 1;
    term *= mean / count;
    cumulative += term;
  }
  return mean > 0 ? count : 0;
}

/// The distribution of one datum.
struct DatumDistribution {
  /// The datum that belongs to a normal `deviate`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double invert(double deviate) const {
    return sigma > 0 ? mean + sigma * deviate : invert_poisson(mean, deviate);
  }

  double mean = 0;
  double sigma = 0;  ///< of a Gaussian datum; 0 for a Poisson count
};

}  // namespace femtobarn::stats
