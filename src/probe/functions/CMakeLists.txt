# The tracer of native functions. It is preloaded, and only patches: the agent decodes.
add_library(ringside-functions MODULE long_jumps.cc modules.cc thunks.cc trampolines.cc)
target_link_libraries(ringside-functions PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-functions PROPERTIES CXX_VISIBILITY_PRESET hidden)
set_source_files_properties(thunks.cc PROPERTIES COMPILE_OPTIONS "${RINGSIDE_GENERAL_REGISTERS_ONLY}")
ringside_runs_in_job(ringside-functions ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
