#pragma once

#include <cstdint>
#include <string_view>

namespace femtobarn {

/// FNV-1a. Unlike std::hash, the result is equal in every build, so it can name files and seed
/// blinding offsets.
constexpr std::uint64_t compute_stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

/// Spreads the bits of a number over the whole word (the finaliser of SplitMix64).
constexpr std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace femtobarn
