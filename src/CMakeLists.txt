find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

# One library per folder. USES is all that a folder may depend on.
function(ringside_add_library folder)
  cmake_parse_arguments(LIBRARY "" "" "SOURCES;USES" ${ARGN})
  list(TRANSFORM LIBRARY_SOURCES PREPEND ${folder}/)
  add_library(ringside_${folder} STATIC ${LIBRARY_SOURCES})
  target_link_libraries(ringside_${folder} PUBLIC ${LIBRARY_USES})
endfunction()

ringside_add_library(support
  SOURCES files.cc procfs.cc subprocess.cc text.cc
  USES ringside_options fmt::fmt)
ringside_add_library(format
  SOURCES changes.cc digest.cc folder.cc recording.cc ring_directory.cc ring_reader.cc segment.cc window.cc
  USES ringside_support ringside_proxy_line PkgConfig::zstd)
target_include_directories(ringside_format SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
ringside_add_library(symbols
  SOURCES address_space.cc unwinder.cc
  USES ringside_support PkgConfig::libdw)
ringside_add_library(model
  SOURCES attempts.cc clocks.cc communicators.cc job.cc ranks.cc
  USES ringside_format)
ringside_add_library(diagnosis
  SOURCES absent.cc dead.cc deadlock.cc diagnose.cc endings.cc first_to_go.cc gpu_blocked.cc history.cc
    left.cc link_stalled.cc mismatch.cc phrases.cc remarks.cc scene.cc unexplained.cc unmatched_p2p.cc
    wait_graph.cc waits.cc
  USES ringside_model)
ringside_add_library(output
  SOURCES json.cc proxytrace.cc text.cc verdict.cc
  USES ringside_diagnosis nlohmann_json::nlohmann_json)
ringside_add_library(agent
  SOURCES agent.cc board.cc collector.cc death_watch.cc job_environment.cc judge.cc process_tree.cc
    saver.cc stack_request.cc stacks/python.cc stacks/stacks.cc stacks/thread_capture.cc stall_watch.cc
    supervisor.cc
  USES ringside_output ringside_symbols)

ringside_add_plugin(ringside-nccl IS_PROXY_TRACE 0)
add_subdirectory(probe/proxytrace)

add_executable(ringside cli/export.cc cli/main.cc cli/run.cc cli/why.cc)
target_compile_definitions(ringside PRIVATE RINGSIDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ringside PRIVATE ringside_agent CLI11::CLI11)
set_target_properties(ringside PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
add_dependencies(ringside ringside-nccl)
install(TARGETS ringside RUNTIME DESTINATION bin)
