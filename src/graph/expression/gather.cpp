// Arrays of scalars that rows read by index.

#include <bit>
#include <cmath>

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

Expr make_gather(const Expr& index, std::span<const Expr> elements) {
  std::vector<Expr> operands{index};
  operands.insert(operands.end(), elements.begin(), elements.end());
  return make_expr({.op = Op::gather, .operands = std::move(operands)});
}

// A disjoint sparse table. Level k divides the array into blocks of 2^k elements. For an index in
// an even block it holds the sum from there to the end of the block, and for one in an odd block
// the sum of the earlier elements of the block. At the highest bit in which two indices differ,
// their two entries add up to the sum between them.
Expr make_range_sum(const Expr& first, const Expr& end, std::span<const Expr> elements) {
  const std::size_t size = elements.size();
  const int level_count = std::max<int>(std::bit_width(size - 1), 1);
  const auto add_sums = [](const Expr& a, const Expr& b) {
    const auto is_empty = [](const Expr& sum) { return is_constant(sum) && sum.value() == 0; };
    return is_empty(a) ? b : is_empty(b) ? a : a + b;
  };
  std::vector<Expr> suffixes(elements.begin(), elements.end());
  std::vector<Expr> prefixes(size, Expr(0.0));
  std::vector<Expr> table;
  std::vector<Expr> level_terms;
  for (int level = 0; level < level_count; ++level) {
    const std::size_t block_size = std::size_t{1} << level;
    for (std::size_t k = 0; k < size; ++k)
      table.push_back((k & block_size) == 0 ? suffixes[k] : prefixes[k]);
    for (std::size_t middle = block_size; middle < size; middle += 2 * block_size) {
      const Expr even_total = suffixes[middle - block_size];
      for (std::size_t k = middle; k < std::min(middle + block_size, size); ++k)
        prefixes[k] = add_sums(even_total, prefixes[k]);
      for (std::size_t k = middle - block_size; k < middle; ++k)
        suffixes[k] = add_sums(suffixes[k], suffixes[middle]);
    }
    if (level == 0) continue;
    const auto get_block = [&](const Expr& index) {
      return floor(stop_gradient(index) * std::ldexp(1.0, -level));
    };
    level_terms.push_back(square(get_block(first) - get_block(end)) > 0.5);
  }
  const Expr offset = static_cast<double>(size) * sum_expressions(level_terms);
  const Expr sum = make_gather(offset + first, table) + make_gather(offset + end, table);
  const Expr length = stop_gradient(end - first);
  return where(length > 0.5, sum, where(length < -0.5, -sum, 0.0));
}

}  // namespace femtobarn::graph
