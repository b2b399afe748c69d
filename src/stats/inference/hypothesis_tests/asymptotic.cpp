#include "stats/inference/hypothesis_tests/asymptotic.hpp"

#include <cmath>
#include <map>
#include <set>

#include "femtobarn/core/progress.hpp"
#include "stats/inference/hypothesis_tests/arguments.hpp"
#include "stats/inference/hypothesis_tests/normal_distribution.hpp"

namespace femtobarn::stats {
namespace {

/// The number of standard deviations of background alone at `band`.
double get_band_sigmas(std::size_t band) { return static_cast<double>(band) - 2; }

struct TailProbabilities {
  double clsb;
  double clb;
  double log_cls;
};

/// The tail probabilities of the statistic q-tilde `q`, whose value on the Asimov data is
/// `asimov_q`.
TailProbabilities compute_tail_probabilities(double q, double asimov_q) {
  if (std::isinf(asimov_q)) return {0, std::isinf(q) ? 0.5 : 1, -infinity};
  if (std::isinf(q)) return {0, 0, -infinity};
  const double a = std::sqrt(asimov_q);
  const double x = q <= asimov_q ? std::sqrt(q) - a : (q - asimov_q) / (2 * a);
  // In the tail the Gaussian factors of the two probabilities cancel to exp(-q / 2).
  const double log_cls = x <= 0 ? compute_log_normal_cdf(-x - a) - compute_log_normal_cdf(-x)
                         : std::isinf(x)
                             ? -q / 2
                             : compute_log_mills_ratio(x + a) - compute_log_mills_ratio(x) - q / 2;
  return {compute_normal_cdf(-x - a), compute_normal_cdf(-x), std::min(log_cls, 0.0)};
}

double compute_expected_cls(double asimov_q, std::size_t band) {
  const double sigmas = get_band_sigmas(band);
  return std::exp(compute_log_normal_cdf(sigmas - std::sqrt(asimov_q)) -
                  compute_log_normal_cdf(sigmas));
}

/// A function's value and its derivative by the POI.
struct ValueAndSlope {
  double value;
  double slope;
};

ValueAndSlope compute_scaled_statistic(PoiProfile& profile, double poi) {
  const double statistic = profile.compute_limit_statistic(poi);
  if (statistic == 0) return {0, 0};
  const double scale = profile.compute_rise_scale(poi);
  return {statistic / scale, 2 * profile.evaluate(poi).slope / scale};
}

struct Root {
  double value;       ///< NaN if the function stays negative
  double last_point;  ///< at which the function was evaluated
};

/// Finds the zero in (0, upper] of an increasing function that is negative at 0, and whose unit is
/// a standard deviation. Newton's method is safeguarded by bisection.
Root find_increasing_root(const std::function<ValueAndSlope(double)>& function, double guess,
                          double upper) {
  constexpr int max_newton_iterations = 8;  // after which every second step is a bisection
  constexpr double max_growth = 8;          // of the POI in one step, without a bracket
  const double search_end = std::min(upper, 1e12 * guess);
  double below = 0;
  double above = infinity;
  double poi = std::min(guess, search_end);
  for (int iteration = 0;; ++iteration) {
    const auto [value, slope] = function(poi);
    (value < 0 ? below : above) = poi;
    double next = poi - value / slope;
    const bool is_bracketed = next >= below && next <= std::min(above, search_end);
    if (is_bracketed && std::abs(value) < 1e-5 && std::abs(next - poi) < 1e-5 * poi)
      return {next, poi};
    if (below == search_end) return {std::nan(""), poi};
    if (above - below < 1e-10 * below || above < 1e-30 * guess) return {above, poi};
    if (!is_bracketed || next == below || next == above ||
        (iteration >= max_newton_iterations && iteration % 2 == 0))
      next = std::isinf(above) ? infinity : below == 0 ? above / 4 : (below + above) / 2;
    poi = std::isinf(above) ? std::min({next, max_growth * poi, search_end}) : next;
  }
}

/// The statistic q-tilde between tested values of the POI, by cubic Hermite interpolation.
class InterpolatedStatistic {
 public:
  InterpolatedStatistic(PoiProfile& profile, const std::set<double>& points) {
    const ProfilePoint minimum = profile.get_minimum();
    nodes_[minimum.poi] = {0, 2 * std::max(minimum.slope, 0.0)};
    for (const double poi : points) {
      if (poi > minimum.poi) nodes_[poi] = compute_scaled_statistic(profile, poi);
    }
  }

  double operator()(double poi) const {
    const auto right = nodes_.lower_bound(poi);
    if (right == nodes_.begin() || right == nodes_.end()) return 0;
    const auto& [left_poi, left] = *std::prev(right);
    const double width = right->first - left_poi;
    const double rise = right->second.value - left.value;
    if (!std::isfinite(rise)) return infinity;
    // Slopes from 0 to three times the secant's keep the interpolant monotonic.
    const auto limit_slope = [&](double slope) {
      return std::fmin(std::fmax(slope * width, 0), 3 * rise) - rise;
    };
    const double t = (poi - left_poi) / width;
    const double bend = (1 - t) * limit_slope(left.slope) - t * limit_slope(right->second.slope);
    return std::max(left.value + t * rise + t * (1 - t) * bend, 0.0);
  }

 private:
  std::map<double, ValueAndSlope> nodes_;
};

/// The search for the observed and the expected limits.
class AsymptoticLimitSearch {
 public:
  AsymptoticLimitSearch(PoiProfile& observed, double level, const ProgressCallback& progress)
      : observed_(observed),
        asimov_(observed.make_asimov_profile(0)),
        level_(level),
        progress_(progress) {}

  UpperLimit run() {
    UpperLimit limit;
    bool is_confirmed = false;
    for (int attempt = 0; attempt < max_attempts && !is_confirmed; ++attempt)
      is_confirmed = find_limits(limit);
    if (!is_confirmed) limit.add_problem("the conditional fits keep finding lower minima");
    limit.level = level_;
    add_curves(limit);
    check_limits_in_range(observed_, limit);
    check_parabolic_profile(limit);
    asimov_->report_fits(limit);
    return limit;
  }

 private:
  static constexpr int max_attempts = 12;

  /// Returns false if a fit from the initial values has shown a limit to be wrong. The fits of a
  /// search are warm-started from each other, so they may all be in a higher local minimum.
  bool find_limits(UpperLimit& limit) {
    const double asimov_minimum_nll = asimov_->get_minimum().nll;
    points_ = {0};
    limit.expected.fill(std::nan(""));
    double step = observed_.get_step();  // the POI per unit of sqrt(q-tilde) on the Asimov data
    double median_guess = 2 * step;
    for (std::size_t band = 0; band < band_count; ++band) {
      const double sigmas = get_band_sigmas(band);
      const double target =
          sigmas - invert_log_normal_cdf(std::log1p(-level_) + compute_log_normal_cdf(sigmas));
      // A repeated search starts at its previous end, which is then cached and confirmed.
      const Root root = find_expected_limit(target, last_points_.at(band).value_or(target * step));
      last_points_.at(band) = root.last_point;
      points_.insert(root.last_point);
      if (!asimov_->confirm_point(root.last_point)) return false;
      if (std::isnan(root.value)) break;
      limit.expected.at(band) = root.value;
      step = root.value / target;
      if (sigmas <= 0) median_guess = root.value;
      if (band + 1 > finished_count_) {
        ++finished_count_;
        task_.advance_own();
        if (progress_) progress_(static_cast<double>(finished_count_) / (band_count + 2));
      }
    }
    const Root root = find_observed_limit(observed_.get_minimum().poi + median_guess);
    limit.observed = root.value;
    return observed_.confirm_point(root.last_point) && asimov_->confirm_point(root.last_point) &&
           asimov_->get_minimum().nll == asimov_minimum_nll;
  }

  /// Finds where the square root of q-tilde on the Asimov data is `target`.
  Root find_expected_limit(double target, double guess) {
    const auto function = [&](double poi) {
      const auto [statistic, slope] = compute_scaled_statistic(*asimov_, poi);
      return ValueAndSlope{std::sqrt(statistic) - target, slope / (2 * std::sqrt(statistic))};
    };
    return find_increasing_root(function, guess, observed_.get_range().upper);
  }

  Root find_observed_limit(double guess) {
    const double target = convert_to_two_sided_sigmas(std::log1p(-level_));
    const auto function = [&](double poi) {
      points_.insert(poi);
      const ValueAndSlope q = compute_scaled_statistic(observed_, poi);
      const ValueAndSlope asimov_q = compute_scaled_statistic(*asimov_, poi);
      const auto compute_sigmas = [&](double offset) {
        return convert_to_two_sided_sigmas(
            compute_tail_probabilities(q.value + offset * q.slope,
                                       asimov_q.value + offset * asimov_q.slope)
                .log_cls);
      };
      const double sigmas =
          convert_to_two_sided_sigmas(compute_tail_probabilities(q.value, asimov_q.value).log_cls);
      const double offset = 1e-6 * std::min(poi, observed_.get_step());
      return ValueAndSlope{sigmas - target, (compute_sigmas(offset) - sigmas) / offset};
    };
    return find_increasing_root(function, guess, observed_.get_range().upper);
  }

  /// Adds a note if q-tilde on the Asimov data grows like a low power of the POI. The formulas
  /// assume the power 2. It is 1.6 for five background events, and 1 for none.
  void check_parabolic_profile(UpperLimit& limit) {
    constexpr double min_power = 1.6;
    const double poi = last_points_[band_count / 2].value_or(0);
    const auto [statistic, slope] = compute_scaled_statistic(*asimov_, poi);
    if (slope * poi >= min_power * statistic) return;
    limit.notes.emplace_back(
        "the likelihood is far from Gaussian, as for few events, so the asymptotic formulas are "
        "inexact; `n_toys=` does not need them");
  }

  void add_curves(UpperLimit& limit) {
    constexpr int curve_interval_count = 200;
    const double largest_limit = std::fmax(limit.observed, limit.expected.back());
    if (std::isfinite(largest_limit))
      points_.insert(std::min(1.1 * largest_limit, observed_.get_range().upper));
    const InterpolatedStatistic q(observed_, points_);
    const InterpolatedStatistic asimov_q(*asimov_, points_);
    const auto add_point = [&](CLsCurve& curve, double poi) {
      curve.values.push_back(poi);
      curve.observed.push_back(std::exp(compute_tail_probabilities(q(poi), asimov_q(poi)).log_cls));
      curve.errors.push_back(0);
      for (std::size_t band = 0; band < band_count; ++band)
        curve.expected.at(band).push_back(compute_expected_cls(asimov_q(poi), band));
    };
    for (const double poi : points_) add_point(limit.points, poi);
    const double curve_end = std::fmin(1.1 * largest_limit, *points_.rbegin());
    for (int k = 0; k <= curve_interval_count; ++k)
      add_point(limit.curve, static_cast<double>(k) / curve_interval_count * curve_end);
  }

  PoiProfile& observed_;
  std::unique_ptr<PoiProfile> asimov_;
  double level_;
  const ProgressCallback& progress_;
  ProgressTask task_{"Upper limit", ProgressUnit::step, band_count + 2};
  std::size_t finished_count_ = 0;  // of the bands that `progress_` has been told of
  std::set<double> points_;
  std::array<std::optional<double>, band_count> last_points_{};  // of the search for each band
};

/// The significance of the data of `profile`, in standard deviations.
double compute_discovery_sigmas(PoiProfile& profile) {
  profile.confirm_point(0);
  return std::sqrt(profile.compute_two_sided_statistic(0) / profile.compute_rise_scale(0));
}

}  // namespace

CLsResult compute_asymptotic_cls(PoiProfile& profile, double value) {
  validate_poi_value(profile, "value", value);
  return compute_at_lowest_minimum(profile, [&] {
    const std::unique_ptr<PoiProfile> asimov = profile.make_asimov_profile(0);
    CLsResult answer;
    answer.value = value;
    if (value > profile.get_minimum().poi) profile.confirm_point(value);
    asimov->confirm_point(value);
    answer.statistic = compute_scaled_statistic(profile, value).value;
    answer.asimov_statistic = compute_scaled_statistic(*asimov, value).value;
    const TailProbabilities tails =
        compute_tail_probabilities(answer.statistic, answer.asimov_statistic);
    answer.observed = std::exp(tails.log_cls);
    answer.clsb = tails.clsb;
    answer.clb = tails.clb;
    for (std::size_t band = 0; band < band_count; ++band)
      answer.expected.at(band) = compute_expected_cls(answer.asimov_statistic, band);
    asimov->report_fits(answer);
    return answer;
  });
}

UpperLimit compute_asymptotic_limit(PoiProfile& profile, double level,
                                    const ProgressCallback& progress) {
  validate_level(level);
  return compute_at_lowest_minimum(
      profile, [&] { return AsymptoticLimitSearch(profile, level, progress).run(); });
}

Significance compute_asymptotic_significance(PoiProfile& profile,
                                             std::optional<double> alternative) {
  return compute_at_lowest_minimum(profile, [&] {
    Significance answer;
    answer.expected = answer.alternative = resolve_alternative(profile, alternative, answer);
    if (!std::isnan(answer.alternative)) {
      const std::unique_ptr<PoiProfile> asimov = profile.make_asimov_profile(answer.alternative);
      answer.expected = compute_discovery_sigmas(*asimov);
      asimov->report_fits(answer);
    }
    answer.observed = compute_discovery_sigmas(profile);
    answer.statistic = answer.observed * answer.observed;
    answer.p_value = compute_normal_cdf(-answer.observed);
    answer.expected_p_value = compute_normal_cdf(-answer.expected);
    check_unrestricted_excess(profile, answer);
    return answer;
  });
}

}  // namespace femtobarn::stats
