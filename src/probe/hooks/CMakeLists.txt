# The hooks in front of NCCL, RCCL and MPI, and their handlers in the plugin.
foreach(library nccl mpi)
  set(hooks ringside-hooks-${library})
  add_library(${hooks} MODULE forward.cc ${library}_hooks.cc)
  target_link_libraries(${hooks} PRIVATE ringside_options -lgcc)
  target_compile_options(${hooks} PRIVATE ${RINGSIDE_PROBE_FLAGS} -fno-sanitize=all)
  # Its symbols have no versions, so that any C library will do. Before glibc 2.34, dlsym is in libdl.
  target_link_options(${hooks} PRIVATE -nostdlib -fno-sanitize=all
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--no-as-needed,-l:libdl.so.2)
  install(TARGETS ${hooks} LIBRARY DESTINATION lib)
endforeach()

target_sources(ringside-nccl PRIVATE handlers.cc nccl_handlers.cc ../mpi/calls.cc ../mpi/families.cc)
foreach(family IN LISTS RINGSIDE_MPI_FAMILIES)
  add_library(ringside_${family} OBJECT ../mpi/handlers.cc)
  set_target_properties(ringside_${family} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_definitions(ringside_${family} PRIVATE RINGSIDE_MPI_FAMILY=${family} OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_compile_options(ringside_${family} PRIVATE ${RINGSIDE_PROBE_FLAGS})
  target_include_directories(ringside_${family} SYSTEM PRIVATE ${${family}_INCLUDE_DIRS})
  target_link_libraries(ringside_${family} PRIVATE ringside_options)
  target_link_libraries(ringside-nccl PRIVATE ringside_${family})
endforeach()
