// The defaults that C++ callers get: layers, the time cut, noise and seeds.

#include <gtest/gtest.h>

#include "femtobarn/calo/cluster.hpp"
#include "femtobarn/core/error.hpp"
#include "femtobarn/sim/calorimeter.hpp"

namespace femtobarn::calo {
namespace {

Geometry make_barrel() { return regular_geometry({.n_layers = 3, .n_eta = 4, .n_phi = 8}); }

TEST(Defaults, UnassignedLayerFieldsAreInferred) {
  const Geometry default_geometry = make_barrel();
  const Geometry explicit_geometry(
      default_geometry.cells(),
      {{.name = "front", .em = true}, {.secondary = true}, {.primary = false}}, "MeV");
  const std::vector<Layer>& layers = explicit_geometry.layers();
  EXPECT_TRUE(layers[0].primary);
  EXPECT_FALSE(layers[1].primary);
  EXPECT_FALSE(layers[2].primary);
  EXPECT_EQ(layers[1].name, "layer1");
  EXPECT_EQ(layers[1].next_sampling, std::vector{2});
  EXPECT_EQ(explicit_geometry.neighbours().cells, default_geometry.neighbours().cells);
}

TEST(Defaults, TimeCutIsOffOutsideAtlas) {
  const Geometry geometry = make_barrel();
  std::vector<float> energy(geometry.n_cells());
  energy[5] = 500;
  const std::vector<float> time(geometry.n_cells(), 20);
  const Events events{.energy = energy, .time = time};
  EXPECT_EQ(cluster(geometry, events).size(), 1U);
  EXPECT_EQ(cluster(geometry, events, {.time_window = 12.5}).late_cells[0], 1);
}

TEST(Defaults, GeometryWithoutUsableNoiseThrows) {
  Cells cells = make_barrel().cells();
  cells.noise.assign(cells.noise.size(), 0);
  EXPECT_THROW(Geometry(cells, {}, "MeV"), ArgumentError);
}

TEST(Defaults, SimulationWithoutSeedDiffersBetweenCalls) {
  const Geometry geometry = make_barrel();
  const std::vector<std::int64_t> offsets = {0, 0};
  const auto simulate_noise = [&](const sim::ShowerOptions& options) {
    return to_vector(sim::simulate_showers(geometry, {.offsets = offsets}, options));
  };
  EXPECT_NE(simulate_noise({}), simulate_noise({}));
  EXPECT_EQ(simulate_noise({.seed = 0}), simulate_noise({.seed = 0}));
}

}  // namespace
}  // namespace femtobarn::calo
