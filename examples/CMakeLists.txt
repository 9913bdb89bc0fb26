enable_language(C)
add_executable(ringside-example-fork fork.c)
target_compile_options(ringside-example-fork PRIVATE -g)
target_link_libraries(ringside-example-fork PRIVATE ringside_options ringside::user)

foreach(family IN LISTS RINGSIDE_MPI_FAMILIES)
  add_executable(ringside-example-${family} mpi_faults.c)
  target_compile_options(ringside-example-${family} PRIVATE -g)
  target_link_libraries(ringside-example-${family} PRIVATE ringside_options PkgConfig::${family})
endforeach()

find_package(CUDAToolkit QUIET)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDAToolkit_FOUND OR NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(STATUS "Skipping examples/faults.cc: it needs CUDA and NCCL")
  return()
endif()

add_executable(ringside-example-faults faults.cc)
target_include_directories(ringside-example-faults SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
# With debug information, its stacks have files and lines.
target_compile_options(ringside-example-faults PRIVATE -g)
target_link_libraries(ringside-example-faults PRIVATE ringside_options CUDA::cudart ${NCCL_LIBRARY} ${CMAKE_DL_LIBS})
# NCCL must find the program's own send().
set_target_properties(ringside-example-faults PROPERTIES ENABLE_EXPORTS ON)
