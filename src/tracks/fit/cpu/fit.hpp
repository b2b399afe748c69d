#pragma once

#include "tracks/model/batch.hpp"

namespace femtobarn::tracks {
struct Environment;
}  // namespace femtobarn::tracks

namespace femtobarn::tracks::cpu {

/// The maximum track count of fit_chunk. Packs are filled with a chunk's tracks of equal hit count,
/// so a larger chunk leaves fewer lanes idle, and a smaller one fits the cache better.
inline constexpr std::int64_t max_chunk_size = 2048;

/// Fits helices to the tracks [first, end) on the calling thread. The batch's offsets must be
/// valid. A track with a large energy loss gets deferred_status.
template <InstructionSet, class Real>
void fit_chunk(const Batch<Real>& batch, std::int64_t first, std::int64_t end);

/// Runs the general fit on all of these tracks if the settings need it, and otherwise on those that
/// fit_chunk has deferred.
template <InstructionSet, class Real>
void fit_general_chunk(const Batch<Real>& batch, const Environment& environment, std::int64_t first,
                       std::int64_t end);

}  // namespace femtobarn::tracks::cpu
