// Every option and kind of input. The Python tests check the results against a reference
// implementation; these tests also run under the sanitizers.

#include <gtest/gtest.h>

#include <limits>
#include <numeric>

#include "femtobarn/core/error.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "support/devices.hpp"
#include "variants.hpp"

namespace femtobarn::calo {
namespace {

using CaloOptions = DeviceTest;

/// Checks that the weights of each clustered cell sum to 1 in each event.
void expect_unit_weight_sums(const Clusters& clusters, std::size_t n_cells) {
  for (std::size_t event = 0; event < clusters.n_events(); ++event) {
    std::vector<double> weight_sums(n_cells);
    const auto first = clusters.cell_offsets[clusters.event_offsets[event]];
    const auto last = clusters.cell_offsets[clusters.event_offsets[event + 1]];
    for (auto i = first; i < last; ++i) weight_sums.at(clusters.cells[i]) += clusters.weights[i];
    for (auto i = first; i < last; ++i) ASSERT_NEAR(weight_sums[clusters.cells[i]], 1, 1e-6);
  }
}

TEST(CaloOption, EachHasTheSameEffectOnEveryDevice) {
  const ExtendedEvents input(simulate_shower_events(get_atlas(), 1, 700), host);
  const std::vector<Device> all_devices = devices();
  for (std::size_t device_index = 0; const OptionVariant& variant : list_option_variants()) {
    SCOPED_TRACE(variant.name);
    const auto run = [&](const Options& options, const Device& device) {
      return cluster(get_extended_atlas(), input.events(), options, device);
    };
    const Clusters changed = run(variant.changed, "cpu");
    EXPECT_FALSE(is_bit_identical(changed, run(variant.base, "cpu")));
    expect_unit_weight_sums(changed, get_atlas().n_cells());
    const Device other_device = all_devices.back().is_cuda()
                                    ? all_devices.back()
                                    : all_devices[device_index++ % all_devices.size()];
    EXPECT_TRUE(
        is_bit_identical<std::int32_t>(run(variant.changed, other_device).cells, changed.cells));
  }
}

TEST_P(CaloOptions, InputFormatsAndSeparateStagesAgree) {
  const Geometry& geometry = get_extended_atlas();
  const Array<float> energy = simulate_shower_events(get_atlas(), 2, 200);
  Options options = Options::preset("6-3-3");
  options.two_gaussian_noise = options.two_gaussian_moments = false;
  const auto run = [&](const Events& events) {
    return cluster(geometry, events, options, GetParam());
  };
  const Clusters expected = run({.energy = energy});
  const SparseEvents sparse_events(geometry, energy, 2);
  EXPECT_TRUE(is_bit_identical(
      run({sparse_events.energy, sparse_events.offsets, sparse_events.cells}), expected));
  EXPECT_TRUE(is_bit_identical(
      run({sparse_events.energy, sparse_events.offsets, {}, sparse_events.ids}), expected));
  std::vector<float> noise = geometry.cells().noise;
  noise.insert(noise.end(), geometry.cells().noise.begin(), geometry.cells().noise.end());
  EXPECT_TRUE(is_bit_identical(run({.energy = energy, .noise = noise}), expected));
  options.timings = true;
  const Clusters recomputed = moments(geometry, {energy}, expected.lists(), options, GetParam());
  EXPECT_TRUE(is_bit_identical(recomputed, expected));
  EXPECT_GT(recomputed.seconds.back(), 0);
}

/// Returns a small geometry with random neighbour lists and random layer roles.
Geometry make_random_geometry(Random& random) {
  const auto sample_below = [&](int limit) { return static_cast<int>(random.bits() % limit); };
  const Geometry regular =
      regular_geometry({1 + sample_below(4), 1 + sample_below(5), 2 + sample_below(6)});
  const auto n_cells = static_cast<int>(regular.n_cells());
  Neighbours lists{{0}, {}, {}};
  for (int cell = 0; cell < n_cells; ++cell) {
    for (int remaining_count = sample_below(8); remaining_count > 0; --remaining_count) {
      lists.cells.push_back((cell + 1 + sample_below(n_cells - 1)) % n_cells);
      const int first_kind = 1 << sample_below(12);
      lists.kinds.push_back(static_cast<std::uint16_t>(first_kind | 1 << sample_below(12)));
    }
    lists.offsets.push_back(std::ssize(lists.cells));
  }
  std::vector<Layer> layers = regular.layers();
  for (Layer& layer : layers) layer.primary = !(layer.secondary = sample_below(2) == 0);
  return {regular.cells(), layers, "MeV", lists};
}

TEST_P(CaloOptions, HandlesSpecialValuesInRandomGeometries) {
  using Limits = std::numeric_limits<float>;
  constexpr std::array special_values = {
      0.0F, Limits::denorm_min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN(), 700.0F};
  const std::vector<OptionVariant> option_variants = list_option_variants();
  std::size_t cluster_count = 0;
  // Under compute-sanitizer, each new geometry takes a large fraction of a second.
  const std::uint64_t seed_count = GetParam().is_cuda() ? option_variants.size() : 200;
  for (std::uint64_t seed = 0; seed < seed_count; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed, 0);
    const Geometry geometry = make_random_geometry(random);
    Array<float> energy(3 * geometry.n_cells());
    Array<float> noise(energy.size());
    for (std::size_t i = 0; i < energy.size(); ++i) {
      const auto sample_value = [&](double normal_value) {
        const float sign = random.uniform() < 0.3 ? -1 : 1;
        return random.uniform() < 0.2 ? sign * special_values[random.bits() % special_values.size()]
                                      : static_cast<float>(normal_value);
      };
      energy[i] = sample_value(500 * random.normal());
      noise[i] = sample_value(50);
    }
    const ExtendedEvents input(energy, host);
    Events events = input.events();
    events.noise = noise;
    Options options = option_variants[seed % option_variants.size()].changed;
    options.seed_layers = options.primary_layers = std::nullopt;
    options.maximum_neighbours = 1;
    options.moments = all_moments();
    const Clusters clusters = cluster(geometry, events, options, GetParam());
    expect_unit_weight_sums(clusters, geometry.n_cells());
    cluster_count += clusters.size();

    std::vector<std::int32_t> cells(energy.size());  // some are repeated, or out of range
    for (std::int32_t& cell : cells)
      cell = static_cast<int>(random.bits() % (geometry.n_cells() + 1));
    const std::vector<std::int64_t> offsets{0, 1, 3, std::ssize(cells)};
    events.offsets = offsets;
    events.cells = cells;
    EXPECT_NE(split(geometry, events, clusters.lists(), options, GetParam()).status[2], 0);
    const Clusters recomputed =
        moments(geometry, input.events(), clusters.lists(), options, GetParam());
    EXPECT_TRUE(is_bit_identical(recomputed.cells.view(), clusters.cells.view()));
  }
  EXPECT_GT(cluster_count, 3 * seed_count);
}

TEST_P(CaloOptions, LeavesTheGeometryUsableWhenInterrupted) {
  const Array<float> energy = simulate_shower_events(get_atlas(), 4, 500);
  const auto run = [&] { return cluster(get_atlas(), {energy}, {}, GetParam()); };
  const Clusters expected = run();
  const auto run_until_interrupted = [&] {
    const InterruptScope scope([] { throw std::domain_error("stop"); });
    for (int call = 0; call < 100'000; ++call) run();
  };
  EXPECT_THROW(run_until_interrupted(), std::domain_error);
  EXPECT_TRUE(is_bit_identical(run(), expected));
}

FEMTOBARN_ON_EVERY_DEVICE(CaloOptions);

TEST(CaloSimulation, ConservesTheEnergyOfEachParticleType) {
  const Geometry geometry = atlas_geometry(false);
  const std::vector<std::int64_t> offsets{0, 1, 2};
  const std::vector<double> energy{400, 400}, eta{0.5, -3.8}, phi{3.14, 0};
  const bool hadron[] = {true, false};
  const Array<float> cells =
      sim::simulate_showers(geometry, {offsets, energy, eta, phi, hadron}, {.noise = 0, .seed = 3});
  for (std::size_t event = 0; event < 2; ++event) {
    const float* first = cells.data() + event * geometry.n_cells();
    EXPECT_NEAR(std::reduce(first, first + geometry.n_cells(), 0.0), 400e3, 40e3);
  }
  EXPECT_THROW(sim::simulate_showers(geometry, {offsets, energy, eta}), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::calo
