#pragma once

#include <vector>

#include "graph/backend/cpu/kernels.hpp"
#include "graph/backend/executor.hpp"

namespace femtobarn::graph {

/// The CPU back end, which interprets programs with SIMD instructions on all threads. Its launches
/// are synchronous.
class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Plan& plan, InstructionSet instruction_set)
      : instruction_set_(instruction_set), sums_(plan.sum_count) {}

  const double* launch_sums(const ExecutionContext& context, const SamplePlan& sample_plan,
                            const Sample& sample, std::size_t stride) override;
  void reduce_rows(const ExecutionContext& context, const SamplePlan& sample_plan,
                   const Sample& sample, std::size_t stride, ReductionResults& results) override;
  void launch_rows(const ExecutionContext& context, const Sample& sample,
                   std::span<double* const> outputs) override;
  void integrate_rows(const ExecutionContext& context, int index, const Sample& rows,
                      std::span<double* const> outputs) override;
  void wait() override {}
  void invalidate_table(int /*index*/) override {}

  /// Runs `program` on `rows`: sets `sums`, and writes outputs[k][row] for each row.
  void run_program(const ExecutionContext& context, const Program& program, const Sample& rows,
                   double* sums, double* const* outputs);

  [[nodiscard]] InstructionSet instruction_set() const { return instruction_set_; }

 private:
  /// Runs `program` on chunks of `sample` in parallel. The totals are then the first entries of
  /// `partial_sums_`.
  void run_chunks(const ExecutionContext& context, const Program& program, const Sample& sample,
                  std::size_t stride, double* const* outputs);
  void run_row_range(const ExecutionContext& context, const Program& program,
                     const cpu::RowRange& rows, double* sums, double* const* outputs, int worker);
  /// Adds the segments from `first_segment` up to `end_segment` of a subsample to `results`.
  void reduce_segments(const ExecutionContext& context, const SamplePlan& sample_plan,
                       const Sample& sample, std::size_t stride, std::size_t first_segment,
                       std::size_t end_segment, std::size_t batch_size, int worker,
                       ReductionResults& results);
  /// Provides scratch memory for each thread. The thread count may change between calls.
  void reserve_scratch();

  InstructionSet instruction_set_;
  std::vector<cpu::Scratch> scratch_;              // by worker
  std::vector<double> partial_sums_;               // by chunk and sum
  std::vector<ReductionResults> partial_results_;  // by chunk, without the first
  std::vector<double> sums_;                       // by SamplePlan::sum_offset
};

}  // namespace femtobarn::graph
