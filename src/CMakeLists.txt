# One library per folder, of all its files but EXCEPT. USES is all that it may depend on; tools/check_layers.py holds
# the includes to the same table, in docs/architecture.md.
function(ringside_add_library folder)
  cmake_parse_arguments(LIBRARY "" "" "EXCEPT;USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cc)
  foreach(file IN LISTS LIBRARY_EXCEPT)
    list(REMOVE_ITEM sources ${folder}/${file})
  endforeach()
  add_library(ringside_${folder} STATIC ${sources})
  target_link_libraries(ringside_${folder} PUBLIC ${LIBRARY_USES})
  ringside_compile_by_folder(ringside_${folder})
endfunction()

if(NOT RINGSIDE_SQLITE)
  set(without_sqlite EXCEPT profile/rocpd.cc profile/rocpd_schema.cc profile/sqlite.cc)
endif()
if(TARGET ringside::zydis)
  set(other_decoder functions/no_decoder.cc)
else()
  set(other_decoder functions/code_file.cc functions/plan.cc functions/x86.cc)
endif()
ringside_add_library(base USES ringside_options fmt::fmt nlohmann_json::nlohmann_json)
ringside_add_library(storage USES ringside_base ringside_proxy_line ringside::zstd ringside::protozero)
ringside_add_library(inspect EXCEPT ${other_decoder}
  USES ringside_base ringside::elfutils $<TARGET_NAME_IF_EXISTS:ringside::zydis> ${CMAKE_DL_LIBS})
ringside_add_library(model USES ringside_base)
ringside_add_library(interpret USES ringside_storage ringside_model)
ringside_add_library(import USES ringside_model ZLIB::ZLIB)
ringside_add_library(topology USES ringside_base pugixml::pugixml ${CMAKE_DL_LIBS})
ringside_add_library(analysis USES ringside_model ringside_topology)
ringside_add_library(report ${without_sqlite}
  USES ringside_analysis ringside::protozero $<$<BOOL:${RINGSIDE_SQLITE}>:SQLite::SQLite3>)
ringside_embed_page(ringside_report)
ringside_add_library(launch USES ringside_base ${CMAKE_DL_LIBS})
ringside_add_library(agent EXCEPT metrics/metrics_server.cc
  USES ringside_storage ringside_inspect ringside_launch ringside_topology)
ringside_add_library(cli EXCEPT main.cc
  USES ringside_agent ringside_interpret ringside_import ringside_report CLI11::CLI11)
target_compile_definitions(ringside_cli PUBLIC RINGSIDE_VERSION="${PROJECT_VERSION}"
  RINGSIDE_MPI_FAMILIES="$<JOIN:${RINGSIDE_MPI_FAMILIES}, >"
  RINGSIDE_HAS_ZYDIS=$<TARGET_EXISTS:ringside::zydis>
  RINGSIDE_HAS_SQLITE=$<BOOL:${RINGSIDE_SQLITE}> RINGSIDE_HAS_HTTP=$<TARGET_EXISTS:ringside::httplib>)

ringside_add_plugin(ringside-nccl IS_PROXY_TRACE 0)
add_subdirectory(probe/hooks)
add_subdirectory(probe/autorun)
add_subdirectory(probe/proxytrace)
# For code that runs between a patched function and its caller. It must be inlined, and call nothing.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(RINGSIDE_GENERAL_REGISTERS_ONLY -O2 -mno-sse -mno-mmx -fno-sanitize=all -fno-stack-protector -U_GLIBCXX_ASSERTIONS)
endif()
add_subdirectory(probe/host)
add_subdirectory(probe/python_calls)
add_subdirectory(probe/rocprofiler)
add_subdirectory(probe/cupti)
add_subdirectory(probe/openmp)
add_subdirectory(probe/kokkos)
add_subdirectory(probe/threads)
add_subdirectory(self_test)
add_subdirectory(user)

add_executable(ringside cli/main.cc)
target_link_libraries(ringside PRIVATE ringside_cli)
add_dependencies(ringside ringside-nccl ringside-hooks ringside-autorun ringside-host
  ringside-cupti ringside-rocprofiler ringside-self-test)
add_dependencies(ringside ringside-openmp ringside-kokkos ringside-threads)
add_dependencies(ringside ringside-python)
ringside_install_program(ringside bin)

if(TARGET ringside::zydis)
  add_subdirectory(probe/functions)
  add_dependencies(ringside ringside-functions)
endif()

if(TARGET ringside::httplib)
  add_executable(ringside-metrics agent/metrics/metrics_server.cc agent/metrics/metrics_pool.cc
    agent/rings/ring_directory.cc)
  target_link_libraries(ringside-metrics PRIVATE ringside_storage ringside::httplib)
  set_target_properties(ringside-metrics PROPERTIES OUTPUT_NAME rs-metrics
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(ringside ringside-metrics)
  ringside_install_program(ringside-metrics lib)
endif()
