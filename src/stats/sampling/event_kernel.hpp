#pragma once

#include <span>
#include <string>

#include "graph/backend/executor.hpp"
#include "stats/sampling/trials.hpp"

namespace femtobarn::stats {

/// Consecutive events of a sampler.
struct EventBlock {
  std::uint64_t first_event;
  std::size_t count;
};

/// The state of one block while it is drawn.
struct PendingEventBlock {
  EventBlock events;
  std::size_t first_row;  ///< in the outputs
  double bound;
  double max_ratio = 0;  ///< of density to envelope, if that has exceeded `bound`
};

// These functions are defined only in a build with CUDA.
namespace cuda {

struct EventKernelStatus {
  bool has_invalid_density;
  bool is_exhausted;  ///< whether an event has reached max_event_trials
};

/// Whether one kernel can run all trials with the density `plan.rows`.
bool has_event_kernel(const graph::Plan& plan);

std::string generate_event_source(const graph::Plan& plan, const TrialRound& trials);

/// Writes the events of `blocks` to `trials.outputs`, and sets each block's `max_ratio`. `density`
/// is in host memory, and the tables and columns of `trials` are on `gpu`.
EventKernelStatus run_event_kernel(const graph::ExecutionContext& density, const TrialRound& trials,
                                   std::span<PendingEventBlock> blocks, int gpu);

}  // namespace cuda
}  // namespace femtobarn::stats
