// Extrapolation and matching through the C++ interface, against the closed form of a circle.

#include "femtobarn/tracks/extrapolation.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "femtobarn/core/error.hpp"
#include "femtobarn/tracks/matching.hpp"

namespace femtobarn::tracks {
namespace {

constexpr double circle_radius = 2000;
constexpr double circle_slope = 0.5;

/// Returns the point at `radius` of a helix that leaves the origin along x and turns left.
std::array<double, 3> compute_circle_point(double radius) {
  const double phi = std::asin(radius / (2 * circle_radius));
  return {radius * std::cos(phi), radius * std::sin(phi), circle_slope * 2 * circle_radius * phi};
}

Tracks<double> fit_circle(const Options<double>& options) {
  std::vector<double> position;
  std::vector<double> covariance;
  for (const double radius : {50, 150, 250, 350}) {
    for (const double coordinate : compute_circle_point(radius)) position.push_back(coordinate);
    covariance.insert(covariance.end(), {0, 0, 1e-4, 0, 0, 1e-4});
  }
  const std::vector<std::int64_t> offsets{0, 4};
  return fit<double>({position, covariance, offsets}, options);
}

TEST(Extrapolation, ReachesCylindersBeforeBetweenAndAfterHits) {
  for (const Device& device : devices()) {
    const Tracks<double> fitted =
        fit_circle({.field = 2.0, .device = device, .energy_loss = {}, .hit_states = true});
    for (const double radius : {20, 200, 1500}) {
      const auto states = extrapolate(fitted, {Surface::cylinder(radius)}, {.device = device});
      ASSERT_EQ(states.status[0], Status::ok);
      const std::array<double, 3> expected = compute_circle_point(radius);
      for (int i = 0; i < 3; ++i) EXPECT_NEAR(states.position[i], expected[i], 1e-3);

      const std::vector<double> centroids{0, 0, 5000, expected[0], expected[1], expected[2] + 1};
      const auto matches =
          match_clusters(states, {.position = centroids}, {.max_distance = 2, .device = device});
      EXPECT_EQ(matches.cluster[0], 1);
    }
  }
}

TEST(Extrapolation, RequiresTheStatesThatItStartsFrom) {
  EXPECT_THROW(extrapolate(fit_circle({.field = 2.0}), {Surface::disc(900)}), ArgumentError);
  const Tracks<double> fitted = fit_circle({.field = 2.0, .end_states = true});
  EXPECT_EQ(extrapolate(fitted, {Surface::cylinder(200)}).status[0], Status::between_hits);
  EXPECT_EQ(extrapolate(fitted, {Surface::plane({900, 0, 0}, {1, 0, 0})}).status[0], Status::ok);
}

}  // namespace
}  // namespace femtobarn::tracks
