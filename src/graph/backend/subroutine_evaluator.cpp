#include "graph/backend/subroutine_evaluator.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "graph/backend/integral_columns.hpp"
#include "graph/backend/quadrature_cost.hpp"

namespace femtobarn::graph {

void CallDerivatives::clear() {
  gradient.clear();
  half_hessian.clear();
  products.clear();
}

void CallDerivatives::merge_entries() {
  SparseSum gradient_sum;
  gradient_sum.add_vector(1, gradient);
  gradient.assign(gradient_sum.get_entries().begin(), gradient_sum.get_entries().end());
  std::map<std::pair<int, int>, double> elements;
  for (const auto& [row, column, value] : half_hessian) elements[{row, column}] += value;
  half_hessian.clear();
  for (const auto& [indices, value] : elements)
    half_hessian.push_back({indices.first, indices.second, value});
}

SubroutineEvaluator::SubroutineEvaluator(const Subroutine& subroutine,
                                         InstructionSet instruction_set, int gpu)
    : subroutine_(subroutine), gpu_(gpu), evaluator_(subroutine.plan, instruction_set, gpu) {
  if (subroutine.quadrature)
    quadrature_evaluator_.emplace(*subroutine.quadrature, instruction_set, gpu);
  if (subroutine.row_integral_weights)
    weight_evaluator_.emplace(*subroutine.row_integral_weights, instruction_set, gpu);
  row_integrals_.reserve(subroutine.row_integrals.size());
  for (const Subroutine& row_integral : subroutine.row_integrals)
    row_integrals_.emplace_back(row_integral, instruction_set, gpu);
}

void SubroutineEvaluator::compute_scalars(const Call& call, double* values) {
  if (quadrature_evaluator_) {
    quadrature_evaluator_->run(call.operands);
    values[0] = quadrature_evaluator_->output(0);
    sum_points(call, quadrature_evaluator_->compute_quadrature_points(subroutine_.integral, {},
                                                                      get_columns()));
    return;
  }
  evaluator_.run(call.operands);
  for (int k = 0; k < subroutine_.value_count; ++k) values[k] = evaluator_.output(k);
  collect_derivatives(call);
}

double SubroutineEvaluator::sum_rows(const Call& call, const Sample& sample, std::size_t stride) {
  evaluator_.run(call.operands, {&sample, 1}, stride);
  collect_derivatives(call);
  differentiate_row_integrals(call, sample, sample.select_stride(stride));
  return evaluator_.output(0);
}

void SubroutineEvaluator::sum_points(const Call& call, const Sample& points) {
  constexpr double min_gpu_seconds = 1e-3;  // of a CPU thread; less does not pay for the copies
  const Plan& plan = subroutine_.plan;
  const double seconds =
      static_cast<double>(points.count) * estimate_row_seconds(plan, plan.samples.at(0).program);
  std::vector<Array<double>> storage;
  sum_rows(call, copy_rows(points, get_columns(), seconds < min_gpu_seconds ? host : gpu_, storage),
           1);
}

void SubroutineEvaluator::differentiate_row_integrals(const Call& call, const Sample& sample,
                                                      std::size_t stride) {
  if (!weight_evaluator_) return;
  Evaluator& weight_evaluator = *weight_evaluator_;
  const std::size_t batch_size = std::min(sample.count, (stride == 1 ? 64 : 1) * segment_rows);
  const std::size_t period = stride == 1 ? batch_size : stride * segment_rows;
  const double scale = evaluator_.get_reduction_results().scale;
  std::vector buffers(2 * row_integrals_.size(), std::vector<double>(batch_size));
  std::vector<double*> outputs;
  outputs.reserve(buffers.size());
  for (std::vector<double>& buffer : buffers) outputs.push_back(buffer.data());
  weight_evaluator.run(call.operands);
  for (std::size_t first = 0; first < sample.count; first += period) {
    Sample rows{.count = std::min(batch_size, sample.count - first), .gpu = sample.gpu};
    for (const int column : get_columns()) rows.columns[column] = sample.columns[column] + first;
    std::vector<Array<double>> storage;
    rows = copy_rows(rows, get_columns(), host, storage);
    weight_evaluator.evaluate_rows(rows, outputs);
    for (std::size_t k = 0; k < row_integrals_.size(); ++k) {
      for (double& weight : buffers[k]) weight *= scale;
      differentiate_row_integral(call, k, rows, buffers[k]);
    }
  }
}

void SubroutineEvaluator::differentiate_row_integral(const Call& call, std::size_t index,
                                                     const Sample& rows,
                                                     std::span<const double> weights) {
  constexpr std::size_t max_batch_doubles = 1 << 22;
  constexpr std::size_t max_unmerged_entries = 1 << 22;
  if (!weight_evaluator_ || !subroutine_.row_integral_weights) return;
  Evaluator& weight_evaluator = *weight_evaluator_;
  const auto& integrals = subroutine_.row_integral_weights->integrals;
  SubroutineEvaluator& point_evaluator = row_integrals_[index];
  const int integral_index = point_evaluator.subroutine_.integral;
  const Integral& integral = integrals[integral_index].integral;
  const std::vector<int>& columns = point_evaluator.get_columns();
  std::vector<std::vector<double>> point_columns(columns.size());
  Sample points;
  const auto sum_points = [&] {
    for (std::size_t k = 0; k < columns.size(); ++k)
      points.columns[columns[k]] = point_columns[k].data();
    if (call.derivatives.gradient.size() + call.derivatives.half_hessian.size() >
        max_unmerged_entries)
      call.derivatives.merge_entries();
    point_evaluator.sum_points(call, points);
    for (std::vector<double>& column : point_columns) column.clear();
    points.count = 0;
  };
  ColumnPointers outer_columns;
  for (std::size_t row = 0; row < rows.count; ++row) {
    if (weights[row] == 0) continue;  // the integrand of a row that is not selected may be NaN
    for (const int column : integral.outer_columns)
      outer_columns[column] = rows.columns[column] + row;
    const Sample row_points =
        weight_evaluator.compute_quadrature_points(integral_index, outer_columns, columns);
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const double factor = columns[k] == integral.point_column + 1 ? weights[row] : 1;
      for (const double value : std::span(row_points.columns[columns[k]], row_points.count))
        point_columns[k].push_back(factor * value);
    }
    points.count += row_points.count;
    if (points.count * columns.size() >= max_batch_doubles) sum_points();
  }
  if (points.count > 0) sum_points();
}

void SubroutineEvaluator::collect_derivatives(const Call& call) {
  const std::span<const int> slots = call.operand_slots;
  CallDerivatives& derivatives = call.derivatives;
  std::size_t output = subroutine_.value_count;
  for (const int operand : subroutine_.gradient_operands)
    derivatives.gradient.push_back({slots[operand], evaluator_.output(output++)});
  for (const auto& [i, j] : subroutine_.hessian_operands)
    derivatives.half_hessian.push_back({slots[i], slots[j], evaluator_.output(output++)});

  ReductionResults& results = evaluator_.get_reduction_results();
  // Only the points of row integrals come in several batches, and their scale is 1.
  if (const auto previous = std::ranges::find(derivatives.products, &subroutine_,
                                              &CallDerivatives::Products::subroutine);
      previous != derivatives.products.end()) {
    for (std::size_t k = 0; std::vector<double>& matrix : previous->matrices)
      std::ranges::transform(matrix, results.products[k++], matrix.begin(), std::plus());
  } else if (!subroutine_.products.empty()) {
    std::vector<double> scales(subroutine_.scale_count);
    for (double& scale : scales) scale = evaluator_.output(output++);
    derivatives.products.push_back(
        {&subroutine_, std::exchange(results.products, {}), results.scale, std::move(scales)});
  }

  const auto get_operand = [&](int array, std::uint64_t index) {
    const std::vector<int>& operands = subroutine_.arrays[array];
    return operands[std::min(index, operands.size() - 1)];
  };
  for (std::size_t k = 0; k < subroutine_.scatters.size(); ++k) {
    const auto& [index_count, has_second_index, targets] = subroutine_.scatters[k];
    for (std::size_t record = 0; const std::uint64_t key : results.scatters[k].get_keys()) {
      const std::uint64_t i = key % index_count;
      const std::uint64_t j = has_second_index ? key / index_count : i;
      const double* sum = results.scatters[k].get_record(record++).data();
      for (const auto& [first_array, second_array, second_operand] : targets) {
        const double value = results.scale * *sum++;
        const int first = get_operand(first_array, i);
        const int second = second_array == no_index ? second_operand : get_operand(second_array, j);
        if (value == 0 || first == no_index) continue;
        if (second != no_index) {
          derivatives.half_hessian.push_back({slots[first], slots[second], value});
        } else if (second_array == no_index) {
          derivatives.gradient.push_back({slots[first], value});
        }
      }
    }
  }
}

}  // namespace femtobarn::graph
