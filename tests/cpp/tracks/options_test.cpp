// Every option, the grouping of hits and the derived quantities. These tests also run under the
// sanitizers.

#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <limits>
#include <numeric>

#include "femtobarn/core/error.hpp"
#include "femtobarn/sim/decays.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "femtobarn/tracks/hits.hpp"
#include "support/devices.hpp"
#include "variants.hpp"

namespace femtobarn::tracks {
namespace {

using TrackOptions = DeviceTest;

template <class Real>
void expect_unit_pulls(const Device& device) {
  const SampleWithOptionalArrays<Real> input(501, device.gpu());
  for (auto [name, hits, options] : input.list_variants()) {
    for (const Method method : {Method::broken_line, Method::riemann}) {
      options.method = method;
      options.device = device;
      EXPECT_NEAR(compute_pull_rms(fit(hits, options), input.sample), 1, 0.15) << name;
    }
  }
}

TEST_P(TrackOptions, EachGivesUnitPulls) {
  expect_unit_pulls<float>(GetParam());
  expect_unit_pulls<double>(GetParam());
}

TEST_P(TrackOptions, FitsEachKindOfSimulatedLayerWithoutAField) {
  sim::Tracker tracker = sim::Tracker::barrel(sim::pixel_radii, 0, {.tilt = 0.2});
  tracker.turns = 2;
  for (const double stereo : {0.1, -0.1}) {
    tracker.layers.push_back({.disc = true,
                              .position = 600 + 100 * stereo,
                              .lower = 200,
                              .upper = 900,
                              .strip_length = 20,
                              .stereo = stereo});
  }
  const std::vector<double> momentum{3, 4, 5, 1, 0, 0, 0, 0, 1}, charge{1, 0, -1}, vertex(9);
  const sim::TrackerHits hits = sim::simulate(tracker, {momentum, charge, vertex, muon_mass}, 1);
  ASSERT_EQ(to_vector(hits.offsets), (std::vector<std::int64_t>{0, 6, 6, 6}));
  const Tracks<double> result =
      fit<double>({hits.position, hits.covariance, hits.offsets, hits.strips},
                  {.material = ThinLayers<double>{hits.thickness.view(), hits.normals},
                   .momentum = std::sqrt(50),
                   .device = GetParam()});
  EXPECT_EQ(result.ndf[0], 10 - 4);
  EXPECT_NEAR(result.cot_theta[0], 1, 0.005);
  EXPECT_EQ(result.status[1], Status::too_few_hits);
}

TEST_P(TrackOptions, SpecialValuesGiveStatusOrFiniteRow) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array special_values = {0.0,
                                         Limits::denorm_min(),
                                         1e-30,
                                         1e30,
                                         Limits::max(),
                                         Limits::infinity(),
                                         Limits::quiet_NaN()};
  SampleWithOptionalArrays<double> input(400, host);
  Random random(4, 0);
  for (Array<double>* array : {&input.device_sample.position, &input.device_sample.covariance}) {
    for (int remaining = 200; remaining > 0; --remaining) {
      const double value =
          special_values[random.bits() % special_values.size()] * (remaining % 2 == 0 ? 1 : -1);
      (*array)[random.bits() % array->size()] = value;
    }
  }
  for (auto [name, hits, options] : input.list_variants()) {
    options.device = GetParam();
    const Tracks<double> result = fit(hits, options);
    std::size_t ok_count = 0;
    for (std::size_t i = 0; i < result.size(); ++i) {
      const double* row = &result.covariance[covariance_size * i];
      const double sum =
          std::reduce(row, row + covariance_size, result.d0[i] + result.pt[i] + result.chi2[i]);
      ok_count += result.status[i] == Status::ok ? 1 : 0;
      EXPECT_TRUE(result.status[i] == Status::ok ? std::isfinite(sum) : sum == 0) << name << i;
    }
    EXPECT_TRUE(ok_count > 100 && ok_count < 350) << name << ": " << ok_count;
  }
}

TEST_P(TrackOptions, DerivesMomentaMassesAndOtherConventions) {
  const int gpu = GetParam().gpu();
  const SampleWithOptionalArrays<double> input(3, gpu);
  for (const Method method : {Method::prefit, Method::broken_line}) {
    const Tracks<double> result =
        fit(input.device_sample.hits(), {.field = 3.8, .method = method, .device = GetParam()});
    const double pt = to_vector(result.pt)[0];
    const std::vector<double> p = to_vector(momentum(result).momentum);
    const double norm = std::hypot(p[0], p[1], p[2]);
    EXPECT_NEAR(std::hypot(p[0], p[1]), pt, 1e-9);
    const auto get_parameter = [&](Convention convention, int i) {
      return std::abs(to_vector(convert(result, convention, 3.8).parameters)[i]);
    };
    EXPECT_NEAR(get_parameter(Convention::acts, 4), 1 / norm, 1e-9);
    EXPECT_NEAR(get_parameter(Convention::cms, 0), 1 / norm, 1e-9);
    EXPECT_NEAR(get_parameter(Convention::edm4hep, 2), gev_per_tesla_mm * 3.8 / pt, 1e-12);
    const Array<std::int64_t> index(std::vector<std::int64_t>{0, 3}, gpu);
    const auto first = index.view().subview(0, 1);
    EXPECT_NEAR(to_vector(pair_mass(result, first, first, 1, 1).mass)[0], 2, 1e-9);
    EXPECT_THROW(pair_mass(result, index, index, 1, 1), ArgumentError);
  }
  const Array<double> covariance = global_covariance<double>(
      {.sigma_u = 0.010, .sigma_v = 0.025, .position = input.device_sample.position});
  for (std::size_t i = 0; const double value : to_vector(covariance)) {
    EXPECT_NEAR(value, input.sample.covariance[i++], 1e-7);
  }
  const Array<double> u(std::vector<double>{2, 0, 0}, gpu), v(std::vector<double>{0, 0, 1}, gpu);
  EXPECT_EQ(to_vector(global_covariance<double>({u, v, 2, 3, 0.5})),
            (std::vector<double>{4, 0, 0, 3, 0, 9}));
}

TEST_P(TrackOptions, FindsOppositeChargePairsWithinEvents) {
  const std::vector<double> charge{1, -1, -1, 1, 0, -1}, vertex(18);
  std::vector<double> momentum;
  for (std::size_t i = 0; i < charge.size(); ++i) momentum.insert(momentum.end(), {2, 1, 1});
  const sim::TrackerHits hits =
      sim::simulate(sim::Tracker::barrel(sim::pixel_radii), {momentum, charge, vertex}, 1);
  const Tracks<double> result = fit<double>({hits.position, hits.covariance, hits.offsets},
                                            {.field = 3.8, .device = GetParam()});
  const std::vector<std::int64_t> event{7, -2, 7, -2, 7, 7};
  const TrackPairs pairs = find_opposite_charge_pairs(result, event);
  EXPECT_EQ(to_vector(pairs.positive), (std::vector<std::int64_t>{0, 0, 3}));
  EXPECT_EQ(to_vector(pairs.negative), (std::vector<std::int64_t>{2, 5, 1}));
  EXPECT_EQ(find_opposite_charge_pairs(result).positive.size(), 6U);
  EXPECT_THROW(find_opposite_charge_pairs(result, event, 2), ArgumentError);
}

TEST_P(TrackOptions, ThreadsShareAWorkspace) {
  for (const int gpu : {host, GetParam().gpu()}) {
    const SampleWithOptionalArrays<float> input(3000, gpu);
    Workspace workspace;
    const auto run_fit = [&] {
      Tracks<float> result;
      fit(input.device_sample.hits(), {.field = 3.8, .residuals = true, .device = GetParam()},
          result, workspace);
      return to_vector(result.hit_chi2);
    };
    std::vector<std::future<std::vector<float>>> results(4);
    for (auto& result : results) result = std::async(std::launch::async, run_fit);
    const std::vector<float> expected = run_fit();
    for (auto& result : results) EXPECT_TRUE(result.get() == expected);
  }
}

FEMTOBARN_ON_EVERY_DEVICE(TrackOptions);

TEST(TrackParameters, CovarianceIsTheUpperTriangleByRows) {
  int expected = 0;
  for (int row = 0; row < parameter_count; ++row) {
    for (int column = row; column < parameter_count; ++column, ++expected) {
      const auto first = static_cast<Parameter>(row);
      const auto second = static_cast<Parameter>(column);
      EXPECT_EQ(get_covariance_index(first, second), expected);
      EXPECT_EQ(get_covariance_index(second, first), expected);
    }
  }
}

TEST(HelixPoints, FollowTheCircleThroughSeveralTurns) {
  constexpr double radius = 100;  // about (0, -100), since a positive charge turns clockwise
  std::vector<double> position;
  for (const double angle : {1.0, 4.0, 7.0, 9.0}) {
    position.insert(position.end(),
                    {radius * std::sin(angle), radius * (std::cos(angle) - 1), 50 * angle});
  }
  const double q_over_pt = 1 / (gev_per_tesla_mm * 2 * radius);
  const std::vector<double> points =
      compute_helix_points({0, 0, 0, 0.5, q_over_pt}, 2, position, {0, 0, 0}, 10);
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_NEAR(points[i], 0, 1e-9);
    EXPECT_NEAR(points[12 + i], position[3 + i], 1e-6);  // point k is at the angle k
    EXPECT_NEAR(points[27 + i], position[9 + i], 1e-6);
  }
  EXPECT_THROW(compute_helix_points({}, 2, {}, {}, 10), ArgumentError);
}

TEST(GroupHits, UndoesAShuffleWithinEachEvent) {
  const Sample<double> sample = simulate_sample<double>(sim::Tracker::barrel(sim::full_radii), 300);
  const std::vector<std::int64_t> events{0, 0, 50, 1500, 1500, 3000};
  std::vector<std::int64_t> rows(3000);
  std::iota(rows.begin(), rows.end(), 0);
  for (std::size_t i = 1; i < events.size(); ++i) {
    std::shuffle(rows.begin() + events[i - 1], rows.begin() + events[i], Random(i, 0));
  }
  std::vector<double> x, y, z;
  std::vector<float> descending;
  std::vector<std::int64_t> ids;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    x.push_back(sample.position[3 * i]);
    y.push_back(sample.position[3 * i + 1]);
    z.push_back(sample.position[3 * i + 2]);
    descending.push_back(-static_cast<float>(i));
    ids.push_back((rows[i] / 10 % 150 - 70) * 0x123456789ABCDE);
  }
  const std::vector<FloatColumn> columns{View<const double>(x), View<const double>(y),
                                         View<const double>(z)};
  const Array<double> position = interleave_columns(columns, rows);
  const Array<double> order =
      interleave_columns(std::vector<FloatColumn>{View<const float>(descending)}, rows);
  const Grouping outwards = group_hits({ids, position, {}, events});
  const Grouping inwards = group_hits({ids, position, order, events});
  EXPECT_EQ(to_vector(outwards.offsets), sample.offsets);
  for (std::int64_t i = 0; i < 3000; ++i) {
    ASSERT_EQ(rows[outwards.rows[i]], i);
    ASSERT_EQ(rows[inwards.rows[i]], i / 10 * 10 + 9 - i % 10);
  }
  EXPECT_THROW(interleave_columns(columns, events), ArgumentError);
  EXPECT_EQ(group_hits({}).offsets.size(), 1U);
}

TEST(GroupHits, RefusesOrMarksAnUnknownDirection) {
  const std::vector<std::int64_t> ids(4, 7);
  const std::vector<double> position{30, -300, 1, 30, 300, 7, 30, -100, 3, 30, 100, 5};
  EXPECT_THROW(group_hits({ids, position}), ArgumentError);

  const Grouping marked =
      group_hits({.track_id = ids, .position = position, .mark_unknown_direction = true});
  const Hits<double> hits{.position = position,
                          .offsets = marked.offsets,
                          .unknown_direction = marked.unknown_direction};
  EXPECT_EQ(fit(hits, {.field = 3.8, .method = Method::prefit}).status[0],
            Status::unknown_direction);

  const Grouping downward =
      group_hits({.track_id = ids, .position = position, .direction = FlightDirection::negative_y});
  EXPECT_EQ(to_vector(downward.rows), (std::vector<std::int64_t>{1, 3, 2, 0}));
  EXPECT_TRUE(downward.unknown_direction.empty());
}

TEST(GlobalCovariance, PutsTheSecondAxisOfADiscAlongTheRadius) {
  std::vector<double> position;
  for (int i = 0; i < 40; ++i)
    position.insert(position.end(), {0, 50.0 + i, 600.0 + 300 * (i % 2)});
  const Array<double> covariance =
      global_covariance<double>({.sigma_u = 0.5, .sigma_v = 0.25, .position = position});
  EXPECT_EQ(to_vector(covariance.view().subview(0, 6)),
            (std::vector<double>{0.25, 0, 0.0625, 0, 0, 0}));
}

TEST(Collisions, UseNewSeedByDefault) {
  EXPECT_NE(sim::z_events(2).pt, sim::z_events(2).pt);
  EXPECT_EQ(sim::z_events(2, {.seed = 0}).pt, sim::z_events(2, {.seed = 0}).pt);
}

TEST(Collisions, ContainZDecayAndPileUp) {
  const sim::Particles particles = sim::z_events(200, {sim::Species::electron, 3, 2.5, 9});
  std::vector<std::int64_t> offsets;
  for (std::int64_t event = 0; event <= 200; ++event) {
    offsets.push_back(std::ranges::lower_bound(particles.event, event) - particles.event.begin());
  }
  std::vector<double> masses =
      sim::leading_pair_mass(offsets, particles.pt, particles.eta, particles.phi);
  std::ranges::sort(masses);
  EXPECT_NEAR(masses[100], sim::z_mass, 0.5);
  EXPECT_NEAR(static_cast<double>(particles.pt.size()) / 200, 2 + 3 * 5 * 3.5, 8);
  EXPECT_THROW(sim::z_events(std::size_t{1} << 40), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::tracks
