// The C++ interface. The Python suite has the comparisons with SciPy and with reference fits.

#include <cmath>
#include <numeric>
#include <sstream>

#include "core/random.hpp"
#include "femtobarn/stats.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

using Fits = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(Fits);

void expect_recovered(const Result& result, const Values& truth) {
  EXPECT_TRUE(result.valid) << result;
  for (const auto& [name, value] : truth)
    EXPECT_NEAR(result.values.at(name), value, 3.5 * result.errors.at(name)) << name;
}

TEST_P(Fits, LifetimeEqualsMeanTime) {
  Random random(1, 0);
  std::vector<double> times(5001);
  for (double& time : times) time = -1.5 * std::log(random.uniform());
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / 5001;
  times.push_back(-1);

  const Observable t("t", 0, 200);
  const Parameter tau("tau", 1, 0.1, 10);
  const Array<double> resident(times, GetParam().gpu());
  for (const Shape& model :
       std::vector<Shape>{Exponential(t, -1.0 / tau), Formula(t, exp(-t / tau)),
                          Formula(t, parse("exp(-t / tau)", {{"t", t}, {"tau", tau}}))}) {
    const Result result = fit(model, {{"t", resident}}, {.device = GetParam()});
    EXPECT_EQ(result.excluded, 1U);
    EXPECT_NEAR(result.values.at("tau"), mean, 1e-7);
    EXPECT_NEAR(result.errors.at("tau"), mean / std::sqrt(5001), 1e-5);
    EXPECT_NEAR(result.nll, 5001 * (1 + std::log(mean)), 1e-6);
    const double ratio = 1 + result.minos("tau").upper / mean;
    EXPECT_NEAR(5001 * (std::log(ratio) + 1 / ratio - 1), 0.5, 1e-4);
  }
}

// The example of docs/stats.md.
TEST_P(Fits, ManualExampleRecoversTruth) {
  const Observable m("M", 60, 120);
  const Parameter mass("mass", 91, 85, 97);
  const Parameter sigma("sigma", 1.5, 0.3, 5);
  const Convolution peak(RelativisticBreitWigner(m, mass, 2.4952),
                         CrystalBall(m, 0, sigma, 1.5, 3));
  const Sum model({peak, Exponential(m, Parameter("slope", -0.05))},
                  Yields{{Parameter("ns", 9000, 0), Parameter("nb", 1000, 0)}});

  const Events events =
      generate(model, 10'000, {.values = {{"mass", 91.19}}, .seed = 0, .device = GetParam()});
  const Result result = fit(model, events, {.device = GetParam()});
  const MinosInterval interval = result.minos("mass");

  expect_recovered(result, {{"mass", 91.19}, {"sigma", 1.5}, {"ns", 9000}});
  EXPECT_NEAR(interval.upper - interval.lower, 2 * result.errors.at("mass"), 1e-3);
  EXPECT_GT(result.goodness_of_fit().p_value, 1e-3);
  const std::vector<double> signal =
      to_vector(sweights(model, events, result.values, {.device = GetParam()})[0]);
  EXPECT_NEAR(std::accumulate(signal.begin(), signal.end(), 0.0), result.values.at("ns"), 1e-3);
}

TEST_P(Fits, WeightedCategoriesWithConstraintRecoverTruth) {
  const Observable x("x", -5, 5);
  const Parameter mean("mean", 0.2);
  const Parameter sigma("sigma", 1, 0.1, 5);
  const Simultaneous model(
      "kind", {{1, Sum({Gaussian(x, mean, sigma)}, Yields{{Parameter("a", 3000, 0)}})},
               {4, Sum({Voigtian(x, mean, 0.5, sigma)}, Yields{{Parameter("b", 500, 0)}})}});
  const Events events = generate(model, {}, {.seed = 2, .device = GetParam()});
  const Array<double> weights(std::vector<double>(events.at("x").size(), 2), GetParam().gpu());
  const Result result = fit(
      model, events, {.device = GetParam(), .weights = weights, .constraints = {{sigma, 1, 0.05}}});
  expect_recovered(result, {{"mean", 0.2}, {"sigma", 1}, {"a", 6000}, {"b", 1000}});
  EXPECT_NEAR(result.errors.at("b"), std::sqrt(2 * result.values.at("b")), 0.05);
}

TEST_P(Fits, AsimovHistogramIsFittedExactly) {
  Histogram histogram{{{"x", {0, 1, 2, 4, 8}}}, {}};
  for (const auto& [a, b] : {std::pair{0, 1}, {1, 2}, {2, 4}, {4, 8}})
    histogram.counts.push_back(1e3 * (std::exp(-0.4 * a) - std::exp(-0.4 * b)));
  const Exponential model(Observable("x", 0, 8), Parameter("slope", -1));
  for (const Statistic statistic : {Statistic::poisson, Statistic::chi_square}) {
    const Result result =
        fit(Likelihood(model, histogram, {.device = GetParam(), .statistic = statistic}));
    EXPECT_NEAR(result.values.at("slope"), -0.4, 1e-6);
    EXPECT_NEAR(result.nll, 0, 1e-8);
  }
}

TEST_P(Fits, ToysHaveNominalCoverage) {
  const Gaussian model(Observable("x", -9, 9), Parameter("mean", 0), Parameter("sigma", 2, 0.1, 5));
  const Study study = toys(
      model,
      {.truth = {{"sigma", 1}}, .n_toys = 601, .n_events = 203, .seed = 0, .device = GetParam()});
  EXPECT_EQ(std::ranges::count(study.valid, 1), 601);
  EXPECT_NEAR(study.coverage("mean"), 0.683, 0.06);
  EXPECT_NEAR(study.errors.at("mean")[600], study.values.at("sigma")[600] / std::sqrt(203), 1e-4);
}

TEST_P(Fits, GaussianScanAndContourMatchClosedForm) {
  const std::vector<double> values{1, 2, 4, 5, 8};  // their mean is 4 and their variance 6
  const Gaussian model(Observable("x", -999, 999), Parameter("mean", 3),
                       Parameter("sigma", 2, 0.1, 99));
  const Result result = fit(model, {{"x", values}}, {.device = GetParam()});
  const auto compute_delta_nll = [](double mean, double sigma) {
    return 2.5 *
           (std::log(sigma * sigma / 6) + (6 + (mean - 4) * (mean - 4)) / (sigma * sigma) - 1);
  };
  EXPECT_NEAR(result.scan("mean", std::array{1.0, 6.0})[1], compute_delta_nll(6, std::sqrt(10)),
              1e-6);
  EXPECT_NEAR(result.significance("mean"), std::sqrt(2 * compute_delta_nll(0, std::sqrt(22))),
              1e-6);
  for (const auto& [mean, sigma] : result.contour("mean", "sigma", 0.5, 7))
    EXPECT_NEAR(compute_delta_nll(mean, sigma), std::log(2), 1e-3);
}

TEST_P(Fits, TemplateFitRecoversYields) {
  const Histogram::Axis axis{"x", {0, 1, 2, 3}};
  const std::vector<Template> templates{{{{axis}, {900, 100, 0}}, Parameter("a", 50, 0)},
                                        {{{axis}, {100, 300, 600}}, Parameter("b", 50, 0)}};
  const Result result =
      fit(Likelihood(templates, {{axis}, {110, 70, 120}}, {.device = GetParam()}));
  EXPECT_NEAR(result.values.at("a"), 100, 1e-3);
  EXPECT_NEAR(result.values.at("b"), 200, 1e-3);
}

TEST_P(Fits, FitManyGivesMeanOfEachDataSet) {
  const std::vector<float> values{1, 2, 6, 500, 7};
  const Gaussian model(Observable("x", -99, 99), Parameter("mean", 0), 1);
  const Study study = fit_many(model, {{"x", values}}, std::array<std::int64_t, 4>{0, 3, 3, 5},
                               {.device = GetParam()});
  EXPECT_EQ(study.valid, (std::vector<std::uint8_t>{1, 0, 1}));
  EXPECT_NEAR(study.values.at("mean")[0], 3, 1e-9);
  EXPECT_NEAR(study.values.at("mean")[2], 7, 1e-9);
}

// With many parameters, a GPU sums the derivatives through shared memory instead of registers.
TEST_P(Fits, DerivativesOfManyPeaksMatchFiniteDifferences) {
  const Observable x("x", 0, 12);
  std::vector<Shape> shapes;
  std::vector<Expr> yields;
  for (int k = 0; k < 12; ++k) {
    const std::string name = std::to_string(k);
    shapes.push_back(Gaussian(x, Parameter(name + "m", k + 0.5), Parameter(name + "s", 0.4)));
    yields.push_back(Parameter(name + "y", 100));
  }
  const Sum model(shapes, Yields{yields});
  const Likelihood likelihood(model, generate(model, 2100, {.seed = 0}), {.device = GetParam()});
  const std::vector<double> start = likelihood.start();
  const Evaluation exact = likelihood.evaluate(start);
  EXPECT_NEAR(exact.value, likelihood(start), 1e-8);
  for (std::size_t i = 0; i < start.size(); ++i) {
    const auto evaluate_shifted = [&](double step) {
      std::vector<double> values = start;
      values[i] += step;
      return likelihood.evaluate(values, 1);
    };
    const Evaluation above = evaluate_shifted(1e-5);
    const Evaluation below = evaluate_shifted(-1e-5);
    EXPECT_NEAR(exact.gradient[i], (above.value - below.value) / 2e-5, 1e-5);
    for (std::size_t j = 0; j < start.size(); ++j)
      EXPECT_NEAR(exact.hessian[i * start.size() + j],
                  (above.gradient[j] - below.gradient[j]) / 2e-5, 1e-4);
  }
}

TEST(Results, RoundTripThroughStream) {
  const std::vector<double> values{1, 2, 4};
  const Result result =
      fit(Gaussian(Observable("x", -99, 99), Parameter("a\nname", 0), 1), {{"x", values}});
  std::stringstream stream;
  result.save(stream);
  const Result loaded = Result::load(stream);
  EXPECT_EQ(loaded.values, result.values);
  EXPECT_EQ(loaded.covariance, result.covariance);
}

TEST(Limits, TooManyParametersThrow) {
  const Observable x("x", 0, 1);
  std::vector<Shape> shapes;
  std::vector<Expr> yields;
  for (int k = 0; k <= max_parameters; ++k) {
    shapes.push_back(Uniform(x));
    yields.push_back(Parameter(std::to_string(k), 1));
  }
  const std::vector<double> values{0.5};
  const auto body = [&] { fit(Sum(shapes, Yields{yields}), {{"x", values}}); };
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "the limit is 5000",
                      get_error_message<ArgumentError>(body));
}

}  // namespace
}  // namespace femtobarn::stats
