#pragma once

// Rejection sampling in one kernel: each thread repeats the trials of one event, which are those of
// TrialRound, until one is accepted. Only NVRTC compiles this file.

#include "core/random.hpp"
#include "graph/backend/cuda/rows.cuh"
#include "stats/sampling/event_kernel_arguments.hpp"

namespace femtobarn::stats::cuda {

__forceinline__ int find_event_block(const EventKernelArguments& arguments, Size task) {
  int index = 0;
  for (int remaining = arguments.block_count; remaining > 1; remaining -= remaining / 2)
    index += arguments.blocks[index + remaining / 2].first_task <= task ? remaining / 2 : 0;
  return index;
}

/// `Program` stores the density, and reads the `columns` of the axes and conditions.
template <class Program, int axis_count, int condition_count, int... columns>
__forceinline__ void draw_event(const EventKernelArguments& arguments) {
  const Size task = arguments.first_task + Size{blockIdx.x} * event_block_size + threadIdx.x;
  if (task >= arguments.end_task) return;
  const int block_index = find_event_block(arguments, task);
  const EventKernelBlock block = arguments.blocks[block_index];
  const Size event_number = block.first_event + (task - block.first_task);
  volatile Size* const flags = arguments.status;

  double point[axis_count + condition_count];
#pragma unroll
  for (int k = 0; k < condition_count; ++k) {
    point[axis_count + k] =
        arguments.condition_columns[k][event_number % arguments.condition_row_count];
  }
#pragma unroll 1
  for (unsigned trial = 0;; ++trial) {
    if (trial == max_event_trials) flags[exhausted_flag] = 1;
    if (trial % 64 == 0 && trial > 0 && flags[exhausted_flag] != 0) return;
    Random random(arguments.seed, event_number, Size{trial} * max_sampling_axes);
    const double threshold = block.bound * random.uniform();
    double height = 1;
#pragma unroll
    for (int axis = 0; axis < axis_count; ++axis) {
      point[axis] = sample_alias_table(arguments.alias_tables[axis],
                                       arguments.alias_table_sizes[axis], random.uniform(), height);
    }
    const double values[] = {point[columns]..., 0};
    double density;
    double* const store = &density;
    Program::evaluate_row(values, arguments.scalars, arguments.tables, &store, 0, nullptr, nullptr);
    const double ratio = density / height;
    if (!(ratio >= 0)) {
      flags[invalid_density_flag] = 1;
      return;
    }
    if (ratio > block.bound)
      atomicMax(arguments.status + event_flag_count + block_index,
                static_cast<Size>(__double_as_longlong(ratio)));
    if (threshold < ratio) break;
  }
#pragma unroll
  for (int k = 0; k < axis_count + condition_count; ++k)
    arguments.outputs[k][block.first_row + (task - block.first_task)] = point[k];
}

}  // namespace femtobarn::stats::cuda
