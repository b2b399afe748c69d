#include "stats/likelihood/likelihood_function.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/core/progress.hpp"
#include "graph/backend/point_sums.hpp"
#include "stats/likelihood/direct_penalty.hpp"
#include "stats/likelihood/positivity_penalty.hpp"
#include "stats/likelihood/surrogate.hpp"
#include "stats/likelihood/sweight_uncertainty.hpp"

namespace femtobarn::stats {

void LikelihoodFunction::set_data(std::vector<Sample> samples, double event_count,
                                  const Partitions* partitions) {
  samples_ = std::move(samples);
  sample_caches_.clear();
  for (Sample& sample : samples_) {
    if (sample.gpu != host) point_gpu_ = sample.gpu;
    if (sample.cache == nullptr && graph_->uses_reverse_mode)
      sample.cache = sample_caches_.emplace_back(std::make_shared<ResultCache>()).get();
  }
  partitions_ = partitions;
  weight_totals_ = {event_count, event_count, event_count, event_count};
  if (penalty_) penalty_->discard_data();
  if (!graph_->is_weighted) return;
  const auto totals = compute_outputs(LikelihoodGraph::Outputs::weight_totals, nullptr);
  weight_totals_ = {totals[0], totals[1], totals[2], totals[3]};
  error_scale_ = weight_totals_.absolute_weight > 0
                     ? weight_totals_.variance / weight_totals_.absolute_weight
                     : 1;
}

void LikelihoodFunction::fix_parameter(int i, double value) {
  bounds_.fix_parameter(i, value);
  inputs[graph_->free_inputs[i]] = value;
  std::erase(nonsmooth_parameters_, i);
  std::erase(tail_exponents_, i);
}

void LikelihoodFunction::set_direct_data(std::vector<const TermData*> data) {
  direct_functions_.clear();
  direct_data_ = std::move(data);
}

std::vector<DirectTermFunction>& LikelihoodFunction::get_direct_functions() {
  for (std::size_t k = direct_functions_.size(); k < direct_data_.size(); ++k) {
    direct_functions_.emplace_back(graph_->direct_terms[k], *direct_data_[k],
                                   graph_->get_free_count(), instruction_set_);
  }
  return direct_functions_;
}

Vector LikelihoodFunction::get_initial_values(const Values& overrides) const {
  return bounds_.clamp_point(graph_->get_initial_values(overrides));
}

void LikelihoodFunction::set_inputs(const double* x) {
  for (int i = 0; x != nullptr && i < graph_->get_free_count(); ++i)
    inputs[graph_->free_inputs[i]] = x[i];
  if (has_overlap_inputs_) return;
  update_overlap_inputs(graph_->overlap_inputs, inputs, instruction_set_, point_gpu_);
  has_overlap_inputs_ = true;
}

std::vector<int> LikelihoodFunction::list_multimodal_parameters(const double* x) {
  set_inputs(x);
  std::set<int> parameters;
  for (DirectTermFunction& term : get_direct_functions()) {
    for (const int i : term.list_multimodal_parameters(inputs)) parameters.insert(i);
  }
  return {parameters.begin(), parameters.end()};
}

bool LikelihoodFunction::should_subsample(std::size_t stride) const {
  // Below these numbers of rows, the fixed cost of a pass dominates.
  // With few events for each parameter, an amplitude model also has many false minima.
  const std::size_t min_host_rows =
      std::max(3000, graph_->has_waves ? 100 * graph_->get_free_count() : 0);
  const bool has_row_quadrature = std::ranges::count(graph_->sample_has_quadrature, true) > 0;
  const std::size_t min_gpu_rows = has_row_quadrature  ? 3000
                                   : graph_->has_waves ? 500'000
                                                       : 200'000;
  constexpr std::size_t min_partition_rows = 100'000;
  const auto is_large_sample = [&](const Sample& sample) {
    return sample.count / stride >= (sample.gpu == host ? min_host_rows : min_gpu_rows);
  };
  const auto is_large_partition = [&](std::size_t event_count) {
    return event_count / stride >= min_partition_rows;
  };
  return std::ranges::any_of(samples_, is_large_sample) ||
         (partitions_ != nullptr &&
          std::ranges::any_of(partitions_->event_counts, is_large_partition));
}

std::unique_ptr<minimize::Objective> LikelihoodFunction::make_surrogate() {
  return stats::make_surrogate(*this);
}

Evaluator& LikelihoodFunction::get_evaluator(LikelihoodGraph::Outputs outputs) {
  std::optional<Evaluator>& evaluator = evaluators_[static_cast<int>(outputs)];
  return evaluator ? *evaluator
                   : evaluator.emplace(graph_->get_plan(outputs), instruction_set_, point_gpu_);
}

ReverseModeFunction& LikelihoodFunction::get_reverse_mode_function() {
  return reverse_mode_function_
             ? *reverse_mode_function_
             : reverse_mode_function_.emplace(*graph_, instruction_set_, point_gpu_);
}

PositivityPenalty& LikelihoodFunction::get_penalty() {
  if (!penalty_) penalty_ = std::make_shared<PositivityPenalty>(*this, instruction_set_);
  return *penalty_;
}

minimize::InequalityConstraints* LikelihoodFunction::get_constraints() {
  for (const DirectTermFunction& term : get_direct_functions()) {
    if (!term.get_evaluator().has_conditions()) continue;
    if (!direct_penalty_) direct_penalty_ = std::make_unique<DirectTermPenalty>(*this);
    return direct_penalty_.get();
  }
  return graph_->positivity_conditions.empty() ? nullptr : &get_penalty();
}

std::string LikelihoodFunction::describe_undefined_direct_term(const double* x) {
  set_inputs(x);
  for (DirectTermFunction& term : get_direct_functions()) {
    if (std::string reason = term.describe_undefined(inputs); !reason.empty()) return reason;
  }
  return {};
}

void LikelihoodFunction::discard_evaluators() {
  reconstruct_object(evaluators_);
  reconstruct_object(reverse_mode_function_);
  reconstruct_object(outputs_);
  reconstruct_object(direct_functions_);
  reconstruct_object(penalty_);
  reconstruct_object(direct_penalty_);
}

void LikelihoodFunction::list_condition_rows() {
  outputs_.clear();
  const int column_count = graph_->get_column_count();
  std::map<int, std::vector<int>> columns_by_sample;
  for (const auto& [condition, guards] : graph_->positivity_conditions) {
    if (columns_by_sample.contains(condition.sample)) continue;
    for (const Observable& x : condition.conditional_observables)
      columns_by_sample[condition.sample].push_back(graph_->find_column(x));
  }
  for (const auto& [sample, columns] : columns_by_sample) {
    for (const Vector& row : select_representative_rows(samples_[sample], columns)) {
      outputs_.push_back(sample);
      outputs_.resize(outputs_.size() + column_count);
      for (std::size_t k = 0; k < columns.size(); ++k)
        outputs_[outputs_.size() - column_count + columns[k]] = row[k];
    }
  }
}

ConditionRows LikelihoodFunction::select_condition_rows(int sample,
                                                        std::span<const Expr> observables) {
  if (observables.empty()) return ConditionRows(1);
  std::vector<int> columns;
  for (const Expr& x : observables) columns.push_back(graph_->find_column(x));
  if (partitions_ == nullptr || samples_[sample].count > 0)
    return select_representative_rows(samples_[sample], columns);
  const int column_count = graph_->get_column_count();
  ConditionRows rows;
  for (const PartialSums& records :
       evaluate_partitions(LikelihoodGraph::Outputs::condition_rows, 1)) {
    for (auto record = records.begin(); records.end() - record > column_count;
         record += column_count + 1) {
      if (*record == sample) rows.emplace_back(record + 1, record + 1 + column_count);
    }
  }
  return select_representative_rows(rows, columns);
}

std::span<const double> LikelihoodFunction::compute_outputs(LikelihoodGraph::Outputs outputs,
                                                            const double* x, std::size_t stride) {
  set_inputs(x);
  if (outputs == LikelihoodGraph::Outputs::condition_rows) {
    list_condition_rows();
    return outputs_;
  }
  if (graph_->uses_reverse_mode && outputs <= LikelihoodGraph::Outputs::gradient_covariance) {
    get_reverse_mode_function().compute_outputs(outputs, inputs, samples_, stride, outputs_);
  } else {
    Evaluator& evaluator = get_evaluator(outputs);
    evaluator.run(inputs, samples_, stride);
    outputs_.resize(evaluator.output_count());
    for (std::size_t k = 0; k < outputs_.size(); ++k) outputs_[k] = evaluator.output(k);
  }
  if (outputs == LikelihoodGraph::Outputs::residuals) {
    for (const CorrelatedConstraint& constraint : graph_->correlated_constraints)
      constraint.convert_to_residuals(std::span(outputs_).subspan(constraint.first_residual));
  } else if (partitions_ != nullptr) {
    add_partial_sums(outputs, stride);
  }
  return outputs_;
}

std::vector<PartialSums> LikelihoodFunction::evaluate_partitions(LikelihoodGraph::Outputs outputs,
                                                                 std::size_t stride) const {
  EvaluationRequest request{.quantity = static_cast<int>(outputs), .stride = stride};
  for (const int input :
       std::span(graph_->free_inputs).first(graph_->count_first_term_parameters()))
    request.values.push_back(inputs[input]);
  std::vector<PartialSums> results = partitions_->evaluate_all(request);
  if (results.size() != partitions_->event_counts.size()) {
    throw_error("evaluate_all returned ", results.size(), " results for ",
                partitions_->event_counts.size(), " partitions; return one for each partition");
  }
  return results;
}

void LikelihoodFunction::add_partial_sums(LikelihoodGraph::Outputs outputs, std::size_t stride) {
  using Outputs = LikelihoodGraph::Outputs;
  // The partitions lack the last parameters of a sum, so their gradient and their packed triangle
  // are prefixes of the sum's.
  const std::size_t parameter_count = graph_->count_first_term_parameters();
  const auto count_triangle = [&](std::size_t n) {
    const bool has_triangle =
        outputs == Outputs::hessian || outputs == Outputs::gradient_covariance;
    return has_triangle ? n * (n + 1) / 2 : 0;
  };
  const std::size_t triangle_start = outputs_.size() - count_triangle(graph_->get_free_count());
  const bool has_gradient = outputs == Outputs::gradient || outputs == Outputs::hessian;
  const std::size_t head_size = has_gradient ? 1 + parameter_count : triangle_start;
  const std::size_t expected_size = head_size + count_triangle(parameter_count);
  for (const PartialSums& sums : evaluate_partitions(outputs, stride)) {
    if (sums.size() != expected_size) {
      throw_error("a partition returned ", sums.size(), " partial sums, not ", expected_size,
                  "; build every partition from the same model and options");
    }
    for (std::size_t k = 0; k < sums.size(); ++k)
      outputs_[k < head_size ? k : triangle_start + k - head_size] += sums[k];
  }
}

void LikelihoodFunction::unpack_symmetric(const double* lower_triangle, double* matrix) const {
  const int n = graph_->get_free_count();
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j <= i; ++j) matrix[i * n + j] = matrix[j * n + i] = *lower_triangle++;
  }
}

double LikelihoodFunction::evaluate_subsample(const double* x, double* gradient, double* hessian,
                                              std::size_t stride) {
  using Outputs = LikelihoodGraph::Outputs;
  const Outputs outputs = hessian != nullptr    ? Outputs::hessian
                          : gradient != nullptr ? Outputs::gradient
                                                : Outputs::value;
  ProgressTask::advance(ProgressUnit::evaluation);
  const std::size_t n = graph_->free_parameters.size();
  double value = 0;
  if (graph_->uses_reverse_mode && partitions_ == nullptr) {
    set_inputs(x);
    value = get_reverse_mode_function().evaluate(inputs, samples_, stride, gradient, hessian);
  } else if (graph_->has_compiled_terms) {
    const double* const results = compute_outputs(outputs, x, stride).data();
    value = results[0];
    if (gradient != nullptr) std::copy_n(results + 1, n, gradient);
    if (hessian != nullptr) unpack_symmetric(results + 1 + n, hessian);
  } else {
    set_inputs(x);
    if (gradient != nullptr) std::fill_n(gradient, n, 0.0);
    if (hessian != nullptr) std::fill_n(hessian, n * n, 0.0);
  }
  for (DirectTermFunction& term : get_direct_functions())
    value += term.evaluate(inputs, gradient, hessian);
  return std::isfinite(value) ? value : infinity;
}

std::optional<Vector> LikelihoodFunction::compute_gradient_covariance(const double* x) {
  if (!graph_->is_weighted) return {};
  const std::size_t n = graph_->free_parameters.size();
  Vector matrix(n * n);
  unpack_symmetric(compute_outputs(LikelihoodGraph::Outputs::gradient_covariance, x).data(),
                   matrix.data());
  SWeightedEvents::add_gradient_covariance(sweighted_terms, *graph_, inputs, matrix);
  // A direct term is a true likelihood, so the variance of its gradient is its Hessian.
  Vector gradient(n);
  for (DirectTermFunction& term : get_direct_functions())
    term.evaluate(inputs, gradient.data(), matrix.data());
  return matrix;
}

}  // namespace femtobarn::stats
