ringside_add_shim(ringside-rocprof-sys-instrument flags.cc listing.cc main.cc)
set_target_properties(ringside-rocprof-sys-instrument PROPERTIES OUTPUT_NAME rocprof-sys-instrument)
target_compile_definitions(ringside-rocprof-sys-instrument PRIVATE ROCPROFSYS_VERSION="${imitated_version}")
add_dependencies(ringside-rocprof-sys-instrument ringside-rocprof-sys-run)
