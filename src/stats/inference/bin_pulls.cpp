#include "stats/inference/bin_pulls.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>

#include "graph/backend/compiled_function.hpp"
#include "stats/likelihood/bins.hpp"

namespace femtobarn::stats {
namespace {

/// Returns the quantile of a gamma distribution at the probability that a standard normal variable
/// is below `sigmas`, which is 1 or -1.
double find_gamma_quantile(double shape, double sigmas) {
  // Wilson and Hilferty's approximation is accurate to 2e-5 standard deviations for a shape above
  // 1000. Below a shape of 1, the first term of the series gives a better start.
  double x = shape * std::pow(1 - 1 / (9 * shape) + sigmas / (3 * std::sqrt(shape)), 3);
  if (shape > 1000) return x;
  const double probability = 0.5 * std::erfc(-sigmas / std::numbers::sqrt2);
  int sign = 0;
  const double log_factorial = lgamma_r(shape + 1, &sign);
  if (shape < 1) x = std::exp((std::log(probability) + log_factorial) / shape);
  // Halley's method, with the distribution function from its power series.
  for (int iteration = 0; iteration < 20 && x > 1e-100; ++iteration) {
    double term = std::exp(shape * std::log(x) - x - log_factorial);
    const double density = term * shape / x;
    double sum = term;
    for (int k = 1; term > 1e-16 * sum; ++k) sum += term *= x / (shape + k);
    const double step = (sum - probability) / density;
    x -= step / (1 - 0.5 * step * ((shape - 1) / x - 1));
    if (std::abs(step) < 1e-4 * x / std::sqrt(shape + 1)) break;
  }
  return x;
}

/// Returns get_template_deviance for each row of the three `columns`.
std::vector<double> compute_template_deviances(const Rows& columns) {
  static std::once_flag is_compiled;
  static std::unique_ptr<const CompiledFunction> function;
  std::call_once(is_compiled, [] {
    const std::vector<Expr> inputs{make_bound_variable(), make_bound_variable(),
                                   make_bound_variable()};
    function = std::make_unique<const CompiledFunction>(
        CompiledFunction::Definition{
            .rows = {get_template_deviance(inputs[0], inputs[1], inputs[2])}, .columns = inputs},
        std::vector<Parameter>(), Values(), Device("cpu").instruction_set());
  });
  Sample rows{.count = columns[0].size()};
  for (std::size_t k = 0; k < columns.size(); ++k) rows.columns[k] = columns[k].data();
  std::vector<double> deviances(rows.count);
  function->make_evaluator({})->evaluate_rows(rows, std::array{deviances.data()});
  return deviances;
}

}  // namespace

std::vector<double> compute_bin_pulls(const WeightSums& contents, std::span<const double> means,
                                      std::span<const double> mean_variances,
                                      std::span<const double> variance_deficits,
                                      bool is_chi_square) {
  const std::size_t bin_count = means.size();

  const BinVariances variances = estimate_bin_variances(contents);
  if (is_chi_square && are_measurement_variances(contents, means, variances.kurtosis_factor)) {
    std::vector<double> pulls(bin_count);
    for (std::size_t bin = 0; bin < bin_count; ++bin)
      pulls[bin] = (contents.sums[bin] - means[bin]) / std::sqrt(contents.squares[bin]);
    return pulls;
  }
  Rows columns(3);  // the count, its mean and the mean's variance, scaled to Poisson counts
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    const double content = contents.sums[bin];
    BinVariance variance = variances.bins[bin];
    // A sparse bin's own weights may be much larger than its neighbours'.
    if (content != 0 && variance.count_entries(means[bin]) < 5) {
      const double magnitude = std::max(std::abs(content), std::sqrt(contents.squares[bin]));
      const double weight = contents.squares[bin] /
                            (contents.magnitudes.empty() ? magnitude : contents.magnitudes[bin]);
      const double factor = std::max(weight / variance.weight, 1.0);
      variance = {variance.slope * factor, variance.offset * factor, variance.weight * factor};
    }
    const auto [scale, shift] = make_poisson_scaling(variance, content);
    columns[0].push_back((content + shift) / scale);
    columns[1].push_back(std::max((means[bin] + shift) / scale, 1e-100));
    columns[2].push_back(mean_variances[bin] / scale / scale);
  }
  std::vector<double> pulls = compute_template_deviances(columns);
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    const BinVariance& variance = variances.bins[bin];
    const double deficit = variance.slope * variance_deficits[bin];
    const double factor =
        deficit > 0 ? std::max(1 - deficit / variance.get_variance(means[bin]), 0.05) : 1;
    pulls[bin] = std::copysign(std::sqrt(2 * std::max(pulls[bin], 0.0) / factor),
                               contents.sums[bin] - means[bin]);
  }
  return pulls;
}

Interval compute_garwood_interval(double count) {
  return {count > 0 ? find_gamma_quantile(count, -1) : 0, find_gamma_quantile(count + 1, 1)};
}

}  // namespace femtobarn::stats
