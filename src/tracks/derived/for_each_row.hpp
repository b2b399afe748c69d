#pragma once

// Runs a RowOperation in the memory space of its arrays.

#include "core/gpu.hpp"
#include "core/loops.hpp"
#include "tracks/derived/row_operations.hpp"

namespace femtobarn::tracks {

/// Calls `operation(row)` for each row on `gpu`, or on the host in tasks of `chunk_size` rows.
template <RowOperation Operation>
void for_each_row(const Operation& operation, std::size_t row_count, int gpu,
                  std::size_t chunk_size = 4096) {
  if (gpu == host) {
    parallel_loop(row_count, chunk_size, operation);
  } else if constexpr (cuda::is_built) {
    gpu::for_each_row(operation, row_count, gpu);
  }
}

template <class Real>
Outputs<Real> get_column_pointers(const Tracks<Real>& tracks) {
  Outputs<Real> result{};
  for_each_output(Settings{}, result, tracks,
                  [](ColumnShape, auto*& data, const auto& view) { data = view.data(); });
  return result;
}

}  // namespace femtobarn::tracks
