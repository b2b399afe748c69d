#include "core/cuda/runtime.hpp"
#include "core/threads.hpp"
#include "graph/backend/cuda/block_totals.hpp"

namespace femtobarn::graph::cuda {
namespace {

constexpr unsigned elements_per_block = 16;
constexpr unsigned threads_per_element = 32;

__global__ void add_block_results(const double* block_results, unsigned block_count,
                                  std::size_t size, double* totals) {
  __shared__ double subtotals[threads_per_element][elements_per_block];
  const std::size_t element = std::size_t{blockIdx.x} * elements_per_block + threadIdx.x;
  double total = 0;
  if (element < size) {
#pragma unroll 4
    for (unsigned block = threadIdx.y; block < block_count; block += threads_per_element)
      total += block_results[block * size + element];
  }
  subtotals[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y > 0 || element >= size) return;
  for (unsigned k = 1; k < threads_per_element; ++k) total += subtotals[k][threadIdx.x];
  totals[element] = total;
}

}  // namespace

void launch_block_totals(const double* block_results, unsigned block_count, std::size_t size,
                         double* totals) {
  add_block_results<<<count_chunks(size, elements_per_block),
                      dim3(elements_per_block, threads_per_element), 0, cudaStreamPerThread>>>(
      block_results, block_count, size, totals);
  femtobarn::cuda::check_launch("adding up the blocks' results");
}

}  // namespace femtobarn::graph::cuda
