#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <algorithm>
#include <cub/device/device_select.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "core/cuda/runtime.hpp"
#include "core/cuda/warp.cuh"
#include "core/threads.hpp"
#include "femtobarn/core/array.hpp"
#include "graph/backend/input_columns.hpp"
#include "stats/likelihood/cuts.hpp"

namespace femtobarn::stats::cuda {
namespace {

using namespace femtobarn::cuda;

constexpr unsigned threads_per_block = 256;

unsigned count_blocks(std::size_t row_count) {
  return static_cast<unsigned>(
      std::clamp<std::size_t>(count_chunks(row_count, threads_per_block), 1, 2048));
}

struct ColumnReader {
  const void* column;
  bool is_float;
  __host__ __device__ double operator()(int row) const {
    return read_element(column, is_float, row);
  }
};

__global__ void classify_rows(const __grid_constant__ Cuts cuts, std::size_t row_count,
                              unsigned char* flags, CutSummary* summary) {
  unsigned long long selected_count = 0;
  for (std::size_t row = blockIdx.x * threads_per_block + threadIdx.x; row < row_count;
       row += gridDim.x * threads_per_block) {
    const int status = cuts.classify_row(row);
    if (status >= 0) atomicMin(&summary->first_invalid, row * cuts.count + status);
    flags[row] = status == Cuts::inside;
    selected_count += status == Cuts::inside;
  }
  using WarpReduce = cub::WarpReduce<unsigned long long>;
  __shared__ WarpReduce::TempStorage storage[threads_per_block / warp_size];
  selected_count = WarpReduce(storage[threadIdx.x / warp_size]).Sum(selected_count);
  if (threadIdx.x % warp_size == 0) atomicAdd(&summary->selected_count, selected_count);
}

}  // namespace

CutSummary apply_cuts(const Cuts& cuts, std::size_t row_count, int gpu, unsigned char* flags) {
  const DeviceScope scope(gpu);
  const CutSummary initial_summary;
  Array<CutSummary> summary({&initial_summary, 1}, gpu);
  const Array<Cut> list(View(cuts.list, cuts.count), gpu);
  const Array<Interval> intervals(View(cuts.intervals, cuts.list[cuts.count - 1].interval_end),
                                  gpu);
  const Cuts gpu_cuts{list.data(), intervals.data(), cuts.count, cuts.selector_count,
                      cuts.weight_cut};
  classify_rows<<<count_blocks(row_count), threads_per_block>>>(gpu_cuts, row_count, flags,
                                                                summary.data());
  check_launch("applying the ranges");
  return to_vector(summary)[0];
}

void compact_column(const Column& source, const unsigned char* flags, double* destination) {
  const DeviceScope scope(source.gpu);
  constexpr std::size_t chunk_size = std::size_t{1} << 30;  // older CUB counts in 32 bits
  Array<int> selected_count(1, source.gpu);
  Array<char> workspace;
  for (std::size_t first = 0; first < source.size; first += chunk_size) {
    const Column chunk = source.slice_rows(first, std::min(chunk_size, source.size - first));
    const auto values = thrust::make_transform_iterator(thrust::counting_iterator<int>(0),
                                                        ColumnReader{chunk.data, chunk.is_float});
    std::size_t workspace_bytes = 0;
    const auto run_selection = [&](void* memory) {
      check_status(
          cub::DeviceSelect::Flagged(memory, workspace_bytes, values, flags + first, destination,
                                     selected_count.data(), static_cast<int>(chunk.size)),
          "selecting the events in range");
    };
    run_selection(nullptr);
    workspace.reset(workspace_bytes, source.gpu);
    run_selection(workspace.data());
    destination += to_vector(selected_count)[0];
  }
}

}  // namespace femtobarn::stats::cuda
