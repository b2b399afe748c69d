#include "graph/backend/cuda/integrator.hpp"

#include <algorithm>
#include <bit>

#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cuda/quadrature_source.hpp"
#include "graph/backend/integral_columns.hpp"
#include "graph/backend/quadrature_cost.hpp"

namespace femtobarn::graph::cuda {
namespace {

constexpr int warp_group_size = 32;
constexpr int max_group_size = 256;
constexpr int lane_groups_block_size = 128;               // of groups that are smaller than a warp
constexpr std::size_t max_shared_bytes_per_thread = 180;  // 45 kB for the largest group
constexpr std::size_t max_group_memory_bytes = std::size_t{1} << 28;

}  // namespace

Integrator::IntegralKernel::IntegralKernel(const Plan& plan, int index, int gpu) {
  if (!is_integral_worth_compiling(plan, index)) return;
  QuadratureSource source(plan);
  kernel.emplace(generate_integral_source(plan, index, source), gpu);
  scalar_slots = source.get_scalar_slots();
  table_indices = source.get_table_indices();
  resident_thread_count =
      std::size_t{lane_groups_block_size} * kernel->count_resident_blocks(lane_groups_block_size);
}

// The geometry depends only on the integral and the number of rows. A row whose panels do not fit
// runs again with a larger group and workspace, which leaves the results of the others unchanged.
bool Integrator::run_kernel(const ExecutionContext& context, int index,
                            const ColumnPointers& columns, IntegralHeader header,
                            IntegratorWorkspace& workspace) {
  const IntegralKernel& entry =
      kernels_.try_emplace(index, context.plan, index, gpu_).first->second;
  if (!entry.kernel) return false;
  tables_.upload_tables(context, entry.table_indices);
  const std::shared_ptr<double> pinned_flag = allocate_pinned_results(1);
  workspace.overflow_flags.reset(header.task_count, gpu_);
  header.overflow_flags = workspace.overflow_flags.data();
  header.has_overflow = reinterpret_cast<int*>(pinned_flag.get());
  header.group_size = static_cast<int>(std::bit_floor(
      std::clamp<std::size_t>(entry.resident_thread_count / header.task_count, 1, max_group_size)));
  for (std::size_t growth = 1;; growth *= 16) {
    const int block_size =
        header.group_size < warp_group_size ? lane_groups_block_size : header.group_size;
    const std::size_t groups_per_block = block_size / header.group_size;
    header.group_bytes = growth * estimate_workspace_bytes(context.plan, index, header.group_size);
    const std::size_t block_bytes = groups_per_block * header.group_bytes;
    if (block_bytes > max_group_memory_bytes) return false;
    const std::size_t block_count = std::min({count_chunks(header.task_count, groups_per_block),
                                              count_chunks(entry.resident_thread_count, block_size),
                                              max_group_memory_bytes / block_bytes});
    // The leader's serial work on the lists sets the latency of a kernel with few rows.
    const bool uses_shared_memory =
        groups_per_block == 1 && block_bytes <= max_shared_bytes_per_thread * block_size;
    workspace.group_memory.reset(uses_shared_memory ? 0 : block_count * block_bytes, gpu_);
    header.workspace = uses_shared_memory ? nullptr : workspace.group_memory.data();
    *header.has_overflow = 0;
    arguments_.clear();
    arguments_.append_value(header);
    arguments_.append_list(entry.table_indices, [&](int table) { return tables_.get_view(table); });
    arguments_.append_list(context.plan.integrals[index].integral.outer_columns,
                           [&](int column) { return columns[column]; });
    arguments_.append_list(entry.scalar_slots, [&](int slot) { return context.slots[slot]; });
    entry.kernel->launch(block_count, block_size, arguments_.data(), cudaStreamPerThread,
                         uses_shared_memory ? static_cast<int>(block_bytes) : 0);
    femtobarn::cuda::synchronize(gpu_, {cudaStreamPerThread});
    if (*header.has_overflow == 0) return true;
    InterruptScope::poll();
    header.is_retry = 1;
    header.group_size = std::max(header.group_size, warp_group_size);
  }
}

// The kernel reads and writes pinned memory, which saves the latency of two copies.
void Integrator::integrate_host_rows(const ExecutionContext& context, int index, const Sample& rows,
                                     std::span<double* const> outputs,
                                     IntegratorWorkspace& workspace) {
  const std::vector<int>& outer_columns = context.plan.integrals[index].integral.outer_columns;
  const std::shared_ptr<double> memory =
      allocate_pinned_results(rows.count * (outer_columns.size() + outputs.size()));
  double* results = memory.get();
  ColumnPointers columns;
  for (const int column : outer_columns) {
    columns[column] = results;
    results = std::copy_n(rows.columns[column], rows.count, results);
  }
  IntegralHeader header{};
  header.task_count = rows.count;
  header.stride = 1;
  header.outputs = results;
  header.row_pitch = outputs.size();
  header.column_pitch = 1;
  if (!run_kernel(context, index, columns, header, workspace))
    return host_executor_.integrate_rows(context, index, rows, outputs);
  for (std::size_t row = 0; row < rows.count; ++row) {
    for (double* const output : outputs) output[row] = *results++;
  }
}

void Integrator::integrate_device_rows(const ExecutionContext& context, int index,
                                       const Sample& rows, std::size_t stride,
                                       std::span<double* const> outputs,
                                       IntegratorWorkspace& workspace) {
  IntegralHeader header{};
  header.task_count = rows.count_subsample_rows(stride);
  header.stride = stride;
  header.outputs = outputs[0];
  header.row_pitch = 1;
  header.column_pitch = rows.count;
  if (run_kernel(context, index, rows.columns, header, workspace)) return;

  const std::vector<int>& outer_columns = context.plan.integrals[index].integral.outer_columns;
  std::vector<Array<double>> storage;
  const Sample host_rows = copy_rows(rows, outer_columns, host, storage);
  std::vector<double> results(outputs.size() * rows.count);
  std::vector<double*> host_outputs(outputs.size());
  const std::size_t segment_size = stride == 1 ? rows.count : segment_rows;
  for (std::size_t first = 0; first < rows.count; first += stride * segment_size) {
    Sample segment{.count = std::min(segment_size, rows.count - first)};
    for (const int column : outer_columns)
      segment.columns[column] = host_rows.columns[column] + first;
    for (std::size_t k = 0; k < outputs.size(); ++k)
      host_outputs[k] = &results[k * rows.count + first];
    host_executor_.integrate_rows(context, index, segment, host_outputs);
  }
  copy_bytes(outputs[0], gpu_, results.data(), host, results.size() * sizeof(double));
}

}  // namespace femtobarn::graph::cuda
