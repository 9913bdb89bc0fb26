// The rows of a recording's tables. `columns` lists a row's fields in their order on disk: append
// only, because a reader takes the columns it knows and gives absent ones their defaults.
// Times are CLOCK_MONOTONIC of the process or agent that the row belongs to.
#pragma once

#include <cstdint>
#include <string>

#include "abi/api_slots.h"
#include "abi/proxy_line.h"
#include "abi/slots.h"
#include "base/machine.h"
#include "base/types/stall.h"
#include "storage/profile.h"
#include "storage/shared_rows.h"

namespace ringside {

struct AgentRecord {
  std::string host;
  std::string boot;
  std::string ring_directory;
  Nanoseconds epoch_offset = 0;
  Nanoseconds started = 0;
  Nanoseconds heartbeat = 0;
  Nanoseconds stall_after = 0;
  // The first and last time in the latest shutdown that `ringside run` got SIGTERM or the like.
  Nanoseconds signalled = 0;
  Nanoseconds last_signalled = 0;
  // When `--on-stall kill` began to end the job.
  Nanoseconds killed = 0;
  std::uint64_t failed_writes = 0;
  // The agent's rings have been read for the last time.
  Flag finished = 0;
  Flag trace = 0;
  // The rank of `ringside run` itself, where it is started once per rank.
  std::int32_t launcher_rank = -1;
  // The agent's own cost until `heartbeat`; 0 if unknown. The memory includes the pages of the
  // rings that it has read, which it shares with the job.
  Nanoseconds cpu_time = 0;
  std::uint64_t peak_memory = 0;
  // The bytes of history that go with these tables; later bytes repeat their rows. -1 for all.
  std::int64_t history_size = -1;
  // Processes that ended long ago and were dropped, and those whose ring could not be read.
  std::uint64_t processes_dropped = 0;
  std::uint64_t processes_unread = 0;
  // 0 means kUsualSavePeriod.
  Nanoseconds save_period = 0;
  // What is not measured of the node's GPUs and why, as clauses without a full stop.
  std::string device_problem;

  Nanoseconds epoch_heartbeat() const { return heartbeat + epoch_offset; }

  static void columns(auto& row, auto&& each) {
    each(row.host, row.boot, row.ring_directory, row.epoch_offset, row.started, row.heartbeat,
         row.stall_after, row.signalled, row.last_signalled, row.killed, row.failed_writes,
         row.finished, row.trace, row.launcher_rank, row.cpu_time, row.peak_memory,
         row.history_size, row.processes_dropped, row.processes_unread, row.save_period,
         row.device_problem);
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
  // A bystander has a launcher's rank but no ring. The agent watches it in case it never joins.
  Flag is_bystander = 0;
  // A hash of the address of MPICH's launcher, which gives its jobs no id; 0 if there is none.
  std::uint64_t launcher = 0;
  // No launcher gave it the rank in `environment`, which follows the order of the node's pids.
  Flag is_rank_guessed = 0;

  static void columns(auto& row, auto&& each) {
    each(row.pid, row.host, row.boot, row.environment, row.started, row.epoch_offset,
         row.library_version, row.vendor, row.abi, row.is_bystander, row.launcher,
         row.is_rank_guessed);
  }
  bool operator==(const IdentityRecord&) const = default;
};

struct StatusRecord {
  // The process is known to have lived until then, and all it did until then is in its tables.
  Nanoseconds observed = 0;
  // The process ended between `ended` and `ended + end_slack`.
  Nanoseconds ended = 0;
  Nanoseconds end_slack = 0;
  std::int32_t wait_status = kUnknownStatus;
  // Alive, but its threads do not run: stopped by a signal, a debugger or a cgroup freezer.
  Flag frozen = 0;
  KernelEvents kernel_events = KernelEvents::kOn;
  Flag kernel_seen = 0;
  Losses losses;
  // Calls that were overwritten in the ring before they were read. Their series still count them.
  std::uint64_t calls_missed = 0;
  // Where the next drain resumes: the last call's serial, and the last proxy operation's end time.
  std::uint64_t calls_read = 0;
  Nanoseconds proxies_read = 0;
  // As in RingStatus.
  std::uint32_t communicators_reused = 0;
  Nanoseconds overwritten_call_ended = 0;
  // It got SIGKILL just as the kernel's out-of-memory killer killed a process.
  Flag out_of_memory = 0;
  // The first error that one of its GPUs reported, or 0.
  std::uint32_t xid = 0;

  static void columns(auto& row, auto&& each) {
    each(row.observed, row.ended, row.end_slack, row.wait_status, row.frozen, row.kernel_events,
         row.kernel_seen, row.losses.communicators, row.losses.lanes, row.losses.proxy_operations,
         row.calls_missed, row.calls_read, row.proxies_read, row.communicators_reused,
         row.overwritten_call_ended, row.out_of_memory, row.xid);
  }
  bool operator==(const StatusRecord&) const = default;
};

struct CommunicatorRecord : CommunicatorSlot {
  std::uint16_t index = 0;

  std::uint64_t key() const { return index; }
  static void columns(auto& row, auto&& each) {
    each(row.index, row.id, row.created, row.closed, row.rank, row.size, row.nodes, row.thread,
         row.captured, row.replayed, row.replays_uncertain, row.lanes_incomplete, row.bus_id,
         row.name, row.reported_by, row.kind);
  }
  bool operator==(const CommunicatorRecord&) const = default;
};

struct CallRecord : CallSlot {
  // The ring has reused the call's slot, so nothing more will be learnt about it.
  Flag overwritten = 0;

  std::uint64_t bytes() const { return count * size_of(datatype); }

  std::uint64_t key() const { return serial; }
  static void columns(auto& row, auto&& each) {
    each(row.serial, row.sequence, row.count, row.called, row.launched, row.kernel_started,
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
    each(row.serial, row.call, row.sequence, row.call_bytes, row.began, row.moved, row.last_posted,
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

struct ApiRecord : ApiSlot {
  bool is_pending() const { return returned == 0; }
  bool has_failed() const { return returned != 0 && result != 0; }
  // A call whose partners are unknown gets an id of its own.
  std::uint64_t rendezvous_of(std::uint64_t process) const {
    return size > 0 ? rendezvous : hash_pair(process, serial);
  }

  std::uint64_t key() const { return serial; }
  static void columns(auto& row, auto&& each) {
    each(row.serial, row.began, row.returned, row.rendezvous, row.rank, row.size, row.result,
         row.thread, row.communicator, row.site, row.action, row.in_background, row.name,
         row.message, row.has_graphs);
  }
  bool operator==(const ApiRecord&) const = default;
};

// The network times of the latest proxy operations of about one size, on one channel to or from one
// peer. Each link has two rows, so that the largest calls are followed beside the usual ones.
struct LinkRecord {
  // As in ProxySlot.
  std::uint32_t origin = 0;
  std::uint16_t communicator = 0;
  std::int32_t peer = 0;
  std::uint8_t channel = 0;
  Flag is_send = 0;
  Flag is_second = 0;
  // The size of the first of those operations, and the size and function of its call.
  std::uint32_t bytes = 0;
  std::uint64_t call_bytes = 0;
  Function function = Function::kUnknown;
  std::uint64_t operations = 0;
  // Operations of other sizes since the latest of this size.
  std::uint32_t passed_over = 0;
  Nanoseconds latest = 0;
  // Scaled to `bytes`. Operation n, from 0, is at n modulo the size.
  std::array<std::int64_t, 5> times{};

  bool has_size(std::uint32_t other) const { return are_of_one_size(bytes, other); }
  std::uint64_t key() const {
    return hash_pair(std::uint64_t{origin} << 16 | communicator,
                     static_cast<std::uint64_t>(peer) << 16 | std::uint64_t{channel} << 8 |
                         (is_send != 0 ? 2 : 0) | (is_second != 0 ? 1 : 0));
  }
  static void columns(auto& row, auto&& each) {
    each(row.origin, row.communicator, row.peer, row.channel, row.is_send, row.is_second, row.bytes,
         row.call_bytes, row.function, row.operations, row.passed_over, row.latest, row.times);
  }
  bool operator==(const LinkRecord&) const = default;
};

}  // namespace ringside
