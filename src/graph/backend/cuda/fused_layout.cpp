#include "graph/backend/cuda/fused_layout.hpp"

#include <algorithm>

#include "core/threads.hpp"

namespace femtobarn::graph::cuda {
namespace {

constexpr int sums_per_group = 32;  // one for each lane of a warp

}  // namespace

FusedLayout::FusedLayout(const Program& program, const ArrayReductions& reductions)
    : factor_positions(reductions.factors.size() + 1, no_index) {
  // Neighbours in a product get neighbouring positions, which lie in different memory banks.
  const auto assign_position = [&](int factor) {
    if (get_position(factor) == no_index) factor_positions[factor + 1] = factor_count++;
  };
  for (int index = 0; const MatrixProduct& product : reductions.products) {
    std::ranges::for_each(product.left, assign_position);
    std::ranges::for_each(product.right, assign_position);
    assign_position(product.weight);
    for (int left = 0; left < std::ssize(product.left); left += product_tile_size) {
      const auto end = product.is_symmetric ? left + 1 : std::ssize(product.right);
      for (int right = 0; right < end; right += product_tile_size)
        tiles.push_back({index, left, right});
    }
    ++index;
  }
  for (const Instruction& instruction : program.instructions)
    sum_order.insert(sum_order.end(), instruction.sums.begin(), instruction.sums.end());
}

std::size_t FusedLayout::count_sum_groups() const {
  return count_chunks(sum_order.size(), sums_per_group);
}

std::size_t FusedLayout::get_result_size(const FusedGeometry& geometry) const {
  return tiles.size() * product_tile_elements + count_sum_groups() * geometry.batch_rows;
}

void FusedLayout::unpack_sums(const double* totals, const FusedGeometry& geometry,
                              double* sums) const {
  totals += tiles.size() * product_tile_elements;
  for (std::size_t k = 0; k < sum_order.size(); ++k) {
    const double* const group = totals + k / sums_per_group * geometry.batch_rows;
    double total = 0;
    for (auto thread = static_cast<int>(k % sums_per_group); thread < geometry.batch_rows;
         thread += sums_per_group)
      total += group[thread];
    sums[sum_order[k]] = total;
  }
}

void FusedLayout::unpack_products(const double* totals, const ArrayReductions& reductions,
                                  ReductionResults& results) const {
  constexpr std::size_t size = product_tile_size;
  for (const auto& [index, first_left, first_right] : tiles) {
    const MatrixProduct& product = reductions.products[index];
    const std::size_t width = product.right.size();
    for (std::size_t i = 0; i < std::min(size, product.left.size() - first_left); ++i) {
      std::copy_n(totals + i * size, std::min(size, width - first_right),
                  &results.products[index][(first_left + i) * width + first_right]);
    }
    totals += product_tile_elements;
  }
}

}  // namespace femtobarn::graph::cuda
