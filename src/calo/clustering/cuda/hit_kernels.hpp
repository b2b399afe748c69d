#pragma once

// The kernels that turn the hits of a HitJob into tables. Those that sort hits or fit boxes have
// one block for each event, and the others have one thread for each hit.

#include <cuda_runtime_api.h>

#include "calo/hits/hit_job.hpp"

namespace femtobarn::calo {

/// The size of a HitJob.
struct HitJobSize {
  u32 event_count;  ///< at most 65,535, which is the height of a grid
  u32 hit_count;
};

/// Queues all stages up to the count of each cell's links. The counters must be zero.
void launch_hit_counting(const HitJob& job, HitJobSize size, cudaStream_t stream);

/// Queues the kernel that stores the links of the events whose `event_status` is 0. `link_cursor`
/// points to a zero.
void launch_hit_linking(const HitJob& job, HitJobSize size, const u32* event_status,
                        u32* link_cursor, u32* links, cudaStream_t stream);

}  // namespace femtobarn::calo
