#include "diagnosis/waits.h"

#include <algorithm>
#include <set>

#include "diagnosis/host_waits.h"
#include "format/window.h"

namespace ringside {
namespace {

using Stage = Wait::Stage;

// What a call's unfinished proxy operations show.
struct ProxyEvidence {
  bool active = false;
  // Its kernel cannot have ended: data has yet to reach the GPU, or to come from it.
  bool needs_gpu = false;
  bool gpu_moved_data = false;
  bool data_awaits_gpu = false;

  void add(const ProxyRecord& operation) {
    const ProxyCounters& counters = operation.counters;
    active = true;
    if (operation.is_send != 0) {
      needs_gpu = needs_gpu ||
                  (counters.filled < counters.posted && counters.filled == counters.transmitted);
      gpu_moved_data = gpu_moved_data || counters.filled > 0;
    } else {
      needs_gpu = true;
      gpu_moved_data = gpu_moved_data || counters.done > 0;
      data_awaits_gpu = data_awaits_gpu || counters.done < counters.transmitted;
    }
  }
};

class WaitFinder {
 public:
  WaitFinder(const Scene& scene, const Rank& rank) : scene_(scene), rank_(rank) {
    for (const Transfer& transfer : rank.transfers) {
      if (transfer.record->phase == ProxyPhase::kActive) {
        proxies_[transfer.record->call].add(*transfer.record);
      }
    }
    for (const Call& call : rank.calls) {
      const CallRecord& record = *call.record;
      if (record.host_phase == HostPhase::kGrouping ||
          record.host_phase == HostPhase::kSubmitting) {
        host_phases_[record.group] = record.host_phase;
      }
      if (has_ended(record)) last_ended_[call.seat.communicator] = &call;
    }
  }

  bool has_ended(const CallRecord& call) const { return before_cutoff(end_of(call)); }

  bool is_unseen(const CallRecord& call) const {
    return !has_ended(call) && !expects_kernel(call) && !proxy_evidence(call).active;
  }

  // Nothing if the call has finished, or nothing says otherwise.
  std::optional<Stage> stage_of(const Wait& wait) const {
    const CallRecord& call = *wait.call->record;
    const ProxyEvidence proxy = proxy_evidence(call);
    const bool ended = has_ended(call) || is_superseded(*wait.call);
    // Whatever its events say, such a call cannot have ended without its partners.
    const bool needs_partner = synchronizes(call.function) || call.function == Function::kRecv;
    const bool partnerless = (needs_partner || !ended) && scene_.lacks_partner(wait);

    if (ended && !partnerless && !proxy.needs_gpu) {
      return proxy.active ? std::optional(Stage::kDraining) : std::nullopt;
    }
    if (call.launched == 0 && call.overwritten == 0) {
      const auto phase = host_phases_.find(call.group);
      if (phase != host_phases_.end()) {
        return phase->second == HostPhase::kGrouping ? Stage::kGrouping : Stage::kConnecting;
      }
      // On a nonblocking communicator the host returns at once.
      if (wait.is_point_to_point()) return Stage::kConnecting;
    }
    if (!partnerless && is_unseen(call) && !has_lost_partner(*wait.call)) return std::nullopt;

    if (call.moved_data != 0 || proxy.gpu_moved_data) return Stage::kRunning;
    if (expects_kernel(call)) {
      return before_cutoff(call.kernel_started) ? Stage::kRunning : Stage::kQueued;
    }
    return wait.behind || proxy.data_awaits_gpu ? Stage::kQueued : Stage::kRunning;
  }

 private:
  bool before_cutoff(Nanoseconds time) const { return time != 0 && time < scene_.cutoff(); }

  bool expects_kernel(const CallRecord& call) const {
    return call.overwritten == 0 &&
           (call.kernels_started > 0 || (call.expects_kernel != 0 && scene_.kernels_seen()));
  }

  ProxyEvidence proxy_evidence(const CallRecord& call) const {
    const auto evidence = proxies_.find(call.serial);
    return evidence != proxies_.end() ? evidence->second : ProxyEvidence();
  }

  // A communicator runs its groups in order, so the end of a later one implies this one's.
  bool is_superseded(const Call& call) const {
    const Call* const* later = last_ended_.find(call.seat.communicator);
    return later != nullptr && *later > &call && (*later)->record->group != call.record->group;
  }

  // A rank that goes no further once a member of its communicator has died is waiting for that one.
  bool has_lost_partner(const Call& call) const {
    return &call == &rank_.calls.back() && call.seat.member->record->closed == 0 &&
           rank_.process->log.status.observed - scene_.first_failure(call.seat.communicator) >=
               kShortestStall;
  }

  const Scene& scene_;
  const Rank& rank_;
  std::unordered_map<std::uint64_t, ProxyEvidence> proxies_;
  std::unordered_map<std::uint32_t, HostPhase> host_phases_;
  FlatMap<CommunicatorIndex, const Call*> last_ended_;
};

// The library lets the GPU finish before it destroys or registers anything, so such a call only
// waits its turn. An abort gives up the calls instead, and is a sign of their hang only if they had
// one.
void weigh_management_against_gpu(const Rank& rank, Standing& standing) {
  std::vector<Wait>& waits = standing.waits;
  const auto is_on_gpu = [](const Wait& wait) {
    return wait.call->record->on_host == 0 && wait.stage != Stage::kDraining;
  };
  const auto management = std::ranges::find_if(waits, &Wait::is_management);
  if (management == waits.end() || std::ranges::none_of(waits, is_on_gpu)) return;
  const ApiRecord& call = *management->call->seat.member->blocking_call();
  const auto has_just_moved = [&](const Call& each) {
    const CallRecord& record = *each.record;
    const bool is_parked = standing.parked[&each - rank.calls.data()];
    return record.on_host == 0 && !is_parked &&
           last_movement_of(record) > call.began - kShortestStall;
  };
  if (call.action == ApiAction::kAbort && std::ranges::any_of(rank.calls, has_just_moved)) {
    std::erase_if(waits, is_on_gpu);
    return;
  }
  std::erase_if(waits, [&](const Wait& wait) {
    if (wait.is_management()) standing.parked[wait.call - rank.calls.data()] = true;
    return wait.is_management();
  });
}

}  // namespace

LaneKey lane_of(const Wait& wait) {
  LaneKey lane = wait.call->record->lane();
  if (wait.is_point_to_point()) lane.peer = wait.peer;
  return lane;
}

void find_waits(const Scene& scene, const Rank& rank, std::vector<Wait> candidates,
                Standing& standing) {
  const WaitFinder finder(scene, rank);
  const auto is_on_gpu = [](const Wait& wait) { return wait.call->record->on_host == 0; };
  if (!candidates.empty() && is_on_gpu(candidates.back())) {
    standing.last_call_unseen = finder.is_unseen(*candidates.back().call->record);
  }
  const auto first_on_host = std::stable_partition(candidates.begin(), candidates.end(), is_on_gpu);
  standing.waits = find_host_waits(scene, {first_on_host, candidates.end()});
  candidates.erase(first_on_host, candidates.end());

  std::optional<std::uint32_t> first_group;
  std::unordered_map<CommunicatorIndex, std::uint32_t> first_group_on;
  std::set<std::pair<std::uint64_t, bool>> lanes_seen;
  for (Wait& wait : candidates) {
    const CallRecord& call = *wait.call->record;
    const CommunicatorIndex communicator = wait.call->seat.communicator;
    if (scene.is_retired(communicator)) continue;
    wait.behind = first_group && *first_group != call.group;
    const std::optional<Stage> stage = finder.stage_of(wait);
    if (!stage) {
      standing.busy = standing.busy || (wait.behind && !first_group_on.contains(communicator) &&
                                        finder.has_ended(call));
      continue;
    }
    wait.stage = *stage;
    if (wait.stage != Stage::kDraining) {
      if (!first_group) first_group = call.group;
      standing.waits_again = standing.busy;
      // The kernel events of sends and receives can come too early, but order on a communicator
      // holds.
      const bool is_next =
          first_group_on.emplace(communicator, call.group).first->second == call.group;
      if (!is_next && wait.stage == Stage::kRunning) wait.stage = Stage::kQueued;
    }
    standing.parked[wait.call - rank.calls.data()] = wait.is_parked();
    // The host can be stuck in a call far ahead of the GPU.
    const bool holds_host = wait.stage <= Stage::kConnecting && &wait == &candidates.back();
    if (lanes_seen.emplace(lane_of(wait).packed(), wait.stage == Stage::kDraining).second ||
        holds_host) {
      standing.waits.push_back(wait);
    }
  }
  weigh_management_against_gpu(rank, standing);
}

}  // namespace ringside
