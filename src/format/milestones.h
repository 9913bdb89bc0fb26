// Reduces a process's calls to its own time, at a bounded number of milestones.
#pragma once

#include <optional>

#include "format/log.h"

namespace ringside {

// Milestones lie at the multiples of a stride that doubles as the job goes on. The last few strides
// have finer ones too.
inline constexpr std::uint64_t kMostCoarseMilestones = 64;
inline constexpr std::uint64_t kFineMilestones = 24;

constexpr std::uint64_t coarse_stride(std::uint64_t last_position) {
  return std::max<std::uint64_t>(std::bit_ceil(last_position + 1) / kMostCoarseMilestones, 1);
}

constexpr std::uint64_t fine_stride(std::uint64_t last_position) {
  return std::max<std::uint64_t>(coarse_stride(last_position) / 32, 1);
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

  // The own time before it, if the calls before it had ended at `free_since`.
  OwnTime gap_since(Nanoseconds free_since) const {
    const Nanoseconds gap = std::max<Nanoseconds>(std::min(begin, unseen_from) - free_since, 0);
    const Nanoseconds host = std::clamp<Nanoseconds>(submitted - free_since, 0, gap);
    return {host, gap - host};
  }
};

// Nothing if its end is not seen.
std::optional<Span> span_of(const CallRecord& call);

// Span::unseen_from for one of the process's calls.
Nanoseconds first_unseen_before(const CallRecord& call, const ProcessLog& process);

// Adds the calls that began after those in the tally, and by `limit`.
void add_milestones(const ProcessLog& process, Nanoseconds limit, TallyRecord& tally,
                    Table<MilestoneRecord>& milestones);

}  // namespace ringside
