#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "diagnosis/kinds.h"
#include "diagnosis/phrases.h"

namespace ringside {
namespace {

// The member's send or receive at `position`, with its arguments if it is still in the window.
CallReference p2p_at(const Job& job, const Seat& seat, const LaneKey& lane,
                     std::uint64_t position) {
  for (const Call& call : job.ranks[seat.member->rank].calls) {
    if (call.record->lane() == lane && call.record->position == position) {
      return refer_to(call, position);
    }
  }
  return {seat.communicator,
          position,
          {lane.kind == LaneKind::kSends ? Function::kSend : Function::kRecv},
          lane.peer};
}

// The send or receive that would be the partner of `call`, which `member` made.
CallReference partner_of(CallReference call, const Member& member) {
  Function& function = call.arguments.function;
  if (function == Function::kWaitSignal) {
    function = Function::kSignal;
  } else {
    function = function == Function::kSend ? Function::kRecv : Function::kSend;
  }
  call.peer = member.number;
  return call;
}

// If the rank makes the same calls between any two of this lane, but once made them all twice over,
// it left a call out there, and its later ones have been paired with the wrong partners. Returns
// where.
std::optional<std::uint64_t> position_left_out(const Rank& rank, const LaneKey& lane) {
  // How often each other lane was used.
  using Interval = std::map<std::uint64_t, int>;
  std::vector<std::pair<std::uint64_t, Interval>> intervals;
  std::optional<Interval> current;
  for (const Call& call : rank.calls) {
    if (call.record->lane() != lane) {
      if (current) ++(*current)[call.record->lane().packed()];
      continue;
    }
    if (current) intervals.emplace_back(call.record->position, std::move(*current));
    current = Interval();
  }
  if (intervals.size() < 2) return std::nullopt;
  const Interval& habit = std::min(intervals[0].second, intervals[1].second);
  // With only one other lane, a call left out looks just like two calls swapped.
  if (habit.size() < 2) return std::nullopt;
  Interval doubled = habit;
  for (auto& [other, count] : doubled) count *= 2;
  std::optional<std::uint64_t> position;
  for (const auto& [end, interval] : intervals) {
    if (interval == habit) continue;
    if (position || interval != doubled) return std::nullopt;
    position = end;
  }
  return position;
}

// The same for the lane in which `member`'s peer makes the partners of `call`.
std::optional<std::uint64_t> partner_left_out(const Job& job, const CallReference& call,
                                              const Member& member) {
  const Member* peer = job.communicators[call.communicator].find(call.peer.value_or(-1));
  if (peer == nullptr || call.is_message || is_one_sided(call.arguments.function)) {
    return std::nullopt;
  }
  const LaneKind kind =
      call.arguments.function == Function::kSend ? LaneKind::kSends : LaneKind::kReceives;
  const auto position = position_left_out(job.ranks[peer->rank], peer->partner_lane(kind, member));
  return position <= call.position ? position : std::nullopt;
}

// `missing` is the call that the culprits did not make.
std::string advise_on_message(const Job& job, const Finding& finding,
                              const CallReference& missing) {
  const std::vector<Call>& calls = job.ranks[finding.culprits[0]].calls;
  const auto last = std::find_if(calls.rbegin(), calls.rend(), [&](const Call& call) {
    return call.seat.communicator == missing.communicator &&
           call.record->function == missing.arguments.function && missing.peer == call.record->peer;
  });
  std::string text =
      fmt::format("look for a send or receive that {} left out or {} not reached",
                  list_ranks(job, finding.culprits), inflect(finding.culprits, "has", "have"));
  if (last != calls.rend() && missing.tag && last->record->detail != *missing.tag) {
    text += fmt::format(", or for a wrong tag: the last was {}",
                        name_call(job, refer_to(*last, last->record->position)));
  }
  return text;
}

}  // namespace

Finding report_unposted(const Job& job, Finding finding, const CallReference& call,
                        const Member& member) {
  finding.kind = FindingKind::kUnmatchedP2p;
  finding.call = call;
  CallReference missing = partner_of(call, member);
  const std::optional<std::uint64_t> left_out = partner_left_out(job, call, member);
  missing.position = call.is_message ? 0 : left_out.value_or(call.position);
  finding.summary = fmt::format(
      "{} {} {}{}", introduce(job, finding.culprits), left_out ? "left out" : "never posted",
      inflect(finding.culprits, "", "calls such as "), locate_call(job, missing));
  finding.next = fmt::format(
      "look for a send or receive that {} left out or {} not reached; the partners are paired by "
      "order",
      list_ranks(job, finding.culprits), inflect(finding.culprits, "has", "have"));
  if (call.arguments.function == Function::kWaitSignal) {
    finding.next =
        fmt::format("look for an ncclPutSignal or ncclSignal that {} left out or {} not reached",
                    list_ranks(job, finding.culprits), inflect(finding.culprits, "has", "have"));
  }
  if (call.is_message) finding.next = advise_on_message(job, finding, missing);
  return finding;
}

Finding explain_unposted(const Evidence& evidence, const Roots& roots) {
  const Wait& wait = *roots[0]->awaited_p2p;
  const Job& job = evidence.job;
  Finding finding = evidence.blame(FindingKind::kUnmatchedP2p, roots);
  if (!wait.is_message() || wait.peer < 0 || evidence.scene.lacks_partner(wait)) {
    return report_unposted(job, std::move(finding), wait.reference(), *wait.call->seat.member);
  }
  finding.kind = FindingKind::kAbsent;
  finding.summary =
      fmt::format("{} posted the partner of {}, but never waited for it",
                  introduce(job, finding.culprits), locate_call(job, wait.reference()));
  finding.next =
      "look for what keeps that rank outside MPI, which moves a large message only while both "
      "ranks are inside it";
  return finding;
}

std::optional<Finding> find_unposted_before_closing(const Evidence& evidence) {
  const Job& job = evidence.job;
  const Scene& scene = evidence.scene;
  std::vector<RankIndex> debtors;
  std::optional<std::pair<CallReference, const Member*>> first;
  // One that is missing from a collective as well has simply left.
  const auto only_owes_p2p = [&](const Member& peer, CommunicatorIndex communicator) {
    const std::vector<Seat>& seats = job.ranks[peer.rank].seats;
    return evidence.endings.has_left(peer) && !scene.is_retired(communicator) &&
           std::none_of(seats.begin(), seats.end(), [&](const Seat& seat) {
             return evidence.endings.has_left(*seat.member) &&
                    scene.has_fallen_behind(*seat.member, seat.communicator);
           });
  };
  for (const Rank& rank : job.ranks) {
    for (const Seat& seat : rank.seats) {
      const Communicator& communicator = job.communicators[seat.communicator];
      for (const LaneRecord& record : lanes_of(*seat.member)) {
        const LaneKey& lane = record.lane;
        const bool is_paired = lane.kind == LaneKind::kSends || lane.kind == LaneKind::kReceives;
        const Member* peer = is_paired ? communicator.find(lane.peer) : nullptr;
        // A message that MPI has buffered, or a receive that is cancelled, holds nobody up.
        if (peer == nullptr || !communicator.counts_agree ||
            communicator.witness() == Witness::kMpi) {
          continue;
        }
        const LaneKey partner = peer->partner_lane(lane.kind, *seat.member);
        const std::uint64_t posted = scene.calls_made(*peer, partner.kind, partner.peer);
        if (posted >= scene.calls_made(*seat.member, lane.kind, lane.peer) ||
            !only_owes_p2p(*peer, seat.communicator)) {
          continue;
        }
        debtors.push_back(peer->rank);
        if (!first) first = {p2p_at(job, seat, lane, posted + 1), seat.member};
      }
    }
  }
  // A first send or receive is stuck before it has a lane. A message may still be on its way.
  for (const Root& root : evidence.graph.roots()) {
    const Wait* wait = root.awaited_p2p;
    if (!root.departed || wait == nullptr) continue;
    const bool is_unpaired = wait->is_message() || is_one_sided(wait->call->record->function);
    if (is_unpaired ? !root.stalled : wait->call->record->position != 0) continue;
    for (const Seat& seat : job.ranks[root.ranks[0]].seats) {
      if (seat.communicator != wait->call->seat.communicator ||
          !only_owes_p2p(*seat.member, seat.communicator)) {
        continue;
      }
      debtors.push_back(root.ranks[0]);
      if (!first) first = {wait->reference(), wait->call->seat.member};
    }
  }
  if (!first) return std::nullopt;
  return report_unposted(job, evidence.blame_departed(FindingKind::kUnmatchedP2p, debtors),
                         first->first, *first->second);
}

std::optional<Finding> find_unposted_in_cycle(const Evidence& evidence, const Root& cycle) {
  std::vector<RankIndex> debtors;
  const Wait* first = nullptr;
  for (const RankIndex rank : cycle.ranks) {
    for (const Wait& wait : evidence.scene.of(rank).waits) {
      if (!wait.is_point_to_point() || wait.is_parked()) continue;
      // A host that runs ahead has posted the next one in its place, behind a call that cannot end.
      if (!evidence.scene.lacks_partner(wait) &&
          !partner_left_out(evidence.job, wait.reference(), *wait.call->seat.member)) {
        continue;
      }
      debtors.push_back(
          evidence.job.communicators[wait.call->seat.communicator].find(wait.peer)->rank);
      if (first == nullptr) first = &wait;
    }
  }
  sort_unique(debtors);
  // Many that owe a send or receive while inside another are only waiting to make it.
  const auto is_in_p2p = [&](RankIndex rank) {
    const Wait* wait = evidence.front_wait(rank);
    return wait != nullptr && wait->is_point_to_point();
  };
  if (first == nullptr ||
      (debtors.size() > 1 && std::all_of(debtors.begin(), debtors.end(), is_in_p2p))) {
    return std::nullopt;
  }
  Finding finding = evidence.blame(FindingKind::kUnmatchedP2p, {&cycle});
  finding.culprits = debtors;
  return report_unposted(evidence.job, std::move(finding), first->reference(),
                         *first->call->seat.member);
}

}  // namespace ringside
