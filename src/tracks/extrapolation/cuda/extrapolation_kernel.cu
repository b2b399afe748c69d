#include "tracks/derived/cuda/row_kernel.cuh"
#include "tracks/extrapolation/extrapolation_operation.hpp"
#include "tracks/extrapolation/matching_operation.hpp"

namespace femtobarn::tracks::gpu {

template void for_each_row(const ExtrapolationOperation&, std::int64_t, int);
template void for_each_row(const MatchOperation<float>&, std::int64_t, int);
template void for_each_row(const MatchOperation<double>&, std::int64_t, int);

}  // namespace femtobarn::tracks::gpu
