# The code that runs inside the job. It must need only the C runtime, because the job's C++ runtime may
# be older than ours.
add_library(ringside_proxy_line STATIC ${RINGSIDE_SOURCES}/format/proxy_line.cc)
add_library(ringside_probe STATIC
  ${RINGSIDE_SOURCES}/probe/call_recorder.cc
  ${RINGSIDE_SOURCES}/probe/kept_settings.cc
  ${RINGSIDE_SOURCES}/probe/lanes.cc
  ${RINGSIDE_SOURCES}/probe/lifeline.cc
  ${RINGSIDE_SOURCES}/probe/nccl/kernel_events.cc
  ${RINGSIDE_SOURCES}/probe/nccl/library.cc
  ${RINGSIDE_SOURCES}/probe/nccl/next_plugin.cc
  ${RINGSIDE_SOURCES}/probe/process.cc
  ${RINGSIDE_SOURCES}/probe/proxy_recorder.cc
  ${RINGSIDE_SOURCES}/probe/proxytrace/dump.cc
  ${RINGSIDE_SOURCES}/probe/ring_file.cc)
set(RINGSIDE_PROBE_FLAGS -fno-exceptions -fno-plt -fno-rtti -fno-threadsafe-statics)
foreach(library ringside_proxy_line ringside_probe)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${library} PRIVATE ${RINGSIDE_PROBE_FLAGS})
  target_link_libraries(${library} PUBLIC ringside_options)
endforeach()
target_link_libraries(ringside_probe PUBLIC ringside_proxy_line ${CMAKE_DL_LIBS})

# A shared object that exports only what `exports` lists.
function(ringside_runs_in_job target exports)
  target_compile_options(${target} PRIVATE ${RINGSIDE_PROBE_FLAGS})
  # nodelete: it may be unloaded, as NCCL does with its last communicator, but its handlers remain.
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--version-script=${exports},--as-needed,-z,nodelete,-z,now)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  install(TARGETS ${target} LIBRARY DESTINATION lib)
endfunction()

function(ringside_add_plugin name)
  cmake_parse_arguments(PLUGIN "" IS_PROXY_TRACE "" ${ARGN})
  add_library(${name} MODULE ${RINGSIDE_SOURCES}/probe/nccl/plugin.cc)
  target_compile_definitions(${name} PRIVATE RINGSIDE_IS_PROXY_TRACE=${PLUGIN_IS_PROXY_TRACE})
  target_link_libraries(${name} PRIVATE ringside_probe)
  ringside_runs_in_job(${name} "${RINGSIDE_SOURCES}/probe/exports.map")
endfunction()
