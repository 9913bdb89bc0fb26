// Tells a rank that died, and took the job down, from a job that was ended all at once.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <span>

#include "analysis/hang/endings.h"
#include "analysis/phrases.h"

namespace ringside {
namespace {

using Manner = RankEnding::Manner;

// Endings closer than this may be one `kill`, seen through a busy scheduler and aligned clocks.
constexpr Nanoseconds kSameMomentOnHost = 25 * kMillisecond;
constexpr Nanoseconds kSameMomentAcrossHosts = 100 * kMillisecond;
// No launcher takes longer than this to end one rank after another.
constexpr Nanoseconds kLongestTeardownGap = 2 * kSecond;
// An interpreter's shutdown or a core dump keeps a failing process alive for a while.
constexpr Nanoseconds kLongestOwnExit = 30 * kSecond;

bool is_own_doing(Manner manner) { return manner <= Manner::kFailed; }

// Launchers end ranks gently first, so a harsher end among gentler ones was not the launcher's.
int harshness(Manner manner) {
  return is_own_doing(manner) ? 2 : (manner == Manner::kKilled ? 1 : 0);
}

struct Departure {
  RankIndex rank = 0;
  RankEnding ending;
};

class FirstFailureFinder {
 public:
  FirstFailureFinder(const JobState& state, const std::vector<std::optional<RankEnding>>& endings)
      : state_(state), endings_(endings), last_movement_(state.last_movement()) {
    for (RankIndex rank = 0; rank < state.rank_count(); ++rank) {
      for (const Wait& wait : state.of(rank).waits) {
        anyone_waits_ = true;
        all_wait_for_data_ = all_wait_for_data_ && wait.is_for_data();
        usual_ = std::max(usual_, wait.usual);
      }
    }
    find_who_is_needed();
    list_departures();
    if (!departures_.empty()) find_earliest_leavers();
  }

  std::vector<RankIndex> verdict() const {
    std::vector<RankIndex> ranks;
    for (const Departure& departure : first_group()) {
      if (needed_[departure.rank] && !outlived_start_of_stall(departure) &&
          !failed_after_partner_left(departure)) {
        ranks.push_back(departure.rank);
      }
    }
    sort_unique(ranks);
    return ranks;
  }

 private:
  const Process& process_of(RankIndex rank) const { return *state_.job().ranks[rank].process; }

  Nanoseconds seen_until(RankIndex rank) const {
    const std::optional<RankEnding>& ending = endings_[rank];
    return ending ? ending->time : process_of(rank).observed;
  }

  bool ended_by(RankIndex rank, std::initializer_list<Manner> manners) const {
    const std::optional<RankEnding>& ending = endings_[rank];
    return ending && std::find(manners.begin(), manners.end(), ending->manner) != manners.end();
  }

  // The ends of the last calls of a process that exits at once are never seen, and a running job's
  // may be seen late.
  bool really_waits(RankIndex rank) const {
    if (ended_by(rank, {Manner::kExited})) return false;
    return endings_[rank] || seen_until(rank) - state_.of(rank).last_movement >= kShortestStall;
  }

  void find_who_is_needed() {
    const Job& job = state_.job();
    needed_.resize(job.ranks.size());
    owing_.resize(job.ranks.size());
    std::vector<bool> in_use(job.communicators.size());
    bool awaits_keys = false;
    for (RankIndex rank = 0; rank < state_.rank_count(); ++rank) {
      for (const Wait& wait : state_.of(rank).waits) {
        const CommunicatorIndex communicator = wait.call->communicator;
        const Member* peer =
            wait.is_point_to_point() ? job.communicators[communicator].find(wait.peer) : nullptr;
        if (peer == nullptr) {
          awaits_keys = awaits_keys || (wait.is_for_keys() && really_waits(rank));
          if (really_waits(rank)) in_use[communicator] = true;
          continue;
        }
        if (state_.owes(*peer, wait)) owing_[peer->rank] = true;
        if (really_waits(rank)) needed_[peer->rank] = true;
      }
    }
    for (RankIndex rank = 0; awaits_keys && rank < state_.rank_count(); ++rank) {
      if (!ended_by(rank, {Manner::kExited})) needed_[rank] = true;
    }
    for (CommunicatorIndex index = 0; index < std::ssize(job.communicators); ++index) {
      const Communicator& communicator = job.communicators[index];
      if (state_.is_retired(index)) continue;
      const auto was_ended = [&](const Member& member) {
        return ended_by(member.rank, {Manner::kKilled, Manner::kTerminated, Manner::kDismissed,
                                      Manner::kUnknown});
      };
      const auto ended = std::ranges::count_if(communicator.members, was_ended);
      for (const Member& member : communicator.members) {
        if (communicator.counts_agree && state_.has_fallen_behind(member)) {
          owing_[member.rank] = true;
        }
        // A launcher may end the others before they reach their next call.
        const bool took_others_down = ended > (was_ended(member) ? 1 : 0) &&
                                      !ended_by(member.rank, {Manner::kExited, Manner::kUnknown});
        if (owing_[member.rank] || in_use[index] || took_others_down) needed_[member.rank] = true;
      }
    }
  }

  void list_departures() {
    for (RankIndex rank = 0; rank < state_.rank_count(); ++rank) {
      const std::optional<RankEnding>& ending = endings_[rank];
      const Process& process = process_of(rank);
      if (ending && (needed_[rank] || ending->manner != Manner::kExited)) {
        departures_.push_back({rank, *ending});
      } else if (!ending && state_.of(rank).known) {
        survivors_until_ = std::max(survivors_until_, process.observed);
        has_survivors_ = has_survivors_ || process.ended == 0;
      }
    }
    std::ranges::sort(departures_, {}, [](const Departure& each) { return each.ending.time; });
  }

  Nanoseconds gap_before(std::size_t index) const {
    const RankEnding& previous = departures_[index - 1].ending;
    return (index < departures_.size() ? departures_[index].ending.time : survivors_until_) -
           previous.time - previous.slack;
  }

  bool is_same_moment(std::size_t index) const {
    const auto host_of = [&](std::size_t at) -> const std::string& {
      return process_of(departures_[at].rank).host;
    };
    const bool same_host = index == departures_.size() || host_of(index) == host_of(index - 1);
    return gap_before(index) <= (same_host ? kSameMomentOnHost : kSameMomentAcrossHosts);
  }

  // On a busy node, a failure can be seen after the kills with which the launcher answers it. It is
  // not their consequence: SIGKILL runs no handler, and a rank in no call does not miss its peers.
  bool was_seen_late(const Departure& departure) const {
    return departures_[0].ending.manner == Manner::kKilled &&
           is_own_doing(departure.ending.manner) && owing_[departure.rank] &&
           !state_.of(departure.rank).is_in_call() &&
           process_of(departure.rank).last_error() == nullptr;
  }

  // Among the first `count` endings, those that were harsher than most of the job's.
  std::vector<Departure> harshest_among(std::size_t count) const {
    const auto known_harshness = [](const Departure& departure) {
      return departure.ending.manner == Manner::kUnknown ? -1 : harshness(departure.ending.manner);
    };
    int harshest = -1;
    for (const Departure& departure : std::span(departures_).first(count)) {
      // A failure that comes later may be a consequence, such as of a lost connection.
      const bool early =
          departure.ending.time - departures_[0].ending.time <= kSameMomentOnHost / 5;
      if (early || departure.ending.manner == Manner::kExited || was_seen_late(departure)) {
        harshest = std::max(harshest, known_harshness(departure));
      }
    }
    std::vector<Departure> few;
    std::size_t gentler = 0;
    for (std::size_t index = 0; index < departures_.size(); ++index) {
      const int value = known_harshness(departures_[index]);
      if (index < count && value == harshest) few.push_back(departures_[index]);
      gentler += value >= 0 && value < harshest ? 1 : 0;
    }
    return gentler >= few.size() ? few : std::vector<Departure>();
  }

  int fatal_signal(const Departure& departure) const {
    const int status = process_of(departure.rank).wait_status;
    return status > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  }

  // One `kill` sends one signal. So the few that ended first by another, where all the rest ended
  // by SIGTERM, were not ended with them, however the times fall.
  std::vector<Departure> ended_by_other_signal() const {
    const RankEnding& first = departures_[0].ending;
    std::vector<Departure> few;
    for (const Departure& departure : departures_) {
      if (fatal_signal(departure) == SIGTERM) continue;
      const RankEnding& ending = departure.ending;
      if (ending.manner != Manner::kTerminated || ending.time > first.time + first.slack) return {};
      few.push_back(departure);
    }
    return 2 * few.size() <= departures_.size() ? few : std::vector<Departure>();
  }

  // Whether the others had waited far longer than usual for the first rank when the next one ended.
  bool was_missed(std::size_t count) const {
    const Departure& first = departures_[0];
    if (first.ending.manner == Manner::kDismissed || usual_ == 0 || departures_.size() < 2) {
      return false;
    }
    const Nanoseconds waited = departures_[1].ending.time - last_movement_;
    const bool holds_others_up =
        owing_[first.rank] && !all_wait_for_data_ && !state_.of(first.rank).is_in_call();
    return (count == 1 || holds_others_up) && waited >= kSameMomentAcrossHosts &&
           waited / kUnusualFactor >= usual_;
  }

  // Some launchers answer a rank's end by killing the others along with their agents. Then only the
  // first end is on record, and the others' are known just roughly.
  std::vector<Departure> only_recorded_endings() const {
    std::vector<Departure> recorded;
    Nanoseconds rest_lasted_until = kNever;
    for (const Departure& departure : departures_) {
      const RankEnding& ending = departure.ending;
      if (process_of(departure.rank).stall_after == 0) return {};
      // An end whose time is exact was seen by an agent, which has yet to learn the status.
      if (ending.manner == Manner::kUnknown && ending.slack != 0) {
        rest_lasted_until = std::min(rest_lasted_until, ending.time + ending.slack);
      } else if (is_own_doing(ending.manner)) {
        recorded.push_back(departure);
      } else {
        return {};
      }
    }
    const bool came_first = !recorded.empty() && rest_lasted_until != kNever &&
                            recorded.back().ending.time <= rest_lasted_until;
    return came_first ? recorded : std::vector<Departure>();
  }

  // A library may tell the others at once that a rank has gone, and they may then end just as fast.
  std::vector<Departure> ended_just_before_errors() const {
    Nanoseconds first_error = kNever;
    for (RankIndex rank = 0; rank < state_.rank_count(); ++rank) {
      const BlockingCall* error = process_of(rank).last_error();
      // A rank that aborts the job is why the others end at that moment.
      if (error != nullptr && error->action == ApiAction::kEndJob) return {};
      if (error != nullptr && error->has_failed() && !state_.of(rank).waits.empty() &&
          !ended_by(rank, {Manner::kKilled, Manner::kUnknown})) {
        first_error = std::min(first_error, error->returned);
      }
    }
    std::vector<Departure> few;
    for (const Departure& departure : departures_) {
      const Nanoseconds lead = first_error - departure.ending.time;
      if (lead > kLongestTeardownGap || lead < -kSameMomentOnHost) break;
      // A parent may collect a rank before its agent has read how it ended.
      const bool was_abrupt = departure.ending.manner == Manner::kUnknown
                                  ? owing_[departure.rank]
                                  : harshness(departure.ending.manner) > 0;
      if (was_abrupt && process_of(departure.rank).last_error() == nullptr) {
        few.push_back(departure);
      }
    }
    return few;
  }

  // A server's sleeping rank is the quickest to end, and its workers were waiting for it anyway.
  bool may_be_stopped_server() const {
    const auto is_ended_alike = [&](const Departure& departure) {
      return fatal_signal(departure) == SIGTERM && !is_own_doing(departure.ending.manner) &&
             departure.ending.time - departures_[0].ending.time < kShortestStall;
    };
    return anyone_waits_ && all_wait_for_data_ && !has_survivors_ && departures_.size() > 1 &&
           std::ranges::all_of(departures_, is_ended_alike);
  }

  std::vector<Departure> first_group() const {
    if (departures_.empty() || may_be_stopped_server()) return {};
    if (std::vector<Departure> few = only_recorded_endings(); !few.empty()) return few;
    if (std::vector<Departure> few = ended_just_before_errors(); !few.empty()) return few;
    std::size_t count = 1;
    while (count < departures_.size() && is_same_moment(count)) ++count;
    if (std::vector<Departure> few = harshest_among(count); !few.empty()) return few;
    if (std::vector<Departure> few = ended_by_other_signal(); !few.empty()) return few;

    std::vector<Departure> group(departures_.begin(),
                                 departures_.begin() + static_cast<std::ptrdiff_t>(count));
    const Nanoseconds outlived_by =
        std::max(survivors_until_, departures_.back().ending.time) - group.back().ending.time;
    // No launcher makes a rank exit with status 0.
    if (group[0].ending.manner == Manner::kExited) return group;
    // Most were asked to end, and the few that did not were killed after a grace period.
    if (group[0].ending.manner == Manner::kTerminated && 2 * count > departures_.size() &&
        !has_survivors_ && outlived_by < kLongestShutdown) {
      return {};
    }
    if (count == departures_.size()) {
      if (!is_same_moment(count) &&
          (has_survivors_ ? outlived_by > kShortestStall : outlived_by > 0)) {
        return group;
      }
    } else if (outlived_by > kLongestTeardownGap && group[0].ending.manner != Manner::kDismissed) {
      return group;
    }
    // Looks for a gap between endings that is long compared with the time that the rest took to
    // end.
    for (std::size_t next = count; next < departures_.size(); ++next) {
      const Nanoseconds spread = departures_.back().ending.time - departures_[next].ending.time;
      const bool few = 2 * next <= departures_.size() && !is_same_moment(next);
      const bool in_step = departures_[next].ending.manner == Manner::kDismissed &&
                           group[0].ending.manner == Manner::kDismissed &&
                           gap_before(next) < 2 * kSameMomentAcrossHosts;
      if (gap_before(next) > kShortestStall || (few && !in_step && gap_before(next) > 2 * spread)) {
        return group;
      }
    }
    return was_missed(count) ? std::vector{group[0]} : std::vector<Departure>();
  }

  bool had_left(const Member& member) const {
    return member.began_closing() != 0 && member.began_closing() < departures_[0].ending.time;
  }

  void find_earliest_leavers() {
    for (const Communicator& communicator : state_.job().communicators) {
      const Member*& leaver = earliest_leavers_.emplace_back();
      for (const Member& member : communicator.members) {
        if (had_left(member) && (leaver == nullptr || member.collectives < leaver->collectives)) {
          leaver = &member;
        }
      }
    }
  }

  // A rank that closes a communicator breaks its connections, so a call that needs it may fail at
  // once.
  bool failed_after_partner_left(const Departure& departure) const {
    if (departure.ending.manner != Manner::kFailed) return false;
    return std::ranges::any_of(state_.of(departure.rank).waits, [&](const Wait& wait) {
      const Member* partner = wait.is_point_to_point()
                                  ? state_.job().communicator_of(*wait.call).find(wait.peer)
                                  : earliest_leavers_[wait.call->communicator];
      return partner != nullptr && had_left(*partner) && state_.owes(*partner, wait);
    });
  }

  // Who was alive is judged when the stall began, not when the job was torn down.
  bool outlived_start_of_stall(const Departure& departure) const {
    const RankEnding& ending = departure.ending;
    const RankState& rank_state = state_.of(departure.rank);
    const Nanoseconds quiet = ending.time - last_movement_;
    const bool gave_up = ending.manner == Manner::kFailed && !rank_state.waits.empty();
    const bool stalled = anyone_waits_ && is_stall(state_.job(), quiet, usual_, gave_up);
    if (ending.manner == Manner::kCrashed) return stalled && quiet > kLongestOwnExit;
    if (!rank_state.waits.empty()) {
      // A watchdog's timeout is its own, whatever other groups of ranks are doing.
      return stalled || (ending.manner != Manner::kKilled &&
                         is_stall(state_.job(), ending.time - rank_state.last_movement,
                                  rank_state.waits[0].usual, gave_up));
    }
    if (!stalled) return false;
    // A rank in no call that fails soon after a stall began was probably exiting already, and so is
    // its cause. The exception is a watchdog that aborts all ranks together and reaches this one
    // first.
    const Process& process = process_of(departure.rank);
    const bool aborted =
        process.ended == 0 || (process.wait_status > 0 && WIFSIGNALED(process.wait_status));
    const bool others_failed_too = std::ranges::any_of(departures_, [&](const Departure& other) {
      return other.ending.manner == Manner::kFailed && !state_.of(other.rank).waits.empty() &&
             other.ending.time - ending.time < kLongestTeardownGap &&
             (aborted || other.ending.time < process.ended);
    });
    const Nanoseconds stall_after = process_of(departure.rank).stall_after;
    return !is_own_doing(ending.manner) || others_failed_too ||
           quiet > std::min(kLongestOwnExit, stall_after != 0 ? stall_after : kNever);
  }

  const JobState& state_;
  const std::vector<std::optional<RankEnding>>& endings_;
  Nanoseconds last_movement_;
  Nanoseconds usual_ = 0;
  bool anyone_waits_ = false;
  bool all_wait_for_data_ = true;
  // It has not made its part of a call that another rank has.
  std::vector<bool> owing_;
  std::vector<bool> needed_;
  // By communicator: of the members that closed it before any rank ended, the one with the fewest
  // collectives.
  std::vector<const Member*> earliest_leavers_;
  // By time.
  std::vector<Departure> departures_;
  // Of the ranks without an ending: the last time one was seen, and whether one has not ended at
  // all.
  Nanoseconds survivors_until_ = 0;
  bool has_survivors_ = false;
};

// If all ranks have errors of their own, none is another's victim, and the errors are the finding.
std::vector<RankIndex> find_own_failures(const Job& job) {
  std::vector<RankIndex> ranks;
  for (RankIndex rank = 0; rank < std::ssize(job.ranks); ++rank) {
    if (job.ranks[rank].process->end_cause == EndCause::kItself) ranks.push_back(rank);
  }
  if (ranks.size() == job.ranks.size()) {
    std::erase_if(ranks, [&](RankIndex rank) {
      const Process& process = *job.ranks[rank].process;
      return process.uncaught_exception() != nullptr || process.last_error() != nullptr;
    });
  }
  return ranks;
}

}  // namespace

std::vector<RankIndex> find_first_failures(const JobState& state,
                                           const std::vector<std::optional<RankEnding>>& endings) {
  if (!state.job().is_watched()) return find_own_failures(state.job());
  return FirstFailureFinder(state, endings).verdict();
}

}  // namespace ringside
