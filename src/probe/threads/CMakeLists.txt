# Stands in front of the C library's locks and sleeps. Only --locks and --causal preload it.
add_library(ringside-threads MODULE locks.cc sleeps.cc wait.cc)
target_link_libraries(ringside-threads PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-threads PROPERTIES CXX_VISIBILITY_PRESET hidden)
ringside_runs_in_job(ringside-threads ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
ringside_compile_by_folder(ringside-threads)
