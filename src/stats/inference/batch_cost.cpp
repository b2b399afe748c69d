// The times were measured on an H100 and its Xeon host, with benchmarks/stats_toys.py.

#include "stats/inference/batch_cost.hpp"

#include <algorithm>

#include "core/device_cost.hpp"
#include "core/gpu.hpp"
#include "graph/backend/quadrature_cost.hpp"
#include "stats/inference/kernel_fit.hpp"
#include "stats/inference/kernel_fit_arguments.hpp"
#include "stats/likelihood/fit_cost.hpp"

namespace femtobarn::stats {
namespace {

double estimate_fit_compile_seconds(const LikelihoodGraph& graph) {
  const Plan& plan = graph.get_plan(LikelihoodGraph::Outputs::hessian);
  std::size_t step_count = plan.steps.size();
  for (const SamplePlan& sample : plan.samples) step_count += sample.program.instructions.size();
  double seconds = 0.00047 * static_cast<double>(step_count);
  for (int index = 0; index < std::ssize(plan.integrals); ++index) {
    if (!plan.integrals[index].integral.breakpoints.empty())
      seconds += 1.5 * graph::estimate_integral_compile_seconds(plan, index);
  }
  return 0.6 + seconds * (graph.is_weighted ? 1.5 : 1);
}

}  // namespace

std::size_t count_samples(const LikelihoodGraph& graph) {
  std::size_t count = 0;
  for (const TermFormula& term : graph.get_definition().terms) count += term.sample_sums.size();
  return count;
}

bool is_kernel_compatible(const LikelihoodGraph& graph) {
  constexpr int max_kernel_parameters = 32;  // each thread stores several Hessians
  constexpr double max_compile_seconds = 20;
  return graph.has_sample_sums() && graph.direct_terms.empty() &&
         graph.nonsmooth_parameters.empty() && !graph.uses_reverse_mode &&
         graph.get_free_count() > 0 && graph.get_free_count() <= max_kernel_parameters &&
         estimate_fit_compile_seconds(graph) <= max_compile_seconds;
}

EvaluationCost::EvaluationCost(const LikelihoodGraph& graph) {
  if (graph.uses_reverse_mode) return;
  const Plan& plan = graph.get_plan(LikelihoodGraph::Outputs::hessian);
  scalar_seconds = 4e-9 * static_cast<double>(plan.steps.size());
  for (const graph::Stage& stage : plan.stages) {
    if (stage.kind == graph::Stage::Kind::integral)
      stage_seconds += graph::estimate_integral_seconds(plan, stage.index);
    if (stage.kind == graph::Stage::Kind::table)
      stage_seconds += graph::estimate_table_seconds(plan, stage.index);
  }
  for (const SamplePlan& sample : plan.samples)
    row_seconds += graph::estimate_row_seconds(plan, sample.program) /
                   static_cast<double>(plan.samples.size());
}

// A kernel cannot be interrupted, and a block is about as fast as a CPU thread.
std::int64_t EvaluationCost::get_max_batch_rows() const {
  constexpr double max_pass_seconds = 0.03;
  if (row_seconds * max_small_set_rows <= max_pass_seconds) return max_small_set_rows;
  return static_cast<std::int64_t>(max_pass_seconds / row_seconds);
}

// Each thread repeats the scalar steps and Newton's method, so a group is no larger than the
// parallel work requires.
int EvaluationCost::select_group_size(double row_count) const {
  const double seconds = get_parallel_seconds(row_count);
  if (seconds < 25e-6) return 8;
  return seconds < 80e-6 ? 32 : cuda::fit_block_size;
}

graph::DeviceCostModel estimate_batch_cost(
    const std::shared_ptr<const LikelihoodGraph>& shared_graph, std::size_t row_count,
    std::size_t set_count) {
  using namespace device_cost;
  const LikelihoodGraph& graph = *shared_graph;
  graph::DeviceCostModel cost_model;
  const auto fit_count = static_cast<double>(set_count);
  const double rows = static_cast<double>(row_count) / std::max(fit_count, 1.0);
  if (graph.uses_reverse_mode) {
    const std::size_t sample_count = count_samples(graph);
    add_tape_cost(cost_model, graph,
                  std::vector(sample_count, rows / static_cast<double>(sample_count)), fit_count);
    return cost_model;
  }
  const EvaluationCost cost(graph);
  const bool is_large = rows > static_cast<double>(cost.get_max_batch_rows());
  const double evaluation_count = estimate_evaluation_count(graph);
  const double row_seconds = estimate_pass_count(graph, rows) * rows * cost.row_seconds;
  const double stage_seconds = evaluation_count * cost.stage_seconds;
  const double scalar_seconds = evaluation_count * cost.scalar_seconds;
  // Most steps on the CPU use coarse tables.
  const double cpu_seconds =
      fit_count * (0.65 * (row_seconds + scalar_seconds) + 0.25 * stage_seconds) /
      estimate_speedup(graph_arithmetic, std::max(fit_count, is_large ? rows / 4096 : 1));
  if (is_large || !is_kernel_compatible(graph)) {
    const Plan& plan = graph.get_plan(LikelihoodGraph::Outputs::hessian);
    const double launch_count = evaluation_count * static_cast<double>(plan.samples.size());
    cost_model.add_seconds(
        cpu_seconds,
        fit_count * (row_seconds / gpu_equivalent_threads + launch_count * gpu_launch_seconds) +
            fit_count * (0.65 * scalar_seconds + 0.25 * stage_seconds) /
                estimate_speedup(graph_arithmetic, fit_count));
    for (const SamplePlan& sample : plan.samples) cost_model.add_kernel_setup(plan, sample.program);
  } else if constexpr (femtobarn::cuda::is_built) {
    // A GPU thread is much slower than a CPU thread, which shows in the serial work.
    constexpr double thread_slowdown = 64;
    constexpr double concurrent_threads = 34'000;
    constexpr double call_seconds = 4e-4;
    constexpr double newton_seconds_per_parameter = 8e-6;
    constexpr double partition_seconds = 1e-4;  // in which one thread chooses quadrature panels
    const double group_size =
        std::max(cost.select_group_size(rows), cuda::get_min_group_size(graph.get_free_count()));
    const double wave_seconds =
        evaluation_count * (thread_slowdown / group_size * cost.get_parallel_seconds(rows) +
                            newton_seconds_per_parameter * graph.get_free_count() +
                            (cost.stage_seconds > 0 ? partition_seconds : 0));
    cost_model.add_seconds(
        cpu_seconds,
        call_seconds + wave_seconds * std::max(1.0, fit_count * group_size / concurrent_threads));
    cost_model.add_kernel_setup([shared_graph] { return cuda::generate_fit_source(shared_graph); },
                                estimate_fit_compile_seconds(graph));
  }
  return cost_model;
}

}  // namespace femtobarn::stats
