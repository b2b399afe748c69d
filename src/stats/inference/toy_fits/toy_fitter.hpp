#pragma once

#include "stats/inference/fit_outcome.hpp"
#include "stats/inference/toy_fits/toy_plan.hpp"

namespace femtobarn::stats {

/// Fits single toys with the general minimiser. One thread at a time may use an instance.
class ToyFitter {
 public:
  /// The toys' rows are loaded to `gpu`, or to the host.
  ToyFitter(const ToyPlan& plan, std::vector<FitColumns>& results, int gpu);

  /// Returns the graph's samples in `toy`, which owns them, and adds their events to `counts`.
  std::vector<Sample> load_samples(const ToyData& toy, EventCounts& counts) const;
  /// Makes `toy` the data of the function. It must outlive that use.
  void load_toy(const ToyData& toy);
  [[nodiscard]] LikelihoodFunction& get_function() { return *function_; }

  /// Runs all fits of `toy`, and overwrites `row` of the results.
  void fit_toy(const ToyData& toy, std::size_t row);

 private:
  void fit_with_errors(const ToyData& toy, std::size_t row);
  void fit_hypotheses(std::size_t row);

  const ToyPlan& plan_;
  std::vector<FitColumns>& results_;
  int gpu_;
  std::unique_ptr<LikelihoodFunction> function_;
  std::vector<std::vector<int>> graph_columns_;  // by term that has data, and by its column
  std::size_t event_count_ = 0;
};

/// Whether each point within `inner` is within `outer`.
bool are_bounds_nested(const Bounds& inner, const Bounds& outer);

/// Minima that differ by less are equal.
inline constexpr double toy_nll_tolerance = 1e-6;

}  // namespace femtobarn::stats
