#pragma once

// Registers the benchmarks of a sweep over features, as features/<device>/<items>/<name>.

#include <benchmark/benchmark.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/error_message.hpp"
#include "femtobarn/core/device.hpp"

namespace femtobarn {

/// Returns the best instruction set, and the first GPU if there is one.
inline std::vector<Device> list_benchmark_devices() {
  if (gpus().empty()) return {"cpu"};
  return {"cpu", "cuda"};
}

/// `prepare` runs only if the benchmark is selected, and returns the call that is to be timed.
template <class Prepare>
void register_feature(const Device& device, std::size_t items, const std::string& name,
                      const Prepare& prepare) {
  const auto body = [=](benchmark::State& state) {
    const auto call = prepare();
    call();
    while (state.KeepRunning()) call();
    state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(items));
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps it
  benchmark::RegisterBenchmark(
      format_message("features/", device.name(), "/", items, "/", name).c_str(), body)
      ->Unit(benchmark::kMicrosecond);
}

/// Returns a T constructed from `arguments`, which is cached until the arguments change.
template <class T, class... Arguments>
const T& get_cached(const Arguments&... arguments) {
  static std::optional<std::tuple<Arguments...>> key;
  static std::unique_ptr<T> value;
  if (key != std::tuple(arguments...)) {
    value = std::make_unique<T>(arguments...);
    key = {arguments...};
  }
  return *value;
}

}  // namespace femtobarn
