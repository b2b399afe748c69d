#pragma once

// The kernel that computes one integral for each row, with one thread group for each row at a time.
// Only NVRTC compiles this file.

#include "graph/backend/cuda/integral_arguments.hpp"
#include "graph/backend/cuda/quadrature.cuh"

namespace femtobarn::graph::cuda {

template <int table_count, int column_count, int scalar_count>
struct IntegralArguments {
  IntegralHeader header;
  TableView tables[table_count];
  const double* columns[column_count];
  double scalars[scalar_count];
};

template <class Integral, class Arguments>
__forceinline__ void integrate_rows(const Arguments& arguments) {
  const IntegralHeader& header = arguments.header;
  const ThreadGroup group(header.group_size);
  const int groups_per_block = group.divide(blockDim.x);
  const int local_index = group.divide(threadIdx.x);
  extern __shared__ __align__(16) char shared_workspace[];
  const Size group_index = Size{blockIdx.x} * groups_per_block + local_index;
  char* const memory = header.workspace == nullptr
                           ? shared_workspace
                           : header.workspace + group_index * header.group_bytes;
#pragma unroll 1
  for (Size first = blockIdx.x * groups_per_block; first < header.task_count;
       first += gridDim.x * groups_per_block) {
    const Size task = first + local_index;
    int* const overflow_flag = header.overflow_flags + task;
    const bool is_active =
        task < header.task_count && (header.is_retry == 0 || *overflow_flag != 0);
    // The groups of a warp start together, so that they share their instructions.
    group.size > ThreadGroup::warp_size ? __syncthreads() : __syncwarp();
    if (!is_active) continue;
    if (group.is_leader()) *overflow_flag = 0;
    group.sync();
    const Size row =
        task / rows_block_size * rows_block_size * header.stride + task % rows_block_size;
    double outer[Integral::column_count + 1];
#pragma unroll
    for (int c = 0; c < Integral::column_count; ++c) outer[c] = arguments.columns[c][row];
    double outputs[Integral::output_count];
    run_integral<Integral>(group, {arguments.scalars, arguments.tables},
                           Workspace(memory, header.group_bytes, overflow_flag), outer, outputs);
    group.for_each(Integral::output_count, [&](int k) {
      header.outputs[row * header.row_pitch + k * header.column_pitch] = outputs[k];
    });
    if (group.is_leader() && *overflow_flag != 0) *header.has_overflow = 1;
  }
}

}  // namespace femtobarn::graph::cuda
