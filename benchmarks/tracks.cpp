// Track fits with covariance and chi2, float32 in and out. The argument is the device: an index
// into devices(). The counter `pull` is the width of q/pT's pulls, which must be 1.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <map>
#include <vector>

#include "../tests/cpp/tracks/sample.hpp"

namespace femtobarn::tracks {
namespace {

constexpr std::size_t million = 1'000'000;

const Sample<float>& get_barrel_sample(std::size_t layers, std::size_t count = million) {
  static std::map<std::pair<std::size_t, std::size_t>, Sample<float>> sample_cache;
  Sample<float>& sample = sample_cache[{layers, count}];
  if (sample.size() == 0) {
    sample = simulate_sample<float>(sim::Tracker::barrel({sim::full_radii, layers}), count);
  }
  return sample;
}

/// Returns a solenoid of 3.8 T whose field falls by 11% within the tracker, on a grid of 50 mm.
FieldMap make_solenoid_map() {
  const auto make_axis = [](int half_count) {
    std::vector<double> axis;
    for (int i = -half_count; i <= half_count; ++i) axis.push_back(50.0 * i);
    return axis;
  };
  const std::vector<double> transverse = make_axis(16);
  const std::vector<double> longitudinal = make_axis(32);
  constexpr double scale = 3.8 / (3000.0 * 3000.0);
  std::vector<double> values;
  for (const double x : transverse) {
    for (const double y : transverse) {
      for (const double z : longitudinal) {
        values.insert(values.end(), {scale * x * z, scale * y * z,
                                     3.8 + scale * (0.5 * (x * x + y * y) - z * z)});
      }
    }
  }
  return FieldMap::cartesian(transverse, transverse, longitudinal, values);
}

/// On a GPU the hits are resident, and calls are queued back to back.
void time_fit(benchmark::State& state, const Sample<float>& sample, Options<float> options,
              bool is_resident = true) {
  if (!options.field.map) options.field = 3.8;
  options.device = devices()[state.range(0)];
  const DeviceSample<float> device_sample(sample, is_resident ? options.device.gpu() : host);
  const int call_count = device_sample.offsets.gpu() == host ? 1 : 20;
  Tracks<float> result;
  Workspace workspace;
  fit(device_sample.hits(), options, result, workspace);
  while (state.KeepRunningBatch(call_count)) {
    if (call_count == 1) {
      fit(device_sample.hits(), options, result, workspace);
    } else {
      for (int i = 0; i < call_count; ++i)
        fit_async(device_sample.hits(), options, result, workspace, {});
      workspace.wait();
    }
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(sample.size()));
  if (options.method != Method::prefit) state.counters["pull"] = compute_pull_rms(result, sample);
  state.SetLabel(options.device.name());
}

void time_t4(benchmark::State& state, Method method) {
  time_fit(state, get_barrel_sample(4), {.method = method});
}
void time_t10(benchmark::State& state, Method method) {
  time_fit(state, get_barrel_sample(10), {.method = method});
}
void time_t4_without_loss(benchmark::State& state) {
  static const Sample<float> sample = [] {
    sim::Tracker tracker = sim::Tracker::barrel(sim::pixel_radii);
    tracker.energy_loss.reset();
    return simulate_sample<float>(tracker, million);
  }();
  time_fit(state, sample, {.energy_loss = std::nullopt});
}
void time_t10_in_map(benchmark::State& state) {
  static const FieldMap field = make_solenoid_map();
  static const Sample<float> sample = [] {
    sim::Tracker tracker = sim::Tracker::barrel(sim::full_radii);
    tracker.field_map = field;
    return simulate_sample<float>(tracker, million);
  }();
  time_fit(state, sample, {.field = field});
}

/// T10's radial range and total material, in 200 layers.
void time_t200(benchmark::State& state, bool has_map) {
  constexpr double thickness = default_thickness / 20;
  std::vector<double> radii(200);
  for (std::size_t i = 0; i < radii.size(); ++i) radii[i] = 29 + 663 * static_cast<double>(i) / 199;
  sim::Tracker tracker = sim::Tracker::barrel(radii, 3.8, {.thickness = thickness});
  Options<float> options{.material = ThinLayers<float>{thickness}};
  if (has_map) options.field = *(tracker.field_map = make_solenoid_map());
  const Sample<float> source = simulate_sample<float>(tracker, 5000);
  Sample<float> sample;
  for (std::size_t i = 0; i < 200'000; ++i) sample.append_track(source, i % source.size(), 200);
  time_fit(state, sample, options);
}
void time_t4_small(benchmark::State& state) { time_fit(state, get_barrel_sample(4, 10'000), {}); }
void time_t4_from_host(benchmark::State& state) {
  time_fit(state, get_barrel_sample(4), {}, false);
}
void time_t10_outliers(benchmark::State& state) {
  time_fit(state, get_barrel_sample(10), {.outlier_chi2 = 25});
}

/// Equally many tracks of each hit count from 3 to 32. Sorted, their time is the sum of the parts.
void time_mixed_hit_counts(benchmark::State& state, bool shuffled) {
  static const Sample<float> source = simulate_sample<float>(make_dense_barrel(), 20'000, 0.6);
  constexpr int hit_count_range = max_hits_with_default_material - min_hits + 1;
  std::vector<int> counts(million);
  for (std::size_t i = 0; i < million; ++i) counts[i] = min_hits + i * hit_count_range / million;
  if (shuffled) std::ranges::shuffle(counts, Random(3, 0));
  Sample<float> sample;
  for (std::size_t i = 0; i < million; ++i)
    sample.append_track(source, i % source.size(), counts[i]);
  time_fit(state, sample, {});
}

void run_on_each_device(benchmark::internal::Benchmark* benchmark) {
  benchmark->DenseRange(0, std::ssize(devices()) - 1)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(time_t4, broken_line, Method::broken_line)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_t4, riemann, Method::riemann)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_t4, prefit, Method::prefit)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_t10, broken_line, Method::broken_line)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_t10, riemann, Method::riemann)->Apply(run_on_each_device);
BENCHMARK(time_t4_without_loss)->Apply(run_on_each_device);
BENCHMARK(time_t10_in_map)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_t200, uniform, false)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_t200, in_map, true)->Apply(run_on_each_device);
BENCHMARK(time_t4_small)->Apply(run_on_each_device);
BENCHMARK(time_t4_from_host)->Apply(run_on_each_device);
BENCHMARK(time_t10_outliers)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_mixed_hit_counts, sorted, false)->Apply(run_on_each_device);
BENCHMARK_CAPTURE(time_mixed_hit_counts, shuffled, true)->Apply(run_on_each_device);

}  // namespace
}  // namespace femtobarn::tracks
