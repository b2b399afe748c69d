#pragma once

// Loops over many cheap items, which an InterruptScope can stop.

#include <algorithm>

#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn {

/// Calls `body(i)` for each i in [0, count), in order.
template <class Body>
void serial_loop(std::size_t count, const Body& body) {
  constexpr std::size_t chunk_size = 4096;
  for (std::size_t first = 0; first < count; first += chunk_size) {
    InterruptScope::poll();
    for (std::size_t i = first, end = std::min(count, first + chunk_size); i < end; ++i) body(i);
  }
}

/// Calls `body(i)` for each i in [0, count) on all threads, in tasks of `chunk_size` items.
template <class Body>
void parallel_loop(std::size_t count, std::size_t chunk_size, const Body& body) {
  parallel_for(count_chunks(count, chunk_size), [&](std::size_t task, int) {
    for (std::size_t i = task * chunk_size, end = std::min(count, i + chunk_size); i < end; ++i)
      body(i);
  });
}

}  // namespace femtobarn
