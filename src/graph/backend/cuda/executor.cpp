#include "graph/backend/cuda/executor.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/threads.hpp"
#include "femtobarn/core/array.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cuda/device_tables.hpp"
#include "graph/backend/cuda/integrator.hpp"
#include "graph/backend/cuda/interpreter.hpp"
#include "graph/backend/cuda/launch_buffers.hpp"
#include "graph/backend/cuda/program_kernel.hpp"
#include "graph/backend/integral_columns.hpp"
#include "graph/backend/quadrature_cost.hpp"

namespace femtobarn::graph::cuda {
namespace {

using femtobarn::cuda::DeviceScope;

static_assert(rows_block_size == segment_rows);

/// The GPU memory of intermediate results, for kernels that run in one stream.
struct ExecutorWorkspace {
  Array<unsigned> finished_block_count;
  Array<double> block_results;
  InterpreterWorkspace interpreter;
  Array<double> integral_values;
  IntegratorWorkspace integrals;
};

/// Returns the calling thread's workspace on `gpu`, which lives as long as an executor holds it. A
/// model may have hundreds of executors, but they run one after another.
std::shared_ptr<ExecutorWorkspace> get_shared_workspace(int gpu) {
  thread_local std::map<int, std::weak_ptr<ExecutorWorkspace>> workspaces;
  std::shared_ptr<ExecutorWorkspace> workspace = workspaces[gpu].lock();
  if (!workspace) workspaces[gpu] = workspace = std::make_shared<ExecutorWorkspace>();
  return workspace;
}

/// Compiles each program into a kernel or, if it is large, interprets it. Both run on the calling
/// thread's stream, which is ordered after the default stream.
class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const Plan& plan, int gpu, Executor& host_executor)
      : gpu_(gpu), tables_(plan.tables.size(), gpu), integrator_(gpu, tables_, host_executor) {}

  const double* launch_sums(const ExecutionContext& context, const SamplePlan& sample_plan,
                            const Sample& sample, std::size_t stride) override {
    ReductionResults& results = sum_results_[&sample_plan];
    reduce_rows(context, sample_plan, sample, stride, results);
    return results.sums.data();
  }

  void reduce_rows(const ExecutionContext& context, const SamplePlan& sample_plan,
                   const Sample& sample, std::size_t stride, ReductionResults& results) override {
    results.reset(sample_plan);
    run_program({context, sample_plan.program, sample_plan.reductions, sample, stride}, results);
  }

  void launch_rows(const ExecutionContext& context, const Sample& sample,
                   std::span<double* const> outputs) override {
    ReductionResults no_results;
    run_program({context, context.plan.rows, no_reductions_, sample, 1, outputs}, no_results);
  }

  void integrate_rows(const ExecutionContext& context, int index, const Sample& rows,
                      std::span<double* const> outputs) override {
    const DeviceScope scope(gpu_);
    workspace_ = get_shared_workspace(gpu_);
    integrator_.integrate_host_rows(context, index, rows, outputs, workspace_->integrals);
  }

  void wait() override {
    const std::vector<PendingResults> completed = std::exchange(pending_results_, {});
    femtobarn::cuda::synchronize(gpu_, {cudaStreamPerThread});
    for (const auto& [kernel, reductions, totals, results] : completed)
      kernel->unpack_results(totals.get(), *reductions, *results);
  }

  void invalidate_table(int index) override { tables_.invalidate_table(index); }

 private:
  /// One pass of a program over rows.
  struct Pass {
    const ExecutionContext& context;
    const Program& program;
    const ArrayReductions& reductions;
    const Sample& sample;
    std::size_t stride;
    std::span<double* const> outputs{};
  };

  /// The results of a launch, which wait() copies from pinned memory.
  struct PendingResults {
    const ProgramKernel* kernel;
    const ArrayReductions* reductions;
    std::shared_ptr<double> totals;
    ReductionResults* results;
  };

  void run_program(const Pass& pass, ReductionResults& results) {
    const DeviceScope scope(gpu_);
    workspace_ = get_shared_workspace(gpu_);
    if (pass.program.has_quadrature) return run_program_with_integrals(pass, results);
    tables_.upload_tables(pass.context, pass.program.tables);
    auto entry = kernels_.find(&pass.program);
    if (entry == kernels_.end()) {
      entry = kernels_
                  .emplace(&pass.program, load_program_kernel(pass.context.plan, pass.program,
                                                              pass.reductions, gpu_))
                  .first;
    }
    entry->second ? launch_kernel(*entry->second, pass, results) : interpret_program(pass, results);
  }

  void interpret_program(const Pass& pass, ReductionResults& results) {
    std::vector<TableView> views;
    std::vector<int> term_counts;
    for (const int index : pass.program.tables) {
      views.push_back(tables_.get_view(index));
      term_counts.push_back(pass.context.tables[index].terms);
    }
    interpreters_.try_emplace(&pass.program, pass.program, pass.reductions, term_counts, gpu_)
        .first->second.run({pass.context.slots, views, pass.sample, pass.stride, pass.outputs},
                           workspace_->interpreter, results);
  }

  void launch_kernel(const ProgramKernel& kernel, const Pass& pass, ReductionResults& results) {
    const Program& program = pass.program;
    std::shared_ptr<double> totals;
    if (kernel.get_result_size() > 0) {
      totals = allocate_pinned_results(kernel.get_result_size());
      workspace_->block_results.reset(kernel.get_workspace_size(pass.sample.count), gpu_);
      if (workspace_->finished_block_count.empty())
        workspace_->finished_block_count = Array<unsigned>(std::array{0U}, gpu_);
    }
    const RowsHeader header{pass.sample.count, pass.stride, workspace_->block_results.data(),
                            workspace_->finished_block_count.data(), totals.get()};
    arguments_.clear();
    arguments_.append_value(header);
    arguments_.append_list(program.tables, [&](int table) { return tables_.get_view(table); });
    arguments_.append_list(program.columns,
                           [&](int column) { return pass.sample.columns[column]; });
    arguments_.append_list(pass.outputs, [](double* output) { return output; });
    arguments_.append_list(program.scalars, [&](int slot) { return pass.context.slots[slot]; });
    kernel.launch(header, arguments_.data());
    if (!totals) return;
    // An exception may have prevented the wait for an earlier launch of this program.
    std::erase_if(pending_results_, [&](const PendingResults& pending) {
      return pending.reductions == &pass.reductions;
    });
    pending_results_.push_back({&kernel, &pass.reductions, std::move(totals), &results});
  }

  /// Computes the integrals of a batch of rows as columns, which the rest of the program reads.
  void run_program_with_integrals(const Pass& pass, ReductionResults& results) {
    constexpr std::size_t max_column_doubles = std::size_t{1} << 24;  // 134 MB
    constexpr double max_batch_seconds = 60;  // of a CPU thread; a GPU takes about 0.1 s
    const IntegralColumns& split =
        integral_columns_.try_emplace(&pass.program, pass.program).first->second;
    const std::size_t period = pass.stride * segment_rows;
    const double period_seconds =
        segment_rows * estimate_row_seconds(pass.context.plan, pass.program);
    const std::size_t max_periods =
        std::min(max_column_doubles / (split.get_column_count() * period),
                 static_cast<std::size_t>(max_batch_seconds / period_seconds));
    const std::size_t period_count = count_chunks(pass.sample.count, period);
    const std::size_t batch_count =
        count_chunks(period_count, std::max<std::size_t>(max_periods, 1));
    const std::size_t batch_size =
        std::min(period * count_chunks(period_count, batch_count), pass.sample.count);
    workspace_->integral_values.reset(batch_size * split.get_column_count(), gpu_);
    const ReductionResults no_results = results;
    for (std::size_t first = 0; first < pass.sample.count; first += batch_size) {
      InterruptScope::poll();
      Sample rows{.count = std::min(batch_size, pass.sample.count - first), .gpu = gpu_};
      for (const int column : pass.program.columns)
        rows.columns[column] = pass.sample.columns[column] + first;
      std::vector<double*> outputs(pass.outputs.begin(), pass.outputs.end());
      for (double*& output : outputs) output += first;
      split.add_columns(rows, workspace_->integral_values.data(),
                        [&](int index, std::span<double* const> columns) {
                          integrator_.integrate_device_rows(pass.context, index, rows, pass.stride,
                                                            columns, workspace_->integrals);
                        });
      batch_results_ = no_results;
      run_program({pass.context, split.get_program(), pass.reductions, rows, pass.stride, outputs},
                  batch_results_);
      wait();
      results.add_results(batch_results_);
    }
  }

  int gpu_;
  DeviceTables tables_;
  Integrator integrator_;
  std::map<const Program*, IntegralColumns> integral_columns_;
  ReductionResults batch_results_;
  std::map<const Program*, std::shared_ptr<const ProgramKernel>> kernels_;  // null if interpreted
  std::map<const Program*, Interpreter> interpreters_;
  std::shared_ptr<ExecutorWorkspace> workspace_;
  std::map<const SamplePlan*, ReductionResults> sum_results_;
  std::vector<PendingResults> pending_results_;
  ArrayReductions no_reductions_;
  ArgumentBuffer arguments_;
};

}  // namespace
}  // namespace femtobarn::graph::cuda

namespace femtobarn::graph {

std::unique_ptr<Executor> make_cuda_executor(const Plan& plan, int gpu, Executor& host_executor) {
  return std::make_unique<cuda::CudaExecutor>(plan, gpu, host_executor);
}

}  // namespace femtobarn::graph
