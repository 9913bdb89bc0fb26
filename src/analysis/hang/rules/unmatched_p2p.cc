#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {
namespace {

// The member's send or receive with this sequence number, with its arguments if it is still listed.
CallReference p2p_at(const Job& job, const Member* member, const SeriesKey& series,
                     std::uint64_t sequence) {
  for (const Operation& call : job.ranks[member->rank].operations) {
    if (call.series() == series && call.sequence == sequence) {
      return refer_to(call);
    }
  }
  return {member->communicator,
          sequence,
          {series.kind == SeriesKind::kSends ? Function::kSend : Function::kRecv},
          series.peer};
}

// The send or receive that would be the partner of `call`, which `member` made.
CallReference partner_of(CallReference call, const Member& member) {
  Function& function = call.arguments.function;
  if (function == Function::kWaitSignal) {
    function = Function::kSignal;
  } else if (is_one_sided(function)) {
    function = function == Function::kWinWait ? Function::kWinComplete : Function::kWinPost;
  } else {
    function = function == Function::kSend ? Function::kRecv : Function::kSend;
  }
  call.peer = member.number;
  return call;
}

// If the rank makes the same other calls between any two of this series, but once made them all
// twice, it skipped a call there. Its later ones were then paired with the wrong partners. Returns
// the sequence number of the gap.
std::optional<std::uint64_t> sequence_left_out(const Rank& rank, const SeriesKey& series) {
  // How often each other series was used.
  using Interval = std::map<std::uint64_t, int>;
  std::vector<std::pair<std::uint64_t, Interval>> intervals;
  std::optional<Interval> current;
  for (const Operation& call : rank.operations) {
    if (call.series() != series) {
      if (current) ++(*current)[call.series().packed()];
      continue;
    }
    if (current) intervals.emplace_back(call.sequence, std::move(*current));
    current = Interval();
  }
  if (intervals.size() < 2) return std::nullopt;
  const Interval& habit = std::min(intervals[0].second, intervals[1].second);
  // With only one other series, a skipped call looks just like two swapped calls.
  if (habit.size() < 2) return std::nullopt;
  Interval doubled = habit;
  for (auto& [other, count] : doubled) count *= 2;
  std::optional<std::uint64_t> sequence;
  for (const auto& [end, interval] : intervals) {
    if (interval == habit) continue;
    if (sequence || interval != doubled) return std::nullopt;
    sequence = end;
  }
  return sequence;
}

// The same for the series in which `member`'s peer makes the partners of `call`.
std::optional<std::uint64_t> partner_left_out(const Job& job, const CallReference& call,
                                              const Member& member) {
  const Member* peer = job.communicators[call.communicator].find(call.peer.value_or(-1));
  if (peer == nullptr || call.is_message || is_one_sided(call.arguments.function)) {
    return std::nullopt;
  }
  const SeriesKind kind =
      call.arguments.function == Function::kSend ? SeriesKind::kSends : SeriesKind::kReceives;
  const auto sequence =
      sequence_left_out(job.ranks[peer->rank], peer->partner_series(kind, member));
  return sequence <= call.sequence ? sequence : std::nullopt;
}

// Whether the peer has gone past the place where it used to post the partner of this message. Since
// it last did so, it has finished more calls of some kind than it ever did between two such
// partners, or one with a new tag. A call that it is still in proves nothing: it may have swapped
// the two.
bool has_passed_partner(const Job& job, const Wait& wait, const Member& peer) {
  using Kind = std::pair<std::uint64_t, std::int64_t>;
  const Kind partner(peer.partner_series(wait.series().kind, *wait.call->member).packed(),
                     wait.call->detail);
  std::map<Kind, int> most;
  std::map<Kind, int> since;
  int partners = 0;
  for (const Operation& call : job.ranks[peer.rank].operations) {
    const Kind kind(call.series().packed(), is_point_to_point(call.function) ? call.detail : 0);
    if (call.serial < peer.process->listed_from || call.state != State::kDone) continue;
    if (kind != partner) {
      ++since[kind];
      continue;
    }
    for (const auto& [other, count] : std::exchange(since, {})) {
      most[other] = std::max(most[other], count);
    }
    ++partners;
  }
  return partners > 2 && std::ranges::any_of(since, [&](const auto& entry) {
           const auto usual = most.find(entry.first);
           return usual != most.end() ? entry.second > usual->second
                                      : entry.first.first == partner.first;
         });
}

// `missing` is the call that the culprits did not make. "" unless their last one had another tag.
std::string suspect_tag(const Job& job, const Finding& finding, const CallReference& missing) {
  const std::vector<Operation>& calls = job.ranks[finding.culprits[0]].operations;
  const auto last = std::find_if(calls.rbegin(), calls.rend(), [&](const Operation& call) {
    return call.communicator == missing.communicator &&
           call.function == missing.arguments.function && missing.peer == call.peer;
  });
  if (last == calls.rend() || !missing.tag || last->detail == *missing.tag) return "";
  return ", or for a wrong tag: the last was " + name_call(job, refer_to(*last));
}

// Of the ranks that could serve a receive from any rank, keeps those that have sent its rank one
// message fewer than all the rest. Other counts show nothing, as when a master hands out tasks.
void keep_senders_behind(const JobState& state, const Member& receiver,
                         std::vector<RankIndex>& ranks) {
  std::map<std::uint64_t, std::vector<RankIndex>> by_count;
  for (const Member& member : state.job().communicators[receiver.communicator].members) {
    if (std::ranges::binary_search(ranks, member.rank)) {
      by_count[state.calls_made(member, SeriesKind::kSends, receiver.number)].push_back(
          member.rank);
    }
  }
  if (by_count.size() != 2 || by_count.begin()->first + 1 != by_count.rbegin()->first) return;
  auto& [count, behind] = *by_count.begin();
  // Ranks that have never sent may have no part in this, unless most others have.
  if (count == 0 && 2 * behind.size() >= ranks.size()) return;
  ranks = std::move(behind);
  sort_unique(ranks);
}

// One rank receives from any rank, and all others have gone on to a collective.
std::optional<Finding> find_unserved_wildcard(const HangContext& context, const Root& cycle) {
  const Wait* receive = nullptr;
  for (const RankIndex rank : cycle.ranks) {
    const Wait* wait = context.front_wait(rank);
    if (!wait->is_point_to_point()) continue;
    if (receive != nullptr || !wait->is_from_any_rank()) return std::nullopt;
    receive = wait;
  }
  if (receive == nullptr) return std::nullopt;
  const Member& receiver = *receive->call->member;
  Finding finding = context.blame({&cycle});
  finding.culprits.clear();
  for (const Member& member : context.job.communicators[receiver.communicator].members) {
    if (&member != &receiver && std::ranges::binary_search(cycle.ranks, member.rank)) {
      finding.culprits.push_back(member.rank);
    }
  }
  if (finding.culprits.empty()) return std::nullopt;
  sort_unique(finding.culprits);
  keep_senders_behind(context.state, receiver, finding.culprits);
  return report_unposted(context.job, std::move(finding), receive->reference(), receiver);
}

}  // namespace

Finding report_unposted(const Job& job, Finding finding, const CallReference& call,
                        const Member& member) {
  finding.call = call;
  CallReference missing = partner_of(call, member);
  const std::optional<std::uint64_t> left_out = partner_left_out(job, call, member);
  missing.sequence = call.is_message ? 0 : left_out.value_or(call.sequence);
  const Rule* fired = call.is_message ? rule("message-never-posted") : rule("never-posted");
  if (call.arguments.function == Function::kWaitSignal) fired = rule("never-signalled");
  if (member.communicator_kind == CommunicatorKind::kWindow) fired = rule("epoch-never-matched");
  const char* verb =
      member.communicator_kind == CommunicatorKind::kWindow ? "never called" : "never posted";
  conclude(job, finding, fired,
           fmt::format("{} {} {}{}", introduce(job, finding.culprits), left_out ? "left out" : verb,
                       inflect(finding.culprits, "", "calls such as "), locate_call(job, missing)),
           suspect_tag(job, finding, missing));
  return finding;
}

Finding explain_unposted(const HangContext& context, const Roots& roots) {
  const Wait& wait = *roots[0]->awaited_p2p;
  const Job& job = context.job;
  if (wait.call->member->communicator_kind == CommunicatorKind::kWindow &&
      !context.state.lacks_partner(wait)) {
    return explain_held_window(context, roots);
  }
  Finding finding = context.blame(roots);
  if (!wait.is_message() || wait.peer < 0 || context.state.lacks_partner(wait)) {
    return report_unposted(job, std::move(finding), wait.reference(), *wait.call->member);
  }
  conclude(job, finding, rule("never-waited"),
           fmt::format("{} posted the partner of {}, but never waited for it",
                       introduce(job, finding.culprits), locate_call(job, wait.reference())),
           wait.call->member->library->name);
  return finding;
}

const Wait* find_wait_for_self(const HangContext& context, RankIndex rank) {
  const std::vector<Wait>& waits = context.state.of(rank).waits;
  const auto found = std::ranges::find_if(waits, [&](const Wait& wait) {
    return wait.is_message() && wait.peer == wait.call->member->number &&
           context.state.lacks_partner(wait);
  });
  return found != waits.end() ? &*found : nullptr;
}

Finding explain_wait_for_self(const HangContext& context, const Roots& roots) {
  const Wait& wait = *find_wait_for_self(context, roots[0]->ranks[0]);
  return report_unposted(context.job, context.blame(roots), wait.reference(), *wait.call->member);
}

std::optional<Finding> find_unposted_before_closing(const HangContext& context) {
  const Job& job = context.job;
  const JobState& state = context.state;
  std::vector<RankIndex> debtors;
  std::optional<std::pair<CallReference, const Member*>> first;
  // A rank that is missing from a collective as well is `left`.
  const auto only_owes_p2p = [&](const Member& peer) {
    return context.endings.has_left(peer) && !state.is_retired(peer.communicator) &&
           std::ranges::none_of(job.ranks[peer.rank].memberships, [&](const Member* member) {
             return context.endings.has_left(*member) && state.has_fallen_behind(*member);
           });
  };
  std::vector<bool> was_left;
  was_left.reserve(job.communicators.size());
  for (const Communicator& communicator : job.communicators) {
    was_left.push_back(std::ranges::any_of(communicator.members, &Member::began_closing));
  }
  for (const Rank& rank : job.ranks) {
    for (const Member* member : rank.memberships) {
      if (!was_left[member->communicator]) continue;
      const Communicator& communicator = job.communicators[member->communicator];
      // A message that is buffered, or a receive that is cancelled, holds nobody up.
      if (!communicator.counts_agree || member->library->matches_by_tag) continue;
      for (const auto& [series, calls, digest] : member->all_series()) {
        const bool is_paired =
            series.kind == SeriesKind::kSends || series.kind == SeriesKind::kReceives;
        const Member* peer = is_paired ? communicator.find(series.peer) : nullptr;
        if (peer == nullptr || !context.endings.has_left(*peer)) continue;
        const SeriesKey partner = peer->partner_series(series.kind, *member);
        const std::uint64_t posted = state.calls_made(*peer, partner.kind, partner.peer);
        if (posted >= state.calls_made(*member, series.kind, series.peer) ||
            !only_owes_p2p(*peer)) {
          continue;
        }
        debtors.push_back(peer->rank);
        if (!first) first = {p2p_at(job, member, series, posted + 1), member};
      }
    }
  }
  // A first send or receive has no sequence number while it connects. A message may still be on its
  // way, so it counts only after a stall.
  for (const Root& root : context.graph.roots()) {
    const Wait* wait = root.awaited_p2p;
    if (!root.departed || wait == nullptr) continue;
    const bool is_unpaired = wait->is_message() || is_one_sided(wait->call->function);
    if (is_unpaired ? !root.stalled : wait->call->sequence != 0) continue;
    for (const Member* member : job.ranks[root.ranks[0]].memberships) {
      if (member->communicator != wait->call->communicator || !only_owes_p2p(*member)) {
        continue;
      }
      debtors.push_back(root.ranks[0]);
      if (!first) first = {wait->reference(), wait->call->member};
    }
  }
  if (!first) return std::nullopt;
  sort_unique(debtors);
  if (first->first.is_message && first->first.peer.value_or(-1) < 0) {
    keep_senders_behind(state, *first->second, debtors);
  }
  return report_unposted(job, context.blame_departed(debtors), first->first, *first->second);
}

std::optional<Finding> find_unposted_in_cycle(const HangContext& context, const Root& cycle) {
  const Job& job = context.job;
  std::vector<const Wait*> unserved;
  for (const RankIndex rank : cycle.ranks) {
    for (const Wait& wait : context.state.of(rank).waits) {
      // A host that runs ahead has posted the next one in its place, behind a call that cannot end.
      if (wait.is_point_to_point() && !wait.is_parked() &&
          (context.state.lacks_partner(wait) ||
           partner_left_out(job, wait.reference(), *wait.call->member))) {
        unserved.push_back(&wait);
      }
    }
  }
  if (unserved.empty()) return find_unserved_wildcard(context, cycle);
  const auto peer_of = [&](const Wait* wait) {
    return job.communicator_of(*wait->call).find(wait->peer);
  };
  const auto was_passed = [&](const Wait* wait) {
    return wait->is_message() && has_passed_partner(job, *wait, *peer_of(wait));
  };
  if (std::ranges::any_of(unserved, was_passed)) std::erase_if(unserved, std::not_fn(was_passed));
  std::vector<RankIndex> debtors(unserved.size());
  std::ranges::transform(unserved, debtors.begin(),
                         [&](const Wait* wait) { return peer_of(wait)->rank; });
  sort_unique(debtors);
  // Several ranks that each owe a send or receive while inside another are a deadlock.
  const auto is_in_p2p = [&](RankIndex rank) {
    const Wait* wait = context.front_wait(rank);
    return wait != nullptr && wait->is_point_to_point();
  };
  if (debtors.size() > 1 && std::ranges::all_of(debtors, is_in_p2p)) {
    return std::nullopt;
  }
  Finding finding = context.blame({&cycle});
  finding.culprits = debtors;
  return report_unposted(job, std::move(finding), unserved[0]->reference(),
                         *unserved[0]->call->member);
}

}  // namespace ringside
