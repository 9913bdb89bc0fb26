# As the hooks library, it is linked with no version of any symbol, so that any C library will do.
add_library(ringside-autorun MODULE autorun.cc)
target_link_libraries(ringside-autorun PRIVATE ringside_options)
target_compile_options(ringside-autorun PRIVATE ${RINGSIDE_PROBE_FLAGS} -fno-sanitize=all)
target_link_options(ringside-autorun PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,undefs,-z,now,-z,initfirst)
set_target_properties(ringside-autorun PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
install(TARGETS ringside-autorun LIBRARY DESTINATION lib)
