// Tests and impacts through the C++ interface, and the treatment of failed fits of toys.

#include <gtest/gtest.h>

#include <cmath>
#include <sstream>

#include "femtobarn/stats.hpp"

namespace femtobarn::stats {
namespace {

Result fit_counting_experiment(double count) {
  const TemplateSample signal{.name = "signal", .counts = {5}, .modifiers = {NormFactor("mu")}};
  const TemplateSample background{
      .name = "background", .counts = {20}, .modifiers = {ShapeSys("rate", {3})}};
  return fit(TemplateModel({{"region", {signal, background}}}),
             TemplateDataset{{{"region", {count}}}});
}

/// Computes CLs from toys, of which every `period`-th conditional fit is marked as failed.
CLsResult compute_cls_with_failures(const Result& result, const Likelihood& likelihood,
                                    std::size_t period) {
  const auto run_toys = [&](const ToyRequest& request) {
    ToyFits answer = fit_toys(likelihood, request, "cpu");
    for (std::size_t k = 0; k < request.n_toys; k += period) {
      answer.fits[1].valid[k] = 0;
      answer.fits[1].nll[k] = std::nan("");
    }
    return answer;
  };
  return compute_cls(result, "mu", 1, {.n_toys = 1000, .seed = 1, .toy_runner = run_toys});
}

TEST(HypothesisTests, LimitMatchesPublishedValue) {
  const UpperLimit limit = compute_upper_limit(fit_counting_experiment(20), "mu");
  EXPECT_TRUE(limit.valid);
  EXPECT_NEAR(limit.observed, 2.2826, 1e-4);
  EXPECT_NE((std::ostringstream() << limit).str().find("2.283"), std::string::npos);
}

TEST(HypothesisTests, FailedToysAreCountedAndInvalidateOnlyIfTheyMatter) {
  const Result result = fit_counting_experiment(20);
  const Likelihood& likelihood = result.likelihood.value();  // NOLINT(*-unchecked-optional-access)
  const CLsResult few = compute_cls_with_failures(result, likelihood, 250);
  EXPECT_TRUE(few.valid);
  EXPECT_EQ(few.failed_fit_count, 8U);
  EXPECT_EQ(few.notes.size(), 1U);
  EXPECT_FALSE(compute_cls_with_failures(result, likelihood, 10).valid);
  EXPECT_FALSE(compute_cls_with_failures(result, likelihood, 1).valid);
}

TEST(Impacts, RefitMovesSignalByShiftOfBackground) {
  const Impacts impacts = compute_impacts(fit_counting_experiment(40), "mu");
  EXPECT_NEAR(impacts.get_row("rate[0]").up, -3.0 / 5, 1e-4);
  EXPECT_NEAR(impacts.statistical_error, std::sqrt(40.0) / 5, 1e-4);
  EXPECT_THROW((void)impacts.get_row("mu"), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::stats
