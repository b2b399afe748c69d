#pragma once

// The SIMD pack and its mathematical functions. For *.simd.cpp files only (see dispatch.hpp). The
// standard header's own forms of these functions are scalar.

#include "core/simd_pack.hpp"

// The minor version of glibc, if the compiler can call its libmvec.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define FEMTOBARN_LIBMVEC_VERSION __GLIBC_MINOR__
#else
#define FEMTOBARN_LIBMVEC_VERSION 0
#endif

#if FEMTOBARN_LIBMVEC_VERSION < 35
#include "core/simd_functions.hpp"
#endif

namespace femtobarn::simd {

/// Applies a scalar function to each lane, in a loop that the compiler turns into one libmvec call.
template <class Function>
[[gnu::always_inline]] inline Pack apply_lanewise(const Function& function, Pack a, Pack b = 0.0) {
  alignas(Pack) double x[lanes];
  alignas(Pack) double y[lanes];
  store(x, a);
  store(y, b);
#pragma omp simd
  for (std::size_t i = 0; i < lanes; ++i) x[i] = function(x[i], y[i]);
  return load(x);
}

}  // namespace femtobarn::simd

// libmvec's functions are within 4 ulp, but glibc declares them only under -ffast-math.
#define FEMTOBARN_VECTORISED extern "C" __attribute__((simd("notinbranch")))
#define FEMTOBARN_FROM_LIBMVEC(name)                                            \
  FEMTOBARN_VECTORISED double name(double) noexcept;                            \
  namespace femtobarn::math {                                                   \
  inline simd::Pack name(simd::Pack x) {                                        \
    return simd::apply_lanewise([](double a, double) { return ::name(a); }, x); \
  }                                                                             \
  }
#define FEMTOBARN_PORTABLE(name) \
  namespace femtobarn::math {    \
  using simd::portable::name;    \
  }

#define FEMTOBARN_GLIBC_22_FUNCTIONS(X) X(exp) X(log) X(sin) X(cos)
#define FEMTOBARN_GLIBC_35_FUNCTIONS(X) \
  X(expm1) X(log1p) X(erf) X(erfc) X(asin) X(acos) X(atan) X(asinh)

#if FEMTOBARN_LIBMVEC_VERSION >= 22
FEMTOBARN_GLIBC_22_FUNCTIONS(FEMTOBARN_FROM_LIBMVEC)
#else
FEMTOBARN_GLIBC_22_FUNCTIONS(FEMTOBARN_PORTABLE)
#endif

#if FEMTOBARN_LIBMVEC_VERSION >= 35
FEMTOBARN_GLIBC_35_FUNCTIONS(FEMTOBARN_FROM_LIBMVEC)
FEMTOBARN_VECTORISED double atan2(double, double) noexcept;

namespace femtobarn::math {
inline simd::Pack atan2(simd::Pack y, simd::Pack x) {
  return simd::apply_lanewise([](double a, double b) { return ::atan2(a, b); }, y, x);
}
}  // namespace femtobarn::math
#else
FEMTOBARN_GLIBC_35_FUNCTIONS(FEMTOBARN_PORTABLE)
FEMTOBARN_PORTABLE(atan2)
#endif

#undef FEMTOBARN_GLIBC_35_FUNCTIONS
#undef FEMTOBARN_GLIBC_22_FUNCTIONS
#undef FEMTOBARN_PORTABLE
#undef FEMTOBARN_FROM_LIBMVEC
#undef FEMTOBARN_VECTORISED
#undef FEMTOBARN_LIBMVEC_VERSION
