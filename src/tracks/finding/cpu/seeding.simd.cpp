#include "tracks/finding/seeding.hpp"
#include "tracks/finding/cpu/kernels.hpp"
#include "tracks/finding/cpu/pack_lanes.hpp"

namespace femtobarn::tracks::finding {

template <InstructionSet>
void find_seed_chunk(const Job& job, int begin, int end) {
  alignas(64) SeedBuffers<PackLanes, 512> buffers{};
  find_seeds<PackLanes>(job, buffers, begin, end);
}

template void find_seed_chunk<simd::instruction_set>(const Job&, int, int);

}  // namespace femtobarn::tracks::finding
