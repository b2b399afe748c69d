# Enables CUDA where nvcc is found. Afterwards CMAKE_CUDA_COMPILER is true if and only if it is on.
if(FEMTOBARN_NATIVE)
  find_program(FEMTOBARN_NVIDIA_SMI nvidia-smi)  # the driver installs it
endif()
if(FEMTOBARN_CUDA AND (FEMTOBARN_NVIDIA_SMI OR NOT FEMTOBARN_NATIVE))
  include(CheckLanguage)
  check_language(CUDA)
else()
  set(CMAKE_CUDA_COMPILER "")
endif()

if(CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES OFF)
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  set(CMAKE_CUDA_STANDARD 20)
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake knows nvcc's flag only from 3.25.2 on
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    # One pass of the compiler's front end gives machine code for Hopper, and PTX that the driver
    # compiles for any other card from Turing on.
    string(APPEND CMAKE_CUDA_FLAGS " -gencode=arch=compute_75,code=[compute_75,sm_90]")
    set(femtobarn_cuda_architectures 75-virtual 90-real)
  elseif(CMAKE_CUDA_ARCHITECTURES MATCHES "^(all|all-major|native)$")
    string(TOUPPER ${CMAKE_CUDA_ARCHITECTURES} keyword)
    string(REPLACE - _ keyword ${keyword})
    set(femtobarn_cuda_architectures ${CMAKE_CUDA_ARCHITECTURES_${keyword}})
  else()
    set(femtobarn_cuda_architectures ${CMAKE_CUDA_ARCHITECTURES})
  endif()
  # The library compares each GPU with this list.
  list(JOIN femtobarn_cuda_architectures , femtobarn_cuda_architectures)
endif()
