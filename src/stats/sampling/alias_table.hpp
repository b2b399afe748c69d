#pragma once

// Sampling from a step function. NVRTC compiles this file, so it includes no standard header.

#include "core/number.hpp"

namespace femtobarn::stats {

/// An entry of Walker's alias table over cells of constant height. The fractional part of a uniform
/// random number selects one of the two cells, and then the position in it.
struct AliasSlot {
  struct Cell {
    double offset;
    double slope;
    double height;
  };
  double threshold;
  Cell cells[2];
};

/// Returns the point that `uniform` selects in a table of `size` slots, and multiplies `height` by
/// that of its cell.
FEMTOBARN_HOST_DEVICE double sample_alias_table(const AliasSlot* table, int size, double uniform,
                                                double& height) {
  const double scaled = uniform * size;
  const int index = math::min(static_cast<int>(scaled), size - 1);
  const double fraction = scaled - index;
  const AliasSlot::Cell& cell = table[index].cells[fraction < table[index].threshold ? 0 : 1];
  height *= cell.height;
  return cell.offset + cell.slope * fraction;
}

/// The most axes of a proposal, and also the step of an event's random counter between trials.
constexpr int max_sampling_axes = 16;
/// Sampling fails if an event needs this many trials.
constexpr unsigned max_event_trials = 1'000'000;

}  // namespace femtobarn::stats
