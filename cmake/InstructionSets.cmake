# Sets `femtobarn_instruction_sets` to those that the vectorised code is compiled for.

# In the order of `enum class InstructionSet`.
set(femtobarn_all_instruction_sets baseline avx2 avx512)
set(femtobarn_flags_avx2 -march=x86-64-v3)
set(femtobarn_flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
# GCC's generic tuning copies a struct of packs in 16-byte parts, which stalls the next wide load.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
  list(APPEND femtobarn_flags_avx2 -mmove-max=256 -mstore-max=256)
  list(APPEND femtobarn_flags_avx512 -mmove-max=512 -mstore-max=512)
endif()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(femtobarn_instruction_sets baseline)
elseif(FEMTOBARN_NATIVE)
  file(CONFIGURE OUTPUT detect_instruction_set.cpp CONTENT [[
#include "core/cpu_detection.hpp"
int main() { return static_cast<int>(femtobarn::detect_instruction_set()); }
]])
  try_run(femtobarn_native_index is_compiled SOURCES ${PROJECT_BINARY_DIR}/detect_instruction_set.cpp
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/src;${PROJECT_SOURCE_DIR}/include" NO_CACHE)
  list(GET femtobarn_all_instruction_sets ${femtobarn_native_index} femtobarn_instruction_sets)
else()
  set(femtobarn_instruction_sets ${femtobarn_all_instruction_sets})
endif()

# One bit for each of them, for src/core/dispatch.hpp.
set(femtobarn_instruction_set_mask 0)
foreach(set IN LISTS femtobarn_instruction_sets)
  list(FIND femtobarn_all_instruction_sets ${set} index)
  math(EXPR femtobarn_instruction_set_mask "${femtobarn_instruction_set_mask} | (1 << ${index})")
endforeach()
