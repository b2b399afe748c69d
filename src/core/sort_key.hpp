#pragma once

// Order-preserving maps from numbers to unsigned integers, for radix sorts and atomic maxima.

#include <bit>
#include <cstdint>

#include "core/number.hpp"

namespace femtobarn {

FEMTOBARN_HOST_DEVICE std::uint32_t to_sort_key(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value + 0.0F);  // the sum turns -0 into +0
  return bits ^ (static_cast<std::uint32_t>(static_cast<std::int32_t>(bits) >> 31) | 0x80000000U);
}

FEMTOBARN_HOST_DEVICE std::uint64_t to_sort_key(std::int64_t value) {
  return static_cast<std::uint64_t>(value) ^ (std::uint64_t{1} << 63);
}

}  // namespace femtobarn
