#include "format/window.h"

#include <map>
#include <vector>

#include "format/milestones.h"

namespace ringside {
namespace {

constexpr std::size_t kCallsInAllWindows = std::size_t{1} << 20;
// A rarely used communicator keeps this part of a window, however busy the others are.
constexpr std::size_t kWindowsPerCommunicator = 16;
constexpr std::size_t kRecentCallsPerClosedCommunicator = 4;
// A process's first calls wait for the other ranks to load their data and compile their kernels.
constexpr std::uint64_t kStartUpCalls = 256;

bool has_visible_end(const CallRecord& call, const ProcessLog& process) {
  return call.launched != 0 &&
         ((call.expects_kernel != 0 && process.status.kernel_seen != 0) || call.proxies_queued > 0);
}

// Calls `visit(index, wait, end)` for each of the first `count` calls whose wait is known.
template <class Visit>
void for_each_wait(const ProcessLog& process, std::size_t count, Visit visit) {
  const Table<CallRecord>& calls = process.calls;
  Nanoseconds previous_end = 0;
  Nanoseconds previous_error = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const CallRecord& call = calls[index];
    Nanoseconds end = end_of(call);
    // These do not queue, neither behind each other nor behind the GPU.
    if (call.on_host != 0) {
      if (end != 0) visit(index, std::max<Nanoseconds>(end - call.issued, 0), end);
      continue;
    }
    if (!has_visible_end(call, process)) {
      // All that shows is when the host went on to its next call.
      const bool has_next = index + 1 < calls.size() && calls[index + 1].serial == call.serial + 1;
      end = has_next ? calls[index + 1].issued : 0;
    }
    if (end == 0) continue;
    // Connecting comes before the launch, and is no precedent for later calls.
    Nanoseconds begin = std::max(call.issued, call.launched);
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

class Totaller {
 public:
  explicit Totaller(Table<TotalRecord>& totals) : totals_(totals) {}

  void add(const CallRecord& call, Nanoseconds wait) {
    const TotalRecord blank = TotalRecord::for_call(call);
    TotalRecord* found = totals_.find(blank.key());
    TotalRecord& total = found != nullptr ? *found : totals_.put(blank);
    if (total.calls == 0) {
      total.first_wait = wait;
      total.first_serial = call.serial;
      firsts_[total.key()] = call;
    } else if (wait > total.longest_wait && !waited_beside_first(call, total)) {
      total.longest_wait = wait;
    }
    if (total.calls > 0 && call.time_error_bits != 0) {
      total.untimed_calls += 1;
      total.untimed_wait = std::min(total.untimed_wait + wait, kNever);
    }
    total.calls += 1;
    total.bytes += call.bytes();
    total.total_wait = std::min(total.total_wait + wait, kNever);
  }

 private:
  bool waited_beside_first(const CallRecord& call, const TotalRecord& total) const {
    const auto entry = firsts_.find(total.key());
    if (entry == firsts_.end()) return false;
    const CallRecord& first = entry->second;
    return call.on_host != 0 ? call.issued < end_of(first)
                             : call.group != 0 && call.group == first.group;
  }

  Table<TotalRecord>& totals_;
  // By TotalRecord::key().
  std::map<std::uint64_t, CallRecord> firsts_;
};

// Of the calls before the last `window`.
std::vector<Flag> calls_to_keep(const ProcessLog& process, std::size_t window) {
  struct Newer {
    std::size_t calls = 0;
    std::optional<std::uint32_t> finished_group;
    std::size_t least_kept = kRecentCallsPerClosedCommunicator;
  };
  const Table<CallRecord>& calls = process.calls;
  std::map<std::uint16_t, Newer> newer_by_communicator;
  auto entry = newer_by_communicator.end();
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
    if (index < keep.size()) {
      // A communicator runs its groups in order, so the end of a later one implies this one's.
      const auto may_run = [&] {
        return newer.finished_group.value_or(call.group) == call.group &&
               (has_visible_end(call, process) || call.position == 0 ||
                call.group == calls[calls.size() - 1].group);
      };
      const bool unfinished =
          end_of(call) == 0 && call.overwritten == 0 && (call.on_host != 0 || may_run());
      keep[index] = static_cast<Flag>(unfinished || newer.calls < newer.least_kept);
    }
    newer.calls += 1;
    if (!newer.finished_group && end_of(call) != 0) newer.finished_group = call.group;
  }
  return keep;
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
  if (call.on_host != 0) return call.overwritten == 0 && call.kernels_started > call.kernels_ended;
  const bool in_library = call.host_phase == HostPhase::kSubmitting && call.launched == 0;
  const bool on_gpu =
      call.expects_kernel != 0 && process.status.kernel_seen != 0 && !call.kernel_finished();
  return in_library || on_gpu || call.proxies_finished < call.proxies_queued;
}

Nanoseconds last_movement_of(const CallRecord& call) {
  return std::max(
      {call.issued, call.launched, call.kernel_started, call.kernel_ended, call.proxy_moved});
}

void add_traffic(Table<TrafficRecord>& traffic, const CallRecord& call) {
  const TrafficRecord added = TrafficRecord::of(call);
  if (TrafficRecord* total = traffic.find(added.key())) {
    total->bytes += added.bytes;
    total->bytes_received += added.bytes_received;
  } else {
    traffic.put(added);
  }
}

void trim_window(ProcessLog& process, Table<CallRecord>* history) {
  const std::size_t window = window_size(process);
  if (process.calls.size() <= window) return;
  const std::vector<Flag> keep = calls_to_keep(process, window);
  Nanoseconds last_begin = 0;
  for (std::size_t index = 0; index < keep.size(); ++index) {
    const std::optional<Span> span =
        keep[index] != 0 ? std::nullopt : span_of(process.calls[index]);
    if (span) last_begin = std::max(last_begin, span->begin);
  }
  add_milestones(process, last_begin, process.tally, process.milestones);
  std::vector<Nanoseconds> waits(keep.size());
  for_each_wait(process, keep.size(),
                [&](std::size_t index, Nanoseconds wait, Nanoseconds) { waits[index] = wait; });

  Totaller totaller(process.totals);
  std::size_t next = 0;
  process.calls.erase_if([&](const CallRecord& call) {
    const std::size_t index = next++;
    if (index >= keep.size() || keep[index] != 0) return false;
    totaller.add(call, waits[index]);
    add_traffic(process.traffic, call);
    if (history != nullptr) history->put(call);
    return true;
  });
}

Table<TotalRecord> totals_until(const ProcessLog& process, Nanoseconds limit) {
  Table<TotalRecord> totals = process.totals;
  Totaller totaller(totals);
  for_each_wait(process, process.calls.size(),
                [&](std::size_t index, Nanoseconds wait, Nanoseconds end) {
                  if (end < limit) totaller.add(process.calls[index], wait);
                });
  return totals;
}

Nanoseconds usual_wait(const Table<TotalRecord>& totals, const CallRecord& call) {
  if (const TotalRecord* alike = totals.find(TotalRecord::for_call(call).key())) {
    // The only earlier call of a rare kind, such as a checkpoint's barrier, is all there is to go
    // by.
    const bool first_counts = alike->calls == 1 && alike->first_serial > kStartUpCalls;
    return first_counts ? alike->first_wait : alike->longest_wait;
  }
  Nanoseconds longest = 0;
  for (const TotalRecord& total : totals) longest = std::max(longest, total.longest_wait);
  return longest;
}

}  // namespace ringside
