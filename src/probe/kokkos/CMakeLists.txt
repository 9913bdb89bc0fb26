# The tool that Kokkos loads. The host probe names it, in host/kokkos_choice.cc.
add_library(ringside-kokkos MODULE tool.cc)
target_link_libraries(ringside-kokkos PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-kokkos PROPERTIES CXX_VISIBILITY_PRESET hidden)
ringside_runs_in_job(ringside-kokkos ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
