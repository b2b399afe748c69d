#pragma once

// The sequences of Random in SIMD lanes, and functions of float packs for their deviates. For
// *.simd.cpp files only.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <numbers>

#include "core/number.hpp"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
extern "C" {
__attribute__((simd("notinbranch"))) float expf(float) noexcept;
__attribute__((simd("notinbranch"))) float logf(float) noexcept;
__attribute__((simd("notinbranch"))) float sinf(float) noexcept;
__attribute__((simd("notinbranch"))) float cosf(float) noexcept;
}
#endif

namespace femtobarn::sim {

using simd::lanes;
using simd::Pack;
using FloatPack = simd::PackOf<float>;

/// A 64-bit integer for each lane of a Pack.
using Words [[gnu::vector_size(sizeof(Pack))]] = std::uint64_t;

/// Returns 0, 1, 2 and so on.
inline Words get_lane_indices() {
  Words indices{};
  for (std::size_t lane = 0; lane < lanes; ++lane) indices[lane] = lane;
  return indices;
}

/// Returns the low 32 bits of each lane times `factor`. GCC would use three multiplications.
[[gnu::always_inline]] inline Words multiply_low_words(Words words, std::uint32_t factor) {
  [[maybe_unused]] const Words factors = Words{} + factor;
#if defined(__AVX512F__)
  return Words(_mm512_maskz_mul_epu32(0xFF, __m512i(words), __m512i(factors)));
#elif defined(__AVX2__)
  return Words(_mm256_mul_epu32(__m256i(words), __m256i(factors)));
#elif defined(__SSE2__) && !defined(__AVX__)
  return Words(_mm_mul_epu32(__m128i(words), __m128i(factors)));
#else
  return (words & 0xFFFFFFFFU) * factor;
#endif
}

/// The first two results of Random::bits.
struct WordPair {
  Words first, second;
};

/// The position of a Random in each lane.
struct RandomPosition {
  Words streams, counters;
};

/// Returns the words of Random(seed, stream, counter) for each lane of two `positions`. One
/// position alone would be limited by the latency of the multiplications.
[[gnu::always_inline]] inline std::array<WordPair, 2> generate_words(
    std::uint64_t seed, const std::array<RandomPosition, 2>& positions) {
  struct Block {
    Words word[4];  ///< of which only the low 32 bits are significant
  };
  const auto make_block = [](const RandomPosition& position) {
    return Block{
        {position.counters, position.counters >> 32, position.streams, position.streams >> 32}};
  };
  Block blocks[2] = {make_block(positions[0]), make_block(positions[1])};
  std::uint64_t key[2] = {seed, seed >> 32};
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
#pragma GCC unroll 2
    for (Block& block : blocks) {
      const auto& word = block.word;
      const Words first = multiply_low_words(word[0], 0xD2511F53);
      const Words second = multiply_low_words(word[2], 0xCD9E8D57);
      block = {
          {(second >> 32) ^ (word[1] ^ key[0]), second, (first >> 32) ^ (word[3] ^ key[1]), first}};
    }
    key[0] += 0x9E3779B9;
    key[1] += 0xBB67AE85;
  }
  const auto join_words = [](const auto& word) -> WordPair {
    return {word[1] << 32 | (word[0] & 0xFFFFFFFFU), word[3] << 32 | (word[2] & 0xFFFFFFFFU)};
  };
  return {join_words(blocks[0].word), join_words(blocks[1].word)};
}

/// Converts integers below 2^52.
[[gnu::always_inline]] inline Pack convert_words(Words words) {
  return __builtin_bit_cast(Pack, words | 0x4330000000000000U) - 0x1p52;
}

/// Returns the values of Random::uniform for `words`.
[[gnu::always_inline]] inline Pack convert_to_uniform(Words words) {
  return __builtin_bit_cast(Pack, words >> 12 | 0x3FF0000000000000U) - (1 - 0x1p-53);
}

[[gnu::always_inline]] inline void store_as_floats(float* target, const Pack& values) {
  values.copy_to(target, simd::stdx::element_aligned);
}

/// simd::apply_lanewise for floats. Whole packs keep a value independent of its index in an array.
template <float (&Function)(float)>
[[gnu::always_inline]] inline FloatPack apply_to_floats(const FloatPack& values) {
  alignas(FloatPack) float elements[FloatPack::size()];
  simd::store(elements, values);
#pragma omp simd
  for (std::size_t i = 0; i < FloatPack::size(); ++i) elements[i] = Function(elements[i]);
  return simd::load(elements);
}

/// Returns the radius of the Box-Muller transform for a `uniform` deviate in (0, 1].
[[gnu::always_inline]] inline FloatPack compute_normal_radius(const FloatPack& uniform) {
  return math::sqrt(-2 * apply_to_floats<::logf>(uniform));
}

/// The words of a Random, generated a block at a time.
class WordBuffer {
 public:
  static constexpr std::size_t max_take_count = 512;

  WordBuffer(std::uint64_t seed, std::uint64_t stream) : seed_(seed), stream_(stream) {}

  /// Returns the next `count` words, and at least a FloatPack's lanes of pairs that may be read.
  const std::uint64_t* take_words(std::size_t count) {
    if (begin_ + count > end_) refill();
    begin_ += count;
    return words_ + begin_ - count;
  }

  double uniform() { return convert_to_uniform(Words{} + *take_words(1))[0]; }
  double uniform(double lower, double upper) { return lower + (upper - lower) * uniform(); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  [[gnu::noinline, gnu::flatten]] void refill() {
    end_ = std::copy(words_ + begin_, words_ + end_, words_) - words_;
    begin_ = 0;
    const std::uint64_t seed = seed_;
    const Words streams = Words{} + stream_;
    Words counters = get_lane_indices() + counter_;
    std::uint64_t* const block = words_ + end_;
    for (std::size_t i = 0; i < max_take_count; i += 4 * lanes, counters += 2 * lanes) {
      auto pairs = generate_words(seed, {{{streams, counters}, {streams, counters + lanes}}});
      store_interleaved(block + i, pairs[0], std::make_index_sequence<lanes>());
      store_interleaved(block + i + 2 * lanes, pairs[1], std::make_index_sequence<lanes>());
    }
    counter_ += max_take_count / 2;
    end_ += max_take_count;
  }

  template <std::size_t... Lane>
  static void store_interleaved(std::uint64_t* target, const WordPair& pair,
                                std::index_sequence<Lane...> /*lanes*/) {
    const Words low =
        __builtin_shufflevector(pair.first, pair.second, (Lane / 2 + Lane % 2 * lanes)...);
    const Words high = __builtin_shufflevector(pair.first, pair.second,
                                               ((Lane + lanes) / 2 + Lane % 2 * lanes)...);
    std::memcpy(target, &low, sizeof(low));
    std::memcpy(target + lanes, &high, sizeof(high));
  }

  std::uint64_t seed_, stream_, counter_ = 0;
  std::size_t begin_ = 0, end_ = 0;
  std::uint64_t words_[2 * max_take_count + 2 * FloatPack::size()] = {};
};

inline Words load_words(const std::uint64_t* source) {
  Words words;
  std::memcpy(&words, source, sizeof(words));
  return words;
}

}  // namespace femtobarn::sim
