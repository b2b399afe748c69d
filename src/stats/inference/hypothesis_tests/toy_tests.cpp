// CLs, upper limits and significances from toys.

#include "stats/inference/hypothesis_tests/toy_tests.hpp"

#include <cmath>

#include "stats/inference/hypothesis_tests/arguments.hpp"
#include "stats/inference/hypothesis_tests/asymptotic.hpp"
#include "stats/inference/hypothesis_tests/normal_distribution.hpp"
#include "stats/inference/hypothesis_tests/toy_crossing.hpp"

namespace femtobarn::stats {
namespace {

/// The index of the observed CLs, after those of the bands.
constexpr std::size_t observed_curve = band_count;

/// The index of the quantile at `probability` among `count` sorted values.
std::size_t get_quantile_index(double probability, std::size_t count) {
  return std::min(static_cast<std::size_t>(probability * static_cast<double>(count)), count - 1);
}

/// The distributions of q-tilde at one value of the POI.
class ToyCLsTest {
 public:
  ToyCLsTest(ToyEnsembles& ensembles, double value)
      : signal(ensembles.compute_distribution(ToyEnsembles::Statistic::limit, value, value)),
        background(ensembles.compute_distribution(ToyEnsembles::Statistic::limit, value, 0)),
        statistic(ensembles.get_profile().compute_limit_statistic(value)) {}

  /// CLs for data with the statistic `q`. It is 0 if no toy of either kind reaches `q`.
  [[nodiscard]] TailFraction compute_cls(double q) const {
    const TailFraction clsb = signal.compute_tail(q);
    const TailFraction clb = background.compute_tail(q);
    const double denominator = std::max(clb.value, clb.error);
    const double cls = std::min(clsb.value / denominator, 1.0);
    return {cls, std::hypot(clsb.error, cls * clb.error) / denominator,
            clsb.is_biased || clb.is_biased};
  }

  /// The quantiles of CLs over the toys of background alone, and then the observed CLs.
  [[nodiscard]] std::array<TailFraction, band_count + 1> compute_curves() const {
    std::vector<TailFraction> outcomes;
    for (const double q : background.get_sorted_statistics()) outcomes.push_back(compute_cls(q));
    std::array<TailFraction, band_count + 1> curves;
    curves.fill(compute_cls(statistic));
    if (outcomes.empty() || signal.get_sorted_statistics().empty()) return curves;
    std::ranges::stable_sort(outcomes, {}, &TailFraction::value);
    for (std::size_t band = 0; band < band_count; ++band) {
      const double probability = compute_normal_cdf(static_cast<double>(band) - 2);
      curves.at(band) = outcomes[get_quantile_index(probability, outcomes.size())];
    }
    return curves;
  }

  ToyDistribution signal;
  ToyDistribution background;
  double statistic;
};

/// The search for the observed and the expected limits. Each tested value serves all of them.
class ToyLimitSearch {
 public:
  ToyLimitSearch(ToyEnsembles& ensembles, const ToyThreshold& threshold)
      : ensembles_(ensembles), threshold_(threshold) {}

  UpperLimit run(const UpperLimit& asymptotic) {
    UpperLimit limit;
    limit.level = asymptotic.level;
    const ToyCrossing observed = find_limit(observed_curve, asymptotic.observed);
    limit.observed = observed.value;
    limit.error = observed.error;
    ToyEnsembles::check_bias(observed.nearest.tail, limit);
    const double clb = tests_.at(observed.nearest.poi).clb;
    if (std::isfinite(limit.observed) && !can_resolve(clb)) {
      limit.add_problem(format_message("CLb is ", clb,
                                       " at the observed limit, which is too small ", "for ",
                                       ensembles_.get_toy_count(), " toys; raise `n_toys=`"));
    }
    for (std::size_t band = 0; band < band_count; ++band) {
      const ToyCrossing expected = find_limit(band, asymptotic.expected.at(band));
      limit.expected.at(band) = expected.value;
      limit.expected_errors.at(band) = expected.error;
      ToyEnsembles::check_bias(expected.nearest.tail, limit);
    }
    if (!can_resolve(compute_normal_cdf(-2)))
      limit.notes.emplace_back("the toys are too few for the lowest bands, which are too low");
    for (const auto& [poi, test] : tests_) {
      limit.points.values.push_back(poi);
      limit.points.observed.push_back(test.curves[observed_curve].value);
      limit.points.errors.push_back(test.curves[observed_curve].error);
      for (std::size_t band = 0; band < band_count; ++band)
        limit.points.expected.at(band).push_back(test.curves.at(band).value);
    }
    limit.curve = limit.points;
    check_limits_in_range(ensembles_.get_profile(), limit);
    return limit;
  }

 private:
  struct Test {
    std::array<TailFraction, band_count + 1> curves{};
    double clb = 1;
    double spread = 0;
  };

  /// Whether a limit at which CLb is `clb` has at least one signal toy in its tail.
  [[nodiscard]] bool can_resolve(double clb) const {
    return threshold_.get_probability() * clb * ensembles_.get_toy_count() >= 1;
  }

  ToyPoint evaluate_point(std::size_t curve, double poi) {
    if (!tests_.contains(poi)) {
      const ToyCLsTest test(ensembles_, poi);
      tests_[poi] = {test.compute_curves(), test.background.compute_tail(test.statistic).value,
                     test.signal.get_spread()};
    }
    const Test& test = tests_.at(poi);
    return {poi, test.curves.at(curve), test.spread};
  }

  /// The first tested point that `curve` rejects, if any, and the point before it.
  std::pair<ToyPoint, std::optional<ToyPoint>> find_bracket(std::size_t curve) {
    ToyPoint accepted;
    for (const auto& [poi, test] : tests_) {
      const ToyPoint point = evaluate_point(curve, poi);
      if (!threshold_.is_accepted(point)) return {accepted, point};
      accepted = point;
    }
    return {accepted, std::nullopt};
  }

  /// `guess` is the asymptotic limit, which is NaN if it lies above the POI's range.
  ToyCrossing find_limit(std::size_t curve, double guess) {
    constexpr int max_extensions = 12;
    const PoiProfile& profile = ensembles_.get_profile();
    const double upper = profile.get_range().upper;
    if (std::isnan(guess)) guess = std::isfinite(upper) ? upper : 1e3 * profile.get_step();
    auto [accepted, rejected] = find_bracket(curve);
    if (guess > accepted.poi &&
        (!rejected || (guess < rejected->poi && rejected->poi - accepted.poi > rejected->spread))) {
      evaluate_point(curve, guess);
      std::tie(accepted, rejected) = find_bracket(curve);
    }
    for (int extension = 0; !rejected; ++extension) {
      if (accepted.poi == upper || extension == max_extensions)
        return {std::nan(""), std::nan(""), accepted};
      const double sigmas = (0.1 - threshold_.compute_excess(accepted)) * (1 << extension);
      evaluate_point(curve, std::min(upper, accepted.poi + sigmas * accepted.spread));
      std::tie(accepted, rejected) = find_bracket(curve);
    }
    return threshold_.refine_crossing([&](double poi) { return evaluate_point(curve, poi); },
                                      accepted, *rejected);
  }

  ToyEnsembles& ensembles_;
  const ToyThreshold& threshold_;
  std::map<double, Test> tests_{{0, {}}};  // CLs is 1 at 0
};

/// The one-sided significance of a p-value, which is 0 for a p-value above one half.
double convert_to_significance(double p_value) {
  return p_value >= 0.5 ? 0 : -invert_log_normal_cdf(std::log(p_value));
}

}  // namespace

CLsResult compute_toy_cls(PoiProfile& profile, double value, const TestOptions& options) {
  validate_poi_value(profile, "value", value);
  ToyEnsembles ensembles(profile, options, 2);
  return compute_at_lowest_minimum(profile, [&] {
    const ToyCLsTest test(ensembles, value);
    const auto curves = test.compute_curves();
    const TailFraction clsb = test.signal.compute_tail(test.statistic);
    const TailFraction clb = test.background.compute_tail(test.statistic);
    CLsResult answer;
    answer.value = value;
    answer.statistic = test.statistic;
    answer.asimov_statistic = std::nan("");
    answer.signal_statistics = test.signal.get_statistics();
    answer.background_statistics = test.background.get_statistics();
    answer.observed = curves[observed_curve].value;
    answer.error = curves[observed_curve].error;
    for (std::size_t band = 0; band < band_count; ++band)
      answer.expected.at(band) = curves.at(band).value;
    answer.clsb = clsb.value;
    answer.clsb_error = clsb.error;
    answer.clb = clb.value;
    answer.clb_error = clb.error;
    ToyEnsembles::check_bias(curves[observed_curve], answer);
    if (clb.value == 0) {
      answer.observed = answer.error = std::nan("");
      answer.add_problem(
          "no toy of background alone reaches the observed statistic, so CLs is "
          "undefined; raise `n_toys=`");
    }
    if (answer.observed == 0 || answer.expected.front() == 0) {
      answer.notes.push_back(format_message("a CLs of 0 means that CLs+b is below about 1 / ",
                                            ensembles.get_toy_count(),
                                            "; raise `n_toys=` to resolve it"));
    }
    ensembles.report_fits(answer);
    return answer;
  });
}

UpperLimit compute_toy_limit(PoiProfile& profile, double level, const TestOptions& options) {
  constexpr int typical_point_count = 18;
  ToyEnsembles ensembles(profile, options, 2 * typical_point_count);
  const ToyThreshold threshold(level, ensembles.get_toy_count());
  const UpperLimit asymptotic = compute_asymptotic_limit(profile, level);
  return compute_at_lowest_minimum(profile, [&] {
    UpperLimit limit = ToyLimitSearch(ensembles, threshold).run(asymptotic);
    ensembles.report_fits(limit);
    return limit;
  });
}

Significance compute_toy_significance(PoiProfile& profile, const TestOptions& options,
                                      std::optional<double> alternative) {
  constexpr auto two_sided = ToyEnsembles::Statistic::two_sided;
  ToyEnsembles ensembles(profile, options, 2);
  return compute_at_lowest_minimum(profile, [&] {
    Significance answer;
    answer.alternative = resolve_alternative(profile, alternative, answer);
    const ToyDistribution background = ensembles.compute_distribution(two_sided, 0, 0);
    answer.background_statistics = background.get_statistics();
    // Without a toy in the tail, only data that background cannot produce have a known p-value.
    const auto compute_tail = [&](double statistic) {
      TailFraction tail = background.compute_tail(statistic);
      if (tail.value == 0 && std::isfinite(statistic)) tail.value = std::nan("");
      return tail;
    };
    const std::string unresolved =
        format_message(" significance exceeds what ", ensembles.get_toy_count(),
                       " toys resolve: none reaches its q0; raise `n_toys=`");

    answer.statistic = profile.compute_two_sided_statistic(0);
    const TailFraction tail = compute_tail(answer.statistic);
    answer.p_value = tail.value;
    answer.p_value_error = tail.error;
    answer.observed = convert_to_significance(tail.value);
    ToyEnsembles::check_bias(tail, answer);
    if (std::isnan(tail.value) && answer.valid) answer.add_problem("the observed" + unresolved);

    answer.expected_p_value = std::nan("");
    if (!std::isnan(answer.alternative)) {
      const ToyDistribution signal =
          ensembles.compute_distribution(two_sided, 0, answer.alternative);
      answer.signal_statistics = signal.get_statistics();
      const std::vector<double>& sorted = signal.get_sorted_statistics();
      const double median = sorted.empty() ? 0 : sorted[get_quantile_index(0.5, sorted.size())];
      ToyEnsembles::check_bias(signal.compute_tail(median), answer);
      answer.expected_p_value = compute_tail(median).value;
      if (std::isnan(answer.expected_p_value)) answer.notes.push_back("the expected" + unresolved);
    }
    answer.expected = convert_to_significance(answer.expected_p_value);
    check_unrestricted_excess(profile, answer);
    ensembles.report_fits(answer);
    return answer;
  });
}

}  // namespace femtobarn::stats
