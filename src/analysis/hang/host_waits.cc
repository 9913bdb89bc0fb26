
#include <algorithm>
#include <map>
#include <set>

#include "analysis/hang/listeners.h"
#include "analysis/hang/tags.h"
#include "analysis/hang/waits.h"

namespace ringside {
namespace {

// How much doubt there is that a request is still incomplete.
enum class Doubt : std::uint8_t {
  // A partner has not made its call.
  kNone,
  // A send without a receive may have been buffered, and a wildcard may have been served.
  kSome,
  // The partner has made enough calls, but of late too few with this tag.
  kTag,
  // The partner has made too few sends, but probably for a receive that nobody waits for.
  kOtherReceive,
  kMuch,
};

Doubt doubt_about(const JobState& state, const Wait& wait) {
  if (!wait.is_point_to_point()) return state.lacks_partner(wait) ? Doubt::kNone : Doubt::kMuch;
  const Member& member = *wait.call->member;
  const Member* peer = state.job().communicator_of(*wait.call).find(wait.peer);
  if (peer == nullptr) return Doubt::kSome;
  const SeriesKind kind = wait.call->series().kind;
  const SeriesKey series = peer->partner_series(kind, member);
  const std::uint64_t made = state.calls_made(*peer, series.kind, series.peer);
  if (made >= wait.sequence) return lacks_tag(state, wait) ? Doubt::kTag : Doubt::kMuch;
  if (kind != SeriesKind::kReceives) return Doubt::kSome;
  const std::uint64_t others =
      count_unawaited_receives(state, member, wait.series(), wait.sequence, wait.call->detail);
  return made + others < wait.sequence || lacks_tag(state, wait) ? Doubt::kNone
                                                                 : Doubt::kOtherReceive;
}

// An error handler that throws leaves a call unfinished while its thread goes on.
bool was_abandoned(const Operation& call, const std::vector<Wait>& candidates) {
  return std::any_of(candidates.rbegin(), candidates.rend(), [&](const Wait& other) {
    const Operation& later = *other.call;
    return later.called > call.started && later.thread == call.thread && later.ended != 0;
  });
}

using Blocked = std::vector<std::pair<Wait, Doubt>>;

// The counts show that a series lacks a partner, but only the tags show which of its messages does.
Wait unmatched_in_series(const JobState& state, const Wait& wait, const Blocked& blocked) {
  const auto is_beside = [&](const Wait& other) {
    return other.call->thread == wait.call->thread && other.series() == wait.series();
  };
  if (std::ranges::count_if(blocked, is_beside, &Blocked::value_type::first) < 2) return wait;
  const auto found = std::ranges::find_if(blocked, [&](const auto& entry) {
    return is_beside(entry.first) && lacks_tag(state, entry.first);
  });
  return found != blocked.end() ? found->first : wait;
}

// A persistent collective's creation stays open during its first use. Once all have made it, the
// thread waits for that use alone.
void drop_joined_creations(const JobState& state, Blocked& blocked) {
  std::set<std::int32_t> threads;
  for (const auto& [wait, doubt] : blocked) {
    if (wait.call->member->communicator_kind == CommunicatorKind::kRequest) {
      threads.insert(wait.call->thread);
    }
  }
  std::erase_if(blocked, [&](const auto& entry) {
    const Operation& call = *entry.first.call;
    return call.function == Function::kCreation && !call.nonblocking &&
           threads.contains(call.thread) && !state.lacks_partner(entry.first);
  });
}

}  // namespace

std::vector<Wait> find_host_waits(const JobState& state, const std::vector<Wait>& candidates,
                                  RankState& rank_state) {
  Blocked blocked;
  std::map<std::int32_t, Doubt> least_by_thread;
  for (const Wait& wait : candidates) {
    const Operation& call = *wait.call;
    if (call.state == State::kUnknown || call.has_finished_before(state.cutoff()) ||
        call.progress_before(state.cutoff()) != State::kRunning ||
        state.is_retired(call.communicator) || was_abandoned(call, candidates) ||
        is_listener(wait, candidates, state.cutoff(), rank_state)) {
      continue;
    }
    const Doubt doubt = blocked.emplace_back(wait, doubt_about(state, wait)).second;
    Doubt& least = least_by_thread.try_emplace(call.thread, doubt).first->second;
    least = std::min(least, doubt);
  }
  drop_joined_creations(state, blocked);
  std::vector<Wait> waits;
  std::set<std::uint64_t> series_seen;
  for (const auto& [wait, doubt] : blocked) {
    if (doubt == least_by_thread[wait.call->thread] &&
        series_seen.insert(wait.series().packed()).second) {
      Wait& kept = waits.emplace_back(unmatched_in_series(state, wait, blocked));
      kept.is_beside_work = is_polled_beside_work(kept, rank_state);
    }
  }
  return waits;
}

}  // namespace ringside
