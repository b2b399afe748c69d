#include "core/cuda/runtime.hpp"
#include "core/eigen_batch.hpp"
#include "core/threads.hpp"

namespace femtobarn {
namespace {

__global__ void eigen_kernel(const EigenBatch batch) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= batch.size) return;
  diagonalize_matrix<double>([&](int k) { return batch.matrices[6 * i + k]; },
                             [&](int k, double x) { batch.values[3 * i + k] = x; },
                             [&](int k, double x) { batch.vectors[9 * i + k] = x; });
}

}  // namespace

void diagonalize_on_gpu(const EigenBatch& batch, int gpu, Stream stream) {
  if (batch.size == 0) return;
  const cuda::DeviceScope scope(gpu);
  constexpr int block_size = 128;
  eigen_kernel<<<count_chunks(batch.size, block_size), block_size, 0,
                 cuda::to_cuda_stream(stream)>>>(batch);
  cuda::check_launch("the eigen-solver");
  cuda::synchronize(gpu, stream);
}

}  // namespace femtobarn
