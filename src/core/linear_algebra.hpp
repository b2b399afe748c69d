#pragma once

// Dense linear algebra on the host. Matrices are row-major. This header hides Eigen, which is slow
// to compile.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace femtobarn {

/// The product of `matrix`, which has `row_count` rows, and `vector`.
std::vector<double> multiply_vector(std::span<const double> matrix, std::size_t row_count,
                                    std::span<const double> vector);

/// A A', where A is `matrix` and has `row_count` rows.
std::vector<double> compute_gram_matrix(std::span<const double> matrix, std::size_t row_count);

/// A B A', where A is `outer` and has `row_count` rows, and B is the square matrix `inner`.
std::vector<double> compute_sandwich(std::span<const double> outer, std::size_t row_count,
                                     std::span<const double> inner);

/// The lower triangular Cholesky factor of the symmetric n x n `matrix`, or nothing if that is not
/// positive definite.
std::optional<std::vector<double>> compute_cholesky_factor(std::span<const double> matrix,
                                                           std::size_t n);

/// The solution x of `matrix` x = `right_side`, or nothing if the symmetric `matrix` is not
/// positive definite.
std::optional<std::vector<double>> solve_positive_definite(std::span<const double> matrix,
                                                           std::span<const double> right_side);

/// Replaces a symmetric `matrix` by the inverse of the block of its `active` rows and columns, and
/// sets all other elements to 0. In ascending order, each active row whose Cholesky pivot is at
/// most `min_relative_pivot` times its diagonal element is excluded from the block. Returns the
/// indices of those rows.
std::vector<int> invert_positive_block(std::span<double> matrix, const std::vector<bool>& active,
                                       double min_relative_pivot);

struct OrthogonalRemainder {
  double squared_norm;            ///< of the vector after the projection
  int rank;                       ///< the number of directions that were removed
  std::vector<double> leverages;  ///< the diagonal of the projector onto those directions
};

/// Removes from `vector` its components along the rows of `directions`, by Gram-Schmidt. A row is
/// skipped if its component orthogonal to the earlier rows is no longer than `min_norm`.
OrthogonalRemainder project_out(std::span<const double> vector, std::span<const double> directions,
                                double min_norm);

}  // namespace femtobarn
