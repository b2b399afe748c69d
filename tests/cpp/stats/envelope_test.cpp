// The envelope of several models, and sWeights, through the C++ interface.

#include <gtest/gtest.h>

#include <cmath>

#include "femtobarn/stats.hpp"

namespace femtobarn::stats {
namespace {

Likelihood make_counting_likelihood(double background_count) {
  const TemplateSample signal{"signal", {1}, {}, {NormFactor(Parameter("s", 1, 0, 500))}};
  const TemplateModel model({{"bin", {signal, {"background", {background_count}}}}});
  return {model, TemplateDataset{{{"bin", {100}}}}};
}

TEST(EnvelopeFit, IntervalSpansBothBackgrounds) {
  const EnvelopeResult envelope =
      fit_envelope({{"low", make_counting_likelihood(50)}, {"high", make_counting_likelihood(60)}});
  ASSERT_TRUE(envelope.valid);
  const double value = envelope.get_best().result.values.at("s");
  const MinosInterval interval = envelope.minos("s");
  for (const double mean : {value + interval.lower + 60, value + interval.upper + 50})
    EXPECT_NEAR(mean - 100 - 100 * std::log(mean / 100), 0.5, 1e-3);
  const double expected_q0 = 2 * (60 - 100 - 100 * std::log(0.6));
  EXPECT_NEAR(compute_significance(envelope, "s").statistic, expected_q0, 1e-4);
  EXPECT_NEAR(envelope.significance("s"), std::sqrt(expected_q0), 1e-4);
}

TEST(SWeights, WeightedYieldHasTheErrorOfTheMassFit) {
  const Observable m("m", 0, 10);
  const Observable t("t", 0, 8);
  const Gaussian peak(m, 5, Parameter("sigma", 1.2, 0.3, 4));
  const Exponential decay(t, Parameter("slope", -0.5));
  const Parameter signal_count("s", 1500);
  const Yields yields{{signal_count, Parameter("b", 3000)}};
  const Sum truth({Product({peak, decay}), Product({Uniform(m), Uniform(t)})}, yields);
  const Events events = generate(truth, 4500, {.seed = 1});
  const Sum mass_model({peak, Uniform(m)}, yields);
  const Result mass_fit = fit(mass_model, events);
  const SWeightList weights = sweights(mass_model, events, mass_fit);
  const Sum time_model({decay}, Yields{{signal_count}});
  const double expected_error = mass_fit.errors.at("s");
  EXPECT_NEAR(fit(time_model, events, {.weights = weights[0]}).errors.at("s"), expected_error,
              0.01 * expected_error);
  EXPECT_LT(fit(time_model, events, {.weights = weights[0].view()}).errors.at("s"),
            0.95 * expected_error);
}

}  // namespace
}  // namespace femtobarn::stats
