#pragma once

// The fits of a range of toys of any likelihood. A batched method fits what it can, on the CPU or
// on a GPU, and the general minimiser then fits every toy that is left.

#include <algorithm>

#include "femtobarn/stats/fit.hpp"
#include "stats/sampling/toy_generator.hpp"

namespace femtobarn::stats {

/// One minimisation of each toy, over the free parameters of the likelihood's graph.
struct PlannedFit {
  Bounds bounds;
  Vector start;
  /// Whether to start at the toy's minimum in the previous fit, moved into `bounds`, so that both
  /// fits belong to one local minimum. `start` is then the fallback. Set by run_toy_plan.
  bool starts_at_previous_minimum = false;
};

struct ToyPlan {
  const LikelihoodState& state;
  ToyGenerator& generator;
  std::size_t first_toy;
  std::size_t toy_count;
  std::vector<PlannedFit> fits{};
  std::vector<int> reported{};  ///< the free parameters whose results are stored
  /// If set, there is one fit, within the likelihood's own bounds, and it is valid as a Result is.
  bool computes_errors = false;
  FitOptions options{};  ///< without its `start`
};

/// The results of one PlannedFit. Each column has a row for each toy.
struct FitColumns {
  Vector nll;
  std::vector<std::uint8_t> valid;
  std::vector<std::uint8_t> at_limit;
  std::vector<std::int64_t> events;
  std::vector<Vector> values;  ///< by reported parameter
  std::vector<Vector> errors;  ///< the same, or empty without ToyPlan::computes_errors
};

inline bool are_all_fits_valid(const std::vector<FitColumns>& fits, std::size_t row) {
  return std::ranges::all_of(fits, [&](const FitColumns& fit) { return fit.valid[row] != 0; });
}

struct ToyResults {
  std::vector<FitColumns> fits;
  std::string device;
};

/// Runs `plan` on `device` if a GPU can fit its likelihood, and otherwise on the CPU.
ToyResults run_toy_plan(ToyPlan plan, const Device& device);

}  // namespace femtobarn::stats
