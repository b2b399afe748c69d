set(layers core ${FEMTOBARN_ENGINES})
if("stats" IN_LIST FEMTOBARN_ENGINES)
  list(APPEND layers graph minimize)
else()
  list(APPEND layers graph/expression)  # for cuts and computed columns
endif()
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp ${layer}/*.cu)
  femtobarn_add_sources(${layer} ${sources})
endforeach()
foreach(set IN LISTS femtobarn_instruction_sets)
  if(TARGET femtobarn_minimize_${set})
    target_link_libraries(femtobarn_minimize_${set} PRIVATE Eigen3::Eigen)
  endif()
endforeach()
femtobarn_list_sim_files(sources sim/)
femtobarn_add_sources(sim ${sources})

set_source_files_properties(core/device.cpp TARGET_DIRECTORY femtobarn PROPERTIES
  COMPILE_DEFINITIONS FEMTOBARN_VERSION="${PROJECT_VERSION}")
set_source_files_properties(core/cuda/inventory.cpp TARGET_DIRECTORY femtobarn PROPERTIES
  COMPILE_DEFINITIONS FEMTOBARN_CUDA_ARCHITECTURES="${femtobarn_cuda_architectures}")

if(CMAKE_CUDA_COMPILER AND "stats" IN_LIST FEMTOBARN_ENGINES)
  file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
    graph/*.cuh stats/*.cuh)
  femtobarn_embed_headers(graph/backend/cuda/headers.cpp.in ${kernel_headers})
  set_source_files_properties(graph/backend/cuda/compiler.cpp TARGET_DIRECTORY femtobarn PROPERTIES
    COMPILE_DEFINITIONS FEMTOBARN_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
endif()
