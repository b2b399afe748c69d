#pragma once

#include <cstdint>
#include <optional>
#include <random>

namespace femtobarn {

/// Returns the seed for a call.
/// @param seed The user's seed. Without one, a new seed is drawn from the system's entropy source.
inline std::uint64_t resolve_seed(std::optional<std::uint64_t> seed) {
  if (seed) return *seed;
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

}  // namespace femtobarn
