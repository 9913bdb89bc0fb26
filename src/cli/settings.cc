#include "cli/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "agent/metrics/endpoint.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/regex.h"
#include "base/settings_file.h"
#include "base/text.h"
#include "base/types/runtimes.h"
#include "inspect/abilities.h"
#include "launch/causal_settings.h"
#include "launch/time_windows.h"

namespace ringside {
namespace {

constexpr std::string_view kVariablePrefix = "RINGSIDE_";

std::string variable_for(const CLI::Option& option) {
  return variable_for_setting(option.get_single_name());
}

std::vector<CLI::Option*> settings_of(CLI::App& run) {
  return run.get_options([&](const CLI::Option* option) { return option != run.get_help_ptr(); });
}

CLI::Validator number_between(double least, double most, const char* unit) {
  const auto check = [=](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    return !text.empty() && *end == '\0' && value >= least && value <= most
               ? ""
               : fmt::format("{} is not a number of {} from {} to {:g}", text, unit, least, most);
  };
  return {check, ""};
}

CLI::Validator counter_name() {
  const auto check = [](std::string& text) {
    text = lower_case(trim(text));
    return find_counter(text) ? "" : one_of(counter_names())(text);
  };
  return {check, "", one_of(counter_names()).get_name()};
}

CLI::Validator listen_address() {
  const auto check = [](const std::string& text) -> std::string {
    if (!RINGSIDE_HAS_HTTP) return "this ringside was built without cpp-httplib";
    return parse_listen_address(text) ? "" : text + " is not PORT, IPV4:PORT or [IPV6]:PORT";
  };
  return {check, ""};
}

CLI::Validator window_series() {
  const auto check = [](const std::string& text) {
    return parse_window_series(text) ? "" : text + " is not DELAY:DURATION[:REPEAT]";
  };
  return {check, ""};
}

CLI::Validator code_pattern() {
  const auto check = [](const std::string& text) -> std::string {
    try {
      const CodePatterns patterns({text});
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "";
  };
  return {check, ""};
}

constexpr const char* kTracingGroup = "Tracing functions";

void add_pattern(CLI::App& command, const char* name, std::string& value, const char* help) {
  const auto check = [](const std::string& text) -> std::string {
    try {
      const Regex compiled(text);
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "";
  };
  command.add_option(name, value, help)->type_name("REGEX")->check(check)->group(kTracingGroup);
}

// CLI11 would silently ignore a variable whose value is wrong.
void give_value(CLI::Option& option, const std::string& value, const std::string& place) try {
  if (option.count() > 0 || value.empty()) return;
  option.add_result(value);
  option.run_callback();
} catch (const CLI::Error& error) {
  throw std::runtime_error(fmt::format("{}: {}", place, error.what()));
}

// Warns only of near misses: other RINGSIDE_ variables may be the job's own, or from an outer run.
void warn_of_misspelt_variables(const std::vector<std::string>& known) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!upper_case(name).starts_with(kVariablePrefix) || std::ranges::count(known, name) > 0) {
      continue;
    }
    const std::string suggestion = suggestion_for(name, known);
    if (!suggestion.empty()) {
      tell_user(fmt::format("{} is no setting, and is ignored{}", name, suggestion));
    }
  }
}

}  // namespace

CLI::Validator one_of(const std::vector<std::string>& words) {
  const std::string list = fmt::format("{}", fmt::join(words, ", "));
  const auto check = [words, list](std::string& text) {
    for (const std::string& word : words) {
      if (lower_case(word) != lower_case(trim(text))) continue;
      text = word;
      return std::string();
    }
    return fmt::format("{} is not one of {}{}", text, list, suggestion_for(text, words));
  };
  const std::string choices = fmt::format("{}", fmt::join(words, ","));
  // The validator's name carries the words to choices_of().
  return {check, "{" + choices + "}", choices};
}

std::vector<std::string> choices_of(CLI::Option& option) try {
  const std::vector<std::string_view> choices = split(option.get_validator(0)->get_name(), ',');
  return {choices.begin(), choices.end()};
} catch (const CLI::OptionNotFound&) {
  return {};
}

CLI::Validator seconds_from(double least) { return number_between(least, 1e8, "seconds"); }

void declare_function_choice(CLI::App& command, FunctionChoice& choice) {
  const auto add_size = [&](const char* name, std::uint32_t& value, const char* help) {
    command.add_option(name, value, help)
        ->type_name("N")
        ->check(number_between(1, 1e9, "instructions"))
        ->group(kTracingGroup);
  };
  add_pattern(command, "--functions", choice.names, "Trace the native functions with such a name");
  add_pattern(command, "--functions-in", choice.all_in,
              "Trace all those in such a program, library or source file");
  add_pattern(command, "--functions-calling", choice.callers_of,
              "Trace those that call a function with such a name");
  add_size("--function-size", choice.least_instructions,
           "Trace those with at least this many instructions");
  add_size("--loop-function-size", choice.least_instructions_with_loop,
           "The same, for those that have a loop");
  add_pattern(command, "--modules", choice.modules,
              "Trace only in these files. Without it: all but the system's and Python's packages");
  add_pattern(command, "--skip-functions", choice.skipped_names, "Never trace these functions");
  add_pattern(command, "--skip-modules", choice.skipped_modules, "Never trace in these files");
}

void declare_settings(CLI::App& run, RunOptions& options) {
  const char* group = "Recording";
  const auto flag = [&](const char* name, bool& value, const char* help) {
    run.add_flag(name, value, help)->group(group);
  };
  const auto option = [&](const char* name, auto& value, const char* kind,
                          const std::string& help) {
    return run.add_option(name, value, help)->type_name(kind)->group(group);
  };
  const auto valued = [&](const char* name, auto& value, const char* kind,
                          const CLI::Validator& check, const char* help) {
    option(name, value, kind, help)
        ->transform(CLI::Validator(check).description(""))
        ->capture_default_str();
  };
  const auto list = [&](const char* name, std::vector<std::string>& value,
                        const CLI::Validator& check, const std::string& help) {
    option(name, value, "LIST", help)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform(CLI::Validator(check).description(""));
  };
  const std::vector<std::string> categories(kCategoryNames.begin(), kCategoryNames.end());

  option("-o,--output", options.output, "DIR",
         "Where to record; a job's agents must share it. %job%, %host%, %rank% and %pid% are "
         "filled in. Without it: ringside-JOBID, or else ringside-TIME-PID");
  option("--config", options.config, "FILE",
         "A file of settings. Without it: ~/.config/ringside/config, if that exists");
  flag("--trace", options.trace, "Keep every call, proxy step and region, not only recent ones");
  list("--only", options.only, one_of(categories),
       fmt::format("Record only these categories, of {}", fmt::join(categories, ", ")));
  list("--without", options.without, one_of(categories), "Leave out these categories");
  valued("--kernel-events", options.kernel_events, "auto|on|off", one_of({"auto", "on", "off"}),
         "How calls are seen to start and end on the GPU: auto marks their streams, on also asks "
         "the library for its own events, which can hang a job");
  option("--on-exit", options.on_exit, "COMMAND",
         "A shell command to run when the job has ended and its recording is saved");

  group = "Hangs";
  valued("--stall-after", options.stall_after_seconds, "SECONDS", seconds_from(0.1),
         "Give a verdict when calls are outstanding and nothing has moved for this long");
  valued("--on-stall", options.on_stall, "report|kill", one_of({"report", "kill"}),
         "Whether to end the job after that verdict");
  option("--on-verdict", options.on_verdict, "COMMAND",
         "A shell command to run on a verdict, which it gets as JSON on standard input");

  group = "Monitoring";
  option("--prometheus-file", options.prometheus_file, "FILE",
         "Keep this node's metrics in a file for node_exporter; filled in like --output");
  option("--prometheus-listen", options.prometheus_listen, "[ADDRESS:]PORT",
         "Serve this node's metrics over HTTP; without an address, on 127.0.0.1 only")
      ->check(listen_address());

  group = "Profiling";
  flag("--sample", options.sample, "Sample the stacks of all threads");
  valued("--sample-rate", options.sample_rate, "HZ", number_between(1, 10'000, "hertz"),
         "Samples per second of a thread's CPU time");
  valued("--sample-clock", options.sample_clock, "auto|timer", one_of({"auto", "timer"}),
         "auto uses perf events where they are permitted; timer never does");
  list("--counters", options.counters, counter_name(),
       fmt::format("Count these per thread, of {}, and raw events such as r01c4",
                   fmt::join(counter_names(), ", ")));
  list(
      "--gpu-counters", options.gpu_counters, {},
      "Read these hardware counters for each GPU kernel, by their vendor's names. Implies --trace");
  list("--counted-kernels", options.counted_kernels, {},
       "Read them only for kernels that have one of these words in their names");
  option("--debug-path", options.debug_path, "DIRS",
         "Where else to look for debug files, by build id or debug link; colons separate");
  option("--metrics-period", options.metrics_period_seconds, "SECONDS",
         "How often to read metrics and counters. Without it: 1, or 0.1 with --trace, --sample or "
         "--counters")
      ->check(seconds_from(0.01));
  valued("--buffer-size", options.buffer_mebibytes, "MIB", number_between(1, 4096, "MiB"),
         "The most that a process's events may take until the agent has read them");

  group = "Threads";
  flag("--locks", options.locks, "Record each wait for another thread, and whom it was for");
  list("--lock-kinds", options.lock_kinds, one_of({kLockKindNames.begin(), kLockKindNames.end()}),
       fmt::format("Record these waits, of {}. Without it: all but the last two",
                   fmt::join(kLockKindNames, ", ")));

  group = "Causal profiling";
  valued(
      "--causal", options.causal, "function|line", one_of({"function", "line"}),
      "Measure what a speedup of each function or line would gain, by pausing the other threads");
  const auto patterns = [&](const char* name, std::vector<std::string>& value, const char* help) {
    option(name, value, "KIND:REGEX", help)->allow_extra_args(false)->check(code_pattern());
  };
  patterns("--causal-only", options.causal_only,
           "Try only this function:, source: or module:; it may be repeated. Without it: the "
           "program's own code");
  patterns("--causal-without", options.causal_without, "Count this code as part of its caller");
  list("--speedups", options.speedups, number_between(0, 100, "percent"),
       "By how many percent to shorten the code's time. Without it: 10,25,50,75");
  flag("--whole-run", options.whole_run,
       "Make one experiment of the whole run, which needs no progress point");

  declare_function_choice(run, options.functions);
  add_pattern(run, "--python-functions", options.functions.python_names,
              "Trace the Python functions with such a name");
  group = kTracingGroup;
  flag("--embedded-functions", options.functions.follows_embedded,
       "In a file that rocprof-sys-instrument has written, trace what that chose");

  group = "Time windows";
  valued("--delay", options.delay_seconds, "SECONDS", seconds_from(0),
         "Wait this long before each window");
  option("--duration", options.duration_seconds, "SECONDS",
         "How long a window lasts. Without it: to the end")
      ->check(seconds_from(0.001));
  valued("--repeat", options.repeat, "N", number_between(0, 1e9, "windows"),
         "How many windows there are; 0 for no end");
  list("--windows", options.windows, window_series(),
       "In place of those three: several DELAY:DURATION[:REPEAT], one after another");
  list("--sample-windows", options.sample_windows, window_series(),
       "The same, for samples alone. Without it they follow the other windows");
  option("--selected-regions", options.selected_regions, "LIST",
         "Profile a process only while it has a region or range of one of these names open");
}

void complete_settings(CLI::App& run, const RunOptions& options) {
  // Only flags get a warning: a variable or a file may hold these settings for other runs.
  std::vector<std::string> for_samples = {"--sample-rate", "--sample-clock", "--sample-windows"};
  std::vector<std::string> for_causal = {"--causal-only", "--causal-without", "--speedups",
                                         "--whole-run"};
  std::vector<std::string> for_tracing = {"--modules", "--skip-functions", "--skip-modules"};
  for (std::vector<std::string>* flags : {&for_samples, &for_causal, &for_tracing}) {
    std::erase_if(*flags, [&](const std::string& flag) { return run.count(flag) == 0; });
  }

  std::vector<std::string> names;
  std::vector<std::string> variables;
  for (CLI::Option* option : settings_of(run)) {
    if (option->get_single_name() != "config") names.push_back(option->get_single_name());
    const std::string& name = variables.emplace_back(variable_for(*option));
    give_value(*option, std::string(variable(name.c_str())), name);
  }
  warn_of_misspelt_variables(variables);
  const Path file = options.config.empty() ? usual_settings_file() : Path(options.config);
  if (!file.empty()) {
    for (const auto& [name, entry] : read_settings_file(file, names)) {
      give_value(*run.get_option("--" + name), entry.value, entry.place);
    }
  }
  for (const std::string& flag : for_tracing) {
    if (options.functions.has_native() || !options.functions.python_names.empty()) break;
    tell_user(flag + " has no effect without a flag that chooses functions, such as --functions");
  }
  for (const std::string& flag : for_samples) {
    if (!options.sample && options.causal.empty()) {
      tell_user(flag + " has no effect without --sample");
    }
  }
  for (const std::string& flag : for_causal) {
    if (options.causal.empty()) tell_user(flag + " has no effect without --causal");
  }
}

std::string settings_reference(CLI::App& run) {
  std::string table = "| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n";
  for (const CLI::Option* option : settings_of(run)) {
    const bool is_flag = option->get_items_expected() == 0;
    const std::string flag = fmt::format("--{}{}{}", option->get_single_name(), is_flag ? "" : " ",
                                         option->get_type_name());
    table += fmt::format("| `{}` | `{}` | {} | {} |\n",
                         CLI::detail::find_and_replace(flag, "|", "\\|"), variable_for(*option),
                         is_flag ? "off" : option->get_default_str(), option->get_description());
  }
  return table;
}

}  // namespace ringside
