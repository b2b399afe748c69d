#pragma once

// Sorting of one track's hits in the order of flight.

#include <cstdint>
#include <span>

#include "femtobarn/tracks/hits.hpp"

namespace femtobarn::tracks {

enum class OrderStatus : std::uint8_t {
  known,
  displaced,   ///< the track leads away from the z axis, but does not extrapolate closely to it
  unknown,     ///< the hits are in order along the path, but either end may come first
  unfittable,  ///< the number of hits is out of range, or a position is not finite
};

/// Sorts `rows`, which index the hits of one track in `table`, along the track's path. The first is
/// at the end that `table.time` or `table.direction` selects.
OrderStatus order_hits(std::span<std::int64_t> rows, const HitTable& table);

}  // namespace femtobarn::tracks
