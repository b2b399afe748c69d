find_package(GTest REQUIRED)
find_package(Minuit2 CONFIG QUIET)

# One program for the core, one for each engine, and one for the adapter to Minuit2.
set(parts core ${FEMTOBARN_ENGINES})
if(Minuit2_FOUND AND "stats" IN_LIST parts)
  list(APPEND parts minuit2)
endif()
foreach(part IN LISTS parts)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  if(sources)
    add_executable(test_${part} ${sources})
    set_target_properties(test_${part} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_include_directories(test_${part} PRIVATE .)
    target_compile_options(test_${part} PRIVATE -O1)  # halves the time to compile them
    target_link_libraries(test_${part} PRIVATE femtobarn femtobarn_options GTest::gtest_main)
    add_test(NAME ${part} COMMAND test_${part} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endforeach()
if(TARGET test_minuit2)
  target_link_libraries(test_minuit2 PRIVATE Minuit2::Minuit2)
endif()

# The manual's C++ must run, and an outside project must build against the installed library.
if(FEMTOBARN_ENGINES STREQUAL "stats;tracks;calo" AND NOT FEMTOBARN_SANITIZE)
  include(snippets.cmake)
  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
  add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR}
    --component development --prefix ${prefix})
  add_test(NAME example COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR}/examples/cpp ${CMAKE_CURRENT_BINARY_DIR}/example
    --build-generator ${CMAKE_GENERATOR} --build-makeprogram ${CMAKE_MAKE_PROGRAM}
    --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    --test-command ${CMAKE_CTEST_COMMAND} --output-on-failure --no-tests=error)
  set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
  set_tests_properties(example PROPERTIES FIXTURES_REQUIRED installed)
endif()
