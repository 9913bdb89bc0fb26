// The time that a rank spends outside calls. It is kept at a bounded number of milestones, so that
// a job's speed can be judged after its calls have been dropped.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "base/clock.h"
#include "base/types/collectives.h"
#include "base/types/table.h"

namespace ringside {

// Time that a rank spent in no call.
struct OwnTime {
  // Until it had made its next call, and from then until that call's kernel began.
  Nanoseconds host = 0;
  Nanoseconds gpu = 0;
  // How much more it may have been, since the times of some calls are only bounds.
  Nanoseconds unsure = 0;

  Nanoseconds total() const { return host + gpu; }
  OwnTime& operator+=(const OwnTime& other) {
    return *this = {host + other.host, gpu + other.gpu, unsure + other.unsure};
  }
  OwnTime operator-(const OwnTime& other) const {
    return {host - other.host, gpu - other.gpu, unsure - other.unsure};
  }

  // How much longer it is than `usual`. Bounds hide own time, so this leaves out what may come from
  // one of the two being known more exactly.
  OwnTime beyond(const OwnTime& usual) const {
    const OwnTime apparent = *this - usual;
    const Nanoseconds all = apparent.total();
    const Nanoseconds sure = std::clamp(all + apparent.unsure, std::min<Nanoseconds>(all, 0),
                                        std::max<Nanoseconds>(all, 0));
    if (sure == all) return {apparent.host, apparent.gpu};
    const double share = static_cast<double>(sure) / static_cast<double>(all);
    const auto of_host = static_cast<Nanoseconds>(static_cast<double>(apparent.host) * share);
    return {of_host, sure - of_host};
  }

  bool operator==(const OwnTime&) const = default;
};

// A process's own time, up to the last call that began by `began`.
struct OwnTimeTotal {
  Nanoseconds began = 0;
  // The latest end and the highest serial of those calls.
  Nanoseconds ended = 0;
  std::uint64_t serial = 0;
  OwnTime own;
  // Stretches whose calls were not seen.
  std::uint32_t holes = 0;

  static std::uint64_t key() { return 0; }
  bool operator==(const OwnTimeTotal&) const = default;
};

// The own time at the start of a collective. All members of its communicator keep the same ones, so
// they can be compared without a common clock.
struct Milestone {
  std::uint16_t communicator = 0;
  std::uint64_t sequence = 0;
  Nanoseconds time = 0;
  OwnTime own;
  std::uint32_t holes = 0;

  std::uint64_t key() const { return std::uint64_t{communicator} << 48 | sequence; }
  bool operator==(const Milestone&) const = default;
};

// Milestones lie at the multiples of a stride that doubles as the job goes on. The last few strides
// have finer ones too.
inline constexpr std::uint64_t kMostCoarseMilestones = 64;
inline constexpr std::uint64_t kFineMilestones = 24;

constexpr std::uint64_t coarse_stride(std::uint64_t last_sequence) {
  return std::max<std::uint64_t>(std::bit_ceil(last_sequence + 1) / kMostCoarseMilestones, 1);
}

constexpr std::uint64_t fine_stride(std::uint64_t last_sequence) {
  return std::max<std::uint64_t>(coarse_stride(last_sequence) / 32, 1);
}

// When a finished call held its GPU or, in MPI, its thread.
struct Span {
  // When the host had done its part.
  Nanoseconds submitted = 0;
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  // Else `begin` is only the earliest that it can have been, and the GPU's own time is not known.
  bool start_is_seen = true;
  // From then on the rank may have been waiting in an earlier call, whose end is not seen.
  Nanoseconds unseen_from = kNever;
  // It may have begun up to this much later, and ended up to this much sooner.
  Nanoseconds error = 0;

  // The times that are not known are 0. A request on the host that was tested, and never waited
  // for, has held nothing.
  static Span of(const auto& call, Nanoseconds queued, Nanoseconds started, Nanoseconds ended) {
    if (call.on_host) {
      const Nanoseconds begin = started != 0 ? std::min(started, ended) : ended;
      return {begin, begin, ended};
    }
    const Nanoseconds submitted = std::max(call.called, queued);
    return {submitted, std::min(std::max(started, submitted), ended),
            ended,     started != 0,
            kNever,    call.time_error()};
  }

  // The own time before it, if the calls before it had ended at `free_since`.
  OwnTime gap_since(Nanoseconds free_since) const {
    const Nanoseconds gap = std::max<Nanoseconds>(std::min(begin, unseen_from) - free_since, 0);
    const Nanoseconds host = std::clamp<Nanoseconds>(submitted - free_since, 0, gap);
    return {host, gap - host};
  }
};

struct TimedCall {
  // Its end is 0 if that was not seen.
  Span span;
  std::uint64_t serial = 0;
  SeriesKey series;
  std::uint64_t sequence = 0;
};

// `calls` are all that a process still has. Adds those that began after the ones in `total`, and by
// `limit`.
void add_milestones(std::vector<TimedCall> calls, Nanoseconds limit, OwnTimeTotal& total,
                    Table<Milestone>& milestones);

// Transfers are compared only if neither has twice the other's bytes.
constexpr bool are_of_one_size(std::uint32_t one, std::uint32_t other) {
  return other / 2 < one && one / 2 < other;
}

}  // namespace ringside
