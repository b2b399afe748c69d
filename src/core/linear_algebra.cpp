#include "core/linear_algebra.hpp"

// Eigen's own threads would ignore the library's thread count, and could change the result's bits.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <cmath>

#include "femtobarn/core/interrupt.hpp"

namespace femtobarn {
namespace {

// Operands are copied to Eigen's aligned storage, since the order of a vectorised sum would
// otherwise depend on their addresses.

using DenseMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using DenseVector = Eigen::VectorXd;

DenseMatrix copy_matrix(std::span<const double> elements, std::size_t row_count) {
  const std::size_t column_count = row_count == 0 ? 0 : elements.size() / row_count;
  return Eigen::Map<const DenseMatrix>(elements.data(), static_cast<Eigen::Index>(row_count),
                                       static_cast<Eigen::Index>(column_count));
}

DenseVector copy_vector(std::span<const double> elements) {
  return Eigen::Map<const DenseVector>(elements.data(), std::ssize(elements));
}

template <class Dense>
std::vector<double> copy_elements(const Dense& dense) {
  return {dense.data(), dense.data() + dense.size()};
}

/// Eigen's factorisation does not report a pivot that is NaN.
bool is_positive_definite(const Eigen::LLT<DenseMatrix>& cholesky) {
  return cholesky.info() == Eigen::Success && (cholesky.matrixLLT().diagonal().array() > 0).all();
}

}  // namespace

std::vector<double> multiply_vector(std::span<const double> matrix, std::size_t row_count,
                                    std::span<const double> vector) {
  if (row_count == 0) return {};
  return copy_elements(DenseVector(copy_matrix(matrix, row_count) * copy_vector(vector)));
}

std::vector<double> compute_gram_matrix(std::span<const double> matrix, std::size_t row_count) {
  const DenseMatrix rows = copy_matrix(matrix, row_count);
  return copy_elements(DenseMatrix(rows * rows.transpose()));
}

std::vector<double> compute_sandwich(std::span<const double> outer, std::size_t row_count,
                                     std::span<const double> inner) {
  if (row_count == 0) return {};
  const DenseMatrix outer_matrix = copy_matrix(outer, row_count);
  const DenseMatrix product = outer_matrix * copy_matrix(inner, outer.size() / row_count);
  return copy_elements(DenseMatrix(product * outer_matrix.transpose()));
}

std::optional<std::vector<double>> compute_cholesky_factor(std::span<const double> matrix,
                                                           std::size_t n) {
  const Eigen::LLT<DenseMatrix> cholesky(copy_matrix(matrix, n));
  if (!is_positive_definite(cholesky)) return {};
  return copy_elements(DenseMatrix(cholesky.matrixL()));
}

std::optional<std::vector<double>> solve_positive_definite(std::span<const double> matrix,
                                                           std::span<const double> right_side) {
  const Eigen::LLT<DenseMatrix> cholesky(copy_matrix(matrix, right_side.size()));
  if (!is_positive_definite(cholesky)) return {};
  return copy_elements(DenseVector(cholesky.solve(copy_vector(right_side))));
}

// Eigen's LLT does not tell which pivot has failed, so the factor is extended row by row.
std::vector<int> invert_positive_block(std::span<double> matrix, const std::vector<bool>& active,
                                       double min_relative_pivot) {
  const auto n = static_cast<int>(active.size());
  Eigen::Map<DenseMatrix> elements(matrix.data(), n, n);
  DenseMatrix factor = DenseMatrix::Zero(n, n);
  std::vector<int> included;
  std::vector<int> excluded;
  for (int i = 0; i < n; ++i) {
    if (!active[i]) continue;
    if (i >= 32) InterruptScope::poll();
    const Eigen::Index size = std::ssize(included);
    DenseVector row(size);
    for (Eigen::Index k = 0; k < size; ++k) row[k] = elements(i, included[k]);
    factor.topLeftCorner(size, size).triangularView<Eigen::Lower>().solveInPlace(row);
    const double pivot = elements(i, i) - row.squaredNorm();
    if (!(pivot > 0 && pivot > min_relative_pivot * elements(i, i))) {
      excluded.push_back(i);
      continue;
    }
    factor.row(size).head(size) = row;
    factor(size, size) = std::sqrt(pivot);
    included.push_back(i);
  }

  elements.setZero();
  const Eigen::Index size = std::ssize(included);
  const auto lower = factor.topLeftCorner(size, size);
  for (Eigen::Index a = 0; a < size; ++a) {
    DenseVector column = DenseVector::Unit(size, a);
    lower.triangularView<Eigen::Lower>().solveInPlace(column);
    lower.transpose().triangularView<Eigen::Upper>().solveInPlace(column);
    for (Eigen::Index b = 0; b <= a; ++b)
      elements(included[a], included[b]) = elements(included[b], included[a]) = column[b];
  }
  return excluded;
}

OrthogonalRemainder project_out(std::span<const double> vector, std::span<const double> directions,
                                double min_norm) {
  DenseVector remainder = copy_vector(vector);
  DenseVector leverages = DenseVector::Zero(remainder.size());
  std::vector<DenseVector> basis;
  for (std::size_t first = 0; first < directions.size(); first += vector.size()) {
    InterruptScope::poll();
    DenseVector direction = copy_vector(directions.subspan(first, vector.size()));
    for (const DenseVector& unit : basis) direction -= direction.dot(unit) * unit;
    const double norm = direction.norm();
    if (!(norm > min_norm)) continue;
    const DenseVector& unit = basis.emplace_back(direction / norm);
    remainder -= remainder.dot(unit) * unit;
    leverages += unit.cwiseAbs2();
  }
  return {remainder.squaredNorm(), static_cast<int>(basis.size()), copy_elements(leverages)};
}

}  // namespace femtobarn
