#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_select.cuh>

#include "core/cuda/runtime.hpp"
#include "core/threads.hpp"
#include "stats/sampling/trials.hpp"

namespace femtobarn::stats::cuda {
namespace {

using namespace femtobarn::cuda;

constexpr unsigned trial_block_size = 256;

struct DeviceAtomics {
  __device__ static void increment(unsigned long long* counter) { atomicAdd(counter, 1ULL); }
  __device__ static void update_max(unsigned long long* max_bits, double value) {
    atomicMax(max_bits, static_cast<unsigned long long>(__double_as_longlong(value)));
  }
};

/// Maps a trial to its event index. A null `event_indices` stands for the identity.
struct EventIndexReader {
  const std::uint32_t* event_indices;
  __host__ __device__ std::uint32_t operator()(std::uint32_t trial) const {
    return event_indices == nullptr ? trial : event_indices[trial];
  }
};

__global__ void propose_points_kernel(const __grid_constant__ TrialRound trials) {
  const std::size_t trial = std::size_t{blockIdx.x} * trial_block_size + threadIdx.x;
  if (trial < trials.trial_count) trials.propose_point(trial);
}

__global__ void accept_points_kernel(const __grid_constant__ TrialRound trials,
                                     unsigned char* is_rejected) {
  const std::size_t trial = std::size_t{blockIdx.x} * trial_block_size + threadIdx.x;
  if (trial < trials.trial_count) is_rejected[trial] = !trials.try_accept<DeviceAtomics>(trial);
}

unsigned count_trial_blocks(const TrialRound& trials) {
  return static_cast<unsigned>(count_chunks(trials.trial_count, trial_block_size));
}

}  // namespace

void propose_points(const TrialRound& trials, int gpu) {
  const DeviceScope scope(gpu);
  propose_points_kernel<<<count_trial_blocks(trials), trial_block_size>>>(trials);
  check_launch("generating events");
}

void accept_points(const TrialRound& trials, int gpu, Array<unsigned char>& workspace) {
  const DeviceScope scope(gpu);
  const auto event_indices = thrust::make_transform_iterator(
      thrust::counting_iterator<std::uint32_t>(0),
      EventIndexReader{trials.round == 0 ? nullptr : trials.event_indices});
  std::size_t storage_bytes = 0;
  const auto select_rejected = [&](void* storage, const unsigned char* is_rejected) {
    check_status(cub::DeviceSelect::Flagged(
                     storage, storage_bytes, event_indices, is_rejected, trials.rejected_indices,
                     &trials.counters->rejected_count, static_cast<int>(trials.trial_count)),
                 "selecting the rejected trials");
  };
  select_rejected(nullptr, nullptr);  // only sets storage_bytes

  // The workspace holds one flag for each trial, padded to whole blocks, and then CUB's storage.
  const std::size_t flag_bytes = std::size_t{count_trial_blocks(trials)} * trial_block_size;
  workspace.reset(flag_bytes + storage_bytes, gpu);
  accept_points_kernel<<<count_trial_blocks(trials), trial_block_size>>>(trials, workspace.data());
  check_launch("generating events");
  select_rejected(workspace.data() + flag_bytes, workspace.data());
}

}  // namespace femtobarn::stats::cuda
