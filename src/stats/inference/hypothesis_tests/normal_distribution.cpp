#include "stats/inference/hypothesis_tests/normal_distribution.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace femtobarn::stats {
namespace {

constexpr double max_erfc_sigmas = 30;  // erfc underflows at about 38 standard deviations

double compute_log_normal_density(double x) {
  return -0.5 * (x * x + std::log(2 * std::numbers::pi));
}

/// The asymptotic series of compute_log_mills_ratio, for x >= max_erfc_sigmas.
double expand_log_mills_ratio(double x) {
  const double u = 1 / (x * x);
  return std::log1p(-u * (1 - 3 * u * (1 - 5 * u * (1 - 7 * u * (1 - 9 * u))))) - std::log(x);
}

}  // namespace

double compute_normal_cdf(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }

double compute_log_normal_cdf(double x) {
  if (x > 0) return std::log1p(-compute_normal_cdf(-x));
  return x > -max_erfc_sigmas ? std::log(compute_normal_cdf(x))
                              : compute_log_normal_density(x) + expand_log_mills_ratio(-x);
}

double compute_log_mills_ratio(double x) {
  return x < max_erfc_sigmas ? compute_log_normal_cdf(-x) - compute_log_normal_density(x)
                             : expand_log_mills_ratio(x);
}

// ln Phi is concave, so Newton's method converges monotonically from a start below the root.
double invert_log_normal_cdf(double log_probability) {
  if (log_probability >= 0) return std::numeric_limits<double>::infinity();
  double x = -std::sqrt(-2 * log_probability);
  for (int iteration = 0; iteration < 100 && std::isfinite(x); ++iteration) {
    const double step =
        (log_probability - compute_log_normal_cdf(x)) * std::exp(compute_log_mills_ratio(-x));
    x += step;
    if (step < 1e-14 * (1 + std::abs(x))) break;
  }
  return x;
}

double convert_to_two_sided_sigmas(double log_probability) {
  return log_probability >= 0 ? 0 : -invert_log_normal_cdf(log_probability - std::numbers::ln2);
}

}  // namespace femtobarn::stats
