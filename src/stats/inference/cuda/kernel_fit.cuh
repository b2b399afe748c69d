#pragma once

// Fits many data sets in one kernel. A group of threads shares the evaluations for one data set,
// and each of its threads takes the same Newton steps. Only NVRTC compiles this file.
//
// A `Model` has the constants `parameter_count`, `is_weighted` and `has_integrals`, and these
// functions of graph/backend/cuda/function_source.hpp, named after LikelihoodGraph::Outputs:
// `Hessian` and, with weights, `WeightTotals` and `GradientCovariance`.

#include "graph/backend/cuda/data_set.cuh"
#include "minimize/parameter_diagnostics.hpp"
#include "stats/inference/cuda/group_newton_state.cuh"
#include "stats/inference/kernel_fit_arguments.hpp"

// Newton's loops take little time to run, but unrolling them takes most of the time to compile.
#define for _Pragma("unroll 1") for
#include "minimize/newton.hpp"

namespace femtobarn::stats::cuda {

using namespace graph::cuda;

/// The fit of one data set. Its objective is the NLL in units of the error scale.
template <class Model>
class DataSetFit {
 public:
  // The parameter count is read at run time, since a constant would take seconds to compile.
  // `matrices` is shared memory for three Hessians.
  DataSetFit(const KernelFitArguments& arguments, DataSet& set, double* matrices)
      : arguments_(arguments),
        set_(set),
        n_(arguments.parameter_count),
        lower_(arguments.start + n_),
        upper_(lower_ + n_),
        hessian_(matrices) {}

  /// Writes the results. The NLL is NaN unless the minimum is regular.
  __forceinline__ void write_results() {
    const Size record = set_.index * (1 + 2 * n_);
    const bool is_warm = arguments_.previous != nullptr && !isnan(arguments_.previous[record]);
    const double* const start = is_warm ? arguments_.previous + record + 1 : arguments_.start;
    for (int i = 0; i < n_; ++i) x_[i] = math::min(math::max(start[i], lower_[i]), upper_[i]);
    set_.reset_overflow_flag();
    double value = nan("");
    if (const double sample_size = measure_sample(); sample_size > 0)
      value = find_minimum(sample_size);
    double* const results = arguments_.results + record;
    const bool is_regular = !isnan(value) && are_integrals_confirmed() &&
                            has_regular_curvatures() &&
                            (!arguments_.computes_errors || write_errors(results + 1 + n_));
    set_.group.sync();
    if (!set_.group.is_leader()) return;
    results[0] = is_regular ? value * error_scale_ : nan("");
    for (int i = 0; i < n_; ++i) results[1 + i] = x_[i];
  }

  __noinline__ double operator()(const double* x, double* gradient, double* hessian) {
    for (int i = 0; i < n_; ++i) last_point_[i] = x[i];
    Model::Hessian::evaluate(set_, x, outputs_);
    const double factor = 1 / error_scale_;
    for (int i = 0; i < n_; ++i) gradient[i] = factor * outputs_[1 + i];
    set_.group.sync();
    set_.group.for_each(n_, [&](int i) {
      const double* const row = outputs_ + 1 + n_ + i * (i + 1) / 2;
      for (int j = 0; j <= i; ++j) hessian[i * n_ + j] = hessian[j * n_ + i] = factor * row[j];
    });
    set_.group.sync();
    return set_.reset_overflow_flag() ? nan("") : factor * outputs_[0];
  }

 private:
  static constexpr int size = Model::parameter_count;

  bool is_fixed(int i) const { return lower_[i] == upper_[i]; }

  /// Sets the error scale, and returns the sample size in its units, or 0 if no fit is possible.
  double measure_sample() {
    if constexpr (Model::is_weighted) {
      double totals[4];
      Model::WeightTotals::evaluate(set_, x_, totals);
      error_scale_ = totals[1] / totals[0];
      return totals[2] > 0 ? totals[0] / error_scale_ : 0;
    }
    if (arguments_.sample_sizes != nullptr) return arguments_.sample_sizes[set_.index];
    long long row_count = 0;
    for (int sample = 0; sample < arguments_.function.sample_count; ++sample)
      row_count += set_.get_rows(sample).end - set_.get_rows(sample).begin;
    return static_cast<double>(row_count);
  }

  /// Returns the value at the minimum, or NaN.
  __forceinline__ double find_minimum(double sample_size) {
    const double initial_value = (*this)(x_, gradient_, hessian_);
    const GroupNewtonState<size> state(
        {n_, lower_, upper_, x_, gradient_, hessian_, hessian_ + size * size}, vectors_,
        set_.group);
    const minimize::NewtonResult result = minimize::minimize_newton(
        *this, state, initial_value,
        {sample_size, arguments_.tolerance, arguments_.max_evaluations, true, true});
    return result.reason == minimize::TerminationReason::converged ? result.value : nan("");
  }

  /// Checks the last evaluated point, whose tables are still in memory. Only a step within the
  /// tolerance separates it from the minimum.
  bool are_integrals_confirmed() {
    if constexpr (Model::has_integrals) {
      set_.is_checking = true;
      Model::Hessian::evaluate(set_, last_point_, outputs_);
      set_.is_checking = false;
      return !set_.reset_overflow_flag() && !set_.has_failed_check;
    }
    return true;
  }

  bool has_regular_curvatures() const {
    for (int i = 0; i < n_; ++i) {
      if (is_fixed(i)) continue;
      const double curvature = hessian_[i * n_ + i];
      if ((arguments_.computes_errors &&
           minimize::is_at_bound(x_[i], lower_[i], upper_[i], curvature)) ||
          minimize::is_unconstrained(lower_[i], upper_[i], curvature) ||
          minimize::is_divergent(x_[i], upper_[i], curvature))
        return false;
    }
    return true;
  }

  /// Returns false if the Hessian is singular. With weights, the errors are those of the sandwich
  /// estimate.
  __forceinline__ bool write_errors(double* errors) {
    double* const factor = hessian_ + size * size;
    // Newton's method has set the row of a fixed parameter to 0.
    const auto get_element = [&](int i, int j) {
      return i == j && is_fixed(i) ? 1 : hessian_[i * n_ + j];
    };
    if (!factorise_in_group(set_.group, factor, n_, get_element)) return false;
    if constexpr (Model::is_weighted) {
      Model::GradientCovariance::evaluate(set_, x_, outputs_);
      if (set_.reset_overflow_flag()) return false;
    }
    bool is_singular = false;
    set_.group.for_each(n_, [&](int i) {
      double* const column = vectors_;
      for (int j = 0; j < n_; ++j) column[j] = i == j ? 1 : 0;
      double variance = solve_in_registers<size, true>(factor, column);
      is_singular |=
          !is_fixed(i) && minimize::is_numerically_singular(x_[i], lower_[i], upper_[i],
                                                            hessian_[i * n_ + i], variance);
      if constexpr (Model::is_weighted) variance = apply_gradient_covariance(column);
      is_singular |= !(variance >= 0);
      errors[i] = sqrt(variance);
    });
    return set_.group.sum(is_singular ? 1 : 0) == 0;
  }

  /// Returns the quadratic form of the gradient's covariance, which is in `outputs_`.
  double apply_gradient_covariance(const double* vector) const {
    double total = 0;
    const double* element = outputs_;
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j <= i; ++j, ++element) {
        if (!is_fixed(i) && !is_fixed(j))
          total += (i == j ? 1 : 2) * vector[i] * *element * vector[j];
      }
    }
    return total / (error_scale_ * error_scale_);
  }

  const KernelFitArguments& arguments_;
  DataSet& set_;
  const int n_;
  const double* const lower_;
  const double* const upper_;
  double* const hessian_;
  double error_scale_ = 1;
  double x_[size];
  double last_point_[size];
  double gradient_[size];
  double outputs_[(size + 1) * (size + 2) / 2];
  double vectors_[GroupNewtonState<size>::vector_count * size];
};

template <class Model>
__forceinline__ void fit_data_sets(const KernelFitArguments& arguments) {
  constexpr int size = Model::parameter_count;
  __shared__ double matrices[fit_block_size / get_min_group_size(size)][3 * size * size];
  const ThreadGroup group(arguments.group_size);
  const unsigned groups_per_block = group.divide(fit_block_size);
  const unsigned group_count = gridDim.x * groups_per_block;
  const unsigned group_index = blockIdx.x * groups_per_block + group.divide(threadIdx.x);
  char* const scratch =
      arguments.function.scratch + group_index * arguments.function.scratch_layout.count_bytes();
  for (unsigned k = group_index; k < arguments.index_count;) {
    DataSet set{arguments.function, arguments.set_indices[k], group, scratch};
    DataSetFit<Model>(arguments, set, matrices[group.divide(threadIdx.x)]).write_results();
    if (group_count >= arguments.index_count) return;
    k = group_count + static_cast<unsigned>(
                          group.sum(group.is_leader() ? atomicAdd(arguments.taken_count, 1) : 0));
  }
}

}  // namespace femtobarn::stats::cuda

#undef for
