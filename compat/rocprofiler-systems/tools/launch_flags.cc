#include "launch_flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"
#include "presets.h"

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
    {"-v --verbose", "VERBOSE"},
    {"-f --freq --sampling-freq", "SAMPLING_FREQ"},
    {"-C --cpu-events", "PAPI_EVENTS"},
    {"-G --gpu-events", "ROCM_EVENTS"},
    {"-t --tids", "SAMPLING_TIDS"},
    {"-i --inlines", "SAMPLING_INCLUDE_INLINES"},
    {"--cpus", "SAMPLING_CPUS"},
    {"--gpus", "SAMPLING_GPUS"},
    {"--ai-nics", "SAMPLING_AINICS"},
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
constexpr std::string_view kBroadFlags =
    "-w --wait -d --duration -S --sample --periods --gpu --rocm --cpu --parallel";

using ShortNames = std::map<std::string, std::string>;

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
    } else if (flag_.is("-P --profile")) {
      turn("PROFILE", flag_.is_on());
      // It asks for a tree, even of a preset whose profile is flat.
      const auto flat = settings_.given().find("FLAT_PROFILE");
      if (flat != settings_.given().end() && flat->second.origin == Origin::kPreset) {
        settings_.set("FLAT_PROFILE", {"false", Origin::kPreset, flag_.name});
      }
    } else if (flag_.is("-S --sample")) {
      turn("USE_SAMPLING", true);
      if (!flag_.values.empty()) {
        choose({{"cputime", "SAMPLING_CPUTIME"}, {"realtime", "SAMPLING_REALTIME"}});
      }
    } else if (flag_.is("--profile-format")) {
      turn("PROFILE", true);
      choose({{"text", "TEXT_OUTPUT"}, {"json", "JSON_OUTPUT"}, {"console", "COUT_OUTPUT"}});
    } else if (flag_.is("--output-format")) {
      read_formats(all);
    } else if (flag_.is("-e")) {
      for (const std::string& entry : flag_.expect(1, kAnyNumber)) read_variable(entry);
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

  bool read_domain() {
    if (flag_.is("--gpu")) {
      turn("USE_AMD_SMI USE_PROCESS_SAMPLING", true);
      set_list("AMD_SMI_METRICS", {{"temperature", "temp"},
                                   {"usage", "busy"},
                                   {"utilization", "busy"},
                                   {"memory", "mem_usage"}});
    } else if (flag_.is("--rocm")) {
      turn("USE_ROCM", true);
      set_list("ROCM_DOMAINS", {{"hip", "hip_runtime_api"},
                                {"hip_runtime", "hip_runtime_api"},
                                {"kernel", "kernel_dispatch"},
                                {"kernels", "kernel_dispatch"},
                                {"memory", "memory_copy"},
                                {"mem", "memory_copy"},
                                {"marker", "marker_api"},
                                {"rccl", "rccl_api"}});
    } else if (flag_.is("--cpu")) {
      turn("USE_SAMPLING", true);
      set("SAMPLING_FREQ", flag_.expect(0, 1).empty() ? "100" : flag_.values[0]);
    } else if (flag_.is("--parallel")) {
      const ShortNames runtimes = {{"all", "USE_MPIP USE_OMPT USE_KOKKOSP USE_RCCLP"},
                                   {"mpi", "USE_MPIP"},
                                   {"openmp", "USE_OMPT"},
                                   {"omp", "USE_OMPT"},
                                   {"kokkos", "USE_KOKKOSP"},
                                   {"rccl", "USE_RCCLP"}};
      for (const std::string& word :
           flag_.values.empty() ? Words{"all"} : chosen_from(words_of(runtimes))) {
        turn(runtimes.at(word), true);
      }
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

  // Without a value, the setting has its default.
  void set_list(const char* name, const ShortNames& short_names) {
    Words words;
    for (const std::string& value : flag_.values) {
      for (const std::string& word : split_at_any(lower_case(value), ", ")) {
        words.push_back(short_names.contains(word) ? short_names.at(word) : word);
      }
    }
    set(name, fmt::format("{}", fmt::join(words, ",")));
  }

  void read_variable(const std::string& entry) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos) {
      throw std::runtime_error("-e: " + entry + " is not NAME=VALUE");
    }
    const std::string name = entry.substr(0, equals);
    if (name.starts_with(kSettingPrefix)) {
      set(name.substr(kSettingPrefix.size()), entry.substr(equals + 1));
    } else {
      setenv(name.c_str(), entry.substr(equals + 1).c_str(), 1);
    }
  }

  void read_formats(const std::vector<Flag>& all) {
    for (const Flag& other : all) {
      if (other.is("-T --trace -P --profile -F --flat-profile --profile-format --use-rocpd")) {
        throw std::runtime_error("--output-format cannot be combined with " + other.name);
      }
    }
    const Words chosen = chosen_from({"pftrace", "proto", "rocpd", "json", "text", "txt"});
    if (chosen.empty()) throw std::runtime_error("--output-format needs a format");
    const bool has_text = contains(chosen, "text") || contains(chosen, "txt");
    turn("TRACE", contains(chosen, "pftrace") || contains(chosen, "proto"));
    turn("USE_ROCPD", contains(chosen, "rocpd"));
    turn("PROFILE", has_text || contains(chosen, "json"));
    turn("JSON_OUTPUT", contains(chosen, "json"));
    turn("TEXT_OUTPUT", has_text);
    turn("COUT_OUTPUT", false);
  }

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

  static Words words_of(const ShortNames& switches) {
    Words words;
    for (const auto& [word, names] : switches) words.push_back(word);
    return words;
  }

  void choose(const ShortNames& switches) {
    const Words chosen = chosen_from(words_of(switches));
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
      "--launcher --profile-format --hsa-interrupt --fork --help --version --output-format "
      "--preset --list-presets --explain --export-config --gpu --rocm --cpu --parallel",
      " ");
  for (const SettingFlag& flag : kSettingFlags) {
    for (const std::string& name : split_at_any(flag.names, " ")) known.push_back(name);
  }
  for (const Setting& setting : all_settings()) known.push_back(flag_for(setting));
  return known;
}

}  // namespace

std::string apply_launch_flags(std::vector<Flag> flags, Settings& settings) {
  std::stable_partition(flags.begin(), flags.end(),
                        [](const Flag& flag) { return flag.is(kBroadFlags); });
  const auto is_preset = [](const Flag& flag) { return flag.is("--preset"); };
  std::stable_partition(flags.begin(), flags.end(), is_preset);
  std::string launcher;
  for (const Flag& flag : flags) {
    FlagReader reader(flag, settings);
    if (flag.is("-l --launcher")) {
      launcher = flag.expect(1, 1)[0];
    } else if (is_preset(flag)) {
      for (const auto& [name, value] : find_preset(flag.expect(1, 1)[0], settings).values) {
        settings.set(name, {value, Origin::kPreset, "--preset " + flag.values[0]});
      }
    } else if (!reader.read_compound(flags) && !reader.read_domain() && !reader.read_settings()) {
      warn_of_unknown_flag(flag, known_launch_flags());
    }
  }
  return launcher;
}

}  // namespace ringside::rocprofsys
