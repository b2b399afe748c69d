#pragma once

/// @file
/// What the results of all calculations that consist of many fits have in common.

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace femtobarn::stats {

/// Receives the estimated fraction of the work that is done, which rises from 0 to 1. It is called
/// on the thread that started the calculation, and may throw to interrupt it.
using ProgressCallback = std::function<void(double)>;

/// The validity of a test, a limit, an interval or a table of impacts.
struct InferenceStatus {
  bool valid = true;                 ///< whether the numbers can be used
  std::string problem{};             ///< why they cannot; empty if `valid`
  std::vector<std::string> notes{};  ///< remarks that do not affect `valid`
  std::size_t fit_count = 0;         ///< the number of inner fits, including those of toys
  std::size_t failed_fit_count = 0;  ///< the number of inner fits that found no minimum
  /// The delta NLL by which an inner fit found a lower minimum than the Result; otherwise 0. All
  /// numbers refer to the lower minimum.
  double minimum_improvement = 0;

  /// Marks the numbers as not valid.
  /// @param description the cause, which is appended to `problem`
  void add_problem(const std::string& description) {
    valid = false;
    problem += (problem.empty() ? "" : "; ") + description;
  }
};

}  // namespace femtobarn::stats
