find_package(benchmark REQUIRED)

foreach(engine IN LISTS FEMTOBARN_ENGINES)
  file(GLOB sources CONFIGURE_DEPENDS ${engine}*.cpp)
  if(sources)
    add_executable(bench_${engine} ${sources})
    target_link_libraries(bench_${engine} PRIVATE femtobarn femtobarn_options benchmark::benchmark_main)
  endif()
endforeach()
