#include "agent/stalls/stillness.h"

#include "base/procfs.h"
#include "base/types/frames.h"

namespace ringside {
namespace {

// A library's threads may wake up now and then, as to send metrics, and do not count.
std::vector<const ThreadRecord*> deciding_threads(const ProcessLog& process, const Stacks& stacks) {
  std::vector<const ThreadRecord*> threads;
  for (const ThreadRecord& each : stacks.threads) {
    const auto python = frames_of_thread(stacks.frames, each.thread, Language::kPython);
    const bool is_programs =
        each.thread == process.identity.pid || each.waiter != 0 || has_users_code(python);
    if (is_programs && each.polls == 0) threads.push_back(&each);
  }
  return threads;
}

// These wait for requests in ways that their system calls do not show.
bool may_await_requests(const ProcessLog& process, const Stacks& stacks) {
  if (std::ranges::any_of(stacks.threads, &ThreadRecord::pid)) return false;
  const auto main = frames_of_thread(stacks.frames, process.identity.pid, Language::kPython);
  // A notebook between two cells, a worker that its parent feeds, and a broker's client.
  return (!main.empty() && !has_users_code(stacks.frames)) ||
         mentions(main.first(std::min<std::size_t>(main.size(), 2)), &StackFrame::file,
                  {"/multiprocessing/"}) ||
         mentions(stacks.frames, &StackFrame::file,
                  {"/redis/", "/pika/", "/kombu/", "/kafka/", "/nats/"});
}

}  // namespace

bool may_stand_still(const ProcessLog& process, const Stacks& stacks) {
  const std::vector<const ThreadRecord*> threads = deciding_threads(process, stacks);
  return stacks.work == Work::kNone && !may_await_requests(process, stacks) && !threads.empty() &&
         std::ranges::all_of(threads,
                             [](const ThreadRecord* each) { return each->is_blocked != 0; });
}

bool has_run_since(const ProcessLog& process, const Stacks& stacks) {
  return std::ranges::any_of(deciding_threads(process, stacks), [&](const ThreadRecord* each) {
    const ThreadRecord* earlier = process.threads.find(each->key());
    return earlier == nullptr || each->woken_before > earlier->woken_after;
  });
}

bool TreeActivity::look(const std::vector<TreeRecord>& living) {
  // Watchdogs, event loops and monitors stay below these.
  constexpr double kBusyShare = 0.1;
  constexpr double kBusyBytesPerSecond = 64 << 10;
  const Nanoseconds now = monotonic_now();
  const double seconds = to_seconds(now - last_look_);
  bool is_busy = std::exchange(last_look_, now) == 0;
  const std::map<std::uint64_t, Usage> earlier = std::exchange(usage_, {});
  for (const TreeRecord& process : living) {
    const std::optional<ProcessStatus> status = read_process_status(process.pid);
    if (!status) continue;
    const Usage usage = usage_[process.serial] = {status->user_seconds + status->kernel_seconds,
                                                  bytes_read_and_written(process.pid)};
    const Usage before = earlier.contains(process.serial) ? earlier.at(process.serial) : Usage();
    is_busy = is_busy || usage.cpu_seconds - before.cpu_seconds > kBusyShare * seconds ||
              static_cast<double>(usage.bytes) - static_cast<double>(before.bytes) >
                  kBusyBytesPerSecond * seconds;
  }
  return is_busy;
}

}  // namespace ringside
