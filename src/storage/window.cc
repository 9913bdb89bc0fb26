#include "storage/window.h"

#include <map>
#include <set>
#include <vector>

namespace ringside {
namespace {

constexpr std::size_t kCallsInAllWindows = std::size_t{1} << 20;
// A rarely used communicator keeps a sixteenth of the window, however busy the others are.
constexpr std::size_t kWindowsPerCommunicator = 16;
constexpr std::size_t kRecentCallsPerClosedCommunicator = 4;
bool has_visible_end(const CallRecord& call, const ProcessLog& process) {
  return call.launched != 0 &&
         ((call.expects_kernel != 0 && process.status.kernel_seen != 0) || call.proxies_queued > 0);
}

}  // namespace

void for_each_wait(const ProcessLog& process, std::size_t count,
                   const std::function<void(std::size_t, Nanoseconds, Nanoseconds)>& visit) {
  const Table<CallRecord>& calls = process.calls;
  Nanoseconds previous_end = 0;
  Nanoseconds previous_error = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const CallRecord& call = calls[index];
    Nanoseconds end = end_of(call);
    // Host calls do not queue, either behind each other or behind the GPU.
    if (call.on_host != 0) {
      if (end != 0) visit(index, std::max<Nanoseconds>(end - call.called, 0), end);
      continue;
    }
    if (!has_visible_end(call, process)) {
      // The only evidence of the end is when the host made its next call.
      const bool has_next = index + 1 < calls.size() && calls[index + 1].serial == call.serial + 1;
      end = has_next ? calls[index + 1].called : 0;
    }
    if (end == 0) continue;
    // Connection set-up comes before the launch, and says nothing about how long later calls take.
    Nanoseconds begin = std::max(call.called, call.launched);
    // An end that is only a bound may seem to come after this call's start.
    if (previous_error > 0 && call.kernel_started != 0) {
      previous_end = std::min(previous_end, call.kernel_started);
    }
    if (previous_end <= end) begin = std::max(begin, previous_end);
    visit(index, std::max<Nanoseconds>(end - begin, 0), end);
    // Calls of one group wait together.
    if (index + 1 == calls.size() || calls[index + 1].group != call.group) {
      previous_end = end;
      previous_error = call.time_error();
    }
  }
}

namespace {

// Flags which of the calls before the last `window` must stay.
std::vector<Flag> calls_to_keep(const ProcessLog& process, std::size_t window) {
  struct Newer {
    std::size_t calls = 0;
    std::optional<std::uint32_t> finished_group;
    std::size_t least_kept = kRecentCallsPerClosedCommunicator;
  };
  const Table<CallRecord>& calls = process.calls;
  std::map<std::uint16_t, Newer> newer_by_communicator;
  auto entry = newer_by_communicator.end();
  std::set<std::uint64_t> buffered_series;
  std::set<std::pair<std::uint64_t, std::int64_t>> buffered_tags;
  std::vector<Flag> keep(calls.size() - window);
  for (std::size_t index = calls.size(); index-- > 0;) {
    const CallRecord& call = calls[index];
    if (entry == newer_by_communicator.end() || entry->first != call.communicator) {
      entry = newer_by_communicator.try_emplace(call.communicator).first;
    }
    Newer& newer = entry->second;
    if (newer.calls == 0) {
      const CommunicatorRecord* communicator = process.communicators.find(call.communicator);
      if (communicator != nullptr && communicator->closed == 0) {
        newer.least_kept = window / kWindowsPerCommunicator;
      }
    }
    // The last buffered send to a peer may yet be waited for, and so may that of each tag. There is
    // a limit to the tags, since each message may have its own.
    const bool may_be_awaited =
        call.host_phase == HostPhase::kBuffered &&
        ((buffered_tags.size() < window &&
          buffered_tags.emplace(call.series().packed(), call.detail).second) ||
         !buffered_series.contains(call.series().packed()));
    if (may_be_awaited) buffered_series.insert(call.series().packed());
    if (index < keep.size()) {
      // A communicator runs its groups in order, so the end of a later one implies this one's.
      const auto may_run = [&] {
        return newer.finished_group.value_or(call.group) == call.group &&
               (has_visible_end(call, process) || call.sequence == 0 ||
                call.group == calls[calls.size() - 1].group);
      };
      const bool unfinished =
          end_of(call) == 0 && call.overwritten == 0 && (call.on_host != 0 || may_run());
      keep[index] =
          static_cast<Flag>(unfinished || may_be_awaited || newer.calls < newer.least_kept);
    }
    newer.calls += 1;
    if (!newer.finished_group && end_of(call) != 0) newer.finished_group = call.group;
  }
  return keep;
}

void add_milestones_of_dropped(ProcessLog& process, const std::vector<Flag>& keep) {
  std::vector<TimedCall> timed;
  timed.reserve(process.calls.size());
  Nanoseconds limit = 0;
  for (const CallRecord& call : process.calls) {
    Span span = Span::of(call, call.launched, call.kernel_started, end_of(call));
    if (span.end != 0) span.unseen_from = first_unseen_before(call, process);
    if (timed.size() < keep.size() && keep[timed.size()] == 0) limit = std::max(limit, span.begin);
    timed.push_back({span, call.serial, call.series(), call.sequence});
  }
  add_milestones(std::move(timed), limit, process.tally, process.milestones);
}

}  // namespace

std::size_t window_size(const ProcessLog& process) {
  return std::clamp(kCallsInAllWindows / process.largest_communicator(), kRecentCalls / 16,
                    kRecentCalls);
}

Nanoseconds end_of(const CallRecord& call) {
  if (call.kernel_finished()) return call.kernel_ended;
  const bool only_proxies_tell = call.expects_kernel == 0 && call.proxies_queued > 0;
  return only_proxies_tell && call.proxies_finished >= call.proxies_queued ? call.proxy_moved : 0;
}

bool is_unfinished(const CallRecord& call, const ProcessLog& process) {
  if (call.on_host != 0) {
    const bool is_polled = call.proxy_moved != 0 && call.kernels_ended == 0;
    return call.overwritten == 0 && (is_polled || call.kernels_started > call.kernels_ended);
  }
  const bool in_library =
      is_inside(call.host_phase) && call.host_phase != HostPhase::kGrouping && call.launched == 0;
  const bool on_gpu =
      call.expects_kernel != 0 && process.status.kernel_seen != 0 && !call.kernel_finished();
  return in_library || on_gpu || call.proxies_finished < call.proxies_queued;
}

Nanoseconds last_movement_of(const CallRecord& call) {
  return std::max(
      {call.called, call.launched, call.kernel_started, call.kernel_ended, call.proxy_moved});
}

void trim_window(ProcessLog& process, Table<CallRecord>* history) {
  const std::size_t window = window_size(process);
  if (process.calls.size() <= window) return;
  const std::vector<Flag> keep = calls_to_keep(process, window);
  add_milestones_of_dropped(process, keep);
  std::vector<Nanoseconds> waits(keep.size());
  for_each_wait(process, keep.size(),
                [&](std::size_t index, Nanoseconds wait, Nanoseconds) { waits[index] = wait; });

  TotalsAdder adder(process.totals);
  std::size_t next = 0;
  process.calls.erase_if([&](const CallRecord& call) {
    const std::size_t index = next++;
    if (index >= keep.size() || keep[index] != 0) return false;
    adder.add(call, waits[index], end_of(call));
    add_traffic(process.traffic, TrafficTotal::of(call, call.kernel_finished()));
    if (history != nullptr) history->put(call);
    return true;
  });
}

Table<CallTotal> totals_until(const ProcessLog& process, Nanoseconds limit) {
  Table<CallTotal> totals = process.totals;
  TotalsAdder adder(totals);
  for_each_wait(process, process.calls.size(),
                [&](std::size_t index, Nanoseconds wait, Nanoseconds end) {
                  if (end < limit) adder.add(process.calls[index], wait, end);
                });
  return totals;
}

Nanoseconds first_unseen_before(const CallRecord& call, const ProcessLog& process) {
  const CallRecord* const oldest = &process.calls[0];
  const CallRecord* first = &call;
  while (first != oldest && first[-1].serial + 1 == first->serial && end_of(first[-1]) == 0) {
    --first;
  }
  // A group with one end that is seen, such as an all-to-all with its send to oneself, has ended.
  const std::uint32_t ended_group = first != oldest ? first[-1].group : 0;
  for (; first != &call; ++first) {
    if (first->on_host != 0 || first->count == 0 ||
        (first->group != 0 && (first->group == call.group || first->group == ended_group))) {
      continue;
    }
    const CommunicatorRecord* communicator = process.communicators.find(first->communicator);
    if (communicator == nullptr || communicator->size != 1) return first->called;
  }
  return kNever;
}

}  // namespace ringside
