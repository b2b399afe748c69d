// The panel operations of BlockCholesky, on Eigen's matrix products.

// Eigen's own threads would ignore the library's thread count, and could change the result's bits.
#define EIGEN_DONT_PARALLELIZE
// GCC 12 reports the undefined vectors in its own AVX-512 intrinsics.
#if defined(__AVX512F__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "core/number.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "minimize/block_cholesky.hpp"
#include "minimize/newton_types.hpp"

namespace femtobarn::minimize {
namespace {

using Range = BlockFactor::Range;
using Block = Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                         Eigen::Unaligned, Eigen::OuterStride<>>;

Block map_block(double* first, int row_count, int column_count, int stride) {
  return {first, row_count, column_count, Eigen::OuterStride<>(stride)};
}

double* get_row(const BlockFactor& factor, int row) {
  return factor.elements + static_cast<std::ptrdiff_t>(row) * factor.size;
}

Block get_block(const BlockFactor& factor, Range rows, Range columns) {
  return map_block(get_row(factor, rows.begin) + columns.begin, rows.size, columns.size,
                   factor.size);
}

/// destination += scale * a * b'. It is not inlined, because the product is slow to compile.
[[gnu::noinline]] void add_product_transposed(Block destination, double scale, const Block& a,
                                              const Block& b) {
  destination.noalias() += scale * a * b.transpose();
}

double compute_dot_product(const double* a, const double* b, int size) {
  constexpr int lane_count = 16;  // independent sums, which the compiler vectorises
  double sums[lane_count] = {};
  int i = 0;
  for (; i + lane_count <= size; i += lane_count) {
    for (int lane = 0; lane < lane_count; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  double total = 0;
  for (; i < size; ++i) total += a[i] * b[i];
  for (int lane = 0; lane < 8; ++lane) sums[lane] += sums[lane + 8];
  for (int lane = 0; lane < 4; ++lane) sums[lane] += sums[lane + 4];
  return total + ((sums[0] + sums[2]) + (sums[1] + sums[3]));
}

void add_scaled(double* __restrict destination, double scale, const double* __restrict source,
                int size) {
  for (int i = 0; i < size; ++i) destination[i] += scale * source[i];
}

/// Replaces row and column `row` of the partly factorised matrix by those of the unit matrix.
void exclude_row(BlockFactor& factor, int row) {
  std::fill_n(get_row(factor, row), row, 0.0);
  get_row(factor, row)[row] = factor.diagonal[row] = 1;
  for (int i = row + 1; i < factor.size; ++i) get_row(factor, i)[row] = 0;
  factor.singular_rows.push_back(row);
}

/// Replaces the diagonal block of `columns` by the inverse of its Cholesky factor, and returns its
/// size. If a row is singular, returns its index within the block, and leaves the block unchanged.
///
/// Gaussian elimination on whole rows of a constant `width` vectorises. The columns that it has
/// eliminated accumulate the inverse of the unit triangular factor.
template <int width>
int invert_diagonal_block(BlockFactor& factor, Range columns) {
  const int size = columns.size;
  const auto get_block_row = [&](int i) {
    return get_row(factor, columns.begin + i) + columns.begin;
  };
  alignas(64) double rows[width][width] = {};
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j <= i; ++j) rows[j][i] = get_block_row(i)[j];
  }
  for (int k = 0; k < size; ++k) {
    const double pivot = rows[k][k];
    const double relative_pivot = pivot / factor.diagonal[columns.begin + k];
    if (!(pivot > 0 && relative_pivot > min_pivot)) return k;
    factor.min_relative_pivot = std::min(factor.min_relative_pivot, relative_pivot);
    const double reciprocal = 1 / pivot;
    for (int i = k + 1; i < size; ++i) {
      const double multiplier = -rows[k][i] * reciprocal;
      if (multiplier != 0) add_scaled(rows[i], multiplier, rows[k], width);
      rows[i][k] = multiplier;
    }
  }
  for (int i = 0; i < size; ++i) {
    const double scale = 1 / std::sqrt(rows[i][i]);
    double* const row = get_block_row(i);
    for (int j = 0; j < size; ++j) row[j] = j < i ? scale * rows[i][j] : 0;
    row[i] = scale;
  }
  return size;
}

/// The ranges of rows below `columns` that have a non-zero element there.
std::vector<Range> find_nonzero_rows(const BlockFactor& factor, Range columns) {
  constexpr int min_gap = 16;  // a shorter run of zero rows costs less than another product
  std::vector<Range> ranges;
  for (int i = columns.begin + columns.size; i < factor.size; ++i) {
    const double* const row = get_row(factor, i) + columns.begin;
    if (std::all_of(row, row + columns.size, [](double element) { return element == 0; })) continue;
    if (ranges.empty() || i - ranges.back().begin - ranges.back().size >= min_gap)
      ranges.push_back({i, 0});
    ranges.back().size = i + 1 - ranges.back().begin;
  }
  return ranges;
}

/// Multiplies the rows of `panel` below its diagonal block by the transpose of `multiplier`.
void multiply_rows(BlockFactor& factor, const BlockFactor::Panel& panel, const Block& multiplier) {
  const int width = panel.columns.size;
  for (const Range rows : panel.rows) {
    Block source = map_block(&factor.scratch[width * width], rows.size, width, width);
    Block destination = get_block(factor, rows, panel.columns);
    source = destination;
    destination.setZero();
    add_product_transposed(destination, 1, source, multiplier);
  }
}

/// Subtracts the outer product of `panel` from the lower triangle of the remaining matrix. Strips
/// along the diagonal also change some elements of the upper triangle, which is unused.
void update_remainder(const BlockFactor& factor, const BlockFactor::Panel& panel) {
  const int strip_height = 3 * panel.columns.size;
  for (const Range rows : panel.rows) {
    for (int first = rows.begin; first < rows.begin + rows.size; first += strip_height) {
      const Range strip{first, std::min(strip_height, rows.begin + rows.size - first)};
      for (Range columns : panel.rows) {
        columns.size = std::min(columns.size, strip.begin + strip.size - columns.begin);
        if (columns.size <= 0) break;
        add_product_transposed(get_block(factor, strip, columns), -1,
                               get_block(factor, strip, panel.columns),
                               get_block(factor, columns, panel.columns));
      }
    }
  }
}

bool factorise(BlockFactor& factor, bool skips_singular_rows) {
  const int width = factor.size < 160 ? 16 : factor.size < 1000 ? 32 : 64;
  const auto invert_block = width == 16   ? invert_diagonal_block<16>
                            : width == 32 ? invert_diagonal_block<32>
                                          : invert_diagonal_block<64>;
  factor.scratch.resize(static_cast<std::size_t>(width) * (2 * factor.size + 3 * width));
  factor.panels.clear();
  factor.singular_rows.clear();
  factor.min_relative_pivot = 1;
  for (int begin = 0; begin < factor.size; begin += width) {
    InterruptScope::poll();
    const Range columns{begin, std::min(width, factor.size - begin)};
    for (int row = 0; (row = invert_block(factor, columns)) < columns.size;) {
      if (!skips_singular_rows) return false;
      exclude_row(factor, begin + row);
    }
    factor.panels.push_back({columns, find_nonzero_rows(factor, columns)});
    multiply_rows(factor, factor.panels.back(), get_block(factor, columns, columns));
    update_remainder(factor, factor.panels.back());
  }
  return true;
}

void solve_lower_blocks(BlockFactor& factor, double* vector) {
  for (const auto& [columns, row_ranges] : factor.panels) {
    double* const segment = vector + columns.begin;
    const auto multiply_row = [&, columns = columns](int row) {
      return compute_dot_product(get_row(factor, row) + columns.begin, segment, columns.size);
    };
    for (int i = columns.size - 1; i >= 0; --i) factor.scratch[i] = multiply_row(columns.begin + i);
    std::copy_n(factor.scratch.data(), columns.size, segment);
    for (const Range rows : row_ranges) {
      for (int i = rows.begin; i < rows.begin + rows.size; ++i) vector[i] -= multiply_row(i);
    }
  }
}

void solve_upper_blocks(BlockFactor& factor, double* vector) {
  for (auto panel = factor.panels.rbegin(); panel != factor.panels.rend(); ++panel) {
    const auto [begin, size] = panel->columns;
    double* const remainder = factor.scratch.data();
    std::copy_n(vector + begin, size, remainder);
    for (const Range rows : panel->rows) {
      for (int i = rows.begin; i < rows.begin + rows.size; ++i)
        add_scaled(remainder, -vector[i], get_row(factor, i) + begin, size);
    }
    std::fill_n(vector + begin, size, 0.0);
    for (int i = 0; i < size; ++i)
      add_scaled(vector + begin, remainder[i], get_row(factor, begin + i) + begin, size);
  }
}

// Takahashi's recurrence, from the last panel to the first. For the columns J of a panel, its
// non-zero rows R and all later rows T, let W = L[R, J] inverse(L[J, J]). The inverse Z then has
// Z[T, J] = -Z[T, R] W and Z[J, J] = inverse(L[J, J] L[J, J]') - W' Z[R, J].
void invert(BlockFactor& factor) {
  for (auto panel = factor.panels.rbegin(); panel != factor.panels.rend(); ++panel) {
    InterruptScope::poll();
    const Range columns = panel->columns;
    const int width = columns.size;
    const Range later{columns.begin + width, factor.size - columns.begin - width};
    Block diagonal = get_block(factor, columns, columns);
    Block transposed_inverse = map_block(factor.scratch.data(), width, width, width);
    transposed_inverse = diagonal.transpose();
    multiply_rows(factor, *panel, transposed_inverse);
    diagonal.setZero();
    add_product_transposed(diagonal, 1, transposed_inverse, transposed_inverse);
    if (later.size > 0) {
      Block transposed_weights =
          map_block(&factor.scratch[width * width], width, later.size, later.size);
      transposed_weights = get_block(factor, later, columns).transpose();
      const auto get_weights = [&](Range rows) {
        return map_block(transposed_weights.data() + rows.begin - later.begin, width, rows.size,
                         later.size);
      };
      Block upper = get_block(factor, columns, later);
      upper.setZero();
      for (const Range rows : panel->rows)
        add_product_transposed(upper, -1, get_weights(rows), get_block(factor, later, rows));
      for (const Range rows : panel->rows)
        add_product_transposed(diagonal, -1, get_weights(rows), get_block(factor, columns, rows));
      get_block(factor, later, columns) = upper.transpose();
    }
    for (int i = 0; i < width; ++i) {
      for (int j = 0; j < i; ++j) diagonal(j, i) = diagonal(i, j);
    }
  }
}

}  // namespace

template <InstructionSet>
BlockKernels get_block_kernels() {
  return {factorise, solve_lower_blocks, solve_upper_blocks, invert, compute_dot_product};
}

template BlockKernels get_block_kernels<simd::instruction_set>();

}  // namespace femtobarn::minimize
