#include "stats/inference/initial_values/power_series.hpp"

#include <array>
#include <cmath>

namespace femtobarn::stats::initial_values {
namespace {

/// A Chebyshev series in the powers of x, before it is scaled.
struct PowerExpansion {
  PowerExpansion(std::span<const double> series, Interval range)
      : basis(series.size() + 1, std::vector<double>(series.size() + 1)), powers(basis.size()) {
    // T(n) = 2 u T(n - 1) - T(n - 2), with u = offset + scale x.
    const double scale = 2 / (range.upper - range.lower);
    const double offset = -(range.upper + range.lower) / (range.upper - range.lower);
    basis[0][0] = powers[0] = 1;
    for (std::size_t order = 1; order < basis.size(); ++order) {
      const std::vector<double>& previous = basis[order - 1];
      for (std::size_t k = 0; k <= order; ++k) {
        const double product = offset * previous[k] + (k > 0 ? scale * previous[k - 1] : 0);
        basis[order][k] = order == 1 ? product : 2 * product - basis[order - 2][k];
        powers[k] += series[order - 1] * basis[order][k];
      }
    }
    // A limit can make the polynomial exactly 0 at x = 0.
    if (powers[0] == 0) powers[0] = std::numeric_limits<double>::epsilon();
  }

  std::vector<std::vector<double>> basis;  ///< basis[n][k] is the coefficient of x^k in T(n)
  std::vector<double> powers;
};

}  // namespace

std::vector<double> convert_to_powers(std::span<const double> series, Interval range) {
  std::vector<double> powers = PowerExpansion(series, range).powers;
  const double scale = std::abs(powers[0]);
  for (double& power : powers) power /= scale;
  return powers;
}

std::vector<double> convert_covariance_to_powers(std::span<const double> series, Interval range,
                                                 std::vector<double> covariance,
                                                 std::span<const std::size_t> indices) {
  const auto [basis, powers] = PowerExpansion(series, range);
  const auto size = static_cast<std::size_t>(std::lround(std::sqrt(covariance.size())));
  // Multiplies by the Jacobian from the left, and then from the right.
  for (const auto& [stride, other_stride] : {std::array{size, 1UL}, std::array{1UL, size}}) {
    const std::vector<double> original = covariance;
    for (std::size_t other = 0; other < size; ++other) {
      for (std::size_t k = 1; k < powers.size(); ++k) {
        double sum = 0;
        for (std::size_t order = 1; order < powers.size(); ++order) {
          const double derivative = basis[order][k] - powers[k] / powers[0] * basis[order][0];
          sum += derivative * original[indices[order - 1] * stride + other * other_stride];
        }
        covariance[indices[k - 1] * stride + other * other_stride] = sum / std::abs(powers[0]);
      }
    }
  }
  return covariance;
}

}  // namespace femtobarn::stats::initial_values
