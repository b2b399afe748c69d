#include "stats/likelihood/correlated_constraint.hpp"

#include <algorithm>
#include <numeric>

#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/threads.hpp"
#include "graph/backend/cpu/kernels.hpp"
#include "minimize/block_cholesky.hpp"

namespace femtobarn::stats {
namespace {

/// Returns L L' for the row-major lower triangular `factor` L of order n.
std::vector<double> multiply_triangular_factors(std::span<const double> factor, std::size_t n,
                                                InstructionSet instruction_set) {
  using cpu::factor_pitch, cpu::product_block_size;
  std::vector<int> indices(n);
  std::iota(indices.begin(), indices.end(), 0);
  const MatrixProduct product{static_cast<int>(n), indices, indices, true};
  std::vector<double> matrix(n * n);
  std::vector<double> segment((n + 1) * factor_pitch, 1.0);  // the last factor is the weight
  std::vector<cpu::Scratch> scratch(thread_count());
  for (std::size_t first = 0; first < n; first += segment_rows) {
    const std::size_t count = std::min(segment_rows, n - first);
    for (std::size_t i = 0; i < n; ++i) {
      double* const end = std::copy_n(&factor[i * n + first], count, &segment[i * factor_pitch]);
      std::fill_n(end, factor_pitch - count, 0.0);
    }
    // The rows above `first` are 0 in these columns.
    parallel_for(count_chunks(n - first, product_block_size), [&](std::size_t block, int worker) {
      const std::size_t top = first + block * product_block_size;
      for (std::size_t left = first; left <= top; left += product_block_size) {
        dispatch_instruction_set(instruction_set, [&]<InstructionSet I>() {
          cpu::add_product_block<I>(product, top, left, segment.data(), count, matrix.data(),
                                    scratch[worker]);
        });
      }
    });
  }
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < i; ++j) matrix[j * n + i] = matrix[i * n + j];
  }
  return matrix;
}

}  // namespace

void CorrelatedConstraint::convert_to_residuals(std::span<double> deviations) const {
  for (std::size_t i = 0; i < get_size(); ++i) {
    const double* const row = &constraint->factor[i * get_size()];
    deviations[i] =
        (deviations[i] - std::transform_reduce(row, row + i, deviations.data(), 0.0)) / row[i];
  }
}

void CorrelatedConstraint::convert_to_gradient(std::span<double> residuals) const {
  for (std::size_t i = get_size(); i-- > 0;) {
    const double* const row = &constraint->factor[i * get_size()];
    const double derivative = residuals[i] /= row[i];
    for (std::size_t k = 0; k < i; ++k) residuals[k] -= derivative * row[k];
  }
}

std::vector<double> CorrelatedConstraint::compute_precision_matrix(
    InstructionSet instruction_set) const {
  const std::size_t n = get_size();
  std::vector<double> matrix = multiply_triangular_factors(constraint->factor, n, instruction_set);
  std::vector<double> storage(n * n);
  const std::vector<int> singular_rows =
      minimize::BlockCholesky(static_cast<int>(n), storage.data(), instruction_set)
          .invert(matrix.data(), std::vector(n, true));
  if (!singular_rows.empty()) {
    throw_error("a Constraint's covariance is numerically singular: the others determine quantity ",
                singular_rows[0], "; remove that quantity");
  }
  return matrix;
}

}  // namespace femtobarn::stats
