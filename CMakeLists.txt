cmake_minimum_required(VERSION 3.25)
project(femtobarn VERSION 0.2.0 LANGUAGES CXX)

set(FEMTOBARN_ENGINES "stats;tracks;calo" CACHE STRING "The engines to build")
option(FEMTOBARN_CUDA "Build the GPU code, if nvcc is found" ON)
option(FEMTOBARN_NATIVE "Build only for the instruction set and the devices of this machine" OFF)
option(FEMTOBARN_PYTHON "Build the Python module" OFF)
option(FEMTOBARN_TESTS "Build the C++ tests (needs GoogleTest)" OFF)
option(FEMTOBARN_BENCHMARKS "Build the C++ benchmarks (needs Google Benchmark)" OFF)
option(FEMTOBARN_WERROR "Treat compiler warnings as errors" OFF)
option(FEMTOBARN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(OpenMP REQUIRED COMPONENTS CXX)
include(cmake/Cuda.cmake)
include(cmake/Eigen.cmake)
include(cmake/InstructionSets.cmake)
include(cmake/Sources.cmake)

# What every translation unit of the project compiles with. Never -ffast-math: NaN has a meaning.
add_library(femtobarn_options INTERFACE)
target_include_directories(femtobarn_options INTERFACE include src)
target_compile_definitions(femtobarn_options INTERFACE
  FEMTOBARN_CUDA=$<BOOL:${CMAKE_CUDA_COMPILER}>
  FEMTOBARN_INSTRUCTION_SET_MASK=${femtobarn_instruction_set_mask})
target_compile_options(femtobarn_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-math-errno;-fno-semantic-interposition;-fopenmp-simd>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall,-Wextra,-Wno-unknown-pragmas>")
# GCC takes a .cpp file for a header when it is part of a larger translation unit.
target_compile_options(femtobarn_options INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
if(FEMTOBARN_WERROR)
  target_compile_options(femtobarn_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()

if(FEMTOBARN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(femtobarn_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-O1;-g1>")
  target_compile_definitions(femtobarn_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(femtobarn_options INTERFACE ${sanitizers})
endif()

add_library(femtobarn STATIC)
add_library(femtobarn::femtobarn ALIAS femtobarn)
set_target_properties(femtobarn PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_features(femtobarn PUBLIC cxx_std_20)
target_include_directories(femtobarn PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(femtobarn PRIVATE
  $<BUILD_INTERFACE:femtobarn_options> $<BUILD_INTERFACE:Eigen3::Eigen>
  OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
if(CMAKE_CUDA_COMPILER)
  target_link_libraries(femtobarn PRIVATE CUDA::cudart_static)
endif()

# Shortens the demo's build. The full build has none, because clang-tidy reads its commands.
if(FEMTOBARN_NATIVE)
  set(standard_headers algorithm array cmath functional map memory mutex numeric optional set span
    sstream string unordered_map variant vector)
  list(TRANSFORM standard_headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(femtobarn PRIVATE ${standard_headers})
endif()

if("calo" IN_LIST FEMTOBARN_ENGINES)
  include(cmake/Zlib.cmake)
endif()

add_subdirectory(src)
include(cmake/Install.cmake)

if(FEMTOBARN_PYTHON)
  add_subdirectory(python)
endif()
if(FEMTOBARN_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(FEMTOBARN_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
