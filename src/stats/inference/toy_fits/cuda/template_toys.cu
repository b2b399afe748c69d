#include <algorithm>

#include "core/cuda/runtime.hpp"
#include "core/cuda/thread_group.cuh"
#include "femtobarn/core/array.hpp"
#include "stats/inference/toy_fits/template_toy.hpp"
#include "stats/templates/evaluation.hpp"

namespace femtobarn::stats::cuda {
namespace {

using namespace femtobarn::cuda;

constexpr int max_toy_block_size = 512;

/// Adjacent lanes of a warp that divide one sum or product; see SingleLane.
struct AdjacentLanes {
  template <class Combine>
  __device__ __forceinline__ double reduce(double value, const Combine& combine) const {
    const unsigned mask = full_warp_mask >> (warp_size - count)
                                                << (threadIdx.x % warp_size - index);
    for (std::uint32_t offset = count / 2; offset > 0; offset /= 2)
      value = combine(value, __shfl_xor_sync(mask, value, offset));
    return value;
  }
  __device__ double add(double value) const {
    return reduce(value, [](double a, double b) { return a + b; });
  }
  __device__ double multiply(double value) const {
    return reduce(value, [](double a, double b) { return a * b; });
  }

  std::uint32_t index;
  std::uint32_t count;  ///< a power of 2
};

/// A strip of four elements, which share their loads of indices and coefficients; see ScalarStrip.
/// The rows must be aligned to 16 bytes.
struct RegisterStrip {
  static constexpr std::uint32_t width = 4;

  __device__ void add_product(double coefficient, const double* row) {
    FEMTOBARN_UNROLL
    for (std::uint32_t k = 0; k < width; k += 2) {
      const double2 pair = *reinterpret_cast<const double2*>(row + k);
      sums[k] += coefficient * pair.x;
      sums[k + 1] += coefficient * pair.y;
    }
  }
  __device__ void store(double* elements) const {
    FEMTOBARN_UNROLL
    for (std::uint32_t k = 0; k < width; ++k) elements[k] = sums[k];
  }

  double sums[width] = {};
};

/// The threads of one block, each of which processes single elements.
struct BlockThreads {
  using Pack = double;
  static constexpr int pack_size = 1;
  static constexpr bool is_serial = false;

  /// Odd, so that the elements of a column are in different banks of shared memory.
  FEMTOBARN_HOST_DEVICE static int get_stride(int size) { return size + 1; }
  __device__ static double load(const double* from) { return *from; }
  __device__ static void store(double* to, double value) { *to = value; }
  __device__ static bool is_leader() { return threadIdx.x == 0; }
  __device__ static void sync() { __syncthreads(); }

  template <class Body>
  __device__ __forceinline__ static void for_each(std::uint32_t count, const Body& body) {
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x; i < count; i += blockDim.x) body(i);
  }

  /// Calls `body(i, lanes)` in as many AdjacentLanes as the block can spare for each iteration.
  template <class Body>
  __device__ __forceinline__ static void for_each_reduction(std::uint32_t count, const Body& body) {
    int shift = 0;
    while (2 << shift <= warp_size && count <= blockDim.x >> (shift + 1)) ++shift;
    const AdjacentLanes lanes{threadIdx.x & ((1U << shift) - 1), 1U << shift};
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x >> shift; i < count; i += blockDim.x >> shift)
      body(i, lanes);
  }

  __device__ __noinline__ static double sum(double value) {
    __shared__ double warp_sums[max_toy_block_size / warp_size];
    value = WarpLanes::sum(value);
    if (WarpLanes::is_leader()) warp_sums[threadIdx.x / warp_size] = value;
    __syncthreads();
    double total = 0;
    for (unsigned warp = 0; warp < blockDim.x / warp_size; ++warp) total += warp_sums[warp];
    __syncthreads();
    return total;
  }

  __device__ __forceinline__ static double evaluate(const TemplateTables& tables,
                                                    const double* arguments,
                                                    const double* observations, double* workspace,
                                                    const LowerTriangleOutput& output) {
    BlockThreads threads;
    return evaluate_templates<RegisterStrip>(threads, tables, arguments, observations, workspace,
                                             output.hessian != nullptr ? 2 : 1, output);
  }
};

/// The memory of each block, in doubles. It holds the workspace and then the matrix.
struct BlockMemory {
  std::size_t shared_size;  ///< all, only the workspace, or 0
  std::size_t global_size;  ///< the rest
  double* global;           ///< for all blocks
};

/// Each block takes the next toy until none is left.
__global__ void __launch_bounds__(max_toy_block_size, 1)
    fit_template_toys_kernel(const __grid_constant__ TemplateToyJob job, BlockMemory memory,
                             unsigned toy_count, unsigned* next_toy) {
  extern __shared__ __align__(16) double shared_memory[];
  __shared__ unsigned row;
  double* const global = memory.global + blockIdx.x * memory.global_size;
  double* const workspace = memory.shared_size > 0 ? shared_memory : global;
  const bool is_split = memory.shared_size > 0 && memory.global_size > 0;
  double* const matrix = is_split ? global : workspace + job.count_workspace();
  for (;;) {
    if (threadIdx.x == 0) row = atomicAdd(next_toy, 1);
    __syncthreads();
    if (row >= toy_count) return;
    fit_template_toy<BlockThreads>(job, row, workspace, matrix);
  }
}

/// The block size depends only on the model, because it sets the order of the sums.
int select_block_size(const TemplateToyJob& job) {
  if (job.count_workspace() < 1000) return 32;
  return job.variable_count <= 32 ? 64 : job.variable_count <= 96 ? 128 : 256;
}

}  // namespace

void fit_template_toys(const TemplateToyJob& job, std::size_t toy_count, int gpu) {
  constexpr std::size_t max_global_bytes = std::size_t{2} << 30;
  constexpr int reserved_bytes = 2048;  // of shared memory, for the kernel's static variables
  const DeviceScope scope(gpu);
  const auto get_attribute = [gpu](cudaDeviceAttr attribute) {
    int value = 0;
    check_status(cudaDeviceGetAttribute(&value, attribute, gpu), "querying the GPU");
    return value;
  };
  const int max_shared_bytes =
      get_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - reserved_bytes;
  check_status(cudaFuncSetAttribute(fit_template_toys_kernel,
                                    cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes),
               "reserving shared memory");
  const std::size_t total_size =
      job.count_workspace() + job.count_matrix(BlockThreads::get_stride(job.variable_count));
  // At least two blocks must fit on a multiprocessor, to hide each other's latencies.
  const std::size_t max_shared_size = max_shared_bytes / 2 / sizeof(double);
  const std::size_t shared_size = total_size <= max_shared_size              ? total_size
                                  : job.count_workspace() <= max_shared_size ? job.count_workspace()
                                                                             : 0;
  const std::size_t global_size = (total_size - shared_size + 15) / 16 * 16;

  const int block_size = select_block_size(job);
  int resident_blocks = 0;
  check_status(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident_blocks, fit_template_toys_kernel,
                                                    block_size, shared_size * sizeof(double)),
      "querying the occupancy");
  const std::size_t block_count = std::max<std::size_t>(
      1, std::min({toy_count, max_global_bytes / (global_size * sizeof(double) + 1),
                   static_cast<std::size_t>(resident_blocks) *
                       get_attribute(cudaDevAttrMultiProcessorCount)}));
  Array<double> global(block_count * global_size, gpu);
  const std::vector<unsigned> zero{0};
  Array<unsigned> next_toy(zero, gpu);
  fit_template_toys_kernel<<<block_count, block_size, shared_size * sizeof(double)>>>(
      job, {shared_size, global_size, global.data()}, toy_count, next_toy.data());
  check_launch("fitting toys");
  synchronize(gpu);
}

}  // namespace femtobarn::stats::cuda
