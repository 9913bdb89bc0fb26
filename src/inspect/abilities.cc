#include "inspect/abilities.h"

#include <fmt/format.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "base/files.h"
#include "base/processor.h"
#include "base/text.h"

namespace ringside {
namespace {

// Context switches and migrations happen in the kernel, where an ordinary user may count nothing.
constexpr std::array<std::pair<std::string_view, PerfEvent>, 10> kCounters = {{
    {"cycles", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES}},
    {"instructions", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS}},
    {"cache-references", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES}},
    {"cache-misses", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES}},
    {"branches", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS}},
    {"branch-misses", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES}},
    {"task-clock", kTaskClock},
    {"page-faults", {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}},
    {"minor-faults", {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN}},
    {"major-faults", {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ}},
}};

}  // namespace

std::vector<std::string> counter_names() {
  std::vector<std::string> names;
  names.reserve(kCounters.size());
  for (const auto& [name, event] : kCounters) names.emplace_back(name);
  return names;
}

std::optional<PerfEvent> find_counter(std::string_view name) {
  for (const auto& [known, event] : kCounters) {
    if (known == name) return event;
  }
  const auto raw =
      name.starts_with('r') ? parse_integer<std::uint64_t>(name.substr(1), 16) : std::nullopt;
  return raw ? std::optional(PerfEvent{PERF_TYPE_RAW, *raw}) : std::nullopt;
}

std::string perf_problem(const PerfEvent& event) {
  if (open_perf_event(event)) return "";
  const int error = errno;
  if (error == ENOENT || error == EOPNOTSUPP || error == ENODEV) {
    return "this processor or virtual machine does not have it";
  }
  const std::string level(trim(read_text("/proc/sys/kernel/perf_event_paranoid")));
  if (error == EACCES && parse_integer<int>(level) > 2) {
    return fmt::format("kernel.perf_event_paranoid is {}; an administrator can set it to 2", level);
  }
  return fmt::format(
      "perf_event_open fails with \"{}\"; in a container, allow it in the seccomp profile",
      std::strerror(error));
}

bool kernel_defers_cpu_timers() {
  utsname system{};
  uname(&system);
  char* rest = nullptr;
  const auto major = static_cast<int>(std::strtol(system.release, &rest, 10));
  const auto minor = static_cast<int>(std::strtol(rest + 1, nullptr, 10));
  return std::array{major, minor} >= processor::kFirstLinuxToDeferTimers;
}

bool process_can_read_itself() {
  std::array<char, 2> bytes{};
  const iovec to{bytes.data(), 1};
  const iovec from{bytes.data() + 1, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

}  // namespace ringside
