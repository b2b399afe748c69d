#pragma once

#include <bit>

#include "femtobarn/core/device.hpp"

namespace femtobarn {

/// Whether this build has the vectorised code for `set`.
constexpr bool is_compiled(InstructionSet set) {
  return (FEMTOBARN_INSTRUCTION_SET_MASK >> static_cast<int>(set) & 1) != 0;
}

inline constexpr auto lowest_instruction_set =
    static_cast<InstructionSet>(std::countr_zero(unsigned{FEMTOBARN_INSTRUCTION_SET_MASK}));

/// Calls `body.operator()<set>()`.
///
/// Vectorised code lives in files named *.simd.cpp, which are compiled once for each instruction
/// set. Only symbols with the set as a template argument are visible outside those files:
///
///     template <InstructionSet> void scale(double* x);              // scale.hpp
///
///     template <InstructionSet> void scale(double* x) { ... }       // scale.simd.cpp
///     template void scale<simd::instruction_set>(double* x);
///
///     dispatch(set, [&]<InstructionSet I>() { scale<I>(x); });      // the caller
///
/// Such a file must have no global that is initialised at run time: that would run on every CPU.
template <class Body>
decltype(auto) dispatch_instruction_set([[maybe_unused]] InstructionSet set, const Body& body) {
  using enum InstructionSet;
  if constexpr (is_compiled(avx512) && lowest_instruction_set != avx512) {
    if (set == avx512) return body.template operator()<avx512>();
  }
  if constexpr (is_compiled(avx2) && lowest_instruction_set != avx2) {
    if (set == avx2) return body.template operator()<avx2>();
  }
  return body.template operator()<lowest_instruction_set>();
}

}  // namespace femtobarn
