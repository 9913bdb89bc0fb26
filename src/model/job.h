// One attempt of a job: its ranks, communicators and operations, with every time on one clock. Only
// model/builder.h makes one.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/operation.h"
#include "model/process.h"

namespace ringside {

// A process's place in a communicator, as its source reports it.
struct Membership {
  // Among the process's memberships.
  std::uint16_t index = 0;
  // The same on all ranks.
  std::uint64_t id = 0;
  // Its rank within the communicator, and how many there are; 0 if that is not known.
  int number = 0;
  int size = 0;
  const Library* library = &kPlainLibrary;
  std::string name{};
  CommunicatorKind communicator_kind = CommunicatorKind::kPlain;
  Nanoseconds created = 0;
  // When it was destroyed or aborted.
  Nanoseconds closed = 0;
  std::int32_t thread = 0;
  std::string bus_id{};
  // How many nodes the library takes it to span; 0 if unknown.
  int nodes = 0;
  // The ends of its operations are seen exactly.
  bool sees_ends = true;
  // Some of its operations have no sequence number.
  bool lacks_sequences = false;
  // It has seen a graph replayed; and it may have missed such replays.
  bool has_replays = false;
  bool may_miss_replays = false;
  // Without a mark on replays, its source hears of them only if it `uses_network`.
  bool sees_replays_only_on_network = false;
  bool uses_network = false;
  // This membership stands for a blocking call that hangs or has failed (model/build/rendezvous.h).
  bool is_rendezvous = false;
  // False if its source does not say how many collectives it has made.
  bool is_counted = true;
  // Ranks that its source does not show on the communicator may be members too.
  bool has_unlisted_members = false;
  // It stands for whichever communicators its operations are really on.
  bool is_placeholder = false;
};

struct Member : Membership {
  const Process* process = nullptr;
  CommunicatorIndex communicator = 0;
  RankIndex rank = -1;
  // Of a rendezvous: the call with which it joined, or null if it has not.
  const BlockingCall* joining_call = nullptr;
  // Its first call to finalize, destroy or abort the communicator, or null.
  const BlockingCall* closing_call = nullptr;
  // Its part of Process::series; and the count of its collectives, which every rule asks for.
  std::span<const CallSeries> own_series{};
  std::uint64_t collectives = 0;

  SeriesKey series(SeriesKind kind, int peer = 0) const { return {index, kind, peer}; }
  // Its series with the partners of what `caller` makes in a series of this kind.
  SeriesKey partner_series(SeriesKind kind, const Member& caller) const;
  // Its collectives, then its sends and its receives by peer.
  std::span<const CallSeries> all_series() const { return own_series; }
  std::uint64_t calls_in(const SeriesKey& series) const;

  // Closing may wait for the other ranks, so its start counts. 0 if it has not begun.
  Nanoseconds began_closing() const {
    return closing_call != nullptr ? closing_call->began : closed;
  }
  // What the library takes to be its node.
  std::string_view node() const { return process->setting("NCCL_HOSTID").value_or(process->host); }

  // Its rows of a table whose keys begin with the membership's index.
  template <class Row, class IndexOf>
  std::span<const Row> rows_of(const Table<Row>& table, IndexOf index_of) const {
    return {std::ranges::lower_bound(table, index, {}, index_of),
            std::ranges::upper_bound(table, index, {}, index_of)};
  }
};

// A communicator or a process group.
struct Communicator {
  std::uint64_t id = 0;
  std::string name;
  int size = 0;
  // Those whose data is there, by number.
  std::vector<Member> members;
  // The members count their operations alike, so one that a member lacks is really missing.
  bool counts_agree = true;
  // A sequence number means the same operation on each member.
  bool sequences_agree = true;
  // Of a rendezvous: a member of the communicator that its call was made on, or null.
  const Member* parent = nullptr;

  const Library& library() const { return *members.front().library; }
  CommunicatorKind kind() const { return members.front().communicator_kind; }
  bool is_rendezvous() const { return members.front().is_rendezvous; }
  bool is_placeholder() const { return members.front().is_placeholder; }
  // Whether it has calls. PyTorch's default group has none of its own if they go to NCCL or MPI.
  bool is_used() const;
  bool lacks_members() const { return std::ssize(members) < size; }
  // Whether this is a rendezvous whose missing members are unknown.
  bool awaits_unknown_ranks() const { return is_rendezvous() && lacks_members(); }
  const Member* find(int number) const;
  // The numbers of those whose data is not there.
  std::vector<int> missing_members() const;
};

struct Rank {
  // The world rank.
  int number = 0;
  const Process* process = nullptr;
  std::string bus_id;
  std::vector<const Member*> memberships;
  // The recent and the unfinished ones, in the order in which the GPU gets them.
  std::vector<Operation> operations;
  std::vector<Transfer> transfers;
  // In the order of their keys.
  std::vector<LinkSpeed> links;

  // Its process's earlier calls, and its own listed ones whose wait was over before `limit`.
  Table<CallTotal> totals_until(Nanoseconds limit) const;
};

// Its parts point at each other, so it can be moved but not copied.
struct Job {
  std::vector<std::unique_ptr<Process>> processes;
  // By number.
  std::vector<Rank> ranks;
  // By time of creation.
  std::vector<Communicator> communicators;
  // World ranks that some communicator has, but of which there is no data.
  std::vector<int> missing_ranks;
  int world_size = 0;
  Nanoseconds started = 0;
  Nanoseconds last_observed = 0;
  bool running = false;

  const Communicator& communicator_of(const Operation& operation) const {
    return communicators[operation.communicator];
  }
  // 0 without an agent.
  Nanoseconds stall_after() const { return processes.front()->stall_after; }
  bool is_watched() const { return processes.front()->is_watched; }
  // By `--on-stall kill`.
  bool was_killed() const;
  // Whether a number in the communicator is a world rank, also for members that are not seen.
  bool is_world(const Communicator& communicator) const;
  std::vector<int> numbers_of(const std::vector<RankIndex>& indexes) const;
  // Of all ranks together.
  std::uint64_t calls_made() const;
  ProcessLosses losses() const;
};

// Any process that ran beside a job, such as its launcher.
struct OtherProcess {
  std::string host;
  std::int32_t pid = 0;
  std::int32_t parent = 0;
  std::string name;
  // When it began to be watched.
  Nanoseconds watched_from = 0;
  Nanoseconds ended = 0;
  std::int32_t wait_status = kUnknownStatus;
};

}  // namespace ringside
