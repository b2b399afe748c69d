#pragma once

// The device cost model, which resolves the device "auto". An engine estimates its own work on one
// CPU thread and on a GPU; this file holds the properties of the hardware and the decision.
//
// The constants were measured on an H100, an H200 and their hosts, with benchmarks/device_choice.py
// and benchmarks/stats_auto.py.

#include <array>
#include <functional>

#include "core/gpu_selection.hpp"
#include "femtobarn/core/device.hpp"

namespace femtobarn::device_cost {

/// How one kind of CPU work scales. On t threads it is
/// `instruction_set_speed * (1 + thread_efficiency * (t^thread_exponent - 1))` times as fast as on
/// one thread with AVX-512.
struct CpuScaling {
  std::array<double, 3> instruction_set_speed;  ///< indexed by InstructionSet
  double thread_efficiency;
  double thread_exponent;  ///< below 1 if memory bandwidth limits the work
};

/// The cost of a copy between pageable host memory and a GPU. The slower of its stages limits it.
struct TransferCost {
  double host_seconds_per_byte;  ///< for one thread to copy into or out of pinned memory
  double bus_seconds_per_byte;
  double latency_seconds;
};

inline constexpr CpuScaling graph_arithmetic{{0.35, 0.65, 1}, 0.9, 1};
inline constexpr CpuScaling track_arithmetic{{1 / 3.5, 1 / 1.9, 1}, 0.9, 1};
inline constexpr CpuScaling random_sampling{{1, 1, 1}, 1, 0.65};
inline constexpr CpuScaling memory_copy{{1, 1, 1}, 1, 0.55};

inline constexpr TransferCost pinned_pipeline{0.12e-9, 0.022e-9, 40e-6};  ///< cuda::PinnedPipeline
inline constexpr TransferCost staged_copy{0.11e-9, 0.04e-9, 170e-6};      ///< cuda::ChunkUploader
inline constexpr double pipeline_fill_seconds = 300e-6;       ///< until all workers' stages overlap
inline constexpr double small_copy_penalty_seconds = 150e-6;  ///< of copies too small to be staged
inline constexpr double host_seconds_per_byte = 0.1e-9;       ///< for one thread to read or write
inline constexpr double column_seconds_per_byte = 0.225e-9;   ///< for one thread's copy_bytes

inline constexpr double gpu_opening_seconds = 0.22;     ///< creating the context, once a process
inline constexpr double gpu_allocation_seconds = 5e-5;  ///< allocating and freeing a call's memory
inline constexpr double gpu_launch_seconds = 18e-6;     ///< a launch and the wait for its result
inline constexpr double gpu_equivalent_threads = 300;   ///< CPU threads with a GPU's throughput

/// Returns the speed-up over one AVX-512 thread of work that can occupy `task_count` threads.
double estimate_speedup(const CpuScaling& scaling, double task_count,
                        InstructionSet instruction_set = Device().instruction_set());

/// Returns the speed-up of `task_count` equal tasks, none of which can be split between threads.
double estimate_whole_task_speedup(double task_count);

/// Returns the time for the CPU's threads to read or write `bytes` of host memory.
double estimate_host_access_seconds(double bytes);

/// Returns the time to copy whole columns of `bytes` in total to or from a GPU.
double estimate_column_transfer_seconds(double bytes);

/// Returns the time that the chunks of a cuda::ChunkUploader, `bytes` in total, spend in transfer.
/// Kernels can run during this time.
double estimate_staged_transfer_seconds(double bytes);

/// Returns the additional time of such a transfer, during which no kernel runs.
double estimate_staged_latency_seconds(double bytes);

/// Returns the time to pass `bytes` of input and output through a cuda::PinnedPipeline.
double estimate_pipeline_seconds(double bytes);

/// The duration of one call on each device.
struct Estimate {
  double cpu_seconds = 0;    ///< on all of the caller's threads
  double gpu_seconds = 0;    ///< transfers included
  double setup_seconds = 0;  ///< GPU work that later calls do not repeat, such as compilation
};

/// Returns `requested`, unless it is "auto". Then input on a GPU (`input_gpu` is not `host`)
/// selects that GPU, and input in host memory selects the first usable GPU if that is faster.
///
/// One-time costs, which are `setup_seconds` and opening the GPU, are amortised: they are paid once
/// this call and the earlier calls that stayed on the CPU would together have saved as much.
Device choose_device(const Device& requested, int input_gpu, const Estimate& estimate);

/// Overload for an engine that cannot use every GPU. The result is the CPU if no eligible GPU
/// passes `check`, or if `estimate_setup_seconds` returns infinity. Neither function is called if
/// the CPU is faster in any case.
Device choose_device(const Device& requested, int input_gpu, double cpu_seconds, double gpu_seconds,
                     const std::function<double()>& estimate_setup_seconds, const GpuCheck& check);

}  // namespace femtobarn::device_cost
