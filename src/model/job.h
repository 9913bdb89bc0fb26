// One attempt of a job: its ranks and communicators, with every time on one clock.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/log.h"
#include "support/files.h"

namespace ringside {

// Indexes into Job::ranks and Job::communicators.
using RankIndex = int;
using CommunicatorIndex = int;

// In an environment as IdentityRecord has it.
std::optional<std::string_view> find_setting(std::string_view environment, std::string_view name);
std::optional<int> find_launcher_rank(std::string_view environment);

struct Process {
  std::uint64_t id = 0;
  Path folder;
  // Its times, and the three below, are nanoseconds since the epoch by the job's clock.
  ProcessLog log;
  // Its agent's; null if that did not record its node.
  std::shared_ptr<const NodeLog> node;
  // From its agent; 0 if it had none, or that did not happen.
  Nanoseconds signalled = 0;
  Nanoseconds last_signalled = 0;
  Nanoseconds killed = 0;
  Nanoseconds stall_after = 0;
  // The agents of a very large job write less often.
  Nanoseconds extra_lag = 0;
  // What was added to its own host's clock to get the job's.
  Nanoseconds clock_correction = 0;
  // That is right at `clock_anchor`, and grows by `clock_drift` a second.
  Nanoseconds clock_anchor = 0;
  double clock_drift = 0;
  // It was running when the recording was read.
  bool running = false;
  bool running_here = false;

  Nanoseconds without_drift(Nanoseconds time) const {
    return time + static_cast<Nanoseconds>(clock_drift * static_cast<double>(time - clock_anchor));
  }

  // The value of a kept environment variable.
  std::optional<std::string_view> setting(std::string_view name) const;
  std::optional<int> launcher_rank() const;
  std::optional<int> launcher_size() const;
};

// Its latest call that the library answered with an error, or that was MPI_Abort; or null.
const ApiRecord* last_error_of(const Process& process);

struct Member {
  // Its rank within the communicator.
  int number = 0;
  RankIndex rank = -1;
  const Process* process = nullptr;
  const CommunicatorRecord* record = nullptr;

  LaneKey lane(LaneKind kind, int peer = 0) const { return {record->index, kind, peer}; }
  // Its lane for the partners of what `caller` makes in a lane of this kind.
  LaneKey partner_lane(LaneKind kind, const Member& caller) const;

  // Of a communicator that is made up for a blocking call: that call. Null if it has not joined.
  const ApiRecord* blocking_call() const;
  // Its first call to finalize, destroy or abort the communicator, or null.
  const ApiRecord* closing_call() const;
  // The call may wait for the other ranks, so its start counts. 0 if it has not begun.
  Nanoseconds began_closing() const;
  // What the library takes to be its node.
  std::string node() const;
};

// The member's rows of a table whose keys begin with the communicator's index.
template <class Row, class IndexOf>
std::span<const Row> rows_of(const Member& member, const Table<Row>& table, IndexOf index_of) {
  const auto first_beyond = [&](int index) {
    return std::partition_point(table.begin(), table.end(), [&](const Row& row) {
      return std::invoke(index_of, row) <= index;
    });
  };
  return {first_beyond(member.record->index - 1), first_beyond(member.record->index)};
}

// The member's lanes: its collectives, then its sends and its receives by peer.
std::span<const LaneRecord> lanes_of(const Member& member);

struct Communicator {
  std::uint64_t id = 0;
  std::string name;
  int size = 0;
  // Those whose data is there, by number.
  std::vector<Member> members;
  // The members count their calls alike, so that a call that one lacks is really missing.
  bool counts_agree = true;
  // And a position means the same call on each.
  bool positions_agree = true;

  Witness witness() const { return members.front().record->witness; }
  const Member* find(int number) const;
  // The member whose adapter carries what `runner` sends for `sender`. With PXN that is another.
  const Member& relay_of(const Member& sender, const Process& runner) const;
  // The numbers of those whose data is not there.
  std::vector<int> missing_members() const;
  // It is forming, and it cannot be told which ranks it still needs.
  bool awaits_unknown_ranks() const {
    return witness() == Witness::kForming && std::ssize(members) < size;
  }
};

// A rank's place in a communicator.
struct Seat {
  CommunicatorIndex communicator = 0;
  const Member* member = nullptr;
};

struct Call {
  const CallRecord* record = nullptr;
  Seat seat;
};

// A proxy operation on behalf of a rank. With PXN another process runs it.
struct Transfer {
  const ProxyRecord* record = nullptr;
  Seat seat;
  const Process* runner = nullptr;
};

struct Rank {
  // The world rank.
  int number = 0;
  const Process* process = nullptr;
  std::string bus_id;
  std::vector<Seat> seats;
  // Those in the window, in the order the GPU gets them.
  std::vector<Call> calls;
  std::vector<Transfer> transfers;
};

// Its parts point at each other, so it can be moved but not copied.
struct Job {
  std::vector<std::unique_ptr<Process>> processes;
  // By number.
  std::vector<Rank> ranks;
  // By time of creation.
  std::vector<Communicator> communicators;
  // World ranks that some communicator has, but the recording does not.
  std::vector<int> missing_ranks;
  int world_size = 0;
  Nanoseconds started = 0;
  Nanoseconds last_observed = 0;
  bool running = false;

  // By `--on-stall kill`.
  bool was_killed() const;
  // Whether a number in the communicator is a world rank, also for members that are not seen.
  bool is_world(const Communicator& communicator) const;
  // Of a communicator that is made up for a blocking call: a seat in the one that it was made on.
  const Seat* parent_of(const Communicator& made_up) const;
  std::vector<int> numbers_of(const std::vector<RankIndex>& indexes) const;
};

}  // namespace ringside
