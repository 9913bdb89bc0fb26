// Where every rank stands at one moment: the operations it has made, and those it has not finished.
#pragma once

#include <map>
#include <ranges>
#include <set>
#include <vector>

#include "analysis/finding.h"

namespace ringside {

// The earliest unfinished operation of one of a rank's series.
struct Wait {
  const Operation* call = nullptr;
  // These two are inferred where the library has not said yet. The peer may remain -1.
  std::uint64_t sequence = 0;
  int peer = -1;
  // kDone while only the network has work left.
  State state = State::kRunning;
  // An earlier operation of the rank, outside its group, has not finished on the GPU.
  bool behind = false;
  // It is polled while another of the rank's threads computes.
  bool is_beside_work = false;
  // The longest that such operations have waited before.
  Nanoseconds usual = 0;

  SeriesKey series() const { return SeriesKey::of(call->membership, call->function, peer); }
  bool is_point_to_point() const { return ringside::is_point_to_point(call->function); }
  // Tags and wildcards let these match in any order, so their numbers prove nothing.
  bool is_message() const { return call->is_message(); }
  bool is_from_any_rank() const { return is_message() && peer < 0; }
  // A program may do this for as long as it works, to hear when it should stop.
  bool polls_any_rank() const { return is_from_any_rank() && call->evidence == Evidence::kPolling; }
  bool may_only_listen() const { return polls_any_rank() || is_beside_work; }
  bool is_management() const { return call->function == Function::kManagement; }
  bool is_for_keys() const {
    return is_management() && call->member->joining_call->waits_for_keys();
  }
  // The operation waits for what one rank sends, as the workers of a server do.
  bool is_for_data() const {
    return is_among<Function::kBroadcast, Function::kScatter, Function::kRecv, Function::kProbe>(
        call->function);
  }
  bool is_in_open_group() const { return call->evidence == Evidence::kOpenGroup; }
  bool has_started() const { return state >= State::kRunning; }
  bool is_draining() const { return state == State::kDone; }
  // The operation only waits for its turn on the GPU.
  bool is_parked() const { return state == State::kQueued && behind; }
  CallReference reference() const;
};

struct RankState {
  // Those that hold the host, then those of the GPU, each in the order of the calls.
  std::vector<Wait> waits;
  Nanoseconds last_movement = 0;
  // False if its data ends too early to say where it stands.
  bool known = true;
  // The rank goes on finishing calls beside the one that waits.
  bool busy = false;
  // After those calls it has reached another that waits.
  bool waits_again = false;
  // The rank is a server without a request.
  bool idle = false;
  // New stacks may show that it waits in a call after all, or that it does not.
  bool may_listen = false;
  // Nothing shows whether its last call has finished.
  bool last_call_unseen = false;
  // By index in Rank::operations: it only waits its turn, so that queueing it was no progress.
  std::vector<bool> parked;
  // By SeriesKey::packed(), where the process's own count is not that of this moment.
  std::map<std::uint64_t, std::uint64_t> calls_made;
  // Unfinished messages, by the same key, whether or not a thread waits for them.
  std::multimap<std::uint64_t, const Operation*> messages;

  bool is_in_call() const { return !std::ranges::all_of(waits, &Wait::is_draining); }
};

class JobState {
 public:
  // What happened at or after `cutoff` is left out.
  explicit JobState(const Job& job, Nanoseconds cutoff = kNever);

  const Job& job() const { return *job_; }
  Nanoseconds cutoff() const { return cutoff_; }
  int rank_count() const { return static_cast<int>(ranks_.size()); }
  const RankState& of(RankIndex rank) const { return ranks_[rank]; }
  Nanoseconds last_movement() const;

  bool is_known(const Member* member) const { return member != nullptr && of(member->rank).known; }
  bool has_unknown_members(CommunicatorIndex index) const {
    return communicators_[index].has_unknown_members;
  }
  // Whether some rank that is known may owe it a collective, without a count to show that.
  bool has_uncounted_members(CommunicatorIndex index) const {
    return communicators_[index].has_uncounted_members;
  }
  // The job has closed it and gone on with newer communicators, so its loose ends hold nobody up.
  bool is_retired(CommunicatorIndex index) const { return communicators_[index].is_retired; }
  // When the first of its members was killed or failed without closing it; kNever if none was.
  Nanoseconds first_failure(CommunicatorIndex index) const {
    return communicators_[index].first_failure;
  }

  std::uint64_t calls_made(const Member& member, SeriesKind kind, int peer = 0) const;
  auto unfinished_messages(const Member& member, const SeriesKey& series) const {
    const auto [first, last] = of(member.rank).messages.equal_range(series.packed());
    return std::ranges::subrange(first, last) | std::views::values;
  }
  // Whether another member has made more of the communicator's collectives.
  bool has_fallen_behind(const Member& member) const;
  // Whether some rank is known not to have made its part of the call.
  bool lacks_partner(const Wait& wait) const;
  // Whether `partner` has yet to make its part of the call.
  bool owes(const Member& partner, const Wait& wait) const;
  // Whether `partner` has made its part, but not started it.
  bool has_not_started(const Member& partner, const Wait& wait) const;

  // A standstill of the rank begins no earlier than `time`.
  void discount_until(RankIndex rank, Nanoseconds time) {
    ranks_[rank].last_movement = std::max(ranks_[rank].last_movement, time);
  }
  void mark_idle(RankIndex rank) { ranks_[rank].idle = true; }

 private:
  struct CommunicatorState {
    bool has_unknown_members = false;
    bool has_uncounted_members = false;
    bool is_retired = false;
    Nanoseconds first_failure = kNever;
    // Of its collectives: the fewest that a known member has made, and the most that any has.
    std::uint64_t least_made = UINT64_MAX;
    std::uint64_t most_made = 0;
  };

  std::vector<Wait> count_calls(RankIndex rank);
  bool has_posted_match(const Member& partner, const Wait& wait) const;
  bool has_only_posted(const Member& partner, const Wait& wait) const;
  void find_last_movement(RankIndex rank);
  void decide_who_is_known();
  void summarize_communicators();

  const Job* job_;
  Nanoseconds cutoff_;
  std::vector<RankState> ranks_;
  std::vector<CommunicatorState> communicators_;
};

// Calls `visit(time)` for every sign of progress of a rank.
template <class Visit>
void for_each_movement(const Rank& rank, const RankState& rank_state, Visit visit) {
  std::set<std::uint64_t> parked;
  for (std::size_t index = 0; index < rank.operations.size(); ++index) {
    const Operation& call = rank.operations[index];
    if (rank_state.parked[index]) {
      parked.insert(call.serial);
      continue;
    }
    for (const Nanoseconds time :
         {call.called, call.queued, call.started, call.ended, call.moved}) {
      if (time != 0) visit(time);
    }
  }
  if (const Nanoseconds time = rank.process->last_unlisted_end) visit(time);
  for (const Transfer& transfer : rank.transfers) {
    if (!parked.contains(transfer.operation)) visit(transfer.moved);
  }
}

}  // namespace ringside
