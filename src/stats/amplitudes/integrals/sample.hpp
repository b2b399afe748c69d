#pragma once

#include "stats/amplitudes/integrals/phase_space_sampler.hpp"

namespace femtobarn::amplitudes {

/// Returns the events of a Sample, each as a replicate of its own. Throws if a column of
/// `observables` is missing or invalid.
WeightedPoints read_sample(const stats::Record& sample,
                           const std::vector<stats::Observable>& observables);

/// Returns the value for IntegrationPoints::sample_hash.
std::uint64_t hash_points(const WeightedPoints& points);

}  // namespace femtobarn::amplitudes
