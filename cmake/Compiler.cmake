# What all of Ringside's targets share. Flags inherited from a parent build are left alone.
option(RINGSIDE_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

get_filename_component(RINGSIDE_SOURCES "${CMAKE_CURRENT_LIST_DIR}/../src" ABSOLUTE)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Threads REQUIRED)

# The build tree is laid out like the installed one, so that the program finds its plugin in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_library(ringside_options INTERFACE)
target_compile_features(ringside_options INTERFACE cxx_std_20)
target_include_directories(ringside_options INTERFACE "${RINGSIDE_SOURCES}")
target_compile_options(ringside_options INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${RINGSIDE_WARNINGS_AS_ERRORS}>:-Werror>)
target_link_libraries(ringside_options INTERFACE Threads::Threads)
