#pragma once

// The core's GPU services, declared without CUDA's headers. They are defined only in a build with
// CUDA, so call them, like all GPU code, inside `if constexpr (cuda::built)`.

#include <cstddef>
#include <string>
#include <vector>

#include "femtobarn/core/device.hpp"

namespace femtobarn::cuda {

inline constexpr bool is_built = FEMTOBARN_CUDA != 0;

/// The GPUs that the driver reports and, if there are none, the reason.
struct Inventory {
  std::vector<GpuInfo> gpus;
  std::string absence_reason;
};
const Inventory& get_inventory();

/// Returns whether this process has used a GPU through this library.
bool is_opened();

void* allocate(std::size_t bytes, int gpu);
void free(void* data, int gpu) noexcept;
void* allocate_pinned(std::size_t bytes);
void free_pinned(void* data) noexcept;

/// See copy_bytes. Large copies from or to ordinary host memory are staged through pinned buffers
/// by all threads, which is several times faster than leaving it to the driver.
void copy(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes, Stream stream);

/// Waits for the work on `stream` of that GPU.
void synchronize(int gpu, Stream stream = {});

}  // namespace femtobarn::cuda
