#include <algorithm>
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

void reopen_awaited_sends(const ProcessLog& log, std::span<Operation> operations) {
  const ApiRecord* wait = nullptr;
  Nanoseconds last_emptied = 0;
  for (const ApiRecord& call : log.api_calls) {
    if (call.action != ApiAction::kAwaitSends) continue;
    if (call.is_pending()) wait = &call;
    last_emptied = std::max(last_emptied, call.returned);
  }
  if (wait == nullptr) return;
  // Messages of one tag do not overtake each other, so the last stands for them all.
  std::set<std::pair<std::uint64_t, std::int64_t>> seen;
  for (std::size_t index = operations.size(); index-- > 0;) {
    Operation& send = operations[index];
    if (log.calls[index].host_phase != HostPhase::kBuffered || send.called < last_emptied ||
        send.called > wait->began || !seen.emplace(send.series().packed(), send.detail).second) {
      continue;
    }
    send.state = State::kRunning;
    send.thread = wait->thread;
    send.started = wait->began;
    send.ended = send.finished = 0;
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
