#pragma once

#include <array>
#include <span>

#include "femtobarn/core/device.hpp"

namespace femtobarn::amplitudes {

inline constexpr std::size_t monitor_count = 3;
inline constexpr std::size_t monitor_block_size = 256;

/// A real column, and its factor in the real and in the imaginary part of each monitor's amplitude.
struct MonitorTerm {
  const double* values;
  std::array<double, 2 * monitor_count> factors;
};

using MonitorBlock = std::array<std::array<double, monitor_block_size>, monitor_count>;

/// Adds the squared magnitude of each monitor's sum of `terms` to `intensities`, for the first
/// `count` rows. The columns must be readable up to monitor_block_size.
template <InstructionSet>
void add_monitor_intensities(std::span<const MonitorTerm> terms, std::size_t count,
                             MonitorBlock& intensities);

}  // namespace femtobarn::amplitudes
