#pragma once

// The vectorised loops of the CPU back end.

#include "calo/event/event.hpp"

namespace femtobarn::calo {

/// Stores the cells in [begin, end) that pass is_seed_candidate in `candidates`, and returns their
/// number.
template <InstructionSet>
u32 find_seed_candidates(const float* energy, const float* min_noise, u32 begin, u32 end,
                         float threshold, u32* candidates);

/// Stores the event's moments in `values`, as columns with one row for each cluster.
template <InstructionSet>
void compute_event_moments(const Event& event, float* values);

}  // namespace femtobarn::calo
