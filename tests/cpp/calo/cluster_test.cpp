#include <gtest/gtest.h>

#include <future>
#include <numeric>

#include "calo/event/scratch.hpp"
#include "events.hpp"
#include "femtobarn/core/error.hpp"
#include "support/devices.hpp"

namespace femtobarn::calo {
namespace {

using Calo = DeviceTest;

TEST_P(Calo, RunsTheExampleOfTheManual) {
  const Geometry geometry = regular_geometry({.n_layers = 4, .n_eta = 64, .n_phi = 64});
  std::vector<float> energy(geometry.n_cells());
  energy[geometry.locate(1, 0.3, 1.0)] = 5000;

  const Options options{.seed_threshold = 5, .moments = {{Moment::second_r}}};
  const Clusters clusters = cluster(geometry, {.energy = energy}, options, GetParam());
  ASSERT_EQ(clusters.size(), 1U);
  EXPECT_EQ(clusters[Moment::energy][0], 5000);
  EXPECT_NEAR(clusters[Moment::eta][0], 0.3, 0.03);
  EXPECT_NE(
      get_error_message<ArgumentError>([&] { std::ignore = clusters[Moment::mass]; }).find("mass"),
      std::string::npos);
}

TEST_P(Calo, IsBitIdenticalForAnyThreadCount) {
  const Array<float> energy = simulate_pileup_events(get_atlas(), 5, 8000);
  const Clusters first = cluster(get_atlas(), {.energy = energy}, {}, GetParam());
  EXPECT_GT(first.size(), 1000U);
  const int original_thread_count = thread_count();
  for (const int count : {1, 3}) {
    set_thread_count(count);
    EXPECT_TRUE(is_bit_identical(first, cluster(get_atlas(), {.energy = energy}, {}, GetParam())));
  }
  set_thread_count(original_thread_count);
}

TEST_P(Calo, IsBitIdenticalForAnyBatchSize) {
  const Geometry geometry = regular_geometry({.n_layers = 3, .n_eta = 40, .n_phi = 40});
  const std::size_t n_cells = geometry.n_cells();
  const Array<float> energy = simulate_pileup_events(geometry, 300, 40);
  const Clusters batch = cluster(geometry, {.energy = energy}, {}, GetParam());
  for (const std::size_t event : {0, 150, 299}) {
    const Clusters single_event = cluster(
        geometry, {.energy = energy.view().subview(event * n_cells, n_cells)}, {}, GetParam());
    ASSERT_GT(single_event.size(), 0U);
    ASSERT_EQ(single_event.size(), batch.event_offsets[event + 1] - batch.event_offsets[event]);
    for (const Moment moment : single_event.moments) {
      EXPECT_TRUE(
          is_bit_identical(single_event[moment],
                           batch[moment].subview(batch.event_offsets[event], single_event.size())));
    }
  }
}

TEST_P(Calo, SharesAGeometryBetweenThreads) {
  const Array<float> energy(simulate_pileup_events(get_atlas(), 2, 5000), GetParam().gpu());
  const auto run_clustering = [&] {
    return cluster(get_atlas(), {.energy = energy}, {}, GetParam());
  };
  const Clusters expected = run_clustering();
  EXPECT_EQ(expected.cells.gpu(), GetParam().gpu());
  std::vector<std::future<Clusters>> results(4);
  for (auto& result : results) result = std::async(std::launch::async, run_clustering);
  for (auto& result : results) EXPECT_TRUE(is_bit_identical(result.get(), expected));
  get_atlas().release_scratch();
  EXPECT_TRUE(is_bit_identical(run_clustering(), expected));
}

TEST_P(Calo, AllowsSeveralPendingCalls) {
  const Array<float> energy(simulate_pileup_events(get_atlas(), 1, 5000), GetParam().gpu());
  PendingClusters first(get_atlas(), {.energy = energy}, {}, GetParam());
  PendingClusters second(get_atlas(), {.energy = energy}, {.split = false}, GetParam());
  {
    const PendingClusters abandoned(get_atlas(), {.energy = energy}, {}, GetParam());
  }
  const Clusters grown = second.wait();
  EXPECT_TRUE(is_bit_identical(
      first.wait(), split(get_atlas(), {.energy = energy}, grown.lists(), {}, GetParam())));
  EXPECT_THROW(first.wait(), ArgumentError);
}

FEMTOBARN_ON_EVERY_DEVICE(Calo);

TEST(Scratch, UsesAtMost64BytesPerCell) {
  for (const u32 n_cells : {100'000U, 187'652U, 10'000'000U}) {
    EXPECT_LE(Scratch::count_bytes(n_cells, get_initial_group_capacity(n_cells)), 64.0 * n_cells);
  }
}

TEST(Scratch, ClearsTheEntryMapBeforeTheEpochOverflows) {
  EpochCounter epochs;
  int clear_count = 0;
  u32 previous_epoch = 0;
  for (int i = 0; i < 300; ++i) {
    const int previous_clear_count = clear_count;
    const u32 epoch = epochs.advance(max_cells, [&] { ++clear_count; });
    EXPECT_TRUE(i == 0 || clear_count > previous_clear_count ||
                epoch >= previous_epoch + max_cells);
    EXPECT_TRUE(epoch > 0 && epoch + max_cells - 1 <= UINT32_MAX);
    previous_epoch = epoch;
  }
  EXPECT_EQ(clear_count, 2);
}

}  // namespace
}  // namespace femtobarn::calo
