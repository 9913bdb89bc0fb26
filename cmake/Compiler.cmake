# What all of Ringside's targets share. Flags inherited from a parent build are left alone.
option(RINGSIDE_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

get_filename_component(RINGSIDE_SOURCES "${CMAKE_CURRENT_LIST_DIR}/../src" ABSOLUTE)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The program finds its libraries by their names.
set(CMAKE_DEBUG_POSTFIX "")
find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/Sanitizers.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Install.cmake)

# The build tree is laid out like the installed one, so that the program finds its plugin in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_library(ringside_options INTERFACE)
target_compile_features(ringside_options INTERFACE cxx_std_20)
target_include_directories(ringside_options INTERFACE "${RINGSIDE_SOURCES}")
target_compile_options(ringside_options INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${RINGSIDE_WARNINGS_AS_ERRORS}>:-Werror>)
target_link_libraries(ringside_options INTERFACE Threads::Threads)

# Most of a file's time in the compiler and in clang-tidy goes on the standard library's headers, so the files of a
# folder are compiled as one. Their private names must therefore differ. Turn it off for quick rebuilds.
option(RINGSIDE_COMPILE_BY_FOLDER "Compile the files of each folder together" ON)
# clang-tidy never rebuilds just a part, so its preset takes the subfolders of these libraries together too.
set(RINGSIDE_WHOLE_LIBRARIES "" CACHE STRING "Targets whose files are all compiled together")
function(ringside_compile_by_folder target)
  if(NOT RINGSIDE_COMPILE_BY_FOLDER)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    # In topology/input a Path is a file's, and in the rest of topology one between devices.
    if(target IN_LIST RINGSIDE_WHOLE_LIBRARIES AND NOT folder STREQUAL "topology/input")
      set(folder whole)
    endif()
    # Clang's analyzer follows the files that another includes only if it has this word in its name.
    string(MAKE_C_IDENTIFIER "UnifiedSource_${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
