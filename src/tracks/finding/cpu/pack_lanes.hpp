#pragma once

// The lanes of a SIMD pack. For *.simd.cpp files only.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "tracks/finding/lanes.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace femtobarn::tracks::finding {

// AVX-512 has 8 lanes too, because most windows and lists would leave further lanes idle.
#ifdef __AVX2__
inline constexpr int pack_width = 8;
#else
inline constexpr int pack_width = 4;
#endif
using FloatPack = simd::stdx::simd<float, simd::stdx::simd_abi::deduce_t<float, pack_width>>;
using FloatVector [[gnu::vector_size(sizeof(FloatPack))]] = float;

template <>
struct LaneOperations<FloatPack> {
  template <class Record>
  FEMTOBARN_HOST_DEVICE static Quad<FloatPack> load(const Record* records,
                                                    const LaneIndices<FloatPack>& indices,
                                                    int quad) {
    using Row [[gnu::vector_size(16), gnu::may_alias]] = float;
    const auto load_row = [&](int lane) {
      return reinterpret_cast<const Row*>(records +
                                          static_cast<unsigned>(indices.lanes[lane]))[quad];
    };
    // Each half of a vector is transposed as a 4 x 4 matrix.
#ifdef __AVX2__
#define FEMTOBARN_SHUFFLE(x, y, a, b, c, d)                                                    \
  __builtin_shufflevector(x, y, a, (b) + ((b) & 4), (c) + ((c) & 4), (d) + ((d) & 4), (a) + 4, \
                          (b) + ((b) & 4) + 4, (c) + ((c) & 4) + 4, (d) + ((d) & 4) + 4)
    const auto load_rows = [&](int lane) {
      return FloatVector(_mm256_set_m128(load_row(lane + 4), load_row(lane)));
    };
#else
#define FEMTOBARN_SHUFFLE __builtin_shufflevector
    const auto load_rows = load_row;
#endif
    const FloatVector rows[] = {load_rows(0), load_rows(1), load_rows(2), load_rows(3)};
    const FloatVector low[] = {FEMTOBARN_SHUFFLE(rows[0], rows[1], 0, 4, 1, 5),
                               FEMTOBARN_SHUFFLE(rows[2], rows[3], 0, 4, 1, 5)};
    const FloatVector high[] = {FEMTOBARN_SHUFFLE(rows[0], rows[1], 2, 6, 3, 7),
                                FEMTOBARN_SHUFFLE(rows[2], rows[3], 2, 6, 3, 7)};
    return {__builtin_bit_cast(FloatPack, FEMTOBARN_SHUFFLE(low[0], low[1], 0, 1, 4, 5)),
            __builtin_bit_cast(FloatPack, FEMTOBARN_SHUFFLE(low[0], low[1], 2, 3, 6, 7)),
            __builtin_bit_cast(FloatPack, FEMTOBARN_SHUFFLE(high[0], high[1], 0, 1, 4, 5)),
            __builtin_bit_cast(FloatPack, FEMTOBARN_SHUFFLE(high[0], high[1], 2, 3, 6, 7))};
#undef FEMTOBARN_SHUFFLE
  }

  FEMTOBARN_HOST_DEVICE static FloatPack estimate_reciprocal_sqrt(const FloatPack& x) {
#ifdef __AVX2__
    return __builtin_bit_cast(FloatPack, _mm256_rsqrt_ps(__builtin_bit_cast(__m256, x)));
#else
    return reciprocal_sqrt(x);
#endif
  }

  FEMTOBARN_HOST_DEVICE static unsigned to_bits(const Mask<FloatPack>& mask) {
#if defined(__AVX512F__)
    return __builtin_bit_cast(std::uint8_t, mask);
#elif defined(__AVX2__)
    return _mm256_movemask_ps(__builtin_bit_cast(__m256, mask));
#else
    unsigned bits = 0;
    for (int lane = 0; lane < pack_width; ++lane) bits |= mask[lane] ? 1U << lane : 0;
    return bits;
#endif
  }
};

struct PackLanes {
  using Real = FloatPack;
  static constexpr int width = pack_width;
  static constexpr bool predicts_branches = true;

  class Selection {
   public:
    FEMTOBARN_HOST_DEVICE explicit Selection(const Mask<Real>& mask)
        : bits_(LaneOperations<Real>::to_bits(mask)), count(std::popcount(bits_)) {}

    FEMTOBARN_HOST_DEVICE void store(float* column, const Real& values) const {
      const std::array<std::uint8_t, width>& lanes = permutations[bits_];
#ifdef __AVX2__
      const __m256i permutation =
          _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(lanes.data())));
      _mm256_storeu_ps(column,
                       _mm256_permutevar8x32_ps(__builtin_bit_cast(__m256, values), permutation));
#else
      const auto source = __builtin_bit_cast(std::array<float, width>, values);
      for (int i = 0; i < width; ++i) column[i] = source[lanes[i]];
#endif
    }

   private:
    /// The indices of the set bits of each mask.
    static constexpr auto permutations = [] {
      std::array<std::array<std::uint8_t, width>, 1 << width> table{};
      for (unsigned bits = 0; bits < table.size(); ++bits) {
        for (int lane = 0, count = 0; lane < width; ++lane) {
          if ((bits >> lane & 1U) != 0) table[bits][count++] = lane;
        }
      }
      return table;
    }();

    unsigned bits_;

   public:
    int count;
  };

  FEMTOBARN_HOST_DEVICE static Real get_indices() {
    return generate_lanes<Real>([](int lane) { return lane; });
  }
  FEMTOBARN_HOST_DEVICE static Real load(const float* column) {
    return {column, simd::stdx::element_aligned};
  }
  FEMTOBARN_HOST_DEVICE static void store(float* column, const Real& values) {
    values.copy_to(column, simd::stdx::element_aligned);
  }
  FEMTOBARN_HOST_DEVICE static bool any(const Mask<Real>& mask) {
    return LaneOperations<Real>::to_bits(mask) != 0;
  }
  template <class Body>
  FEMTOBARN_HOST_DEVICE static void for_each(int count, const Body& body) {
    for (int i = 0; i < count; ++i) body(i);
  }
  FEMTOBARN_HOST_DEVICE static void synchronize() {}

  FEMTOBARN_HOST_DEVICE static int get_share(const Job& /*job*/) { return 0; }
  FEMTOBARN_HOST_DEVICE static int get_share_count(const Job& /*job*/) { return 1; }
  FEMTOBARN_HOST_DEVICE static void merge_shares(const Job& /*job*/, auto& /*best*/) {}
};

}  // namespace femtobarn::tracks::finding
