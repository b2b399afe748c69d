#pragma once

#include "femtobarn/core/device.hpp"

namespace femtobarn {

/// The best instruction set that this CPU has and that this compiler translates correctly.
inline InstructionSet detect_instruction_set() {
#ifdef __x86_64__
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")))
    return InstructionSet::baseline;
#ifndef __clang__  // compiled by Clang, the AVX-512 packs of libstdc++ 12 give wrong results
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return InstructionSet::avx512;
#endif
  return InstructionSet::avx2;
#else
  return InstructionSet::baseline;
#endif
}

}  // namespace femtobarn
