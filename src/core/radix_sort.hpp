#pragma once

// Sorting by integer keys on one host thread. An InterruptScope can stop each function.

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "core/loops.hpp"
#include "core/sort_key.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn {

/// A stable least-significant-digit radix sort of `count` items by the unsigned `get_key(item)`.
///
/// `varying_bits` must contain every bit in which two keys differ; other digits are skipped.
/// `buffer` has room for `count` items. Returns `items` or `buffer`, whichever holds the result.
template <int DigitBits = 11, class T, std::unsigned_integral Count, class GetKey>
T* radix_sort(T* items, T* buffer, Count count, std::uint64_t varying_bits, const GetKey& get_key) {
  constexpr std::uint64_t digit_mask = (1U << DigitBits) - 1;
  while (varying_bits != 0) {
    const int shift = std::countr_zero(varying_bits);
    varying_bits &= ~(digit_mask << shift);
    const auto get_digit = [&](const T& item) { return (get_key(item) >> shift) & digit_mask; };
    std::array<Count, digit_mask + 1> offsets{};
    serial_loop(count, [&](std::size_t i) { ++offsets[get_digit(items[i])]; });
    std::exclusive_scan(offsets.begin(), offsets.end(), offsets.begin(), Count{0});
    serial_loop(count, [&](std::size_t i) { buffer[offsets[get_digit(items[i])]++] = items[i]; });
    std::swap(items, buffer);
  }
  return items;
}

/// A stable argsort: fills `indices` with `first_index + i` for each `keys[i]`, in ascending order
/// of the keys. The two spans have the same size.
inline void sort_indices_by_key(std::span<const std::int64_t> keys, std::span<std::int64_t> indices,
                                std::int64_t first_index = 0) {
  const std::size_t count = keys.size();
  std::uint64_t varying_bits = 0;
  bool is_sorted = true;
  serial_loop(count, [&](std::size_t i) {
    indices[i] = first_index + static_cast<std::int64_t>(i);
    varying_bits |= keys[i] ^ keys[0];
    is_sorted = is_sorted && (i == 0 || keys[i - 1] <= keys[i]);
  });
  if (is_sorted) return;
  if (constexpr std::size_t min_radix_count = 256; count < min_radix_count) {
    std::sort(indices.begin(), indices.end(), [&](std::int64_t a, std::int64_t b) {
      return std::pair(keys[a - first_index], a) < std::pair(keys[b - first_index], b);
    });
    return;
  }
  struct KeyedIndex {
    std::uint64_t key;
    std::int64_t index;
  };
  Array<KeyedIndex> items(count);
  Array<KeyedIndex> buffer(count);
  serial_loop(count, [&](std::size_t i) { items[i] = {to_sort_key(keys[i]), indices[i]}; });
  const KeyedIndex* const sorted = radix_sort(items.data(), buffer.data(), count, varying_bits,
                                              [](const KeyedIndex& item) { return item.key; });
  serial_loop(count, [&](std::size_t i) { indices[i] = sorted[i].index; });
}

}  // namespace femtobarn
