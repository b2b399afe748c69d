// Grow, split and the 25 standard moments, on simulated events. The argument is the device: an
// index into devices().

#include <benchmark/benchmark.h>

#include <cmath>
#include <map>
#include <vector>

#include "../tests/cpp/calo/events.hpp"

namespace femtobarn::calo {
namespace {

void time_clustering(benchmark::State& state, const Geometry& geometry, const Events& events) {
  const Device device = devices()[state.range(0)];
  Clusters clusters = cluster(geometry, events, {}, device);
  while (state.KeepRunningBatch(static_cast<benchmark::IterationCount>(clusters.n_events()))) {
    clusters = cluster(geometry, events, {}, device);
  }
  const auto n_events = static_cast<double>(clusters.n_events());
  state.counters["clusters"] = static_cast<double>(clusters.size()) / n_events;
  state.counters["cells"] = static_cast<double>(clusters.cells.size()) / n_events;
  state.SetLabel(device.name());
}

int get_benchmark_gpu(const benchmark::State& state) { return devices()[state.range(0)].gpu(); }

void time_atlas_events(benchmark::State& state, std::size_t particles, std::size_t n_events) {
  const Array<float> energy(simulate_shower_events(get_atlas(), n_events, particles),
                            get_benchmark_gpu(state));
  time_clustering(state, get_atlas(), {.energy = energy});
}

/// The first `n_cells` cells of a barrel with `n_eta` rings, all above threshold: one parent, given
/// as a sparse event. The time should follow `n_cells` alone.
void time_single_parent(benchmark::State& state, int n_eta, int n_cells) {
  constexpr int n_layers = 3;
  constexpr int n_phi = 256;
  static std::map<int, Geometry> geometry_cache;
  if (!geometry_cache.contains(n_eta))
    geometry_cache.emplace(n_eta, regular_geometry({n_layers, n_eta, n_phi, n_eta / 1000.0}));
  const Geometry& geometry = geometry_cache.at(n_eta);
  std::vector<std::int32_t> cells(n_cells);
  std::vector<float> energy(n_cells);
  Random random(1, 0);
  for (int i = 0; i < n_cells; ++i) {
    cells[i] = i % n_layers * n_eta * n_phi + i / n_layers;
    energy[i] = static_cast<float>(150 - 60 * std::log(random.uniform()));
  }
  const int gpu = get_benchmark_gpu(state);
  const Array<std::int64_t> offsets(std::vector<std::int64_t>{0, n_cells}, gpu);
  const Array<float> device_energy(energy, gpu);
  const Array<std::int32_t> device_cells(cells, gpu);
  time_clustering(state, geometry,
                  {.energy = device_energy, .offsets = offsets, .cells = device_cells});
}

void run_on_each_device(benchmark::internal::Benchmark* benchmark) {
  benchmark->DenseRange(0, static_cast<int>(devices().size()) - 1);
  benchmark->UseRealTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(time_atlas_events, mid, 540, 128)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_atlas_events, heavy, 1750, 128)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_atlas_events, one_mid, 540, 1)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_atlas_events, one_heavy, 1750, 1)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_single_parent, 12k_of_192k, 250, 12'000)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_single_parent, 12k_of_1920k, 2500, 12'000)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_single_parent, 120k_of_1920k, 2500, 120'000)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_single_parent, 1200k_of_1920k, 2500, 1'200'000)->Apply(run_on_each_device);

}  // namespace
}  // namespace femtobarn::calo
