#include "agent/rings/local_process.h"

#include <algorithm>
#include <map>
#include <optional>

#include "agent/stalls/idleness.h"
#include "storage/window.h"

namespace ringside {
namespace {

// The first unfinished call in the GPU's queue, or else the host call whose wait began last.
const CallRecord* find_awaited_call(const ProcessLog& process) {
  const CallRecord* on_host = nullptr;
  const CallRecord* earliest = nullptr;
  // A communicator runs its groups in order, but the calls of one group end in any order.
  std::map<std::uint16_t, std::uint32_t> newest_ended_group;
  std::optional<std::uint16_t> last_ended;
  for (std::size_t index = process.calls.size(); index-- > 0;) {
    const CallRecord& call = process.calls[index];
    if (call.on_host != 0) {
      // MPI's requests end in any order.
      if (is_unfinished(call, process) &&
          (on_host == nullptr || call.kernel_started >= on_host->kernel_started)) {
        on_host = &call;
      }
    } else if (!is_unfinished(call, process)) {
      if (last_ended == call.communicator || end_of(call) == 0) continue;
      newest_ended_group.try_emplace(call.communicator, call.group);
      last_ended = call.communicator;
    } else if (const auto ended = newest_ended_group.find(call.communicator);
               ended == newest_ended_group.end() ||
               (ended->second == call.group && call.group != 0)) {
      earliest = &call;
    }
  }
  return earliest != nullptr ? earliest : on_host;
}

// A server's workers wait in a Broadcast or Recv, whose end may not be visible.
const CallRecord* last_call_if_for_data(const ProcessLog& process) {
  if (process.calls.empty()) return nullptr;
  const CallRecord& last = process.calls[process.calls.size() - 1];
  const bool is_for_data =
      last.function == Function::kBroadcast || last.function == Function::kRecv;
  return is_for_data && last.on_host == 0 && end_of(last) == 0 ? &last : nullptr;
}

std::int32_t find_sending_thread(const ProcessLog& process) {
  constexpr int kFewestSends = 3;
  constexpr int kMostTimePerWait = 10;
  const Table<CallRecord>& calls = process.calls;
  int sends = 0;
  Nanoseconds before_sends = 0;
  std::int32_t thread = 0;
  for (std::size_t index = 1; index < calls.size(); ++index) {
    if (!hands_out_data(calls[index], process)) continue;
    sends += 1;
    before_sends +=
        std::max<Nanoseconds>(calls[index].called - last_movement_of(calls[index - 1]), 0);
    thread = calls[index].thread;
  }
  const bool often_waits =
      sends >= kFewestSends &&
      before_sends > (calls[calls.size() - 1].called - calls[0].called) / kMostTimePerWait;
  return often_waits ? thread : 0;
}

}  // namespace

LocalProcess summarize(std::uint64_t id, const ProcessLog& process, Nanoseconds clock_shift) {
  LocalProcess local;
  local.id = id;
  local.alive = process.status.ended == 0;
  local.stopped = process.status.frozen != 0;
  local.stacks_taken = process.snapshot.taken - clock_shift;
  local.still_since = process.snapshot.still_since;
  shift_times(-clock_shift, local.still_since);
  Nanoseconds last = 0;
  std::int32_t largest = 0;
  for (const CommunicatorRecord& communicator : process.communicators) {
    last = std::max(last, communicator.created);
    local.active = local.active || (local.alive && !local.stopped && communicator.closed == 0);
    if (communicator.rank < 0) continue;
    local.communicators.push_back(process.id_in_job(communicator));
    if (communicator.size > largest) {
      std::swap(local.communicators.front(), local.communicators.back());
    }
    largest = std::max(largest, communicator.size);
  }
  if (process.identity.is_bystander != 0) local.pid = process.identity.pid;
  Nanoseconds last_management = 0;
  for (const ApiRecord& call : process.api_calls) {
    if (call.action == ApiAction::kCommunicate) continue;
    local.active = local.active || (local.alive && !local.stopped && call.is_pending());
    local.is_in_call = local.is_in_call || call.is_pending();
    if (call.action != ApiAction::kCreate) {
      last_management = std::max(last_management, call.began);
      continue;
    }
    last = std::max(last, call.began);
    if (!call.is_pending() && !call.has_failed()) continue;
    local.communicators.push_back(call.size > 0 ? process.id_in_job(call) : call.rendezvous_of(id));
  }
  // Enqueueing behind a call that is stuck is not progress.
  const CallRecord* call = local.active ? find_awaited_call(process) : nullptr;
  local.is_in_call = local.is_in_call || call != nullptr;
  last = std::max(
      {last, process.status.overwritten_call_ended, call == nullptr ? last_management : 0});
  const std::uint64_t front = call != nullptr && call->on_host == 0 ? call->serial : UINT64_MAX;
  for (const CallRecord& each : process.calls) {
    last =
        std::max(last, each.serial <= front
                           ? last_movement_of(each)
                           : std::max({each.kernel_started, each.kernel_ended, each.proxy_moved}));
  }
  for (const ProxyRecord& operation : process.proxy_operations) {
    if (operation.call <= front || operation.counters.filled > 0) {
      last = std::max(last, operation.moved);
    }
  }
  local.last_movement = last - clock_shift;

  if (local.active && call == nullptr) {
    if (process.snapshot.is_server == 0) local.sending_thread = find_sending_thread(process);
    call = last_call_if_for_data(process);
  }
  if (call == nullptr || monotonic_now() - local.last_movement < kSecond) return local;
  if (const CommunicatorRecord* communicator = process.communicators.find(call->communicator)) {
    local.usual_wait = usual_wait(totals_until(process, kNever), *call);
    // A receive from any rank has no sequence number yet.
    const std::uint64_t place = call->sequence != 0 ? call->sequence : ~call->serial;
    const std::uint64_t lane =
        hash_pair(process.id_in_job(*communicator), is_point_to_point(call->function) ? 1 : 0);
    local.unfinished_call = hash_pair(lane, place) | 1;
  }
  return local;
}

}  // namespace ringside
