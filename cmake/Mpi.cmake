# Sets RINGSIDE_MPI_FAMILIES to those of open_mpi and mpich that pkg-config finds. Each has an imported target
# PkgConfig::FAMILY. Only examples and tests link with it; the probe needs just the headers.
option(RINGSIDE_MPI "Record the calls of Open MPI and MPICH, where their headers are found" ON)
set(RINGSIDE_MPI_FAMILIES "")
if(NOT RINGSIDE_MPI)
  return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(open_mpi IMPORTED_TARGET ompi-c)
pkg_check_modules(mpich IMPORTED_TARGET mpich)
foreach(family open_mpi mpich)
  if(${family}_FOUND)
    list(APPEND RINGSIDE_MPI_FAMILIES ${family})
  endif()
endforeach()
