#pragma once

#include "stats/sampling/trials.hpp"

namespace femtobarn::stats {

/// The number of trials whose random bits draw_trial_bits() writes.
inline constexpr std::size_t trial_bits_pitch = 128;

/// Writes the random word w of trial `first_trial` + k to bits[w * trial_bits_pitch + k],
/// for the words that a trial needs and for k below `count`, which is at most `trial_bits_pitch`.
template <InstructionSet>
void draw_trial_bits(const TrialRound& trials, std::size_t first_trial, std::size_t count,
                     std::uint64_t* bits);

}  // namespace femtobarn::stats
