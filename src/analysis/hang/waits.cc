#include "analysis/hang/waits.h"

#include <algorithm>
#include <set>

namespace ringside {
namespace {

bool is_on_gpu(const Wait& wait) { return !wait.call->on_host; }

// Whether nothing shows if the call has finished by then.
bool is_unseen(const Operation& call, Nanoseconds cutoff) {
  return call.state == State::kUnknown || (call.evidence == Evidence::kLaterOperation &&
                                           call.started == 0 && call.finished >= cutoff);
}

// A rank that goes no further once a member of its communicator has died is waiting for that one.
bool has_lost_partner(const JobState& state, const Rank& rank, const Operation& call) {
  return &call == &rank.operations.back() && call.member->closed == 0 &&
         rank.process->observed - state.first_failure(call.communicator) >= kShortestStall;
}

// Returns nothing if the call has finished, or if nothing suggests that it has not.
std::optional<State> state_on_gpu(const JobState& state, const Rank& rank, const Wait& wait) {
  const Operation& call = *wait.call;
  const bool finished = call.has_finished_before(state.cutoff());
  // Whatever its source says, such a call cannot have ended without its partners.
  const bool needs_partner = synchronizes(call.function) || call.function == Function::kRecv;
  if (!((needs_partner || !finished) && state.lacks_partner(wait))) {
    if (finished) return call.is_draining ? std::optional(State::kDone) : std::nullopt;
    if (is_unseen(call, state.cutoff()) && !has_lost_partner(state, rank, call)) {
      return std::nullopt;
    }
  }
  const State progress = call.progress_before(state.cutoff());
  if (progress != State::kUnknown) return progress;
  return wait.behind ? State::kQueued : State::kRunning;
}

// The library lets the GPU finish before it creates, destroys or registers anything, so such a call
// only waits its turn. An abort gives up the calls instead, and is a sign of their hang only if
// they had one.
void weigh_management_against_gpu(const JobState& state, const Rank& rank, RankState& rank_state) {
  std::vector<Wait>& waits = rank_state.waits;
  const auto holds_gpu = [](const Wait& wait) { return is_on_gpu(wait) && !wait.is_draining(); };
  const auto needs_gpu = [&](const Wait& wait) {
    return (wait.is_management() && !wait.is_for_keys()) ||
           (wait.call->function == Function::kCreation && wait.call->member->is_rendezvous &&
            !state.lacks_partner(wait) && !state.has_unknown_members(wait.call->communicator));
  };
  const auto management = std::ranges::find_if(waits, needs_gpu);
  if (management == waits.end() || std::ranges::none_of(waits, holds_gpu)) return;
  const BlockingCall& call = *management->call->member->joining_call;
  const auto has_just_moved = [&](const Operation& each) {
    return !each.on_host && !rank_state.parked[&each - rank.operations.data()] &&
           each.last_movement() > call.began - kShortestStall;
  };
  if (call.action == ApiAction::kAbort && std::ranges::any_of(rank.operations, has_just_moved)) {
    std::erase_if(waits, holds_gpu);
    return;
  }
  std::erase_if(waits, [&](const Wait& wait) {
    if (needs_gpu(wait)) rank_state.parked[wait.call - rank.operations.data()] = true;
    return needs_gpu(wait);
  });
}

}  // namespace

void find_waits(const JobState& state, const Rank& rank, std::vector<Wait> candidates,
                RankState& rank_state) {
  if (!candidates.empty() && is_on_gpu(candidates.back())) {
    rank_state.last_call_unseen = is_unseen(*candidates.back().call, state.cutoff());
  }
  std::vector<Wait> on_host;
  std::ranges::copy_if(candidates, std::back_inserter(on_host), std::not_fn(is_on_gpu));
  std::erase_if(candidates, std::not_fn(is_on_gpu));
  rank_state.waits = find_host_waits(state, on_host, rank_state);

  std::optional<std::uint32_t> first_group;
  std::map<CommunicatorIndex, std::uint32_t> first_group_on;
  std::set<std::pair<std::uint64_t, bool>> series_seen;
  for (Wait& wait : candidates) {
    const Operation& call = *wait.call;
    if (state.is_retired(call.communicator)) continue;
    wait.behind = first_group && *first_group != call.group;
    const std::optional<State> found = state_on_gpu(state, rank, wait);
    if (!found) {
      rank_state.busy =
          rank_state.busy || (wait.behind && !first_group_on.contains(call.communicator) &&
                              call.has_ended_before(state.cutoff()));
      continue;
    }
    wait.state = *found;
    if (!wait.is_draining()) {
      if (!first_group) first_group = call.group;
      rank_state.waits_again = rank_state.busy;
      // The start of a send or receive can be reported too early, but order on a communicator
      // holds.
      const bool is_next =
          first_group_on.emplace(call.communicator, call.group).first->second == call.group;
      if (!is_next && wait.state == State::kRunning) wait.state = State::kQueued;
    }
    rank_state.parked[wait.call - rank.operations.data()] = wait.is_parked();
    // The host can be stuck in a call far ahead of the GPU.
    const bool holds_host = wait.state == State::kCalled && &wait == &candidates.back();
    if (series_seen.emplace(wait.series().packed(), wait.is_draining()).second || holds_host) {
      rank_state.waits.push_back(wait);
    }
  }
  weigh_management_against_gpu(state, rank, rank_state);
}

}  // namespace ringside
