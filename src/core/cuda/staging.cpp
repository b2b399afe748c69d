// Copies between host and GPU. A large copy of pageable memory is a pipeline with two pinned slots:
// the host's threads fill or drain one while the GPU copies the other.

#include <algorithm>
#include <array>

#include "core/cuda/runtime.hpp"
#include "core/pipeline.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::cuda {
namespace {

constexpr std::size_t staging_slot_bytes = std::size_t{8} << 20;
constexpr std::size_t min_staged_bytes = std::size_t{2} << 20;

/// One copy of `bytes` from `source` to `target`, one of which is pageable host memory.
class StagedCopy {
 public:
  StagedCopy(void* target, const void* source, std::size_t bytes, cudaStream_t stream)
      : target_(static_cast<char*>(target)),
        source_(static_cast<const char*>(source)),
        bytes_(bytes),
        stream_(stream) {}

  void upload() {
    const auto start = [&](std::size_t chunk, int slot) {
      parallel_copy(get_slot(slot), source_ + get_offset(chunk), get_size(chunk));
      enqueue_copy(target_ + get_offset(chunk), get_slot(slot), chunk, slot);
    };
    const auto finish = [&](std::size_t, int slot) { copy_events_[slot].wait(); };
    run_pipeline(count_chunks(bytes_, staging_slot_bytes), 1, start, finish);
  }

  void download() {
    const auto start = [&](std::size_t chunk, int slot) {
      enqueue_copy(get_slot(slot), source_ + get_offset(chunk), chunk, slot);
      if (chunk == 0) prefault_pages(target_, bytes_);
    };
    const auto finish = [&](std::size_t chunk, int slot) {
      copy_events_[slot].wait();
      parallel_copy(target_ + get_offset(chunk), get_slot(slot), get_size(chunk));
    };
    run_pipeline(count_chunks(bytes_, staging_slot_bytes), 1, start, finish);
  }

 private:
  static char* get_slot(int slot) {
    // Pinning takes milliseconds, so each calling thread keeps its slots.
    thread_local const Buffer slots = Buffer::pinned(slots_per_worker * staging_slot_bytes);
    return static_cast<char*>(slots.data()) + slot * staging_slot_bytes;
  }

  static std::size_t get_offset(std::size_t chunk) { return chunk * staging_slot_bytes; }

  [[nodiscard]] std::size_t get_size(std::size_t chunk) const {
    return std::min(staging_slot_bytes, bytes_ - get_offset(chunk));
  }

  void enqueue_copy(void* target, const void* source, std::size_t chunk, int slot) {
    check_status(cudaMemcpyAsync(target, source, get_size(chunk), cudaMemcpyDefault, stream_),
                 "copying");
    copy_events_[slot].record(stream_);
  }

  char* target_;
  const char* source_;
  std::size_t bytes_;
  cudaStream_t stream_;
  std::array<Event, slots_per_worker> copy_events_;
};

bool is_pageable(const void* data) {
  cudaPointerAttributes attributes{};
  check_status(cudaPointerGetAttributes(&attributes, data), "inspecting a pointer");
  return attributes.type == cudaMemoryTypeUnregistered;
}

}  // namespace

void copy(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes, Stream stream) {
  const DeviceScope scope(from_gpu == host ? to_gpu : from_gpu);
  const bool is_large = bytes >= min_staged_bytes;
  if (is_large && from_gpu == host && is_pageable(from)) {
    StagedCopy(to, from, bytes, to_cuda_stream(stream)).upload();
  } else if (is_large && to_gpu == host && is_pageable(to)) {
    StagedCopy(to, from, bytes, to_cuda_stream(stream)).download();
  } else {
    check_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, to_cuda_stream(stream)),
                 "copying");
  }
  check_status(cudaStreamSynchronize(to_cuda_stream(stream)), "copying");
}

}  // namespace femtobarn::cuda
