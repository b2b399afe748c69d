#pragma once

// Replaces the events of one observable by a few weighted points with nearly the same sums.

#include <cstddef>
#include <span>
#include <vector>

namespace femtobarn::stats {

struct CompressedEvents {
  std::vector<double> points;
  std::vector<double> weights;
};

/// The approximate number of points that compress_events returns for `event_count` events.
std::size_t estimate_compressed_size(std::size_t event_count);

/// Divides the range of `events` into cells, and returns the two-point Gauss rule of the events in
/// each, which reproduces their sum of any cubic polynomial. `weights` may be null. Events of
/// negative weight have their own rules. The result does not depend on the thread count.
CompressedEvents compress_events(std::span<const double> events, const double* weights);

}  // namespace femtobarn::stats
