#include <fmt/format.h>

#include "base/text.h"
#include "launch_flags.h"

namespace ringside::rocprofsys {
namespace {

struct HelpSection {
  const char* topics;
  const char* text;
};

constexpr auto kHelpSections = std::to_array<HelpSection>({
    {"general execution", R"(
  -c, --config FILE...           Files of settings: text, JSON or XML
  -e NAME=VALUE                  A setting, or another variable
  -l, --launcher REGEX           The command is mpirun or the like: record the word that matches
)"},
    {"general output", R"(
  -o, --output PATH [PREFIX]     Where the files go
      --output-format rocpd|pftrace|json|text...   Only these; without it, the first two
      --rank-filter-output RANKS Only these ranks write files, such as 0-3,8
      --rank-filter-logs RANKS   Only these ranks list them
)"},
    {"preset", R"(
      --preset NAME|FILE         A set of settings, which variables and other flags override
      --list-presets
      --explain NAME             What a preset sets
      --export-config [FILE]     Write the settings as a preset, and run nothing
)"},
    {"tracing", R"(
  -T, --trace [BOOL]             Write a Perfetto trace
      --trace-file FILE          The trace's name or path
      --trace-buffer-size KB     Room for a process's events until they are read
      --selected-regions NAMES   Record only inside these regions or ranges
  -w, --wait SECONDS             Both --trace-wait and --sampling-wait
  -d, --duration SECONDS         Both --trace-duration and --sampling-duration
      --periods DELAY:DURATION[:REPEAT]...   Windows of the trace, one after another
)"},
    {"profiling", R"(
  -P, --profile [BOOL]           Write call trees; with -T, as well as the trace
  -F, --flat-profile [BOOL]      The same, added up by name
      --profile-format text|json|console...
)"},
    {"sampling cpu", R"(
  -S, --sample [cputime|realtime...]   Sample stacks; rocprof-sys-sample does by default
  -f, --sampling-freq HZ         How often
      --cpu [HZ]                 Both; 100 Hz by default
      --sample-cputime [HZ [DELAY]]    Only running threads
      --sample-realtime [HZ [DELAY]]   Blocked threads too
)"},
    {"process cpu gpu", R"(
  -H, --host [BOOL]              The metrics of the processes, and with --cpus all of the CPUs
  -D, --device [BOOL]            The metrics of the GPUs
      --gpu [METRICS]            The same, without turning those of -H off
      --process-freq HZ          How often
)"},
    {"counters cpu gpu", R"(
  -C, --cpu-events EVENT...      Counters; see rocprof-sys-avail -H
  -G, --gpu-events EVENT...      Counters for each kernel
)"},
    {"backend rocm parallel gpu", R"(
      --rocm [hip,kernel,memory,marker,rccl]   What to trace of ROCm
      --parallel [mpi,openmp,kokkos,rccl]      Runtimes to trace
  -I, --include mpip|rcclp|ompt|kokkosp|rocm|amd-smi|mutex-locks|rw-locks|spin-locks|all...
  -E, --exclude ...
)"},
    {"debug misc", R"(
  -v, --verbose N                From 1, print the `ringside run` command; below 0, list no files
      --log-level LEVEL          The same, as trace, debug, info, warn, error, critical or off
      --help[=TOPIC]
)"},
});

}  // namespace

std::string launch_help(std::string_view topic) {
  std::string sections;
  Words topics;
  for (const auto& [names, text] : kHelpSections) {
    const Words own = split_at_any(names, " ");
    topics.insert(topics.end(), own.begin(), own.end());
    if (topic.empty() || topic == "all" || contains(own, topic)) sections += text;
  }
  if (sections.empty()) {
    throw std::runtime_error(
        fmt::format("--help: {} is no topic{}", topic, suggestion_for(topic, topics)));
  }
  return fmt::format(R"([FLAGS] -- COMMAND [ARGUMENTS...]

Ringside's stand-in for the tool of that name. It records the command with `ringside run`.
{}
Each setting that rocprof-sys-avail lists is also a flag, such as --use-pid off. What has no
equivalent is named in a warning.
)",
                     sections);
}

}  // namespace ringside::rocprofsys
