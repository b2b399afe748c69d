#pragma once

// One data set, as the functions of function_source.hpp read it. Only NVRTC compiles this file.

#include "graph/backend/cuda/function_arguments.hpp"
#include "graph/backend/cuda/rows.cuh"
#include "graph/backend/cuda/thread_group.cuh"

namespace femtobarn::graph::cuda {

/// All threads of `group` make the same calls, and get the same results.
struct DataSet {
  RowRange get_rows(int sample) const {
    return arguments.rows[index * arguments.sample_count + sample];
  }
  const double* get_column(int sample, int column) const {
    return column < arguments.column_count
               ? arguments.columns[sample * arguments.column_count + column].data
               : nullptr;
  }

  /// Returns number `k` of the `count` inputs that differ by data set, which is the graph's
  /// `input`.
  double get_set_input(int k, int count, int input) const {
    return arguments.set_inputs != nullptr ? arguments.set_inputs[index * count + k]
                                           : arguments.inputs[input];
  }

  /// Returns the table whose offset, panel count and pitch are the constants from `first` on.
  TableView get_constant_table(int first) const {
    const double* const entry = arguments.constants + first;
    return {arguments.constants + static_cast<Size>(entry[0]), static_cast<int>(entry[1]),
            static_cast<int>(entry[2])};
  }

  /// Sets `sums` to those of `Program` over the rows of `sample`. `indices` are Program::columns.
  template <class Program, class... Extra>
  __forceinline__ void sum_rows(int sample, const int* indices, const double* scalars,
                                const TableView* tables, double (&sums)[Program::sum_count],
                                const Extra&... extra) const {
    const double* columns[Program::column_count];
#pragma unroll
    for (int c = 0; c < Program::used_column_count; ++c)
      columns[c] = get_column(sample, indices[c]);
    const RowRange rows = get_rows(sample);
    double thread_sums[Program::sum_count];  // in registers, unlike `sums`, which a loop indexes
    accumulate_rows<Program>(tables, columns, nullptr, scalars, rows.begin + group.rank, rows.end,
                             group.size, thread_sums, extra...);
    const bool is_within_warp = group.size <= ThreadGroup::warp_size;
    // With the loop over the sums innermost, their shuffles overlap.
#pragma unroll 1
    for (int offset = is_within_warp ? group.size / 2 : 0; offset > 0; offset /= 2) {
#pragma unroll(sum_unroll_factor<Program>)
      for (double& sum : thread_sums) sum += __shfl_xor_sync(group.get_lane_mask(), sum, offset);
    }
#pragma unroll(sum_unroll_factor<Program>)
    for (int k = 0; k < Program::sum_count; ++k) sums[k] = thread_sums[k];
    if (!is_within_warp) sum_over_group(group, sums, Program::sum_count);
  }

  int* get_overflow_flag() const { return reinterpret_cast<int*>(scratch); }

  /// Returns whether the scratch memory was too small since the last call. The first call on a
  /// group's memory returns an arbitrary value.
  bool reset_overflow_flag() const {
    if (arguments.scratch_layout.workspace_bytes == 0) return false;
    group.sync();
    const bool has_overflowed = *get_overflow_flag() != 0;
    group.sync();
    if (group.is_leader()) *get_overflow_flag() = 0;
    group.sync();
    return has_overflowed;
  }

  const FunctionArguments& arguments;
  Size index;
  ThreadGroup group;
  char* scratch;  ///< of this group
  /// If set, a function reuses the tables of its last call, and only cross-checks its integrals.
  bool is_checking = false;
  bool has_failed_check = false;
};

/// Writes the step function that is values[k] at the integer `first_index` + k to `storage`.
template <int count>
__forceinline__ TableView make_array_table(const double (&values)[count], int first_index,
                                           double (&storage)[3 * count + 1]) {
#pragma unroll 1
  for (int k = 0; k < count; ++k) {
    storage[k] = values[k];
    storage[count + k] = first_index + k - 0.5;
    storage[2 * count + 1 + k] = 2;
  }
  storage[2 * count] = first_index + count - 0.5;
  return {storage, count, 1};
}

}  // namespace femtobarn::graph::cuda
