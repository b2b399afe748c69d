#pragma once

// Programs with more sums than a thread has registers. Only NVRTC compiles this file.
//
// Each sum is the dot product of two of the `factor_count` factors that `evaluate_row` computes.
// The factors pass through shared memory, one tile of rows at a time, and each thread accumulates
// some of the sums for all rows of the block. `pairs` holds the indices of each sum's two factors,
// in the two halves of a word.

#include "graph/backend/cuda/rows.cuh"

namespace femtobarn::graph::cuda {

template <RowProgram Program>
__device__ __forceinline__ void run_pairs_kernel(const RowsArguments<Program>& arguments,
                                                 const unsigned* pairs) {
  constexpr int pitch = Program::factor_count | 1;  // rows lie in different memory banks
  constexpr int tile_rows = shared_memory_doubles / pitch < 32 ? shared_memory_doubles / pitch : 32;
  constexpr int sums_per_thread = (Program::sum_count + rows_block_size - 1) / rows_block_size;
  __shared__ double tile[tile_rows * pitch];
  const RowsHeader& header = arguments.header;
  const Size period = header.stride * rows_block_size;
  const int thread = threadIdx.x;

  double sums[sums_per_thread] = {};
  for (Size first = blockIdx.x * period; first < header.row_count; first += gridDim.x * period) {
    const int row_count =
        header.row_count - first < rows_block_size ? header.row_count - first : rows_block_size;
    double factors[Program::factor_count];
    if (thread < row_count) {
      double values[Program::column_count] = {};
#pragma unroll
      for (int c = 0; c < Program::used_column_count; ++c)
        values[c] = arguments.columns[c][first + thread];
      Program::evaluate_row(values, arguments.scalars, arguments.tables, nullptr, 0, factors,
                            nullptr);
    }
#pragma unroll 1
    for (int start = 0; start < row_count; start += tile_rows) {
      const int tile_row_count = min(tile_rows, row_count - start);
      __syncthreads();
      if (thread >= start && thread < start + tile_row_count) {
#pragma unroll 8
        for (int k = 0; k < Program::factor_count; ++k)
          tile[(thread - start) * pitch + k] = factors[k];
      }
      __syncthreads();
#pragma unroll 1
      for (int k = 0; k * rows_block_size + thread < Program::sum_count; ++k) {
        const unsigned pair = pairs[k * rows_block_size + thread];
        double total = 0;
#pragma unroll 4
        for (int row = 0; row < tile_row_count; ++row)
          total += tile[row * pitch + (pair >> 16)] * tile[row * pitch + (pair & 0xffff)];
        sums[k] += total;
      }
    }
  }
#pragma unroll 1
  for (int k = 0; k * rows_block_size + thread < Program::sum_count; ++k)
    header.partial_sums[(k * rows_block_size + thread) * gridDim.x + blockIdx.x] = sums[k];
  __threadfence();
  __syncthreads();
  reduce_block_sums(header, Program::sum_count);
}

}  // namespace femtobarn::graph::cuda
