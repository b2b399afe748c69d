#pragma once

// Evaluates small subexpressions at single points. A search for features needs dozens of them, and
// compiling each for the back end would cost more than the search.

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "femtobarn/stats/expression.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::amplitudes {

using namespace stats;

/// The true values of subexpressions without observables. The expressions must outlive the cache.
class ScalarCache {
 public:
  /// `values` are in the fit coordinates, and may have names that no expression has.
  explicit ScalarCache(Values values) : values_(std::move(values)) {}

  double evaluate(const Expr& scalar);

 private:
  Values values_;
  std::unordered_map<const ExprNode*, double> cache_;
};

/// A function of two observables. It is NaN if it has another variable, a table or an integral.
class PointProgram {
 public:
  PointProgram(const Expr& function, const Observable& first, const Observable& second,
               ScalarCache& scalars);

  double operator()(double first, double second);

  [[nodiscard]] bool has_branches() const { return branch_count_ > 0; }

  /// Returns a bit for each where() of the last evaluation, which is set if its condition held.
  [[nodiscard]] std::uint64_t get_branches() const { return branches_; }

  /// Makes later evaluations take the `branches` that get_branches() has returned, at any point.
  void force_branches(std::uint64_t branches) { forced_branches_ = branches; }

 private:
  struct Step {
    const ExprNode* node;
    std::array<int, 3> operands;
    int result;
    std::uint64_t branch_bit;  ///< 0 unless the step is one of the first 64 selections
  };

  std::vector<Step> steps_;
  std::vector<double> registers_;  // the first two hold the observables
  int result_ = 0;
  int branch_count_ = 0;
  std::uint64_t branches_ = 0;
  std::optional<std::uint64_t> forced_branches_;
};

}  // namespace femtobarn::amplitudes
