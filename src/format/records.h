// The rows of a recording's tables. `columns` lists a row's fields in their order on disk: append
// only, because a reader takes the columns it knows and gives absent ones their defaults.
// Times are CLOCK_MONOTONIC of the process or agent that the row belongs to.
#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "format/profile.h"
#include "format/proxy_line.h"
#include "format/ring.h"

namespace ringside {

inline constexpr std::int32_t kUnknownStatus = -1;

struct AgentRecord {
  std::string host;
  std::string boot;
  std::string ring_directory;
  Nanoseconds epoch_offset = 0;
  Nanoseconds started = 0;
  Nanoseconds heartbeat = 0;
  Nanoseconds stall_after = 0;
  // The first and the last time, of late, that `ringside run` was told to end by SIGTERM or the
  // like.
  Nanoseconds signalled = 0;
  Nanoseconds last_signalled = 0;
  // When `--on-stall kill` began to end the job.
  Nanoseconds killed = 0;
  std::uint64_t failed_writes = 0;
  // Its rings have been read for the last time.
  Flag finished = 0;
  Flag trace = 0;
  // Of `ringside run` itself, where it is started once per rank.
  std::int32_t launcher_rank = -1;
  // Of the agent's process, until `heartbeat`; 0 if unknown. The bytes include those of the rings
  // that it has read, which it shares with the job.
  Nanoseconds cpu_time = 0;
  std::uint64_t peak_memory = 0;
  // How much of the history goes with these tables; the rest repeats their rows. -1 for all.
  std::int64_t history_size = -1;
  // Ended long ago and forgotten; and those whose ring could not be read.
  std::uint64_t processes_dropped = 0;
  std::uint64_t processes_unread = 0;
  // 0 for the usual.
  Nanoseconds save_period = 0;

  static std::uint64_t key() { return 0; }
  static void columns(auto& row, auto&& each) {
    each(row.host, row.boot, row.ring_directory, row.epoch_offset, row.started, row.heartbeat,
         row.stall_after, row.signalled, row.last_signalled, row.killed, row.failed_writes,
         row.finished, row.trace, row.launcher_rank, row.cpu_time, row.peak_memory,
         row.history_size, row.processes_dropped, row.processes_unread, row.save_period);
  }
  bool operator==(const AgentRecord&) const = default;
};

// Any process under `ringside run`, whether or not it communicates.
struct TreeRecord {
  std::uint64_t serial = 0;
  std::int32_t pid = 0;
  std::int32_t parent = 0;
  std::string name;
  Nanoseconds first_seen = 0;
  Nanoseconds ended = 0;
  std::int32_t wait_status = kUnknownStatus;

  std::uint64_t key() const { return serial; }
  static void columns(auto& row, auto&& each) {
    each(row.serial, row.pid, row.parent, row.name, row.first_seen, row.ended, row.wait_status);
  }
  bool operator==(const TreeRecord&) const = default;
};

// Who a process is.
struct IdentityRecord {
  // In the agent's PID namespace where it could be found there, else in the process's own.
  std::int32_t pid = 0;
  std::string host;
  std::string boot;
  // As in RingIdentity.
  std::string environment;
  Nanoseconds started = 0;
  Nanoseconds epoch_offset = 0;
  std::int32_t library_version = 0;
  Vendor vendor = Vendor::kUnknown;
  std::uint8_t abi = 0;
  // It has no ring. A launcher gave it a rank, and the agent watches it in case it never joins.
  Flag is_bystander = 0;
  // A hash of the address of MPICH's launcher, which gives its jobs no id; 0 if there is none.
  std::uint64_t launcher = 0;

  static std::uint64_t key() { return 0; }
  static void columns(auto& row, auto&& each) {
    each(row.pid, row.host, row.boot, row.environment, row.started, row.epoch_offset,
         row.library_version, row.vendor, row.abi, row.is_bystander, row.launcher);
  }
  bool operator==(const IdentityRecord&) const = default;
};

struct StatusRecord {
  // The process is known to have lived until then, and all it did until then is in its tables.
  Nanoseconds observed = 0;
  // It ended between `ended` and `ended + end_slack`.
  Nanoseconds ended = 0;
  Nanoseconds end_slack = 0;
  std::int32_t wait_status = kUnknownStatus;
  // Alive, but its threads do not run: stopped by a signal, a debugger or a cgroup freezer.
  Flag frozen = 0;
  KernelEvents kernel_events = KernelEvents::kOn;
  Flag kernel_seen = 0;
  Losses losses;
  // Overwritten in the ring before they were read. They still count in their lanes.
  std::uint64_t calls_missed = 0;
  // Where reading the ring goes on: the last call taken, and the end time of the last finished
  // proxy operations taken.
  std::uint64_t calls_read = 0;
  Nanoseconds proxies_read = 0;
  // As in RingStatus.
  std::uint32_t communicators_reused = 0;
  Nanoseconds overwritten_call_ended = 0;

  static std::uint64_t key() { return 0; }
  static void columns(auto& row, auto&& each) {
    each(row.observed, row.ended, row.end_slack, row.wait_status, row.frozen, row.kernel_events,
         row.kernel_seen, row.losses.communicators, row.losses.lanes, row.losses.proxy_operations,
         row.calls_missed, row.calls_read, row.proxies_read, row.communicators_reused,
         row.overwritten_call_ended);
  }
  bool operator==(const StatusRecord&) const = default;
};

struct CommunicatorRecord : CommunicatorSlot {
  std::uint16_t index = 0;

  std::uint64_t key() const { return index; }
  static void columns(auto& row, auto&& each) {
    each(row.index, row.id, row.created, row.closed, row.rank, row.size, row.nodes, row.thread,
         row.captured, row.replayed, row.replays_uncertain, row.lanes_incomplete, row.bus_id,
         row.name, row.witness);
  }
  bool operator==(const CommunicatorRecord&) const = default;
};

struct LaneRecord {
  LaneKey lane;
  std::uint64_t calls = 0;
  // Of fewer than `calls` if the ring was read in the middle of an update.
  Digest digest;

  std::uint64_t key() const { return lane.packed(); }
  static void columns(auto& row, auto&& each) {
    auto& digest = row.digest;
    each(row.lane.communicator, row.lane.kind, row.lane.peer, row.calls, digest.calls,
         digest.hashes, digest.codes.low, digest.codes.high, digest.squares.low,
         digest.squares.high, digest.moments.low, digest.moments.high);
  }
  bool operator==(const LaneRecord&) const = default;
};

struct CallRecord : CallSlot {
  // The ring has reused its slot, so nothing more will be learnt about it.
  Flag overwritten = 0;

  std::uint64_t bytes() const { return count * size_of(datatype); }

  std::uint64_t key() const { return serial; }
  static void columns(auto& row, auto&& each) {
    each(row.serial, row.position, row.count, row.issued, row.launched, row.kernel_started,
         row.kernel_ended, row.proxy_moved, row.device_started, row.device_ended, row.group,
         row.peer, row.thread, row.communicator, row.function, row.datatype, row.reduction,
         row.algorithm, row.protocol, row.channels, row.host_phase, row.expects_kernel, row.replay,
         row.ordered_by_launch, row.kernels_started, row.kernels_ended, row.proxies_queued,
         row.proxies_finished, row.moved_data, row.overwritten, row.given_reduction, row.site,
         row.on_host, row.nonblocking, row.uneven, row.detail, row.time_error_bits);
  }
  bool operator==(const CallRecord&) const = default;
};

struct ProxyRecord : ProxyOperation {
  std::uint64_t key() const { return serial; }
  static void columns(auto& row, auto&& each) {
    auto& rccl = row.rccl;
    each(row.serial, row.call, row.position, row.call_bytes, row.began, row.moved, row.last_posted,
         row.last_sent, row.counters.posted, row.counters.filled, row.counters.transmitted,
         row.counters.done, row.steps, row.chunk_bytes, row.step_bytes, row.origin, row.rank,
         row.peer, row.communicator, row.channel, row.is_send, row.phase, row.function,
         row.algorithm, row.protocol, row.window, row.last_counter, row.has_rccl_counters,
         rccl.communicator_id, rccl.operation, rccl.function, rccl.protocol, rccl.pattern,
         rccl.total_bytes, rccl.step_bytes, rccl.steps, rccl.counters, row.network_bytes,
         row.network_time);
  }
  bool operator==(const ProxyRecord&) const = default;
};

// The calls of one communicator, function and power of two in size that have left the window.
struct TotalRecord {
  std::uint16_t communicator = 0;
  Function function = Function::kUnknown;
  std::uint8_t size_class = 0;
  Flag uneven = 0;
  std::uint64_t calls = 0;
  std::uint64_t bytes = 0;
  // A call's wait runs from when it was next in line to its end. The first of a kind often includes
  // start-up, so `longest_wait` leaves it out, with those that waited beside it.
  Nanoseconds total_wait = 0;
  Nanoseconds first_wait = 0;
  Nanoseconds longest_wait = 0;
  // Of the first; 0 if unknown.
  std::uint64_t first_serial = 0;
  // The calls after the first whose times are not exact, and their part of `total_wait`.
  std::uint64_t untimed_calls = 0;
  Nanoseconds untimed_wait = 0;

  // The calls with exact times, and their wait. The first counts only if it is the only call.
  std::uint64_t timed_calls() const { return calls > 1 ? calls - 1 - untimed_calls : calls; }
  Nanoseconds timed_wait() const {
    return total_wait - untimed_wait - (calls > 1 ? first_wait : 0);
  }

  // The wait of all calls, if the others took as long as those that were timed.
  Nanoseconds estimated_wait() const {
    if (untimed_calls == 0 || timed_calls() == 0) return total_wait;
    const double share = static_cast<double>(untimed_calls) / static_cast<double>(timed_calls());
    const double untimed =
        std::min(static_cast<double>(timed_wait()) * share, static_cast<double>(untimed_wait));
    return total_wait - untimed_wait + static_cast<Nanoseconds>(untimed);
  }

  static TotalRecord for_call(const CallRecord& call) {
    return {call.communicator, call.function,
            static_cast<std::uint8_t>(std::bit_width(call.bytes())), call.uneven};
  }

  std::uint64_t key() const {
    return std::uint64_t{communicator} << 16 | static_cast<std::uint64_t>(function) << 8 |
           (uneven != 0 ? 128 : 0) | size_class;
  }
  static void columns(auto& row, auto&& each) {
    each(row.communicator, row.function, row.size_class, row.calls, row.bytes, row.total_wait,
         row.first_wait, row.longest_wait, row.uneven, row.first_serial, row.untimed_calls,
         row.untimed_wait);
  }
  bool operator==(const TotalRecord&) const = default;
};

// The bytes of the calls that have left the window, by communicator, function, and root or peer.
struct TrafficRecord {
  std::uint16_t communicator = 0;
  Function function = Function::kUnknown;
  Flag uneven = 0;
  // -1 without one.
  std::int32_t peer = -1;
  std::uint64_t bytes = 0;
  // Of uneven calls, whose `bytes` are those sent.
  std::uint64_t bytes_received = 0;

  static TrafficRecord of(const CallRecord& call) {
    const bool has_peer = has_root(call.function) || is_point_to_point(call.function);
    // The count of an MPI receive is its capacity until the message has arrived.
    const bool counts = call.on_host == 0 || call.kernel_finished();
    return {call.communicator,
            call.function,
            call.uneven,
            has_peer ? call.peer : -1,
            counts ? call.bytes() : 0,
            counts && call.uneven != 0 ? static_cast<std::uint64_t>(call.detail) : 0};
  }

  std::uint64_t key() const {
    return std::uint64_t{communicator} << 48 | static_cast<std::uint64_t>(function) << 40 |
           std::uint64_t{uneven} << 32 | static_cast<std::uint32_t>(peer);
  }
  static void columns(auto& row, auto&& each) {
    each(row.communicator, row.function, row.uneven, row.peer, row.bytes, row.bytes_received);
  }
  bool operator==(const TrafficRecord&) const = default;
};

struct ApiRecord : ApiSlot {
  bool is_pending() const { return returned == 0; }
  bool has_failed() const { return returned != 0 && result != 0; }
  bool closes() const {
    return action == ApiAction::kFinalize || action == ApiAction::kDestroy ||
           action == ApiAction::kAbort;
  }
  bool waits_for_graphs() const { return closes() && has_graphs != 0; }
  // NCCL's manual calls these collective within a node.
  bool waits_for_node() const { return closes() && action != ApiAction::kAbort && has_graphs == 0; }
  // A call whose partners are not known is a meeting of one.
  std::uint64_t meeting_of(std::uint64_t process) const {
    return size > 0 ? meeting : hash_pair(process, serial);
  }

  std::uint64_t key() const { return serial; }
  static void columns(auto& row, auto&& each) {
    each(row.serial, row.began, row.returned, row.meeting, row.rank, row.size, row.result,
         row.thread, row.communicator, row.site, row.action, row.in_background, row.name,
         row.message, row.has_graphs);
  }
  bool operator==(const ApiRecord&) const = default;
};

// One frame of a call site.
struct SiteRecord {
  // Its index in the ring plus one.
  std::uint16_t id = 0;
  // An earlier site, or 0.
  std::uint16_t caller = 0;
  Language language = Language::kNative;
  // Of native code, these three are the agent's to fill in.
  std::string function;
  std::string file;
  std::int32_t line = 0;
  std::string module;
  // As the module was linked.
  std::uint64_t address = 0;

  std::uint64_t key() const { return id; }
  static void columns(auto& row, auto&& each) {
    each(row.id, row.caller, row.language, row.function, row.file, row.line, row.module,
         row.address);
  }
  bool operator==(const SiteRecord&) const = default;
};

// The latest time that a process's stacks were asked for.
struct SnapshotRecord {
  std::uint64_t request = 0;
  Nanoseconds taken = 0;
  // Why stacks are missing, if some are.
  std::string problem;
  // They show it waiting for requests; and it has been seen to, then or at any other time.
  Flag is_idle = 0;
  Flag is_server = 0;
  // When stacks last showed it busy after the ones before had shown it idle.
  Nanoseconds idle_until = 0;

  static std::uint64_t key() { return 0; }
  static void columns(auto& row, auto&& each) {
    each(row.request, row.taken, row.problem, row.is_idle, row.is_server, row.idle_until);
  }
  bool operator==(const SnapshotRecord&) const = default;
};

// What a thread of the job's own is blocked on, in the order of what that says of a server.
enum class ThreadWait : std::uint8_t {
  kOther,
  // A sleep as short as that between two polls of a queue.
  kPause,
  // A condition variable or the like, which another thread signals.
  kQueue,
  // A listening socket, a client's connection, or standard input.
  kRequests,
};

// Frames of one thread and language are adjacent, innermost first.
struct FrameRecord {
  std::uint32_t serial = 0;
  std::int32_t thread = 0;
  std::string thread_name;
  Language language = Language::kNative;
  std::string function;
  std::string file;
  std::int32_t line = 0;
  std::string module;
  // From the start of the module.
  std::uint64_t offset = 0;
  // In a thread's innermost native frame.
  ThreadWait wait = ThreadWait::kOther;

  std::uint64_t key() const { return serial; }
  static void columns(auto& row, auto&& each) {
    each(row.serial, row.thread, row.thread_name, row.language, row.function, row.file, row.line,
         row.module, row.offset, row.wait);
  }
  bool operator==(const FrameRecord&) const = default;
};

}  // namespace ringside
