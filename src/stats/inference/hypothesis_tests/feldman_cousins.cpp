// Feldman-Cousins intervals (Phys. Rev. D 57 (1998) 3873), with the nuisance parameters of the toys
// at their conditional fits.

#include <cmath>

#include "stats/inference/hypothesis_tests/normal_distribution.hpp"
#include "stats/inference/hypothesis_tests/toy_crossing.hpp"
#include "stats/inference/hypothesis_tests/toy_tests.hpp"

namespace femtobarn::stats {
namespace {

/// The search for the outer ends of the set of accepted values.
class IntervalSearch {
 public:
  IntervalSearch(ToyEnsembles& ensembles, const ToyThreshold& threshold)
      : ensembles_(ensembles),
        profile_(ensembles.get_profile()),
        threshold_(threshold),
        fitted_value_(profile_.get_minimum().poi) {}

  ConfidenceInterval run() {
    const auto [lower_bound, upper_bound] = profile_.get_range();
    const ToyCrossing lower = find_end(-1, lower_bound);
    const ToyCrossing upper = find_end(1, upper_bound);
    ConfidenceInterval interval;
    interval.value = fitted_value_;
    interval.lower = lower.value;
    interval.lower_error = lower.error;
    interval.lower_at_limit = lower.value == lower_bound;
    interval.upper = upper.value;
    interval.upper_error = upper.error;
    interval.upper_at_limit = upper.value == upper_bound;
    ToyEnsembles::check_bias(lower.nearest.tail, interval);
    ToyEnsembles::check_bias(upper.nearest.tail, interval);
    if (std::isnan(lower.value) || std::isnan(upper.value))
      interval.add_problem("the search for an end of the interval has not converged");
    for (const auto& [poi, point] : points_) {
      interval.points.push_back(poi);
      interval.p_values.push_back(point.tail.value);
    }
    return interval;
  }

 private:
  ToyPoint evaluate_point(double poi) {
    if (const auto cached = points_.find(poi); cached != points_.end()) return cached->second;
    profile_.confirm_point(poi);
    const double statistic = profile_.compute_two_sided_statistic(poi);
    if (statistic == 0 || std::isinf(statistic))
      return points_[poi] = {poi, {statistic == 0 ? 1.0 : 0.0}, 0};
    const ToyDistribution distribution =
        ensembles_.compute_distribution(ToyEnsembles::Statistic::two_sided, poi, poi);
    return points_[poi] = {poi, distribution.compute_tail(statistic), distribution.get_spread()};
  }

  /// A value between the fitted one and `bound` at which t-tilde is about `statistic`, or `bound`.
  double find_statistic(double direction, double bound, double statistic) {
    const double max_offset = std::abs(bound - fitted_value_);
    double offset = std::sqrt(statistic) * profile_.get_step();
    for (int iteration = 0; iteration < 8; ++iteration) {
      const double poi = offset < max_offset ? fitted_value_ + direction * offset : bound;
      const double ratio = std::sqrt(statistic / profile_.compute_two_sided_statistic(poi));
      if (std::abs(ratio - 1) < 0.02 || (poi == bound && ratio > 1)) return poi;
      offset = std::min(offset, max_offset) * std::clamp(ratio, 0.7, 8.0);
    }
    return offset < max_offset ? fitted_value_ + direction * offset : bound;
  }

  // For discrete data the p-value is a sawtooth: outwards it falls in jumps, and between them it
  // may rise again, by at most one standard deviation for each spread of the fitted POI. After each
  // crossing the search therefore continues, in steps that cannot skip an accepted value, until
  // Chernoff's bound 2 exp(-t / 2) on the p-value is below the threshold.
  ToyCrossing find_end(double direction, double bound) {
    constexpr int max_steps = 200;
    const double probability = threshold_.get_probability();
    const double max_statistic = 2 * std::log(2 / probability);
    const double min_sigmas = threshold_.convert_error(
        std::sqrt(probability * (1 - probability) / ensembles_.get_toy_count()));
    const double sigmas = convert_to_two_sided_sigmas(std::log(probability));
    const auto evaluate = [&](double poi) { return evaluate_point(poi); };

    ToyPoint previous = evaluate_point(fitted_value_);
    ToyCrossing end{fitted_value_, 0, previous};
    double poi = find_statistic(direction, bound, sigmas * sigmas);
    int accepted_count = 0;  // of consecutive steps
    for (int step = 0; step < max_steps && std::isfinite(poi); ++step) {
      ToyPoint point = evaluate_point(poi);
      double step_sigmas = 0;
      if (threshold_.is_accepted(point)) {
        if (poi == bound) return {bound, 0, point};
        step_sigmas = std::ldexp(0.1 - threshold_.compute_excess(point), accepted_count++);
      } else {
        accepted_count = 0;
        if (threshold_.is_accepted(previous)) {
          end = threshold_.refine_crossing(evaluate, previous, point);
          point = find_next_rejected(end.value, direction);
        }
        if (point.poi == bound || profile_.compute_two_sided_statistic(point.poi) > max_statistic)
          return end;
        step_sigmas = std::max(threshold_.compute_excess(point), 2 * min_sigmas);
      }
      const double spread = point.spread > 0 ? point.spread : profile_.get_step();
      poi = point.poi + direction * step_sigmas * spread;
      if (direction * (poi - bound) > 0) poi = bound;
      previous = point;
    }
    return {std::nan(""), std::nan(""), previous};
  }

  /// The first tested point from `poi` in `direction` that is rejected. There must be one.
  [[nodiscard]] ToyPoint find_next_rejected(double poi, double direction) const {
    ToyPoint next{direction * infinity};
    for (const auto& [value, point] : points_) {
      if (!threshold_.is_accepted(point) && direction * (value - poi) > -1e-12 * std::abs(poi) &&
          direction * value < direction * next.poi)
        next = point;
    }
    return next;
  }

  ToyEnsembles& ensembles_;
  PoiProfile& profile_;
  const ToyThreshold& threshold_;
  double fitted_value_;
  std::map<double, ToyPoint> points_;
};

}  // namespace

ConfidenceInterval compute_feldman_cousins(PoiProfile& profile, double level,
                                           const TestOptions& options) {
  constexpr int typical_point_count = 24;
  ToyEnsembles ensembles(profile, options, typical_point_count);
  const ToyThreshold threshold(level, ensembles.get_toy_count());
  return compute_at_lowest_minimum(profile, [&] {
    ConfidenceInterval interval = IntervalSearch(ensembles, threshold).run();
    interval.level = level;
    ensembles.report_fits(interval);
    return interval;
  });
}

}  // namespace femtobarn::stats
