#pragma once

// The argument layout shared by the host and the generated kernels. NVRTC compiles this file too,
// so it includes no standard header.

namespace femtobarn::graph::cuda {

using Size = unsigned long long;

/// The threads in a block of a row kernel, and also the rows in a segment of a subsample.
constexpr int rows_block_size = 256;

/// The maximum number of sums that a thread can keep in its registers.
constexpr int max_register_sums = 128;
/// The shared memory, in doubles, that a block may use either for tables or for factors.
constexpr int shared_memory_doubles = 5600;

/// A table on the GPU: the coefficients of each panel, `pitch` doubles apart, followed by the grid.
struct TableView {
  const double* data;
  int panel_count;
  int pitch;
};

/// Returns the pitch of panels with `panel_size` coefficients. It is an odd number of pairs, so
/// neighbouring panels lie in different memory banks.
constexpr int get_table_pitch(int panel_size) { return (panel_size + 1) / 4 * 4 + 2; }

/// The start of a row kernel's argument. It is followed by the lists of the program's tables, input
/// columns, output columns and scalars, each with at least one entry.
struct RowsHeader {
  Size row_count;
  Size stride;
  double* partial_sums;            ///< by sum and block; see fused.cuh for a fused kernel
  unsigned* finished_block_count;  ///< 0 between launches
  double* sums;                    ///< null if the program has no sums
};

}  // namespace femtobarn::graph::cuda
