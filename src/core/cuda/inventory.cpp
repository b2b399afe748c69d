// The GPUs that the driver reports. Listing them opens none.

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "core/cuda/runtime.hpp"
#include "core/error_message.hpp"
#include "core/gpu_compatibility.hpp"
#include "core/gpu_selection.hpp"

namespace femtobarn::cuda {
namespace {

std::atomic<bool> is_driver_started = false;

/// Set in the child of a process that had started the driver, which does not survive a fork.
std::atomic<bool> is_driver_lost = false;

[[maybe_unused]] const int fork_handler_status =
    pthread_atfork(nullptr, nullptr, [] { is_driver_lost = is_driver_started.load(); });

struct CheckedInventory : Inventory {
  std::vector<std::optional<std::string>> incompatibilities{};  ///< by GPU
};

std::string explain_driver_error(cudaError_t status) {
  const int driver_version = get_driver_version();
  if (driver_version == 0) return "no NVIDIA driver is installed";
  if (status != cudaErrorInsufficientDriver) return cudaGetErrorString(status);
  return format_message("the driver supports CUDA ", format_cuda_version(driver_version),
                        ", but this build needs ", CUDART_VERSION / 1000, ".0 or later");
}

void add_gpu(int gpu, CheckedInventory& result) {
  cudaDeviceProp properties{};
  const cudaError_t status = cudaGetDeviceProperties(&properties, gpu);
  const int capability = 10 * properties.major + properties.minor;
  result.gpus.push_back(
      {properties.name, properties.totalGlobalMem, properties.multiProcessorCount, capability});
  if (status != cudaSuccess) {
    cudaGetLastError();
    result.incompatibilities.emplace_back(
        format_message("its properties cannot be read: ", cudaGetErrorString(status)));
    return;
  }
  result.incompatibilities.push_back(find_build_incompatibility(
      {FEMTOBARN_CUDA_ARCHITECTURES, CUDART_VERSION},
      {capability, get_driver_version(), properties.memoryPoolsSupported != 0}));
}

CheckedInventory query_inventory() {
  is_driver_started = true;
  int count = 0;
  CheckedInventory result{{{}, "the driver reports no GPU"}};
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    count = 0;
    result.absence_reason = explain_driver_error(status);
  }
  is_driver_started = count > 0;
  for (int gpu = 0; gpu < count; ++gpu) add_gpu(gpu, result);
  return result;
}

/// The result is never destroyed: a program's own statics may free GPU memory at its exit.
const CheckedInventory& get_checked_inventory() {
  if (is_driver_lost) {
    static const auto& empty = *new CheckedInventory{
        {{},
         "this process was forked after its parent had opened the GPU; start it by 'spawn' "
         "instead"}};
    return empty;
  }
  static std::once_flag once;  // unlike the guard of a static, it cannot hang a forked child
  static const CheckedInventory* result = nullptr;
  std::call_once(once, [] { result = new CheckedInventory(query_inventory()); });
  return *result;
}

}  // namespace

const Inventory& get_inventory() { return get_checked_inventory(); }

int get_driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

const std::optional<std::string>& get_incompatibility(int gpu) {
  return get_checked_inventory().incompatibilities.at(gpu);
}

}  // namespace femtobarn::cuda
