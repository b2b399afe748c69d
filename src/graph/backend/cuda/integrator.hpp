#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "graph/backend/cuda/device_tables.hpp"
#include "graph/backend/cuda/integral_arguments.hpp"
#include "graph/backend/cuda/kernel.hpp"
#include "graph/backend/cuda/launch_buffers.hpp"

namespace femtobarn::graph::cuda {

/// The GPU memory of the kernels of an Integrator, which run in one stream.
struct IntegratorWorkspace {
  Array<char> group_memory;
  Array<int> overflow_flags;
};

/// Computes the integrals of one plan on the current GPU, for many rows at once. Its calls are
/// synchronous.
class Integrator {
 public:
  /// `host_executor` computes the integrals that are too large to compile or to fit the workspace.
  Integrator(int gpu, DeviceTables& tables, Executor& host_executor)
      : gpu_(gpu), tables_(tables), host_executor_(host_executor) {}

  /// See Executor::integrate_rows.
  void integrate_host_rows(const ExecutionContext& context, int index, const Sample& rows,
                           std::span<double* const> outputs, IntegratorWorkspace& workspace);

  /// Like integrate_host_rows, for the subsample with that `stride` of `rows` on the GPU. Each of
  /// `outputs` follows the previous one at a distance of `rows.count`.
  void integrate_device_rows(const ExecutionContext& context, int index, const Sample& rows,
                             std::size_t stride, std::span<double* const> outputs,
                             IntegratorWorkspace& workspace);

 private:
  struct IntegralKernel {
    IntegralKernel(const Plan& plan, int index, int gpu);

    std::optional<Kernel> kernel;  ///< absent if the integral is too large to compile
    std::vector<int> scalar_slots;
    std::vector<int> table_indices;
    std::size_t resident_thread_count = 0;
  };

  /// Runs the kernel until every row has had enough workspace, and returns whether it has. The
  /// caller sets the task count, the stride and the outputs of `header`.
  bool run_kernel(const ExecutionContext& context, int index, const ColumnPointers& columns,
                  IntegralHeader header, IntegratorWorkspace& workspace);

  int gpu_;
  DeviceTables& tables_;
  Executor& host_executor_;
  std::map<int, IntegralKernel> kernels_;  // by integral
  ArgumentBuffer arguments_;
};

}  // namespace femtobarn::graph::cuda
