#include "femtobarn/calo/hits.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "femtobarn/core/error.hpp"
#include "support/devices.hpp"

namespace femtobarn::calo {
namespace {

using CaloHits = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(CaloHits);

TEST_P(CaloHits, LinksHitsWithinTheDistanceInEachEvent) {
  const std::vector<float> position{1500, 0, 0, 0, 1500, 0, 1505, 0, 0, 1510, 0, 0};
  const std::vector<float> energy{1, 0.5, 2, 4};
  const std::vector<std::int64_t> offsets{0, 3, 4};
  const Hits hits{.position = position, .energy = energy, .offsets = offsets};
  const Clusters clusters = cluster_hits(hits, {.distance = 10}, {}, GetParam());
  EXPECT_EQ(to_vector(clusters[Moment::energy]), (std::vector<float>{3, 0.5, 4}));
  const std::vector<FourVector> vectors = to_four_vectors(clusters);
  EXPECT_NEAR(vectors[0].px, 3, 1e-6);
  EXPECT_NEAR(vectors[1].py, 0.5, 1e-6);
  EXPECT_THROW(cluster_hits({.position = energy, .energy = energy}), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::calo
