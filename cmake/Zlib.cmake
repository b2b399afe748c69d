# Finds zlib, which unpacks geometry files: the system's, or else that of the Python package
# cmeel-zlib, which pip installs for a build. Include this file after Eigen.cmake.
#
# The static libraries of both are not position-independent, so the shared one is linked. At run
# time the loader then takes the system's libz.so.1, which every manylinux platform provides.
find_path(FEMTOBARN_ZLIB_INCLUDE_DIR zlib.h PATHS ${femtobarn_cmeel_prefix} PATH_SUFFIXES include)
find_library(FEMTOBARN_ZLIB_LIBRARY NAMES libz.so libz.so.1
  PATHS ${femtobarn_cmeel_prefix} PATH_SUFFIXES lib64 lib)
if(NOT FEMTOBARN_ZLIB_INCLUDE_DIR OR NOT FEMTOBARN_ZLIB_LIBRARY)
  message(FATAL_ERROR "zlib was not found. Install zlib1g-dev (Debian), zlib (conda-forge) or "
    "cmeel-zlib (pip), or set FEMTOBARN_ZLIB_INCLUDE_DIR and FEMTOBARN_ZLIB_LIBRARY.")
endif()

target_include_directories(femtobarn SYSTEM PRIVATE ${FEMTOBARN_ZLIB_INCLUDE_DIR})
# The installed package names the library by its soname, so it needs no development files of zlib.
target_link_libraries(femtobarn PRIVATE
  $<BUILD_INTERFACE:${FEMTOBARN_ZLIB_LIBRARY}> $<INSTALL_INTERFACE:-l:libz.so.1>)
