// The search on a GPU: a kernel for each stage, a warp for each middle hit, and a thread for each
// candidate.

// The stages are host-device templates, of which this file instantiates only the device side.
#pragma nv_diag_suppress 20011, 20014

#include <cooperative_groups.h>

#include <algorithm>
#include <bit>
#include <cub/device/device_scan.cuh>

#include "core/cuda/runtime.hpp"
#include "core/threads.hpp"
#include "tracks/finding/cuda/lane_sets.cuh"
#include "tracks/finding/following.hpp"
#include "tracks/finding/search.hpp"
#include "tracks/finding/seeding.hpp"

namespace femtobarn::tracks::finding {
namespace {

constexpr int stage_block_size = 128;
constexpr int seed_block_warps = 2;
constexpr int following_block_size = 64;
constexpr int following_blocks = 8;  ///< on one multiprocessor

template <class Stage>
__global__ void __launch_bounds__(stage_block_size)
    stage_kernel(const __grid_constant__ Job job, int count, Stage stage) {
  const auto index = static_cast<int>(blockIdx.x * stage_block_size + threadIdx.x);
  if (index < count) stage(job, index);
}

/// `active_rounds` holds two numbers: the last even and the last odd round with any activity, plus
/// `first_round`, which exceeds the numbers of all earlier launches.
template <class First, class Second>
__global__ void __launch_bounds__(stage_block_size)
    iteration_kernel(const __grid_constant__ Job job, int count, First first, Second second,
                     volatile int* active_rounds, int first_round) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  const auto begin = static_cast<int>(grid.thread_rank());
  const auto stride = static_cast<int>(grid.size());
  for (int round = 0;; ++round) {
    bool is_active = false;
    for (int i = begin; i < count; i += stride) is_active |= first(job, i, round);
    if (is_active) active_rounds[round % 2] = first_round + round;
    grid.sync();
    if (active_rounds[round % 2] != first_round + round) return;
    if constexpr (!std::is_same_v<Second, NoStage>) {
      for (int i = begin; i < count; i += stride) second(job, i);
      grid.sync();
    }
  }
}

__global__ void __launch_bounds__(seed_block_warps* cuda::warp_size, 8)
    seed_kernel(const __grid_constant__ Job job, int hits_per_warp) {
  __shared__ SeedBuffers<WarpLanes, 128> buffers[seed_block_warps];
  const auto warp = static_cast<int>(threadIdx.x / cuda::warp_size);
  const int begin = (static_cast<int>(blockIdx.x) * seed_block_warps + warp) * hits_per_warp;
  if (begin < job.free_count)
    find_seeds<WarpLanes>(job, buffers[warp], begin,
                          math::min(begin + hits_per_warp, job.free_count));
}

__global__ void __launch_bounds__(following_block_size, following_blocks)
    following_kernel(const __grid_constant__ Job job) {
  const auto index =
      static_cast<int>(blockIdx.x * following_block_size + threadIdx.x) / job.threads_per_candidate;
  if (index >= job.candidate_count) return;
  const unsigned mask = ThreadLane::get_share_mask(job);
  for (float direction = 1; direction > 0;) {
    const CandidateState state = job.candidates[index].state;
    if (state == CandidateState::rejected) return;
    direction = state == CandidateState::pending ? 1 : -1;
    Follower<ThreadLane> follower;
    follower.start(job, static_cast<float>(index), direction, true);
    __syncwarp(mask);  // all shares have read the candidate before share 0 writes it
    while (follower.follow_step(job, direction, true)) {
    }
    __syncwarp(mask);
  }
}

template <class Operation>
__global__ void __launch_bounds__(stage_block_size)
    operation_kernel(Operation operation, std::int64_t count) {
  const std::int64_t index = std::int64_t{blockIdx.x} * stage_block_size + threadIdx.x;
  if (index < count) operation(index);
}

class GpuExecutor {
 public:
  int gpu;
  Stream stream;

  GpuExecutor(int gpu_index, Stream call_stream, GroupScratch& scratch, int max_scan_size)
      : gpu(gpu_index), stream(call_stream), stream_(cuda::to_cuda_stream(call_stream)) {
    cuda::check_status(
        cudaDeviceGetAttribute(&multiprocessor_count_, cudaDevAttrMultiProcessorCount, gpu),
        "inspecting the GPU");
    cuda::check_status(
        cub::DeviceScan::ExclusiveSum(nullptr, scan_bytes_, active_rounds_, max_scan_size),
        "sizing a scan");
    constexpr std::size_t header_bytes = 256;
    auto* const memory =
        static_cast<char*>(scratch.executor.reserve(header_bytes + scan_bytes_, gpu));
    active_rounds_ = reinterpret_cast<int*>(memory);
    scan_memory_ = memory + header_bytes;
    clear(active_rounds_, header_bytes);
    if (scratch.pinned.bytes() == 0) scratch.pinned = Buffer::pinned(sizeof(int));
    host_value_ = static_cast<int*>(scratch.pinned.data());
  }

  void clear(void* memory, std::size_t bytes) const {
    cuda::check_status(cudaMemsetAsync(memory, 0, bytes, stream_), "clearing memory");
  }

  template <class Stage>
  void for_each(const Job& job, int count, const Stage& stage) const {
    if (count == 0) return;
    stage_kernel<<<count_chunks(count, stage_block_size), stage_block_size, 0, stream_>>>(
        job, count, stage);
    cuda::check_launch("finding tracks");
  }

  template <class First, class Second>
  void iterate(Job job, int count, First first, Second second) {
    const auto kernel = iteration_kernel<First, Second>;
    int blocks_per_multiprocessor = 0;
    cuda::check_status(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_multiprocessor,
                                                                     kernel, stage_block_size, 0),
                       "inspecting a kernel");
    const std::size_t block_count =
        std::min<std::size_t>(count_chunks(count, stage_block_size),
                              std::size_t{1} * blocks_per_multiprocessor * multiprocessor_count_);
    first_round_ += 2 * max_bidding_rounds;
    void* arguments[] = {&job, &count, &first, &second, &active_rounds_, &first_round_};
    cuda::check_status(
        cudaLaunchCooperativeKernel(kernel, block_count, stage_block_size, arguments, 0, stream_),
        "resolving track candidates");
  }

  void scan(int* values, int count) {
    cuda::check_status(
        cub::DeviceScan::ExclusiveSum(scan_memory_, scan_bytes_, values, count + 1, stream_),
        "running a scan");
  }

  int read(const int* value) const {
    cuda::check_status(
        cudaMemcpyAsync(host_value_, value, sizeof(int), cudaMemcpyDeviceToHost, stream_),
        "reading a count");
    cuda::check_status(cudaStreamSynchronize(stream_), "finding tracks");
    return *host_value_;
  }

  void find_seeds(const Job& job) const {
    const int hits_per_warp = std::clamp(job.free_count / (128 * multiprocessor_count_), 1, 16);
    seed_kernel<<<count_chunks(job.free_count, seed_block_warps * hits_per_warp),
                  seed_block_warps * cuda::warp_size, 0, stream_>>>(job, hits_per_warp);
    cuda::check_launch("finding seeds");
  }

  /// With too few candidates to fill the GPU, several threads share the windows of each.
  void follow_candidates(Job job) const {
    const int resident_threads = following_blocks * following_block_size * multiprocessor_count_;
    job.threads_per_candidate = static_cast<int>(std::bit_floor(
        std::clamp<unsigned>(resident_threads / job.candidate_count, 1, cuda::warp_size)));
    const std::size_t thread_count =
        std::size_t{1} * job.candidate_count * job.threads_per_candidate;
    following_kernel<<<count_chunks(thread_count, following_block_size), following_block_size, 0,
                       stream_>>>(job);
    cuda::check_launch("following seeds");
  }

 private:
  cudaStream_t stream_;
  int multiprocessor_count_ = 0;
  int* active_rounds_ = nullptr;
  int first_round_ = 0;
  void* scan_memory_ = nullptr;
  std::size_t scan_bytes_ = 0;
  int* host_value_ = nullptr;
};

}  // namespace

void search_group_on_gpu(const Plan& plan, EventGroup& group, GroupScratch& scratch, int gpu,
                         Stream stream) {
  const cuda::DeviceScope scope(gpu);
  const int segment_count =
      static_cast<int>(group.event_offsets.size()) * plan.geometry.surface_count;
  GpuExecutor executor(gpu, stream, scratch,
                       std::max(max_seeds_per_hit * group.event_offsets.back(), segment_count) + 1);
  GroupSearch(executor, plan, group, scratch).run();
}

void fill_bytes_on_gpu(void* memory, std::size_t bytes, int gpu, Stream stream) {
  const cuda::DeviceScope scope(gpu);
  cuda::check_status(cudaMemsetAsync(memory, 0xFF, bytes, cuda::to_cuda_stream(stream)),
                     "filling memory");
  cuda::synchronize(gpu, stream);
}

template <class Operation>
void run_on_gpu(const Operation& operation, std::int64_t count, int gpu, Stream stream) {
  if (count == 0) return;
  const cuda::DeviceScope scope(gpu);
  operation_kernel<<<count_chunks(count, stage_block_size), stage_block_size, 0,
                     cuda::to_cuda_stream(stream)>>>(operation, count);
  cuda::check_launch("copying found tracks");
  cuda::synchronize(gpu, stream);
}

template void run_on_gpu(const MergeGroup&, std::int64_t, int, Stream);
template void run_on_gpu(const GatherHits<float>&, std::int64_t, int, Stream);
template void run_on_gpu(const GatherHits<double>&, std::int64_t, int, Stream);

}  // namespace femtobarn::tracks::finding
