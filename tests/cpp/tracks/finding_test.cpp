// Track finding through the C++ interface, on exact helices.

#include "femtobarn/tracks/finding.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "femtobarn/core/error.hpp"

namespace femtobarn::tracks {
namespace {

constexpr int helix_count = 40;
constexpr int helix_layer_count = 6;
constexpr double helix_field = 2;

double get_helix_pt(std::int64_t index) { return 0.3 + 0.1 * static_cast<double>(index); }

/// Helices from the origin, whose hits are listed layer by layer from the outside.
struct HelixEvent {
  std::vector<double> position, covariance;
  std::vector<Layer> layers;

  HelixEvent() {
    for (int layer = helix_layer_count; layer > 0; --layer) {
      const double radius = 50.0 * layer;
      layers.push_back({.position = radius, .extent = {-600, 600}, .thickness = 0.01});
      for (int i = 0; i < helix_count; ++i) {
        const double bending_radius = get_helix_pt(i) / (0.299792458e-3 * helix_field);
        const double turn = std::asin(radius / (2 * bending_radius));
        const double phi = 2.4 * i + turn;
        const double z = (0.05 * i - 1) * 2 * bending_radius * turn;
        position.insert(position.end(), {radius * std::cos(phi), radius * std::sin(phi), z});
        covariance.insert(covariance.end(), {1e-4, 0, 1e-4, 0, 0, 1e-4});
      }
    }
  }
};

TEST(Finding, GroupsAndOrdersTheHitsOfHelices) {
  const HelixEvent event;
  const Detector detector(event.layers);
  const EventHits<double> hits{event.position, event.covariance};
  for (const Device& device : devices()) {
    const FoundTracks found = find_tracks(hits, detector, {.field = helix_field, .device = device});
    ASSERT_EQ(found.size(), helix_count);
    EXPECT_EQ(found.status, std::vector{EventStatus::ok});
    const Tracks<double> fitted =
        fit(found, hits, detector, {.field = helix_field, .device = device, .energy_loss = {}});
    for (int track = 0; track < helix_count; ++track) {
      ASSERT_EQ(found.offsets[track + 1], (track + 1) * helix_layer_count);
      const std::int64_t helix = found.hits[found.offsets[track]] % helix_count;
      for (int i = 0; i < helix_layer_count; ++i)
        EXPECT_EQ(found.hits[found.offsets[track] + i],
                  (helix_layer_count - 1 - i) * helix_count + helix);
      EXPECT_NEAR(fitted.pt[track], get_helix_pt(helix), 1e-6);
    }
  }
}

TEST(Finding, DefaultPassesEndWithoutABeamConstraint) {
  const Detector detector(HelixEvent().layers);
  EXPECT_TRUE(std::isinf(make_default_passes(detector, {.field = helix_field}).back().d0_sigma));
  for (const FindingPass& pass :
       make_default_passes(detector, {.field = helix_field, .min_pt = 0.9, .max_d0 = 0})) {
    EXPECT_GE(pass.min_pt, 0.9);
    EXPECT_LT(pass.d0_sigma, 1);
  }
}

TEST(Finding, RefusesArraysOfTheWrongSize) {
  const HelixEvent event;
  const Detector detector(event.layers);
  EXPECT_THROW(
      find_tracks<double>({event.position, event.position}, detector, {.field = helix_field}),
      ArgumentError);
  const std::vector<std::int64_t> rows{helix_count * helix_layer_count};
  const std::vector<std::int32_t> layers{0};
  EXPECT_THROW(
      gather_track_hits<double>({event.position, event.covariance}, detector, rows, layers),
      ArgumentError);
}

}  // namespace
}  // namespace femtobarn::tracks
