#pragma once

// The on-disk cache of compiled kernels, in a directory that the user owns. If the cache is
// corrupt, read-only or writable by other users, kernels are compiled again.

#include <string>

namespace femtobarn::graph::cuda {

/// Returns the result of compile_source from the cache, or compiles and stores it. If the wait is
/// interrupted, the compilation finishes in the background.
std::string load_or_compile(const std::string& source, int capability);

/// Whether `source` has been compiled before, for any GPU. Opens neither a GPU nor NVRTC.
bool is_cached(const std::string& source);

}  // namespace femtobarn::graph::cuda
