#pragma once

#include "tracks/finding/job.hpp"

namespace femtobarn::tracks::finding {

inline constexpr int seed_chunk_size = 512;
inline constexpr int candidate_chunk_size = 256;

/// Finds the seeds of the free hits [begin, end) on the calling thread.
template <InstructionSet>
void find_seed_chunk(const Job& job, int begin, int end);

/// Follows at most candidate_chunk_size candidates, [begin, end), on the calling thread.
template <InstructionSet>
void follow_candidate_chunk(const Job& job, int begin, int end);

}  // namespace femtobarn::tracks::finding
