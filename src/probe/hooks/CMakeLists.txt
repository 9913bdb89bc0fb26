# The preloaded library, and the hooks that it has the plugin install.
# It is linked without the default libraries. Before glibc 2.34, dlsym is in libdl.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libdl.so.2 OUTPUT_VARIABLE libdl OUTPUT_STRIP_TRAILING_WHITESPACE)
add_library(ringside-hooks MODULE preload.cc)
target_link_libraries(ringside-hooks PRIVATE ringside_options ${libgcc})
set_target_properties(ringside-hooks PROPERTIES CXX_VISIBILITY_PRESET default)
target_compile_options(ringside-hooks PRIVATE ${RINGSIDE_PROBE_FLAGS} -fno-sanitize=all)
# Its symbols have no versions, so that any C library will do.
target_link_options(ringside-hooks PRIVATE -nostdlib -fno-sanitize=all
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,undefs,-z,now,--no-as-needed,${libdl})
install(TARGETS ringside-hooks LIBRARY DESTINATION lib)

target_sources(ringside-nccl PRIVATE install.cc nccl_hooks.cc runtime_hooks.cc ../mpi/families.cc)
set(torch_sources arguments.cc autograd.cc calls.cc exceptions.cc groups.cc stores.cc)
list(TRANSFORM torch_sources PREPEND ${RINGSIDE_SOURCES}/probe/torch/)
target_sources(ringside-nccl PRIVATE ${torch_sources})
set_source_files_properties(${torch_sources} TARGET_DIRECTORY ringside-nccl PROPERTIES UNITY_GROUP UnifiedSource_torch)

add_library(ringside-catch MODULE ../torch/catch.cc)
# By its path, so that a build with -static-libstdc++ still takes the shared one.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6 OUTPUT_VARIABLE libstdcxx OUTPUT_STRIP_TRAILING_WHITESPACE)
target_link_libraries(ringside-catch PRIVATE ringside_options)
target_link_options(ringside-catch PRIVATE LINKER:--no-as-needed,${libstdcxx})
set_target_properties(ringside-catch PROPERTIES CXX_VISIBILITY_PRESET default)
add_dependencies(ringside-nccl ringside-catch)
install(TARGETS ringside-catch LIBRARY DESTINATION lib)

# MPI 5's standard ABI needs no header.
foreach(family IN LISTS RINGSIDE_MPI_FAMILIES ITEMS standard)
  if(NOT RINGSIDE_MPI)
    break()
  endif()
  add_library(ringside_${family} OBJECT ../mpi/handlers.cc)
  set_target_properties(ringside_${family} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(ringside_${family} PRIVATE RINGSIDE_MPI_FAMILY=${family}
    RINGSIDE_MPI_IS_STANDARD=$<STREQUAL:${family},standard> OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_compile_options(ringside_${family} PRIVATE ${RINGSIDE_PROBE_FLAGS})
  target_include_directories(ringside_${family} SYSTEM PRIVATE ${${family}_INCLUDE_DIRS})
  target_link_libraries(ringside_${family} PRIVATE ringside_options)
  target_link_libraries(ringside-nccl PRIVATE ringside_${family})
endforeach()
