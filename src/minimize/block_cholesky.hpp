#pragma once

// The Cholesky factorisation of large matrices, which skips the blocks that are zero.

#include <span>
#include <vector>

#include "femtobarn/core/device.hpp"

namespace femtobarn::minimize {

/// Problems with more parameters than this use blocked linear algebra and quasi-Newton refits.
inline constexpr int max_small_size = 24;

/// A factor L, divided into panels of consecutive columns.
struct BlockFactor {
  struct Range {
    int begin;
    int size;
  };
  struct Panel {
    Range columns;
    std::vector<Range> rows{};  ///< cover the non-zero rows below the diagonal block
  };

  int size = 0;
  /// The lower triangle of L, row-major, with each diagonal block replaced by its inverse.
  double* elements = nullptr;
  std::vector<Panel> panels{};
  std::vector<double> diagonal{};    ///< of the matrix
  std::vector<int> singular_rows{};  ///< which were replaced by those of the unit matrix
  double min_relative_pivot = 1;     ///< the smallest pivot, divided by its diagonal element
  std::vector<double> scratch{};
};

/// The operations that are compiled for each instruction set.
struct BlockKernels {
  /// Factorises the matrix in `factor.elements`. Stops at the first singular row and returns false,
  /// unless `skips_singular_rows` is set.
  bool (*factorise)(BlockFactor& factor, bool skips_singular_rows);
  void (*solve_lower)(BlockFactor& factor, double* vector);
  void (*solve_upper)(BlockFactor& factor, double* vector);
  /// Replaces the factor by the inverse of the matrix, with both triangles.
  void (*invert)(BlockFactor& factor);
  double (*compute_dot_product)(const double* a, const double* b, int size);
};

template <InstructionSet>
BlockKernels get_block_kernels();

BlockKernels select_block_kernels(InstructionSet instruction_set);

/// Factorises the included rows and columns of a dense symmetric matrix. Rows with few non-zero
/// elements are eliminated first, so banded, block-diagonal and arrow-shaped matrices stay sparse.
class BlockCholesky {
 public:
  /// `storage` has n * n elements, and must outlive this object.
  BlockCholesky(int n, double* storage, InstructionSet instruction_set);

  /// Factorises `matrix`, whose diagonal is replaced by `diagonal`. Returns whether it is positive
  /// definite by the criterion of `min_pivot`.
  bool factorise(const double* matrix, std::span<const double> diagonal,
                 const std::vector<bool>& is_included);

  /// Replaces the included entries of b by inverse(A) b, and returns b' inverse(A) b.
  double solve(double* b);
  /// Returns b' inverse(A) b, over the included entries.
  double compute_inverse_form(const double* b);

  [[nodiscard]] double get_min_relative_pivot() const { return factor_.min_relative_pivot; }

  /// See invert_active_block.
  std::vector<int> invert(double* matrix, const std::vector<bool>& is_included);

 private:
  void load_matrix(const double* matrix, std::span<const double> diagonal,
                   const std::vector<bool>& is_included);

  int n_;
  BlockKernels kernels_;
  BlockFactor factor_;
  std::vector<int> elimination_order_;  // of all rows, from the first matrix
  std::vector<int> rows_;               // the included ones, in that order
  std::vector<double> solution_;
};

}  // namespace femtobarn::minimize
