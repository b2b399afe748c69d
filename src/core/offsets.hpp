#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/error_message.hpp"
#include "core/loops.hpp"

namespace femtobarn {

/// Throws ArgumentError unless `offsets` rise from 0 to `total`, the number of the `items` that
/// they divide into lists.
inline void check_offsets(std::string_view name, std::span<const std::int64_t> offsets,
                          std::size_t total, std::string_view items) {
  if (offsets.empty()) throw_error(name, " is empty; it must start at 0");
  if (offsets.front() != 0)
    throw_error(name, " starts at ", offsets.front(), "; it must start at 0");
  parallel_loop(offsets.size() - 1, 1 << 16, [&](std::size_t i) {
    if (offsets[i + 1] < offsets[i]) {
      throw_error(name, " falls from ", offsets[i], " to ", offsets[i + 1], " at index ", i + 1,
                  "; it must never decrease");
    }
  });
  if (offsets.back() != static_cast<std::int64_t>(total)) {
    throw_error(name, " ends at ", offsets.back(), "; it must end at the number of ", items, ", ",
                total);
  }
}

}  // namespace femtobarn
