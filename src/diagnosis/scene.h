// Where every rank stands at one moment: the calls it has made, and those it has not finished.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "diagnosis/finding.h"
#include "support/flat_map.h"

namespace ringside {

// The shortest standstill that is a stall, and how many times the usual wait it must last.
inline constexpr Nanoseconds kShortestStall = kSecond;
inline constexpr int kUnusualFactor = 4;
// A watchdog may end the job long before --stall-after, so an unusual wait of this length gets
// stacks.
inline constexpr Nanoseconds kEarlyStacksAfter = 3 * kSecond;

// The earliest unfinished call of one of a rank's lanes.
struct Wait {
  enum class Stage : std::uint8_t {
    kGrouping,    // The program has not ended its group.
    kConnecting,  // The host is inside the library, which has not launched it.
    kQueued,      // Launched, but its kernel has not started.
    kRunning,
    kDraining,  // Its kernel has ended, but the proxy has not sent everything.
  };

  const Call* call = nullptr;
  // These two are inferred where the library has not said yet. The peer may remain -1.
  std::uint64_t position = 0;
  int peer = -1;
  Stage stage = Stage::kRunning;
  // An earlier call of the rank, outside its group, has not finished on the GPU.
  bool behind = false;
  // The longest that such calls have waited before.
  Nanoseconds usual = 0;

  bool is_point_to_point() const { return ringside::is_point_to_point(call->record->function); }
  // Tags and wildcards let these match in any order, so their numbers prove nothing.
  bool is_message() const { return call->record->on_host != 0 && is_point_to_point(); }
  bool is_management() const { return call->record->function == Function::kManagement; }
  // It waits for what one rank sends, as the workers of a server do.
  bool is_for_data() const {
    return is_among<Function::kBroadcast, Function::kScatter, Function::kRecv, Function::kProbe>(
        call->record->function);
  }
  bool has_started() const { return stage >= Stage::kRunning; }
  // It only waits its turn.
  bool is_parked() const { return stage == Stage::kQueued && behind; }
  CallReference reference() const;
};

struct Standing {
  // Those that hold the host, then those of the GPU, each in the order of the calls.
  std::vector<Wait> waits;
  Nanoseconds last_movement = 0;
  // False if its data ends too early to say where it stands.
  bool known = true;
  // It goes on finishing calls beside the one that waits.
  bool busy = false;
  // After those it has come to another call that waits.
  bool waits_again = false;
  // It is a server without a request.
  bool idle = false;
  // Nothing shows whether its last call has finished.
  bool last_call_unseen = false;
  // By index in Rank::calls: it only waits its turn. Enqueueing such a call is not progress.
  std::vector<bool> parked;
  // By LaneKey::packed().
  FlatMap<std::uint64_t, std::uint64_t> calls_made;
  // MPI's unfinished sends and receives, by the same key, whether or not the host waits for them.
  std::unordered_multimap<std::uint64_t, const CallRecord*> messages;
};

class Scene {
 public:
  // What happened at or after `cutoff` is left out.
  explicit Scene(const Job& job, Nanoseconds cutoff = kNever);

  const Job& job() const { return *job_; }
  Nanoseconds cutoff() const { return cutoff_; }
  int rank_count() const { return static_cast<int>(standings_.size()); }
  const Standing& of(RankIndex rank) const { return standings_[rank]; }

  bool is_known(const Member* member) const { return member != nullptr && of(member->rank).known; }
  bool has_unknown_members(CommunicatorIndex communicator) const {
    return has_unknown_members_[communicator];
  }
  // The job has closed it and gone on with newer communicators, so its loose ends hold nobody up.
  bool is_retired(CommunicatorIndex communicator) const { return retired_[communicator]; }

  // When the first of its members was killed or failed without closing it; kNever if none was.
  Nanoseconds first_failure(CommunicatorIndex communicator) const {
    return first_failures_[communicator];
  }

  std::uint64_t calls_made(const Member& member, LaneKind kind, int peer = 0) const;
  // Whether another member has made more of the communicator's collectives.
  bool has_fallen_behind(const Member& member, CommunicatorIndex communicator) const;
  // Whether some rank is known not to have made its part of the call.
  bool lacks_partner(const Wait& wait) const;
  // Whether `partner` has yet to make its part of the call.
  bool owes(const Member& partner, const Wait& wait) const;
  // Whether `partner` has made its part, but not started it.
  bool has_not_started(const Member& partner, const Wait& wait) const;

  // A standstill of the rank begins no earlier than `time`.
  void discount_until(RankIndex rank, Nanoseconds time) {
    standings_[rank].last_movement = std::max(standings_[rank].last_movement, time);
  }
  void mark_idle(RankIndex rank) { standings_[rank].idle = true; }

  // Calls that should be seen to start and end are.
  bool kernels_seen() const { return kernels_seen_; }

 private:
  std::vector<Wait> count_calls(RankIndex rank);
  void find_usual_waits();
  bool has_posted_match(const Member& partner, const Wait& wait) const;
  void find_last_movement(RankIndex rank);
  void decide_who_is_known();
  void summarize_communicators();

  const Job* job_;
  Nanoseconds cutoff_;
  bool kernels_seen_ = false;
  std::vector<Standing> standings_;
  std::vector<bool> has_unknown_members_;
  std::vector<bool> retired_;
  std::vector<Nanoseconds> first_failures_;
  std::vector<std::uint64_t> least_made_;
  std::vector<std::uint64_t> most_made_;
};

// Calls `visit(time)` for every sign of progress of a rank.
template <class Visit>
void for_each_movement(const Rank& rank, const Standing& standing, Visit visit) {
  std::unordered_set<std::uint64_t> parked;
  for (std::size_t index = 0; index < rank.calls.size(); ++index) {
    const CallRecord& call = *rank.calls[index].record;
    if (standing.parked[index]) {
      parked.insert(call.serial);
      continue;
    }
    for (const Nanoseconds time :
         {call.issued, call.launched, call.kernel_started, call.kernel_ended, call.proxy_moved}) {
      if (time != 0) visit(time);
    }
  }
  if (const Nanoseconds time = rank.process->log.status.overwritten_call_ended) visit(time);
  for (const Transfer& transfer : rank.transfers) {
    if (!parked.contains(transfer.record->call)) visit(transfer.record->moved);
  }
}

}  // namespace ringside
