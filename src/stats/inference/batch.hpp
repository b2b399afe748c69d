#pragma once

#include "femtobarn/stats/toys.hpp"
#include "stats/likelihood/likelihood_function.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {

/// Data sets whose rows are concatenated.
struct Batch {
  InputColumns data;
  std::span<const std::int64_t> offsets;
  std::span<const double> measurements{};  ///< the constraints' means for each set, if they differ
  std::size_t first_row = 0;               ///< the index of the first row in error messages
};

/// Fits batches with one model, and collects the results.
class BatchFitter {
 public:
  /// `graph` is that of `model` and the constraints, in which the parameters of `fixed` that need
  /// it are released. `device` must not be "auto".
  BatchFitter(const UnbinnedModel& model, std::shared_ptr<const LikelihoodGraph> graph,
              const Device& device, const FitOptions& options, std::size_t set_count,
              const FixedValues& fixed = {});

  void fit_batch(const Batch& batch);
  Study release_study() &&;

 private:
  struct Worker {
    LikelihoodFunction function;
    SampleStorage storage{};
  };

  /// Returns a function of `graph` whose fixed parameters are those of this fitter.
  [[nodiscard]] Worker make_worker(std::shared_ptr<const LikelihoodGraph> graph) const;
  /// Fits the data sets with up to `max_rows` rows in a kernel, and stores the regular minima.
  void run_kernel_fits(const Batch& batch, std::int64_t max_rows);
  /// Loads the rows of a data set into the worker's function, and returns the number in range.
  std::size_t load_set(const Batch& batch, std::size_t set, int gpu, Worker& worker);
  void fit_set(const Batch& batch, std::size_t set, int gpu, Worker& worker);

  const UnbinnedModel& model_;
  std::shared_ptr<const LikelihoodGraph> graph_;
  Device device_;
  FitOptions options_;
  Vector start_;

  std::vector<std::string> fixed_names_;  // of the graph's free parameters that are not fitted
  std::vector<int> fixed_indices_;

  std::vector<Worker> workers_;
  Study study_;
  std::vector<double*> values_;  // pointers into `study_`, by parameter
  std::vector<double*> errors_;
  std::size_t fitted_count_ = 0;
};

}  // namespace femtobarn::stats
