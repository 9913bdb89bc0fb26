#include <algorithm>

#include "analysis/hang/job_state.h"
#include "analysis/hang/tags.h"
#include "analysis/hang/waits.h"
#include "analysis/phrases.h"
#include "base/parallel.h"

namespace ringside {

namespace {

// The series in which a partner makes its part of the call.
SeriesKey partner_series(const Member& partner, const Wait& wait) {
  return partner.partner_series(wait.series().kind, *wait.call->member);
}

// When the rank created the newest communicator that it went on to use.
Nanoseconds last_fresh_start(const Rank& rank) {
  Nanoseconds created = 0;
  for (const Operation& call : rank.operations) {
    if (call.function != Function::kManagement) created = std::max(created, call.member->created);
  }
  return created;
}

// The library numbers some operations only when it submits them.
bool awaits_number(const Operation& call) { return call.sequence == 0 && call.queued == 0; }

// All that the rank may be waiting in. `numbered` has those that were given their numbers here.
std::vector<Wait> candidates_of(const Rank& rank, std::span<const Wait> numbered,
                                Nanoseconds cutoff) {
  std::vector<Wait> candidates;
  candidates.reserve(rank.operations.size());
  for (const Operation& call : rank.operations) {
    if (!numbered.empty() && numbered.front().call == &call) {
      candidates.push_back(numbered.front());
      numbered = numbered.subspan(1);
    } else if (call.called < cutoff && !awaits_number(call)) {
      candidates.push_back({.call = &call, .sequence = call.sequence, .peer = call.peer});
    }
  }
  return candidates;
}

}  // namespace

CallReference Wait::reference() const {
  CallReference reference = refer_to(*call);
  reference.sequence = sequence;
  if (is_point_to_point() && peer >= 0) reference.peer = peer;
  return reference;
}

JobState::JobState(const Job& job, Nanoseconds cutoff)
    : job_(&job), cutoff_(cutoff), ranks_(job.ranks.size()) {
  std::vector<std::vector<Wait>> numbered(job.ranks.size());
  for_each_in_parallel(job.ranks.size(), [&](std::size_t rank) {
    numbered[rank] = count_calls(static_cast<RankIndex>(rank));
    ranks_[rank].parked.resize(job.ranks[rank].operations.size());
    find_last_movement(static_cast<RankIndex>(rank));
  });
  decide_who_is_known();
  summarize_communicators();
  for_each_in_parallel(job.ranks.size(), [&](std::size_t index) {
    const Rank& rank = job.ranks[index];
    RankState& own = ranks_[index];
    if (!own.known) return;
    find_waits(*this, rank, candidates_of(rank, numbered[index], cutoff), own);
    if (std::ranges::count(own.parked, true) > 0) find_last_movement(static_cast<RankIndex>(index));
    if (own.waits.empty()) return;
    const Table<CallTotal> totals = rank.totals_until(cutoff);
    for (Wait& wait : own.waits) wait.usual = usual_wait(totals, *wait.call);
  });
}

Nanoseconds JobState::last_movement() const {
  Nanoseconds last = 0;
  for (const RankState& rank : ranks_) last = std::max(last, rank.last_movement);
  return last;
}

void JobState::find_last_movement(RankIndex rank) {
  Nanoseconds last = 0;
  const auto note = [&](Nanoseconds time) { last = time < cutoff_ ? std::max(last, time) : last; };
  for (const Member* member : job_->ranks[rank].memberships) {
    // A rendezvous moves as its operation does.
    if (!member->is_rendezvous || ranks_[rank].waits.empty()) note(member->created);
  }
  for_each_movement(job_->ranks[rank], ranks_[rank], note);
  ranks_[rank].last_movement = last;
}

// Returns the operations that await their numbers, with the numbers and peers that they will have.
std::vector<Wait> JobState::count_calls(RankIndex rank) {
  RankState& own = ranks_[rank];
  const auto count_of = [&](const Wait& wait) -> std::uint64_t& {
    const SeriesKey key = wait.series();
    return own.calls_made[key.packed()] = calls_made(*wait.call->member, key.kind, key.peer);
  };
  std::vector<Wait> numbered;
  for (const Operation& call : job_->ranks[rank].operations) {
    Wait wait{.call = &call, .sequence = call.sequence, .peer = call.peer};
    if (call.called >= cutoff_) {
      std::uint64_t& count = count_of(wait);
      if (call.sequence != 0) count = std::min(count, call.sequence - 1);
      continue;
    }
    if (call.evidence == Evidence::kNeverSubmitted) continue;
    if (awaits_number(call)) {
      const bool has_one_peer = job_->communicator_of(call).size == 2;
      if (wait.is_point_to_point() && has_one_peer) wait.peer = 1 - call.member->number;
      if (wait.series().peer >= 0) wait.sequence = ++count_of(wait);
      numbered.push_back(wait);
    }
    const bool has_stopped_probing = call.function == Function::kProbe && call.started == 0;
    if (call.state != State::kUnknown && !call.has_finished_before(cutoff_) && wait.is_message() &&
        !has_stopped_probing) {
      own.messages.emplace(call.series().packed(), &call);
    }
  }
  return numbered;
}

void JobState::decide_who_is_known() {
  // Agents write twice a second, so data that ends this much before the rest has been cut short.
  constexpr Nanoseconds kLargestLag = 2 * kSecond;
  const Nanoseconds standstill = last_movement();
  for (RankIndex index = 0; index < rank_count(); ++index) {
    const Process& process = *job_->ranks[index].process;
    // Such data still counts if it reaches well into the final standstill.
    ranks_[index].known =
        process.sees_waits && (!process.is_stale_at(job_->last_observed, kLargestLag) ||
                               process.observed >= standstill + kShortestStall);
  }
}

void JobState::summarize_communicators() {
  std::vector<Nanoseconds> fresh_starts(job_->ranks.size());
  for_each_in_parallel(fresh_starts.size(), [&](std::size_t rank) {
    fresh_starts[rank] = last_fresh_start(job_->ranks[rank]);
  });

  for (const Communicator& communicator : job_->communicators) {
    CommunicatorState& summary = communicators_.emplace_back();
    int known = 0;
    for (const Member& member : communicator.members) {
      const Process& process = *member.process;
      if (process.ended != 0 && process.wait_status > 0 && member.closed == 0) {
        summary.first_failure = std::min(summary.first_failure, process.ended);
      }
      const std::uint64_t made = calls_made(member, SeriesKind::kCollectives);
      summary.most_made = std::max(summary.most_made, made);
      if (!is_known(&member)) continue;
      if (member.is_counted) summary.least_made = std::min(summary.least_made, made);
      summary.has_uncounted_members |= !member.is_counted || member.has_unlisted_members;
      ++known;
    }
    // Only those that have made the most calls can be waiting for the others.
    bool replaced = false;
    bool held_open = false;
    for (const Member& member : communicator.members) {
      if (!is_known(&member) || has_fallen_behind(member)) continue;
      // Some members may get through a rendezvous while others still wait in it.
      const bool got_through = member.joining_call != nullptr && !member.joining_call->has_failed();
      replaced = replaced ||
                 (member.closed != 0 && !got_through && fresh_starts[member.rank] > member.closed);
      held_open = held_open || (member.closed == 0 && member.process->ended == 0);
    }
    summary.has_unknown_members = known < communicator.size;
    summary.is_retired = replaced && !held_open;
  }
}

std::uint64_t JobState::calls_made(const Member& member, SeriesKind kind, int peer) const {
  const SeriesKey series = member.series(kind, peer);
  const auto& corrected = of(member.rank).calls_made;
  const auto entry = corrected.find(series.packed());
  return entry != corrected.end() ? entry->second : member.calls_in(series);
}

bool JobState::has_fallen_behind(const Member& member) const {
  return member.is_counted && calls_made(member, SeriesKind::kCollectives) <
                                  communicators_[member.communicator].most_made;
}

bool JobState::lacks_partner(const Wait& wait) const {
  const Communicator& communicator = job_->communicator_of(*wait.call);
  if (!wait.is_point_to_point()) {
    return communicator.counts_agree &&
           wait.sequence > communicators_[wait.call->communicator].least_made;
  }
  const Member* peer = communicator.find(wait.peer);
  return is_known(peer) && owes(*peer, wait);
}

bool JobState::has_posted_match(const Member& partner, const Wait& wait) const {
  const std::int64_t tag = wait.call->detail;
  const auto matches = [&](const Operation* call) { return tag < 0 || call->fits_tag(tag); };
  const auto has_in = [&](const SeriesKey& series) {
    return std::ranges::any_of(unfinished_messages(partner, series), matches);
  };
  const SeriesKey series = partner_series(partner, wait);
  // The partner's call may look unfinished only because it is waited for together with others.
  return (has_in(series) && !lacks_tag(*this, wait)) ||
         (series.kind == SeriesKind::kReceives && has_in(partner.series(series.kind, -1)));
}

bool JobState::owes(const Member& partner, const Wait& wait) const {
  if (wait.is_message()) return !has_posted_match(partner, wait);
  if (wait.series().kind == SeriesKind::kSignals) return false;
  if (!wait.is_point_to_point() && !partner.is_counted) return false;
  const SeriesKey series = partner_series(partner, wait);
  return job_->communicator_of(*wait.call).counts_agree &&
         calls_made(partner, series.kind, series.peer) < wait.sequence;
}

// A member may work on after it has posted a collective, and holds nobody up until all have.
bool JobState::has_only_posted(const Member& partner, const Wait& wait) const {
  if (partner.closed != 0 || has_unknown_members(wait.call->communicator) || lacks_partner(wait)) {
    return false;
  }
  const SeriesKey series = partner_series(partner, wait);
  return std::ranges::any_of(job_->ranks[partner.rank].operations, [&](const Operation& call) {
    return call.series() == series && call.sequence == wait.sequence &&
           !call.has_finished_before(cutoff_) && call.progress_before(cutoff_) == State::kQueued;
  });
}

bool JobState::has_not_started(const Member& partner, const Wait& wait) const {
  const SeriesKey series = partner_series(partner, wait);
  const std::vector<Wait>& waits = of(partner.rank).waits;
  // Data may move only while both ranks are inside the library.
  if (wait.is_message()) return waits.empty();
  if (wait.call->member->communicator_kind == CommunicatorKind::kWindow &&
      wait.is_point_to_point()) {
    return waits.empty() && partner.closed == 0;
  }
  if (series.kind == SeriesKind::kAwaitedSignals) return false;
  if (wait.call->nonblocking && !wait.is_point_to_point() && waits.empty()) {
    return has_only_posted(partner, wait);
  }
  return std::ranges::any_of(waits, [&](const Wait& other) {
    return other.series() == series && !other.is_draining() &&
           (other.sequence < wait.sequence ||
            (other.sequence == wait.sequence && !other.has_started()));
  });
}

}  // namespace ringside
