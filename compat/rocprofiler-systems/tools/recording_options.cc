#include "recording_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/settings_file.h"
#include "base/text.h"
#include "categories.h"
#include "rank_filter.h"

namespace ringside::rocprofsys {
namespace {

double within(const Settings& settings, const std::string& name, double least, double most) {
  const double number = std::clamp(settings.number(name), least, most);
  if (number != settings.number(name)) {
    settings.warn(name,
                  fmt::format("{} is out of range, so {} is used", settings.text(name), number));
  }
  return number;
}

// Less than 0 means that it is not set.
double seconds_in(const Settings& settings, const std::string& name) {
  return std::clamp(settings.number(name), 0.0, 1e8);
}

// Ringside's windows are in elapsed time, which all clocks but those of CPU time measure.
void check_clock(const Settings& settings, const std::string& name, std::string_view clock) {
  const std::string word = lower_case(clock);
  const Words elapsed = split_at_any(
      "realtime monotonic monotonic_raw realtime_coarse monotonic_coarse boottime 0 1 4 5 6 7",
      " ");
  if (contains(elapsed, word.substr(word.starts_with("clock_") ? 6 : 0))) return;
  settings.warn(name, fmt::format("the clock {} has no equivalent, so elapsed time is used{}",
                                  clock, suggestion_for(clock, elapsed)));
}

// rocprofiler-systems looks at its clock every 0.1 s, and people have chosen their windows by that.
std::string window_text(double delay, double duration, int repeat) {
  const auto rounded_up = [](double seconds) {
    return seconds > 0.1 ? std::ceil(seconds * 10 - 1e-6) / 10 : seconds;
  };
  return fmt::format("{}:{}:{}", rounded_up(delay), rounded_up(duration), repeat);
}

Words trace_windows(const Settings& settings) {
  check_clock(settings, "TRACE_PERIOD_CLOCK_ID", settings.text("TRACE_PERIOD_CLOCK_ID"));
  const double delay = seconds_in(settings, "TRACE_DELAY");
  const double duration = seconds_in(settings, "TRACE_DURATION");
  Words windows;
  if (delay > 0 || duration > 0) windows.push_back(window_text(delay, duration, 1));
  for (const std::string& period : settings.list("TRACE_PERIODS")) {
    const Words parts = split_at_any(period, ":");
    const auto seconds_at = [&](std::size_t index, double otherwise) {
      const double seconds =
          index < parts.size() ? parse_number(parts[index]).value_or(-1) : otherwise;
      return seconds >= 0 && seconds <= 1e8 ? seconds : -1;
    };
    const double pause = seconds_at(0, -1);
    const double length = seconds_at(1, duration);
    const int repeat = parts.size() > 2 ? parse_integer<int>(parts[2]).value_or(-1) : 1;
    if (parts.size() > 4 || pause < 0 || length < 0 || repeat < 0) {
      throw std::runtime_error(fmt::format("{}: {} is not DELAY:DURATION[:REPEAT[:CLOCK]]",
                                           settings.describe("TRACE_PERIODS"), period));
    }
    if (parts.size() == 4) check_clock(settings, "TRACE_PERIODS", parts[3]);
    windows.push_back(window_text(pause, length, repeat));
  }
  return windows;
}

// The name of the setting that gives the one sampler its FREQ or DELAY.
std::string sampler_setting(const Settings& settings, const std::string& what) {
  std::string of_cpu = "SAMPLING_CPUTIME_" + what;
  const std::string of_wall = "SAMPLING_REALTIME_" + what;
  const bool has_wall = settings.number(of_wall) > 0;
  if (settings.number(of_cpu) <= 0) return has_wall ? of_wall : "SAMPLING_" + what;
  if (has_wall && settings.number(of_wall) != settings.number(of_cpu)) {
    settings.warn(of_wall,
                  fmt::format("there is one sampler, which follows {}{}", kSettingPrefix, of_cpu));
  }
  return of_cpu;
}

// Settings from a file or a preset get no warning: it may hold them for other runs.
void warn_unless_on(const Settings& settings, const std::string& needed, std::string_view names) {
  if (settings.is_on(needed)) return;
  for (const std::string& name : split_at_any(names, " ")) {
    if (settings.has(name) && settings.given().at(name).origin >= Origin::kEnvironment &&
        settings.text(name) != find_setting(name)->usual) {
      settings.warn(name, fmt::format("no effect while {}{} is off", kSettingPrefix, needed));
    }
  }
}

}  // namespace

RecordingOptions recording_options(const Settings& settings) {
  settings.warn_of_unsupported();
  warn_unless_among(settings, "MODE", {"trace", "sampling"}, "is ignored");
  warn_unless_among(settings, "LOG_LEVEL",
                    {"trace", "debug", "info", "warn", "error", "critical", "off"}, "is ignored");
  check_rank_filters(settings);
  Words components;
  for (const Component& component : kComponents) components.emplace_back(component.name);
  warn_unless_among(settings, "TIMEMORY_COMPONENTS", components, "is not measured");
  warn_unless_on(settings, "TRACE", "PERFETTO_FILE");
  warn_unless_on(settings, "USE_SAMPLING",
                 "SAMPLING_FREQ SAMPLING_CPUTIME SAMPLING_REALTIME SAMPLING_CPUTIME_FREQ "
                 "SAMPLING_REALTIME_FREQ");

  // A profile, too, needs every region.
  RecordingOptions options{{"--trace"}, ""};
  // A flag would win over the user's variable or file for Ringside, which a mere default must not.
  const auto add = [&](std::string_view flag, const auto& value, bool is_asked_for = true) {
    const std::string word = fmt::format("--{}={}", flag, value);
    const std::optional<FileEntry> standing = standing_setting(flag);
    if (standing && is_asked_for) {
      tell_user(fmt::format("{} is ignored, since these settings give {}", standing->place, word));
    }
    if (!standing || is_asked_for) options.flags.push_back(word);
  };
  const auto add_list = [&](std::string_view flag, const Words& list) {
    if (!list.empty()) add(flag, fmt::format("{}", fmt::join(list, ",")));
  };
  std::set<std::string> left_out = categories_left_out(settings);
  for (const char* source : {"host", "user"}) {
    if (left_out.erase(source) == 0) options.sources += fmt::format("{} ", source);
  }
  const Words counters = chosen_counters(settings);
  if (left_out.erase("counters") == 0) add_list("counters", counters);
  // A name may be followed by ":device=N", but every GPU is counted.
  Words gpu_counters = settings.list("ROCM_EVENTS");
  for (std::string& name : gpu_counters) name = name.substr(0, name.find(':'));
  add_list("gpu-counters", gpu_counters);
  if (!left_out.empty()) {
    if (const auto standing = standing_setting("without")) left_out.insert(standing->value);
    options.flags.push_back(fmt::format("--without={}", fmt::join(left_out, ",")));
  }
  if (settings.has("SELECTED_REGIONS")) add("selected-regions", settings.text("SELECTED_REGIONS"));
  add_list("lock-kinds", chosen_lock_kinds(settings));
  add_list("windows", trace_windows(settings));
  if (settings.is_on("USE_SAMPLING")) {
    options.flags.emplace_back("--sample");
    const std::string rate = sampler_setting(settings, "FREQ");
    add("sample-rate", within(settings, rate, 1, 10'000), settings.has(rate));
    const double delay = seconds_in(settings, sampler_setting(settings, "DELAY"));
    const double duration = seconds_in(settings, "SAMPLING_DURATION");
    add("sample-windows", fmt::format("{}:{}", delay, duration), delay > 0 || duration > 0);
  }
  if (settings.number("PROCESS_SAMPLING_FREQ") > 0) {
    add("metrics-period", 1 / within(settings, "PROCESS_SAMPLING_FREQ", 0.001, 100));
  }
  if (settings.has("PERFETTO_BUFFER_SIZE_KB")) {
    add("buffer-size", within(settings, "PERFETTO_BUFFER_SIZE_KB", 1 << 10, 1 << 22) / 1024);
  }
  return options;
}

}  // namespace ringside::rocprofsys
