// Compares the calls that ranks have made in one series, however long ago.
#pragma once

#include "analysis/finding.h"

namespace ringside {

// One member's calls in a series: a digest of the first ones, and a list of the latest.
struct History {
  const Member* member = nullptr;
  SeriesKey series;
  Digest digest;
  std::uint64_t first = 1;
  std::vector<Signature> calls;

  std::uint64_t end() const { return first + calls.size(); }
  const Signature* at(std::uint64_t sequence) const {
    return sequence >= first && sequence < end() ? &calls[sequence - first] : nullptr;
  }

  // The digest of the calls before `sequence`.
  std::optional<Digest> digest_before(std::uint64_t sequence) const {
    // Calls may be missing between the digest and the listed ones.
    if (digest.calls + 1 < first || sequence < first || sequence > end()) return std::nullopt;
    Digest moved = digest;
    while (moved.calls + 1 > sequence) moved.pop(*at(moved.calls));
    while (moved.calls + 1 < sequence) moved.push(*at(moved.calls + 1));
    return moved;
  }
};

// In the order of their series' keys.
using Histories = std::vector<History>;

// Null if there is none.
const History* find_history(const Histories& histories, const SeriesKey& series);

Histories histories_of(const Rank& rank);
// The same for its collectives with their reduction operators, as far as those were seen.
Histories reduction_histories_of(const Rank& rank);

CallReference refer_to(CommunicatorIndex communicator, const History& history,
                       std::uint64_t sequence, Signature arguments);

// The sides of the earliest disagreement, largest first. Empty if the histories agree as far as
// they can be compared.
std::vector<Side> compare(CommunicatorIndex communicator,
                          const std::vector<const History*>& histories);

}  // namespace ringside
