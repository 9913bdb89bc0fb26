# The code that runs inside the job. It must need only the C runtime, because the job's C++ runtime may
# be older than ours.
add_library(ringside_proxy_line STATIC ${RINGSIDE_SOURCES}/abi/proxy_line.cc)
set(hot_sources api/blocking_calls.cc api/data_calls.cc api/library_communicators.cc api/sites.cc
  call_recorder.cc lanes.cc mpi/calls.cc mpi/polling.cc proxy_recorder.cc)
set(stream_sources capture.cc gpu.cc graphs.cc launches.cc marker.cc poller.cc queue.cc replayer.cc runtime.cc
  submission.cc)
list(TRANSFORM stream_sources PREPEND ${RINGSIDE_SOURCES}/probe/stream/)
set(other_sources hooks/redirect.cc kept_settings.cc lifeline.cc nccl/library.cc nccl/next_plugin.cc process.cc
  proxytrace/dump.cc quick_clock.cc ring_file.cc)
list(TRANSFORM hot_sources PREPEND ${RINGSIDE_SOURCES}/probe/ OUTPUT_VARIABLE RINGSIDE_HOT_SOURCES)
list(TRANSFORM other_sources PREPEND ${RINGSIDE_SOURCES}/probe/)
set(python_sources exceptions.cc pauses.cc watch.cc)
list(TRANSFORM python_sources PREPEND ${RINGSIDE_SOURCES}/probe/python/)
add_library(ringside_probe STATIC ${RINGSIDE_HOT_SOURCES} ${stream_sources} ${python_sources} ${other_sources})
set_source_files_properties(${python_sources} PROPERTIES UNITY_GROUP UnifiedSource_python)
set_source_files_properties(${stream_sources} PROPERTIES UNITY_GROUP UnifiedSource_stream)
set_target_properties(ringside_probe PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
  UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
set(RINGSIDE_PROBE_FLAGS -fno-exceptions -fno-plt -fno-rtti -fno-threadsafe-statics)
foreach(library ringside_proxy_line ringside_probe)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${library} PRIVATE ${RINGSIDE_PROBE_FLAGS})
  target_link_libraries(${library} PUBLIC ringside_options)
endforeach()
target_link_libraries(ringside_probe PUBLIC ringside_proxy_line ${CMAKE_DL_LIBS})

# A shared object that exports only what `exports` lists.
function(ringside_link_for_job target exports)
  target_compile_options(${target} PRIVATE ${RINGSIDE_PROBE_FLAGS})
  # nodelete: it may be unloaded, as NCCL does with its last communicator, but its handlers remain.
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--version-script=${exports},--as-needed,-z,nodelete,-z,now)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

# The same, installed in lib. Further arguments are for install().
function(ringside_runs_in_job target exports)
  ringside_link_for_job(${target} ${exports})
  install(TARGETS ${target} ${ARGN} LIBRARY DESTINATION lib)
endfunction()

function(ringside_add_plugin name)
  cmake_parse_arguments(PLUGIN "" IS_PROXY_TRACE "" ${ARGN})
  # The callbacks and the recorders are compiled as one file, so that each event is one straight run of code.
  set(hot_sources ${RINGSIDE_HOT_SOURCES} ${RINGSIDE_SOURCES}/probe/nccl/plugin.cc)
  add_library(${name} MODULE ${hot_sources})
  set_source_files_properties(${hot_sources} PROPERTIES UNITY_GROUP UnifiedSource_callbacks)
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET default UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  # No table is read for what exports.map hides anyway, nor for a switch: each would be a cache miss.
  target_compile_options(${name} PRIVATE -fno-semantic-interposition -fno-jump-tables)
  target_compile_definitions(${name} PRIVATE RINGSIDE_IS_PROXY_TRACE=${PLUGIN_IS_PROXY_TRACE})
  target_link_libraries(${name} PRIVATE ringside_probe)
  ringside_runs_in_job(${name} "${RINGSIDE_SOURCES}/probe/exports.map")
endfunction()
