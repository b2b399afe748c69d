#include <algorithm>

#include "core/cuda/runtime.hpp"
#include "core/threads.hpp"
#include "graph/backend/input_columns.hpp"

namespace femtobarn::graph::cuda {
namespace {

constexpr unsigned conversion_block_size = 256;

__global__ void convert_floats_kernel(const float* source, std::size_t count, double* target) {
  for (std::size_t row = blockIdx.x * conversion_block_size + threadIdx.x; row < count;
       row += gridDim.x * conversion_block_size)
    target[row] = source[row];
}

}  // namespace

void convert_floats(const float* source, std::size_t count, int gpu, double* target) {
  const femtobarn::cuda::DeviceScope scope(gpu);
  const auto block_count = static_cast<unsigned>(
      std::clamp<std::size_t>(count_chunks(count, conversion_block_size), 1, 2048));
  convert_floats_kernel<<<block_count, conversion_block_size>>>(source, count, target);
  femtobarn::cuda::check_launch("converting a column");
}

}  // namespace femtobarn::graph::cuda
