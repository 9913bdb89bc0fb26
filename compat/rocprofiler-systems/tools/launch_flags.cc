#include "launch_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"

namespace ringside::rocprofsys {
namespace {

constexpr std::size_t kAnyNumber = -1;

// A flag whose values are those of some settings, in order. The last takes all that are left.
struct SettingFlag {
  const char* names;
  const char* settings;
  const char* switched_on = "";
};

constexpr auto kSettingFlags = std::to_array<SettingFlag>({
    {"-c --config", "CONFIG_FILE"},
    {"-o --output", "OUTPUT_PATH OUTPUT_PREFIX"},
    {"-T --trace", "TRACE"},
    {"-P --profile", "PROFILE"},
    {"-v --verbose", "VERBOSE"},
    {"-f --freq --sampling-freq", "SAMPLING_FREQ"},
    {"-C --cpu-events", "PAPI_EVENTS"},
    {"-G --gpu-events", "ROCM_EVENTS"},
    {"-t --tids", "SAMPLING_TIDS"},
    {"-i --inlines", "SAMPLING_INCLUDE_INLINES"},
    {"--cpus", "SAMPLING_CPUS"},
    {"--gpus", "SAMPLING_GPUS"},
    {"--periods", "TRACE_PERIODS"},
    {"--trace-file", "PERFETTO_FILE"},
    {"--trace-buffer-size", "PERFETTO_BUFFER_SIZE_KB"},
    {"--trace-fill-policy", "PERFETTO_FILL_POLICY"},
    {"--trace-wait", "TRACE_DELAY"},
    {"--trace-clock-id", "TRACE_PERIOD_CLOCK_ID"},
    {"--sampling-wait", "SAMPLING_DELAY"},
    {"--process-freq", "PROCESS_SAMPLING_FREQ"},
    {"--process-wait", "PROCESS_SAMPLING_DELAY"},
    {"--process-duration", "PROCESS_SAMPLING_DURATION"},
    {"--profile-diff", "INPUT_PATH INPUT_PREFIX", "DIFF_OUTPUT"},
    {"--cputime --sample-cputime",
     "SAMPLING_CPUTIME_FREQ SAMPLING_CPUTIME_DELAY SAMPLING_CPUTIME_TIDS",
     "SAMPLING_CPUTIME USE_SAMPLING"},
    {"--realtime --sample-realtime",
     "SAMPLING_REALTIME_FREQ SAMPLING_REALTIME_DELAY SAMPLING_REALTIME_TIDS",
     "SAMPLING_REALTIME USE_SAMPLING"},
    {"--sample-overflow", "SAMPLING_OVERFLOW_EVENT SAMPLING_OVERFLOW_FREQ SAMPLING_OVERFLOW_TIDS",
     "SAMPLING_OVERFLOW"},
});

constexpr auto kBackEnds = std::to_array<std::pair<const char*, const char*>>({
    {"mpip", "USE_MPIP"},
    {"rcclp", "USE_RCCLP"},
    {"rocm", "USE_ROCM"},
    {"amd-smi", "USE_AMD_SMI"},
    {"kokkosp", "USE_KOKKOSP"},
    {"ompt", "USE_OMPT"},
    {"mutex-locks", "TRACE_THREAD_LOCKS"},
    {"rw-locks", "TRACE_THREAD_RW_LOCKS"},
    {"spin-locks", "TRACE_THREAD_SPIN_LOCKS"},
});

// These set several things at once, and give way to a flag for one of them.
constexpr std::string_view kBroadFlags = "-w --wait -d --duration -S --sample --periods";

std::string flag_for(const Setting& setting) {
  std::string name = "--" + lower_case(setting.name);
  std::ranges::replace(name, '_', '-');
  return name;
}

class FlagReader {
 public:
  FlagReader(const Flag& flag, Settings& settings) : flag_(flag), settings_(settings) {}

  bool read_compound(const std::vector<Flag>& all) {
    if (flag_.is("-F --flat-profile")) {
      turn("PROFILE FLAT_PROFILE", flag_.is_on());
    } else if (flag_.is("-S --sample")) {
      turn("USE_SAMPLING", true);
      if (!flag_.values.empty()) {
        choose({{"cputime", "SAMPLING_CPUTIME"}, {"realtime", "SAMPLING_REALTIME"}});
      }
    } else if (flag_.is("--profile-format")) {
      turn("PROFILE", true);
      choose({{"text", "TEXT_OUTPUT"}, {"json", "JSON_OUTPUT"}, {"console", "COUT_OUTPUT"}});
    } else if (flag_.is("-H --host -D --device")) {
      read_metrics(all);
    } else if (flag_.is("-w --wait")) {
      set("TRACE_DELAY SAMPLING_DELAY", flag_.expect(1, 1)[0]);
    } else if (flag_.is("-d --duration")) {
      set("TRACE_DURATION SAMPLING_DURATION", flag_.expect(1, 1)[0]);
    } else if (flag_.is("-I --include -E --exclude")) {
      read_back_ends(flag_.is("-I --include"));
    } else if (flag_.is("--hsa-interrupt")) {
      setenv("HSA_ENABLE_INTERRUPT", flag_.is_on() ? "1" : "0", 1);
    } else if (flag_.is("--fork")) {
      // The job is always a child.
      flag_.is_on();
    } else {
      return false;
    }
    return true;
  }

  bool read_settings() {
    for (const SettingFlag& known : kSettingFlags) {
      if (!flag_.is(known.names)) continue;
      turn(known.switched_on, true);
      const Words names = split_at_any(known.settings, " ");
      if (names.size() == 1) {
        read_one(*find_setting(names[0]));
        return true;
      }
      const Words& values = names.size() == 2 ? flag_.expect(1, 2) : flag_.values;
      for (std::size_t index = 0; index < std::min(values.size(), names.size()); ++index) {
        const auto first = values.begin() + static_cast<std::ptrdiff_t>(index);
        set(names[index], index + 1 < names.size()
                              ? *first
                              : fmt::format("{}", fmt::join(first, values.end(), ",")));
      }
      return true;
    }
    for (const Setting& setting : all_settings()) {
      if (flag_.name != flag_for(setting)) continue;
      read_one(setting);
      return true;
    }
    return false;
  }

 private:
  void set(std::string_view names, const std::string& value) {
    for (const std::string& name : split_at_any(names, " ")) {
      settings_.set(name, {value, Origin::kFlag, flag_.name});
    }
  }
  void turn(std::string_view names, bool on) { set(names, on ? "true" : "false"); }

  void read_one(const Setting& setting) {
    if (setting.type == Type::kSwitch || (!setting.is_supported && flag_.values.empty())) {
      return turn(setting.name, flag_.is_on());
    }
    // By itself, --config asks for the usual files.
    const bool is_config = setting.name == "CONFIG_FILE";
    const Words& values =
        flag_.expect(is_config ? 0 : 1, setting.type == Type::kNumber ? 1 : kAnyNumber);
    set(setting.name, fmt::format("{}", fmt::join(values, is_config ? ":" : ",")));
  }

  Words chosen_from(const Words& choices) const {
    Words chosen;
    for (const std::string& value : flag_.expect(1, kAnyNumber)) {
      for (const std::string& word : split_at_any(lower_case(value), ", ")) {
        if (contains(choices, word)) {
          chosen.push_back(word);
        } else {
          tell_user(fmt::format("{}: {} is not one of {}, and is ignored{}", flag_.name, word,
                                fmt::join(choices, ", "), suggestion_for(word, choices)));
        }
      }
    }
    return chosen;
  }

  void choose(const std::map<std::string, std::string>& switches) {
    Words choices;
    for (const auto& [word, names] : switches) choices.push_back(word);
    const Words chosen = chosen_from(choices);
    if (chosen.empty()) return;
    for (const auto& [word, names] : switches) turn(names, contains(chosen, word));
  }

  void read_back_ends(bool on) {
    Words choices = {"all"};
    for (const auto& [word, name] : kBackEnds) choices.emplace_back(word);
    const Words chosen = chosen_from(choices);
    for (const auto& [word, name] : kBackEnds) {
      if (contains(chosen, word) || contains(chosen, "all")) turn(name, on);
    }
  }

  // Either flag by itself turns the other's metrics off.
  void read_metrics(const std::vector<Flag>& all) {
    bool host = false;
    bool device = false;
    for (const Flag& flag : all) {
      if (flag.is("-H --host")) host = flag.is_on();
      if (flag.is("-D --device")) device = flag.is_on();
    }
    turn("USE_PROCESS_SAMPLING", host || device);
    turn("CPU_FREQ_ENABLED", host);
    turn("USE_AMD_SMI", device);
  }

  const Flag& flag_;
  Settings& settings_;
};

Words known_launch_flags() {
  Words known = split_at_any(
      "--sample --host --device --wait --duration --include --exclude "
      "--launcher --profile-format --hsa-interrupt --fork --help --version",
      " ");
  for (const SettingFlag& flag : kSettingFlags) {
    for (const std::string& name : split_at_any(flag.names, " ")) known.push_back(name);
  }
  for (const Setting& setting : all_settings()) known.push_back(flag_for(setting));
  return known;
}

}  // namespace

std::string launch_help() {
  return R"([FLAGS] -- COMMAND [ARGUMENTS...]

Ringside's stand-in for the tool of that name. It records the command with `ringside run`.

  -c, --config FILE...           Files of settings: text, JSON or XML
  -o, --output PATH [PREFIX]     Where the files go
  -T, --trace [BOOL]             Write a Perfetto trace; the default
  -P, --profile [BOOL]           Write call trees; with -T, as well as the trace
  -F, --flat-profile [BOOL]      The same, added up by name
      --profile-format text|json|console...
      --trace-file FILE          The trace's name or path
      --trace-buffer-size KB     Room for a process's events until they are read
  -S, --sample [cputime|realtime...]   Sample stacks; rocprof-sys-sample always does
  -f, --freq HZ                  How often
      --cputime [HZ [DELAY]]     Only running threads
      --realtime [HZ [DELAY]]    Blocked threads too
  -H, --host [BOOL]              The metrics of the processes, and with --cpus all of the CPUs
  -D, --device [BOOL]            The metrics of the GPUs
      --process-freq HZ          How often
  -C, --cpu-events EVENT...      Counters; see rocprof-sys-avail -H
  -w, --wait SECONDS             Both --trace-wait and --sampling-wait
  -d, --duration SECONDS         Both --trace-duration and --sampling-duration
      --periods DELAY:DURATION[:REPEAT]...   Windows of the trace, one after another
  -I, --include mpip|rcclp|rocm|amd-smi|all...
  -E, --exclude ...
  -l, --launcher REGEX           The command is mpirun or the like: record the word that matches
  -v, --verbose N

Each setting that rocprof-sys-avail lists is also a flag, such as --use-pid off. What has no
equivalent is named in a warning.
)";
}

std::string apply_launch_flags(std::vector<Flag> flags, Settings& settings) {
  std::stable_partition(flags.begin(), flags.end(),
                        [](const Flag& flag) { return flag.is(kBroadFlags); });
  std::string launcher;
  for (const Flag& flag : flags) {
    FlagReader reader(flag, settings);
    if (flag.is("-l --launcher")) {
      launcher = flag.expect(1, 1)[0];
    } else if (!reader.read_compound(flags) && !reader.read_settings()) {
      warn_of_unknown_flag(flag, known_launch_flags());
    }
  }
  return launcher;
}

}  // namespace ringside::rocprofsys
