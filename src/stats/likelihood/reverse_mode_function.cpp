#include "stats/likelihood/reverse_mode_function.hpp"

#include <algorithm>
#include <numeric>

namespace femtobarn::stats {

TapeEvaluator& ReverseModeFunction::get_evaluator(LikelihoodGraph::TapeKind kind) {
  std::optional<TapeEvaluator>& evaluator = evaluators_.at(static_cast<int>(kind));
  return evaluator ? *evaluator
                   : evaluator.emplace(graph_.get_tape(kind), instruction_set_, point_gpu_);
}

std::vector<OutputHessian> ReverseModeFunction::list_precision_blocks() const {
  std::vector<OutputHessian> blocks;
  blocks.reserve(graph_.correlated_constraints.size());
  for (std::size_t k = 0; const CorrelatedConstraint& constraint : graph_.correlated_constraints) {
    blocks.push_back({1 + constraint.first_residual, static_cast<int>(constraint.get_size()),
                      graph_.get_precision_matrix(k++, instruction_set_).data()});
  }
  return blocks;
}

double ReverseModeFunction::evaluate(std::span<const double> inputs,
                                     std::span<const Sample> samples, std::size_t stride,
                                     double* gradient, double* hessian) {
  using Kind = LikelihoodGraph::TapeKind;
  const Kind kind = hessian != nullptr    ? Kind::hessian
                    : gradient != nullptr ? Kind::gradient
                                          : Kind::value;
  TapeEvaluator& evaluator = get_evaluator(kind);
  evaluator.run(inputs, samples, stride);
  double value = evaluator.get_output(0);
  output_weights_.assign(1, 1.0);
  for (const CorrelatedConstraint& constraint : graph_.correlated_constraints) {
    const std::size_t first = 1 + constraint.first_residual;
    output_weights_.resize(first + constraint.get_size());
    const std::span<double> vector = std::span(output_weights_).subspan(first);
    for (std::size_t k = 0; k < vector.size(); ++k) vector[k] = evaluator.get_output(first + k);
    constraint.convert_to_residuals(vector);
    value += 0.5 * std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0);
    if (kind != Kind::value) constraint.convert_to_gradient(vector);
  }
  if (kind == Kind::value) return value;

  const std::size_t n = graph_.free_parameters.size();
  if (gradient != nullptr) std::fill_n(gradient, n, 0.0);
  if (hessian != nullptr) std::fill_n(hessian, n * n, 0.0);
  evaluator.add_derivatives(
      output_weights_, hessian != nullptr ? list_precision_blocks() : std::vector<OutputHessian>(),
      gradient, hessian);
  return value;
}

void ReverseModeFunction::compute_gradient_covariance(std::span<const double> inputs,
                                                      std::span<const Sample> samples,
                                                      double* matrix) {
  static constexpr double one = 1;
  const std::size_t n = graph_.free_parameters.size();
  std::fill_n(matrix, n * n, 0.0);
  std::vector<OutputHessian> blocks = list_precision_blocks();
  std::vector<bool> is_correlated(1 + graph_.get_residual_count());
  for (const OutputHessian& block : blocks)
    std::fill_n(is_correlated.begin() + block.first_output, block.size, true);
  for (int output = 1; output < std::ssize(is_correlated); ++output) {
    if (!is_correlated[output]) blocks.push_back({output, 1, &one});
  }
  TapeEvaluator& scores = get_evaluator(LikelihoodGraph::TapeKind::score_products);
  scores.run(inputs, samples);
  scores.add_derivatives({}, blocks, nullptr, matrix);

  if (graph_.get_tape(LikelihoodGraph::TapeKind::summand_hessian).calls.empty()) return;
  TapeEvaluator& summands = get_evaluator(LikelihoodGraph::TapeKind::summand_hessian);
  summands.run(inputs, samples);
  summands.add_derivatives({&one, 1}, {}, nullptr, matrix);
}

void ReverseModeFunction::compute_outputs(LikelihoodGraph::Outputs outputs,
                                          std::span<const double> inputs,
                                          std::span<const Sample> samples, std::size_t stride,
                                          Vector& results) {
  using Outputs = LikelihoodGraph::Outputs;
  const std::size_t n = graph_.free_parameters.size();
  Vector matrix(outputs == Outputs::value || outputs == Outputs::gradient ? 0 : n * n);
  if (outputs == Outputs::gradient_covariance) {
    results.clear();
    compute_gradient_covariance(inputs, samples, matrix.data());
  } else {
    results.resize(outputs == Outputs::value ? 1 : 1 + n);
    results[0] = evaluate(inputs, samples, stride, results.size() > 1 ? &results[1] : nullptr,
                          matrix.empty() ? nullptr : matrix.data());
  }
  for (std::size_t i = 0; i < n && !matrix.empty(); ++i)
    std::copy_n(&matrix[i * n], i + 1, std::back_inserter(results));
}

}  // namespace femtobarn::stats
