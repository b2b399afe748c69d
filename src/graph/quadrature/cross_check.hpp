#pragma once

// The rule and the tolerance with which quadratures and tables are cross-checked, on the host and
// in kernels. NVRTC compiles this file, so it includes no standard header.

#include "core/number.hpp"

namespace femtobarn::graph {

/// The number of rows for which an integral that differs from row to row is checked.
constexpr decltype(sizeof 0) checked_row_count = 3;

/// Returns the largest relative difference between two methods, for a requested `tolerance`.
FEMTOBARN_HOST_DEVICE double get_cross_check_tolerance(double tolerance) {
  return math::max(1e-6, 1e3 * tolerance);
}

constexpr int tanh_sinh_side_count = 24;  ///< nodes on each side of an interval's middle
constexpr int tanh_sinh_node_count = 2 * tanh_sinh_side_count + 1;

struct TanhSinhNode {
  double distance;  ///< from the nearer end, as a fraction of the interval
  double weight;
};

/// Returns the node of the tanh-sinh rule that is `rank` steps from an interval's middle.
FEMTOBARN_HOST_DEVICE TanhSinhNode compute_tanh_sinh_node(int rank) {
  constexpr double spacing = 0.125;
  constexpr double half_pi = 1.5707963267948966;
  const double growth = math::exp(spacing * rank);
  const double decay = 1 / growth;
  const double distance = 1 / (1 + math::exp(half_pi * (growth - decay)));
  return {distance, spacing * half_pi * (growth + decay) * distance * (1 - distance)};
}

}  // namespace femtobarn::graph
