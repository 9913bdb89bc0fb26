#include "analysis/hang/history.h"

#include <algorithm>
#include <map>

#include "analysis/phrases.h"

namespace ringside {
namespace {

// Room for this many saves reallocations in a large job.
constexpr std::size_t kUsualCallsInSeries = 16;

template <class Key>
using Groups = std::map<Key, std::vector<const History*>>;

// Largest first.
template <class Key>
std::vector<std::pair<Key, std::vector<const History*>>> by_size(const Groups<Key>& groups) {
  std::vector<std::pair<Key, std::vector<const History*>>> sorted(groups.begin(), groups.end());
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto& left, const auto& right) {
    return left.second.size() > right.second.size();
  });
  return sorted;
}

Side side_of(const std::vector<const History*>& histories) {
  Side side;
  for (const History* history : histories) side.ranks.push_back(history->member->rank);
  sort_unique(side.ranks);
  return side;
}

// The sides of a disagreement before `start`, with the call if there was only one.
std::vector<Side> compare_digests(CommunicatorIndex communicator,
                                  const std::vector<const History*>& histories,
                                  std::uint64_t start) {
  Groups<Digest> groups;
  for (const History* each : histories) {
    if (const auto digest = each->digest_before(start)) groups[*digest].push_back(each);
  }
  if (groups.size() < 2) return {};
  const auto sorted = by_size(groups);
  std::vector<Side> sides = {side_of(sorted[0].second)};
  for (std::size_t index = 1; index < sorted.size(); ++index) {
    Side side = side_of(sorted[index].second);
    if (const auto difference = sole_difference(sorted[0].first, sorted[index].first)) {
      side.call =
          refer_to(communicator, *sorted[index].second[0], difference->sequence, difference->right);
      if (!sides[0].call || difference->sequence < sides[0].call->sequence) {
        sides[0].call =
            refer_to(communicator, *sorted[0].second[0], difference->sequence, difference->left);
      }
    }
    sides.push_back(std::move(side));
  }
  return sides;
}

// The sides of the first disagreement from `start` on.
std::vector<Side> compare_calls(CommunicatorIndex communicator,
                                std::vector<const History*> histories, std::uint64_t start) {
  std::erase_if(histories, [&](const History* each) { return each->first > start; });
  for (std::uint64_t sequence = start;; ++sequence) {
    std::erase_if(histories, [&](const History* each) { return each->end() <= sequence; });
    if (histories.size() < 2) return {};
    const auto agrees = [&](const History* each) {
      return *each->at(sequence) == *histories[0]->at(sequence);
    };
    if (std::ranges::all_of(histories, agrees)) continue;
    Groups<Signature> groups;
    for (const History* each : histories) groups[*each->at(sequence)].push_back(each);
    std::vector<Side> sides;
    for (const auto& [arguments, group] : by_size(groups)) {
      sides.push_back(side_of(group));
      sides.back().call = refer_to(communicator, *group[0], sequence, arguments);
    }
    return sides;
  }
}

// `histories` have their series and digests, and get the calls that `signature_of` gives one for.
template <class SignatureOf>
Histories with_calls(Histories histories, const Rank& rank, SignatureOf signature_of) {
  sort_if_needed(histories, [](const History& each) { return each.series.packed(); });
  for (const Operation& call : rank.operations) {
    const History* found = call.sequence != 0 ? find_history(histories, call.series()) : nullptr;
    const std::optional<Signature> signature = signature_of(call);
    if (found == nullptr || !signature) continue;
    History& history = histories[found - histories.data()];
    // Only an unbroken run up to the newest call is of use.
    if (call.sequence != history.end()) {
      history.calls.clear();
      history.first = call.sequence;
    }
    history.calls.reserve(kUsualCallsInSeries);
    history.calls.push_back(*signature);
  }
  for (History& history : histories) {
    if (history.end() > history.digest.calls) continue;
    history.calls.clear();
    history.first = history.digest.calls + 1;
  }
  return histories;
}

}  // namespace

const History* find_history(const Histories& histories, const SeriesKey& series) {
  const auto found = std::ranges::lower_bound(
      histories, series.packed(), {}, [](const History& each) { return each.series.packed(); });
  return found != histories.end() && found->series == series ? &*found : nullptr;
}

Histories histories_of(const Rank& rank) {
  Histories histories;
  for (const Member* member : rank.memberships) {
    for (const CallSeries& each : member->all_series()) {
      histories.push_back({member, each.id, each.digest, 1, {}});
    }
  }
  return with_calls(std::move(histories), rank, std::mem_fn(&Operation::signature));
}

Histories reduction_histories_of(const Rank& rank) {
  Histories histories;
  // Only a source that sees the host's calls knows their operators.
  if (rank.process->blocking_calls.empty() && rank.process->reductions.empty()) return histories;
  for (const Member* member : rank.memberships) {
    const CallSeries* kept =
        rank.process->reductions.find(member->series(SeriesKind::kReductions).packed());
    histories.push_back({member,
                         member->series(SeriesKind::kCollectives),
                         kept != nullptr ? kept->digest : Digest(),
                         1,
                         {}});
  }
  histories =
      with_calls(std::move(histories), rank, [](const Operation& call) -> std::optional<Signature> {
        Signature full = call.signature();
        if (reduces(call.function)) full.reduction = call.given_reduction;
        const bool is_known =
            !reduces(call.function) || call.given_reduction != Reduction::kUnknown;
        return is_known && !call.on_host ? std::optional(full) : std::nullopt;
      });
  std::erase_if(histories, [](const History& each) { return each.end() == 1; });
  return histories;
}

CallReference refer_to(CommunicatorIndex communicator, const History& history,
                       std::uint64_t sequence, Signature arguments) {
  if (history.series.kind == SeriesKind::kCollectives) {
    return {communicator, sequence, arguments, std::nullopt};
  }
  arguments.function =
      history.series.kind == SeriesKind::kSends ? Function::kSend : Function::kRecv;
  return {communicator, sequence, arguments, history.series.peer};
}

std::vector<Side> compare(CommunicatorIndex communicator,
                          const std::vector<const History*>& histories) {
  if (histories.size() < 2) return {};
  // Starts at the earliest sequence number that all still list, except ranks far ahead of the rest.
  std::vector<std::uint64_t> ends;
  ends.reserve(histories.size());
  for (const History* each : histories) ends.push_back(each->end());
  const auto median = ends.begin() + static_cast<std::ptrdiff_t>(ends.size() / 2);
  std::nth_element(ends.begin(), median, ends.end());
  std::uint64_t start = 1;
  for (const History* each : histories) {
    start = each->first <= *median ? std::max(start, each->first) : start;
  }

  std::vector<Side> of_calls = compare_calls(communicator, histories, start);
  // A shortcut for healthy jobs: equal digests stay equal when equal calls are taken out.
  const auto is_as_first = [&](const History* each) {
    return each->digest == histories[0]->digest;
  };
  if (of_calls.empty() && histories[0]->digest.calls + 1 >= start &&
      std::ranges::all_of(histories, is_as_first)) {
    return {};
  }
  std::vector<Side> of_digests = compare_digests(communicator, histories, start);
  return of_digests.empty() ? of_calls : of_digests;
}

}  // namespace ringside
