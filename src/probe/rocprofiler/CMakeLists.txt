# The back ends for AMD's rocprofiler-sdk and roctracer. The library is preloaded, and loads the SDK
# only where the job's ROCm has one.
add_library(ringside-rocprofiler MODULE agents.cc choice.cc counters.cc gpu_work.cc hip_calls.cc kernel_names.cc
  registration.cc other_profilers.cc sdk.cc tool.cc ../roctracer/calls.cc ../roctracer/session.cc ../roctracer/work.cc)
target_link_libraries(ringside-rocprofiler PRIVATE ringside_options ${CMAKE_DL_LIBS})
set_target_properties(ringside-rocprofiler PROPERTIES CXX_VISIBILITY_PRESET hidden)
ringside_runs_in_job(ringside-rocprofiler ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
ringside_compile_by_folder(ringside-rocprofiler)
