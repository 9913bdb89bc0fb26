// Random jobs with a planted fault, and the verdict that each deserves.
#pragma once

#include <random>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/types/collectives.h"

namespace ringside::simulator {

enum class Library : std::uint8_t { kNccl, kMpi };

inline constexpr int kAnyRank = -1;

struct Operation {
  int communicator = 0;
  Function function = Function::kAllReduce;
  DataType datatype = DataType::kFloat32;
  std::uint64_t count = 0;
  // Root or peer, as a member of the communicator.
  int peer = 0;
  // The rest is MPI's.
  int tag = 0;
  Reduction reduction = Reduction::kUnknown;
  // The communicator that a creation gives this rank.
  int child = 0;
};

struct Group {
  std::vector<Operation> operations;
  // The host waits after it: for the GPU, or for all of its MPI requests.
  bool synchronizes = false;
  Nanoseconds host_delay = 0;
  Nanoseconds gpu_delay = 0;
  // Nothing that this rank sends in it arrives.
  bool link_is_down = false;
  // Its MPI calls only post requests.
  bool is_nonblocking = false;
};

enum class Fault : std::uint8_t {
  kNone,
  kKilledAtOnce,
  kSlowAndKilledAtOnce,
  kAbsent,
  kDead,
  kLeft,
  kGpuBlocked,
  kLinkStalled,
  kMismatch,
  kDeadlock,
  kUnmatchedP2p,
  kAbort,
  kSendCycle,
  kReceiveCycle,
  kUnmatchedSend,
  kUnmatchedReceive,
  kWrongTag,
  // The same three, where blocking calls then make the victims wait for each other too.
  kUnmatchedSendInShift,
  kUnmatchedReceiveInShift,
  kWrongTagBeforeShift,
  kUnmatchedWildcard,
  kAbsentFromCreation,
  kSkippedCreation,
};

struct Recipe {
  const char* name = "";
  Library library = Library::kNccl;
  Fault fault = Fault::kNone;
};

// Every fault, with each library that can have it.
std::span<const Recipe> recipes();

// What becomes of a job that hangs.
enum class Aftermath : std::uint8_t { kStillRunning, kKilled, kAbortedByWatchdog };

struct Scenario {
  Library library = Library::kNccl;
  Fault fault = Fault::kNone;
  int culprit = 0;
  int ranks_per_host = 1;
  bool proxy_events = false;
  bool kernel_events = true;
  bool launcher_gives_ranks = false;
  Aftermath aftermath = Aftermath::kStillRunning;
  // World ranks, by member.
  std::vector<std::vector<int>> communicators;
  // By rank.
  std::vector<std::vector<Group>> programs;
  // For faults that kill: the culprit is about to issue this group.
  std::size_t fatal_group = 0;

  // "" for none.
  std::string expected_kind;
  std::vector<int> expected_culprits;

  int rank_count() const { return static_cast<int>(programs.size()); }
};

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  // The standard distributions differ between libraries, and a seed should mean one job everywhere.
  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool toss() { return between(0, 1) == 1; }
  Nanoseconds milliseconds(int low, int high) { return between(low, high) * kMillisecond; }

 private:
  std::mt19937_64 engine_;
};

// A job of at least 2 ranks. With NCCL it is tensor, data and pipeline parallel; with MPI, a
// solver.
Scenario make_scenario(const Recipe& recipe, Dice& dice, int most_ranks = 64);

}  // namespace ringside::simulator
