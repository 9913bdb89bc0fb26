# GPU activity on NVIDIA. The driver starts it, and it is preloaded to see the job's own use of CUPTI.
add_library(ringside-cupti MODULE buffers.cc calls.cc counted_launches.cc library.cc precedence.cc
  range_profiler.cc session.cc translator.cc ../hooks/redirect.cc)
target_link_libraries(ringside-cupti PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-cupti PROPERTIES CXX_VISIBILITY_PRESET hidden)
ringside_runs_in_job(ringside-cupti ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
ringside_compile_by_folder(ringside-cupti)
