#pragma once

// Transposition between rows in memory, one for each lane, and SIMD packs.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/simd.hpp"
#include "tracks/model/arithmetic.hpp"

namespace femtobarn::tracks::cpu {

using simd::Pack;
inline constexpr int lane_count = static_cast<int>(simd::lanes);

/// For each lane, the index of its track or of that track's first hit.
using LaneIndices = std::array<std::int64_t, lane_count>;

template <class Element>
struct VectorType {
  using type [[gnu::vector_size(lane_count * sizeof(Element))]] = Element;
};
template <class Element>
using Vector = typename VectorType<Element>::type;

template <class Element>
[[gnu::always_inline]] inline Vector<double> load_as_double(const Element* source) {
  return __builtin_bit_cast(Vector<double>, Pack(source, simd::stdx::element_aligned));
}

/// Stores the low byte of each lane. GCC would extract the lanes one by one for a conversion.
template <std::size_t... Byte>
[[gnu::always_inline]] inline void store_low_bytes(void* target, const Vector<std::int32_t>& value,
                                                   std::index_sequence<Byte...> /*bytes*/) {
  using Bytes [[gnu::vector_size(sizeof(value))]] = std::int8_t;
  constexpr std::size_t low_byte = std::endian::native == std::endian::little ? 0 : 3;
  const auto bytes = __builtin_bit_cast(Bytes, value);
  const Bytes packed = __builtin_shufflevector(bytes, bytes, (Byte % lane_count * 4 + low_byte)...);
  std::memcpy(target, &packed, lane_count);
}

template <class Element>
[[gnu::always_inline]] inline void store_converted(Element* target, const Vector<double>& value) {
  if constexpr (std::is_floating_point_v<Element>) {
    const auto converted = __builtin_convertvector(value, Vector<Element>);
    std::memcpy(target, &converted, sizeof(converted));
  } else if constexpr (sizeof(Element) == 1) {
    store_low_bytes(target, __builtin_convertvector(value, Vector<std::int32_t>),
                    std::make_index_sequence<4 * lane_count>());
  } else {
    static_assert(std::is_same_v<Element, std::int32_t>);
    const auto converted = __builtin_convertvector(value, Vector<std::int32_t>);
    std::memcpy(target, &converted, sizeof(converted));
  }
}

/// Exchanges the odd groups of `Width` lanes of `a` with the even groups of `b`.
template <std::size_t Width, std::size_t... Lane>
[[gnu::always_inline]] inline void exchange_lanes(Vector<double>& a, Vector<double>& b,
                                                  std::index_sequence<Lane...> /*lanes*/) {
  const Vector<double> even =
      __builtin_shufflevector(a, b, ((Lane & Width) != 0 ? Lane - Width + lane_count : Lane)...);
  b = __builtin_shufflevector(a, b, ((Lane & Width) != 0 ? Lane + lane_count : Lane + Width)...);
  a = even;
}

/// Transposes a square block in log2(lane_count) rounds, with one shuffle for each row and round.
template <int Width = 1>
[[gnu::always_inline]] inline void transpose_block(Vector<double> (&rows)[lane_count]) {
  if constexpr (Width < lane_count) {
    FEMTOBARN_UNROLL
    for (int i = 0; i < lane_count; ++i) {
      if ((i & Width) != 0) continue;
      exchange_lanes<Width>(rows[i], rows[i | Width], std::make_index_sequence<lane_count>());
    }
    transpose_block<2 * Width>(rows);
  }
}

/// Sets lane l of target[i] to source[indices[l] * width + i], for each i below `count`.
template <class Real>
[[gnu::always_inline]] inline void gather_rows(Pack* target, const Real* source,
                                               const LaneIndices& indices, int width, int count) {
  if (count < lane_count) {
    for (int i = 0; i < count; ++i) {
      target[i] =
          Pack([&](auto lane) { return static_cast<double>(source[indices[lane] * width + i]); });
    }
    return;
  }
  const Real* rows[lane_count];
  FEMTOBARN_UNROLL
  for (int i = 0; i < lane_count; ++i) rows[i] = source + indices[i] * width;
  const auto gather_block = [&](std::ptrdiff_t first) __attribute__((always_inline)) {
    Vector<double> block[lane_count];
    FEMTOBARN_UNROLL
    for (int i = 0; i < lane_count; ++i) block[i] = load_as_double(rows[i] + first);
    transpose_block(block);
    FEMTOBARN_UNROLL
    for (int i = 0; i < lane_count; ++i) target[first + i] = __builtin_bit_cast(Pack, block[i]);
  };
  const std::ptrdiff_t last = count - lane_count;
  for (std::ptrdiff_t first = 0; first < last; first += lane_count) gather_block(first);
  gather_block(last);  // which may overlap its predecessor
}

/// Sets target[indices[l] * Width + i] to lane l of source[i], for each i below `Width`.
template <int Width, class Real>
[[gnu::always_inline]] inline void scatter_rows(Real* target, const Pack (&source)[Width],
                                                LaneIndices indices) {
  static_assert(Width >= lane_count);
  FEMTOBARN_UNROLL
  for (int offset = 0; offset < Width; offset += lane_count) {
    const int first = std::min(offset, Width - lane_count);
    Vector<double> block[lane_count];
    FEMTOBARN_UNROLL
    for (int i = 0; i < lane_count; ++i) {
      block[i] = __builtin_bit_cast(Vector<double>, source[first + i]);
    }
    transpose_block(block);
    FEMTOBARN_UNROLL
    for (int i = 0; i < lane_count; ++i) {
      store_converted(target + indices[i] * Width + first, block[i]);
    }
  }
}

/// Sets target[indices[l] * stride] to lane l of `value`.
template <class Element>
[[gnu::always_inline]] inline void scatter_lanes(Element* target, const Pack& value,
                                                 const LaneIndices& indices, int stride = 1) {
  Element converted[lane_count];
  store_converted(converted, __builtin_bit_cast(Vector<double>, value));
  FEMTOBARN_UNROLL
  for (int i = 0; i < lane_count; ++i) target[indices[i] * stride] = converted[i];
}

}  // namespace femtobarn::tracks::cpu
