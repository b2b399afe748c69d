// Vertices through the C++ interface, for tracks whose perigees follow from the centres of circles.

#include "femtobarn/tracks/vertices.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "femtobarn/core/error.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "femtobarn/tracks/external_tracks.hpp"

namespace femtobarn::tracks {
namespace {

/// Exact tracks in 2 T, with pT = 1 GeV and diagonal covariances.
struct ExactVertexTracks {
  std::vector<double> parameters, covariance;

  void add_track(const std::array<double, 3>& vertex, double phi, double slope, double charge) {
    const double radius =
        -charge / (2 * gev_per_tesla_mm);  // positive if the centre is to the left
    const double x = vertex[0] - radius * std::sin(phi);
    const double y = vertex[1] + radius * std::cos(phi);
    const double perigee_phi = std::atan2(-x / radius, y / radius);
    const double arc = radius * std::remainder(phi - perigee_phi, 2 * std::numbers::pi);
    parameters.insert(parameters.end(), {std::copysign(std::hypot(x, y), radius) - radius,
                                         vertex[2] - slope * arc, perigee_phi, slope, charge});
    covariance.insert(covariance.end(),
                      {1e-3, 0, 0, 0, 0, 1e-3, 0, 0, 0, 1e-6, 0, 0, 1e-6, 0, 1e-4});
  }

  /// Adds collisions at z = -20 and 30 with 5 and 8 tracks, and a decay from the second.
  static ExactVertexTracks make_event() {
    ExactVertexTracks event;
    for (int i = 0; i < 13; ++i)
      event.add_track({0, 0, i < 5 ? -20.0 : 30.0}, 1.3 * i, 0.2 * i - 1, i % 2 == 0 ? 1 : -1);
    event.add_track({40, 0, 30}, 0.2, 0.1, 1);
    event.add_track({40, 0, 30}, -0.2, -0.1, -1);
    return event;
  }
};

TEST(Vertices, PrimariesAndDecayOfExactTracks) {
  const ExactVertexTracks event = ExactVertexTracks::make_event();
  const auto tracks = from_parameters<double>(event.parameters, event.covariance, {.field = 2.0});
  const double energy = 2 * std::sqrt(1.01 + pion_mass * pion_mass);
  const double mass = std::sqrt(energy * energy - std::pow(2 * std::cos(0.2), 2));
  for (const Device& device : devices()) {
    SCOPED_TRACE(device.name());
    const PrimaryVertices primaries = find_vertices(
        tracks, {.beam_spot = BeamSpot{{0, 0, 0}, {0.01, 0.01, 50}}, .device = device});
    ASSERT_EQ(primaries.size(), 2);
    EXPECT_NEAR(primaries.position[2], 30, 1e-3);
    EXPECT_NEAR(primaries.position[5], -20, 1e-3);
    EXPECT_EQ(to_vector(primaries.n_tracks), (std::vector<std::int32_t>{8, 5}));

    const Decays decays =
        find_decays(tracks, primaries, {.max_pointing_chi2 = 9, .device = device});
    ASSERT_EQ(to_vector(decays.members), (std::vector<std::int64_t>{13, 14}));
    EXPECT_EQ(decays.primary[0], 0);
    EXPECT_NEAR(decays.decay_length[0], 40, 1e-3);
    EXPECT_NEAR(decays.mass[0], mass, 1e-6);

    const std::vector<std::int64_t> members{13, 14, 0, 1, 2, 3};
    const std::vector<std::int64_t> offsets{0, 2, 5, 6};
    const SecondaryVertices vertices = fit_vertices(tracks, members, offsets, {.device = device});
    EXPECT_NEAR(vertices.position[0], 40, 1e-4);
    EXPECT_NEAR(vertices.position[5], -20, 1e-4);
    EXPECT_EQ(get_status_name(vertices.status[2]), "too_few_tracks");
  }
  const std::vector<std::int64_t> first{13};
  const std::vector<std::int64_t> second{14};
  EXPECT_NEAR(pair_mass(tracks, first, second, pion_mass, pion_mass).mass[0], mass, 1e-6);
  EXPECT_THROW(find_vertices(tracks, {.min_tracks = 1}), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::tracks
