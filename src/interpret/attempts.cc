#include "interpret/attempts.h"

#include "base/parallel.h"
#include "interpret/mpi/mpi.h"
#include "interpret/nccl/nccl.h"
#include "interpret/rows.h"
#include "storage/cadence.h"
#include "storage/segment.h"

namespace ringside {

namespace {

std::shared_ptr<const Node> take_node(AgentLog& log) {
  if (log.node == NodeSurvey()) return nullptr;
  const auto unpack = [packed = std::exchange(log.node.facts.topology, {})] {
    std::string_view segment = packed;
    return take_segment(segment).value_or("");
  };
  return std::make_shared<const Node>(Node{std::move(log.node), unpack});
}

void add_agent(const Folder& folder, Process& process) {
  const AgentRecord& agent = folder.log.agent;
  process.source = folder.path;
  process.signalled = agent.signalled;
  process.last_signalled = agent.last_signalled;
  process.killed = agent.killed;
  shift_times(agent.epoch_offset, process.signalled, process.last_signalled, process.killed);
  process.stall_after = agent.stall_after;
  process.extra_lag = extra_lag_of(agent);
}

}  // namespace

std::vector<OtherProcess> Attempts::process_trees() const {
  std::vector<OtherProcess> processes;
  for (const Folder& folder : folders) {
    const AgentRecord& agent = folder.log.agent;
    for (const TreeRecord& row : folder.log.tree) {
      processes.push_back({agent.host, row.pid, row.parent, row.name,
                           agent.started + agent.epoch_offset, row.ended, row.wait_status});
      shift_times(agent.epoch_offset, processes.back().ended);
    }
  }
  return processes;
}

std::vector<const CausalRun*> Attempts::causal_runs() const {
  std::vector<const CausalRun*> runs;
  runs.reserve(folders.size());
  for (const Folder& folder : folders) runs.push_back(&folder.log.causal);
  return runs;
}

Attempts build_attempts(Recording recording) {
  Attempts attempts{{}, std::move(recording.folders), {}, {}};
  std::vector<ProcessLog*> logs;
  std::vector<ProcessBuilder> builders;
  std::vector<const Folder*> folders;
  bool has_device_events = false;
  for (Folder& folder : attempts.folders) {
    const std::shared_ptr<const Node> node = take_node(folder.log);
    for (auto& [id, log] : folder.log.processes) {
      // The same folder may have been copied in twice.
      if (log.identity.started == 0 || !attempts.logs.emplace(id, &log).second) continue;
      logs.push_back(&log);
      folders.push_back(&folder);
      builders.emplace_back(Process{.id = id, .node = node});
      has_device_events = has_device_events || log.status.kernel_seen != 0;
    }
  }
  mpi::infer_launchers(logs);
  for_each_in_parallel(logs.size(), [&](std::size_t index) {
    describe_process(*logs[index], builders[index]);
    add_agent(*folders[index], *builders[index].process);
  });
  nccl::add_transfers(logs, builders);
  const Nanoseconds now = epoch_now();
  for_each_in_parallel(logs.size(), [&](std::size_t index) {
    ProcessLog& log = *logs[index];
    ProcessBuilder& builder = builders[index];
    add_operations(log, builder);
    nccl::find_states(log, has_device_events, builder);
    log.calls = {};
    builder.shift(log.identity.epoch_offset);
    Process& process = *builder.process;
    process.running_here = recording.running_here.contains(process.id);
    process.running = process.running_here || process.seems_to_run_at(now);
  });
  for (const ProcessBuilder& each : builders) {
    if (each.process->snapshot.first_taken != 0) attempts.snapshots.push_back(*each.process);
  }
  attempts.jobs = build_jobs(std::move(builders));
  return attempts;
}

}  // namespace ringside
