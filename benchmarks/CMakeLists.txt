# That of scale.py.
add_executable(ringside-benchmark-read read.cc)
target_link_libraries(ringside-benchmark-read PRIVATE ringside_storage)

# The programs that benchmarks/profiler.py and tracing.py run.
foreach(name busy calls regions)
  add_executable(ringside-benchmark-${name} ${name}.cc)
  target_compile_options(ringside-benchmark-${name} PRIVATE -O2 -g -fomit-frame-pointer)
  target_link_libraries(ringside-benchmark-${name} PRIVATE ringside_options)
endforeach()
target_link_libraries(ringside-benchmark-regions PRIVATE ringside::user)

# Those of recording.py and nccl_cost.py.
add_executable(ringside-benchmark-callbacks callbacks.cc)
add_library(ringside-benchmark-floor MODULE floor.cc)
add_library(ringside-benchmark-switch MODULE switch.cc)
foreach(name callbacks floor switch)
  target_compile_options(ringside-benchmark-${name} PRIVATE -O2)
  target_link_libraries(ringside-benchmark-${name} PRIVATE ringside_options ${CMAKE_DL_LIBS})
endforeach()

# Those of causal.py and runtimes.py.
foreach(name bottlenecks locks)
  add_executable(ringside-benchmark-${name} ${name}.cc)
  # Coz reads no later DWARF.
  target_compile_options(ringside-benchmark-${name} PRIVATE -O2 -gdwarf-3)
  target_link_libraries(ringside-benchmark-${name} PRIVATE ringside_options ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(ringside-benchmark-bottlenecks PRIVATE ringside::user)

# Those of alternate.py.
if(open_mpi IN_LIST RINGSIDE_MPI_FAMILIES)
  add_executable(ringside-benchmark-mpi mpi_loop.cc)
  target_compile_definitions(ringside-benchmark-mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(ringside-benchmark-mpi PRIVATE ringside_options PkgConfig::open_mpi)
endif()

# examples/ has looked for NCCL.
if(TARGET ringside-example-faults)
  find_package(CUDAToolkit REQUIRED)
  add_library(ringside-benchmark-rank MODULE nccl_rank.cc)
  add_executable(ringside-benchmark-decode decode.cc)
  foreach(name rank decode)
    target_include_directories(ringside-benchmark-${name} SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
    target_link_libraries(ringside-benchmark-${name} PRIVATE ringside_options CUDA::cudart ${NCCL_LIBRARY})
  endforeach()
endif()
