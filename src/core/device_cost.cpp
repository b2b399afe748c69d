#include "core/device_cost.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <string>

#include "core/gpu.hpp"
#include "femtobarn/core/array.hpp"
#include "femtobarn/core/gpu_diagnosis.hpp"

namespace femtobarn::device_cost {
namespace {

double estimate_copy_speedup(double bytes) {
  constexpr double min_bytes_per_thread = 512 << 10;
  return estimate_speedup(memory_copy, bytes / min_bytes_per_thread);
}

double estimate_transfer_seconds(const TransferCost& cost, double bytes) {
  return bytes * std::max(cost.host_seconds_per_byte / thread_count(), cost.bus_seconds_per_byte);
}

/// Whether a call that is `saved_seconds` faster on a GPU should pay the one-time costs.
bool should_move_to_gpu(double saved_seconds, double setup_seconds) {
  if (!(saved_seconds > 0)) return false;
  if constexpr (cuda::is_built) {
    if (!cuda::is_opened()) setup_seconds += gpu_opening_seconds;
  }
  if (saved_seconds >= setup_seconds) return true;
  static std::atomic<double> missed_savings_seconds = 0;
  missed_savings_seconds += saved_seconds;
  if (missed_savings_seconds < setup_seconds) return false;
  missed_savings_seconds = 0;
  return true;
}

}  // namespace

double estimate_speedup(const CpuScaling& scaling, double task_count,
                        InstructionSet instruction_set) {
  const double busy_threads = std::clamp<double>(task_count, 1, thread_count());
  return scaling.instruction_set_speed.at(static_cast<std::size_t>(instruction_set)) *
         (1 + scaling.thread_efficiency * (std::pow(busy_threads, scaling.thread_exponent) - 1));
}

double estimate_whole_task_speedup(double task_count) {
  return task_count < 1 ? 1 : task_count / std::ceil(task_count / thread_count());
}

double estimate_host_access_seconds(double bytes) {
  return bytes * host_seconds_per_byte / estimate_copy_speedup(bytes);
}

double estimate_column_transfer_seconds(double bytes) {
  return bytes * column_seconds_per_byte / estimate_copy_speedup(bytes);
}

double estimate_staged_transfer_seconds(double bytes) {
  return estimate_transfer_seconds(staged_copy, bytes);
}

double estimate_staged_latency_seconds(double bytes) {
  return staged_copy.latency_seconds +
         std::min(bytes * staged_copy.bus_seconds_per_byte, small_copy_penalty_seconds);
}

double estimate_pipeline_seconds(double bytes) {
  const double serial_seconds = bytes * pinned_pipeline.host_seconds_per_byte;
  const double parallel_seconds =
      pipeline_fill_seconds + estimate_transfer_seconds(pinned_pipeline, bytes);
  return pinned_pipeline.latency_seconds + std::min(serial_seconds, parallel_seconds);
}

Device choose_device(const Device& requested, int input_gpu, const Estimate& estimate) {
  if (requested.is_auto() && input_gpu != host) return {"cuda:" + std::to_string(input_gpu)};
  return choose_device(
      requested, input_gpu, estimate.cpu_seconds, estimate.gpu_seconds,
      [&] { return estimate.setup_seconds; }, diagnose_gpu);
}

Device choose_device(const Device& requested, int input_gpu, double cpu_seconds, double gpu_seconds,
                     const std::function<double()>& estimate_setup_seconds, const GpuCheck& check) {
  if (!requested.is_auto()) return requested;
  const bool is_on_host = input_gpu == host;
  if (!cuda::is_built || (is_on_host && cpu_seconds < gpu_seconds)) return {"cpu"};
  const double setup_seconds = estimate_setup_seconds();
  if (std::isinf(setup_seconds)) return {"cpu"};
  if (is_on_host && !should_move_to_gpu(cpu_seconds - gpu_seconds, setup_seconds)) return {"cpu"};
  return select_device([&](int gpu) -> std::optional<std::string> {
    if (!is_on_host && gpu != input_gpu) return "the input is on another GPU";
    return check(gpu);
  });
}

}  // namespace femtobarn::device_cost
