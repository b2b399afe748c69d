#include "stats/sampling/trial_bits.hpp"

#include "core/simd.hpp"

namespace femtobarn::stats {

// Each step of the generator's counter gives two words, and the loop over the trials vectorises.
template <InstructionSet>
void draw_trial_bits(const TrialRound& trials, std::size_t first_trial, std::size_t count,
                     std::uint64_t* bits) {
  std::uint64_t event_numbers[trial_bits_pitch];
  for (std::size_t k = 0; k < count; ++k)
    event_numbers[k] = trials.get_event_number(first_trial + k);
  const std::uint64_t seed = trials.seed;
  for (int word = 0; word <= trials.axis_count; word += 2, bits += 2 * trial_bits_pitch) {
    const std::uint64_t counter = trials.get_first_counter() + word / 2;
    for (std::size_t k = 0; k < count; ++k) {
      Random random(seed, event_numbers[k], counter);
      bits[k] = random.bits();
      bits[trial_bits_pitch + k] = random.bits();
    }
  }
}

template void draw_trial_bits<simd::instruction_set>(const TrialRound&, std::size_t, std::size_t,
                                                     std::uint64_t*);

}  // namespace femtobarn::stats
