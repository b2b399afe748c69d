#include "core/cuda/thread_group.cuh"
#include "tracks/derived/cuda/row_kernel.cuh"
#include "tracks/vertexing/primary_backends.hpp"
#include "tracks/vertexing/primary_finder.hpp"

namespace femtobarn::tracks::gpu {
namespace {

constexpr int max_primary_block_size = 1024;

__global__ void __launch_bounds__(max_primary_block_size)
    primary_kernel(const __grid_constant__ PrimaryJob job) {
  std::uint32_t unused_barrier = 0;  // a row of the grid has one block
  cuda::GridThreadGroup threads(unused_barrier);
  PrimaryFinder<float, cuda::GridThreadGroup>(threads, job, job.first_event + blockIdx.y).run();
}

}  // namespace

void find_event_vertices(const PrimaryJob& job, int event_count, int gpu) {
  const cuda::DeviceScope scope(gpu);
  // Few events finish sooner in large blocks, and many waste fewer threads at barriers in small
  // ones. The block size does not change the result.
  const int block_size = event_count > 1024  ? 128
                         : event_count > 256 ? 256
                                             : max_primary_block_size;
  primary_kernel<<<dim3(1, event_count), block_size>>>(job);
  cuda::check_launch("finding primary vertices");
  cuda::synchronize(gpu);
}

template void for_each_row(const PrimaryGatherOperation&, std::int64_t, int);

}  // namespace femtobarn::tracks::gpu
