#pragma once

// The argument layout of a kernel that computes one integral for each row. NVRTC compiles this file
// too, so it includes no standard header.

#include "graph/backend/cuda/arguments.hpp"

namespace femtobarn::graph::cuda {

/// The start of the kernel's argument. It is followed by the lists of the tables, the outer columns
/// and the scalars, each with at least one entry.
struct IntegralHeader {
  Size task_count;  ///< the number of rows in the subsample
  Size stride;
  char* workspace;      ///< null if the block is one group, whose workspace is in shared memory
  Size group_bytes;     ///< the workspace of one thread group
  int* overflow_flags;  ///< by task, whether `group_bytes` was too small
  int* has_overflow;    ///< in pinned memory; set to 1 if any flag is
  double* outputs;      ///< output k of a row is at row * row_pitch + k * column_pitch
  Size row_pitch;
  Size column_pitch;
  int group_size;
  int is_retry;  ///< if not 0, only the tasks with an overflow flag run
};

}  // namespace femtobarn::graph::cuda
