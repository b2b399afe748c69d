#include "femtobarn/stats/minuit2.hpp"

#include "femtobarn/stats.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

using Minuit2 = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(Minuit2);

TEST_P(Minuit2, MatchesNewtonMinimum) {
  const Observable x("x", 0, 10);
  const Sum model({Gaussian(x, Parameter("mean", 4.8), Parameter("sigma", 0.6, 0.1)),
                   Exponential(x, Parameter("slope", -0.2, -1, 1, true))},
                  Fractions{{Parameter("f", 0.4, 0, 1)}});
  const Likelihood likelihood(model, generate(model, 5000, {.values = {{"mean", 5}}, .seed = 0}),
                              {.device = GetParam()});
  const Result expected = fit(likelihood);
  const Result actual = fit_with_minuit2(likelihood);
  EXPECT_TRUE(actual.valid);
  for (const std::string& name : expected.names) {
    EXPECT_NEAR(actual.values.at(name), expected.values.at(name), 0.01 * expected.errors.at(name));
  }
}

/// Returns the values -1, 0, 1 and 2 cyclically, whose mean is 0.5.
std::vector<double> make_events(std::size_t count) {
  std::vector<double> events(count);
  for (std::size_t k = 0; k < count; ++k) events[k] = static_cast<double>(k % 4) - 1;
  return events;
}

TEST_P(Minuit2, ErrorsDoNotDependOnTheScaleOfEqualWeights) {
  const Gaussian model(Observable("x", -20, 20), Parameter("mean", 0.2, -1e15, 1e15), 1);
  const std::vector<double> events = make_events(400);
  for (const double weight : {1e-4, 1.0, 50.0}) {
    const std::vector<double> weights(events.size(), weight);
    const Minuit2Function function(
        Likelihood(model, {{"x", events}}, {.device = GetParam(), .weights = weights}));
    const auto minimum = ROOT::Minuit2::MnMigrad(function, function.parameters())();
    EXPECT_NEAR(minimum.UserState().Value("mean"), 0.5, 1e-3);
    EXPECT_NEAR(minimum.UserState().Error("mean"), 1 / std::sqrt(400), 1e-4);
  }
}

TEST_P(Minuit2, UnequalWeightsNeedTheCorrectedCovariance) {
  const Gaussian model(Observable("x", -20, 20), Parameter("mean", 0.2), 1);
  const std::vector<double> events{-1, 0, 2};
  const std::vector<double> weights{1, 2, 1};
  const Likelihood likelihood(model, {{"x", events}}, {.device = GetParam(), .weights = weights});
  EXPECT_THROW(Minuit2Function{likelihood}, ArgumentError);
  const Result result = fit_with_minuit2(likelihood);
  EXPECT_NEAR(result.values.at("mean"), 0.25, 1e-3);
  EXPECT_NEAR(result.errors.at("mean"), std::hypot(1.25, 2 * 0.25, 1.75) / 4, 1e-3);
}

TEST_P(Minuit2, StopsAtMaxEvaluations) {
  const Gaussian model(Observable("x", -20, 20), Parameter("mean", 5), Parameter("sigma", 6, 0.1));
  const std::vector<double> events = make_events(400);
  const Likelihood likelihood(model, {{"x", events}}, {.device = GetParam()});
  const Result result = fit_with_minuit2(likelihood, {.max_evaluations = 4});
  EXPECT_EQ(result.evaluations, 4);
  EXPECT_FALSE(result.valid);
}

}  // namespace
}  // namespace femtobarn::stats
