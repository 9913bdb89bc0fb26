#include "diagnosis/scene.h"

#include <algorithm>

#include "diagnosis/phrases.h"
#include "diagnosis/waits.h"
#include "format/window.h"
#include "support/parallel.h"

namespace ringside {
namespace {

// Agents write twice a second, so data that ends this much before the rest has been cut short.
constexpr Nanoseconds kLargestLag = 2 * kSecond;

// The lane in which a partner makes its part of the call.
LaneKey partner_lane(const Member& partner, const Wait& wait) {
  return partner.partner_lane(wait.call->record->lane().kind, *wait.call->seat.member);
}

// When the rank created the newest communicator that it went on to use.
Nanoseconds last_fresh_start(const Rank& rank) {
  Nanoseconds created = 0;
  for (const Call& call : rank.calls) {
    if (call.record->function == Function::kManagement) continue;
    created = std::max(created, call.seat.member->record->created);
  }
  return created;
}

bool is_pending(const CallRecord& call) { return call.position == 0 && call.launched == 0; }

struct Group {
  int calls = 0;
  int sends = 0;
  bool launched = false;
  bool returned = false;
};

std::unordered_map<std::uint32_t, Group> groups_with_pending_calls(const std::vector<Call>& calls) {
  std::unordered_map<std::uint32_t, Group> groups;
  for (const Call& call : calls) {
    if (is_pending(*call.record)) groups[call.record->group];
  }
  if (groups.empty()) return groups;
  for (const Call& call : calls) {
    const auto entry = groups.find(call.record->group);
    if (entry == groups.end()) continue;
    Group& group = entry->second;
    group.calls += 1;
    group.sends += call.record->function == Function::kSend ? 1 : 0;
    group.launched = group.launched || call.record->launched != 0;
    group.returned = group.returned || call.record->host_phase == HostPhase::kReturned;
  }
  return groups;
}

bool is_never_launched(const CallRecord& call, const Group& group) {
  if (!group.returned) return false;
  // Some collectives are never reported as launched. They cannot be counted where order is by
  // launch.
  if (!is_point_to_point(call.function)) return true;
  // The library drops a send to oneself, and its receive, if they have the same buffer. A group
  // that is not launched at all may be connecting, on a nonblocking communicator.
  return group.launched || (group.calls == 2 && group.sends == 1);
}

Nanoseconds first_failure_in(const Communicator& communicator) {
  Nanoseconds first = kNever;
  for (const Member& member : communicator.members) {
    const StatusRecord& status = member.process->log.status;
    if (status.ended != 0 && status.wait_status > 0 && member.record->closed == 0) {
      first = std::min(first, status.ended);
    }
  }
  return first;
}

// All that the rank may be waiting in. `pending` has those of its pending calls that count.
std::vector<Wait> candidates_of(const Rank& rank, std::span<const Wait> pending,
                                Nanoseconds cutoff) {
  std::vector<Wait> candidates;
  candidates.reserve(rank.calls.size());
  for (const Call& call : rank.calls) {
    const CallRecord& record = *call.record;
    if (!pending.empty() && pending.front().call == &call) {
      candidates.push_back(pending.front());
      pending = pending.subspan(1);
    } else if (record.issued < cutoff && !is_pending(record)) {
      candidates.push_back({.call = &call, .position = record.position, .peer = record.peer});
    }
  }
  return candidates;
}

}  // namespace

CallReference Wait::reference() const {
  CallReference reference = refer_to(*call, position);
  if (is_point_to_point() && peer >= 0) reference.peer = peer;
  return reference;
}

Scene::Scene(const Job& job, Nanoseconds cutoff)
    : job_(&job), cutoff_(cutoff), standings_(job.ranks.size()) {
  kernels_seen_ = std::any_of(job.processes.begin(), job.processes.end(), [](const auto& process) {
    return process->log.status.kernel_seen != 0;
  });
  std::vector<std::vector<Wait>> pending(job.ranks.size());
  for_each_in_parallel(job.ranks.size(), [&](std::size_t rank) {
    pending[rank] = count_calls(static_cast<RankIndex>(rank));
    standings_[rank].parked.resize(job.ranks[rank].calls.size());
    find_last_movement(static_cast<RankIndex>(rank));
  });
  decide_who_is_known();
  summarize_communicators();
  for_each_in_parallel(job.ranks.size(), [&](std::size_t index) {
    const Rank& rank = job.ranks[index];
    Standing& standing = standings_[index];
    if (!standing.known) return;
    find_waits(*this, rank, candidates_of(rank, pending[index], cutoff), standing);
    if (std::find(standing.parked.begin(), standing.parked.end(), true) != standing.parked.end()) {
      find_last_movement(static_cast<RankIndex>(index));
    }
  });
  find_usual_waits();
}

// The ranks of a process share its totals.
void Scene::find_usual_waits() {
  std::vector<std::vector<Wait*>> waits;
  std::unordered_map<const Process*, std::size_t> place_of;
  for (RankIndex rank = 0; rank < rank_count(); ++rank) {
    for (Wait& wait : standings_[rank].waits) {
      const auto [place, is_new] = place_of.try_emplace(job_->ranks[rank].process, waits.size());
      if (is_new) waits.emplace_back();
      waits[place->second].push_back(&wait);
    }
  }
  for_each_in_parallel(waits.size(), [&](std::size_t index) {
    const Process& process = *waits[index].front()->call->seat.member->process;
    const Table<TotalRecord> totals = totals_until(process.log, cutoff_);
    for (Wait* wait : waits[index]) wait->usual = usual_wait(totals, *wait->call->record);
  });
}

void Scene::find_last_movement(RankIndex rank) {
  Nanoseconds last = 0;
  const auto note = [&](Nanoseconds time) { last = time < cutoff_ ? std::max(last, time) : last; };
  for (const Seat& seat : job_->ranks[rank].seats) {
    // One that is made up for a blocking call moves as that call does.
    const CommunicatorRecord& record = *seat.member->record;
    if (record.witness != Witness::kForming || standings_[rank].waits.empty()) note(record.created);
  }
  for_each_movement(job_->ranks[rank], standings_[rank], note);
  standings_[rank].last_movement = last;
}

// Returns the pending calls that count, with the positions and peers that they will have.
std::vector<Wait> Scene::count_calls(RankIndex rank) {
  const std::vector<Call>& calls = job_->ranks[rank].calls;
  auto& made = standings_[rank].calls_made;
  for (const Seat& seat : job_->ranks[rank].seats) {
    for (const LaneRecord& lane : lanes_of(*seat.member)) made[lane.key()] = lane.calls;
  }
  FlatMap<CommunicatorIndex, std::uint64_t> last_launched;
  for (const Call& call : calls) {
    const CallRecord& record = *call.record;
    if (record.position == 0) continue;
    std::uint64_t& count = made[record.lane().packed()];
    count = std::max(count, record.position);
    std::uint64_t& serial = last_launched[call.seat.communicator];
    if (record.launched != 0 && record.replay == 0) serial = std::max(serial, record.serial);
  }

  const std::unordered_map<std::uint32_t, Group> groups = groups_with_pending_calls(calls);
  std::vector<Wait> pending;
  for (const Call& call : calls) {
    const CallRecord& record = *call.record;
    Wait wait{.call = &call, .position = record.position, .peer = record.peer};
    if (record.issued >= cutoff_) {
      std::uint64_t& count = made[record.lane().packed()];
      if (record.position != 0) count = std::min(count, record.position - 1);
      continue;
    }
    if (is_pending(record)) {
      if (record.serial < last_launched[call.seat.communicator] ||
          is_never_launched(record, groups.at(record.group))) {
        continue;
      }
      const bool has_one_peer = job_->communicators[call.seat.communicator].size == 2;
      if (wait.is_point_to_point() && has_one_peer) wait.peer = 1 - call.seat.member->number;
      LaneKey lane = record.lane();
      if (wait.is_point_to_point()) lane.peer = wait.peer;
      if (lane.peer >= 0) wait.position = ++made[lane.packed()];
      pending.push_back(wait);
    }
    if (wait.is_message() && record.overwritten == 0 &&
        (end_of(record) == 0 || end_of(record) >= cutoff_)) {
      standings_[rank].messages.emplace(record.lane().packed(), &record);
    }
  }
  return pending;
}

void Scene::decide_who_is_known() {
  const auto is_cut_short = [&](const Rank& rank) {
    const StatusRecord& status = rank.process->log.status;
    return status.ended == 0 &&
           status.observed < job_->last_observed - kLargestLag - rank.process->extra_lag;
  };
  Nanoseconds last_movement = 0;
  for (const Standing& standing : standings_) {
    last_movement = std::max(last_movement, standing.last_movement);
  }
  // Data that was cut short still counts if it reaches well into the final standstill.
  for (RankIndex index = 0; index < rank_count(); ++index) {
    const Rank& rank = job_->ranks[index];
    standings_[index].known =
        !is_cut_short(rank) || rank.process->log.status.observed >= last_movement + kShortestStall;
  }
}

void Scene::summarize_communicators() {
  std::vector<Nanoseconds> fresh_starts(job_->ranks.size());
  for_each_in_parallel(fresh_starts.size(), [&](std::size_t rank) {
    fresh_starts[rank] = last_fresh_start(job_->ranks[rank]);
  });

  for (const Communicator& communicator : job_->communicators) {
    std::uint64_t least = UINT64_MAX;
    std::uint64_t most = 0;
    int known = 0;
    for (const Member& member : communicator.members) {
      const std::uint64_t made = calls_made(member, LaneKind::kCollectives);
      most = std::max(most, made);
      if (!is_known(&member)) continue;
      least = std::min(least, made);
      ++known;
    }
    // Only those that have made the most calls can be waiting for the others.
    bool replaced = false;
    bool held_open = false;
    for (const Member& member : communicator.members) {
      if (!is_known(&member) || calls_made(member, LaneKind::kCollectives) < most) continue;
      const Nanoseconds closed = member.record->closed;
      replaced = replaced || (closed != 0 && fresh_starts[member.rank] > closed);
      held_open = held_open || (closed == 0 && member.process->log.status.ended == 0);
    }
    first_failures_.push_back(first_failure_in(communicator));
    least_made_.push_back(least);
    most_made_.push_back(most);
    has_unknown_members_.push_back(known < communicator.size);
    retired_.push_back(replaced && !held_open);
  }
}

std::uint64_t Scene::calls_made(const Member& member, LaneKind kind, int peer) const {
  const std::uint64_t* made = of(member.rank).calls_made.find(member.lane(kind, peer).packed());
  return made != nullptr ? *made : 0;
}

bool Scene::has_fallen_behind(const Member& member, CommunicatorIndex communicator) const {
  return calls_made(member, LaneKind::kCollectives) < most_made_[communicator];
}

bool Scene::lacks_partner(const Wait& wait) const {
  const CommunicatorIndex index = wait.call->seat.communicator;
  const Communicator& communicator = job_->communicators[index];
  if (!wait.is_point_to_point()) {
    return communicator.counts_agree && wait.position > least_made_[index];
  }
  const Member* peer = communicator.find(wait.peer);
  return is_known(peer) && owes(*peer, wait);
}

bool Scene::has_posted_match(const Member& partner, const Wait& wait) const {
  const std::int64_t tag = wait.call->record->detail;
  const auto matches = [&](const auto& entry) {
    return tag < 0 || entry.second->detail < 0 || entry.second->detail == tag;
  };
  const auto has_in = [&](const LaneKey& lane) {
    const auto [first, last] = of(partner.rank).messages.equal_range(lane.packed());
    return std::any_of(first, last, matches);
  };
  const LaneKey lane = partner_lane(partner, wait);
  return has_in(lane) || (lane.kind == LaneKind::kReceives && has_in(partner.lane(lane.kind, -1)));
}

bool Scene::owes(const Member& partner, const Wait& wait) const {
  if (wait.is_message()) return !has_posted_match(partner, wait);
  if (wait.call->record->lane().kind == LaneKind::kSignals) return false;
  const LaneKey lane = partner_lane(partner, wait);
  return job_->communicators[wait.call->seat.communicator].counts_agree &&
         calls_made(partner, lane.kind, lane.peer) < wait.position;
}

bool Scene::has_not_started(const Member& partner, const Wait& wait) const {
  const LaneKey lane = partner_lane(partner, wait);
  const std::vector<Wait>& waits = of(partner.rank).waits;
  // MPI may move a message only while both ranks are inside it.
  if (wait.is_message()) return waits.empty();
  if (lane.kind == LaneKind::kAwaitedSignals) return false;
  return std::any_of(waits.begin(), waits.end(), [&](const Wait& other) {
    return lane_of(other) == lane && other.stage != Wait::Stage::kDraining &&
           (other.position < wait.position ||
            (other.position == wait.position && !other.has_started()));
  });
}

}  // namespace ringside
