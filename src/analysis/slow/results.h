#pragma once

#include <string>
#include <vector>

#include "model/job.h"

// What is known of a job's speed, for findings and for outputs. docs/diagnosis.md has the rules.

namespace ringside {

// How much longer each rank took between its calls than its peers, which have the same role.
struct Lateness {
  // By the job's clock. Column n runs from edges[n] to edges[n + 1]. None if nothing was measured.
  std::vector<Nanoseconds> edges;
  // By RankIndex, then column. Negative where the rank was quicker. Empty for a rank without peers.
  std::vector<std::vector<Nanoseconds>> lag;
};

// The calls of one communicator, function and power of two in size, over all its members.
struct CallTimes {
  CommunicatorIndex communicator = 0;
  Function function = Function::kUnknown;
  // These are sums. A collective counts once for each member, with the bytes that it named.
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
  // The time until the last rank that the call needs has arrived, and the time from then on.
  Nanoseconds waiting = 0;
  Nanoseconds moving = 0;
  // Those of the latest call.
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
};

// Calls that overlap count once.
struct RankTimes {
  // Outside calls.
  Nanoseconds own = 0;
  Nanoseconds waiting = 0;
  Nanoseconds moving = 0;
};

struct TimeBreakdown {
  // The measured time: the part after start-up in which every rank's calls are listed.
  Nanoseconds from = 0;
  Nanoseconds to = 0;
  // The median time in which the pattern of calls repeats; 0 if it does not.
  Nanoseconds step = 0;
  // Both cover the measured time. Calls have the most time first, and ranks are by RankIndex.
  std::vector<CallTimes> calls;
  std::vector<RankTimes> ranks;
  // There were enough steps, and every rank had peers.
  bool was_compared = false;
  // Covers the whole job.
  Lateness lateness;
};

struct SlowLink {
  RankIndex sender = 0;
  RankIndex receiver = 0;
  CommunicatorIndex communicator = 0;
  std::vector<int> channels;
  // Of one channel, in bytes a second.
  double rate = 0;
  double usual_rate = 0;
};

// Something that a straggler spent more time on than its peers.
struct ProfileDifference {
  // "stack", "worker-stack", "region", "kernel", "run-queue", "throttling" or "clock".
  std::string kind;
  std::string what;
  // For a stack: innermost first, as "load (data.py:12)".
  std::vector<std::string> frames;
  // Shares of the time compared, from 0 to 1.
  double own = 0;
  double usual = 0;
};

// What one kind of pause has cost the job, where some ranks paused and others waited for them.
struct PauseCost {
  PauseCause cause = PauseCause::kGarbageCollection;
  Nanoseconds lost = 0;
  int count = 0;
  Nanoseconds typical = 0;
};

// The evidence of `late-host`, `late-gpu` and `slow-link`.
struct Slowness {
  // The share of the time from `since` on that a fix would save, and that time.
  double gain = 0;
  Nanoseconds saved = 0;
  // The gain is an upper bound, since milestones and overlapping calls hide the next bottleneck.
  bool is_bound = false;
  // The gain is reached only once the other findings are fixed.
  bool follows_others = false;
  Nanoseconds since = 0;
  Nanoseconds until = 0;
  // The slowness began after the start; it has ended, and the gain is a share of all the time.
  bool began_later = false;
  bool is_over = false;
  // The typical delay and length of a late period, and how many of how many periods are late.
  Nanoseconds delay = 0;
  Nanoseconds period = 0;
  int late_periods = 0;
  int periods = 0;
  // Each period is one training step; otherwise it has many.
  bool periods_are_steps = false;
  // The worst culprit, and some of the peers that it was compared with.
  RankIndex latest = 0;
  std::vector<RankIndex> peers;
  // The periods in which that culprit was late.
  std::vector<std::pair<Nanoseconds, Nanoseconds>> gaps;
  std::vector<SlowLink> links;
  std::vector<ProfileDifference> differences;
  std::vector<PauseCost> pauses;
};

}  // namespace ringside
