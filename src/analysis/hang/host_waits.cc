
#include <algorithm>
#include <map>
#include <set>

#include "analysis/hang/listeners.h"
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
  kMuch,
};

// Whether the peer has made too few calls with this tag, among those that both ranks still list.
bool lacks_tag(const Job& job, const Wait& wait, const Member& peer,
               const SeriesKey& peers_series) {
  const Operation& awaited = *wait.call;
  const std::vector<Operation>& own = job.ranks[wait.call->member->rank].operations;
  const std::vector<Operation>& theirs = job.ranks[peer.rank].operations;
  const auto first_in = [](const std::vector<Operation>& calls, const SeriesKey& series) {
    const auto first =
        std::ranges::find_if(calls, [&](const Operation& call) { return call.series() == series; });
    return first != calls.end() ? first->sequence : UINT64_MAX;
  };
  const std::uint64_t from =
      std::max(first_in(own, awaited.series()), first_in(theirs, peers_series));
  const auto count_in = [&](const std::vector<Operation>& calls, const SeriesKey& series,
                            std::uint64_t until) {
    return std::ranges::count_if(calls, [&](const Operation& call) {
      return call.series() == series && call.sequence >= from && call.sequence <= until &&
             (call.detail == awaited.detail || call.detail < 0);
    });
  };
  return awaited.detail >= 0 && count_in(theirs, peers_series, UINT64_MAX) <
                                    count_in(own, awaited.series(), wait.sequence);
}

Doubt doubt_about(const JobState& state, const Wait& wait) {
  if (!wait.is_point_to_point()) return state.lacks_partner(wait) ? Doubt::kNone : Doubt::kMuch;
  const Member* member = wait.call->member;
  const Member* peer = state.job().communicator_of(*wait.call).find(wait.peer);
  if (peer == nullptr) return Doubt::kSome;
  const SeriesKind kind = wait.call->series().kind;
  const SeriesKey series = peer->partner_series(kind, *member);
  if (state.calls_made(*peer, series.kind, series.peer) >= wait.sequence) {
    return lacks_tag(state.job(), wait, *peer, series) ? Doubt::kTag : Doubt::kMuch;
  }
  return kind == SeriesKind::kReceives ? Doubt::kNone : Doubt::kSome;
}

// An error handler that throws leaves a call unfinished while its thread goes on.
bool was_abandoned(const Operation& call, const std::vector<Wait>& candidates) {
  return std::any_of(candidates.rbegin(), candidates.rend(), [&](const Wait& other) {
    const Operation& later = *other.call;
    return later.called > call.started && later.thread == call.thread && later.ended != 0;
  });
}

}  // namespace

std::vector<Wait> find_host_waits(const JobState& state, const std::vector<Wait>& candidates,
                                  RankState& rank_state) {
  std::vector<std::pair<Wait, Doubt>> blocked;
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
  std::vector<Wait> waits;
  std::set<std::uint64_t> series_seen;
  for (const auto& [wait, doubt] : blocked) {
    if (doubt == least_by_thread[wait.call->thread] &&
        series_seen.insert(wait.series().packed()).second) {
      waits.emplace_back(wait).is_beside_work = is_polled_beside_work(wait, rank_state);
    }
  }
  return waits;
}

}  // namespace ringside
