# Part of Ringside's build, and a project of its own that needs only a C++20 compiler:
#   cmake -S src/probe/proxytrace -B build/proxytrace && cmake --build build/proxytrace
cmake_minimum_required(VERSION 3.22)
if(NOT COMMAND ringside_add_plugin)
  project(rccl-profiler-proxytrace LANGUAGES CXX)
  include(../../../cmake/Compiler.cmake)
  include(../../../cmake/Plugin.cmake)
endif()

ringside_add_plugin(rccl-profiler-proxytrace IS_PROXY_TRACE 1)
