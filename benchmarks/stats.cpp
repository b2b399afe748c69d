// The fit workloads of docs/benchmarks.md and a fit of each shape, through the C++ interface.

#include "femtobarn/stats.hpp"

#include <benchmark/benchmark.h>

#include <cmath>

#include "../tests/cpp/support/stats_shapes.hpp"

namespace {

using namespace femtobarn;
using namespace femtobarn::stats;

struct Workload {
  Shape model;
  Values truth;
};

Workload make_f1(double /*events*/) {
  const Observable x("x", 5, 7);
  const Gaussian peak(x, Parameter("mu", 5.3, 5, 6), Parameter("sigma", 0.08, 0.005, 0.13));
  const Exponential background(x, Parameter("lam", -0.7, -10, 10));
  return {Sum({peak, background}, Fractions{{Parameter("f", 0.4, 0, 1)}}),
          {{"mu", 5.28}, {"sigma", 0.06}, {"lam", -1}, {"f", 0.3}}};
}

Workload make_f2(double events) {
  const Observable x("x", 5, 5.6);
  const DoubleCrystalBall peak(x, Parameter("mu", 5.275, 5.2, 5.35),
                               Parameter("sigma", 0.025, 0.005, 0.05), Parameter("aL", 1.2, 0.3, 5),
                               Parameter("nL", 4, 1.1, 30), Parameter("aR", 1.7, 0.3, 5),
                               Parameter("nR", 4, 1.1, 30));
  const Chebyshev background(x, {Parameter("c1", -0.1, -1, 1), Parameter("c2", 0, -1, 1)});
  const Yields yields{
      {Parameter("ns", events / 2, 0, 2 * events), Parameter("nb", events / 2, 0, 2 * events)}};
  return {Sum({peak, background}, yields),
          {{"mu", 5.28},
           {"sigma", 0.02},
           {"aL", 1.5},
           {"nL", 3},
           {"aR", 2},
           {"nR", 5},
           {"c1", -0.3},
           {"c2", 0.1},
           {"ns", 0.6 * events},
           {"nb", 0.4 * events}}};
}

Workload make_f3(double /*events*/) {
  const Observable x("x", 60, 120);
  const RelativisticBreitWigner line(x, Parameter("M", 90.8, 85, 97), Parameter("G", 2.8, 0.5, 6));
  const CrystalBall resolution(x, 0, Parameter("sigma", 1.8, 0.3, 5), Parameter("a", 1.2, 0.3, 5),
                               3);
  const Convolution peak(line, resolution, {.support = Interval{30, 150}});
  const Exponential background(x, Parameter("lam", -0.03, -0.5, -1e-4));
  return {Sum({peak, background}, Fractions{{Parameter("f", 0.8, 0, 1)}}),
          {{"M", 91.1876}, {"G", 2.4952}, {"sigma", 1.5}, {"a", 1.5}, {"lam", -0.05}, {"f", 0.9}}};
}

/// On the CPU the time includes building the likelihood; on a GPU the data are resident.
void time_fit(benchmark::State& state, Workload (*make_workload)(double), const Device& device) {
  const auto [model, truth] = make_workload(static_cast<double>(state.range(0)));
  const Events data =
      generate(model, state.range(0), {.values = truth, .seed = 1, .device = device});
  const Likelihood resident(model, data, {.device = device});
  Result result = fit(resident);
  for ([[maybe_unused]] auto iteration : state)
    result = device.is_cuda() ? fit(resident) : fit(model, data, {.device = device});
  state.counters["evaluations"] = result.evaluations;
  for (const auto& [name, value] : truth) {
    if (!result.valid || std::abs(result.values[name] - value) > 4 * result.errors[name])
      state.SkipWithError("wrong answer");
  }
}

void time_toys(benchmark::State& state, const Device& device) {
  const auto [model, truth] = make_f1(0);
  const ToyOptions options{.truth = truth,
                           .n_toys = static_cast<std::size_t>(state.range(0)),
                           .n_events = 1000,
                           .seed = 0,
                           .device = device};
  Study study = toys(model, options);
  for ([[maybe_unused]] auto iteration : state) study = toys(model, options);
  if (std::abs(study.coverage("mu") - 0.68) > 0.05) state.SkipWithError("wrong answer");
}

void time_shape(benchmark::State& state, const Shape& model, const Device& device) {
  const Events data =
      generate(model, state.range(0), {.seed = 0, .conditions = get_example_conditions()});
  Result result = fit(model, data, {.device = device});
  for ([[maybe_unused]] auto iteration : state) result = fit(model, data, {.device = device});
  if (!result.valid) state.SkipWithError("wrong answer");
}

[[maybe_unused]] const bool is_registered = [] {
  std::vector<Device> benchmark_devices{"cpu"};
  if (!gpus().empty()) benchmark_devices.emplace_back("cuda");
  for (const Device& device : benchmark_devices) {
    const auto add = [&](const char* name, const auto&... arguments) {
      return benchmark::RegisterBenchmark(
                 std::string(name).append("/").append(device.name()).c_str(), arguments..., device)
          ->Unit(benchmark::kMillisecond)
          ->UseRealTime();
    };
    for (const auto& [name, make_workload] :
         {std::pair{"F1", &make_f1}, {"F2", &make_f2}, {"F3", &make_f3}}) {
      add(name, time_fit, make_workload)->Arg(10'000)->Arg(1'000'000)->Arg(10'000'000);
    }
    if (device.is_cuda()) add("F1", time_fit, make_f1)->Arg(100'000'000);
    for (const auto& [name, model] : make_example_models())
      add(("shapes/" + name).c_str(), time_shape, model)
          ->Arg(300)
          ->Arg(name == "Convolution per event" ? 3000 : 300'000);
    add("F4", time_toys)->Arg(device.is_cuda() ? 100'000 : 1000);
  }
  return true;
}();

}  // namespace
