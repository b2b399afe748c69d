#pragma once

// Fits of many data sets in one GPU kernel. The kernel reports only regular minima: converged, with
// determined parameters and accurate integrals. Callers repeat every other fit with the general
// minimiser, which alone decides whether a fit has failed.

#include <cmath>
#include <functional>

#include "stats/likelihood/batch_samples.hpp"
#include "stats/likelihood/likelihood_function.hpp"

namespace femtobarn::stats {

class KernelResults;

/// The minimisation of each data set.
struct KernelFit {
  const Vector& inputs;  ///< of the graph
  const Vector& start;
  const Bounds& bounds;
  int max_evaluations;
  bool computes_errors = true;  ///< if not, a minimum at a bound is regular too
  /// If set, each data set starts at its regular minimum there, moved into `bounds`.
  const KernelResults* previous = nullptr;
};

class KernelResults {
 public:
  KernelResults(Array<double> values, std::size_t parameter_count)
      : values_(std::move(values)), parameter_count_(parameter_count) {}

  [[nodiscard]] std::size_t get_set_count() const { return values_.size() / get_stride(); }
  /// The other results of a data set are defined only if this is true.
  [[nodiscard]] bool is_regular(std::size_t set) const { return !std::isnan(get_nll(set)); }
  [[nodiscard]] double get_nll(std::size_t set) const { return values_[set * get_stride()]; }
  [[nodiscard]] const double* get_values(std::size_t set) const {
    return &values_[set * get_stride() + 1];
  }
  [[nodiscard]] const double* get_errors(std::size_t set) const {
    return get_values(set) + parameter_count_;
  }

  /// Returns all results, in the layout of KernelFitArguments::results.
  [[nodiscard]] std::span<const double> get_records() const {
    return {values_.data(), values_.size()};
  }

  /// Returns a function for `worker`, which holds the data of `set` if that is given.
  using FunctionGetter =
      std::function<LikelihoodFunction&(int worker, std::optional<std::size_t> set)>;

  /// Discards the minima that violate a positivity condition of `graph`, which the kernel ignores.
  void discard_infeasible_minima(const LikelihoodGraph& graph, const FunctionGetter& get_function);

 private:
  [[nodiscard]] std::size_t get_stride() const { return 1 + 2 * parameter_count_; }

  Array<double> values_;
  std::size_t parameter_count_;
};

namespace cuda {

/// Returns the source of the kernel for `graph`. Defined only in a build with CUDA.
std::string generate_fit_source(const std::shared_ptr<const LikelihoodGraph>& graph);

/// Runs `fit` on each data set that has rows. `graph` must satisfy is_kernel_compatible.
KernelResults fit_in_kernel(const std::shared_ptr<const LikelihoodGraph>& graph,
                            const BatchSamples& samples, const KernelFit& fit, int gpu);

}  // namespace cuda
}  // namespace femtobarn::stats
