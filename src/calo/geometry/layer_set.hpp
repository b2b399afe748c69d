#pragma once

#include <cstdint>

#include "core/number.hpp"
#include "femtobarn/calo/geometry.hpp"

namespace femtobarn::calo {

/// A set of layer indices, as a bit mask. With up to 64 layers every lookup reads the first word,
/// so the threads of a warp share one load from constant memory.
struct LayerSet {
  static constexpr std::uint32_t word_bits = 64;
  static constexpr std::uint32_t word_count = max_layers / word_bits;

  std::uint64_t words[word_count];

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool contains(std::uint32_t layer) const {
    return ((words[layer / word_bits] >> (layer % word_bits)) & 1) != 0;
  }

  void insert_if(bool condition, std::size_t layer) {
    words[layer / word_bits] |= static_cast<std::uint64_t>(condition) << (layer % word_bits);
  }

  [[nodiscard]] bool intersects(const LayerSet& other) const {
    std::uint64_t common_bits = 0;
    for (std::uint32_t i = 0; i < word_count; ++i) common_bits |= words[i] & other.words[i];
    return common_bits != 0;
  }

  friend LayerSet operator|(LayerSet left, const LayerSet& right) {
    for (std::uint32_t i = 0; i < word_count; ++i) left.words[i] |= right.words[i];
    return left;
  }

  /// Returns the set difference.
  friend LayerSet operator-(LayerSet left, const LayerSet& right) {
    for (std::uint32_t i = 0; i < word_count; ++i) left.words[i] &= ~right.words[i];
    return left;
  }

  friend bool operator==(const LayerSet&, const LayerSet&) = default;
};

}  // namespace femtobarn::calo
