#pragma once

#include <map>
#include <span>
#include <vector>

#include "graph/backend/cpu/executor.hpp"
#include "graph/backend/integral_columns.hpp"

namespace femtobarn::graph {

/// Computes the integral and table stages of one plan. The calling thread chooses the panels of the
/// outermost level, and an executor computes the integrals at all their nodes at once.
class StageRunner {
 public:
  /// `executor` computes the integrals, unless they are so small that `cpu_executor` is faster.
  /// Both must outlive the runner, and may be the same.
  StageRunner(CpuExecutor& cpu_executor, Executor& executor)
      : cpu_executor_(cpu_executor), executor_(executor) {}

  /// Computes the integral `index`, which has no outer columns, and writes one value to each of
  /// `outputs`.
  void compute_integral(const ExecutionContext& context, int index,
                        std::span<double* const> outputs);

  /// Returns the points and weights of the integral `index` in the first row of `outer_columns`, as
  /// a sample with the given `columns`. The sample is valid until the next call of any method.
  Sample compute_quadrature_points(const ExecutionContext& context, int index,
                                   const ColumnPointers& outer_columns,
                                   std::span<const int> columns);

  /// Returns the interpolant of the table `index`, with the channels that the plan reads.
  PiecewisePolynomial compute_table(const ExecutionContext& context, int index);

  /// See cpu::ProgramRunner. `program` must outlive the runner.
  void run_program(const ExecutionContext& context, const Program& program, Sample rows,
                   double* sums, double* const* outputs);

  /// Returns the scratch memory for cpu::integrate, which then passes its nested integrals to this
  /// runner. It refers to `context`.
  cpu::Scratch& prepare_scratch(const ExecutionContext& context);

 private:
  Executor& select_executor(const Plan& plan, int index, std::size_t row_count);

  CpuExecutor& cpu_executor_;
  Executor& executor_;
  cpu::Scratch scratch_;
  std::map<const Program*, IntegralColumns> integral_columns_;
  Array<double> integral_values_;
};

}  // namespace femtobarn::graph
