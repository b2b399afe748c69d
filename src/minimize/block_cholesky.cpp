#include "minimize/block_cholesky.hpp"

#include <algorithm>
#include <numeric>

#include "core/dispatch.hpp"

namespace femtobarn::minimize {

BlockKernels select_block_kernels(InstructionSet instruction_set) {
  return dispatch_instruction_set(instruction_set,
                                  []<InstructionSet set>() { return get_block_kernels<set>(); });
}

BlockCholesky::BlockCholesky(int n, double* storage, InstructionSet instruction_set)
    : n_(n), kernels_(select_block_kernels(instruction_set)), factor_{.elements = storage} {}

void BlockCholesky::load_matrix(const double* matrix, std::span<const double> diagonal,
                                const std::vector<bool>& is_included) {
  const auto get_row = [&](int i) { return matrix + static_cast<std::ptrdiff_t>(i) * n_; };
  if (elimination_order_.empty()) {
    std::vector<std::ptrdiff_t> zero_counts(n_);
    for (int i = 0; i < n_; ++i) zero_counts[i] = std::count(get_row(i), get_row(i + 1), 0.0);
    elimination_order_.resize(n_);
    std::iota(elimination_order_.begin(), elimination_order_.end(), 0);
    std::ranges::stable_sort(elimination_order_, std::greater(),
                             [&](int i) { return zero_counts[i]; });
  }
  rows_.clear();
  std::ranges::copy_if(elimination_order_, std::back_inserter(rows_),
                       [&](int i) { return is_included[i]; });
  const std::size_t size = rows_.size();
  factor_.size = static_cast<int>(size);
  factor_.diagonal.resize(size);
  solution_.resize(size);
  for (std::size_t a = 0; a < size; ++a) {
    const double* const source = get_row(rows_[a]);
    double* const destination = factor_.elements + a * size;
    for (std::size_t b = 0; b < a; ++b) destination[b] = source[rows_[b]];
    destination[a] = factor_.diagonal[a] = diagonal[rows_[a]];
  }
}

bool BlockCholesky::factorise(const double* matrix, std::span<const double> diagonal,
                              const std::vector<bool>& is_included) {
  load_matrix(matrix, diagonal, is_included);
  return kernels_.factorise(factor_, false);
}

double BlockCholesky::compute_inverse_form(const double* b) {
  for (std::size_t a = 0; a < rows_.size(); ++a) solution_[a] = b[rows_[a]];
  kernels_.solve_lower(factor_, solution_.data());
  return kernels_.compute_dot_product(solution_.data(), solution_.data(), factor_.size);
}

double BlockCholesky::solve(double* b) {
  const double quadratic_form = compute_inverse_form(b);
  kernels_.solve_upper(factor_, solution_.data());
  for (std::size_t a = 0; a < rows_.size(); ++a) b[rows_[a]] = solution_[a];
  return quadratic_form;
}

std::vector<int> BlockCholesky::invert(double* matrix, const std::vector<bool>& is_included) {
  const std::size_t n = n_;
  std::vector<double> diagonal(n);
  for (std::size_t i = 0; i < n; ++i) diagonal[i] = matrix[i * n + i];
  load_matrix(matrix, diagonal, is_included);
  kernels_.factorise(factor_, true);
  kernels_.invert(factor_);
  const std::size_t size = rows_.size();
  if (size < n) std::fill_n(matrix, n * n, 0.0);
  for (std::size_t a = 0; a < size; ++a) {
    double* const destination = matrix + rows_[a] * n;
    for (std::size_t b = 0; b < size; ++b) destination[rows_[b]] = factor_.elements[a * size + b];
  }
  std::vector<int> singular_rows;
  for (const int a : factor_.singular_rows) {
    matrix[rows_[a] * (n + 1)] = 0;
    singular_rows.push_back(rows_[a]);
  }
  std::ranges::sort(singular_rows);
  return singular_rows;
}

}  // namespace femtobarn::minimize
