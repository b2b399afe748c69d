#include "graph/backend/reduction_results.hpp"

#include <algorithm>

namespace femtobarn::graph {

void KeyedSums::reset(const Scatter& scatter) {
  constexpr std::uint64_t max_direct_keys = 1 << 15;
  width_ = scatter.values.size();
  keys_.clear();
  sums_.clear();
  direct_records_.assign(scatter.key_count <= max_direct_keys ? scatter.key_count : 0, 0);
  hashed_records_.clear();
}

void KeyedSums::add_record(std::uint64_t key, std::span<const double> values) {
  double* const sums = get_sums(key);
  for (std::size_t k = 0; k < width_; ++k) sums[k] += values[k];
}

void ReductionResults::reset(const SamplePlan& sample_plan) {
  const ArrayReductions& reductions = sample_plan.reductions;
  sums.assign(sample_plan.program.sum_count, 0.0);
  products.resize(reductions.products.size());
  for (std::size_t k = 0; const MatrixProduct& product : reductions.products)
    products[k++].assign(product.left.size() * product.right.size(), 0.0);
  scatters.resize(reductions.scatters.size());
  for (std::size_t k = 0; const Scatter& scatter : reductions.scatters)
    scatters[k++].reset(scatter);
}

void ReductionResults::add_results(const ReductionResults& other) {
  std::ranges::transform(sums, other.sums, sums.begin(), std::plus());
  for (std::size_t k = 0; k < products.size(); ++k)
    std::ranges::transform(products[k], other.products[k], products[k].begin(), std::plus());
  for (std::size_t k = 0; k < scatters.size(); ++k) {
    for (std::size_t index = 0; const std::uint64_t key : other.scatters[k].get_keys())
      scatters[k].add_record(key, other.scatters[k].get_record(index++));
  }
}

}  // namespace femtobarn::graph
