#include "causal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>

#include "base/subprocess.h"
#include "base/text.h"
#include "command_line.h"
#include "config_files.h"
#include "settings_json.h"
#include "tools.h"

namespace ringside::rocprofsys {
namespace {

constexpr std::string_view kCausalHelp = R"([FLAGS] -- COMMAND [ARGUMENTS...]

Predicts what a speedup of each function or line would gain. Runs add to the earlier results.

  -m, --mode function|line         What to speed up
  -o, --output-name NAME           The files are causal/NAME.coz, .json, .txt and .html
  -r, --reset                      Forget the earlier results
  -e, --end-to-end                 One experiment for each run, which needs no progress point
  -w, --wait SECONDS               Before the first experiment
  -d, --duration SECONDS           For how long to begin experiments
  -n, --iterations N               How often to repeat all runs
  -b, --backend auto|perf|timer    What takes the samples
  -c, --config FILE...             Files of settings
  -v, --verbose N                  Above 0, print Ringside's commands

Each value of these makes runs of its own. Within one, ";" separates regular expressions.

  -s, --speedups LIST...           Percentages, such as 0,10,20-50
  -B, --binary-scope REGEX...      -BE, --binary-exclude REGEX...
  -S, --source-scope REGEX...      -SE, --source-exclude REGEX...
  -F, --function-scope REGEX...    -FE, --function-exclude REGEX...
)";

struct CausalFlag {
  std::string_view names;
  const char* setting;
};

constexpr auto kCausalValues = std::to_array<CausalFlag>({
    {"-m --mode", "CAUSAL_MODE"},
    {"-o --output-name", "CAUSAL_FILE"},
    {"-w --wait", "CAUSAL_DELAY"},
    {"-d --duration", "CAUSAL_DURATION"},
    {"-b --backend", "CAUSAL_BACKEND"},
    {"-v --verbose", "VERBOSE"},
    {"--log-level", "LOG_LEVEL"},
});

constexpr auto kCausalSwitches = std::to_array<CausalFlag>({
    {"-r --reset", "CAUSAL_FILE_RESET"},
    {"-e --end-to-end", "CAUSAL_END_TO_END"},
    {"--debug", "DEBUG"},
});

constexpr auto kCausalVariations = std::to_array<CausalFlag>({
    {"-s --speedups", "CAUSAL_FIXED_SPEEDUP"},
    {"-B --binary-scope", "CAUSAL_BINARY_SCOPE"},
    {"-S --source-scope", "CAUSAL_SOURCE_SCOPE"},
    {"-F --function-scope", "CAUSAL_FUNCTION_SCOPE"},
    {"--binary-exclude", "CAUSAL_BINARY_EXCLUDE"},
    {"--source-exclude", "CAUSAL_SOURCE_EXCLUDE"},
    {"--function-exclude", "CAUSAL_FUNCTION_EXCLUDE"},
});

// "0,20-30" is 0, 20, 25 and 30. A range may give its step, as in 10-50:20.
std::vector<int> speedups_in(const Settings& settings) {
  std::vector<int> speedups;
  for (const std::string& word : split_at_any(settings.text("CAUSAL_FIXED_SPEEDUP"), " ,;")) {
    const Words parts = split_at_any(word, "-:");
    const auto number_at = [&](std::size_t index, int otherwise) {
      return index < parts.size() ? parse_integer<int>(parts[index]).value_or(-1) : otherwise;
    };
    const int first = word.starts_with('-') ? -1 : number_at(0, -1);
    const int last = number_at(1, first);
    const int step = number_at(2, 5);
    if (first < 0 || last < first || last > 100 || step <= 0 || step > 100 || parts.size() > 3) {
      throw std::runtime_error(fmt::format("{}: {} is not a percentage or a range of them",
                                           settings.describe("CAUSAL_FIXED_SPEEDUP"), word));
    }
    for (int speedup = first; speedup <= last; speedup += step) speedups.push_back(speedup);
  }
  return speedups;
}

void add_scope_flags(const Settings& settings, const Words& command, Words& flags) {
  for (const auto& [theirs, ours] :
       {std::pair("BINARY", "module"), {"SOURCE", "source"}, {"FUNCTION", "function"}}) {
    for (const auto& [suffix, flag] : {std::pair("SCOPE", "only"), {"EXCLUDE", "without"}}) {
      const std::string value = settings.text(fmt::format("CAUSAL_{}_{}", theirs, suffix));
      if (value == "%MAIN%" && std::string_view(flag) == "only") continue;
      for (const std::string& pattern : split_at_any(value, ";\t")) {
        flags.push_back(fmt::format(
            "--causal-{}={}:{}", flag, ours,
            pattern == "%MAIN%" ? "/" + Path(command[0]).filename().string() + "$" : pattern));
      }
    }
  }
}

Words causal_flags(const Settings& settings, const Words& command) {
  const std::string mode = lower_case(settings.text("CAUSAL_MODE"));
  Words flags = {"--causal=" + (mode == "func" ? "function" : mode)};
  if (settings.is_on("CAUSAL_END_TO_END")) flags.emplace_back("--whole-run");
  if (settings.text("CAUSAL_BACKEND") == "timer") flags.emplace_back("--sample-clock=timer");
  if (const std::vector<int> speedups = speedups_in(settings); !speedups.empty()) {
    flags.push_back(fmt::format("--speedups={}", fmt::join(speedups, ",")));
  }
  for (const auto& [name, flag] :
       {std::pair("CAUSAL_DELAY", "delay"), {"CAUSAL_DURATION", "duration"}}) {
    if (settings.number(name) > 0) {
      flags.push_back(fmt::format("--{}={}", flag, settings.number(name)));
    }
  }
  add_scope_flags(settings, command, flags);
  return flags;
}

// The files' paths without their extensions.
std::string causal_stem(const Settings& settings, const Words& command) {
  return fill_in_keys(fmt::format("{}/{}causal/{}", settings.text("OUTPUT_PATH"),
                                  settings.text("OUTPUT_PREFIX"), settings.text("CAUSAL_FILE")),
                      {settings, command});
}

volatile std::sig_atomic_t running_child = 0;

// The terminal's signals reach the job by themselves. Returns a shell's status.
int run_to_end(const Words& words) {
  const pid_t child = fork();
  if (child < 0) throw_errno("cannot start a process");
  if (child == 0) _exit(become(words));
  running_child = child;
  constexpr std::array kSignals = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
  std::array<void (*)(int), kSignals.size()> former{};
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    former[index] = std::signal(kSignals[index], [](int number) {
      if (number == SIGTERM || number == SIGHUP) kill(running_child, number);
    });
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    std::signal(kSignals[index], former[index]);
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

// The keys that rocprofiler-systems' own script and viewer read, from the records of a .coz file.
Json experiments_as_json(std::string_view coz) {
  Json experiments = Json::array();
  std::map<std::string, std::int64_t> samples;
  for (const std::string_view line : split(coz, '\n')) {
    std::map<std::string_view, std::string> fields;
    for (const std::string_view field : split(line, '\t')) {
      fields[field.substr(0, field.find('='))] = field.substr(field.find('=') + 1);
    }
    const auto number = [&](const char* key) {
      return parse_integer<std::int64_t>(fields[key]).value_or(0);
    };
    if (fields.contains("throughput-point") && !experiments.empty()) {
      experiments.back()["progress_points"].push_back(
          {{"name", fields["name"]}, {"delta", number("delta")}});
    }
    if (!fields.contains("experiment")) continue;
    const std::string& name = fields["selected"];
    samples[name] += number("selected-samples");
    const std::size_t colon = name.rfind(':');
    const int source_line = parse_integer<int>(name.substr(colon + 1)).value_or(0);
    const Json info = {{"file", source_line != 0 ? name.substr(0, colon) : ""},
                       {"line", source_line},
                       {"dfunc", source_line != 0 ? "" : name}};
    // An address of 0 means a line. No reader uses any other value.
    experiments.push_back(
        {{"virtual_speedup", std::lround(100 * parse_number(fields["speedup"]).value_or(0))},
         {"duration", number("duration")},
         {"selected", number("selected-samples")},
         {"selection", {{"symbol_address", source_line != 0 ? 0 : 1}, {"info", info}}}});
  }
  Json root;
  Json& record = root["rocprofsys"]["causal"]["records"][0];
  record = {{"experiments", experiments}, {"samples", Json::array()}};
  for (const auto& [name, count] : samples) {
    if (count == 0) continue;
    record["samples"].push_back(
        {{"count", count}, {"info", {{"dfunc", name}, {"dwarf_info", Json::array()}}}});
  }
  return root;
}

void write_causal_files(const std::string& stem, bool lists_them) {
  const auto write = [&](const char* extension, const std::string& bytes) {
    write_file(stem + extension, bytes);
    if (lists_them) tell_user("wrote " + stem + extension);
  };
  const auto ask = [&](const char* command, const char* flag) {
    const Words words = {ringside_program(), command, stem + ".ringside", flag};
    const std::optional<CommandResult> result =
        run_command({.arguments = words, .timeout = kNoTimeout});
    if (!result) throw_errno("cannot run " + words[0]);
    write_all(STDERR_FILENO, result->errors);
    return result->wait_status == 0 ? result->output : "";
  };
  const std::string coz = ask("export", "--format=coz");
  if (coz.empty()) return;
  write(".coz", coz);
  write(".json", json_text(experiments_as_json(coz)));
  write(".txt", ask("report", "--all"));
  write(".html", ask("report", "--html=-"));
}

// All runs have the same files.
int run_all(const std::vector<Settings>& runs, int iterations, const Words& command) {
  const Settings& first = runs.front();
  first.warn_of_unsupported();
  const std::string stem = causal_stem(first, command);
  std::vector<Words> commands;
  for (const Settings& settings : runs) {
    Words& words =
        commands.emplace_back(Words{ringside_program(), "run", "-o", stem + ".ringside"});
    for (const Words& part : {causal_flags(settings, command), Words{"--"}, command}) {
      words.insert(words.end(), part.begin(), part.end());
    }
  }
  if (first.is_on("CAUSAL_FILE_RESET")) {
    for (const char* extension : {".ringside", ".coz", ".json", ".txt", ".html"}) {
      remove_tree(stem + extension);
    }
  }
  preload_user_library();
  int status = 0;
  for (std::size_t run = 0; run < commands.size() * iterations && status == 0; ++run) {
    const Words& words = commands[run % commands.size()];
    if (first.verbosity() > 0) tell_user(shell_text(words));
    status = run_to_end(words);
  }
  if (std::filesystem::exists(stem + ".ringside") && own_rank().value_or(0) == 0) {
    write_causal_files(stem, first.verbosity() >= 0);
  }
  return status;
}

}  // namespace

int run_causal(const Settings& settings, const Words& command) {
  return run_all({settings}, 1, command);
}

int launch_causal(const Words& arguments) {
  auto [words, command, has_flags] = split_at_command(arguments);
  // These would be read as two flags each.
  for (const auto& [brief, whole] : {std::pair("-BE", "--binary-exclude"),
                                     {"-SE", "--source-exclude"},
                                     {"-FE", "--function-exclude"}}) {
    std::ranges::replace(words, std::string(brief), std::string(whole));
  }
  const std::vector<Flag> flags = parse_flags(words);
  if (answer_help(flags, "rocprof-sys-causal", kCausalHelp)) return 0;
  if (command.empty()) {
    throw std::runtime_error(
        "a command is needed: rocprof-sys-causal [FLAGS] -- COMMAND [ARGUMENTS...]");
  }
  Settings settings;
  int iterations = 1;
  std::vector<std::pair<const Flag*, const char*>> variations;
  for (const Flag& flag : flags) {
    const auto setting_in = [&](const auto& table) {
      const auto found =
          std::ranges::find_if(table, [&](const CausalFlag& each) { return flag.is(each.names); });
      return found != table.end() ? found->setting : nullptr;
    };
    const auto set = [&](const char* name, const std::string& value) {
      settings.set(name, {value, Origin::kFlag, flag.name});
    };
    if (const char* name = setting_in(kCausalValues)) {
      set(name, flag.expect(1, 1)[0]);
    } else if (const char* switched = setting_in(kCausalSwitches)) {
      set(switched, flag.is_on() ? "true" : "false");
    } else if (const char* varied = setting_in(kCausalVariations)) {
      if (!flag.values.empty()) variations.emplace_back(&flag, varied);
    } else if (flag.is("-c --config")) {
      set("CONFIG_FILE", fmt::format("{}", fmt::join(flag.values, ":")));
    } else if (flag.is("-n --iterations")) {
      iterations = parse_integer<int>(flag.expect(1, 1)[0]).value_or(0);
      if (iterations < 1) throw std::runtime_error(flag.name + " needs a positive number");
    } else if (!flag.is("-l --launcher --monochrome --no-defaults")) {
      // A launcher needs no flag: its ranks on this node all take part in the same experiments.
      warn_of_unknown_flag(flag, {});
    }
  }
  complete_settings(settings, command);
  std::vector<Settings> runs = {settings};
  for (const auto& [flag, name] : variations) {
    for (const Settings& earlier : std::exchange(runs, {})) {
      for (const std::string& value : flag->values) {
        runs.emplace_back(earlier).set(name, {value, Origin::kFlag, flag->name});
      }
    }
  }
  return run_all(runs, iterations, command);
}

}  // namespace ringside::rocprofsys
