// Runs the GPU's form of the algorithms on the host, with the work of each step in a random order.

#include <gtest/gtest.h>

#include <numeric>

#include "calo/clustering/cpu/thread_group.hpp"
#include "calo/clustering/find_clusters.hpp"
#include "calo/clustering/request.hpp"
#include "core/random.hpp"
#include "core/segmented_sort.hpp"
#include "events.hpp"

namespace femtobarn::calo {
namespace {

class ShuffledGroup : public CpuClusteringGroup {
 public:
  static constexpr bool is_serial = false;
  using CpuClusteringGroup::CpuClusteringGroup;

  template <class Body>
  void for_each(u32 count, const Body& body) {
    std::vector<u32> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    for (const u32 i : order) body(i);
  }

  template <class Body>
  void for_each_by_lanes(u32 count, const Body& body) {
    SerialLanes lanes;
    for_each(count, [&](u32 i) { body(lanes, i); });
  }

  template <class Body>
  void for_each_partition(const EventCounters& counters, const Body& body) {
    CpuClusteringGroup::for_each_partition(counters, [&](auto&, SubgroupCounters& subgroup_counters,
                                                         u32 partition, u32 partition_count) {
      body(*this, subgroup_counters, partition, partition_count);
    });
  }

  /// Loads each source once for every lane, as the threads of a warp do.
  template <class LoadSource, class Filter, class Visit>
  void for_each_link(const GeometryTables& tables, const u32* cells, u32 count,
                     const LoadSource& load_source, const Filter& filter, const Visit& visit,
                     const auto&...) {
    constexpr u32 lanes = 4;
    for_each(count * lanes, [&](u32 i) {
      const auto source = load_source(cells[i / lanes]);
      for (u32 j = i % lanes; j < source.link_count; j += lanes) {
        const u32 link = tables.links[source.first_link + j];
        if ((link & source.link_mask) != 0 && filter(source, link)) visit(source, link);
      }
    });
  }

  template <class Key, class GetSegment>
  Key* sort_segments(Key* keys, Key* buffer, u32 count, u32 max_segment_size,
                     const GetSegment& get_segment) {
    return merge_sort_segments(*this, keys, buffer, count, max_segment_size, get_segment);
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): static polymorphism
  void count_perimeters(const Event& event) { count_perimeters_in_parallel(*this, event); }

  static void sort_members(const Scratch&, u32) {}

 private:
  Random random_{1, 0};
};

void expect_order_independence(const Geometry& geometry, View<const float> energy,
                               const Options& options) {
  const Clusters expected = cluster(geometry, {.energy = energy}, options, devices().front());
  ASSERT_GT(expected.size(), 300U);

  const Request request(geometry, {.energy = energy}, {}, FirstStage::grow, options, {});
  const auto cell_count = static_cast<u32>(geometry.n_cells());
  Scratch scratch{};
  Array<std::byte> memory(Scratch::count_bytes(cell_count, cell_count));
  std::memset(memory.data(), 0, memory.size());
  scratch.assign_buffers(memory.data(), cell_count, cell_count);
  EventCounters counters{};
  const Event event(request.job, scratch, counters, 0);

  ShuffledGroup threads(lowest_instruction_set, false);
  find_clusters(threads, event);

  ASSERT_EQ(counters.cluster_count, expected.size());
  for (u32 rank = 0; rank < counters.cluster_count; ++rank) {
    const ClusterRange range = scratch.cluster_ranges[rank];
    ASSERT_EQ(range.output_offset, expected.cell_offsets[rank]);
    for (u32 i = 0; i < range.count; ++i) {
      ASSERT_EQ(counters.cells[range.begin + i],
                static_cast<u32>(expected.cells[range.output_offset + i]));
      ASSERT_EQ(counters.weights[range.begin + i], expected.weights[range.output_offset + i]);
    }
  }
  Array<float> values(expected.values.size());
  compute_event_moments<lowest_instruction_set>(event, values.data());
  EXPECT_TRUE(is_bit_identical<float>(values, expected.values));

  reset_cell_states(threads, scratch, counters);
  EXPECT_TRUE(std::all_of(scratch.states, scratch.states + cell_count, [](const CellState& cell) {
    return (cell.origin_key() | cell.root_and_parent() | cell.parent_id() | cell.grow_round()) == 0;
  }));
}

TEST(OrderIndependence, HoldsInTheAtlasGeometry) {
  const Array<float> energy = simulate_pileup_events(get_atlas(), 1, 20000);
  expect_order_independence(get_atlas(), energy, {});
  expect_order_independence(get_atlas(), energy, {.split = false});
}

TEST(OrderIndependence, HoldsWithTiesAndOneWayLinksBetweenLayers) {
  const Geometry regular = regular_geometry({.n_layers = 3, .n_eta = 60, .n_phi = 60});
  Random random(2, 0);
  Neighbours lists = regular.neighbours();
  for (std::uint16_t& kinds : lists.kinds) {
    if (random.uniform() < 0.2) kinds = 1U << (random.bits() % 12);
  }
  const Geometry geometry(regular.cells(), {}, "MeV", lists);
  std::vector<float> energy(geometry.n_cells());
  for (float& cell_energy : energy) {
    cell_energy =
        static_cast<float>(100 * std::round(random.normal() * (random.uniform() < 0.2 ? 9 : 1)));
  }
  expect_order_independence(geometry, energy, {.secondary_layers = {{0, 2}}});
}

}  // namespace
}  // namespace femtobarn::calo
