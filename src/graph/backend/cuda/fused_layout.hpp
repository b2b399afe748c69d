#pragma once

// The assignment of a program's factors, products and sums to the memory of a fused kernel.

#include <vector>

#include "graph/backend/cuda/fused_geometry.hpp"
#include "graph/backend/reduction_results.hpp"

namespace femtobarn::graph::cuda {

struct FusedLayout {
  /// A square part of a MatrixProduct.
  struct Tile {
    int product;
    int first_left;
    int first_right;
  };

  FusedLayout(const Program& program, const ArrayReductions& reductions);

  /// Returns the number of sums divided by the size of a warp, rounded up.
  [[nodiscard]] std::size_t count_sum_groups() const;

  /// Returns the number of doubles in the results of one block.
  [[nodiscard]] std::size_t get_result_size(const FusedGeometry& geometry) const;

  /// Copies the sums from `totals`, which are the results of all blocks added up.
  void unpack_sums(const double* totals, const FusedGeometry& geometry, double* sums) const;

  /// Copies the products from `totals` to `results`, which must have been reset.
  void unpack_products(const double* totals, const ArrayReductions& reductions,
                       ReductionResults& results) const;

  /// Returns the position in shared memory of an entry of ArrayReductions::factors, or of the
  /// constant 1 if `factor` is `no_index`. The result is `no_index` if no product reads the factor.
  [[nodiscard]] int get_position(int factor) const { return factor_positions[factor + 1]; }

  std::vector<int> factor_positions;  ///< see get_position
  int factor_count = 0;
  std::vector<Tile> tiles;
  std::vector<int> sum_order;  ///< the program's sums, in the order of its instructions
};

}  // namespace femtobarn::graph::cuda
