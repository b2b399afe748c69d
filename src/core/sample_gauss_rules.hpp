#pragma once

// Gauss quadrature rules for the distribution of a sample.

#include <span>
#include <vector>

namespace femtobarn {

struct WeightedNode {
  double position;
  double weight;
};

/// Builds the Gauss rules of a discrete distribution by the Lanczos iteration (Golub and Welsch,
/// Math. Comp. 23 (1969) 221). A rule of n nodes has the first 2n moments of the distribution, and
/// its weights are positive.
class SampleGaussRules {
 public:
  /// `weights` are not negative, and their sum is positive. There is one for each of `values`.
  SampleGaussRules(std::vector<double> values, std::vector<double> weights);

  /// Returns the rule of `node_count` nodes, or fewer if the values are fewer. Its weights add up
  /// to those of the sample. `node_count` must not decrease between calls.
  std::vector<WeightedNode> compute_rule(std::size_t node_count);

 private:
  void add_node();

  double centre_ = 0;
  double half_range_ = 0;
  double total_weight_ = 0;
  std::vector<double> values_;    // mapped to [-1, 1]
  std::vector<double> current_;   // the last Lanczos vector
  std::vector<double> previous_;  // the Lanczos vector before it
  std::vector<double> diagonal_;
  std::vector<double> off_diagonal_;
};

}  // namespace femtobarn
