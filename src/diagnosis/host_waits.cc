#include "diagnosis/host_waits.h"

#include <algorithm>
#include <map>
#include <set>

#include "diagnosis/waits.h"
#include "format/window.h"

namespace ringside {
namespace {

// How sure it is that a call is still incomplete, surest first.
enum class Doubt : std::uint8_t {
  // It needs what a partner has not yet given.
  kNone,
  // A send without a receive may have been buffered, and a wildcard may have been served.
  kSome,
  // The partner has made enough calls, but of late too few with this tag.
  kTag,
  kMuch,
};

// Over the positions that both ranks' windows reach back to.
bool lacks_tag(const Job& job, const Wait& wait, const Member& peer, const LaneKey& peers_lane) {
  const CallRecord& awaited = *wait.call->record;
  const std::vector<Call>& own = job.ranks[wait.call->seat.member->rank].calls;
  const std::vector<Call>& theirs = job.ranks[peer.rank].calls;
  const auto first_in = [](const std::vector<Call>& calls, const LaneKey& lane) {
    const auto first = std::find_if(calls.begin(), calls.end(),
                                    [&](const Call& call) { return call.record->lane() == lane; });
    return first != calls.end() ? first->record->position : UINT64_MAX;
  };
  const std::uint64_t from = std::max(first_in(own, awaited.lane()), first_in(theirs, peers_lane));
  const auto count_in = [&](const std::vector<Call>& calls, const LaneKey& lane,
                            std::uint64_t until) {
    return std::count_if(calls.begin(), calls.end(), [&](const Call& call) {
      const CallRecord& record = *call.record;
      return record.lane() == lane && record.position >= from && record.position <= until &&
             (record.detail == awaited.detail || record.detail < 0);
    });
  };
  return awaited.detail >= 0 &&
         count_in(theirs, peers_lane, UINT64_MAX) < count_in(own, awaited.lane(), wait.position);
}

Doubt doubt_about(const Scene& scene, const Wait& wait) {
  if (!wait.is_point_to_point()) return scene.lacks_partner(wait) ? Doubt::kNone : Doubt::kMuch;
  const Seat& seat = wait.call->seat;
  const Member* peer = scene.job().communicators[seat.communicator].find(wait.peer);
  if (peer == nullptr) return Doubt::kSome;
  const LaneKind kind = wait.call->record->lane().kind;
  const LaneKey lane = peer->partner_lane(kind, *seat.member);
  if (scene.calls_made(*peer, lane.kind, lane.peer) >= wait.position) {
    return lacks_tag(scene.job(), wait, *peer, lane) ? Doubt::kTag : Doubt::kMuch;
  }
  return kind == LaneKind::kReceives ? Doubt::kNone : Doubt::kSome;
}

// An error handler that throws leaves a call unfinished, and its thread goes on. A receive from
// anybody, beside which the rank goes on, is a listener's.
bool holds_nothing_up(const Wait& wait, const std::vector<Wait>& candidates) {
  const CallRecord& call = *wait.call->record;
  const bool listens = wait.is_point_to_point() && wait.peer < 0;
  return std::any_of(candidates.rbegin(), candidates.rend(), [&](const Wait& other) {
    const CallRecord& later = *other.call->record;
    const bool is_beside = later.thread != call.thread;
    return later.issued > call.kernel_started && (is_beside ? listens : later.kernel_finished());
  });
}

}  // namespace

std::vector<Wait> find_host_waits(const Scene& scene, const std::vector<Wait>& candidates) {
  const auto before_cutoff = [&](Nanoseconds time) { return time != 0 && time < scene.cutoff(); };
  std::vector<std::pair<Wait, Doubt>> blocked;
  std::map<std::int32_t, Doubt> least_by_thread;
  for (const Wait& wait : candidates) {
    const CallRecord& call = *wait.call->record;
    if (call.overwritten != 0 || !before_cutoff(call.kernel_started) ||
        before_cutoff(end_of(call)) || scene.is_retired(wait.call->seat.communicator) ||
        holds_nothing_up(wait, candidates)) {
      continue;
    }
    const Doubt doubt = blocked.emplace_back(wait, doubt_about(scene, wait)).second;
    Doubt& least = least_by_thread.try_emplace(call.thread, doubt).first->second;
    least = std::min(least, doubt);
  }
  std::vector<Wait> waits;
  std::set<std::uint64_t> lanes_seen;
  for (const auto& [wait, doubt] : blocked) {
    if (doubt == least_by_thread[wait.call->record->thread] &&
        lanes_seen.insert(lane_of(wait).packed()).second) {
      waits.push_back(wait);
    }
  }
  return waits;
}

}  // namespace ringside
