#include <cub/block/block_scan.cuh>

#include "core/cuda/runtime.hpp"
#include "stats/likelihood/batch_cuts.hpp"

namespace femtobarn::stats::cuda {
namespace {

constexpr int batch_cuts_block_size = 128;

/// One block processes one data set.
__global__ void __launch_bounds__(batch_cuts_block_size)
    apply_batch_cuts_kernel(const __grid_constant__ BatchCuts batch) {
  using BlockScan = cub::BlockScan<int, batch_cuts_block_size, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ BlockScan::TempStorage storage;
  const std::int64_t begin = batch.offsets[blockIdx.x];
  const std::int64_t end = batch.offsets[blockIdx.x + 1];
  graph::cuda::RowRange* const rows = batch.rows + std::size_t{blockIdx.x} * batch.sample_count;
  bool is_skipped = end - begin > batch.max_rows;
  std::int64_t next_row = begin;
  for (int sample = 0; sample < batch.sample_count && !is_skipped; ++sample) {
    const Cuts cuts = batch.cuts[sample];
    const std::int64_t first_row = next_row;
    for (std::int64_t tile = begin; tile < end; tile += batch_cuts_block_size) {
      const std::int64_t row = tile + threadIdx.x;
      const int status = row < end ? cuts.classify_row(row) : Cuts::outside;
      int position = 0;
      int count = 0;
      BlockScan(storage).ExclusiveSum(status == Cuts::inside ? 1 : 0, position, count);
      // The rows would not fit only if several samples selected the same one.
      is_skipped = __syncthreads_or(status >= 0) != 0 || next_row + count > end;
      if (is_skipped) break;
      for (int c = 0; c < batch.column_count && status == Cuts::inside; ++c) {
        const ColumnCopy& column = batch.columns[c];
        column.target[next_row + position] = read_element(column.source, column.is_float, row);
      }
      next_row += count;
    }
    if (threadIdx.x == 0) rows[sample] = {first_row, next_row};
  }
  for (int sample = 0; sample < batch.sample_count && is_skipped && threadIdx.x == 0; ++sample)
    rows[sample] = {};
}

}  // namespace

void apply_batch_cuts(const BatchCuts& batch, std::size_t set_count) {
  apply_batch_cuts_kernel<<<static_cast<unsigned>(set_count), batch_cuts_block_size>>>(batch);
  femtobarn::cuda::check_launch("selecting the events of each data set");
}

}  // namespace femtobarn::stats::cuda
