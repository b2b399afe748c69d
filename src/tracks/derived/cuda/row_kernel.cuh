#pragma once

// The definition of gpu::for_each_row, for the files that instantiate it.

#include "core/cuda/runtime.hpp"
#include "tracks/derived/row_operations.hpp"

namespace femtobarn::tracks::gpu {

inline constexpr int row_kernel_block_size = 128;

template <RowOperation Operation>
__global__ void __launch_bounds__(row_kernel_block_size)
    row_kernel(Operation operation, std::int64_t row_count) {
  const std::int64_t row = std::int64_t{blockIdx.x} * row_kernel_block_size + threadIdx.x;
  if (row < row_count) operation(row);
}

template <RowOperation Operation>
void for_each_row(const Operation& operation, std::int64_t row_count, int gpu) {
  if (row_count == 0) return;
  const cuda::DeviceScope scope(gpu);
  row_kernel<<<(row_count + row_kernel_block_size - 1) / row_kernel_block_size,
               row_kernel_block_size>>>(operation, row_count);
  cuda::check_launch("processing tracks or hits");
  cuda::synchronize(gpu);
}

}  // namespace femtobarn::tracks::gpu
