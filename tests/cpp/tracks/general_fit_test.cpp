// The options that need the general fit. These tests also run under the sanitizers.

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "femtobarn/core/error.hpp"
#include "femtobarn/tracks/diagnostics.hpp"
#include "sample.hpp"
#include "support/devices.hpp"

namespace femtobarn::tracks {
namespace {

using GeneralFit = DeviceTest;

/// Returns a tracker of ten layers and a beam pipe, in a field that falls by 5% along z.
sim::Tracker make_mapped_tracker() {
  const std::vector<double> r{0, 1000}, z{-2000, 0, 2000};
  const std::vector<double> values{0, 3.6, 0, 3.8, 0, 3.6, -0.05, 3.6, 0, 3.8, 0.05, 3.6};
  sim::Tracker tracker = sim::Tracker::barrel(sim::full_radii);
  tracker.field_map = FieldMap::cylindrical(r, z, values);
  tracker.passive = {PassiveLayer::cylinder(22, 0.01)};
  return tracker;
}

/// Returns options for the single pass, and for the iteration with every result.
template <class Real>
std::vector<Options<Real>> list_general_options(const sim::Tracker& tracker, const Device& device) {
  std::vector<Options<Real>> list(
      2, {.field = tracker.field_map.value(), .device = device, .passive = tracker.passive});
  list[1].outlier_chi2 = 25;
  list[1].end_states = list[1].unbiased_residuals = true;
  return list;
}

TEST_P(GeneralFit, HasUnitPullsInAMapBehindABeamPipe) {
  const sim::Tracker tracker = make_mapped_tracker();
  const Sample<float> sample = simulate_sample<float>(tracker, 501);
  const DeviceSample<float> device_sample(sample, GetParam().gpu());
  for (const Options<float>& options : list_general_options<float>(tracker, GetParam())) {
    const Tracks<float> result = fit(device_sample.hits(), options);
    EXPECT_NEAR(compute_pull_rms(result, sample), 1, 0.15);
    EXPECT_FLOAT_EQ(to_vector(compute_error(result, Parameter::d0))[0],
                    std::sqrt(to_vector(result.covariance)[0]));
    if (!options.end_states) continue;
    const std::vector<float> last_state = to_vector(result.last_state);
    EXPECT_NEAR(std::hypot(last_state[0], last_state[1]), 692, 0.1);
  }
}

TEST_P(GeneralFit, SpecialValuesGiveStatusOrFiniteRow) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array special_values = {0.0, 1e-30, -1e30, Limits::infinity(),
                                         Limits::quiet_NaN()};
  const sim::Tracker tracker = make_mapped_tracker();
  Sample<double> sample = simulate_sample<double>(tracker, 100);
  Random random(4, 0);
  for (std::vector<double>* array : {&sample.position, &sample.covariance}) {
    for (std::size_t i = 0; i < 50; ++i) {
      (*array)[random.bits() % array->size()] = special_values[i % special_values.size()];
    }
  }
  for (const Options<double>& options : list_general_options<double>(tracker, GetParam())) {
    const Tracks<double> result = fit(sample.hits(), options);
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double* row = &result.covariance[covariance_size * i];
      const double sum = std::reduce(row, row + covariance_size, result.d0[i] + result.chi2[i]);
      EXPECT_TRUE(result.status[i] == Status::ok ? std::isfinite(sum) : sum == 0) << i;
      EXPECT_LT(static_cast<int>(result.status[i]), status_count);
    }
    EXPECT_GT(std::ranges::count(to_vector(result.status), Status::ok), 25);
  }
}

TEST_P(GeneralFit, LongTracksNeedAMaterialWhoseScaleCanBeEstimated) {
  std::vector<double> radii(40);
  for (std::size_t i = 0; i < radii.size(); ++i) radii[i] = 30 + 15 * static_cast<double>(i);
  const Sample<float> sample =
      simulate_sample<float>(sim::Tracker::barrel(radii, 3.8, {.thickness = 0.002}), 100);
  const DeviceSample<float> device_sample(sample, GetParam().gpu());
  Options<float> options{.field = 3.8, .device = GetParam()};
  EXPECT_THROW(fit(device_sample.hits(), options), ArgumentError);
  options.material = ThinLayers<float>{0.001};
  const MaterialEstimate estimate = estimate_material(device_sample.hits(), options);
  EXPECT_NEAR(estimate.scale, 2, 3 * estimate.error);
  EXPECT_LT(estimate.error, 0.2);
}

FEMTOBARN_ON_EVERY_DEVICE(GeneralFit);

}  // namespace
}  // namespace femtobarn::tracks
