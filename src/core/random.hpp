#pragma once

#include <cstdint>
#include <numbers>

#include "core/number.hpp"

namespace femtobarn {

/// Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC11). Each pair of
/// seed and stream gives an independent sequence that is equal on every device. Give each item
/// of a batch its own stream.
class Random {
 public:
  FEMTOBARN_HOST_DEVICE Random(std::uint64_t seed, std::uint64_t stream, std::uint64_t counter = 0)
      : seed_(seed), stream_(stream), counter_(counter) {}

  /// 64 random bits. Each step of the counter gives two such words.
  FEMTOBARN_HOST_DEVICE std::uint64_t bits() {
    has_buffered_word_ = !has_buffered_word_;
    if (!has_buffered_word_) return buffered_word_;
    std::uint32_t word[4] = {get_low_word(counter_), get_high_word(counter_), get_low_word(stream_),
                             get_high_word(stream_)};
    std::uint32_t key[2] = {get_low_word(seed_), get_high_word(seed_)};
    for (int round = 0; round < 10; ++round) {
      const std::uint64_t first = std::uint64_t{0xD2511F53} * word[0];
      const std::uint64_t second = std::uint64_t{0xCD9E8D57} * word[2];
      word[0] = get_high_word(second) ^ word[1] ^ key[0];
      word[1] = get_low_word(second);
      word[2] = get_high_word(first) ^ word[3] ^ key[1];
      word[3] = get_low_word(first);
      key[0] += 0x9E3779B9;
      key[1] += 0xBB67AE85;
    }
    ++counter_;
    buffered_word_ = std::uint64_t{word[3]} << 32 | word[2];
    return std::uint64_t{word[1]} << 32 | word[0];
  }

  /// Uniform in the open interval (0, 1).
  FEMTOBARN_HOST_DEVICE double uniform() {
    return (static_cast<double>(bits() >> 12) + 0.5) * 0x1p-52;
  }

  FEMTOBARN_HOST_DEVICE double uniform(double lower, double upper) {
    return lower + (upper - lower) * uniform();
  }

  /// A standard normal deviate (Box and Muller).
  FEMTOBARN_HOST_DEVICE double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  // The interface that the distributions of <random> need.
  using result_type = std::uint64_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }
  result_type operator()() { return bits(); }

 private:
  FEMTOBARN_HOST_DEVICE static std::uint32_t get_low_word(std::uint64_t x) {
    return static_cast<std::uint32_t>(x);
  }
  FEMTOBARN_HOST_DEVICE static std::uint32_t get_high_word(std::uint64_t x) {
    return get_low_word(x >> 32);
  }

  std::uint64_t seed_;
  std::uint64_t stream_;
  std::uint64_t counter_;
  std::uint64_t buffered_word_ = 0;
  bool has_buffered_word_ = false;
};

}  // namespace femtobarn
