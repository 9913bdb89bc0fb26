# Stands in for AMD's rocprofiler-systems, at this release.
set(imitated_version 1.10.0)
set(built_prefix "${PROJECT_BINARY_DIR}/${RINGSIDE_COMPAT_PREFIX}")

# The file that programs load has the soname, so that a package may turn the link beside it into a copy.
add_library(ringside-rocprof-sys-user SHARED user/api.cc user/functions.cc user/open_regions.cc user/recorder.cc)
target_include_directories(ringside-rocprof-sys-user PRIVATE include)
target_link_libraries(ringside-rocprof-sys-user PRIVATE ringside_options ringside::user ${CMAKE_DL_LIBS})
set_target_properties(ringside-rocprof-sys-user PROPERTIES OUTPUT_NAME rocprof-sys-user SOVERSION 1
  BUILD_RPATH_USE_ORIGIN ON)
target_compile_options(ringside-rocprof-sys-user PRIVATE -fvisibility=default)
ringside_link_for_job(ringside-rocprof-sys-user ${CMAKE_CURRENT_SOURCE_DIR}/user/exports.map)
ringside_compile_by_folder(ringside-rocprof-sys-user)
ringside_install(ringside-rocprof-sys-user ${RINGSIDE_COMPAT_PREFIX}/lib lib)

foreach(header categories.h causal.h types.h user.h)
  configure_file(include/rocprofiler-systems/${header} "${built_prefix}/include/rocprofiler-systems/${header}" COPYONLY)
endforeach()
set(package lib/cmake/rocprofiler-systems)
configure_file(cmake/rocprofiler-systems-config.cmake "${built_prefix}/${package}/rocprofiler-systems-config.cmake"
  COPYONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file("${built_prefix}/${package}/rocprofiler-systems-config-version.cmake"
  VERSION ${imitated_version} COMPATIBILITY AnyNewerVersion)
foreach(folder include/rocprofiler-systems ${package})
  install(DIRECTORY "${built_prefix}/${folder}/" DESTINATION ${RINGSIDE_COMPAT_PREFIX}/${folder})
endforeach()

file(GLOB tool_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} tools/*.cc)
add_library(ringside-rocprof-sys-tools OBJECT ${tool_sources})
target_compile_definitions(ringside-rocprof-sys-tools PRIVATE ROCPROFSYS_VERSION="${imitated_version}"
  RINGSIDE_VERSION="${PROJECT_VERSION}" RINGSIDE_HAS_SQLITE=$<BOOL:${RINGSIDE_SQLITE}>)
target_link_libraries(ringside-rocprof-sys-tools PUBLIC ringside_base pugixml::pugixml)
ringside_compile_by_folder(ringside-rocprof-sys-tools)
foreach(tool rocsys rocprof-sys-attach rocprof-sys-causal rocprof-sys-run rocprof-sys-sample rocprof-sys-avail)
  ringside_add_shim(ringside-${tool} $<TARGET_OBJECTS:ringside-rocprof-sys-tools>)
  set_target_properties(ringside-${tool} PROPERTIES OUTPUT_NAME ${tool})
  target_link_libraries(ringside-${tool} PRIVATE pugixml::pugixml)
  add_dependencies(ringside-${tool} ringside-rocprof-sys-user)
endforeach()

add_subdirectory(instrument)
add_subdirectory(python)
