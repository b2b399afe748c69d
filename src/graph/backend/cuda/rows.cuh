#pragma once

// The distribution of a generated program over GPU threads. Only NVRTC compiles this file.

#include "graph/backend/cuda/arguments.hpp"
#include "graph/expression/functions.hpp"

namespace femtobarn::graph::cuda {

/// The `struct Program` that source.cpp generates. The array sizes are at least 1, so the `used_`
/// counts give the true numbers of tables and columns. A program with integrals takes `Extra`
/// arguments.
template <class Program, class... Extra>
concept RowProgram = requires(const double* values, const TableView* tables, double* const* outputs,
                              double* sums, Extra... extra) {
  Program::table_count + Program::column_count + Program::output_count + Program::scalar_count;
  Program::sum_count + Program::logarithm_count;
  Program::used_table_count + Program::used_column_count;
  Program::evaluate_row(values, values, tables, outputs, Size{}, sums, sums, extra...);
};

template <class Program>
struct RowsArguments {
  RowsHeader header;
  TableView tables[Program::table_count];
  const double* columns[Program::column_count];
  double* outputs[Program::output_count];
  double scalars[Program::scalar_count];
};

/// Loops over more sums than fit in registers are not unrolled. The sums then go to local memory
/// directly, which saves seconds of compilation.
template <class Program>
constexpr int sum_unroll_factor = Program::sum_count <= max_register_sums ? Program::sum_count : 1;

/// Adds log(value) to `sum` + log(`product`). A logarithm is taken only when the product would
/// overflow or underflow.
__device__ __forceinline__ void add_logarithm(double& sum, double& product, double value) {
  const double next = product * value;
  // Tests the exponent bits for about 1e-250 to 1e250. A negative number fails the test.
  if (static_cast<unsigned>(__double2hiint(next)) - 0x0c000000U < 0x68000000U) {
    product = next;
  } else {
    sum += log(product) + log(value);
    product = 1;
  }
}

template <int term_count, int channel_count>
__device__ __forceinline__ void evaluate_table(const TableView& table, double x,
                                               double (&outputs)[channel_count]) {
  const fn::PanelPoints<1> point(table.data + table.panel_count * table.pitch, table.panel_count,
                                 &x);
  // The alignment hint lets an even number of channels be loaded in pairs.
  constexpr int alignment = channel_count % 2 == 0 ? 16 : 8;
  const auto* powers = static_cast<const double*>(
      __builtin_assume_aligned(table.data + point.panel[0] * table.pitch, alignment));
#pragma unroll
  for (int c = 0; c < channel_count; ++c) outputs[c] = 0;
#pragma unroll 4
  for (int k = term_count - 1; k >= 0; --k) {
#pragma unroll
    for (int c = 0; c < channel_count; ++c)
      outputs[c] = outputs[c] * point.local[0] + powers[k * channel_count + c];
  }
}

/// Copies the `tables` that fit to shared memory, where a warp reads several panels at once.
template <int table_count>
__device__ __forceinline__ void copy_to_shared_memory(TableView (&tables)[table_count]) {
  __shared__ __align__(16) double memory[shared_memory_doubles];
  int offset = 0;
#pragma unroll
  for (TableView& table : tables) {
    const long long size = static_cast<long long>(table.panel_count) * (table.pitch + 2) + 2;
    if (offset + size > shared_memory_doubles) continue;
    for (int k = threadIdx.x; k < size; k += rows_block_size) memory[offset + k] = table.data[k];
    table.data = memory + offset;
    offset += size;
  }
  __syncthreads();
}

/// Returns the sum of `value` over an aligned group of `width` lanes, in each of those lanes.
template <int width>
__device__ __forceinline__ double sum_over_lanes(double value) {
  const unsigned lane_mask = (~0U >> (32 - width)) << (threadIdx.x % 32 / width * width);
#pragma unroll
  for (int offset = width / 2; offset > 0; offset /= 2)
    value += __shfl_xor_sync(lane_mask, value, offset);
  return value;
}

/// Sets `sums` to the totals of the rows first, first + step, ... below `end`.
template <class Program, class... Extra>
  requires RowProgram<Program, Extra...>
__device__ __forceinline__ void accumulate_rows(const TableView* tables,
                                                const double* const* columns,
                                                double* const* outputs, const double* scalars,
                                                Size first, Size end, Size step,
                                                double (&sums)[Program::sum_count],
                                                const Extra&... extra) {
  double products[Program::logarithm_count];
#pragma unroll(sum_unroll_factor<Program>)
  for (double& sum : sums) sum = 0;
#pragma unroll
  for (double& product : products) product = 1;
  // The next row is prefetched while the current row is evaluated.
  double next[Program::column_count] = {};
  const auto prefetch_row = [&](Size row) {
#pragma unroll
    for (int c = 0; c < Program::used_column_count; ++c) next[c] = row < end ? columns[c][row] : 0;
  };
  prefetch_row(first);
#pragma unroll 1
  for (Size row = first; row < end; row += step) {
    double values[Program::column_count];
#pragma unroll
    for (int c = 0; c < Program::column_count; ++c) values[c] = next[c];
    prefetch_row(row + step);
    Program::evaluate_row(values, scalars, tables, outputs, row, sums, products, extra...);
  }
  Program::finish_sums(sums, products);
}

/// The last block to arrive adds the partial sums of all blocks, in a fixed order.
__device__ __forceinline__ void reduce_block_sums(const RowsHeader& header, int sum_count) {
  const bool is_last =
      threadIdx.x == 0 && atomicInc(header.finished_block_count, gridDim.x - 1) == gridDim.x - 1;
  if (!__syncthreads_or(is_last)) return;
  __threadfence();
  const unsigned lane = threadIdx.x % 32;
  for (int k = threadIdx.x / 32; k < sum_count; k += rows_block_size / 32) {
    double total = 0;
    for (unsigned b = lane; b < gridDim.x; b += 32)
      total += __ldcg(&header.partial_sums[k * gridDim.x + b]);
    total = sum_over_lanes<32>(total);
    if (lane == 0) header.sums[k] = total;
  }
}

/// Runs the program on all rows. The sums are reduced in a fixed order: within warps, within
/// blocks, and then over the grid.
template <RowProgram Program>
__device__ __forceinline__ void run_rows_kernel(const RowsArguments<Program>& arguments) {
  constexpr int warp_count = rows_block_size / 32;
  constexpr int tile_size = 32;
  const RowsHeader& header = arguments.header;
  const Size period = header.stride * rows_block_size;
  TableView tables[Program::table_count];
#pragma unroll
  for (int k = 0; k < Program::table_count; ++k) tables[k] = arguments.tables[k];
  if constexpr (Program::used_table_count > 0) copy_to_shared_memory(tables);
  double sums[Program::sum_count];
  accumulate_rows<Program>(tables, arguments.columns, arguments.outputs, arguments.scalars,
                           blockIdx.x * period + threadIdx.x, header.row_count, gridDim.x * period,
                           sums);
  if (header.sums == nullptr) return;

  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  __shared__ double warp_sums[warp_count][tile_size];
#pragma unroll
  for (int k = 0; k < Program::sum_count; ++k) {
    const double total = sum_over_lanes<32>(sums[k]);
    if (lane == 0) warp_sums[warp][k % tile_size] = total;
    if (k % tile_size == tile_size - 1 || k == Program::sum_count - 1) {
      __syncthreads();
      if (threadIdx.x <= k % tile_size) {
        double block_total = 0;
        for (int w = 0; w < warp_count; ++w) block_total += warp_sums[w][threadIdx.x];
        header.partial_sums[(k / tile_size * tile_size + threadIdx.x) * gridDim.x + blockIdx.x] =
            block_total;
        __threadfence();
      }
      __syncthreads();
    }
  }
  reduce_block_sums(header, Program::sum_count);
}

}  // namespace femtobarn::graph::cuda
