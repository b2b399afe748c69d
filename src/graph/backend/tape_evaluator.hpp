#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "graph/autodiff/hessian_accumulator.hpp"
#include "graph/autodiff/tape.hpp"
#include "graph/backend/subroutine_evaluator.hpp"
#include "graph/expression/result_cache.hpp"

namespace femtobarn::graph {

/// A diagonal block of the Hessian of a function of a tape's outputs.
struct OutputHessian {
  int first_output;
  int size;
  const double* matrix;  ///< symmetric and row-major
};

/// Evaluates a tape, and differentiates it numerically: the gradient by a reverse sweep, and the
/// Hessian by a forward sweep of sparse gradients. Not thread-safe.
class TapeEvaluator {
 public:
  /// `tape` must outlive the evaluator. Its sums over point sets run on `point_gpu`.
  TapeEvaluator(const Tape& tape, InstructionSet instruction_set, int point_gpu = host);

  /// Computes the outputs, and the derivatives of the subroutines. With a `stride` above 1, each
  /// sum is estimated from a subsample.
  void run(std::span<const double> inputs, std::span<const Sample> samples = {},
           std::size_t stride = 1);

  [[nodiscard]] double get_output(std::size_t index) const { return slots_[tape_.outputs[index]]; }

  /// After run(), adds the derivatives of a function of the outputs to `gradient` and to the
  /// symmetric row-major `hessian`, either of which may be null. The function has the first
  /// derivatives `weights`, which are 0 beyond their end, and the second derivatives `blocks`.
  ///
  /// For DerivativeOrder::gradient_products `weights` must be empty, and `hessian` also receives
  /// those products.
  void add_derivatives(std::span<const double> weights, std::span<const OutputHessian> blocks,
                       double* gradient, double* hessian);

  /// After run(), returns the non-zero derivatives of each output, by ascending parameter.
  std::vector<SparseVector> compute_jacobian();

 private:
  /// The state of one thread.
  struct Worker {
    std::vector<std::unique_ptr<SubroutineEvaluator>> evaluators;  // by subroutine
    std::vector<double> operands;
  };

  struct CallCache {
    ResultCache::Result columns;
    std::vector<double> last_operands;  // of a sum over points, if it has completed
    bool has_result = false;
  };

  /// The range of a slot's gradient in `gradient_entries_`.
  struct EntryRange {
    std::size_t first = 0;
    std::size_t count = 0;
  };

  void run_steps(int first, int end, std::span<const double> inputs);
  void run_function(const TapeStep& step, double& result);
  void run_sums(std::span<const Sample> samples, std::size_t stride);
  /// `sample` is null unless the call is a sum over rows.
  void run_call(int slot, const Sample* sample, std::size_t stride, int worker);
  /// Skips the sum if its operands have not changed.
  void run_point_sum(int slot);
  /// Returns `sample` with the cached columns of the call `index`, which are computed on first use.
  Sample add_cached_columns(int index, Sample sample);

  /// The slot that a selection or a gather copies.
  [[nodiscard]] int get_source_slot(const TapeStep& step) const;
  /// Calls visit(operand slot, partial derivative) for each operand of `step`.
  void visit_partial_derivatives(const TapeStep& step, const auto& visit) const;
  void compute_adjoints(std::span<const double> weights);

  /// Computes the gradient of each slot. Unless `hessian` is null, also accumulates the second
  /// derivatives of each step times its adjoint.
  void sweep_gradients(double* hessian);
  void compute_step_gradient(int slot);
  [[nodiscard]] SparseView get_gradient(int slot) const {
    return SparseView(gradient_entries_).subspan(gradients_[slot].first, gradients_[slot].count);
  }
  void set_gradient(int slot, SparseView gradient);
  /// Replaces the gradient of `slot` by a new intermediate variable.
  void make_intermediate(int slot);
  void add_call_hessian(int index, double factor);
  /// Adds `factor` times a row-major matrix between the scaled slots `left` and `right` to the half
  /// Hessian. Of a symmetric matrix only the lower triangle is read.
  void add_matrix(double factor, const double* matrix, SparseView left, SparseView right,
                  bool is_symmetric);

  const Tape& tape_;
  InstructionSet instruction_set_;
  int point_gpu_;
  std::vector<double> slots_;
  std::vector<std::vector<double>> function_slots_;          // by entry of Tape::functions
  std::vector<std::array<double, 5>> function_derivatives_;  // by step of that kind
  std::vector<CallDerivatives> call_derivatives_;
  std::vector<CallCache> call_caches_;
  std::vector<Worker> workers_;

  std::vector<double> adjoints_;       // by slot
  std::vector<EntryRange> gradients_;  // by slot, with respect to the accumulator's variables
  SparseVector gradient_entries_;
  SparseSum sum_;
  HessianAccumulator accumulator_;
};

}  // namespace femtobarn::graph
