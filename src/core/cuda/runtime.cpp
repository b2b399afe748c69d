#include "core/cuda/runtime.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include "core/error_message.hpp"
#include "core/gpu_selection.hpp"

namespace femtobarn::cuda {
namespace {

// The mutexes of this file are locked only once the driver has started. A child that is forked
// after that has no GPU, and never reaches them.

std::atomic<int> last_used_gpu = -1;

/// Returns a function of the driver, which the runtime has loaded if there is a GPU.
template <class Function>
Function* find_driver_function(const char* name) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  void* const symbol = driver == nullptr ? nullptr : dlsym(driver, name);
  if (symbol == nullptr) throw_error<DeviceError>(name, " was not found in libcuda.so.1");
  return reinterpret_cast<Function*>(symbol);
}

// The runtime cannot express that a thread has no current GPU: cudaGetDevice then returns 0, and
// cudaSetDevice(0) opens that GPU. So scopes save and restore the driver's context.
struct ContextFunctions {
  decltype(cuCtxGetCurrent)* get_current =
      find_driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set_current =
      find_driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const ContextFunctions& get_context_functions() {
  static const ContextFunctions functions;
  return functions;
}

/// Returns null if the thread has no context. Throws if there is no GPU.
CUcontext get_current_context() {
  if (get_inventory().gpus.empty())
    throw_error<DeviceError>("there is no GPU: ", get_inventory().absence_reason);
  CUcontext context = nullptr;
  get_context_functions().get_current(&context);
  return context;
}

/// Runs `release`, unless the runtime has shut down or was lost in a fork, and the resource with
/// it.
template <class Function>
void release_if_running(const Function& release) noexcept {
  try {
    release();
  } catch (const DeviceError&) {
    return;
  }
}

/// The library's allocator on one GPU. The pool retains some freed memory, because cudaMalloc takes
/// longer than most calls' work.
struct MemoryPool {
  cudaMemPool_t pool = nullptr;
  cudaStream_t stream = nullptr;
};

const MemoryPool& get_memory_pool(int gpu) {
  // Never destroyed, like the inventory: a program's own statics may free GPU memory at its exit.
  static std::mutex mutex;
  static auto& pools = *new std::map<int, MemoryPool>;
  const std::scoped_lock lock(mutex);
  MemoryPool& entry = pools[gpu];
  if (entry.stream == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = gpu;
    check_status(cudaMemPoolCreate(&entry.pool, &properties), "creating a memory pool");
    std::uint64_t release_threshold = get_inventory().gpus.at(gpu).memory / 32;
    check_status(
        cudaMemPoolSetAttribute(entry.pool, cudaMemPoolAttrReleaseThreshold, &release_threshold),
        "creating a memory pool");
    check_status(cudaStreamCreateWithFlags(&entry.stream, cudaStreamNonBlocking),
                 "creating a stream");
  }
  return entry;
}

}  // namespace

void check_status(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that the next call does not report it again
  throw_error<DeviceError>("CUDA failed (", action, "): ", cudaGetErrorString(status));
}

bool is_opened() { return last_used_gpu >= 0; }

// GPU 0 is the default of every library, so its context may stay current in a thread without one.
DeviceScope::DeviceScope(int gpu)
    : previous_context_(get_current_context()),
      restores_context_(previous_context_ != nullptr || gpu != 0) {
  check_status(cudaSetDevice(gpu), "opening the GPU");
  last_used_gpu.store(gpu, std::memory_order_relaxed);
}

DeviceScope::~DeviceScope() {
  if (restores_context_) {
    get_context_functions().set_current(static_cast<CUcontext>(previous_context_));
  }
}

int get_current_gpu() {
  int gpu = std::max(last_used_gpu.load(), 0);
  if (get_current_context() != nullptr)
    check_status(cudaGetDevice(&gpu), "finding the current GPU");
  return gpu;
}

std::optional<std::string> probe_gpu(int gpu) {
  static std::mutex mutex;
  static auto& errors = *new std::map<int, std::optional<std::string>>;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = errors.try_emplace(gpu);
  try {
    if (is_new) const DeviceScope scope(gpu);
  } catch (const DeviceError& error) {
    entry->second = error.what();
  }
  return entry->second;
}

void destroy_stream(cudaStream_t stream, int gpu) noexcept {
  release_if_running([&] {
    const DeviceScope scope(gpu);
    cudaStreamDestroy(stream);
  });
}

void destroy_event(cudaEvent_t event, int gpu) noexcept {
  release_if_running([&] {
    const DeviceScope scope(gpu);
    cudaEventDestroy(event);
  });
}

void* allocate(std::size_t bytes, int gpu) {
  const DeviceScope scope(gpu);
  const MemoryPool& pool = get_memory_pool(gpu);
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool.pool, pool.stream);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw_error<DeviceError>("cuda:", gpu, " is out of memory for an allocation of ", bytes,
                             " bytes; use a smaller batch or the CPU");
  }
  check_status(status, "allocating memory");
  check_status(cudaStreamSynchronize(pool.stream), "allocating memory");
  return data;
}

void free(void* data, int gpu) noexcept {
  release_if_running([&] {
    const DeviceScope scope(gpu);
    cudaDeviceSynchronize();  // any stream may still be using it
    cudaFreeAsync(data, get_memory_pool(gpu).stream);
  });
}

void* allocate_pinned(std::size_t bytes) {
  const DeviceScope scope(get_current_gpu());
  void* data = nullptr;
  check_status(cudaHostAlloc(&data, bytes, cudaHostAllocPortable | cudaHostAllocMapped),
               "allocating pinned memory");
  return data;
}

void free_pinned(void* data) noexcept {
  release_if_running([&] {
    const DeviceScope scope(get_current_gpu());
    cudaFreeHost(data);
  });
}

void synchronize(int gpu, Stream stream) {
  const DeviceScope scope(gpu);
  check_status(cudaStreamSynchronize(to_cuda_stream(stream)), "waiting for the GPU");
}

}  // namespace femtobarn::cuda
