#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/history.h"
#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/parallel.h"

namespace ringside {
namespace {

const char* what_differs(const Signature& one, const Signature& other) {
  if (one.function != other.function && !is_point_to_point(one.function)) return "function";
  if (one.datatype != other.datatype) return "data type";
  if (one.count != other.count) return "count";
  return one.root != other.root ? "root" : "reduction";
}

// A call that is still listed has more details than its signature, such as its site.
void add_details(const Job& job, Side& side) {
  if (!side.call) return;
  const CallReference wanted = *side.call;
  for (const Operation& call : job.ranks[side.ranks[0]].operations) {
    if (call.communicator == wanted.communicator && call.sequence == wanted.sequence &&
        call.function == wanted.arguments.function && (!wanted.peer || wanted.peer == call.peer)) {
      side.call = refer_to(call);
    }
  }
}

Finding report(const Job& job, CommunicatorIndex communicator, std::vector<Side> sides) {
  for (Side& side : sides) add_details(job, side);
  Finding finding;
  finding.culprits = minority_of(sides);
  const std::optional<CallReference>& common = sides[0].call;
  const std::optional<CallReference>& odd = sides[1].call;
  const bool has_majority = sides[0].ranks.size() > sides[1].ranks.size();
  const std::string who = fmt::format(
      "{} {}", introduce(job, finding.culprits),
      has_majority ? inflect(finding.culprits, "disagrees with the rest", "disagree with the rest")
                   : "disagree");
  if (common && odd) {
    finding.call = common;
    conclude(job, finding, rule("different-calls"),
             fmt::format("{} on the {} of {}", who, what_differs(common->arguments, odd->arguments),
                         locate_call(job, *common)));
  } else {
    finding.call = CallReference{communicator, 0, {}, std::nullopt};
    conclude(job, finding, rule("different-old-calls"),
             fmt::format("{} on several calls of {}, older than those kept in full", who,
                         name_communicator(job.communicators[communicator])));
  }
  finding.sides = std::move(sides);
  return finding;
}

// With one call left out, all later ones are paired with the wrong partner.
bool lacks_one_call(const History& shorter, const History& longer, std::uint64_t sequence) {
  if (shorter.end() + 1 != longer.end() || sequence < std::max(shorter.first, longer.first)) {
    return false;
  }
  for (; sequence < shorter.end(); ++sequence) {
    if (*shorter.at(sequence) != *longer.at(sequence + 1)) return false;
  }
  return true;
}

std::optional<Finding> compare_pair(const Job& job, CommunicatorIndex communicator,
                                    const History& sends, const History& receives) {
  std::vector<Side> sides = compare(communicator, {&sends, &receives});
  if (sides.empty()) return std::nullopt;
  const std::uint64_t sequence = sides[0].call ? sides[0].call->sequence : 0;
  for (const auto& [shorter, longer] :
       {std::pair(&sends, &receives), std::pair(&receives, &sends)}) {
    if (!lacks_one_call(*shorter, *longer, sequence)) continue;
    Finding finding;
    finding.culprits = {shorter->member->rank};
    return report_unposted(job, finding,
                           refer_to(communicator, *longer, sequence, *longer->at(sequence)),
                           *longer->member);
  }
  return report(job, communicator, std::move(sides));
}

// One finding for a communicator's sends and receives. A rank that passes the wrong size to an
// all-to-all disagrees with every peer, and is then the minority.
Finding merge_pairs(const Job& job, std::vector<Finding> pairs) {
  std::vector<RankIndex> common = pairs[0].culprits;
  for (const Finding& pair : pairs) {
    std::erase_if(common, [&](RankIndex rank) {
      return std::find(pair.culprits.begin(), pair.culprits.end(), rank) == pair.culprits.end();
    });
  }
  Finding finding = std::move(pairs[0]);
  if (pairs.size() == 1) return finding;
  if (common.size() == 1 && finding.culprits.size() > 1) {
    finding.culprits = common;
    finding.summary = fmt::format(
        "{} disagrees with its peers on what they exchange on {}", introduce(job, common),
        name_communicator(job.communicators[finding.call.value_or(CallReference()).communicator]));
  } else {
    finding.summary += fmt::format(" (the first of {} such pairs)", pairs.size());
  }
  return finding;
}

class HistoriesByRank {
 public:
  HistoriesByRank(const Job& job, Histories (*of)(const Rank&)) : histories_(job.ranks.size()) {
    for_each_in_parallel(job.ranks.size(),
                         [&](std::size_t rank) { histories_[rank] = of(job.ranks[rank]); });
  }

  const History* find(const Member& member, SeriesKind kind, int peer) const {
    return find_history(histories_[member.rank], member.series(kind, peer));
  }

  std::vector<const History*> collectives(const Communicator& communicator) const {
    std::vector<const History*> found;
    for (const Member& member : communicator.members) {
      if (const History* history = find(member, SeriesKind::kCollectives, 0)) {
        found.push_back(history);
      }
    }
    return found;
  }

 private:
  std::vector<Histories> histories_;
};

std::vector<Finding> compare_pairs(const Job& job, CommunicatorIndex index,
                                   const HistoriesByRank& histories) {
  const Communicator& communicator = job.communicators[index];
  std::vector<Finding> pairs;
  if (communicator.library().matches_by_tag) return pairs;
  for (const Member& member : communicator.members) {
    for (const CallSeries& series : member.all_series()) {
      const Member* peer =
          series.id.kind == SeriesKind::kSends ? communicator.find(series.id.peer) : nullptr;
      const History* receives =
          peer != nullptr ? histories.find(*peer, SeriesKind::kReceives, member.number) : nullptr;
      if (receives == nullptr) continue;
      if (auto finding = compare_pair(
              job, index, *histories.find(member, SeriesKind::kSends, peer->number), *receives)) {
        pairs.push_back(std::move(*finding));
      }
    }
  }
  return pairs;
}

}  // namespace

std::vector<Finding> find_mismatches(const Job& job) {
  const HistoriesByRank histories(job, histories_of);
  const HistoriesByRank reductions(job, reduction_histories_of);
  std::vector<Finding> findings;
  for (CommunicatorIndex index = 0; index < std::ssize(job.communicators); ++index) {
    const Communicator& communicator = job.communicators[index];
    if (!communicator.sequences_agree || communicator.is_rendezvous()) continue;
    std::vector<Side> sides = compare(index, histories.collectives(communicator));
    if (sides.empty()) sides = compare(index, reductions.collectives(communicator));
    // Wrong splits can make later calls differ too.
    std::optional<Finding> splits = find_different_splits(job, index);
    if (splits && (sides.empty() || (sides[0].call && splits->call &&
                                     sides[0].call->sequence > splits->call->sequence))) {
      findings.push_back(std::move(*splits));
    } else if (!sides.empty()) {
      findings.push_back(report(job, index, std::move(sides)));
    }
    std::vector<Finding> pairs = compare_pairs(job, index, histories);
    if (!pairs.empty()) findings.push_back(merge_pairs(job, std::move(pairs)));
  }
  if (std::optional<Finding> types = find_different_types(job)) {
    findings.push_back(std::move(*types));
  }
  return findings;
}

}  // namespace ringside
