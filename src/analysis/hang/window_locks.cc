#include "analysis/hang/window_locks.h"

#include <algorithm>
#include <map>

namespace ringside {
namespace {

bool share_target(int one, int other) { return one < 0 || other < 0 || one == other; }

bool is_of_type(const Operation& lock, LockType type) {
  return lock.detail == static_cast<std::int64_t>(type);
}

// By target: the locks that the member has asked for, and has not given up.
std::map<int, const Operation*> open_locks_of(const JobState& state, const Member& member) {
  std::map<int, const Operation*> locks;
  for (const Operation& call : state.job().ranks[member.rank].operations) {
    if (call.member != &member || call.called >= state.cutoff()) continue;
    if (call.function == Function::kWinLock && !is_of_type(call, LockType::kUnchecked)) {
      locks[call.peer] = &call;
    } else if (call.function == Function::kWinUnlock && call.has_finished_before(state.cutoff())) {
      locks.erase(call.peer);
    }
  }
  return locks;
}

}  // namespace

std::vector<RankIndex> find_lock_holders(const JobState& state, const Wait& wait) {
  const Member& waiter = *wait.call->member;
  auto wanted = open_locks_of(state, waiter);
  std::erase_if(wanted, [&](const auto& lock) { return !share_target(lock.first, wait.peer); });
  std::vector<RankIndex> holders;
  for (const Member& member : state.job().communicator_of(*wait.call).members) {
    if (&member == &waiter || !state.is_known(&member)) continue;
    const auto stands_in_the_way = [&](const auto& entry) {
      const Operation& held = *entry.second;
      const auto conflicts = [&](const auto& own) {
        return share_target(own.first, held.peer) &&
               (is_of_type(held, LockType::kExclusive) ||
                is_of_type(*own.second, LockType::kExclusive));
      };
      const auto is_for_it = [&](const Wait& other) {
        return other.call->member == &member && is_passive(other.call->function) &&
               share_target(other.peer, held.peer);
      };
      return std::ranges::any_of(wanted, conflicts) &&
             std::ranges::none_of(state.of(member.rank).waits, is_for_it);
    };
    if (std::ranges::any_of(open_locks_of(state, member), stands_in_the_way)) {
      holders.push_back(member.rank);
    }
  }
  return holders;
}

}  // namespace ringside
