#include "femtobarn/core/array.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/threads.hpp"

namespace femtobarn {
namespace {

void* allocate_host(std::size_t bytes) {
  // Huge pages make the first touch of a large result several times cheaper.
  constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
  const bool is_large = bytes >= 2 * huge_page_bytes;
  void* data = nullptr;
  if (posix_memalign(&data, is_large ? huge_page_bytes : 64, bytes) != 0) throw std::bad_alloc();
  if (is_large) madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

[[noreturn, maybe_unused]] void throw_missing_cuda_error() {
  throw_error<DeviceError>("GPU memory was requested, but femtobarn was built without CUDA");
}

}  // namespace

Buffer::Buffer(std::size_t bytes, int gpu) : bytes_(bytes), gpu_(gpu) {
  if (bytes == 0) return;
  if (gpu == host) {
    data_ = allocate_host(bytes);
  } else if constexpr (cuda::is_built) {
    data_ = cuda::allocate(bytes, gpu);
  } else {
    throw_missing_cuda_error();
  }
}

Buffer Buffer::pinned([[maybe_unused]] std::size_t bytes) {
  if constexpr (cuda::is_built) {
    Buffer result;
    result.data_ = cuda::allocate_pinned(bytes);
    result.bytes_ = bytes;
    result.pinned_ = true;
    return result;
  } else {
    throw_missing_cuda_error();
  }
}

Buffer::~Buffer() {
  if (data_ == nullptr) return;
  if (gpu_ == host && !pinned_) {
    std::free(data_);
  } else if constexpr (cuda::is_built) {
    pinned_ ? cuda::free_pinned(data_) : cuda::free(data_, gpu_);
  }
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  std::swap(gpu_, other.gpu_);
  std::swap(pinned_, other.pinned_);
}

void copy_bytes(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
                [[maybe_unused]] Stream stream) {
  if (bytes == 0) return;
  if (to_gpu == host && from_gpu == host) {
    parallel_copy(to, from, bytes);
  } else if constexpr (cuda::is_built) {
    cuda::copy(to, to_gpu, from, from_gpu, bytes, stream);
  } else {
    throw_missing_cuda_error();
  }
}

}  // namespace femtobarn
