#include "stats/inference/hypothesis_tests/toy_crossing.hpp"

#include <cmath>
#include <numbers>

#include "stats/inference/hypothesis_tests/arguments.hpp"
#include "stats/inference/hypothesis_tests/normal_distribution.hpp"

namespace femtobarn::stats {

ToyThreshold::ToyThreshold(double level, double toy_count)
    : probability_(1 - level),
      toy_count_(toy_count),
      sigmas_(convert_to_two_sided_sigmas(std::log1p(-level))) {
  validate_level(level);
  const double min_toy_count = std::ceil(2 / probability_ - 1e-6);
  if (toy_count < min_toy_count) {
    throw_error("n_toys is ", toy_count, ", which cannot resolve the level ", level,
                "; give at least ", min_toy_count, ", and preferably 100 times as many");
  }
}

double ToyThreshold::compute_excess(const ToyPoint& point) const {
  // An empty tail counts as a fraction of a toy, which keeps the excess finite.
  return convert_to_two_sided_sigmas(std::log(std::fmax(point.tail.value, 0.3 / toy_count_))) -
         sigmas_;
}

double ToyThreshold::convert_error(double error) const {
  return error * std::sqrt(std::numbers::pi / 2) * std::exp(sigmas_ * sigmas_ / 2);
}

ToyCrossing ToyThreshold::refine_crossing(const std::function<ToyPoint(double)>& evaluate,
                                          ToyPoint accepted, ToyPoint rejected) const {
  constexpr int max_iterations = 30;
  constexpr int interpolation_count = 3;  // a bracket that survives them contains a jump
  constexpr double precision = 0.2;       // relative to the statistical error
  const double binomial_error = std::sqrt(probability_ * (1 - probability_) / toy_count_);
  const auto is_at_threshold = [&](const ToyPoint& point) {
    return point.tail.value > 0 &&
           std::abs(point.tail.value - probability_) < precision * point.tail.error;
  };
  for (int iteration = 0;; ++iteration) {
    const double accepted_excess = compute_excess(accepted);
    const double fraction = accepted_excess / (accepted_excess - compute_excess(rejected));
    const double width = rejected.poi - accepted.poi;
    const ToyPoint& nearest = fraction < 0.5 && accepted.spread > 0 ? accepted : rejected;
    const double error = nearest.spread * convert_error(nearest.tail.error);
    if (is_at_threshold(accepted) || is_at_threshold(rejected) || iteration == max_iterations ||
        std::abs(width) < precision * nearest.spread * convert_error(binomial_error))
      return {accepted.poi + fraction * width, error, nearest};
    const double step = iteration < interpolation_count ? std::clamp(fraction, 0.02, 0.98) : 0.5;
    const ToyPoint point = evaluate(accepted.poi + step * width);
    (is_accepted(point) ? accepted : rejected) = point;
  }
}

}  // namespace femtobarn::stats
