#pragma once

// A kernel that evaluates a program and its matrix products in one pass. Only NVRTC compiles this
// file.
//
// A block takes one batch of rows at a time. Each thread evaluates one row, and writes the factors
// of the products to shared memory. The warps then divide the tiles of the products among
// themselves, and multiply on the FP64 tensor cores. Each element of a block's results belongs to
// one thread, so the order of all additions is fixed.
//
// RowsHeader::partial_sums holds, for each block, its tiles and then the sums of each warp. If the
// factors do not fit in shared memory, those of each block follow the results of all blocks.

#include "graph/backend/cuda/fused_geometry.hpp"
#include "graph/backend/cuda/rows.cuh"

namespace femtobarn::graph::cuda {

/// The factors that four neighbouring lanes load for a tile: those of the tile's rows and columns k
/// and k + 8, where k is the lane divided by 4.
struct alignas(16) TileOperands {
  unsigned short left[2];
  unsigned short right[2];
  unsigned short weight;
};

// The library's division and square root branch to a routine for subnormal numbers, and the
// compiler cannot interleave instructions across those branches. The two functions below have no
// branch, are accurate to 1 ulp, and treat a subnormal argument or result as 0.

__device__ __forceinline__ double compute_reciprocal(double x) {
  double estimate;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
  const double error = fma(-x, estimate, 1.0);
  const double result = fma(estimate, fma(error, error, error), estimate);
  return result == result ? result : estimate;  // the iteration gives NaN for 0 and infinity
}

__device__ __forceinline__ double compute_square_root(double x) {
  double estimate;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
  const double error = fma(-x * estimate, estimate, 1.0);
  const double inverse = fma(fma(0.375, error, 0.5), estimate * error, estimate);
  const double root = x * inverse;
  const double result = fma(fma(-root, root, x), 0.5 * inverse, root);
  return result == result || x < 0 ? result : x;
}

/// One step of a transposing reduction. Lanes whose `lane_bit` is 0 get the sum of `first` over
/// themselves and the lane that differs in that bit; the other lanes get that of `second`. Five
/// levels of such steps leave the warp's total of sum k in lane k, with one shuffle for each sum.
__device__ __forceinline__ double merge_sums(double first, double second, int lane_bit) {
  const bool keeps_second = (threadIdx.x & lane_bit) != 0;
  return (keeps_second ? second : first) +
         __shfl_xor_sync(~0U, keeps_second ? first : second, lane_bit);
}

/// Adds the product of a 16 x 4 and a 4 x 8 matrix to `sums`. Lane 4 g + t holds the elements
/// (g, t) and (g + 8, t) of the left matrix, and (t, g) of the right one. It gets the elements
/// (g, 2 t), (g, 2 t + 1), (g + 8, 2 t) and (g + 8, 2 t + 1) of the result.
__device__ __forceinline__ void add_matrix_product(double (&sums)[4], double upper_left,
                                                   double lower_left, double right) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper_left), "d"(lower_left), "d"(right));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
  for (int k = 0; k < 4; k += 2) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums[k]), "+d"(sums[k + 1])
                 : "d"(k == 0 ? upper_left : lower_left), "d"(right));
  }
#else
#pragma unroll
  for (int t = 0; t < 4; ++t) {
    const double upper = __shfl_sync(~0U, upper_left, t, 4);
    const double lower = __shfl_sync(~0U, lower_left, t, 4);
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const double factor = __shfl_sync(~0U, right, 4 * (threadIdx.x % 4 * 2 + k) + t);
      sums[k] += upper * factor;
      sums[k + 2] += lower * factor;
    }
  }
#endif
}

/// Adds the products of one batch of `factors` to the row-major `tile`, or overwrites the tile if
/// `is_first_batch`. A lane loads two rows of the data at a time.
template <int batch_rows, int pitch>
__device__ __forceinline__ void accumulate_tile(const double* factors, TileOperands operands,
                                                bool is_first_batch, double* tile) {
  const int lane = threadIdx.x % 32;
  const auto get_rows = [&](int factor) {
    return reinterpret_cast<const double2*>(factors + factor * pitch) + lane % 4;
  };
  // Pair k holds the columns 2 t and 2 t + 1 of the tile's quadrant (k % 2, k / 2).
  const auto get_pair = [&](int k) -> double2& {
    return reinterpret_cast<double2*>(tile + (lane / 4 + k % 2 * 8) * product_tile_size +
                                      k / 2 * 8)[lane % 4];
  };
  double2 previous[4] = {};
#pragma unroll
  for (int k = 0; k < 4 && !is_first_batch; ++k) previous[k] = get_pair(k);

  double even_rows[2][4] = {};
  double odd_rows[2][4] = {};
#pragma unroll 4
  for (int offset = 0; offset < batch_rows / 2; offset += 4) {
    const double2 weight = get_rows(operands.weight)[offset];
    const double2 upper = get_rows(operands.left[0])[offset];
    const double2 lower = get_rows(operands.left[1])[offset];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const double2 right = get_rows(operands.right[half])[offset];
      add_matrix_product(even_rows[half], weight.x * upper.x, weight.x * lower.x, right.x);
      add_matrix_product(odd_rows[half], weight.y * upper.y, weight.y * lower.y, right.y);
    }
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const double* const even = even_rows[k / 2] + k % 2 * 2;
    const double* const odd = odd_rows[k / 2] + k % 2 * 2;
    get_pair(k) = {previous[k].x + (even[0] + odd[0]), previous[k].y + (even[1] + odd[1])};
  }
}

/// Returns the row of the data at `position` in the subsample.
__device__ __forceinline__ Size get_subsample_row(const RowsHeader& header, Size position) {
  return position / rows_block_size * rows_block_size * header.stride + position % rows_block_size;
}

/// Starts loading the batch that begins at `first_position` into the L2 cache.
template <class Program>
__device__ __forceinline__ void prefetch_batch(const RowsArguments<Program>& arguments,
                                               Size first_position) {
  constexpr int line_rows = 16;
  constexpr int line_count = Program::geometry.batch_rows / line_rows;
#pragma unroll 1
  for (int k = threadIdx.x; k < Program::used_column_count * line_count;
       k += Program::geometry.block_size) {
    const Size row =
        get_subsample_row(arguments.header, first_position + k % line_count * line_rows);
    if (row < arguments.header.row_count)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(arguments.columns[k / line_count] + row));
  }
}

/// Runs the program on all rows. Each block must have at least one row. `tile_operands` has eight
/// entries for each tile.
template <class Program>
__device__ __forceinline__ void run_fused_kernel(const RowsArguments<Program>& arguments,
                                                 const TileOperands* tile_operands) {
  constexpr FusedGeometry geometry = Program::geometry;
  constexpr int batch_rows = geometry.batch_rows;
  constexpr int pitch = geometry.get_pitch();
  constexpr int tile_doubles = Program::tile_count * product_tile_elements;
  constexpr Size result_size = tile_doubles + Program::sum_group_count * batch_rows;
  extern __shared__ __align__(16) double shared_factors[];
  const RowsHeader& header = arguments.header;
  double* const results = header.partial_sums + blockIdx.x * result_size;
  double* const factors = geometry.uses_shared_memory
                              ? shared_factors
                              : header.partial_sums + gridDim.x * result_size +
                                    Size{blockIdx.x} * Program::factor_count * pitch;
  const auto get_first_row = [&](Size batch) {
    return get_subsample_row(header, batch * batch_rows);
  };
  // The shuffle tells the compiler that branches on the warp's index do not divide a warp. It would
  // otherwise emit a second, synchronising form of each later shuffle.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const bool evaluates_rows = geometry.block_size == batch_rows || warp < batch_rows / 32;

  double sums[Program::sum_group_count + 1] = {};
#pragma unroll 1
  for (Size batch = blockIdx.x; get_first_row(batch) < header.row_count; batch += gridDim.x) {
    if (evaluates_rows) {
      // A thread beyond the last row evaluates another row again, because the whole warp shuffles.
      const Size row = get_subsample_row(header, batch * batch_rows + threadIdx.x);
      const bool has_row = row < header.row_count;
      Program::evaluate_row(arguments.columns, arguments.scalars, arguments.tables,
                            arguments.outputs, has_row ? row : get_first_row(batch), has_row,
                            factors + threadIdx.x, sums);
#pragma unroll 1
      for (int k = 0; k < Program::factor_count && !has_row; ++k)
        factors[k * pitch + threadIdx.x] = 0;
    }
    if constexpr (Program::tile_count > 0) {
      prefetch_batch(arguments, (batch + gridDim.x) * batch_rows);
      __syncthreads();
#pragma unroll 1
      for (int tile = warp; tile < Program::tile_count; tile += geometry.block_size / 32) {
        accumulate_tile<batch_rows, pitch>(factors, tile_operands[tile * 8 + threadIdx.x % 32 / 4],
                                           batch == blockIdx.x,
                                           results + tile * product_tile_elements);
      }
      __syncthreads();
    }
  }
#pragma unroll
  for (int k = 0; k < Program::sum_group_count; ++k) {
    if (evaluates_rows) results[tile_doubles + k * batch_rows + threadIdx.x] = sums[k];
  }
}

}  // namespace femtobarn::graph::cuda
