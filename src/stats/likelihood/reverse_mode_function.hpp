#pragma once

#include <array>
#include <optional>

#include "graph/backend/tape_evaluator.hpp"
#include "stats/likelihood/likelihood_graph.hpp"

namespace femtobarn::stats {

/// Evaluates the compiled terms of a likelihood graph that uses reverse mode. Gradients and
/// row-major matrices are overwritten. One thread at a time may use an instance.
class ReverseModeFunction {
 public:
  /// `graph` must outlive this object. Its sums over point sets run on `point_gpu`.
  ReverseModeFunction(const LikelihoodGraph& graph, InstructionSet instruction_set, int point_gpu)
      : graph_(graph), instruction_set_(instruction_set), point_gpu_(point_gpu) {}

  /// Returns the value. `gradient` and `hessian` may be null.
  double evaluate(std::span<const double> inputs, std::span<const Sample> samples,
                  std::size_t stride, double* gradient, double* hessian);

  /// See LikelihoodGraph::Outputs::gradient_covariance.
  void compute_gradient_covariance(std::span<const double> inputs, std::span<const Sample> samples,
                                   double* matrix);

  /// Sets `results` to the `outputs` in the format of a plan. They must be the value or
  /// derivatives.
  void compute_outputs(LikelihoodGraph::Outputs outputs, std::span<const double> inputs,
                       std::span<const Sample> samples, std::size_t stride, Vector& results);

 private:
  TapeEvaluator& get_evaluator(LikelihoodGraph::TapeKind kind);
  /// The Hessians of the correlated constraints with respect to a tape's outputs.
  [[nodiscard]] std::vector<OutputHessian> list_precision_blocks() const;

  const LikelihoodGraph& graph_;
  InstructionSet instruction_set_;
  int point_gpu_;
  std::array<std::optional<TapeEvaluator>, LikelihoodGraph::tape_kind_count> evaluators_;
  Vector output_weights_;
};

}  // namespace femtobarn::stats
