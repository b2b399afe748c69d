#pragma once

// The state of the GPUs that the device cost model needs, declared without CUDA's headers.

#include <string>

namespace femtobarn::graph::cuda {

/// Whether this process has already loaded the kernel of `source`.
bool is_loaded(const std::string& source);

/// Whether `gpu` has more than `bytes` of free memory. Small requests are not checked.
bool has_free_memory(double bytes, int gpu);

}  // namespace femtobarn::graph::cuda
