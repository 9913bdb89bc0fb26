// Checks the sizes of uneven calls by their balances (base/types/digest.h).
#include <fmt/format.h>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/sorting.h"
#include "base/text.h"

namespace ringside {
namespace {

using Calls = std::vector<const Operation*>;

// Every pair is tried.
constexpr int kLargestSearched = 4096;

// The sender and the receiver, if only one pair disagrees.
std::optional<std::pair<int, int>> sole_odd_pair(int size, std::uint64_t balance,
                                                 std::int64_t excess) {
  if (excess == 0 || size > kLargestSearched) return std::nullopt;
  for (int sender = 0; sender < size; ++sender) {
    for (int receiver = 0; receiver < size; ++receiver) {
      if (weight_of_pair(sender, receiver) * static_cast<std::uint64_t>(excess) == balance) {
        return std::pair(sender, receiver);
      }
    }
  }
  return std::nullopt;
}

// The member, if it alone disagrees with all its peers, and with each by as much.
std::optional<int> sole_odd_member(int size, std::uint64_t balance, std::int64_t excess) {
  if (excess == 0 || size < 2 || size > kLargestSearched || excess % (size - 1) != 0) {
    return std::nullopt;
  }
  const auto each = static_cast<std::uint64_t>(excess / (size - 1));
  for (int member = 0; member < size; ++member) {
    std::uint64_t as_sender = 0;
    std::uint64_t as_receiver = 0;
    for (int peer = 0; peer < size; ++peer) {
      if (peer == member) continue;
      as_sender += weight_of_pair(member, peer);
      as_receiver += weight_of_pair(peer, member);
    }
    if (as_sender * each == balance || as_receiver * each == balance) return member;
  }
  return std::nullopt;
}

// With equal splits, a rank whose tensor has another size stands out by its total.
std::vector<RankIndex> odd_totals(const Calls& calls) {
  std::map<std::pair<std::uint64_t, std::int64_t>, Side> by_totals;
  for (const Operation* call : calls) {
    by_totals[{call->count, call->detail}].ranks.push_back(call->member->rank);
  }
  std::vector<Side> sides;
  sides.reserve(by_totals.size());
  for (auto& [totals, side] : by_totals) sides.push_back(std::move(side));
  return minority_of(sides);
}

// How many more bytes are sent than expected.
std::int64_t excess_of(const Calls& calls) {
  std::int64_t excess = 0;
  for (const Operation* call : calls) {
    excess += static_cast<std::int64_t>(call->count) - call->detail;
  }
  return excess;
}

// `calls` are by number in the communicator.
Finding report_splits(const Job& job, const Calls& calls, std::uint64_t balance) {
  const std::int64_t excess = excess_of(calls);
  Finding finding;
  const CallReference where = refer_to(*calls[0]);
  finding.call = where;
  const auto pair = sole_odd_pair(static_cast<int>(calls.size()), balance, excess);
  const Calls odd = pair ? Calls{calls[pair->first], calls[pair->second]} : Calls();
  for (const Operation* call : odd) finding.culprits.push_back(call->member->rank);
  std::string summary;
  if (pair) {
    summary =
        fmt::format("{} sends {} {} than {} expects, in {}", introduce(job, {finding.culprits[0]}),
                    describe_bytes(std::abs(excess)), excess > 0 ? "more" : "less",
                    introduce(job, {finding.culprits[1]}), locate_call(job, where));
  } else {
    const auto member = sole_odd_member(static_cast<int>(calls.size()), balance, excess);
    finding.culprits = member ? std::vector{calls[*member]->member->rank} : odd_totals(calls);
    // Totals that differ by design say nothing of who is wrong.
    if (calls.size() > 2 && 2 * finding.culprits.size() >= calls.size()) finding.culprits.clear();
    summary = finding.culprits.empty()
                  ? "several pairs of ranks disagree on the splits of " + locate_call(job, where)
                  : fmt::format("{} {} on the splits of {}", introduce(job, finding.culprits),
                                inflect(finding.culprits, "disagrees with the rest", "disagree"),
                                locate_call(job, where));
  }
  sort_unique(finding.culprits);
  for (const Operation* call : calls) {
    if (std::ranges::binary_search(finding.culprits, call->member->rank)) {
      finding.sides.push_back({{call->member->rank}, refer_to(*call)});
    }
  }
  conclude(job, finding, rule("different-splits"), summary);
  return finding;
}

// Totals do not show which pair disagrees. Only a few ranks beside many equal ones stand out.
Finding report_totals(const Job& job, const Calls& calls, std::int64_t excess) {
  Finding finding;
  finding.call = refer_to(*calls[0]);
  std::string summary =
      fmt::format("the ranks send {} {} than they expect, in {}", describe_bytes(std::abs(excess)),
                  excess > 0 ? "more" : "less", locate_call(job, refer_to(*calls[0])));
  std::vector<RankIndex> odd = odd_totals(calls);
  if (2 * odd.size() < calls.size()) {
    finding.culprits = std::move(odd);
    summary += fmt::format(", and the sizes of {} differ", introduce(job, finding.culprits));
  }
  conclude(job, finding, rule("different-totals"), summary);
  return finding;
}

}  // namespace

std::optional<Finding> find_different_splits(const Job& job, CommunicatorIndex communicator) {
  const Communicator& group = job.communicators[communicator];
  std::map<std::uint64_t, Calls> by_sequence;
  for (const Member& member : group.members) {
    for (const Operation& call : job.ranks[member.rank].operations) {
      if ((call.balance || call.has_totals) && call.member == &member && call.sequence != 0) {
        // A request that outlives its slot is listed twice.
        Calls& calls = by_sequence[call.sequence];
        if (calls.empty() || calls.back()->member != &member) calls.push_back(&call);
      }
    }
    if (by_sequence.empty()) break;
  }
  for (const auto& [sequence, calls] : by_sequence) {
    std::uint64_t balance = 0;
    for (const Operation* call : calls) balance += call->balance.value_or(0);
    if (std::ssize(calls) != group.size || group.members[0].has_unlisted_members) continue;
    if (balance != 0) return report_splits(job, calls, balance);
    if (calls[0]->has_totals && excess_of(calls) != 0) {
      return report_totals(job, calls, excess_of(calls));
    }
  }
  return std::nullopt;
}

}  // namespace ringside
