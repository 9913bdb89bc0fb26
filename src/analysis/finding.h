#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "analysis/kinds.h"
#include "analysis/slow/results.h"
#include "model/job.h"
#include "model/sites.h"

namespace ringside {

// A call as findings name it.
struct CallReference {
  CommunicatorIndex communicator = 0;
  // 0 if unknown.
  std::uint64_t sequence = 0;
  Signature arguments;
  // For a send or receive.
  std::optional<int> peer;
  // It matches by tag. Without a peer, it is a receive from any rank.
  bool is_message = false;
  std::optional<std::int64_t> tag{};
  // Each peer has a count of its own.
  bool is_uneven = false;
  Site site{};
};

// Ranks that made, or stand in, the same call.
struct Side {
  std::vector<RankIndex> ranks;
  // Absent if the call is too old to be known.
  std::optional<CallReference> call;
};

struct StalledLink {
  RankIndex sender = 0;
  RankIndex receiver = 0;
  const Transfer* send = nullptr;
  const Transfer* receive = nullptr;
};

// All lists of ranks are sorted.
struct Finding {
  // These two, the summary and the advice are set together, by conclude().
  const Rule* rule = nullptr;
  FindingKind kind = FindingKind::kUnexplained;
  std::vector<RankIndex> culprits;
  std::vector<RankIndex> waiting;
  std::string summary;
  // What to do about it.
  std::string next;

  // What the rule fired on, as sentences; and the same in detail.
  std::vector<std::string> basis;
  // Why the culprits may be the wrong ones, as a clause; "" if they follow from exact data.
  std::string doubt;
  std::optional<CallReference> call;
  // Since when, and for how long, nothing had moved; 0 if nobody waits.
  Nanoseconds stalled_since = 0;
  Nanoseconds stalled_for = 0;
  std::vector<Side> sides;
  std::vector<StalledLink> links;
  // Ranks whose stacks are worth a look when there is no culprit, or that stand still elsewhere.
  std::vector<RankIndex> suspects;
  // World ranks of culprits of which the recording has nothing.
  std::vector<int> unseen_culprits;
  // Only of a job that is slow rather than stuck.
  std::optional<Slowness> slowness;

  // Keeps the longest standstill that it is given.
  void note_stall(Nanoseconds since, Nanoseconds duration) {
    if (duration < stalled_for) return;
    stalled_since = since;
    stalled_for = duration;
  }

  const char* title() const {
    const char* own = entry_for(kKinds, kind).title;
    return own != nullptr ? own : (stalled_for == 0 ? "MISMATCH" : "HANG");
  }

  const char* confidence() const {
    if (culprits.empty() && unseen_culprits.empty()) return "unknown";
    return doubt.empty() ? "certain" : "likely";
  }

  std::vector<int> culprit_numbers(const Job& job) const {
    std::vector<int> numbers = job.numbers_of(culprits);
    numbers.insert(numbers.end(), unseen_culprits.begin(), unseen_culprits.end());
    std::sort(numbers.begin(), numbers.end());
    return numbers;
  }
};

// A remark on the job's set-up.
struct Advice {
  std::string kind;
  std::string summary;
  // Those that it concerns, sorted.
  std::vector<RankIndex> ranks{};
};

// Ranks with the same part in a hang.
struct WaitGroup {
  std::vector<RankIndex> ranks;
  // How many calls lie between them and a cause. The largest also stands for all beyond.
  int distance = 0;
  bool is_culprit = false;
  // They have ended, or closed the communicator.
  bool departed = false;
  // What one of them is in, if any is in a call, and whether that goes for all.
  std::optional<CallReference> call;
  bool is_one_call = false;
  // These two cover all of their calls.
  std::vector<Function> functions;
  std::vector<CommunicatorIndex> communicators;
  // The groups with a rank that one of them waits for.
  std::vector<int> awaited;
};

struct Diagnosis {
  std::vector<Finding> findings;
  std::vector<Advice> advice;
  // What the verdict could not take into account, as sentences.
  std::vector<std::string> notes;
  // Why a job that has long been silent may be hung without a finding. Otherwise "".
  std::string possible_unseen_hang;
  // The longest that anything has stood still, whether or not that is a finding.
  Nanoseconds longest_wait = 0;
  // Their stacks decide whether the ranks that wait for them are idle or hung.
  std::vector<RankIndex> possible_servers;
  // Their stacks decide whether they wait in a call, or work beside it.
  std::vector<RankIndex> possible_listeners;
  // Others wait for them, but they are getting on with their own work.
  std::vector<RankIndex> working;
  // Who waits for whom, in a few dozen groups at most.
  std::vector<WaitGroup> waits;
  // Empty unless it was asked for.
  TimeBreakdown breakdown;
};

}  // namespace ringside
