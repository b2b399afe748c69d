# Finds Eigen: that of the Python package cmeel-eigen, which pip installs for a build, or else the
# system's.
if(NOT Eigen3_DIR)
  find_package(Python QUIET COMPONENTS Interpreter)
endif()
if(Python_EXECUTABLE AND NOT Eigen3_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m cmeel cmake
    OUTPUT_VARIABLE femtobarn_cmeel_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(Eigen3 CONFIG QUIET HINTS ${femtobarn_cmeel_prefix})
if(NOT Eigen3_FOUND OR Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "Eigen 3.4 or later was not found. Install libeigen3-dev (Debian), eigen "
    "(conda-forge) or cmeel-eigen (pip), or set Eigen3_DIR.")
endif()
