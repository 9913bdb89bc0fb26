# One library per folder. USES is all that a folder may depend on.
function(ringside_add_library folder)
  cmake_parse_arguments(LIBRARY "" "" "SOURCES;USES" ${ARGN})
  list(TRANSFORM LIBRARY_SOURCES PREPEND ${folder}/)
  add_library(ringside_${folder} STATIC ${LIBRARY_SOURCES})
  target_link_libraries(ringside_${folder} PUBLIC ${LIBRARY_USES})
  ringside_compile_by_folder(ringside_${folder})
endfunction()

ringside_add_library(support
  SOURCES files.cc output_file.cc procfs.cc progress.cc settings_file.cc subprocess.cc text.cc
  USES ringside_options fmt::fmt nlohmann_json::nlohmann_json)
ringside_add_library(format
  SOURCES buffer_reader.cc changes.cc digest.cc folder.cc links.cc milestones.cc recording.cc reused_slots.cc ring_directory.cc ring_reader.cc
    metrics_pool.cc plausible.cc segment.cc segment_file.cc window.cc
  USES ringside_support ringside_proxy_line ringside::zstd ringside::protozero)
ringside_add_library(symbols
  SOURCES address_space.cc module.cc sources.cc unwind_rule.cc unwinder.cc
  USES ringside_support ringside::elfutils)
ringside_add_library(model
  SOURCES attempts.cc clocks.cc communicators.cc creations.cc job.cc launcher_ids.cc ranks.cc sites.cc
    settings.cc
    profile/call_totals.cc profile/call_tree.cc profile/communication.cc profile/devices.cc
    profile/folder_replay.cc profile/gpu_totals.cc profile/region_replay.cc profile/replay.cc
    profile/rank_profiles.cc profile/recording_cost.cc profile/selection.cc profile/summary.cc profile/traffic.cc
  USES ringside_format)
ringside_add_library(diagnosis
  SOURCES absent.cc dead.cc deadlock.cc diagnose.cc endings.cc errors.cc first_to_go.cc gpu_blocked.cc
    history.cc host_waits.cc idle_servers.cc init.cc left.cc link_stalled.cc mismatch.cc phrases.cc remarks.cc scene.cc
    stuck.cc unexplained.cc unmatched_p2p.cc wait_graph.cc wait_groups.cc waits.cc
    setup/advice.cc setup/cpus.cc setup/differences.cc setup/network.cc setup/paths.cc setup/prediction.cc
    setup/setup.cc setup/sockets.cc
    slow/comparison.cc slow/device_clock.cc slow/differences.cc slow/doings.cc slow/excess.cc slow/late.cc slow/likeness.cc
    slow/link_times.cc slow/outliers.cc slow/schedule.cc slow/slow_link.cc slow/speed.cc slow/steps.cc
    slow/times.cc
  USES ringside_model ringside_topology)
ringside_add_library(topology
  SOURCES arrange.cc cluster.cc connections.cc hardware.cc machine.cc node_plan.cc paths.cc routing.cc
    rules.cc settings.cc view.cc
    advice/bound.cc advice/check_fabric.cc advice/check_speeds.cc advice/explain.cc advice/explain_bandwidth.cc
    advice/explain_paths.cc advice/inspect.cc advice/optimize.cc advice/remarks.cc advice/what_if.cc
    cost/model.cc cost/nccl_tuning.cc cost/rccl_tuning.cc
    input/amd_gpus.cc input/catalogue.cc input/nvidia_gpus.cc input/this_machine.cc input/topology_reader.cc
    input/overlay.cc input/pci_acs.cc input/topology_writer.cc input/xml.cc
    rccl/job_rules.cc rccl/known_machines.cc rccl/listed_rings.cc rccl/quirks.cc rccl/recognise.cc
    rccl/tunings.cc
    search/balancer.cc search/capacity.cc search/graph_file.cc search/packer.cc search/preferences.cc
    search/search.cc search/tour.cc
  USES ringside_support pugixml::pugixml ${CMAKE_DL_LIBS})
ringside_add_library(output
  SOURCES json.cc missing_data.cc proxytrace.cc setup_json.cc slowness.cc text.cc verdict.cc
    profile/folded.cc profile/perfetto.cc profile/perfetto_packets.cc profile/report.cc profile/report_json.cc
    profile/report_devices.cc profile/report_text.cc
    profile/baseline.cc profile/baseline_setup.cc profile/baseline_text.cc profile/brief.cc profile/call_groups.cc
    html/bandwidth.cc html/flames.cc html/lateness.cc html/overlap.cc html/page.cc html/topology.cc html/traffic.cc
    html/waits.cc
    topology/chart.cc topology/detail.cc topology/drawing.cc topology/exploration.cc topology/graphviz.cc
    topology/json.cc topology/svg.cc topology/text.cc
    prometheus.cc top.cc
  USES ringside_diagnosis ringside_topology)
ringside_embed_page(ringside_output)
if(RINGSIDE_SQLITE)
  target_sources(ringside_output PRIVATE output/profile/sqlite.cc)
  set_source_files_properties(output/profile/sqlite.cc PROPERTIES UNITY_GROUP UnifiedSource_output_profile)
  target_link_libraries(ringside_output PUBLIC SQLite::SQLite3)
endif()
# The page's figures have the report's headers, which are most of their cost.
get_target_property(figures ringside_output SOURCES)
list(FILTER figures INCLUDE REGEX ^output/html/)
set_source_files_properties(${figures} PROPERTIES UNITY_GROUP UnifiedSource_output_profile)
ringside_add_library(agent
  SOURCES abilities.cc agent.cc board.cc collector.cc death_watch.cc job_environment.cc judge.cc local_process.cc process_tree.cc
    saver.cc stack_request.cc stall_watch.cc
    stacks/descriptors.cc stacks/idleness.cc stacks/python.cc stacks/stacks.cc stacks/thread_capture.cc stacks/thread_wait.cc
    endpoint.cc exit_hook.cc exporter.cc supervisor.cc
    helper_process.cc library_files.cc node_survey.cc process_survey.cc setup_recorder.cc
    devices/amd_smi.cc devices/amdgpu_sysfs.cc devices/gpu_metrics.cc devices/nvml.cc devices/poller.cc
    devices/recorder.cc devices/survey.cc
    profile/blocked.cc profile/builder.cc profile/code_history.cc profile/counters.cc profile/followed.cc
    profile/cupti_setup.cc profile/gpu_decoder.cc profile/gpu_memory.cc
    profile/markers.cc profile/metrics.cc profile/profiler.cc profile/program.cc profile/running.cc
    profile/stack_maker.cc profile/writer.cc
    bystanders.cc site_namer.cc
  USES ringside_output ringside_symbols)

ringside_add_plugin(ringside-nccl IS_PROXY_TRACE 0)
add_subdirectory(probe/hooks)
add_subdirectory(probe/proxytrace)
add_subdirectory(probe/host)
add_subdirectory(probe/rocprofiler)
add_subdirectory(probe/cupti)
add_subdirectory(user)

add_executable(ringside cli/completion.cc cli/doctor.cc cli/export.cc cli/main.cc cli/manual.cc cli/report.cc
  cli/run.cc cli/selection.cc cli/settings.cc cli/terminal.cc cli/top.cc cli/topo.cc cli/why.cc)
target_compile_definitions(ringside PRIVATE RINGSIDE_VERSION="${PROJECT_VERSION}"
  RINGSIDE_MPI_FAMILIES="$<JOIN:${RINGSIDE_MPI_FAMILIES}, >"
  RINGSIDE_HAS_SQLITE=$<BOOL:${RINGSIDE_SQLITE}> RINGSIDE_HAS_HTTP=$<TARGET_EXISTS:ringside::httplib>)
target_link_libraries(ringside PRIVATE ringside_agent CLI11::CLI11)
add_dependencies(ringside ringside-nccl ringside-hooks ringside-host
  ringside-cupti ringside-rocprofiler)
ringside_compile_by_folder(ringside)
ringside_install_program(ringside bin)

if(TARGET ringside::httplib)
  add_executable(ringside-metrics agent/metrics_server.cc)
  target_link_libraries(ringside-metrics PRIVATE ringside_format ringside::httplib)
  set_target_properties(ringside-metrics PROPERTIES OUTPUT_NAME rs-metrics
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_dependencies(ringside ringside-metrics)
  ringside_install_program(ringside-metrics lib)
endif()
