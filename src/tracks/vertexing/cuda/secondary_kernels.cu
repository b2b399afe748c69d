#include "tracks/derived/cuda/row_kernel.cuh"
#include "tracks/vertexing/decay_operations.hpp"

namespace femtobarn::tracks::gpu {

template void for_each_row(const VertexFitOperation&, std::int64_t, int);
template void for_each_row(const PairVertexOperation&, std::int64_t, int);
template void for_each_row(const DecayTrackOperation&, std::int64_t, int);
template void for_each_row(const CrossingFilterOperation&, std::int64_t, int);
template void for_each_row(const DecayOperation&, std::int64_t, int);

}  // namespace femtobarn::tracks::gpu
