#pragma once

// One round of rejection sampling. An event's random numbers depend only on the seed, the event's
// number and the round, so the result is independent of the device and of the order of the trials.

#include <concepts>
#include <cstdint>

#include "core/random.hpp"
#include "femtobarn/core/array.hpp"
#include "femtobarn/core/device.hpp"
#include "stats/sampling/alias_table.hpp"

namespace femtobarn::stats {

/// The counters that the trials update.
struct TrialCounters {
  unsigned long long rejected_count = 0;  ///< of the last round
  /// The largest ratio of density to envelope above the bound, or 0. It is stored as the bit
  /// pattern of the double, which orders like its value.
  unsigned long long max_ratio_bits = 0;
  unsigned long long invalid_count = 0;  ///< trials whose density is negative or NaN
};

/// The atomic operations of one device on TrialCounters.
template <class Atomics>
concept CounterAtomics = requires(unsigned long long* counter, double value) {
  Atomics::increment(counter);
  Atomics::update_max(counter, value);
};

/// The state of one round. All pointers refer to the memory of the device that runs it.
struct TrialRound {
  static constexpr int max_axes = max_sampling_axes;

  std::uint64_t seed = 0;
  std::uint64_t first_event = 0;  ///< the global number of the chunk's event 0
  std::uint64_t round = 0;
  double bound = 0;  ///< the upper bound of the density divided by the envelope
  std::size_t trial_count = 0;
  const std::uint32_t* event_indices = nullptr;  ///< by trial; in round 0, trial k is event k
  std::uint32_t* rejected_indices = nullptr;     ///< receives the events for the next round
  TrialCounters* counters = nullptr;

  int axis_count = 0;
  int condition_count = 0;
  std::size_t condition_row_count = 1;
  const AliasSlot* alias_tables[max_axes] = {};
  int alias_table_sizes[max_axes] = {};
  const double* condition_columns[max_axes] = {};
  double* points[2 * max_axes] = {};   ///< by trial: the axes, followed by the conditions
  double* outputs[2 * max_axes] = {};  ///< the columns of `points`, by event
  double* envelope = nullptr;          ///< by trial: the product of the cells' heights
  double* threshold = nullptr;         ///< by trial: a uniform random number below `bound`
  double* density = nullptr;           ///< by trial

  [[nodiscard]] FEMTOBARN_HOST_DEVICE std::uint32_t get_event_index(std::size_t trial) const {
    return round == 0 ? static_cast<std::uint32_t>(trial) : event_indices[trial];
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE std::uint64_t get_event_number(std::size_t trial) const {
    return first_event + get_event_index(trial);
  }

  /// The counter at which the random numbers of each event start in this round.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE std::uint64_t get_first_counter() const {
    return round * max_axes;
  }

  /// Draws the trial's point from the envelope, and its acceptance threshold.
  FEMTOBARN_HOST_DEVICE void propose_point(std::size_t trial) const {
    propose_point(trial, Random(seed, get_event_number(trial), get_first_counter()));
  }

  /// `random` has a method uniform() that returns the trial's random numbers in turn.
  template <class Generator>
  FEMTOBARN_HOST_DEVICE void propose_point(std::size_t trial, Generator random) const {
    threshold[trial] = bound * random.uniform();
    double height = 1;
    for (int axis = 0; axis < axis_count; ++axis) {
      points[axis][trial] =
          sample_alias_table(alias_tables[axis], alias_table_sizes[axis], random.uniform(), height);
    }
    envelope[trial] = height;
    if (condition_count == 0) return;
    std::uint64_t row = get_event_number(trial);
    if (row >= condition_row_count) row %= condition_row_count;
    for (int k = 0; k < condition_count; ++k)
      points[axis_count + k][trial] = condition_columns[k][row];
  }

  /// Returns whether the trial is accepted, and if so copies its point to `outputs`.
  template <CounterAtomics Atomics>
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool try_accept(std::size_t trial) const {
    const double ratio = density[trial] / envelope[trial];
    if (!(ratio >= 0)) Atomics::increment(&counters->invalid_count);
    if (ratio > bound) Atomics::update_max(&counters->max_ratio_bits, ratio);
    if (!(threshold[trial] < ratio)) return false;
    for (int k = 0; k < axis_count + condition_count; ++k)
      outputs[k][get_event_index(trial)] = points[k][trial];
    return true;
  }
};

namespace cuda {

/// Launches TrialRound::propose_point for all trials.
void propose_points(const TrialRound& trials, int gpu);

/// Launches TrialRound::try_accept for all trials, and sets the rejected indices and their count.
/// `workspace` is scratch memory that can be reused between calls.
void accept_points(const TrialRound& trials, int gpu, Array<unsigned char>& workspace);

}  // namespace cuda
}  // namespace femtobarn::stats
