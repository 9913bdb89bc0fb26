#pragma once

#include <string>
#include <vector>

#include "model/job.h"

// What is known of a job's speed, for findings and for outputs. docs/diagnosis.md has the rules.

namespace ringside {

// How much longer each rank took between its calls than its like did.
struct Lateness {
  // By the job's clock. Column n runs from edges[n] to edges[n + 1]. None if nothing was measured.
  std::vector<Nanoseconds> edges;
  // By RankIndex, then column. Negative where it was quicker. Empty for a rank without a like.
  std::vector<std::vector<Nanoseconds>> excess;
};

// The calls of one communicator, function and power of two in size, over all its members.
struct CallTimes {
  CommunicatorIndex communicator = 0;
  Function function = Function::kUnknown;
  // These are sums. A collective counts once for each member, with the bytes that it named.
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
  // Until the last rank that it needs has come, and from then on.
  Nanoseconds waiting = 0;
  Nanoseconds moving = 0;
  // Of the latest.
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
};

// Calls that overlap count once.
struct RankTimes {
  // In no call.
  Nanoseconds own = 0;
  Nanoseconds waiting = 0;
  Nanoseconds moving = 0;
};

struct Pace {
  // The stretch in which every rank's calls are known one by one, without the start-up.
  Nanoseconds from = 0;
  Nanoseconds to = 0;
  // The median time in which the pattern of calls repeats; 0 if it does not.
  Nanoseconds step = 0;
  // Of that stretch: the most time first, and by RankIndex.
  std::vector<CallTimes> calls;
  std::vector<RankTimes> ranks;
  // There were enough steps, and every rank had a like.
  bool was_compared = false;
  // Of the whole job.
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

// Something that a late rank spent more time on than its like.
struct Contrast {
  // "stack", "worker-stack", "region", "kernel", "run-queue", "throttling" or "clock".
  std::string kind;
  std::string what;
  // Of a stack: innermost first, as "load (data.py:12)".
  std::vector<std::string> frames;
  // Shares of the time compared, from 0 to 1.
  double own = 0;
  double usual = 0;
};

// The evidence of `late-host`, `late-gpu` and `slow-link`.
struct Slowness {
  // The share of the time from `since` on that a fix would save, and that time.
  double gain = 0;
  Nanoseconds saved = 0;
  // What would then hold the job up is not seen: in milestones, or behind calls that overlap.
  bool is_bound = false;
  // It holds once the other findings are fixed.
  bool follows_others = false;
  Nanoseconds since = 0;
  Nanoseconds until = 0;
  // It was not so from the start, or is not so any more. Then the gain is a share of all the time.
  bool began_later = false;
  bool is_over = false;
  // How much later than its like it is in a period when it is late, and in how many it is.
  Nanoseconds delay = 0;
  Nanoseconds period = 0;
  int late_periods = 0;
  int periods = 0;
  // The periods are steps; else each has many.
  bool periods_are_steps = false;
  // The culprit that is latest, and some of the ranks that it was compared with.
  RankIndex latest = 0;
  std::vector<RankIndex> like;
  // The periods in which it was late.
  std::vector<std::pair<Nanoseconds, Nanoseconds>> gaps;
  std::vector<SlowLink> links;
  std::vector<Contrast> differences;
};

}  // namespace ringside
