#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/backend/cpu/executor.hpp"
#include "graph/backend/executor.hpp"

namespace femtobarn::graph {

class StageRunner;

/// Executes `steps` on `slots`. Only a lookup reads `tables`.
void run_scalar_steps(std::span<const ScalarStep> steps, std::span<const double> inputs,
                      const PiecewisePolynomial* tables, double* slots);

/// Evaluates a plan: runs its scalar steps, caches its quadratures and tables, and passes each
/// sample to the Executor of the device that holds it. Not thread-safe.
class Evaluator {
 public:
  /// `plan` must outlive the evaluator. Its sums over point sets, and its quadratures and tables
  /// unless they are tiny, run on `point_gpu`.
  Evaluator(const Plan& plan, InstructionSet instruction_set, int point_gpu = host);

  /// Computes the plan's scalar outputs. With a `stride` above 1, each sum is estimated from a
  /// subsample.
  void run(std::span<const double> inputs, std::span<const Sample> samples = {},
           std::size_t stride = 1);

  [[nodiscard]] std::size_t output_count() const { return plan_.outputs.size(); }
  [[nodiscard]] double output(std::size_t index) const { return slots_[plan_.outputs[index]]; }

  /// After run(), the results of the plan's array reductions. The caller may swap them away.
  [[nodiscard]] ReductionResults& get_reduction_results() { return reduction_results_; }

  /// After run(), see StageRunner::compute_quadrature_points.
  Sample compute_quadrature_points(int index, const ColumnPointers& outer_columns,
                                   std::span<const int> columns);

  /// After run(), writes the plan's row outputs for `rows` to `outputs`, on the same device.
  void evaluate_rows(const Sample& rows, std::span<double* const> outputs);

  /// Computes only the scalars, quadratures and tables that the sums over the samples read.
  void prepare(std::span<const double> inputs);

  /// The state that the plan's programs read, after run() or prepare().
  [[nodiscard]] ExecutionContext context() const { return {plan_, slots_.data(), tables_.data()}; }
  /// Returns the inputs of the last run(). Empty if that call threw, or if prepare() followed it.
  [[nodiscard]] std::span<const double> get_last_inputs() const { return last_inputs_; }
  [[nodiscard]] InstructionSet get_instruction_set() const {
    return cpu_executor_->instruction_set();
  }

 private:
  void run_stages(std::size_t stage_count, std::span<const double> inputs,
                  std::span<const Sample> samples, std::size_t stride);
  void run_steps(std::size_t first, std::size_t end, std::span<const double> inputs);
  /// Whether an input slot of the stage has changed since the stage last ran.
  [[nodiscard]] bool is_stale(std::size_t stage_index) const;
  void update_integral(const Stage& stage);
  void update_table(int index);
  void update_point_sums(const PointSumPlan& point_sums);
  void sum_samples(std::span<const Sample> samples, std::size_t stride);
  /// Returns the executor of the device that holds `sample`, and creates it on first use. All
  /// samples on a GPU must be on the same one.
  Executor& get_executor(const Sample& sample);
  StageRunner& get_stage_runner();

  const Plan& plan_;
  int point_gpu_;
  std::vector<double> slots_;
  std::vector<double> last_inputs_;
  std::vector<PiecewisePolynomial> tables_;
  std::vector<std::vector<double>> stage_inputs_;  // by stage, the input values of its last run
  std::vector<const double*> pending_sums_;        // by entry of Plan::samples
  ReductionResults reduction_results_;
  std::unique_ptr<CpuExecutor> cpu_executor_;  // on the heap, because cuda_executor_ refers to it
  std::unique_ptr<Executor> cuda_executor_;
  std::shared_ptr<StageRunner> stage_runner_;  // created on first use
};

}  // namespace femtobarn::graph
