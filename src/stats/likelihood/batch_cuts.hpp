#pragma once

// The kernel that applies the cuts of several samples to many data sets.

#include <cstdint>

#include "graph/backend/cuda/function_arguments.hpp"
#include "stats/likelihood/cuts.hpp"

namespace femtobarn::stats::cuda {

struct ColumnCopy {
  const void* source;
  bool is_float;
  double* target;
};

/// All pointers refer to GPU memory, including those within `cuts` and `columns`.
struct BatchCuts {
  const Cuts* cuts;  ///< by sample
  int sample_count;
  const ColumnCopy* columns;
  int column_count;
  const std::int64_t* offsets;  ///< the first row of each data set, followed by the row count
  std::int64_t max_rows;
  graph::cuda::RowRange* rows;  ///< the result, by data set and sample
};

/// Copies each data set's selected rows to its own range of the targets, sample after sample. See
/// select_batch_samples.
void apply_batch_cuts(const BatchCuts& batch, std::size_t set_count);

}  // namespace femtobarn::stats::cuda
