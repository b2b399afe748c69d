# These checks keep each of the packs' thousands of temporaries in memory, and a file then takes
# many minutes to compile. Bounds, lifetimes on the heap and arithmetic are still checked.
set(femtobarn_unchecked_in_simd -fno-sanitize-address-use-after-scope
  -fno-sanitize=null,pointer-overflow,object-size,alignment,vptr)

# Compiles `sources` once for each instruction set and adds the objects to the library.
#
# The linker keeps one copy of each inline function, and could give baseline code the AVX-512 copy
# of, say, std::sort. So the objects of one set are merged, and every symbol is made local except
# those that have the set as a template argument.
function(femtobarn_add_simd_sources name)
  foreach(set IN LISTS femtobarn_instruction_sets)
    list(FIND femtobarn_all_instruction_sets ${set} number)
    set(objects femtobarn_${name}_${set})
    add_library(${objects} OBJECT ${ARGN})
    target_link_libraries(${objects} PRIVATE femtobarn_options)
    target_compile_definitions(${objects} PRIVATE FEMTOBARN_INSTRUCTION_SET=${set})
    target_compile_options(${objects} PRIVATE ${femtobarn_flags_${set}}
      $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
    if(FEMTOBARN_SANITIZE)
      set_property(SOURCE ${ARGN} PROPERTY COMPILE_OPTIONS ${femtobarn_unchecked_in_simd})
    endif()
    set(merged ${PROJECT_BINARY_DIR}/${objects}.o)
    add_custom_command(OUTPUT ${merged}
      COMMAND ${CMAKE_LINKER} -r --force-group-allocation $<TARGET_OBJECTS:${objects}> -o ${merged}
      COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=*InstructionSetE${number}E*
              --keep-global-symbol=DW.ref.* ${merged}
      DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
      COMMAND_EXPAND_LISTS VERBATIM)
    add_custom_target(${objects}_merged DEPENDS ${merged})
    add_dependencies(femtobarn ${objects}_merged)
    target_sources(femtobarn PRIVATE ${merged})
  endforeach()
endfunction()

# Adds the sources of one layer to the library. Those named *.simd.cpp are compiled for each
# instruction set, and those under cuda/ only if CUDA is on. The other C++ files of a layer form one
# translation unit, which instantiates the standard library once instead of once for each file. Each
# directory of stats/ is a unit, and the files under cuda/ are a further one.
function(femtobarn_add_sources layer)
  set(plain ${ARGN})
  set(simd ${ARGN})
  list(FILTER simd INCLUDE REGEX "\\.simd\\.cpp$")
  list(FILTER plain EXCLUDE REGEX "\\.simd\\.cpp$")
  foreach(source IN LISTS plain)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR}/src ${source})
    string(REGEX MATCH "^(stats/)?[a-z_]+" directory ${path})
    if(FEMTOBARN_SANITIZE)  # instrumented code compiles faster in smaller units
      cmake_path(GET path PARENT_PATH directory)
    endif()
    string(MAKE_C_IDENTIFIER ${directory} group)
    if(path MATCHES "/cuda/")
      if(NOT CMAKE_CUDA_COMPILER)
        continue()
      endif()
      set(group ${layer}_cuda)
    endif()
    target_sources(femtobarn PRIVATE ${source})
    if(path MATCHES "\\.cpp$")
      set_source_files_properties(${source} TARGET_DIRECTORY femtobarn PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  if(simd)
    femtobarn_add_simd_sources(${layer} ${simd})
  endif()
endfunction()

# Compiles `template` with @entries@ set to the name and the text of each of the headers, and of
# every header of src/ that they include. NVRTC reads them from there.
function(femtobarn_embed_headers template)
  set(pending ${ARGN})
  set(entries "")
  while(pending)
    list(POP_FRONT pending name)
    set(path ${PROJECT_SOURCE_DIR}/src/${name})
    if(name IN_LIST embedded OR NOT EXISTS ${path})
      continue()
    endif()
    list(APPEND embedded ${name})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
    file(STRINGS ${path} includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]*)\".*" "\\1")
    list(APPEND pending ${includes})
  endwhile()
  configure_file(${template} embedded_headers.cpp @ONLY)
  target_sources(femtobarn PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp)
endfunction()

# Sets `out` to the files that match <stem>*.cpp for the simulation's parts whose engines are built.
function(femtobarn_list_sim_files out stem)
  set(patterns ${stem}decays*.cpp)
  if("tracks" IN_LIST FEMTOBARN_ENGINES)
    list(APPEND patterns ${stem}tracker*.cpp)
  endif()
  if("calo" IN_LIST FEMTOBARN_ENGINES)
    list(APPEND patterns ${stem}calorimeter*.cpp)
  endif()
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(${out} ${files} PARENT_SCOPE)
endfunction()
