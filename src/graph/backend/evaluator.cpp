#include "graph/backend/evaluator.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/gpu.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cuda/executor.hpp"
#include "graph/backend/point_sums.hpp"
#include "graph/backend/stage_runner.hpp"
#include "graph/expression/functions.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {

Evaluator::Evaluator(const Plan& plan, InstructionSet instruction_set, int point_gpu)
    : plan_(plan),
      point_gpu_(point_gpu),
      slots_(plan.slots),
      tables_(plan.tables.size()),
      stage_inputs_(plan.stages.size()),
      pending_sums_(plan.samples.size()),
      cpu_executor_(std::make_unique<CpuExecutor>(plan, instruction_set)) {}

void Evaluator::run(std::span<const double> inputs, std::span<const Sample> samples,
                    std::size_t stride) {
  run_stages(plan_.stages.size(), inputs, samples, stride);
  last_inputs_.assign(inputs.begin(), inputs.end());
}

void Evaluator::prepare(std::span<const double> inputs) {
  const auto sample_stage = std::ranges::find(plan_.stages, Stage::Kind::samples, &Stage::kind);
  const auto stage_count = static_cast<std::size_t>(sample_stage - plan_.stages.begin());
  run_stages(stage_count, inputs, {}, 1);
  if (sample_stage != plan_.stages.end())
    run_steps(stage_count == 0 ? 0 : plan_.stages[stage_count - 1].steps_end,
              sample_stage->steps_end, inputs);
}

void Evaluator::evaluate_rows(const Sample& rows, std::span<double* const> outputs) {
  if (rows.count == 0) return;
  Executor& executor = get_executor(rows);
  executor.launch_rows(context(), rows, outputs);
  executor.wait();
}

Sample Evaluator::compute_quadrature_points(int index, const ColumnPointers& outer_columns,
                                            std::span<const int> columns) {
  return get_stage_runner().compute_quadrature_points(context(), index, outer_columns, columns);
}

void Evaluator::run_stages(std::size_t stage_count, std::span<const double> inputs,
                           std::span<const Sample> samples, std::size_t stride) {
  last_inputs_.clear();
  std::size_t next_step = 0;
  for (std::size_t k = 0; k < stage_count; ++k) {
    InterruptScope::poll();
    const Stage& stage = plan_.stages[k];
    run_steps(std::exchange(next_step, stage.steps_end), stage.steps_end, inputs);
    if (stage.kind == Stage::Kind::samples) sum_samples(samples, stride);
    if (stage.kind < Stage::Kind::samples && is_stale(k)) {
      stage_inputs_[k].clear();  // keeps the stage stale if the update throws
      if (stage.kind == Stage::Kind::integral) update_integral(stage);
      if (stage.kind == Stage::Kind::table) update_table(stage.index);
      if (stage.kind == Stage::Kind::points) update_point_sums(plan_.point_sums[stage.index]);
      for (const int slot : stage.input_slots) stage_inputs_[k].push_back(slots_[slot]);
    }
  }
}

void Evaluator::run_steps(std::size_t first, std::size_t end, std::span<const double> inputs) {
  run_scalar_steps(std::span(plan_.steps).subspan(first, end - first), inputs, tables_.data(),
                   slots_.data());
}

void run_scalar_steps(std::span<const ScalarStep> steps, std::span<const double> inputs,
                      const PiecewisePolynomial* tables, double* slots) {
  for (const ScalarStep& step : steps) {
    double& result = slots[step.output_slot];
    if (step.op == Op::multiply) {
      result = slots[step.a] * slots[step.b];
    } else if (step.op == Op::add) {
      result = slots[step.a] + slots[step.b];
    } else if (step.op == Op::input) {
      result = inputs[step.a];
    } else if (step.op == Op::lookup) {
      result = tables[step.b](slots[step.a], step.order);
    } else if (step.op == Op::scaled_erfc) {
      result = fn::scaled_erfc(slots[step.a], slots[step.b]);
    } else {
      result = evaluate_operation(step.op, step.order, slots[step.a], slots[step.b], slots[step.c]);
    }
  }
}

bool Evaluator::is_stale(std::size_t stage_index) const {
  // Bit patterns are compared, because the position of an absent breakpoint is NaN.
  const auto get_bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  return !std::ranges::equal(stage_inputs_[stage_index], plan_.stages[stage_index].input_slots, {},
                             get_bits, [&](int slot) { return get_bits(slots_[slot]); });
}

void Evaluator::update_integral(const Stage& stage) {
  std::vector<double*> outputs;
  outputs.reserve(stage.output_slots.size());
  for (const int slot : stage.output_slots) outputs.push_back(&slots_[slot]);
  get_stage_runner().compute_integral(context(), stage.index, outputs);
}

void Evaluator::update_table(int index) {
  tables_[index] = get_stage_runner().compute_table(context(), index);
  if (cuda_executor_) cuda_executor_->invalidate_table(index);
}

void Evaluator::update_point_sums(const PointSumPlan& point_sums) {
  const Sample sample = load_point_sample(*point_sums.points, point_gpu_);
  Executor& executor = get_executor(sample);
  const double* sum = executor.launch_sums(context(), point_sums.sums, sample, 1);
  executor.wait();
  for (const int slot : point_sums.sums.output_slots) slots_[slot] = *sum++;
}

void Evaluator::sum_samples(std::span<const Sample> samples, std::size_t stride) {
  for (std::size_t k = 0; k < plan_.samples.size(); ++k) {
    const Sample& sample = samples[plan_.samples[k].sample];
    Executor& executor = get_executor(sample);
    const std::size_t sample_stride = sample.select_stride(stride);
    if (plan_.samples[k].reductions.is_empty()) {
      pending_sums_[k] = executor.launch_sums(context(), plan_.samples[k], sample, sample_stride);
    } else {
      executor.reduce_rows(context(), plan_.samples[k], sample, sample_stride, reduction_results_);
      pending_sums_[k] = reduction_results_.sums.data();
    }
  }
  cpu_executor_->wait();
  if (cuda_executor_) cuda_executor_->wait();
  for (std::size_t k = 0; k < plan_.samples.size(); ++k) {
    const SamplePlan& sample_plan = plan_.samples[k];
    const Sample& sample = samples[sample_plan.sample];
    const std::size_t row_count = sample.count_subsample_rows(sample.select_stride(stride));
    const double scale =
        row_count == 0 ? 0 : static_cast<double>(sample.count) / static_cast<double>(row_count);
    for (std::size_t i = 0; i < sample_plan.output_slots.size(); ++i)
      slots_[sample_plan.output_slots[i]] = scale * pending_sums_[k][i];
    reduction_results_.scale = scale;
  }
}

Executor& Evaluator::get_executor([[maybe_unused]] const Sample& sample) {
  if constexpr (femtobarn::cuda::is_built) {
    // A kernel cannot be launched with 0 blocks, so an empty sample stays on the CPU.
    if (sample.gpu != host && sample.count > 0) {
      if (!cuda_executor_) cuda_executor_ = make_cuda_executor(plan_, sample.gpu, *cpu_executor_);
      return *cuda_executor_;
    }
  }
  return *cpu_executor_;
}

StageRunner& Evaluator::get_stage_runner() {
  if (!stage_runner_) {
    stage_runner_ = std::make_shared<StageRunner>(*cpu_executor_,
                                                  get_executor({.count = 1, .gpu = point_gpu_}));
  }
  return *stage_runner_;
}

}  // namespace femtobarn::graph
