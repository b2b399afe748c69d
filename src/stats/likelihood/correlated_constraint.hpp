#pragma once

#include <span>
#include <vector>

#include "femtobarn/stats/likelihood.hpp"

namespace femtobarn::stats {

/// A Gaussian constraint whose covariance matrix is too large to expand into expressions. The graph
/// computes only the deviations of its quantities from their means.
struct CorrelatedConstraint {
  /// A constraint with more correlated quantities than this is kept as a matrix.
  static constexpr std::size_t max_expanded_size = 32;

  [[nodiscard]] std::size_t get_size() const { return constraint->quantities.size(); }

  /// Replaces `deviations` by independent residuals, in standard deviations.
  void convert_to_residuals(std::span<double> deviations) const;
  /// Replaces `residuals` by the gradient of half the chi-square with respect to the deviations.
  void convert_to_gradient(std::span<double> residuals) const;
  /// Returns the row-major inverse of the covariance matrix.
  [[nodiscard]] std::vector<double> compute_precision_matrix(InstructionSet instruction_set) const;

  const Constraint* constraint;
  int first_residual;  ///< the index of its first residual among those of all constraints
};

}  // namespace femtobarn::stats
