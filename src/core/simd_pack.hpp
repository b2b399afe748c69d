#pragma once

// The SIMD pack. For *.simd.cpp files only (see dispatch.hpp).

#include <cmath>
#include <cstddef>

// GCC 12 warns about the placeholders in its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <experimental/simd>
#pragma GCC diagnostic pop

#include "femtobarn/core/device.hpp"

namespace femtobarn::simd {

namespace stdx = std::experimental;

inline constexpr InstructionSet instruction_set = InstructionSet::FEMTOBARN_INSTRUCTION_SET;

template <class T>
using PackOf = stdx::native_simd<T>;
using Pack = PackOf<double>;
using Mask = Pack::mask_type;
inline constexpr std::size_t lanes = Pack::size();

template <class T>
[[gnu::always_inline]] inline PackOf<T> load(const T* from) {
  return {from, stdx::element_aligned};
}

template <class T>
[[gnu::always_inline]] inline void store(T* to, const PackOf<T>& value) {
  value.copy_to(to, stdx::element_aligned);
}

}  // namespace femtobarn::simd

namespace femtobarn::math {

using simd::stdx::abs;
using simd::stdx::copysign;
using simd::stdx::floor;
using simd::stdx::isfinite;
using simd::stdx::max;
using simd::stdx::min;
using simd::stdx::sqrt;

template <class T, class Abi>
[[gnu::always_inline]] inline simd::stdx::simd<T, Abi> select(
    const simd::stdx::simd_mask<T, Abi>& condition,
    const std::type_identity_t<simd::stdx::simd<T, Abi>>& if_true,
    std::type_identity_t<simd::stdx::simd<T, Abi>> if_false) {
  where(condition, if_false) = if_true;
  return if_false;
}

template <class T, class Abi>
[[gnu::always_inline]] inline bool any(const simd::stdx::simd_mask<T, Abi>& mask) {
  return any_of(mask);
}

template <class T, class Abi>
[[gnu::always_inline]] inline bool all(const simd::stdx::simd_mask<T, Abi>& mask) {
  return all_of(mask);
}

}  // namespace femtobarn::math
