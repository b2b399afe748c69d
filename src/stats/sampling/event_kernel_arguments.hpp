#pragma once

// The arguments of the kernel that draws events. NVRTC compiles this file too, so it includes no
// standard header.

#include "graph/backend/cuda/arguments.hpp"
#include "stats/sampling/alias_table.hpp"

namespace femtobarn::stats::cuda {

using graph::cuda::Size;

constexpr int event_block_size = 128;  ///< in threads

/// Consecutive events that share the bound of rejection sampling.
struct EventKernelBlock {
  Size first_task;   ///< the number of events in the preceding blocks of the list
  Size first_event;  ///< the event number that determines the random numbers
  Size first_row;    ///< in the outputs
  double bound;
};

/// The first entries of EventKernelArguments::status, which are not 0 after a failure.
enum EventKernelFlag : unsigned char { invalid_density_flag, exhausted_flag, event_flag_count };

/// All pointers refer to GPU memory.
struct EventKernelArguments {
  Size seed;
  Size first_task;  ///< of this launch; a task is one event
  Size end_task;
  const EventKernelBlock* blocks;
  int block_count;
  /// The flags, and then for each block the bits of the largest ratio above its bound, or 0.
  Size* status;
  const double* scalars;  ///< of the density's program
  const graph::cuda::TableView* tables;
  Size condition_row_count;
  const AliasSlot* alias_tables[max_sampling_axes];
  int alias_table_sizes[max_sampling_axes];
  const double* condition_columns[max_sampling_axes];
  double* outputs[2 * max_sampling_axes];  ///< the axes, followed by the conditions
};

}  // namespace femtobarn::stats::cuda
