#pragma once

// For *.simd.cpp files only.

#include <array>
#include <cstdint>

#include "core/simd.hpp"

namespace femtobarn::stats {

/// The CPU's counterpart of ScalarStrip. Its independent sums hide the latency of an addition.
struct SimdStrip {
  static constexpr std::size_t pack_count = 4;
  static constexpr std::uint32_t width = pack_count * simd::lanes;

  [[gnu::always_inline]] void add_product(double coefficient, const double* row) {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < pack_count; ++k)
      sums[k] += coefficient * simd::load(row + k * simd::lanes);
  }

  [[gnu::always_inline]] void store(double* elements) const {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < pack_count; ++k) simd::store(elements + k * simd::lanes, sums[k]);
  }

  std::array<simd::Pack, pack_count> sums{0.0, 0.0, 0.0, 0.0};
};

}  // namespace femtobarn::stats
