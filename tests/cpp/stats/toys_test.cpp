// Asimov data and toys through the C++ interface.

#include <gtest/gtest.h>

#include <cmath>

#include "femtobarn/stats.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

TemplateModel make_on_off_model() {
  const TemplateSample signal{"signal", {5}, {}, {NormFactor("mu")}};
  const TemplateSample background{"background", {20}, {}, {ShapeSys("gamma", {4})}};
  return TemplateModel({{"bin", {signal, background}}});
}

TEST(Asimov, ShapeHasExpectedError) {
  const Gaussian model(Observable("x", -9, 9), Parameter("mean", 0), 0.5);
  const Result result = fit(model, make_asimov(model, {{"mean", 1}}, {.n_events = 25}));
  EXPECT_NEAR(result.values.at("mean"), 1, 1e-7);
  EXPECT_NEAR(result.errors.at("mean"), 0.1, 1e-7);
}

TEST(Asimov, TemplateModelHasExpectedError) {
  const TemplateModel model = make_on_off_model();
  const Result result = fit(Likelihood(model, make_asimov(model, {{"mu", 2}})));
  EXPECT_NEAR(result.errors.at("mu"), std::sqrt(30 + 4 * 4) / 5, 1e-4);
}

using HypothesisToys = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(HypothesisToys);

// With n counts and m = 25 auxiliary counts, the conditional minimum at mu = 0 is in closed form.
TEST_P(HypothesisToys, MatchOnOffFormula) {
  const TemplateModel model = make_on_off_model();
  const Likelihood likelihood(model, make_asimov(model));
  ToyRequest request{.seed = 1, .n_toys = 30, .reported = {"mu"}};
  request.hypotheses = {{}, {.bounds = {{"mu", {0, 0}}}}};
  std::vector<ToyFits> shards{fit_toys(likelihood, request, GetParam())};
  request.first_toy = 30;
  shards.push_back(fit_toys(likelihood, request, GetParam()));
  const ToyFits answer = concatenate_toy_fits(shards);
  for (std::size_t toy = 0; toy < 60; ++toy) {
    const TemplateDataset data = generate(model, {}, 1, toy);
    const double n = data.counts.at("bin")[0];
    const double m = data.auxiliary.at("gamma[0]");
    const double mu = std::max((n - 20 * m / 25) / 5, 0.0);
    const double gamma = (n + m) / 45;
    const double rise =
        mu > 0 ? n * std::log(n / (20 * gamma)) + m * std::log(m / (25 * gamma)) : 0;
    EXPECT_NEAR(answer.fits[0].values.at("mu")[toy], mu, 1e-3);
    EXPECT_NEAR(answer.fits[1].nll[toy] - answer.fits[0].nll[toy], rise, 1e-6);
  }
}

}  // namespace
}  // namespace femtobarn::stats
