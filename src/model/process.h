// A process of the job, and what its source can say of it. Times are as in operation.h.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/types/digest.h"
#include "base/types/gpu_state.h"
#include "base/types/python.h"
#include "base/types/setup.h"
#include "base/types/stacks.h"
#include "base/types/stall.h"
#include "base/types/timing.h"
#include "base/types/totals.h"

namespace ringside {

// How a communication library behaves, as far as the rules depend on it.
struct Library {
  const char* name = "the library";
  bool uses_gpus = false;
  // Sends and receives pair up by tag, in any order, and may be buffered or cancelled. Otherwise
  // they pair up by order, and must agree in size.
  bool matches_by_tag = false;
  // Such messages have the types and, once they have arrived, the sizes and tags of their data.
  bool has_typed_messages = false;
  // Operations may finish on a communicator that has been closed.
  bool finishes_after_closing = false;
  // A collective with a count per rank has a name of its own, as in Gatherv.
  bool names_uneven_calls = false;
  // Where its jobs can hang without a recorded call, to follow "a hang"; "" if nowhere.
  const char* unrecorded_waits = "";
  // Its own advice for findings, where the usual does not fit.
  const char* against_deadlock = nullptr;
  const char* if_unexplained = nullptr;
  const char* if_left = nullptr;
};

inline constexpr Library kPlainLibrary;

// A call that creates, closes or manages a communicator; or any call that failed.
struct BlockingCall {
  // What closing a communicator waits for.
  enum class Awaits : std::uint8_t {
    kNothing,
    // Graphs that have captured its operations.
    kGraphs,
    // Its other members on the node, until they close it or exit.
    kNode,
    // The same, and a member that exits is missed for ever.
    kNodeBarrier,
  };

  std::string name;
  ApiAction action = ApiAction::kCommunicate;
  Awaits awaits = Awaits::kNothing;
  // The membership that it was made on, or -1.
  int membership = -1;
  // Of kCreate and kCollective: an id that all who must join it share, this one's number, and how
  // many they are. The size is 0 where that is not known.
  std::uint64_t rendezvous = 0;
  std::int32_t number = 0;
  std::int32_t size = 0;
  Nanoseconds began = 0;
  Nanoseconds returned = 0;
  // The call has returned, but the library is still at work.
  bool in_background = false;
  // Of kAwaitKeys.
  std::string keys{};
  // Of a pending kCreate: the process group that it is for, or "".
  std::string group{};
  // The library's own number, of which 0 is success, and its words for that.
  std::int32_t result = 0;
  std::string message{};
  std::int32_t thread = 0;
  std::uint16_t site = 0;

  bool is_pending() const { return returned == 0; }
  bool has_failed() const { return returned != 0 && result != 0; }
  bool closes() const { return ringside::closes(action); }
  bool waits_for_keys() const { return action == ApiAction::kAwaitKeys; }
  bool waits_for_node() const { return awaits >= Awaits::kNode; }
  bool waits_for_graphs() const { return awaits == Awaits::kGraphs; }
};

struct Node : NodeSurvey {
  // Its hardware as a topology file. Nodes are many and mostly alike, so it is unpacked on demand.
  std::function<std::string()> topology_xml;
};

// What could not be recorded.
struct ProcessLosses {
  std::uint64_t communicators = 0;
  // Long closed, and dropped to make room.
  std::uint64_t old_communicators = 0;
  // Without a sequence number.
  std::uint64_t unmatched_calls = 0;
  // They are only counted.
  std::uint64_t calls = 0;
  std::uint64_t transfers = 0;
};

// Why a process ended, where its source can tell that by other means than the times of the ends.
enum class EndCause : std::uint8_t { kUnknown, kItself, kOthers };

// What a library has logged of its network.
struct LoggedNetwork {
  // "Socket", "IB" or a plugin's name; "" if it has not said.
  std::string name;
  std::optional<int> rdma_ports;
  bool has_connections = false;
  bool uses_gpu_direct = false;
};

struct Process {
  // Not 0.
  std::uint64_t id = 0;
  // Where its data was read from.
  Path source{};
  std::string host{};
  std::string boot{};
  std::int32_t pid = 0;
  // The variables that matter, as NAME=VALUE entries that each end in a NUL.
  std::string environment{};
  // Tells apart the jobs of launchers that give them no id.
  std::uint64_t launcher = 0;

  const Library* library = &kPlainLibrary;
  Vendor vendor = Vendor::kUnknown;
  int library_version = 0;
  int plugin_interface = 0;
  // "NCCL 2.28.9"
  std::string library_release{};
  // The starts and ends of operations on its GPU are looked for.
  bool watches_gpu = true;
  // A launcher gave it a rank, but it has not used any library.
  bool is_bystander = false;
  // False if nothing shows whether it is in a call.
  bool sees_waits = true;
  // False if it was not recorded as it ran, but has left files behind or was looked at from
  // outside. Its times then only say how long it waited, and may not say that.
  bool is_watched = true;
  // Its source says that its wait is a stall, however long that has lasted.
  bool reports_stall = false;
  // Why a verdict on it may be wrong, as a clause; "" if its data is exact.
  const char* caveat = "";

  Nanoseconds started = 0;
  // It is known to have lived until then, and all that it did until then is known.
  Nanoseconds observed = 0;
  // It ended between `ended` and `ended + end_slack`.
  Nanoseconds ended = 0;
  Nanoseconds end_slack = 0;
  std::int32_t wait_status = kUnknownStatus;
  EndCause end_cause = EndCause::kUnknown;
  // The kernel killed it for lack of memory.
  bool out_of_memory = false;
  // The first error that one of its GPUs reported, or 0.
  std::uint32_t xid = 0;
  // An error that has stopped one of its communicators, and that no other rank can have caused by
  // failing. The text is a constant.
  std::string_view library_error{};
  // Alive, but its threads do not run: stopped by a signal, a debugger or a cgroup freezer.
  bool frozen = false;
  // It was running when its data was read; and on this machine.
  bool running = false;
  bool running_here = false;

  // These come from its agent, and are 0 without one: when the agent was first and last told to end
  // the job, when it ended the job itself, and its --stall-after.
  Nanoseconds signalled = 0;
  Nanoseconds last_signalled = 0;
  Nanoseconds killed = 0;
  Nanoseconds stall_after = 0;
  // The agents of a very large job write less often.
  Nanoseconds extra_lag = 0;

  // What the builder added to its host's clock to get the job's. That is right at `clock_anchor`,
  // and grows by `clock_drift` a second.
  Nanoseconds clock_correction = 0;
  Nanoseconds clock_anchor = 0;
  double clock_drift = 0;

  // The latest, oldest first.
  std::vector<BlockingCall> blocking_calls{};
  // All its operations are counted here. The keys name memberships by their indexes.
  Table<CallSeries> series{};
  Table<CallSeries> reductions{};
  // Its operations are all listed from this serial on. Most earlier ones are only in the totals.
  std::uint64_t listed_from = 1;
  Nanoseconds last_unlisted_end = 0;
  Table<CallTotal> earlier_calls{};
  Table<TrafficTotal> earlier_traffic{};
  OwnTimeTotal earlier_own_time{};
  Table<Milestone> milestones{};
  ProcessLosses losses{};

  Table<SiteFrame> sites{};
  StackSnapshot snapshot{};
  // These two include other processes that it waits for.
  Table<StackFrame> frames{};
  Table<ThreadRecord> threads{};
  // The latest.
  Table<RaisedException> exceptions{};
  Table<Pause> pauses{};
  // Null if its GPU is not known to be held up in one.
  std::shared_ptr<const PendingKernel> kernel{};
  ProcessSetup setup{};
  LoggedNetwork network{};
  // Null if nobody has described its node.
  std::shared_ptr<const Node> node{};

  Nanoseconds without_drift(Nanoseconds time) const {
    return time + static_cast<Nanoseconds>(clock_drift * static_cast<double>(time - clock_anchor));
  }

  // It has not ended, and its data stops more than `allowance` before `time`, beyond its agent's
  // lag.
  bool is_stale_at(Nanoseconds time, Nanoseconds allowance = kLongestDelay) const {
    return ended == 0 && time - observed > allowance + extra_lag;
  }
  // `now` is by its own clock.
  bool seems_to_run_at(Nanoseconds now) const {
    return ended == 0 && std::abs(now - observed) < kLongestDelay + extra_lag;
  }

  std::optional<std::string_view> setting(std::string_view name) const {
    return find_setting(environment, name);
  }
  std::optional<int> launcher_rank() const { return find_launcher_rank(environment); }
  std::optional<int> launcher_size() const;
  // Its latest call that failed, or that ended the job; or null.
  const BlockingCall* last_error() const;

  // The exception that has ended its program's main thread, or null.
  const RaisedException* uncaught_exception() const;
  void shift(Nanoseconds by);
};

}  // namespace ringside
