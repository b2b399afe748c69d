// The forward evaluation of a tape. tape_derivatives.cpp has the sweeps that differentiate it.

#include "graph/backend/tape_evaluator.hpp"

#include <algorithm>
#include <bit>

#include "core/threads.hpp"
#include "graph/backend/point_sums.hpp"

namespace femtobarn::graph {

TapeEvaluator::TapeEvaluator(const Tape& tape, InstructionSet instruction_set, int point_gpu)
    : tape_(tape),
      instruction_set_(instruction_set),
      point_gpu_(point_gpu),
      slots_(tape.slots),
      function_derivatives_(tape.function_step_count),
      call_derivatives_(tape.calls.size()),
      call_caches_(tape.calls.size()) {
  for (const Plan& function : tape.functions) function_slots_.push_back(function.slots);
}

void TapeEvaluator::run(std::span<const double> inputs, std::span<const Sample> samples,
                        std::size_t stride) {
  workers_.resize(std::max<std::size_t>(workers_.size(), thread_count()));
  run_steps(0, tape_.first_sum, inputs);
  run_sums(samples, stride);
  run_steps(tape_.end_sum, static_cast<int>(tape_.steps.size()), inputs);
}

int TapeEvaluator::get_source_slot(const TapeStep& step) const {
  const double selector = slots_[step.a];
  if (step.kind == TapeStep::Kind::select) return selector != 0 ? step.b : step.c;
  const std::vector<int>& array = tape_.arrays[step.index];
  const double position = std::min(selector + 0.5, static_cast<double>(array.size() - 1));
  return array[position > 0 ? static_cast<std::size_t>(position) : 0];
}

void TapeEvaluator::run_steps(int first, int end, std::span<const double> inputs) {
  using enum TapeStep::Kind;
  double* const slots = slots_.data();
  for (int slot = first; slot < end; ++slot) {
    switch (const TapeStep& step = tape_.steps[slot]; step.kind) {
      case constant:
        break;
      case input:
        slots[slot] = inputs[step.a];
        break;
      case add:
        slots[slot] = slots[step.a] + slots[step.b];
        break;
      case multiply:
        slots[slot] = slots[step.a] * slots[step.b];
        break;
      case select:
      case gather:
        slots[slot] = slots[get_source_slot(step)];
        break;
      case operation: {
        const ScalarStep scalar_step{step.op, step.index, slot, step.a, step.b, step.c};
        run_scalar_steps({&scalar_step, 1}, {}, nullptr, slots);
        break;
      }
      case function:
        run_function(step, slots[slot]);
        break;
      case call:
        tape_.calls[step.index].points ? run_point_sum(slot) : run_call(slot, nullptr, 1, 0);
        break;
    }
  }
}

void TapeEvaluator::run_function(const TapeStep& step, double& result) {
  const Plan& function = tape_.functions[step.index];
  double* const slots = function_slots_[step.index].data();
  run_scalar_steps(function.steps, std::array{slots_[step.a], slots_[step.b]}, nullptr, slots);
  result = slots[function.outputs[0]];
  for (std::size_t k = 1; double& derivative : function_derivatives_[step.c])
    derivative = slots[function.outputs[k++]];
}

// The threads share either the sums or the rows of each sum. The results are the same.
void TapeEvaluator::run_sums(std::span<const Sample> samples, std::size_t stride) {
  const auto get_sample = [&](std::size_t k) -> const Sample& {
    return samples[tape_.calls[tape_.steps[tape_.first_sum + k].index].sample];
  };
  const auto sum_count = static_cast<std::size_t>(tape_.end_sum - tape_.first_sum);
  constexpr std::size_t min_rows_per_thread = 2048;
  const std::size_t min_shared_rows = min_rows_per_thread * thread_count() / 2;
  std::vector<std::size_t> small_sums;
  const auto run_sum = [&](std::size_t k, int worker) {
    run_call(tape_.first_sum + static_cast<int>(k), &get_sample(k), stride, worker);
  };
  for (std::size_t k = 0; k < sum_count; ++k) {
    const TapeCall& call = tape_.calls[tape_.steps[tape_.first_sum + k].index];
    const Subroutine& subroutine = tape_.subroutines[call.subroutine];
    const bool has_products = !subroutine.products.empty() || !subroutine.row_integrals.empty();
    if (get_sample(k).gpu == host && get_sample(k).count < min_shared_rows &&
        (!has_products || 2 * std::ssize(samples) > thread_count())) {
      small_sums.push_back(k);
    } else {
      run_sum(k, 0);
    }
  }
  parallel_for(small_sums.size(),
               [&](std::size_t k, int worker) { run_sum(small_sums[k], worker); });
}

void TapeEvaluator::run_point_sum(int slot) {
  const TapeCall& call = tape_.calls[tape_.steps[slot].index];
  CallCache& cache = call_caches_[tape_.steps[slot].index];
  std::vector<double> operands;
  operands.reserve(call.operands.size() + call.cache_operands.size());
  for (const int operand : call.operands) operands.push_back(slots_[operand]);
  for (const int operand : call.cache_operands) operands.push_back(slots_[operand]);
  if (cache.has_result && operands == cache.last_operands) return;
  cache.has_result = false;
  const Sample sample = load_point_sample(*call.points, point_gpu_);
  run_call(slot, &sample, 1, 0);
  cache.last_operands = std::move(operands);
  cache.has_result = true;
}

Sample TapeEvaluator::add_cached_columns(int index, Sample sample) {
  const TapeCall& call = tape_.calls[index];
  const CachedColumns& columns = tape_.cached_columns[call.cached_columns];
  // The offset keeps the columns from competing for the same cache sets.
  const std::size_t pitch = count_chunks(sample.count, 512) * 512 + 16;
  ResultCache::Key key{{columns.structure_hash[0], columns.structure_hash[1], sample.count,
                        static_cast<std::uint64_t>(instruction_set_)}};
  for (const int column : columns.plan.rows.columns)
    key.words.push_back(std::bit_cast<std::uintptr_t>(sample.columns[column]));
  std::vector<double> inputs;
  inputs.reserve(call.cache_operands.size());
  for (const int operand : call.cache_operands)
    key.words.push_back(std::bit_cast<std::uint64_t>(inputs.emplace_back(slots_[operand])));
  ResultCache::Result& result = call_caches_[index].columns;
  const auto compute_columns = [&] {
    result = nullptr;
    Array<double> values(pitch * columns.column_count, sample.gpu);
    if (sample.gpu == host) prefault_pages(values.data(), values.size() * sizeof(double));
    std::vector<double*> outputs(columns.column_count);
    for (std::size_t k = 0; k < outputs.size(); ++k) outputs[k] = values.data() + k * pitch;
    Evaluator evaluator(columns.plan, instruction_set_, sample.gpu);
    evaluator.run(inputs);
    evaluator.evaluate_rows(sample, outputs);
    return values;
  };
  result = sample.cache == nullptr
               ? std::make_shared<const Array<double>>(compute_columns())
               : sample.cache->get_or_compute(std::move(key), ResultCache::Retention::while_used,
                                              compute_columns);
  for (int k = 0; k < columns.column_count; ++k)
    sample.columns[columns.first_column + k] = result->data() + k * pitch;
  return sample;
}

void TapeEvaluator::run_call(int slot, const Sample* sample, std::size_t stride, int worker) {
  const int index = tape_.steps[slot].index;
  const TapeCall& call = tape_.calls[index];
  CallDerivatives& derivatives = call_derivatives_[index];
  derivatives.clear();
  if (sample != nullptr && sample->count == 0) {
    slots_[slot] = 0;
    return;
  }
  auto& [evaluators, operands] = workers_[worker];
  evaluators.resize(tape_.subroutines.size());
  std::unique_ptr<SubroutineEvaluator>& evaluator = evaluators[call.subroutine];
  if (!evaluator) {
    evaluator = std::make_unique<SubroutineEvaluator>(tape_.subroutines[call.subroutine],
                                                      instruction_set_, point_gpu_);
  }
  operands.clear();
  for (const int operand : call.operands) operands.push_back(slots_[operand]);
  if (sample == nullptr) {
    evaluator->compute_scalars({operands, call.operands, derivatives}, &slots_[slot]);
  } else {
    slots_[slot] = evaluator->sum_rows(
        {operands, call.operands, derivatives},
        call.cached_columns == no_index ? *sample : add_cached_columns(index, *sample), stride);
  }
}

}  // namespace femtobarn::graph
