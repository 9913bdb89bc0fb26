#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/socket.h>

#include <cmath>
#include <ctime>
#include <map>

#include "abi/event_buffer.h"
#include "agent/agent.h"
#include "agent/metrics/endpoint.h"
#include "base/environment.h"
#include "base/machine.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/types/runtimes.h"
#include "cli/commands.h"
#include "cli/verdicts/announcer.h"
#include "inspect/abilities.h"
#include "inspect/functions/plan.h"
#include "launch/supervisor.h"

namespace ringside {
namespace {

// MPICH's launcher gives the job no id. But a rank's PMI socket leads to its node's proxy, and all
// proxies are told the same address to report to.
std::string name_by_hydra() {
  ucred proxy{};
  socklen_t size = sizeof proxy;
  const int descriptor = parse_integer<int>(variable("PMI_FD")).value_or(-1);
  if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &proxy, &size) != 0) return "";
  std::string name = read_mpich_launcher_address(proxy.pid);
  std::ranges::replace_if(
      name, [](unsigned char each) { return std::isalnum(each) == 0; }, '-');
  return name;
}

// The agents of one job must choose the same name without talking to each other. "" if they cannot.
std::string shared_job_name() {
  const JobName job = launcher_job_name();
  return job[0] != '\0' ? std::string(text_of(job)) : name_by_hydra();
}

std::string job_name() {
  if (std::string name = shared_job_name(); !name.empty()) return name;
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  return fmt::format("{}-{}", text_of(time), getpid());
}

// Every %word% in the path.
std::vector<std::string> placeholders_in(std::string_view path) {
  std::vector<std::string> found;
  for (std::size_t at = 0; (at = path.find('%', at)) != std::string::npos; ++at) {
    const std::string word(path.substr(at, path.find('%', at + 1) + 1 - at));
    const auto is_in_word = [](unsigned char each) { return std::isalpha(each) || each == '_'; };
    if (word.size() < 4 || !word.ends_with('%') ||
        !std::all_of(word.begin() + 1, word.end() - 1, is_in_word)) {
      continue;
    }
    found.push_back(word);
    at += word.size() - 1;
  }
  return found;
}

Path filled_in(std::string path) {
  const std::map<std::string, std::string> placeholders = {
      {"%job%", job_name()},
      {"%host%", std::string(text_of(host_name()))},
      {"%rank%", std::to_string(std::max(launcher_rank(), 0))},
      {"%pid%", std::to_string(getpid())}};
  for (const std::string& word : placeholders_in(path)) {
    if (placeholders.contains(word)) continue;
    tell_user(fmt::format("{} in {} stays as it is; %job%, %host%, %rank% and %pid% are filled in",
                          word, path));
  }
  // A path from a settings file has not been expanded by a shell.
  if (path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
  for (const auto& [placeholder, value] : placeholders) {
    for (std::size_t at = 0; (at = path.find(placeholder, at)) != std::string::npos;
         at += value.size()) {
      path.replace(at, placeholder.size(), value);
    }
  }
  return std::filesystem::absolute(path);
}

Path recording_path(const std::string& path) {
  if (path.empty() && shared_job_name().empty() && variable("PMI_RANK") == "1") {
    tell_user(
        "this launcher gives the job no id, so each rank records by itself; give them one "
        "directory with -o");
  }
  // "DIR/" and "DIR" are the same recording.
  const Path absolute = filled_in(path.empty() ? "ringside-%job%" : path);
  return absolute.has_filename() ? absolute : absolute.parent_path();
}

Categories chosen_categories(const RunOptions& options) {
  Categories categories = Categories::all();
  for (std::size_t index = 0; index < kCategoryNames.size(); ++index) {
    const auto is_in = [&](const std::vector<std::string>& list) {
      return std::ranges::count(list, kCategoryNames[index]) > 0;
    };
    if (is_in(options.without) || (!options.only.empty() && !is_in(options.only))) {
      categories.remove(static_cast<Category>(index));
    }
  }
  return categories;
}

void choose_sampling(const RunOptions& options, ProbeSettings& probe) {
  probe.sample_period = from_seconds(1 / options.sample_rate);
  probe.timers_are_deferred = kernel_defers_cpu_timers();
  probe.can_read_memory = process_can_read_itself();
  if (!probe.categories.has(Category::kRunning)) return;
  const bool uses_perf = options.sample_clock == "auto" && perf_problem(kTaskClock).empty();
  probe.sample_clock = uses_perf ? SampleClock::kPerf : SampleClock::kCpuTimer;
}

// A counter that this node lacks is skipped, since it is no reason to hold up a job.
void choose_counters(const RunOptions& options, RunSettings& settings) {
  const std::set<std::string> names(options.counters.begin(), options.counters.end());
  if (names.size() > ProbeSettings::kMostCounters) {
    throw std::runtime_error(
        fmt::format("--counters: there can be at most {}", ProbeSettings::kMostCounters));
  }
  for (const std::string& name : names) {
    const PerfEvent event = find_counter(name).value();
    if (const std::string problem = perf_problem(event); !problem.empty()) {
      tell_user(fmt::format("{} is not counted: {}", name, problem));
      continue;
    }
    settings.probe.counters[settings.probe.counter_count++] = event;
    settings.counter_names.push_back(name);
  }
}

void choose_gpu_counters(const RunOptions& options, RunSettings& settings) {
  const auto joined = [](const char* flag, const std::vector<std::string>& list) {
    // The order stays, since a GPU may have room only for the first.
    std::vector<std::string_view> names;
    for (const std::string& each : list) {
      const std::string_view name = trim(each);
      if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
    }
    if (names.size() > gpu::kMostCounters) {
      throw std::runtime_error(
          fmt::format("{}: there can be at most {}", flag, gpu::kMostCounters));
    }
    return fmt::format("{}", fmt::join(names, ","));
  };
  settings.gpu_counters = joined("--gpu-counters", options.gpu_counters);
  settings.counted_kernels = joined("--counted-kernels", options.counted_kernels);
  if (!settings.gpu_counters.empty() && !settings.probe.traces_gpu()) {
    tell_user("--gpu-counters has no effect without the category gpu");
  }
}

std::uint8_t chosen_lock_kinds(const RunOptions& options) {
  std::uint8_t kinds = 0;
  for (std::size_t kind = 0; kind < kLockKindNames.size(); ++kind) {
    // A thread that waits for a condition or a semaphore is mostly just idle.
    const bool is_usual = options.locks && static_cast<LockKind>(kind) < LockKind::kCondition;
    if (options.lock_kinds.empty()
            ? is_usual
            : std::ranges::count(options.lock_kinds, kLockKindNames[kind]) > 0) {
      kinds |= 1 << kind;
    }
  }
  return kinds;
}

void choose_experiments(const RunOptions& options, RunSettings& settings) {
  // A pause comes with each sample, and must be short beside the time between threads' meetings.
  constexpr Nanoseconds kLongestPeriod = kMillisecond;
  ProbeSettings& probe = settings.probe;
  if (!probe.categories.has(Category::kRunning)) {
    throw std::runtime_error("--causal needs the category running");
  }
  choose_sampling(options, probe);
  probe.is_causal = true;
  probe.sample_period = std::min(probe.sample_period, kLongestPeriod);
  if (!options.sample) probe.categories.remove(Category::kBlocked);
  settings.causal = {
      options.causal == "line", options.whole_run, {}, options.causal_only, options.causal_without};
  std::vector<std::uint32_t>& speedups = settings.causal.speedups;
  for (const std::string& text : options.speedups) {
    speedups.push_back(std::lround(std::strtod(text.c_str(), nullptr)));
  }
  // A whole run needs other runs as its baseline. Any other experiment has its own.
  if (!options.whole_run && std::ranges::count(speedups, 0) < std::ssize(speedups)) {
    std::erase(speedups, 0);
  }
  if (speedups.empty()) speedups = {10, 25, 50, 75};
  if (options.speedups.empty() && options.whole_run) speedups.insert(speedups.end(), 2, 0);
}

void choose_functions(FunctionChoice choice, RunSettings& settings) {
  const Categories& categories = settings.probe.categories;
  if (!categories.has(Category::kPython)) choice.python_names.clear();
  if (!categories.has(Category::kFunctions)) choice.drop_native();
  if (choice.has_native() && RINGSIDE_HAS_ZYDIS == 0) throw std::runtime_error(kNoDecoder);
  settings.probe.traces_functions = choice.has_native() || !choice.python_names.empty();
  settings.functions = std::move(choice);
}

void choose_windows(const RunOptions& options, RunSettings& settings) {
  if (options.repeat != 1 && options.duration_seconds == 0) {
    throw std::runtime_error("--repeat needs --duration");
  }
  if (!options.windows.empty() && (options.delay_seconds > 0 || options.duration_seconds > 0)) {
    throw std::runtime_error("--windows takes the place of --delay and --duration");
  }
  const auto replace = [](TimeWindows& windows, const std::vector<std::string>& list) {
    if (!list.empty()) windows.series.clear();
    for (const std::string& text : list) windows.series.push_back(*parse_window_series(text));
  };
  settings.windows = {{{from_seconds(options.delay_seconds), from_seconds(options.duration_seconds),
                        options.repeat}}};
  replace(settings.windows, options.windows);
  settings.sample_windows = settings.windows;
  replace(settings.sample_windows, options.sample_windows);
  for (const std::string_view name : split(options.selected_regions, ',')) {
    if (!trim(name).empty()) settings.selected_regions += fmt::format("{},", trim(name));
  }
  if (settings.selected_regions.size() > kLongestRegionSelection) {
    throw std::runtime_error(fmt::format("--selected-regions: the names may have at most {} bytes",
                                         kLongestRegionSelection));
  }
}

}  // namespace

void run_job(const RunOptions& options, std::span<char> own_arguments) {
  RunSettings settings;
  settings.command = options.command;
  settings.recording = recording_path(options.output);
  settings.trace = settings.probe.traces = options.trace || !options.gpu_counters.empty();
  settings.stall_after = from_seconds(options.stall_after_seconds);
  settings.on_stall = options.on_stall == "kill" ? OnStall::kKill : OnStall::kReport;
  settings.on_verdict = options.on_verdict;
  settings.on_exit = options.on_exit;
  settings.kernel_events = options.kernel_events;
  if (!options.prometheus_file.empty()) {
    settings.prometheus_file = filled_in(options.prometheus_file).lexically_normal();
  }
  settings.prometheus_address = parse_listen_address(options.prometheus_listen);
  // libdw looks for build ids only under absolute paths.
  for (const std::string_view directory : split(options.debug_path, ':')) {
    settings.debug_path += std::filesystem::absolute(directory).string() + ":";
  }
  settings.probe.categories = chosen_categories(options);
  settings.probe.buffer_blocks =
      static_cast<std::uint32_t>(options.buffer_mebibytes * kMebibyte / buffer::kBlockSize);
  if (options.sample) choose_sampling(options, settings.probe);
  if (!options.causal.empty()) choose_experiments(options, settings);
  if (settings.probe.categories.has(Category::kLocks)) {
    settings.probe.lock_kinds = chosen_lock_kinds(options);
  }
  choose_counters(options, settings);
  choose_functions(options.functions, settings);
  choose_gpu_counters(options, settings);
  const double usual_period = settings.probe.keeps_whole_profile() ? 0.1 : 1;
  settings.metrics_period = from_seconds(
      options.metrics_period_seconds > 0 ? options.metrics_period_seconds : usual_period);
  choose_windows(options, settings);
  supervise(
      settings, [&] { return start_agent(settings, own_arguments, make_announcer); },
      settings.on_verdict.empty() ? 0 : kHookTimeout);
}

}  // namespace ringside
