# The OMPT tool. OpenMP's runtime loads it from OMP_TOOL_LIBRARIES, unless another tool comes first.
add_library(ringside-openmp MODULE tool.cc)
target_link_libraries(ringside-openmp PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-openmp PROPERTIES CXX_VISIBILITY_PRESET hidden)
ringside_runs_in_job(ringside-openmp ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
