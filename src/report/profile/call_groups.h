// Groups calls as people think of them: one row for all communicators with the same purpose.
#pragma once

#include <compare>
#include <map>
#include <unordered_map>

#include "analysis/slow/results.h"

namespace ringside {

// What communicators with one purpose have in common, within a job and between its runs.
struct Family {
  // The communicators' name without its digits.
  std::string stem;
  int size = 0;
  // From the world rank of the first member to that of the second.
  int stride = 0;

  auto operator<=>(const Family&) const = default;
};

class Families {
 public:
  explicit Families(const Job* job);

  const Family& of(const Communicator& communicator) const { return *of_.at(&communicator); }
  // `"dp" (8 ranks)`, or `64 communicators of 8 ranks, 64 apart`.
  const std::string& label(const Family& family) const { return labels_.at(family); }

 private:
  std::map<Family, std::string> labels_;
  std::unordered_map<const Communicator*, const Family*> of_;
};

// The calls of one family, function and power of two in size.
struct CallGroup {
  Family family;
  // The communicator with the most time.
  const Communicator* communicator = nullptr;
  Function function = Function::kUnknown;
  int size_class = 0;
  // "Ring, Simple", or "".
  std::string choice;
  // How many one participating rank made in the measured time.
  double calls = 0;
  // Means of one call. Times are seconds.
  double bytes = 0;
  double waiting = 0;
  double moving = 0;
  std::optional<double> predicted;
  // Multiplied by the seconds of one call, this gives their share of all ranks' measured time.
  double weight = 0;

  double share() const { return weight * (waiting + moving); }
};

// The seconds that the topology model expects for a call of so many bytes, if it can say.
using Predict = std::function<std::optional<double>(const Communicator&, Function, std::uint64_t)>;

// The most time first.
std::vector<CallGroup> group_calls(const Job& job, const TimeBreakdown& breakdown,
                                   const Families& families, const Predict& predict);

// Shares of all ranks' measured time, which add up to 1.
struct TimeShares {
  double own = 0;
  double waiting = 0;
  double moving = 0;
};
std::optional<TimeShares> shares_of(std::span<const RankTimes> ranks);

}  // namespace ringside
