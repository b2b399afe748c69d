#pragma once

// Mathematical functions for formulas that are templates on their number type: a scalar, on the
// host or in a CUDA thread, or a SIMD pack. Call these functions qualified, as in math::exp(x), and
// branch with math::select.

// NVRTC has no standard library. It has the functions of <cmath>, in the global namespace.
#ifdef __CUDACC_RTC__
namespace std {
template <class T>
using type_identity_t = T;
template <class T>
constexpr bool is_arithmetic_v = true;
using ::abs, ::copysign, ::floor, ::isfinite, ::sqrt, ::acos, ::asin, ::asinh, ::atan, ::atan2,
    ::cos, ::sin;
using ::erf, ::erfc, ::exp, ::expm1, ::log, ::log1p;
}  // namespace std
#else
#include <cmath>
#include <concepts>
#include <type_traits>
#endif

#ifdef FEMTOBARN_INSTRUCTION_SET
#include "core/simd.hpp"
#endif

/// Marks a function that both the host and a CUDA thread can call.
#ifdef __CUDACC__
#define FEMTOBARN_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define FEMTOBARN_HOST_DEVICE [[gnu::always_inline]] inline
#endif

namespace femtobarn::math {

using std::abs, std::copysign, std::floor, std::isfinite, std::sqrt;
using std::acos, std::asin, std::asinh, std::atan, std::atan2, std::cos, std::sin;
using std::erf, std::erfc, std::exp, std::expm1, std::log, std::log1p;

template <class T>
FEMTOBARN_HOST_DEVICE T select(bool condition, T if_true, std::type_identity_t<T> if_false) {
  return condition ? if_true : if_false;
}

template <class T>
  requires std::is_arithmetic_v<T>
FEMTOBARN_HOST_DEVICE T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
  requires std::is_arithmetic_v<T>
FEMTOBARN_HOST_DEVICE T max(T a, T b) {
  return a < b ? b : a;
}

FEMTOBARN_HOST_DEVICE bool any(bool condition) { return condition; }
FEMTOBARN_HOST_DEVICE bool all(bool condition) { return condition; }

template <class T>
FEMTOBARN_HOST_DEVICE T square(const T& x) {
  return x * x;
}

}  // namespace femtobarn::math
