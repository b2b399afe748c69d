#pragma once

// Scatters on a GPU. The rows are sorted by key, so each sum is added up in a fixed order.

#include <cstdint>

#include "femtobarn/core/array.hpp"
#include "graph/backend/reduction_results.hpp"

namespace femtobarn::graph::cuda {

/// Factors in GPU memory, by factor and row.
struct FactorBatch {
  const double* data;
  std::size_t pitch;
  std::size_t row_count;
};

struct ScatterWorkspace {
  Array<std::uint64_t> keys;  ///< unsorted, sorted, and then one for each record
  Array<unsigned> rows;       ///< unsorted, sorted, and then the first sorted row of each record
  Array<unsigned> record_count;
  Array<double> records;
  Array<char> sort_memory;
};

/// Adds `factors` to `results`, on the current GPU and the calling thread's stream. `values` is a
/// copy of Scatter::values in GPU memory.
void scatter_rows(const Scatter& scatter, const int* values, FactorBatch factors, int gpu,
                  ScatterWorkspace& workspace, KeyedSums& results);

}  // namespace femtobarn::graph::cuda
