#include <algorithm>
#include <ranges>
#include <set>

#include "interpret/mpi/mpi.h"

namespace ringside::mpi {

void find_state(const CallRecord& call, Operation& operation) {
  if (operation.ended == 0 && call.overwritten != 0) return;
  operation.evidence = Evidence::kHostCall;
  if (operation.started == 0 && call.proxy_moved != 0) {
    operation.started = call.proxy_moved;
    operation.evidence = Evidence::kPolling;
  }
  if (operation.ended == 0) {
    operation.state = operation.started != 0 ? State::kRunning : State::kQueued;
  }
}

void reopen_awaited_sends(const Process& process, std::vector<Operation>& operations) {
  const auto wait = std::ranges::find_if(process.blocking_calls, [](const BlockingCall& call) {
    return call.action == ApiAction::kAwaitSends && call.is_pending();
  });
  if (wait == process.blocking_calls.end()) return;
  std::set<std::uint64_t> series_seen;
  for (Operation& call : std::views::reverse(operations)) {
    if (call.function != Function::kSend || !call.on_host || call.called > wait->began ||
        !series_seen.insert(call.series().packed()).second) {
      continue;
    }
    call.state = State::kRunning;
    call.thread = wait->thread;
    call.started = wait->began;
    call.ended = call.finished = 0;
  }
}

void infer_launchers(std::span<ProcessLog* const> logs) {
  std::map<Nanoseconds, std::uint64_t> by_start;
  const auto start_of = [](const IdentityRecord& each) { return each.started + each.epoch_offset; };
  for (const ProcessLog* log : logs) {
    if (log->identity.launcher != 0) by_start[start_of(log->identity)] = log->identity.launcher;
  }
  if (by_start.empty()) return;
  for (ProcessLog* log : logs) {
    IdentityRecord& identity = log->identity;
    // The launcher is unknown if the process has no ring, or ended before its agent looked.
    if (identity.launcher != 0 || !find_setting(identity.environment, "PMI_RANK")) continue;
    const Nanoseconds started = start_of(identity);
    auto nearest = by_start.lower_bound(started);
    if (nearest == by_start.end() ||
        (nearest != by_start.begin() &&
         started - std::prev(nearest)->first < nearest->first - started)) {
      --nearest;
    }
    identity.launcher = nearest->second;
  }
}

}  // namespace ringside::mpi
