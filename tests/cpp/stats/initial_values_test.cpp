// Peak finding and initial values through the C++ interface.

#include "femtobarn/stats/initial_values.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "femtobarn/stats.hpp"

namespace femtobarn::stats {
namespace {

/// Returns 600 events at 70 with a sigma of 1.5, on an exponential with the slope -1/40.
std::vector<double> draw_peak_on_exponential() {
  std::mt19937_64 engine(1);
  std::normal_distribution signal(70.0, 1.5);
  std::exponential_distribution background(1.0 / 40);
  std::vector<double> values(8000);
  for (std::size_t row = 0; row < values.size(); ++row)
    values[row] = row < 600 ? signal(engine) : background(engine);
  return values;
}

TEST(InitialValues, FindPeaksAllowsForRoundedFloats) {
  std::vector<float> channels;
  for (const double value : draw_peak_on_exponential())
    channels.push_back(static_cast<float>(std::round(value)));
  const Observable x("x", 0.5, 99.5);
  const std::vector<Peak> peaks = find_peaks(Data{{"x", channels}}, x);
  ASSERT_EQ(peaks.size(), 1U);
  EXPECT_NEAR(peaks[0].position, 70, 0.3);
  EXPECT_NEAR(peaks[0].sigma, 1.5, 0.3);
  EXPECT_NEAR(peaks[0].event_count, 600, 90);
  EXPECT_GT(peaks[0].significance, 15);
  EXPECT_THROW(find_peaks(Data{{"x", channels}}, x, {.max_peaks = 0}), ArgumentError);
  EXPECT_THROW(find_peaks(Histogram{{{"x", {0.5, 50, 99.5}}}, {1}}, x), ArgumentError);
}

TEST(InitialValues, EstimateStartLeadsTheFitToThePeak) {
  const std::vector<double> values = draw_peak_on_exponential();
  const Data data{{"x", values}};
  const Observable x("x", 0, 100);
  const Sum model({Gaussian(x, Parameter("mean", 3, 0, 100), 2.0 * Parameter("half_sigma", 0.1)),
                   Exponential(x, Parameter("slope", 1))},
                  Yields{{Parameter("signal", 1, 0, 1e6), Parameter("background", 1, 0, 1e6)}});
  const Values start = estimate_start(model, data);
  EXPECT_NEAR(start.at("mean"), 70, 0.3);
  EXPECT_NEAR(start.at("half_sigma"), 0.75, 0.15);
  EXPECT_NEAR(start.at("slope"), -0.025, 0.002);
  const Result result = fit(Likelihood(model, data), {.start = start, .retries = 0});
  EXPECT_TRUE(result.valid);
  EXPECT_NEAR(result.values.at("signal"), 600, 90);
}

}  // namespace
}  // namespace femtobarn::stats
