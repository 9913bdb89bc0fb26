#include "analysis/hang/endings.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace ringside {
namespace {

using Manner = RankEnding::Manner;

// How long before it is reported an abort may have begun.
constexpr Nanoseconds kLongestAbort = 2 * kSecond;

Manner manner_of(int status) {
  if (status < 0) return Manner::kUnknown;
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status) == 0 ? Manner::kExited : Manner::kFailed;
  switch (WTERMSIG(status)) {
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGFPE: return Manner::kCrashed;
    case SIGABRT: return Manner::kFailed;
    case SIGKILL: return Manner::kKilled;
    default: return Manner::kTerminated;
  }
}

// Whether all members aborted a call that had only just been made, which is one way to end a job.
bool was_aborted_by_all(const Job& job, const Wait& wait, Nanoseconds aborted) {
  const auto aborted_then = [&](const Member& member) {
    const BlockingCall* closing = member.closing_call;
    return closing != nullptr && std::abs(closing->began - aborted) < kShortestStall;
  };
  return aborted - wait.call->called < kShortestStall &&
         std::ranges::all_of(job.communicator_of(*wait.call).members, aborted_then);
}

std::optional<RankEnding> own_ending(const JobState& whole, RankIndex index) {
  const Rank& rank = whole.job().ranks[index];
  const Process& process = *rank.process;
  const BlockingCall* error = rank.process->last_error();
  if (error != nullptr && error->action == ApiAction::kEndJob) {
    return RankEnding{error->began, 0, Manner::kFailed};
  }
  Nanoseconds aborted = kNever;
  for (const Wait& wait : whole.of(index).waits) {
    const Member& member = *wait.call->member;
    Nanoseconds closed = member.library->finishes_after_closing ? 0 : member.closed;
    // An abort may never return.
    const BlockingCall* closing = member.closing_call;
    if (closed == 0 && closing != nullptr && closing->action == ApiAction::kAbort) {
      closed = closing->began;
    }
    if (closed == 0 || wait.is_draining()) continue;
    const bool has_exited = process.ended != 0 && process.wait_status == 0;
    if (!has_exited || !was_aborted_by_all(whole.job(), wait, closed)) {
      aborted = std::min(aborted, closed);
    }
  }
  if (aborted != kNever) return RankEnding{aborted, 0, Manner::kFailed};
  if (process.ended == 0) return std::nullopt;

  const Manner manner = manner_of(process.wait_status);
  Nanoseconds last_closed = 0;
  for (const Member* member : rank.memberships) {
    const Nanoseconds closed = member->closed;
    if (closed == 0 && whole.job().communicators[member->communicator].size != 1) {
      return RankEnding{process.ended, process.end_slack, manner};
    }
    last_closed = std::max(last_closed, closed);
  }
  // Destructors close the communicators of a program that is on its way out with an error.
  const bool failed = manner == Manner::kFailed || manner == Manner::kCrashed;
  if (failed && process.ended - last_closed < kLongestShutdown) {
    return RankEnding{last_closed, 0, manner};
  }
  return std::nullopt;
}

// When the rank was told to end, if it then stopped working, and closed a communicator or ended.
std::optional<RankEnding> dismissal(const Rank& rank) {
  const Process& process = *rank.process;
  const auto followed = [&](Nanoseconds told) {
    const auto soon_after = [&](Nanoseconds time) {
      return time >= told && time - told < kLongestShutdown;
    };
    const auto ended_later = [&](const Operation& call) {
      return call.ended > told + kShortestStall;
    };
    return told != 0 && std::ranges::none_of(rank.operations, ended_later) &&
           (soon_after(process.ended) ||
            std::ranges::any_of(rank.memberships, soon_after, &Member::closed));
  };
  for (const Nanoseconds told : {process.killed, process.signalled, process.last_signalled}) {
    if (followed(told)) return RankEnding{told, 0, Manner::kDismissed};
  }
  return std::nullopt;
}

bool is_overdue(const Job& job, Nanoseconds quiet) {
  const Nanoseconds stall_after = job.stall_after();
  return stall_after != 0 && quiet >= stall_after;
}

}  // namespace

bool is_overdue_while_running(const Job& job, Nanoseconds quiet) {
  return is_overdue(job, quiet) && (job.running || job.was_killed());
}

bool is_stall(const Job& job, Nanoseconds quiet, Nanoseconds usual, bool given_up) {
  if (is_overdue_while_running(job, quiet)) return true;
  // The user, or the job's own watchdog, has said how long is too long.
  const bool is_too_long = is_overdue(job, quiet) || given_up;
  return quiet >= kShortestStall &&
         (is_too_long ? quiet - quiet / 5 : quiet / kUnusualFactor) >= usual;
}

Endings::Endings(const JobState& whole) : failed_first_(whole.rank_count()) {
  for (RankIndex rank = 0; rank < whole.rank_count(); ++rank) {
    const std::optional<RankEnding> own = own_ending(whole, rank);
    const std::optional<RankEnding> told = dismissal(whole.job().ranks[rank]);
    endings_.push_back(told && (!own || told->time <= own->time + own->slack) ? told : own);
  }
}

Nanoseconds Endings::present_until(const JobState& state, RankIndex rank) const {
  const std::optional<RankEnding>& ending = endings_[rank];
  return std::min(state.cutoff(),
                  ending ? ending->time : state.job().ranks[rank].process->observed);
}

Nanoseconds Endings::start_of_teardown(const JobState& whole) const {
  RankEnding first{.time = kNever};
  Nanoseconds oldest_wait = kNever;
  for (RankIndex rank = 0; rank < whole.rank_count(); ++rank) {
    const std::optional<RankEnding>& ending = endings_[rank];
    if (ending && ending->manner != Manner::kExited && ending->time < first.time) first = *ending;
    for (const Wait& wait : whole.of(rank).waits) {
      oldest_wait = std::min(oldest_wait, wait.call->called);
    }
  }
  // A kill or a crash is abrupt: what the others do afterwards is the job going on without that
  // rank.
  if (!whole.job().is_watched() || first.time == kNever || first.manner == Manner::kKilled ||
      first.manner == Manner::kCrashed) {
    return kNever;
  }

  std::vector<Nanoseconds> movements;
  for (RankIndex rank = 0; rank < whole.rank_count(); ++rank) {
    for_each_movement(whole.job().ranks[rank], whole.of(rank), [&](Nanoseconds time) {
      if (time >= oldest_wait) movements.push_back(time);
    });
  }
  std::sort(movements.begin(), movements.end());
  Nanoseconds longest =
      std::max(kShortestStall, movements.empty() ? 0 : first.time - movements.back());
  Nanoseconds start = kNever;
  for (std::size_t index = 1; index < movements.size() && movements[index - 1] < first.time;
       ++index) {
    const Nanoseconds gap = std::min(movements[index], first.time) - movements[index - 1];
    if (gap > longest && movements[index] >= first.time - kLongestAbort) {
      longest = gap;
      start = movements[index];
    }
  }
  return start;
}

void Endings::judge(const JobState& state) {
  first_failures_ = find_first_failures(state, endings_);
  failed_first_.assign(failed_first_.size(), false);
  teardown_ = kNever;
  for (const RankIndex rank : first_failures_) failed_first_[rank] = true;
  for (RankIndex rank = 0; rank < state.rank_count(); ++rank) {
    const std::optional<RankEnding>& ending = endings_[rank];
    if (!ending || ending->manner == Manner::kExited) continue;
    // A watchdog that aborts one rank's communicators may have told the others to do the same.
    const bool aborted_waiting = ending->manner == Manner::kFailed &&
                                 !state.of(rank).waits.empty() &&
                                 ending->time - state.of(rank).last_movement >= kShortestStall;
    const Nanoseconds margin =
        std::min(kLongestAbort, (ending->time - state.of(rank).last_movement) / 4);
    teardown_ = std::min(teardown_, ending->time - (aborted_waiting ? margin : 0));
  }
}

bool Endings::has_left(const Member& member) const {
  const Nanoseconds closed = member.began_closing();
  return closed != 0 && closed < teardown_ && !failed_first_[member.rank];
}

}  // namespace ringside
