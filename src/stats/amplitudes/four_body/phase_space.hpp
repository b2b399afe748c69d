#pragma once

#include "femtobarn/amplitudes/four_body.hpp"
#include "stats/amplitudes/four_body/four_vector.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {

/// The index, from 0, of the particle at each of four positions.
using ParticleOrder = std::array<int, 4>;

/// Returns the permutations of the identical particles of `space`, starting with the identity.
std::vector<ParticleOrder> list_exchanges(const FourBodyPhaseSpace& space);

/// Returns the momenta in the parent's rest frame as formulas of the observables. `is_mirrored`
/// reflects them, which equals reversing them up to a rotation.
FourMomenta make_momenta(const FourBodyPhaseSpace& space, bool is_mirrored = false);

/// Returns the region and the measure of `space`, without a sampler.
PhaseSpace make_phase_space(const FourBodyPhaseSpace& space);

}  // namespace femtobarn::amplitudes
