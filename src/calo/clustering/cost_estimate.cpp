// Estimates the duration of a call on each device, for core/device_cost.hpp. The constants were
// measured on an H100, an H200 and their hosts, with benchmarks/device_choice.py.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "calo/clustering/hit_request.hpp"
#include "calo/clustering/request.hpp"
#include "calo/event/event.hpp"
#include "core/device_cost.hpp"

namespace femtobarn::calo {
namespace {

/// Returns the fraction of the entries that pass the seed threshold. The sample is sized to take a
/// small part of the time that `active_thread_count` threads need to scan all entries.
double sample_seed_fraction(const Request& request, std::size_t active_thread_count) {
  const Job& job = request.job;
  const InputColumns& inputs = job.inputs;
  constexpr std::size_t block_size = 16;  // one cache line of energies
  const std::size_t block_count = inputs.entry_count / block_size;
  const std::size_t sampled_block_count =
      std::clamp<std::size_t>(block_count / 48 / active_thread_count, 16, 4096);
  std::size_t seed_count = 0;
  std::size_t sample_size = 0;
  for (std::size_t k = 0; k < sampled_block_count; ++k) {
    // Multiples of the golden ratio are equidistributed, and resonate with no period of a geometry.
    const double multiple = static_cast<double>(k + 1) * std::numbers::phi;
    const double position = multiple - std::floor(multiple);
    const auto begin =
        block_size * static_cast<std::size_t>(position * static_cast<double>(block_count));
    const auto end = std::min<std::size_t>(begin + block_size, inputs.entry_count);
    auto cell = static_cast<u32>(begin % job.tables.cell_count);
    for (std::size_t i = begin; i < end; ++i, ++cell) {
      if (inputs.cells != nullptr) cell = inputs.cells[i];
      if (inputs.ids != nullptr) cell = job.tables.find_cell(inputs.ids[i]);
      if (cell >= job.tables.cell_count) cell = 0;
      const float noise = inputs.noise != nullptr ? inputs.noise[i] : job.tables.noise[cell];
      seed_count += is_seed_candidate(inputs.energy[i], noise, job.plan.seed.value) ? 1 : 0;
      ++sample_size;
    }
  }
  return static_cast<double>(seed_count) /
         static_cast<double>(std::max<std::size_t>(sample_size, 1));
}

/// Returns the cost of a clustered cell, relative to its cost with the default options.
double estimate_relative_cell_cost(const Job& job) {
  const double grow_cost = job.first_stage == FirstStage::grow ? 0.5 : 0.2;
  const double split_cost = job.first_stage != FirstStage::moments && job.plan.split ? 0.3 : 0;
  return grow_cost + split_cost + 0.2 * std::sqrt((job.plan.column_count - 4) / 25.0);
}

std::size_t count_input_bytes(const Request& request) {
  std::size_t bytes = request.input_clusters.cells.size() * (sizeof(u32) + sizeof(float));
  InputColumns unused{};
  for_each_event_column(request.events, unused,
                        [&]<class T>(const char*, View<const T> column, const T*) {
                          bytes += column.size() * sizeof(T);
                        });
  return bytes;
}

/// The events must be in host memory.
device_cost::Estimate estimate_durations(const Request& request) {
  const Job& job = request.job;
  const auto event_count = static_cast<double>(request.event_count);
  const auto entry_count = static_cast<double>(request.events.energy.size());
  const bool includes_growing = job.first_stage == FirstStage::grow;
  const auto active_thread_count = std::clamp<std::size_t>(request.event_count, 1, thread_count());
  const double seed_fraction =
      includes_growing ? sample_seed_fraction(request, active_thread_count) : 0;
  constexpr double cells_per_seed = 12;
  const double clustered_count = includes_growing
                                     ? entry_count * -std::expm1(-cells_per_seed * seed_fraction)
                                     : static_cast<double>(request.input_clusters.cells.size());
  const double cell_cost =
      (clustered_count + seed_fraction * entry_count) * estimate_relative_cell_cost(job);

  const double dense_entry_seconds = includes_growing ? 0.45e-9 : 0;
  const double entry_seconds = request.events.offsets.empty() ? dense_entry_seconds : 5e-9;
  const double serial_seconds =
      1e-6 * event_count + entry_seconds * entry_count + 150e-9 * cell_cost;

  // A wave has a fixed latency, and holds more events if the geometry is small.
  const double wave_seconds = event_count * 0.6e-6 * std::min(job.tables.cell_count / 1400 + 1, 6U);
  const double bytes = static_cast<double>(count_input_bytes(request)) + 12 * clustered_count;
  const double upload_seconds = 5e-3 + 30e-9 * job.tables.cell_count;
  return {.cpu_seconds = serial_seconds / device_cost::estimate_whole_task_speedup(event_count),
          .gpu_seconds = device_cost::estimate_staged_latency_seconds(bytes) +
                         std::max(device_cost::estimate_staged_transfer_seconds(bytes),
                                  wave_seconds + 2e-9 * cell_cost),
          .setup_seconds = request.geometry.detector().is_uploaded ? 0 : upload_seconds};
}

}  // namespace

Device choose_device(const Request& request, const Device& requested) {
  const int input_gpu = request.events.energy.gpu();
  const bool needs_estimate = requested.is_auto() && input_gpu == host;
  return device_cost::choose_device(
      requested, input_gpu, needs_estimate ? estimate_durations(request) : device_cost::Estimate{});
}

Device choose_hit_device(const HitRequest& request, const Device& requested) {
  const auto event_count = static_cast<double>(request.event_count);
  const auto hit_count = static_cast<double>(request.hits.energy.size());
  const double serial_seconds = 2e-6 * event_count + 1.5e-6 * hit_count;
  constexpr double bytes_per_hit = 32, allocation_seconds = 3e-3;
  return device_cost::choose_device(
      requested, request.hits.energy.gpu(),
      {.cpu_seconds = serial_seconds / device_cost::estimate_whole_task_speedup(event_count),
       .gpu_seconds = allocation_seconds + 1.5e-6 * event_count + 10e-9 * hit_count +
                      device_cost::estimate_column_transfer_seconds(bytes_per_hit * hit_count)});
}

}  // namespace femtobarn::calo
