#include "catalogue.h"

#include "base/text.h"

namespace ringside::rocprofsys {
namespace {

using enum Type;

// clang-format off
std::vector<Setting> supported_settings() {
  return {
    {"CONFIG_FILE", kText, "", "Files of settings; else ~/.rocprof-sys.cfg and ~/.rocprof-sys.json"},
    {"SUPPRESS_CONFIG", kSwitch, "false", "Read no files of settings"},
    {"ENABLED", kSwitch, "true", "If off, the command runs by itself"},
    {"MODE", kText, "trace", "trace; causal; or sampling, to have USE_SAMPLING on unless it is set"},
    {"PRESET_DIR", kText, "", "A folder of further presets, as JSON"},
    {"USE_ROCPD", kSwitch, RINGSIDE_HAS_SQLITE ? "true" : "false", "Write a rocpd database"},
    {"TRACE", kSwitch, "true", "Write a Perfetto trace"},
    {"PROFILE", kSwitch, "false", "Write call trees of the regions and the samples"},
    {"USE_SAMPLING", kSwitch, "false", "Sample the stacks of all threads"},
    {"USE_PROCESS_SAMPLING", kSwitch, "true", "Read the metrics of processes, node and GPUs"},
    {"USE_ROCM", kSwitch, "true", "Record GPU calls, kernels and copies, and ROCTx"},
    {"USE_AMD_SMI", kSwitch, "true", "Read the GPUs' metrics"},
    {"USE_MPIP", kSwitch, "true", "Record MPI's calls; a verdict on a hang needs them"},
    {"USE_MPI", kSwitch, "true", "Has no effect: ranks are known without it"},
    {"USE_RCCLP", kSwitch, "true", "Record RCCL's or NCCL's calls; a verdict on a hang needs them"},
    {"USE_OMPT", kSwitch, "true", "Record OpenMP's constructs"},
    {"USE_KOKKOSP", kSwitch, "true", "Record Kokkos's kernels, copies and regions"},
    {"KOKKOSP_DEEP_COPY", kSwitch, "true", "Has no effect: copies are recorded with the kernels"},
    {"TRACE_THREAD_LOCKS", kSwitch, "false", "Record waits for mutexes"},
    {"TRACE_THREAD_RW_LOCKS", kSwitch, "false", "Record waits for read-write locks"},
    {"TRACE_THREAD_SPIN_LOCKS", kSwitch, "false", "Record waits for spin locks"},
    {"TRACE_THREAD_BARRIERS", kSwitch, "false", "Record waits at pthread barriers"},
    {"TRACE_THREAD_JOIN", kSwitch, "false", "Record waits in pthread_join"},
    {"USE_CAUSAL", kSwitch, "false", "Make causal experiments, in place of all other recording"},
    {"CAUSAL_MODE", kText, "function", "What they speed up: function or line"},
    {"CAUSAL_BACKEND", kText, "auto", "timer never uses perf events; auto and perf do if they may"},
    {"CAUSAL_DELAY", kNumber, "0", "Seconds before the first experiment"},
    {"CAUSAL_DURATION", kNumber, "0", "For how many seconds to begin them; 0 for no end"},
    {"CAUSAL_END_TO_END", kSwitch, "false", "Make one experiment of the whole run"},
    {"CAUSAL_FIXED_SPEEDUP", kText, "", "The speedups, in percent"},
    {"CAUSAL_FILE", kText, "experiments", "The name of their files"},
    {"CAUSAL_FILE_RESET", kSwitch, "false", "Forget the earlier results there"},
    {"CAUSAL_BINARY_SCOPE", kText, "%MAIN%", "Try only the programs and libraries that match"},
    {"CAUSAL_SOURCE_SCOPE", kText, "", "Try only the files, or FILE:LINE, that match"},
    {"CAUSAL_FUNCTION_SCOPE", kText, "", "Try only the functions that match"},
    {"CAUSAL_BINARY_EXCLUDE", kText, "", "Do not try the programs and libraries that match"},
    {"CAUSAL_SOURCE_EXCLUDE", kText, "", "Do not try the files, or FILE:LINE, that match"},
    {"CAUSAL_FUNCTION_EXCLUDE", kText, "", "Do not try the functions that match"},
    {"OUTPUT_PATH", kText, "rocprofsys-%tag%-output", "The folder for the files; see --list-keys"},
    {"OUTPUT_PREFIX", kText, "", "What each file's name begins with"},
    {"TIME_OUTPUT", kSwitch, "true", "Put the files in a subfolder named after the time"},
    {"TIME_FORMAT", kText, "%F_%H.%M", "That name, for strftime"},
    {"USE_PID", kSwitch, "true", "End each name with the pid; a launcher's rank is always there"},
    {"PERFETTO_FILE", kText, "perfetto-trace.pftrace", "The trace's name, or its path"},
    {"PERFETTO_COMBINE_TRACES", kSwitch, "false", "Also write one trace of all ranks"},
    {"RANK_FILTER_OUTPUT", kText, "", "Only these ranks write files, such as 0-3,8"},
    {"RANK_FILTER_LOGS", kText, "", "Only these ranks list them"},
    {"RANK_FILTER_ID", kText, "", "The variable that has the rank for those two"},
    {"PERFETTO_BUFFER_SIZE_KB", kNumber, "65536", "Room for a process's events until they are read"},
    {"FILE_OUTPUT", kSwitch, "true", "Write the profiles to files"},
    {"TEXT_OUTPUT", kSwitch, "true", "Write them as tables"},
    {"JSON_OUTPUT", kSwitch, "true", "Write them as JSON, with a list of rows"},
    {"TREE_OUTPUT", kSwitch, "true", "Give the JSON the nested form, for Hatchet"},
    {"COUT_OUTPUT", kSwitch, "false", "Print the tables, on standard error"},
    {"FLAT_PROFILE", kSwitch, "false", "Add up by name, whatever the caller"},
    {"COLLAPSE_THREADS", kSwitch, "false", "Add up all threads"},
    {"COLLAPSE_PROCESSES", kSwitch, "false", "Add up all ranks and processes, in one set of files"},
    {"MAX_DEPTH", kNumber, "65535", "The deepest level of a profile, from 0"},
    {"TIMEMORY_COMPONENTS", kText, "wall_clock", "What a profile measures; see -C"},
    {"SELECTED_REGIONS", kText, "", "Record only inside regions or ranges of these names"},
    {"TRACE_DELAY", kNumber, "0", "Seconds before regions, calls and metrics are recorded"},
    {"TRACE_DURATION", kNumber, "0", "For how many seconds; 0 for no end"},
    {"TRACE_PERIODS", kText, "", "Further windows, each DELAY:DURATION[:REPEAT]"},
    {"TRACE_PERIOD_CLOCK_ID", kText, "realtime", "Their clock; any but one of CPU time"},
    {"ENABLE_CATEGORIES", kText, "", "Record only these; see --list-categories"},
    {"DISABLE_CATEGORIES", kText, "", "Record all but these"},
    {"SAMPLING_FREQ", kNumber, "300", "Samples per second of a thread's CPU time"},
    {"SAMPLING_DELAY", kNumber, "0", "Seconds before the first sample"},
    {"SAMPLING_DURATION", kNumber, "0", "For how many seconds to sample; 0 for no end"},
    {"SAMPLING_CPUTIME", kSwitch, "false", "Sample only running threads"},
    {"SAMPLING_REALTIME", kSwitch, "false", "Sample blocked ones too, in spite of that"},
    {"SAMPLING_CPUTIME_FREQ", kNumber, "-1", "If positive, takes the place of SAMPLING_FREQ"},
    {"SAMPLING_REALTIME_FREQ", kNumber, "-1", "The same"},
    {"SAMPLING_CPUTIME_DELAY", kNumber, "-1", "If positive, takes the place of SAMPLING_DELAY"},
    {"SAMPLING_REALTIME_DELAY", kNumber, "-1", "The same"},
    {"PROCESS_SAMPLING_FREQ", kNumber, "0", "Readings of the metrics per second; 0 for 10"},
    {"CPU_FREQ_ENABLED", kSwitch, "true", "Read the processes' metrics, and the CPUs' if chosen"},
    {"SAMPLING_CPUS", kText, "none", "Whose frequency to read: all or none"},
    {"SAMPLING_GPUS", kText, "all", "Whose metrics to read: all or none"},
    {"SAMPLING_AINICS", kText, "none", "Has no effect: all interfaces and RDMA ports are read"},
    {"NETWORK_INTERFACE", kText, "", "The same"},
    {"AMD_SMI_METRICS", kText, "busy,temp,power,mem_usage", "Any of these gives them all; or none"},
    {"ROCM_DOMAINS", kText, "hip_runtime_api,marker_api,kernel_dispatch,memory_copy",
     "marker_api gives ROCTx; any of the others gives them all"},
    {"PAPI_EVENTS", kText, "", "Up to eight CPU counters for the trace; see -H"},
    {"ROCM_EVENTS", kText, "", "Counters for each kernel, on every GPU"},
    {"LOG_LEVEL", kText, "info", "debug and trace are like a VERBOSE of 1; warn and above, of -1"},
    {"VERBOSE", kNumber, "0", "Below 0, do not list the files; above, print Ringside's command"},
    {"DEBUG", kSwitch, "false", "Like a VERBOSE of 1"},
  };
}

struct Unsupported {
  // NAME, or NAME=VALUE where the value that asks for nothing is not "off".
  std::string_view names;
  const char* advice;
};

constexpr auto kUnsupported = std::to_array<Unsupported>({
    {"DIFF_OUTPUT INPUT_PATH INPUT_PREFIX INPUT_EXTENSIONS=json,xml",
     "`ringside report --baseline` compares two recordings"},
    {"USE_UCX USE_SHMEM USE_OPENSHMEM SHMEM_PERMIT_LIST SHMEM_REJECT_LIST",
     "samples show the time in those libraries"},
    {"USE_AINIC USE_HIPFILE HIPFILE_METRICS USE_UNIFIED_MEMORY_PROFILING UNIFIED_MEMORY_OUTPUT_PATH "
     "GPU_PERF_COUNTERS AMD_SMI_FREQ CPU_FREQ=true CPU_METRICS=all SAMPLING_TIMER NODE_COUNT "
     "TRACE_LEGACY PERFETTO_FLUSH_PERIOD_MS=10000 LOG_FILE KILL_DELAY", ""},
    {"CAUSAL_RANDOM_SEED CAUSAL_FUNCTION_EXCLUDE_DEFAULTS=true", ""},
    {"SAMPLING_TIDS SAMPLING_CPUTIME_TIDS SAMPLING_REALTIME_TIDS", "all threads are sampled"},
    {"PROCESS_SAMPLING_DELAY PROCESS_SAMPLING_DURATION=-1", "metrics follow the trace's windows"},
    {"SAMPLING_OVERFLOW SAMPLING_OVERFLOW_EVENT=perf::PERF_COUNT_HW_CACHE_REFERENCES "
     "SAMPLING_OVERFLOW_FREQ=-1 SAMPLING_OVERFLOW_TIDS SAMPLING_OVERFLOW_SIGNAL=35 "
     "SAMPLING_CPUTIME_SIGNAL=27 SAMPLING_REALTIME_SIGNAL=34 SAMPLING_KEEP_INTERNAL=true "
     "SAMPLING_INCLUDE_INLINES=true SAMPLING_ALLOCATOR_SIZE=8 "
     "KOKKOSP_KERNEL_LOGGER KOKKOSP_NAME_LENGTH_MAX KOKKOSP_PREFIX "
     "USE_CODE_COVERAGE ROCM_GROUP_BY_QUEUE "
     "PAPI_MULTIPLEXING PAPI_FAIL_ON_ERROR PAPI_OVERFLOW PAPI_QUIET PAPI_THREADING=true "
     "PERFETTO_BACKEND=inprocess PERFETTO_FILL_POLICY=discard PERFETTO_ANNOTATIONS=true "
     "PERFETTO_SHMEM_SIZE_HINT_KB=4096 TIMELINE_PROFILE ADD_SECONDARY=true MAX_WIDTH=120 WIDTH=-1 "
     "PRECISION=-1 SCIENTIFIC TIMING_UNITS=sec TIMING_PRECISION=6 TIMING_WIDTH=-1 "
     "TIMING_SCIENTIFIC MEMORY_UNITS=MB MEMORY_PRECISION=-1 MEMORY_WIDTH=-1 MEMORY_SCIENTIFIC "
     "MONOCHROME=true DL_VERBOSE NUM_THREADS_HINT=1 THREAD_POOL_SIZE MAX_THREAD_BOOKMARKS "
     "CPU_AFFINITY USE_TEMPORARY_FILES=true TMPDIR=/tmp ENABLE_SIGNAL_HANDLER=true "
     "INSTRUMENTATION_INTERVAL=1 STRICT_CONFIG SUPPRESS_PARSING CI CI_TIMEOUT", ""},
});
// clang-format on

constexpr auto kFormerNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"USE_PERFETTO", "TRACE"},
    {"USE_TIMEMORY", "PROFILE"},
    {"USE_THREAD_SAMPLING", "USE_PROCESS_SAMPLING"},
    {"MERGE_PERFETTO_FILES", "PERFETTO_COMBINE_TRACES"},
    {"OUTPUT_FILE", "PERFETTO_FILE"},
    {"AMD_SMI_DEVICES", "SAMPLING_GPUS"},
    {"USE_ROCM_SMI", "USE_AMD_SMI"},
    {"ROCM_SMI_METRICS", "AMD_SMI_METRICS"},
});

std::vector<Setting> list_settings() {
  std::vector<Setting> settings = supported_settings();
  for (const auto& [names, advice] : kUnsupported) {
    for (const std::string_view entry : split(names, ' ')) {
      const std::vector<std::string_view> parts = split(entry, '=');
      settings.push_back({std::string(parts[0]), kText,
                          std::string(parts.size() > 1 ? parts[1] : "false"), advice, false});
    }
  }
  return settings;
}

}  // namespace

const std::vector<Setting>& all_settings() {
  static const std::vector<Setting> settings = list_settings();
  return settings;
}

const Setting* find_setting(std::string_view name) {
  for (const auto& [former, present] : kFormerNames) {
    if (name == former) name = present;
  }
  for (const Setting& setting : all_settings()) {
    if (setting.name == name) return &setting;
  }
  return nullptr;
}

}  // namespace ringside::rocprofsys
