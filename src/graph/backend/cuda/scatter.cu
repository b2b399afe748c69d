#include <algorithm>
#include <bit>
#include <cub/device/device_radix_sort.cuh>
#include <numeric>

#include "core/cuda/runtime.hpp"
#include "core/threads.hpp"
#include "graph/backend/cuda/scatter.hpp"
#include "graph/backend/cuda/warp_sum.cuh"

namespace femtobarn::graph::cuda {
namespace {

using namespace femtobarn::cuda;

constexpr unsigned scatter_block_size = 256;

struct ScatterArguments {
  FactorBatch factors;
  const int* values;
  int value_count;
  int key;
  std::uint64_t key_count;  ///< also the key of the rows that add nothing
};

__global__ void compute_keys(const ScatterArguments scatter, std::uint64_t* keys, unsigned* rows) {
  const unsigned row = blockIdx.x * scatter_block_size + threadIdx.x;
  if (row >= scatter.factors.row_count) return;
  const double* const factors = scatter.factors.data + row;
  bool is_zero = true;
  for (int k = 0; k < scatter.value_count && is_zero; ++k)
    is_zero = factors[scatter.values[k] * scatter.factors.pitch] == 0;
  const double key = fmin(fmax(factors[scatter.key * scatter.factors.pitch], 0.0),
                          static_cast<double>(scatter.key_count - 1));
  keys[row] = is_zero ? scatter.key_count : static_cast<std::uint64_t>(key);
  rows[row] = row;
}

/// Lists the first of each run of equal `keys`, in no fixed order.
__global__ void find_records(const ScatterArguments scatter, const std::uint64_t* keys,
                             unsigned* record_count, std::uint64_t* record_keys, unsigned* starts) {
  const unsigned position = blockIdx.x * scatter_block_size + threadIdx.x;
  if (position >= scatter.factors.row_count || keys[position] == scatter.key_count ||
      (position > 0 && keys[position - 1] == keys[position]))
    return;
  const unsigned record = atomicAdd(record_count, 1);
  record_keys[record] = keys[position];
  starts[record] = position;
}

/// One warp adds up each value of each record.
__global__ void sum_records(const ScatterArguments scatter, const std::uint64_t* keys,
                            const unsigned* rows, const unsigned* starts, std::size_t sum_count,
                            double* records) {
  const std::size_t index =
      (blockIdx.x * std::size_t{scatter_block_size} + threadIdx.x) / warp_size;
  if (index >= sum_count) return;
  const unsigned start = starts[index / scatter.value_count];
  const double* const values =
      scatter.factors.data + scatter.values[index % scatter.value_count] * scatter.factors.pitch;
  double total = 0;
  for (unsigned position = start + threadIdx.x % warp_size;
       position < scatter.factors.row_count && keys[position] == keys[start]; position += warp_size)
    total += values[rows[position]];
  total = sum_over_warp(total);
  if (threadIdx.x % warp_size == 0) records[index] = total;
}

}  // namespace

void scatter_rows(const Scatter& scatter, const int* values, FactorBatch factors, int gpu,
                  ScatterWorkspace& workspace, KeyedSums& results) {
  const Stream stream{cudaStreamPerThread};
  const std::size_t count = factors.row_count;
  const std::size_t width = scatter.values.size();
  const ScatterArguments arguments{factors, values, static_cast<int>(width), scatter.key,
                                   scatter.key_count};
  workspace.keys.reset(3 * count, gpu);
  workspace.rows.reset(3 * count, gpu);
  workspace.record_count.reset(1, gpu);
  std::uint64_t* const keys = workspace.keys.data();
  unsigned* const rows = workspace.rows.data();
  const auto block_count = static_cast<unsigned>(count_chunks(count, scatter_block_size));
  compute_keys<<<block_count, scatter_block_size, 0, cudaStreamPerThread>>>(arguments, keys, rows);
  check_launch("computing the rows' keys");

  std::size_t sort_bytes = 0;
  const auto sort_rows = [&](void* memory) {
    check_status(
        cub::DeviceRadixSort::SortPairs(
            memory, sort_bytes, keys, keys + count, rows, rows + count, static_cast<int>(count), 0,
            static_cast<int>(std::bit_width(scatter.key_count)), cudaStreamPerThread),
        "sorting the rows by key");
  };
  sort_rows(nullptr);
  workspace.sort_memory.reset(sort_bytes, gpu);
  sort_rows(workspace.sort_memory.data());
  check_status(
      cudaMemsetAsync(workspace.record_count.data(), 0, sizeof(unsigned), cudaStreamPerThread),
      "clearing a counter");
  find_records<<<block_count, scatter_block_size, 0, cudaStreamPerThread>>>(
      arguments, keys + count, workspace.record_count.data(), keys + 2 * count, rows + 2 * count);
  check_launch("finding the rows' distinct keys");
  const std::size_t record_count = to_vector(workspace.record_count, stream)[0];
  if (record_count == 0) return;

  workspace.records.reset(record_count * width, gpu);
  sum_records<<<count_chunks(record_count * width * warp_size, scatter_block_size),
                scatter_block_size, 0, cudaStreamPerThread>>>(
      arguments, keys + count, rows + count, rows + 2 * count, record_count * width,
      workspace.records.data());
  check_launch("adding up the rows by key");
  const std::vector<double> records = to_vector(workspace.records, stream);
  const std::vector<std::uint64_t> record_keys =
      to_vector(workspace.keys.view().subview(2 * count, record_count), stream);
  std::vector<std::size_t> order(record_count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](std::size_t a, std::size_t b) { return record_keys[a] < record_keys[b]; });
  for (const std::size_t record : order)
    results.add_record(record_keys[record], std::span(records).subspan(record * width, width));
}

}  // namespace femtobarn::graph::cuda
