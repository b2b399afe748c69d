#pragma once

#include <optional>
#include <string>

namespace femtobarn {

/// Returns why gpus() is empty, or nothing if it is not.
std::optional<std::string> explain_gpu_absence();

/// Returns why "auto" does not use a GPU, or nothing if it can. A compatible GPU is opened, since
/// only that shows whether it accepts this process.
/// @param gpu The index of the GPU.
std::optional<std::string> diagnose_gpu(int gpu);

}  // namespace femtobarn
