#include "graph/backend/cuda/kernel.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/fork_safe_mutex.hpp"
#include "graph/backend/cuda/cache.hpp"
#include "graph/backend/cuda/device_state.hpp"
#include "graph/backend/cuda/library.hpp"

namespace femtobarn::graph::cuda {
namespace {

const SharedLibrary& get_driver() {
  static const std::optional<SharedLibrary> library = SharedLibrary::open("libcuda.so.1");
  if (!library) throw_error<DeviceError>("libcuda.so.1 was not found; install the NVIDIA driver");
  return *library;
}

void check_status(CUresult status, const char* action) {
  if (status == CUDA_SUCCESS) return;
  if (status == CUDA_ERROR_OUT_OF_MEMORY)
    throw_error<DeviceError>("the GPU is out of memory for ", action,
                             "; free some of its memory or use device='cpu'");
  const char* reason = "unknown error";
  FEMTOBARN_CALL(get_driver(), cuGetErrorString, status, &reason);
  throw_error<DeviceError>("CUDA failed (", action, "): ", reason);
}

struct KernelRegistry {
  ForkSafeMutex mutex{[this] { reconstruct_object(functions); }};
  std::map<std::string, std::map<int, CUfunction>> functions;  ///< by source and GPU
};

KernelRegistry& get_kernel_registry() {
  static KernelRegistry registry;
  return registry;
}

}  // namespace

Kernel::Kernel(const std::string& source, int gpu, int shared_bytes) : shared_bytes_(shared_bytes) {
  const GpuInfo& gpu_info = femtobarn::cuda::get_inventory().gpus.at(gpu);
  multiprocessor_count_ = gpu_info.multiprocessors;
  std::unique_lock lock(get_kernel_registry().mutex);
  if (const auto iterator = get_kernel_registry().functions.find(source);
      iterator != get_kernel_registry().functions.end() && iterator->second.contains(gpu)) {
    function_ = iterator->second[gpu];
    return;
  }
  lock.unlock();  // a compilation must not block other threads
  const std::string code = load_or_compile(source, gpu_info.capability);
  CUmodule module = nullptr;
  check_status(FEMTOBARN_CALL(get_driver(), cuModuleLoadData, &module, code.data()),
               "loading a kernel");
  check_status(FEMTOBARN_CALL(get_driver(), cuModuleGetFunction, &function_, module, "kernel"),
               "loading a kernel");
  if (shared_bytes > 0) {
    check_status(FEMTOBARN_CALL(get_driver(), cuFuncSetAttribute, function_,
                                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
                 "reserving a kernel's shared memory");
  }
  lock.lock();
  get_kernel_registry().functions[source].emplace(gpu, function_);
}

bool is_loaded(const std::string& source) {
  const std::scoped_lock lock(get_kernel_registry().mutex);
  return get_kernel_registry().functions.contains(source);
}

bool has_free_memory(double bytes, int gpu) {
  if (bytes < 1e8) return true;  // the query would dominate a small call's time
  const femtobarn::cuda::DeviceScope scope(gpu);
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  femtobarn::cuda::check_status(cudaMemGetInfo(&free_bytes, &total_bytes),
                                "querying the free memory");
  return bytes < static_cast<double>(free_bytes);
}

unsigned Kernel::count_resident_blocks(int block_size) const {
  int blocks_per_multiprocessor = 0;
  check_status(FEMTOBARN_CALL(get_driver(), cuOccupancyMaxActiveBlocksPerMultiprocessor,
                              &blocks_per_multiprocessor, function_, block_size, shared_bytes_),
               "querying a kernel's occupancy");
  return std::max(blocks_per_multiprocessor, 1) * multiprocessor_count_;
}

void Kernel::launch(unsigned block_count, int block_size, void* argument, cudaStream_t stream,
                    int extra_shared_bytes) const {
  check_status(
      FEMTOBARN_CALL(get_driver(), cuLaunchKernel, function_, block_count, 1, 1, block_size, 1, 1,
                     shared_bytes_ + extra_shared_bytes, stream, &argument, nullptr),
      "launching a generated kernel");
}

}  // namespace femtobarn::graph::cuda
