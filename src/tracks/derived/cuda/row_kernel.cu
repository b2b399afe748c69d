#include "tracks/derived/cuda/row_kernel.cuh"
#include "tracks/derived/error_operations.hpp"
#include "tracks/derived/row_operations.hpp"

namespace femtobarn::tracks::gpu {

template void for_each_row(const ConversionOperation<float>&, std::int64_t, int);
template void for_each_row(const ConversionOperation<double>&, std::int64_t, int);
template void for_each_row(const MomentumOperation<float>&, std::int64_t, int);
template void for_each_row(const MomentumOperation<double>&, std::int64_t, int);
template void for_each_row(const PairMassOperation<float>&, std::int64_t, int);
template void for_each_row(const PairMassOperation<double>&, std::int64_t, int);
template void for_each_row(const Chi2ProbabilityOperation<float>&, std::int64_t, int);
template void for_each_row(const Chi2ProbabilityOperation<double>&, std::int64_t, int);
template void for_each_row(const SensorResidualOperation<float>&, std::int64_t, int);
template void for_each_row(const SensorResidualOperation<double>&, std::int64_t, int);
template void for_each_row(const ParameterErrorOperation<float>&, std::int64_t, int);
template void for_each_row(const ParameterErrorOperation<double>&, std::int64_t, int);
template void for_each_row(const UnbiasedResidualOperation<float>&, std::int64_t, int);
template void for_each_row(const UnbiasedResidualOperation<double>&, std::int64_t, int);
template void for_each_row(const GlobalCovarianceOperation<float>&, std::int64_t, int);
template void for_each_row(const GlobalCovarianceOperation<double>&, std::int64_t, int);

}  // namespace femtobarn::tracks::gpu
