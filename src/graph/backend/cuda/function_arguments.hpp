#pragma once

// What the functions of function_source.hpp read. NVRTC compiles this file too, so it includes no
// standard header.

#include "graph/backend/cuda/arguments.hpp"

namespace femtobarn::graph::cuda {

/// The rows from `begin` up to, but excluding, `end`.
struct RowRange {
  long long begin;
  long long end;
};

struct ColumnPointer {
  const double* data;
};

/// The scratch memory of one thread group: a flag, the workspace, and then each table.
struct ScratchLayout {
  static constexpr int header_bytes = 16;  ///< of the flag, and of a table's view

  [[nodiscard]] constexpr Size get_table_offset(int table) const {
    return header_bytes + workspace_bytes +
           table * (header_bytes + table_capacity * sizeof(double));
  }
  [[nodiscard]] constexpr Size count_bytes() const {
    return workspace_bytes == 0 ? 0 : get_table_offset(table_count);
  }

  Size workspace_bytes = 0;  ///< a multiple of 16; 0 if the kernel has no quadrature
  int table_capacity = 0;    ///< in doubles; even
  int table_count = 0;
};

/// Many data sets, each with the same samples. All pointers refer to GPU memory.
struct FunctionArguments {
  const ColumnPointer* columns;  ///< by sample and column; null where a sample lacks a column
  const RowRange* rows;          ///< by data set and sample
  int sample_count;
  int column_count;
  const double* inputs;      ///< of the graph
  const double* set_inputs;  ///< by data set: the inputs that differ; null to use `inputs`
  const double* constants;   ///< see FunctionSource::compute_constants; aligned to 16 bytes
  char* scratch;             ///< by thread group
  ScratchLayout scratch_layout;
};

}  // namespace femtobarn::graph::cuda
