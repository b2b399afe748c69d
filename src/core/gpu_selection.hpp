#pragma once

// The selection of a usable GPU.

#include <functional>
#include <optional>
#include <string>

#include "femtobarn/core/device.hpp"

namespace femtobarn {

/// Returns why GPU number `gpu` cannot be used, or nothing if it can.
using GpuCheck = std::function<std::optional<std::string>(int gpu)>;

/// Returns the lowest GPU number below `gpu_count` that passes `check`.
std::optional<int> find_usable_gpu(int gpu_count, const GpuCheck& check);

/// Returns the first GPU that passes `check`, or the CPU.
Device select_device(const GpuCheck& check);

namespace cuda {

// Defined only in a build with CUDA. `gpu` must be in the inventory.

/// The CUDA version that the driver supports, such as 12040; 0 without a driver.
int get_driver_version();

/// Returns why this build cannot run on a GPU, without opening it.
const std::optional<std::string>& get_incompatibility(int gpu);

/// Opens a GPU, and returns the error if that fails, as it does for one in exclusive use. A
/// failure is remembered, so that later calls do not wait for it again.
std::optional<std::string> probe_gpu(int gpu);

}  // namespace cuda
}  // namespace femtobarn
