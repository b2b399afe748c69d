// The times were measured on an H100 and its Xeon host, with benchmarks/stats_auto.py.

#include "stats/likelihood/fit_cost.hpp"

#include <algorithm>
#include <cmath>

#include "graph/expression/point_set.hpp"
#include "stats/likelihood/integral_adaptation.hpp"

namespace femtobarn::stats {

double estimate_evaluation_count(const LikelihoodGraph& likelihood) {
  return (4.0 + std::min(likelihood.get_free_count(), 10)) *
         (likelihood.nonsmooth_parameters.empty() ? 1 : 50);
}

double estimate_pass_count(const LikelihoodGraph& likelihood, double row_count) {
  if (row_count < 48'000 || !likelihood.nonsmooth_parameters.empty())
    return estimate_evaluation_count(likelihood);
  // Amplitude fits are nearly quadratic near the subsample's minimum, whatever their size.
  if (has_point_sums(likelihood)) return 3.5;
  return 2.2 + 0.06 * std::pow(std::min(likelihood.get_free_count(), 12), 2);
}

double add_tape_cost(graph::DeviceCostModel& cost_model, const LikelihoodGraph& likelihood,
                     std::span<const double> row_counts, double fit_count) {
  const Tape& tape = likelihood.get_tape(LikelihoodGraph::TapeKind::hessian);
  const double evaluation_count = estimate_evaluation_count(likelihood);
  double value_count = 0;
  for (const TapeCall& call : tape.calls) {
    const Plan& plan = tape.subroutines[call.subroutine].plan;
    cost_model.add_stage_cost(plan, fit_count * evaluation_count);
    if ((call.sample == no_index && !call.points) || plan.samples.empty()) continue;
    const double row_count =
        call.points ? static_cast<double>(call.points->size()) : row_counts[call.sample];
    // A sum over points is never subsampled, and without derivatives it is computed once.
    const bool is_repeated = !tape.subroutines[call.subroutine].gradient_operands.empty();
    const double pass_count = !call.points  ? estimate_pass_count(likelihood, row_count)
                              : is_repeated ? evaluation_count
                                            : 1;
    cost_model.add_sum_cost(plan, plan.samples[0], fit_count * row_count, pass_count,
                            fit_count * (call.points ? pass_count : evaluation_count));
    auto column_count = static_cast<double>(plan.samples[0].program.columns.size());
    if (call.cached_columns != no_index) {
      const graph::CachedColumns& cached = tape.cached_columns[call.cached_columns];
      cost_model.add_pass_cost(cached.plan, cached.plan.rows, fit_count * row_count, 1, fit_count);
      cost_model.add_gpu_memory(row_count * cached.column_count);
      column_count = std::min<double>(column_count, likelihood.get_column_count());
    }
    if (!call.points) value_count += row_count * column_count;
  }
  return value_count;
}

Device select_fit_device(const LikelihoodGraph& likelihood, std::span<const double> row_counts,
                         const Device& device, int data_gpu) {
  if (!device.is_auto()) return device;
  graph::DeviceCostModel cost_model;
  if (likelihood.uses_reverse_mode) {
    cost_model.add_transfer_cost(add_tape_cost(cost_model, likelihood, row_counts, 1));
    return cost_model.select_device(device, data_gpu);
  }
  const Plan& plan = likelihood.get_plan(LikelihoodGraph::Outputs::hessian);
  cost_model.add_stage_cost(plan, estimate_evaluation_count(likelihood));
  for (const SamplePlan& sample_plan : plan.samples) {
    const double row_count = row_counts[sample_plan.sample];
    cost_model.add_sum_cost(plan, sample_plan, row_count,
                            estimate_pass_count(likelihood, row_count),
                            estimate_evaluation_count(likelihood));
    cost_model.add_transfer_cost(row_count *
                                 static_cast<double>(sample_plan.program.columns.size()));
  }
  return cost_model.select_device(device, data_gpu);
}

}  // namespace femtobarn::stats
