#pragma once

#include <span>

namespace femtobarn {

/// Returns the index of the last of the ascending `edges` that is not above `value`, or else 0.
/// Unlike std::upper_bound this search has no branches, which random values would mispredict.
inline std::size_t find_bin_index(std::span<const double> edges, double value) {
  std::size_t index = 0;
  for (std::size_t remaining = edges.size(); remaining > 1; remaining -= remaining / 2)
    index += edges[index + remaining / 2] <= value ? remaining / 2 : 0;
  return index;
}

}  // namespace femtobarn
