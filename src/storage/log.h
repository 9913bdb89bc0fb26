// What one agent knows, as tables. The numbers in `tables` name them on disk: never reuse one.
#pragma once

#include <map>

#include "base/types/causal.h"
#include "base/types/setup.h"
#include "base/types/table.h"
#include "base/types/timing.h"
#include "storage/records.h"

namespace ringside {

struct ProcessLog {
  IdentityRecord identity;
  StatusRecord status;
  Table<CommunicatorRecord> communicators;
  Table<CallSeries> lanes;
  // The window: recent calls, and older ones that have not finished.
  Table<CallRecord> calls;
  Table<CallTotal> totals;
  // Those in progress, and the last few that finished.
  Table<ProxyRecord> proxy_operations;
  StackSnapshot snapshot;
  Table<StackFrame> frames;
  // Only the latest blocking calls.
  Table<ApiRecord> api_calls;
  Table<SiteFrame> sites;
  // The series of kind kReductions.
  Table<CallSeries> reductions;
  Table<TrafficTotal> traffic;
  ProcessSetup setup;
  // Sums over the calls that have left the window.
  OwnTimeTotal tally;
  Table<Milestone> milestones;
  Table<LinkRecord> links;
  // These go with the frames.
  Table<ThreadRecord> threads;
  // Only the latest of these two.
  Table<RaisedException> exceptions;
  Table<Pause> pauses;
  PendingKernel kernel;

  std::int32_t largest_communicator() const {
    std::int32_t size = 1;
    for (const CommunicatorRecord& each : communicators) size = std::max(size, each.size);
    return size;
  }

  // Whether a row of this time belongs to an earlier communicator than the one that has its index.
  bool is_of_earlier_communicator(std::uint16_t index, Nanoseconds time) const {
    if (status.communicators_reused == 0) return false;
    const CommunicatorRecord* communicator = communicators.find(index);
    return communicator == nullptr || time < communicator->created;
  }

  // MPICH's launcher gives its jobs no id, so the probe gives all of them the same communicators.
  // The agent sees which launcher a process has, and that makes their ids differ.
  std::uint64_t id_in_job(const CommunicatorRecord& communicator) const {
    return communicator.id + (communicator.reported_by == ReportedBy::kMpi ? identity.launcher : 0);
  }
  std::uint64_t id_in_job(const ApiRecord& creation) const {
    const bool is_of_mpi = text_of(creation.name).find("MPI_") != std::string_view::npos;
    return creation.rendezvous + (is_of_mpi ? identity.launcher : 0);
  }

  // Calls `each(number, table of every log...)`.
  static void tables(auto&& each, auto&... logs) {
    each(16, logs.identity...);
    each(17, logs.status...);
    each(18, logs.communicators...);
    each(19, logs.lanes...);
    each(20, logs.calls...);
    each(21, logs.totals...);
    each(22, logs.proxy_operations...);
    each(23, logs.snapshot...);
    each(24, logs.frames...);
    each(25, logs.api_calls...);
    each(26, logs.sites...);
    each(27, logs.reductions...);
    each(28, logs.traffic...);
    each(29, logs.setup...);
    each(30, logs.milestones...);
    each(31, logs.links...);
    each(48, logs.tally...);
    each(49, logs.threads...);
    each(50, logs.exceptions...);
    each(51, logs.pauses...);
    each(52, logs.kernel...);
  }
  bool operator==(const ProcessLog&) const = default;
};

struct AgentLog {
  AgentRecord agent;
  Table<TreeRecord> tree;
  NodeSurvey node;
  Table<ProfileFileRecord> profile_files;
  CausalRun causal;
  // By RingIdentity::process_id.
  std::map<std::uint64_t, ProcessLog> processes;

  std::int32_t largest_communicator() const {
    std::int32_t size = 1;
    for (const auto& [id, each] : processes) size = std::max(size, each.largest_communicator());
    return size;
  }

  static void tables(auto&& each, auto&... logs) {
    each(1, logs.agent...);
    each(2, logs.tree...);
    each(3, logs.node.facts...);
    each(4, logs.node.devices...);
    each(5, logs.profile_files...);
    each(6, logs.causal.status...);
    each(7, logs.causal.places...);
    each(8, logs.causal.results...);
  }
  bool operator==(const AgentLog&) const = default;
};

}  // namespace ringside
