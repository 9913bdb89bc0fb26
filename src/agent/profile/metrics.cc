#include "agent/profile/metrics.h"

#include <fmt/format.h>
#include <sched.h>

#include "base/text.h"

namespace ringside {
namespace {

// Parses the number in the line "KEY: NUMBER".
std::uint64_t number_after(std::string_view text, std::string_view key) {
  const std::size_t found = text.find(key);
  if (found == std::string_view::npos) return 0;
  text.remove_prefix(found + key.size());
  return parse_integer<std::uint64_t>(trim(text.substr(0, text.find('\n')))).value_or(0);
}

// A virtual machine has no cpufreq, but on x86-64 /proc/cpuinfo has the frequencies.
std::map<int, double> frequencies_in_cpuinfo() {
  std::map<int, double> hertz;
  const std::string text = read_text("/proc/cpuinfo");
  int cpu = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view value = trim(line.substr(line.find(':') + 1));
    if (line.starts_with("processor")) cpu = parse_integer<int>(value).value_or(0);
    if (line.starts_with("cpu MHz")) hertz[cpu] = parse_number(value).value_or(0) * 1e6;
  }
  return hertz;
}

struct PortCounter {
  const char* file;
  const char* name;
  Unit unit = Unit::kNone;
  double scale = 1;
};

// Data is counted in units of four bytes (Linux's Documentation/ABI/stable/sysfs-class-infiniband).
constexpr std::array<PortCounter, 7> kPortCounters = {{
    {"port_xmit_data", "sent", Unit::kBytes, 4},
    {"port_rcv_data", "received", Unit::kBytes, 4},
    {"port_xmit_wait", "ticks waiting to send"},
    {"port_xmit_discards", "packets discarded"},
    {"port_rcv_errors", "receive errors"},
    {"symbol_error", "symbol errors"},
    {"link_downed", "times down"},
}};

// The columns of /proc/net/dev.
constexpr std::array<std::tuple<std::size_t, const char*, Unit>, 6> kInterfaceCounters = {{
    {0, "received", Unit::kBytes},
    {2, "receive errors", Unit::kNone},
    {3, "received packets dropped", Unit::kNone},
    {8, "sent", Unit::kBytes},
    {10, "send errors", Unit::kNone},
    {11, "sent packets dropped", Unit::kNone},
}};

}  // namespace

ProcessMetrics::Thread::Thread(pid_t pid, pid_t tid)
    : schedule_file(fmt::format("/proc/{}/task/{}/schedstat", pid, tid)),
      status_file(fmt::format("/proc/{}/task/{}/status", pid, tid)) {}

ProcessMetrics::ProcessMetrics(pid_t pid, bool is_new)
    : pid_(pid), is_new_(is_new), io_file_(fmt::format("/proc/{}/io", pid)) {}

bool ProcessMetrics::add_up(Thread& thread) {
  std::string schedule = thread.schedule_file.read();
  // Most threads have not run since the last poll. A kernel without schedstat gives "" or zeros.
  if (schedule == thread.schedule && !schedule.empty() && !schedule.starts_with("0 ")) return true;
  thread.schedule = std::move(schedule);
  const auto add = [&](std::uint64_t Scheduling::*figure, std::uint64_t value) {
    if (value <= thread.counted.*figure) return;
    total_.*figure += value - std::exchange(thread.counted.*figure, value);
  };
  const std::vector<std::string_view> fields = split(trim(thread.schedule), ' ');
  if (fields.size() == 3) {
    add(&Scheduling::waited, parse_integer<std::uint64_t>(fields[1]).value_or(0));
    const std::uint64_t turns = parse_integer<std::uint64_t>(fields[2]).value_or(0);
    if (turns != 0 && turns == thread.counted.voluntary + thread.counted.forced) return true;
  }
  const std::string status = thread.status_file.read();
  add(&Scheduling::voluntary, number_after(status, "\nvoluntary_ctxt_switches:"));
  add(&Scheduling::forced, number_after(status, "\nnonvoluntary_ctxt_switches:"));
  return !status.empty();
}

void ProcessMetrics::add_up_threads(std::uint64_t count) {
  bool are_all_known = threads_.size() == count;
  for (auto& [tid, thread] : threads_) are_all_known = add_up(thread) && are_all_known;
  if (are_all_known) return;
  std::map<pid_t, Thread> living;
  for (const pid_t tid : list_threads(pid_)) {
    if (auto known = threads_.extract(tid)) {
      living.insert(std::move(known));
    } else {
      add_up(living.try_emplace(tid, pid_, tid).first->second);
    }
  }
  threads_ = std::move(living);
}

void ProcessMetrics::poll(ProfileContext& context, const FollowedProcess& process,
                          const ProcessStatus& status, Nanoseconds now) {
  const auto record = [&](std::string_view name, Unit unit, bool is_total, auto value) {
    const double before =
        is_total && !is_new_ ? first_totals_.try_emplace(name, value).first->second : 0;
    series_[name].record(context,
                         {.process = process.row.id,
                          .unit = unit,
                          .is_total = static_cast<Flag>(is_total),
                          .time = now},
                         name, static_cast<double>(value) - before, process.row.started);
  };
  record(metric::kUserTime, Unit::kSeconds, true, status.user_seconds);
  record(metric::kKernelTime, Unit::kSeconds, true, status.kernel_seconds);
  record("minor faults", Unit::kNone, true, status.minor_faults);
  record("major faults", Unit::kNone, true, status.major_faults);
  if (status.zombie) return;
  record(metric::kResidentMemory, Unit::kBytes, false, status.resident_bytes);
  record("virtual memory", Unit::kBytes, false, status.virtual_bytes);
  add_up_threads(status.threads);
  record(metric::kRunQueueWait, Unit::kSeconds, true,
         to_seconds(static_cast<Nanoseconds>(total_.waited)));
  record("voluntary context switches", Unit::kNone, true, total_.voluntary);
  record("forced context switches", Unit::kNone, true, total_.forced);
  const std::string io = io_file_.read();
  if (io.empty()) return;
  record(metric::kRead, Unit::kBytes, true, number_after(io, "rchar:"));
  record(metric::kWritten, Unit::kBytes, true, number_after(io, "wchar:"));
  record("read from storage", Unit::kBytes, true, number_after(io, "read_bytes:"));
  record("written to storage", Unit::kBytes, true, number_after(io, "\nwrite_bytes:"));
}

void NodeMetrics::record_total(ProfileContext& context, const std::string& name, Unit unit,
                               double value, Nanoseconds now) {
  Total& total = totals_.try_emplace(name, Total{{}, value, now}).first->second;
  total.series.record(context, {.unit = unit, .is_total = 1, .time = now}, name,
                      value - total.first, total.since);
}

void NodeMetrics::poll_frequencies(ProfileContext& context, Nanoseconds now) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::map<int, double> hertz;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string kilohertz =
        read_text(fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/scaling_cur_freq", cpu));
    if (const auto value = parse_number(trim(kilohertz))) hertz[cpu] = *value * 1e3;
  }
  for (const auto& [cpu, value] : hertz.empty() ? frequencies_in_cpuinfo() : hertz) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    frequencies_[cpu].record(context, {.unit = Unit::kHertz, .time = now},
                             fmt::format("CPU {} frequency", cpu), value, now);
  }
}

void NodeMetrics::poll_network(ProfileContext& context, Nanoseconds now) {
  const std::string text = read_text("/proc/net/dev");
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t colon = line.rfind(':');
    if (colon == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = split(line.substr(colon + 1), ' ');
    const std::string_view interface = trim(line.substr(0, colon));
    for (const auto& [column, name, unit] : kInterfaceCounters) {
      const auto value = column < fields.size() ? parse_number(fields[column]) : std::nullopt;
      if (value) record_total(context, fmt::format("{} {}", interface, name), unit, *value, now);
    }
  }
}

void NodeMetrics::poll_infiniband(ProfileContext& context, Nanoseconds now) {
  const Path devices = "/sys/class/infiniband";
  for (const std::string& device : list_directory(devices)) {
    for (const std::string& port : list_directory(devices / device / "ports")) {
      const Path counters = devices / device / "ports" / port / "counters";
      for (const auto& [file, name, unit, scale] : kPortCounters) {
        if (const auto value = parse_number(trim(read_text(counters / file)))) {
          record_total(context, fmt::format("{}:{} {}", device, port, name), unit, *value * scale,
                       now);
        }
      }
    }
  }
}

void NodeMetrics::poll(ProfileContext& context, Nanoseconds now) {
  const Categories& categories = context.settings.probe.categories;
  if (categories.has(Category::kCpuFrequency)) poll_frequencies(context, now);
  if (categories.has(Category::kNetwork)) poll_network(context, now);
  if (categories.has(Category::kInfiniband)) poll_infiniband(context, now);
}

}  // namespace ringside
