#include "femtobarn/stats/hypothesis_tests.hpp"

#include "core/error_message.hpp"
#include "stats/inference/hypothesis_tests/asymptotic.hpp"
#include "stats/inference/hypothesis_tests/envelope_profile.hpp"
#include "stats/inference/hypothesis_tests/look_elsewhere.hpp"
#include "stats/inference/hypothesis_tests/toy_tests.hpp"

namespace femtobarn::stats {
namespace {

template <class Answer>
Answer finish_test(Answer answer, const TestOptions& options) {
  if (options.progress) options.progress(1);
  return answer;
}

/// Marks `interval` as not valid if limits that may not be physical have shaped it.
void check_assumed_region(double fitted_nll, const PoiProfile& profile,
                          ConfidenceInterval& interval) {
  constexpr double max_delta_nll = 12.5;  // five standard deviations
  const std::string remedy = ", or give `physical_limits=True` if its limits are physical";
  const bool is_lower_cut = interval.lower_at_limit && interval.lower != 0;
  if (is_lower_cut || (interval.upper_at_limit && interval.upper != 0)) {
    interval.add_problem(format_message("the interval reaches the bound ",
                                        is_lower_cut ? interval.lower : interval.upper, " of '",
                                        interval.poi, "'; move that bound", remedy));
  }
  if (profile.get_minimum().nll > fitted_nll + max_delta_nll) {
    interval.add_problem(format_message("'", interval.poi,
                                        "' is fitted over 5 standard deviations below 0, where its "
                                        "physical region is taken to begin; check the model",
                                        remedy));
  }
}

CLsResult run_cls_test(PoiProfile&& profile, double value, const TestOptions& options) {
  return finish_test(options.n_toys ? compute_toy_cls(profile, value, options)
                                    : compute_asymptotic_cls(profile, value),
                     options);
}

UpperLimit run_limit_search(PoiProfile&& profile, double level, const TestOptions& options) {
  return finish_test(options.n_toys ? compute_toy_limit(profile, level, options)
                                    : compute_asymptotic_limit(profile, level, options.progress),
                     options);
}

Significance run_discovery_test(PoiProfile&& profile, const TestOptions& options,
                                std::optional<double> alternative) {
  return finish_test(options.n_toys ? compute_toy_significance(profile, options, alternative)
                                    : compute_asymptotic_significance(profile, alternative),
                     options);
}

/// `fitted_nll` is the minimum within the POI's limits.
template <class Profile, class Fit>
ConfidenceInterval run_interval_search(const Fit& fit, double fitted_nll, const std::string& poi,
                                       double level, const TestOptions& options,
                                       bool physical_limits) {
  using Region = LikelihoodProfile::Region;
  Profile profile(fit, poi, physical_limits ? Region::limits : Region::non_negative);
  ConfidenceInterval interval = compute_feldman_cousins(profile, level, options);
  if (!physical_limits) check_assumed_region(fitted_nll, profile, interval);
  return finish_test(std::move(interval), options);
}

}  // namespace

CLsResult compute_cls(const Result& result, const std::string& poi, double value,
                      const TestOptions& options) {
  return run_cls_test(LikelihoodProfile(result, poi), value, options);
}

UpperLimit compute_upper_limit(const Result& result, const std::string& poi, double level,
                               const TestOptions& options) {
  return run_limit_search(LikelihoodProfile(result, poi), level, options);
}

Significance compute_significance(const Result& result, const std::string& poi,
                                  const TestOptions& options, std::optional<double> alternative) {
  Significance answer = run_discovery_test(LikelihoodProfile(result, poi), options, alternative);
  check_signal_parameters(result, answer);
  return answer;
}

ConfidenceInterval compute_interval(const Result& result, const std::string& poi, double level,
                                    const TestOptions& options, bool physical_limits) {
  return run_interval_search<LikelihoodProfile>(result, result.nll, poi, level, options,
                                                physical_limits);
}

CLsResult compute_cls(const EnvelopeResult& envelope, const std::string& poi, double value,
                      const TestOptions& options) {
  return run_cls_test(EnvelopeProfile(envelope, poi), value, options);
}

UpperLimit compute_upper_limit(const EnvelopeResult& envelope, const std::string& poi, double level,
                               const TestOptions& options) {
  return run_limit_search(EnvelopeProfile(envelope, poi), level, options);
}

Significance compute_significance(const EnvelopeResult& envelope, const std::string& poi,
                                  const TestOptions& options, std::optional<double> alternative) {
  Significance answer = run_discovery_test(EnvelopeProfile(envelope, poi), options, alternative);
  check_signal_parameters(envelope.get_best().result, answer);
  return answer;
}

ConfidenceInterval compute_interval(const EnvelopeResult& envelope, const std::string& poi,
                                    double level, const TestOptions& options,
                                    bool physical_limits) {
  return run_interval_search<EnvelopeProfile>(envelope, envelope.get_best().get_penalised_nll(),
                                              poi, level, options, physical_limits);
}

}  // namespace femtobarn::stats
