# Ringside's stand-in for the package rocprofiler-systems. Its components, `user` and `causal-api`, are one library.
get_filename_component(rocprofiler-systems_ROOT_DIR "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(rocprofiler-systems_ROOT_DIR "${rocprofiler-systems_ROOT_DIR}/../../.." ABSOLUTE)
set(rocprofiler-systems_INCLUDE_DIR "${rocprofiler-systems_ROOT_DIR}/include")
set(rocprofiler-systems_INCLUDE_DIRS "${rocprofiler-systems_INCLUDE_DIR}")
set(rocprofiler-systems_LIB_DIR "${rocprofiler-systems_ROOT_DIR}/lib")
set(rocprofiler-systems_LIBRARIES rocprofiler-systems::rocprofiler-systems-user-library)
set(rocprofiler-systems_user_FOUND TRUE)
set(rocprofiler-systems_causal-api_FOUND TRUE)

foreach(_component IN LISTS rocprofiler-systems_FIND_COMPONENTS)
  if(NOT rocprofiler-systems_${_component}_FOUND AND rocprofiler-systems_FIND_REQUIRED_${_component})
    set(rocprofiler-systems_FOUND FALSE)
    set(rocprofiler-systems_NOT_FOUND_MESSAGE "Ringside provides the components user and causal-api, but not ${_component}")
    return()
  endif()
endforeach()

if(NOT TARGET rocprofiler-systems::rocprofiler-systems)
  add_library(rocprofiler-systems::rocprofiler-systems-user-library SHARED IMPORTED)
  set_target_properties(rocprofiler-systems::rocprofiler-systems-user-library PROPERTIES
    IMPORTED_LOCATION "${rocprofiler-systems_LIB_DIR}/librocprof-sys-user.so.1"
    IMPORTED_SONAME librocprof-sys-user.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${rocprofiler-systems_INCLUDE_DIR}")
  add_library(rocprofiler-systems::rocprofiler-systems INTERFACE IMPORTED)
  set_target_properties(rocprofiler-systems::rocprofiler-systems PROPERTIES
    INTERFACE_LINK_LIBRARIES rocprofiler-systems::rocprofiler-systems-user-library)
endif()
