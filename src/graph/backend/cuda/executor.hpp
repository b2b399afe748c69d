#pragma once

// The CUDA back end, declared without CUDA's headers. It is defined only in a build with CUDA.

#include <memory>

#include "graph/backend/executor.hpp"

namespace femtobarn::graph {

/// Returns a CudaExecutor for `plan` on `gpu`. An integral that is too large to compile is
/// delegated to `host_executor`, which must outlive the result.
std::unique_ptr<Executor> make_cuda_executor(const Plan& plan, int gpu, Executor& host_executor);

}  // namespace femtobarn::graph
