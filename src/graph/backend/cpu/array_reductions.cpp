// Matrix products and scatters over rows, on the CPU. The program stores the factors of a batch of
// segments, which the reductions then read. Each result is added up in an order that depends only
// on the plan and the number of rows.

#include <algorithm>

#include "core/dispatch.hpp"
#include "core/threads.hpp"
#include "graph/backend/cpu/executor.hpp"

namespace femtobarn::graph {
namespace {

/// Returns the number of chunks of rows that get their own results. If it is 1, the threads divide
/// each batch among themselves instead.
std::size_t count_reduction_chunks(const SamplePlan& sample_plan, std::size_t row_count) {
  constexpr std::size_t max_total_size = 1 << 23;  // in doubles
  constexpr std::size_t min_chunk_rows = 2048;
  constexpr std::size_t typical_thread_count = 16;
  constexpr std::size_t max_chunk_count = 64;
  std::size_t size = sample_plan.program.sum_count + 1;
  std::size_t row_cost = sample_plan.program.instructions.size();
  for (const MatrixProduct& product : sample_plan.reductions.products) {
    size += product.left.size() * product.right.size();
    row_cost += product.left.size() * product.right.size() / 8;
  }
  for (const Scatter& scatter : sample_plan.reductions.scatters)
    size += std::min<std::size_t>(scatter.key_count, row_count) * (scatter.values.size() + 2);
  if (size * typical_thread_count > max_total_size) return 1;
  // The last bound keeps the merging of the chunks' results to a fraction of the work.
  return std::clamp<std::size_t>(std::min({row_count / min_chunk_rows, max_total_size / size,
                                           row_count * row_cost / (64 * size)}),
                                 1, max_chunk_count);
}

struct ProductBlock {
  std::size_t product;
  std::size_t first_left;
  std::size_t first_right;
};

std::vector<ProductBlock> list_product_blocks(const std::vector<MatrixProduct>& products) {
  std::vector<ProductBlock> blocks;
  for (std::size_t k = 0; k < products.size(); ++k) {
    for (std::size_t i = 0; i < products[k].left.size(); i += cpu::product_block_size) {
      const std::size_t end = products[k].is_symmetric ? i + 1 : products[k].right.size();
      for (std::size_t j = 0; j < end; j += cpu::product_block_size) blocks.push_back({k, i, j});
    }
  }
  return blocks;
}

void scatter_segment(const Scatter& scatter, const double* factors, std::size_t row_count,
                     KeyedSums& results) {
  const double* const keys = factors + scatter.key * cpu::factor_pitch;
  const auto last_key = static_cast<double>(scatter.key_count - 1);
  for (std::size_t row = 0; row < row_count; ++row) {
    const auto get_value = [&](int factor) { return factors[factor * cpu::factor_pitch + row]; };
    if (std::ranges::all_of(scatter.values, [&](int factor) { return get_value(factor) == 0; }))
      continue;
    const auto key = static_cast<std::int64_t>(keys[row] > 0 ? std::min(keys[row], last_key) : 0);
    for (double* sum = results.get_sums(key); const int factor : scatter.values)
      *sum++ += get_value(factor);
  }
}

}  // namespace

void CpuExecutor::reduce_rows(const ExecutionContext& context, const SamplePlan& sample_plan,
                              const Sample& sample, std::size_t stride, ReductionResults& results) {
  constexpr std::size_t max_batch_doubles = 1 << 22;
  const std::size_t row_count = sample.count_subsample_rows(stride);
  const std::size_t segment_count = count_chunks(row_count, segment_rows);
  const std::size_t chunk_count = count_reduction_chunks(sample_plan, row_count);
  const std::size_t segment_size = sample_plan.reductions.factors.size() * cpu::factor_pitch;
  const std::size_t batch_size =
      chunk_count > 1 || thread_count() == 1
          ? 1
          : std::clamp<std::size_t>(max_batch_doubles / segment_size, 1, 32);
  partial_results_.resize(chunk_count - 1);
  reserve_scratch();
  parallel_for(chunk_count, [&](std::size_t chunk, int worker) {
    ReductionResults& chunk_results = chunk == 0 ? results : partial_results_[chunk - 1];
    chunk_results.reset(sample_plan);
    reduce_segments(context, sample_plan, sample, stride, segment_count * chunk / chunk_count,
                    segment_count * (chunk + 1) / chunk_count, batch_size, worker, chunk_results);
  });
  for (const ReductionResults& chunk_results : partial_results_) results.add_results(chunk_results);
}

// A nested parallel_for is serial, so either `worker` or each `inner_worker` is 0.
void CpuExecutor::reduce_segments(const ExecutionContext& context, const SamplePlan& sample_plan,
                                  const Sample& sample, std::size_t stride,
                                  std::size_t first_segment, std::size_t end_segment,
                                  std::size_t batch_size, int worker, ReductionResults& results) {
  const Program& program = sample_plan.program;
  const ArrayReductions& reductions = sample_plan.reductions;
  const std::vector<ProductBlock> blocks = list_product_blocks(reductions.products);
  const std::size_t segment_size = reductions.factors.size() * cpu::factor_pitch;
  const std::size_t sum_count = results.sums.size();
  batch_size = std::min(batch_size, end_segment - first_segment);
  scratch_[worker].factors.reset(batch_size * segment_size);
  double* const factors = scratch_[worker].factors.data();
  std::vector<double> sums(batch_size * sum_count);
  std::vector<std::size_t> row_counts(batch_size);
  std::vector<double*> outputs;
  for (std::size_t offset = 0; offset < batch_size * segment_size; offset += cpu::factor_pitch)
    outputs.push_back(factors + offset);

  for (std::size_t first = first_segment; first < end_segment; first += batch_size) {
    const std::size_t count = std::min(batch_size, end_segment - first);
    const auto store_factors = [&](std::size_t k, int inner_worker) {
      const std::size_t first_row = (first + k) * stride * segment_rows;
      const std::size_t row_count = row_counts[k] =
          std::min(segment_rows, sample.count - first_row);
      ColumnPointers columns;
      for (const int column : program.columns) columns[column] = sample.columns[column] + first_row;
      const auto targets =
          std::span(outputs).subspan(k * reductions.factors.size(), reductions.factors.size());
      run_row_range(context, program, {columns, 0, row_count}, sums.data() + k * sum_count,
                    targets.data(), worker + inner_worker);
      if (row_count == segment_rows) return;
      for (double* const target : targets) std::fill_n(target + row_count, 8, 0.0);
    };
    const auto run_reduction = [&](std::size_t task, int inner_worker) {
      for (std::size_t k = 0; k < count; ++k) {
        const double* const segment = factors + k * segment_size;
        if (task < reductions.scatters.size()) {
          scatter_segment(reductions.scatters[task], segment, row_counts[k],
                          results.scatters[task]);
          continue;
        }
        const ProductBlock& block = blocks[task - reductions.scatters.size()];
        dispatch_instruction_set(instruction_set_, [&]<InstructionSet I>() {
          cpu::add_product_block<I>(reductions.products[block.product], block.first_left,
                                    block.first_right, segment, row_counts[k],
                                    results.products[block.product].data(),
                                    scratch_[worker + inner_worker]);
        });
      }
    };
    parallel_for(count, std::cref(store_factors));
    for (std::size_t k = 0; k < count; ++k) {
      for (std::size_t i = 0; i < sum_count; ++i) results.sums[i] += sums[k * sum_count + i];
    }
    parallel_for(reductions.scatters.size() + blocks.size(), std::cref(run_reduction));
  }
}

}  // namespace femtobarn::graph
