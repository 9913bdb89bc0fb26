# The host probe: regions, samples and GPU activity. It is preloaded, or loaded by libringside or by NVTX.
add_library(ringside-host MODULE calls.cc counters.cc flusher.cc gpu_sink.cc host.cc lifecycle.cc markers.cc nvtx.cc
  python.cc roctx.cc sampler.cc selection.cc signals.cc stack_copy.cc stream.cc user_api.cc)
target_sources(ringside-host PRIVATE causal.cc kokkos_choice.cc marker_sink.cc)
target_link_libraries(ringside-host PRIVATE ringside_options ${CMAKE_DL_LIBS})
target_include_directories(ringside-host PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(ringside-host PROPERTIES CXX_VISIBILITY_PRESET hidden)
ringside_runs_in_job(ringside-host ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
ringside_compile_by_folder(ringside-host)
# Its flags differ, so it is compiled by itself.
target_sources(ringside-host PRIVATE calls_quick.cc)
set_source_files_properties(calls_quick.cc PROPERTIES COMPILE_OPTIONS "${RINGSIDE_GENERAL_REGISTERS_ONLY}")
