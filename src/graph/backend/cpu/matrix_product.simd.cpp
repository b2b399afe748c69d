// The blocked product of two matrices of per-row factors. Each factor is contiguous along the rows,
// so a tile of the result is a set of dot products, whose accumulators fill the SIMD registers.

#include <algorithm>
#include <array>
#include <utility>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include "core/simd.hpp"
#include "graph/backend/cpu/kernels.hpp"

namespace femtobarn::graph::cpu {
namespace {

constexpr bool has_32_registers = simd::instruction_set == InstructionSet::avx512;
constexpr std::size_t tile_height = has_32_registers ? 6 : 4;
constexpr std::size_t tile_width = has_32_registers ? 4 : 3;
static_assert(product_block_size % tile_height == 0 && product_block_size % tile_width == 0);

/// Flushes subnormal results to 0 during its lifetime. The product of two far tails is often
/// subnormal, and then takes a hundred times as long on some CPUs.
class FlushToZeroScope {
 public:
#ifdef __SSE2__
  FlushToZeroScope() { _mm_setcsr(previous_state_ | _MM_FLUSH_ZERO_ON); }
  FlushToZeroScope(const FlushToZeroScope&) = delete;
  FlushToZeroScope& operator=(const FlushToZeroScope&) = delete;
  ~FlushToZeroScope() { _mm_setcsr(previous_state_); }

 private:
  unsigned previous_state_ = _mm_getcsr();
#endif
};

using Tile = std::array<std::array<double, tile_width>, tile_height>;

[[gnu::noinline]] void multiply_tile(const double* const* left, const double* const* right,
                                     std::size_t row_count, Tile& tile) {
  simd::Pack sums[tile_height][tile_width] = {};
  for (std::size_t row = 0; row < row_count; row += simd::lanes) {
    simd::Pack right_values[tile_width];
#pragma GCC unroll 8
    for (std::size_t j = 0; j < tile_width; ++j) right_values[j] = simd::load(right[j] + row);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < tile_height; ++i) {
      const simd::Pack left_value = simd::load(left[i] + row);
#pragma GCC unroll 8
      for (std::size_t j = 0; j < tile_width; ++j) sums[i][j] += left_value * right_values[j];
    }
  }
#pragma GCC unroll 8
  for (std::size_t i = 0; i < tile_height; ++i) {
#pragma GCC unroll 8
    for (std::size_t j = 0; j < tile_width; ++j) tile[i][j] = reduce(sums[i][j]);
  }
}

}  // namespace

template <InstructionSet>
void add_product_block(const MatrixProduct& product, std::size_t first_left,
                       std::size_t first_right, const double* factors, std::size_t row_count,
                       double* matrix, Scratch& scratch) {
  [[maybe_unused]] const FlushToZeroScope flush_to_zero;
  const std::size_t end_left = std::min(first_left + product_block_size, product.left.size());
  const std::size_t end_right = std::min(first_right + product_block_size, product.right.size());
  // A tile that extends beyond the matrix repeats its last factor.
  std::array<const double*, product_block_size> right{};
  for (std::size_t j = 0; j < right.size(); ++j)
    right[j] = factors + product.right[std::min(first_right + j, end_right - 1)] * factor_pitch;
  scratch.weighted_factors.reset(tile_height * factor_pitch);

  // In a triangle, the partial row of tiles is cheapest at the top.
  for (std::size_t top = first_left, height = (end_left - top - 1) % tile_height + 1;
       top < end_left; top += std::exchange(height, tile_height)) {
    std::array<const double*, tile_height> left{};
    for (std::size_t i = 0; i < tile_height; ++i) {
      const double* const source =
          factors + product.left[top + std::min(i, height - 1)] * factor_pitch;
      double* const target = scratch.weighted_factors.data() + i * factor_pitch;
      left[i] = product.weight == no_index ? source : target;
      if (product.weight == no_index) continue;
      const double* const weights = factors + product.weight * factor_pitch;
      for (std::size_t row = 0; row < row_count; row += simd::lanes)
        simd::store(target + row, simd::load(weights + row) * simd::load(source + row));
    }
    const std::size_t end = product.is_symmetric ? std::min(top + height, end_right) : end_right;
    for (std::size_t column = first_right; column < end; column += tile_width) {
      Tile tile;
      multiply_tile(left.data(), &right[column - first_right], row_count, tile);
      for (std::size_t i = 0; i < height; ++i) {
        double* const target = matrix + (top + i) * product.right.size() + column;
        for (std::size_t j = 0; j < std::min(tile_width, end_right - column); ++j)
          target[j] += tile[i][j];
      }
    }
  }
}

template void add_product_block<simd::instruction_set>(const MatrixProduct&, std::size_t,
                                                       std::size_t, const double*, std::size_t,
                                                       double*, Scratch&);

}  // namespace femtobarn::graph::cpu
