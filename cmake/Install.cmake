# The library, its headers and the files for find_package(femtobarn). A wheel leaves them out.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(component COMPONENT development)
if(SKBUILD)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
set(config_directory ${CMAKE_INSTALL_LIBDIR}/cmake/femtobarn)

configure_file(cmake/femtobarnConfig.cmake.in femtobarnConfig.cmake @ONLY)
write_basic_package_version_file(femtobarnConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS femtobarn EXPORT femtobarnTargets
  ARCHIVE ${component}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/femtobarn TYPE INCLUDE ${component})
install(EXPORT femtobarnTargets NAMESPACE femtobarn:: DESTINATION ${config_directory} ${component})
install(FILES ${PROJECT_BINARY_DIR}/femtobarnConfig.cmake ${PROJECT_BINARY_DIR}/femtobarnConfigVersion.cmake
  DESTINATION ${config_directory} ${component})
