#pragma once

// Multi-channel importance sampling of four-body phase space. A channel draws the masses of two
// subsystems from their peaks, and the three angles uniformly.

#include <cstdint>
#include <optional>

#include "femtobarn/amplitudes/four_body.hpp"
#include "stats/amplitudes/four_body/peaks.hpp"
#include "stats/amplitudes/integrals/phase_space_sampler.hpp"

namespace femtobarn::amplitudes {

inline constexpr int min_four_body_sample_size = 1 << 10;
inline constexpr int max_four_body_sample_size = 1 << 27;

/// Returns `factor`, annotated with a channel for the sampler. Each peak is in the squared mass `s`
/// of a subsystem. The channels are part of the waves, so they follow them into a model that
/// combines the waves of several.
Expr annotate_channel(const Expr& factor, const Expr& first_s, MassPeak first_peak,
                      const Expr& second_s, MassPeak second_peak);

/// Returns a sampler that draws at most `sample_size` integration points. Without it, their number
/// follows the number of events.
std::shared_ptr<const PhaseSpaceSampler> make_four_body_sampler(const FourBodyPhaseSpace& space,
                                                                std::optional<int> sample_size,
                                                                std::uint64_t seed);

}  // namespace femtobarn::amplitudes
