#include "graph/backend/cpu/executor.hpp"

#include <algorithm>

#include "core/dispatch.hpp"
#include "core/threads.hpp"
#include "graph/backend/quadrature_cost.hpp"

namespace femtobarn::graph {
namespace {

/// Returns the number of rows in each task of a parallel loop over `row_count` rows with integrals,
/// which take `row_seconds` each.
std::size_t select_integral_task_rows(std::size_t row_count, double row_seconds) {
  constexpr double min_parallel_seconds = 60e-6;
  constexpr std::size_t task_count = 128;
  const bool is_parallel = static_cast<double>(row_count) * row_seconds > min_parallel_seconds;
  const auto min_rows = static_cast<std::size_t>(0.1 * min_parallel_seconds / row_seconds) + 1;
  return std::max(is_parallel ? count_chunks(row_count, task_count) : row_count, min_rows);
}

}  // namespace

const double* CpuExecutor::launch_sums(const ExecutionContext& context,
                                       const SamplePlan& sample_plan, const Sample& sample,
                                       std::size_t stride) {
  run_chunks(context, sample_plan.program, sample, stride, nullptr);
  double* const sums = sums_.data() + sample_plan.sum_offset;
  std::copy_n(partial_sums_.begin(), sample_plan.program.sum_count, sums);
  return sums;
}

void CpuExecutor::launch_rows(const ExecutionContext& context, const Sample& sample,
                              std::span<double* const> outputs) {
  run_chunks(context, context.plan.rows, sample, 1, outputs.data());
}

void CpuExecutor::run_program(const ExecutionContext& context, const Program& program,
                              const Sample& rows, double* sums, double* const* outputs) {
  run_chunks(context, program, rows, 1, outputs);
  std::copy_n(partial_sums_.begin(), program.sum_count, sums);
}

void CpuExecutor::integrate_rows(const ExecutionContext& context, int index, const Sample& rows,
                                 std::span<double* const> outputs) {
  const IntegralPlan& integral_plan = context.plan.integrals[index];
  const std::size_t task_rows =
      select_integral_task_rows(rows.count, estimate_integral_seconds(context.plan, index));
  reserve_scratch();
  parallel_for(count_chunks(rows.count, task_rows), [&](std::size_t task, int worker) {
    const std::size_t first = task * task_rows;
    ColumnPointers columns;
    for (const int column : integral_plan.integral.outer_columns)
      columns[column] = rows.columns[column] + first;
    std::vector<double*> task_outputs(outputs.begin(), outputs.end());
    for (double*& output : task_outputs) output += first;
    dispatch_instruction_set(instruction_set_, [&]<InstructionSet I>() {
      cpu::integrate<I>(context, integral_plan, columns, std::min(task_rows, rows.count - first),
                        task_outputs.data(), scratch_[worker]);
    });
  });
}

// The chunks depend only on the sample and are added in order, so the sums are bit-identical for
// any thread count.
void CpuExecutor::run_chunks(const ExecutionContext& context, const Program& program,
                             const Sample& sample, std::size_t stride, double* const* outputs) {
  const auto sum_count = static_cast<std::size_t>(program.sum_count);
  const std::size_t max_chunks = std::clamp<std::size_t>((1 << 20) / (sum_count + 1), 16, 1024);
  const std::size_t period = stride * segment_rows;
  const std::size_t period_count = count_chunks(sample.count, period);
  std::size_t chunk_size = period * std::max<std::size_t>(program.has_quadrature ? 1 : 8,
                                                          count_chunks(period_count, max_chunks));
  if (program.has_quadrature && stride == 1)
    chunk_size = std::min(
        chunk_size,
        select_integral_task_rows(sample.count, estimate_row_seconds(context.plan, program)));
  const std::size_t chunk_count = count_chunks(sample.count, chunk_size);
  partial_sums_.assign(std::max<std::size_t>(chunk_count, 1) * sum_count, 0.0);
  reserve_scratch();
  const auto run_chunk = [&](std::size_t chunk, int worker) {
    const cpu::RowRange rows{sample.columns, chunk * chunk_size,
                             std::min((chunk + 1) * chunk_size, sample.count), stride};
    run_row_range(context, program, rows, partial_sums_.data() + chunk * sum_count, outputs,
                  worker);
  };
  parallel_for(chunk_count, std::cref(run_chunk));
  for (std::size_t chunk = 1; chunk < chunk_count; ++chunk) {
    for (std::size_t k = 0; k < sum_count; ++k)
      partial_sums_[k] += partial_sums_[chunk * sum_count + k];
  }
}

void CpuExecutor::run_row_range(const ExecutionContext& context, const Program& program,
                                const cpu::RowRange& rows, double* sums, double* const* outputs,
                                int worker) {
  dispatch_instruction_set(instruction_set_, [&]<InstructionSet I>() {
    cpu::run_program<I>(context, program, rows, sums, outputs, scratch_[worker]);
  });
}

void CpuExecutor::reserve_scratch() {
  scratch_.resize(std::max<std::size_t>(scratch_.size(), thread_count()));
}

}  // namespace femtobarn::graph
