# Shims under other tools' names, in a prefix of their own so that they shadow nothing unless asked. They reach
# Ringside only through its public interfaces: the command line, its JSON, and libringside.
set(RINGSIDE_COMPAT_PREFIX lib/ringside/compat)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${RINGSIDE_COMPAT_PREFIX}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${RINGSIDE_COMPAT_PREFIX}/lib")

function(ringside_add_shim name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ringside_base)
  add_dependencies(${name} ringside)
  ringside_compile_by_folder(${name})
  ringside_install_program(${name} ${RINGSIDE_COMPAT_PREFIX}/bin)
endfunction()

add_subdirectory(rocprofiler-systems)
add_subdirectory(topo_expl)
