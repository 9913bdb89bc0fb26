// How and when each rank stopped taking part, and whether that was the cause of trouble or its
// result.
#pragma once

#include "analysis/hang/job_state.h"

namespace ringside {

// Any end but the orderly one, which is to close all communicators with nothing unfinished.
struct RankEnding {
  // Ordered from what a rank does itself to what a launcher does to it.
  enum class Manner : std::uint8_t {
    kExited,      // With status 0, but without closing its communicators.
    kCrashed,     // By SIGSEGV or the like.
    kFailed,      // With another status, or SIGABRT, or it aborted a communicator: as watchdogs do.
    kKilled,      // By SIGKILL.
    kTerminated,  // By another signal.
    kDismissed,   // Its `ringside run` was told to end the job, or did so itself.
    kUnknown,
  };

  Nanoseconds time = 0;
  // The ending may have been up to this much later.
  Nanoseconds slack = 0;
  Manner manner = Manner::kUnknown;
};

class Endings {
 public:
  // `whole` has no cutoff.
  explicit Endings(const JobState& whole);

  const std::optional<RankEnding>& of(RankIndex rank) const { return endings_[rank]; }
  // With status 0, but without closing its communicators.
  bool has_exited(RankIndex rank) const {
    return endings_[rank].value_or(RankEnding()).manner == RankEnding::Manner::kExited;
  }
  // Until when the rank is known to have stood where it stands.
  Nanoseconds present_until(const JobState& state, RankIndex rank) const;

  // Aborting a stuck job makes it move again: queued kernels start, and a late rank may wake.
  // Returns when that movement began, or kNever if there was none.
  Nanoseconds start_of_teardown(const JobState& whole) const;

  // Decides which endings were causes. The next two depend on it.
  void judge(const JobState& state);
  // The ranks that ended first, while others needed them.
  const std::vector<RankIndex>& first_failures() const { return first_failures_; }
  bool failed_first(RankIndex rank) const { return failed_first_[rank]; }
  // Whether the member began to close the communicator in good order, before the job was torn down.
  bool has_left(const Member& member) const;

 private:
  std::vector<std::optional<RankEnding>> endings_;
  std::vector<RankIndex> first_failures_;
  std::vector<bool> failed_first_;
  Nanoseconds teardown_ = kNever;
};

// How long a launcher gives a job between SIGTERM and SIGKILL, with some to spare.
inline constexpr Nanoseconds kLongestShutdown = 45 * kSecond;

// Whether a standstill has lasted --stall-after in a job that runs, or that Ringside ended.
bool is_overdue_while_running(const Job& job, Nanoseconds quiet);

// Whether a standstill of this length is a stall, where such calls usually wait `usual`. `given_up`
// says that a waiting rank has aborted.
bool is_stall(const Job& job, Nanoseconds quiet, Nanoseconds usual, bool given_up);

// The ranks that ended distinctly before the rest, while others needed them, and not as the victims
// of an earlier stall. Sorted.
std::vector<RankIndex> find_first_failures(const JobState& state,
                                           const std::vector<std::optional<RankEnding>>& endings);

}  // namespace ringside
