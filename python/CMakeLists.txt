find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

femtobarn_sim_files(sources bindings/sim_)
foreach(part IN ITEMS core ${FEMTOBARN_ENGINES})
  file(GLOB files CONFIGURE_DEPENDS bindings/${part}*.cpp)
  list(APPEND sources ${files})
endforeach()
nanobind_add_module(_native NB_SUPPRESS_WARNINGS bindings/module.cpp ${sources})
target_link_libraries(_native PRIVATE femtobarn femtobarn_options)
# Keeps the static CUDA runtime apart from the ones that CuPy, PyTorch and JAX load.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION femtobarn)
else()
  # Makes <build>/python a folder that Python can import the package from.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/femtobarn)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/femtobarn femtobarn/*)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/femtobarn/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
