// What one agent knows, as tables. The numbers in `tables` name them on disk: never reuse one.
#pragma once

#include <map>

#include "format/records.h"
#include "format/setup.h"
#include "format/table.h"
#include "format/timing.h"

namespace ringside {

struct ProcessLog {
  IdentityRecord identity;
  StatusRecord status;
  Table<CommunicatorRecord> communicators;
  Table<LaneRecord> lanes;
  // The window: recent calls, and older ones that have not finished.
  Table<CallRecord> calls;
  Table<TotalRecord> totals;
  // Those in progress, and the last few that finished.
  Table<ProxyRecord> proxy_operations;
  SnapshotRecord snapshot;
  Table<FrameRecord> frames;
  // The latest.
  Table<ApiRecord> api_calls;
  Table<SiteRecord> sites;
  // The lanes of kind kReductions.
  Table<LaneRecord> reductions;
  Table<TrafficRecord> traffic;
  SetupRecord setup;
  // Of the calls that have left the window.
  TallyRecord tally;
  Table<MilestoneRecord> milestones;
  Table<LinkRecord> links;

  std::int32_t largest_communicator() const {
    std::int32_t size = 1;
    for (const CommunicatorRecord& each : communicators) size = std::max(size, each.size);
    return size;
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
  }
  bool operator==(const ProcessLog&) const = default;
};

struct AgentLog {
  AgentRecord agent;
  Table<TreeRecord> tree;
  NodeLog node;
  Table<ProfileFileRecord> profile_files;
  // By RingIdentity::process_id.
  std::map<std::uint64_t, ProcessLog> processes;

  static void tables(auto&& each, auto&... logs) {
    each(1, logs.agent...);
    each(2, logs.tree...);
    each(3, logs.node.record...);
    each(4, logs.node.devices...);
    each(5, logs.profile_files...);
  }
  bool operator==(const AgentLog&) const = default;
};

}  // namespace ringside
