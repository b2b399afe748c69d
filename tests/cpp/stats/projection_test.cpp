// Projections of fits, compared with closed forms.

#include <cmath>
#include <numbers>

#include "femtobarn/stats.hpp"
#include "femtobarn/stats/asymmetry.hpp"
#include "femtobarn/stats/projection.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

double compute_normal_cdf(double z) { return 0.5 * std::erfc(-z / std::numbers::sqrt2); }

/// Returns a Gaussian of width 0.5 on a flat background, for x in [-5, 5].
Shape make_peak_model(const Parameter& signal_yield) {
  const Observable x("x", -5, 5);
  return Sum({Gaussian(x, Parameter("mean", 0), 0.5), Uniform(x)},
             Yields{{signal_yield, Parameter("background", 1000, 0)}});
}

class ProjectionTest : public ::testing::Test {
 protected:
  Parameter signal_yield_{"signal", 500, 0};
  Shape model_ = make_peak_model(signal_yield_);
  Events events_ = generate(model_, 1500, {.seed = 1});
};

TEST_F(ProjectionTest, MatchesHistogramIntegralsAndDeviances) {
  const Result result = fit(model_, events_);
  const Projection projection = project(result, {.bins = 20});
  ASSERT_EQ(projection.edges.size(), 21U);
  ASSERT_EQ(projection.components.size(), 2U);
  std::vector<double> counts(20);
  for (const double x : to_vector(events_.at("x")))
    ++counts.at(static_cast<std::size_t>(2 * (x + 5)));
  EXPECT_EQ(projection.counts, counts);

  const double mean = result.values.at("mean");
  const double signal = result.values.at("signal");
  const double background = result.values.at("background");
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    const double lower = -5 + 0.5 * static_cast<double>(bin);
    const double peak = signal * (compute_normal_cdf((lower + 0.5 - mean) / 0.5) -
                                  compute_normal_cdf((lower - mean) / 0.5));
    const double expected = peak + background / 20;
    const double deviance =
        2 * (expected - counts[bin] + counts[bin] * std::log(counts[bin] / expected));
    EXPECT_NEAR(projection.components[0].expected[bin], peak, 1e-9);
    EXPECT_NEAR(projection.expected[bin], expected, 1e-9);
    EXPECT_NEAR(projection.pulls[bin], std::copysign(std::sqrt(deviance), counts[bin] - expected),
                1e-6);
  }
  for (std::size_t k = 0; k < projection.grid.size(); ++k) {
    const double z = (projection.grid[k] - mean) / 0.5;
    EXPECT_NEAR(
        projection.curve[k],
        signal * std::exp(-0.5 * z * z) / std::sqrt(0.5 * std::numbers::pi) + background / 10,
        1e-9);
  }
}

TEST_F(ProjectionTest, HasGarwoodErrorsAndMasksBinsBetweenRanges) {
  const Histogram histogram{{{"x", {-5, -3, -1, 1, 5}}}, {0, 1, 99, 3}};
  const Shape flat = Sum({Uniform(Observable("x", -5, 5))}, Yields{{signal_yield_}});
  const Projection projection =
      project(fit(Likelihood(flat, histogram, {.ranges = {{"x", {{-5, -1}, {1, 5}}}}})));
  EXPECT_EQ(projection.is_fitted, (std::vector{true, true, false, true}));
  EXPECT_EQ(projection.counts, (std::vector<double>{0, 1, 0, 3}));
  EXPECT_EQ(projection.bin_scales, (std::vector<double>{1, 1, 1, 0.5}));
  EXPECT_TRUE(std::isnan(projection.pulls[2]));
  EXPECT_NEAR(projection.upper_errors[0], -std::log(compute_normal_cdf(-1)), 1e-9);
  EXPECT_NEAR(projection.lower_errors[1], 1 + std::log(compute_normal_cdf(1)), 1e-9);
}

TEST_F(ProjectionTest, BlindedYieldLeavesOnlyPulls) {
  const Projection blinded =
      project(fit(make_peak_model(signal_yield_.blinded("key", 50)), events_));
  EXPECT_TRUE(blinded.is_blinded);
  EXPECT_TRUE(blinded.components.empty());
  for (const auto* array : {&blinded.counts, &blinded.lower_errors, &blinded.upper_errors,
                            &blinded.curve, &blinded.expected})
    EXPECT_TRUE(array->empty());
  const std::vector<double> pulls = project(fit(model_, events_)).pulls;
  ASSERT_EQ(blinded.pulls.size(), pulls.size());
  for (std::size_t bin = 0; bin < pulls.size(); ++bin)
    EXPECT_NEAR(blinded.pulls[bin], pulls[bin], 1e-3);
}

TEST_F(ProjectionTest, PartitionsMatchWholeDataSet) {
  const Result result = fit(model_, events_);
  const Column column = events_.at("x").view();
  std::vector<Likelihood> partitions;
  for (const Column& rows :
       {column.slice_rows(0, 400), column.slice_rows(400, 0), column.slice_rows(400, 1100)})
    partitions.emplace_back(model_, Data{{"x", rows}}, LikelihoodOptions{.is_partition = true});
  std::vector<PartialProjection> partials;
  const Projection merged =
      project(result, {}, [&](const ProjectionOptions& options, const Values& values) {
        for (const Likelihood& partition : partitions)
          partials.push_back(project_partition(partition, options, values));
        return partials;
      });
  const Projection expected = project(result);
  ASSERT_EQ(merged.counts, expected.counts);
  for (std::size_t bin = 0; bin < expected.pulls.size(); ++bin)
    EXPECT_NEAR(merged.pulls[bin], expected.pulls[bin], 1e-9);

  partials[1].channels[0][1].pop_back();
  EXPECT_THROW(project(result, {}, [&](const auto&, const auto&) { return partials; }),
               ArgumentError);
  partials.clear();
  EXPECT_THROW(project(result, {}, [&](const auto&, const auto&) { return partials; }),
               ArgumentError);
}

TEST(AsymmetryTest, ForwardBackwardCurveIsLinearInTheOtherObservable) {
  const Observable x("x", 0, 1);
  const Observable c("c", -1, 1);
  const Formula model({x, c}, 1 + Parameter("a", 0.5, -1, 1) * x * c);
  const Result result = fit(model, generate(model, 500, {.seed = 1}));
  const Asymmetry asymmetry =
      project_asymmetry(result, split_by_sign({.observable = "x", .bins = 2, .band = true}, {"c"}));
  ASSERT_EQ(asymmetry.values.size(), 2U);
  for (std::size_t k = 0; k < asymmetry.grid.size(); ++k) {
    EXPECT_NEAR(asymmetry.curve[k], result.values.at("a") * asymmetry.grid[k] / 2, 1e-9);
    EXPECT_NEAR(asymmetry.curve_errors[k], result.errors.at("a") * asymmetry.grid[k] / 2, 1e-7);
  }
}

TEST_F(ProjectionTest, RejectsInvalidOptions) {
  const Result result = fit(model_, events_);
  const auto get_message = [&](const ProjectionOptions& options) {
    return get_error_message<ArgumentError>([&] { project(result, options); });
  };
  EXPECT_EQ(get_message({.observable = "y"}),
            "the model has no observable 'y'; give observable= as one of 'x'");
  EXPECT_EQ(get_message({.category = 2}), "the model has no category 2");
  EXPECT_EQ(get_message({.bins = 0}), "bins is 0; it must be from 1 to 10000");
  EXPECT_THROW(project(Result()), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::stats
