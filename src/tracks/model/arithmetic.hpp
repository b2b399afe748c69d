#pragma once

// The elementary functions of the fits' inner loops, for a double, a float or a SIMD pack.

#include <cstdint>

#include "core/number.hpp"
#include "core/symmetric_eigen.hpp"

// Unrolling makes every index of a small matrix a constant, so that it can be held in registers.
// FEMTOBARN_OUT_OF_LINE marks a large function template that is compiled once for all its callers.
// FEMTOBARN_STAGE does so only on the CPU, where GCC would optimise the function again at each
// level of inlining. A GPU inlines it, so that its arguments stay in registers.
// FEMTOBARN_INLINE_LATE avoids that cost too, and is inlined by the outermost, flattened caller.
//
// Local structures of T are not declared const: GCC 12 would keep a copy of each on the stack.
#ifdef __CUDACC__
#define FEMTOBARN_UNROLL _Pragma("unroll")
#define FEMTOBARN_NO_UNROLL _Pragma("unroll 1")
#define FEMTOBARN_OUT_OF_LINE __device__ __noinline__
#define FEMTOBARN_STAGE FEMTOBARN_HOST_DEVICE
#define FEMTOBARN_INLINE_LATE FEMTOBARN_HOST_DEVICE
#else
#define FEMTOBARN_UNROLL _Pragma("GCC unroll 32")
#define FEMTOBARN_NO_UNROLL _Pragma("GCC unroll 1")
#define FEMTOBARN_OUT_OF_LINE [[gnu::noinline, gnu::flatten]]
#define FEMTOBARN_STAGE FEMTOBARN_OUT_OF_LINE
#define FEMTOBARN_INLINE_LATE inline
#endif

namespace femtobarn::tracks {

using math::square;

/// The result of comparing two T: a bool, or a SIMD mask.
template <class T>
using Mask = decltype(T() < T());

/// The type of one lane of T.
template <class T>
using Scalar = eigen_detail::Scalar<T>;

template <class T>
inline constexpr int lane_count = sizeof(T) / sizeof(Scalar<T>);  // NOLINT(*-sizeof-expression)

/// Returns `value`, rounded to the precision of T, in every lane.
template <class T>
FEMTOBARN_HOST_DEVICE T broadcast(double value) {
  return T(static_cast<Scalar<T>>(value));
}

template <class T>
FEMTOBARN_HOST_DEVICE Scalar<T> get_lane(const T& x, [[maybe_unused]] int lane) {
  if constexpr (std::is_arithmetic_v<T>) {
    return x;
  } else {
    return x[lane];
  }
}

/// Returns the T whose lanes are `function(0)`, `function(1)` and so on.
template <class T, class Function>
FEMTOBARN_HOST_DEVICE T generate_lanes(const Function& function) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(function(0));
  } else {
    return T([&](auto lane) { return static_cast<Scalar<T>>(function(static_cast<int>(lane))); });
  }
}

/// Converts each lane of `x` to the type of `target`.
template <class Element, class T>
FEMTOBARN_HOST_DEVICE void store_lanes(Element (&target)[lane_count<T>], const T& x) {
  if constexpr (std::is_arithmetic_v<T>) {
    target[0] = static_cast<Element>(x);
  } else {
#ifndef __CUDACC__
    using Source [[gnu::vector_size(sizeof(T))]] = Scalar<T>;
    using Target [[gnu::vector_size(sizeof(target))]] = Element;
    const Target converted = __builtin_convertvector(__builtin_bit_cast(Source, x), Target);
    __builtin_memcpy(target, &converted, sizeof(target));
#endif
  }
}

/// Returns the larger of `x` and `minimum`. An `x` that is NaN is returned unchanged.
template <class T>
FEMTOBARN_HOST_DEVICE T clamp_below(const T& x, const std::type_identity_t<T>& minimum) {
  return math::select(x < minimum, minimum, x);
}

/// Sets `target` to `value` in the lanes in which `mask` is true.
template <class T>
FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, T& target, const T& value) {
  target = math::select(mask, value, target);
}

/// assign_where for a `target` that is a mask itself.
template <class MaskType>
FEMTOBARN_HOST_DEVICE void assign_mask_where(const MaskType& mask, MaskType& target,
                                             const MaskType& value) {
  target = (mask && value) || (!mask && target);
}

template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> broadcast_vector(const double (&components)[3]) {
  return {T(components[0]), T(components[1]), T(components[2])};
}

/// 1 / x within 1e-11, for a normal number x. That suffices for geometry and weights, and CUDA's
/// own division costs four times as much. With `Exact`, the error is a few ulp.
template <bool Exact = false, class T>
FEMTOBARN_HOST_DEVICE T reciprocal(const T& x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    return __fdividef(1, x);
  } else {
    double estimate;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
    const double error = 1 - x * estimate;
    return estimate + estimate * (Exact ? error + error * error : error);
  }
#else
  return 1 / x;
#endif
}

template <class T>
FEMTOBARN_HOST_DEVICE T exact_reciprocal(const T& x) {
  return reciprocal<true>(x);
}

/// 1 / sqrt(x) within a few ulp: projecting an elongated covariance needs exact unit vectors.
template <class T>
FEMTOBARN_HOST_DEVICE T reciprocal_sqrt(const T& x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    return rsqrtf(x);
  } else {
    double estimate;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
    const double error = 1 - x * estimate * estimate;
    return estimate + estimate * error * (0.5 + 0.375 * error);
  }
#else
  return 1 / math::sqrt(x);
#endif
}

/// sqrt(x) within a few ulp, for a positive normal number x. CUDA's own function is slower.
template <class T>
FEMTOBARN_HOST_DEVICE T positive_sqrt(const T& x) {
#ifdef __CUDA_ARCH__
  return x * reciprocal_sqrt(x);
#else
  return math::sqrt(x);
#endif
}

/// One unsigned integer for each lane of T, of the same size.
template <class T>
struct BitPattern {
  using Word = std::conditional_t<sizeof(Scalar<T>) == 4, std::uint32_t, std::uint64_t>;
  using type [[gnu::vector_size(sizeof(T))]] = Word;
};
template <>
struct BitPattern<double> {
  using type = std::uint64_t;
};
template <>
struct BitPattern<float> {
  using type = std::uint32_t;
};

/// log2 x within 3e-5 for x > 0, and finite for 0. Here and in other inner loops, constants that
/// need not be exact have at most 21 significant bits, which fit a GPU's immediate operand.
template <class T>
FEMTOBARN_HOST_DEVICE T approximate_log2(const T& x) {
  const auto bits = __builtin_bit_cast(typename BitPattern<T>::type, x);
  T exponent;
  T m;
  if constexpr (sizeof(Scalar<T>) == 4) {
    exponent = __builtin_bit_cast(T, (bits >> 23U) | 0x4B000000U) - (0x1p23F + 127);
    m = __builtin_bit_cast(T, (bits & 0x007FFFFFU) | 0x3F800000U);
  } else {
    exponent = (__builtin_bit_cast(T, (bits >> 52U) | 0x4330000000000000U) - 0x1p52) - 1023;
    m = __builtin_bit_cast(T, (bits & 0x000FFFFFFFFFFFFFU) | 0x3FF0000000000000U);
  }
  const T series =
      (((0x1.604bfp-5F * m - 0x1.9c2c8p-2F) * m + 0x1.96e7dp+0F) * m - 0x1.beb45p+1F) * m +
      0x1.43101p+2F;
  return (series * m - 0x1.64dacp+1F) + exponent;
}

}  // namespace femtobarn::tracks
