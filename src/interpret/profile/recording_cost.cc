#include "abi/ring.h"
#include "interpret/profile/replay.h"

namespace ringside {
namespace {

void add_files(const Path& folder, RecordingCost& cost) {
  for (const std::string& name : list_directory(folder)) {
    const std::uint64_t size = stored_size(folder / name);
    cost.bytes += size;
    if (!name.starts_with(kProfilePrefix)) cost.bytes_of_calls += size;
  }
}

std::uint64_t ring_memory_of(const Process& process) {
  if (process.is_bystander) return 0;
  return sizeof(Ring) - (process.vendor == Vendor::kRccl ? 0 : sizeof(Ring::rccl_operations));
}

}  // namespace

RecordingCost measure_cost(const ProfileSources& sources, const Timeline& timeline) {
  const Selection& selection = timeline.selection;
  RecordingCost cost;
  std::uint64_t failed_writes = 0;
  Nanoseconds used = 0;
  Nanoseconds lived = 0;
  for (const ProfileSource& source : sources.readable) {
    add_files(source.folder->path, cost);
    const AgentRecord& agent = source.folder->log.agent;
    failed_writes += agent.failed_writes;
    if (agent.cpu_time == 0 || agent.heartbeat <= agent.started) continue;
    ++cost.agents;
    used += agent.cpu_time;
    lived += agent.heartbeat - agent.started;
    cost.agent_memory = std::max(cost.agent_memory, agent.peak_memory);
  }
  if (lived > 0) cost.agent_load = to_seconds(used) / to_seconds(lived);

  ProcessLosses lost;
  if (selection.job != nullptr) {
    cost.calls = selection.job->calls_made();
    lost = selection.job->losses();
    for (const auto& process : selection.job->processes) {
      cost.ring_bytes = std::max(cost.ring_bytes, ring_memory_of(*process));
    }
  }
  TimelineProcess all;
  for (const TimelineProcess& process : timeline.processes) {
    all.lost_events += process.lost_events;
    all.lost_samples += process.lost_samples;
    all.dropped_gpu_activities += process.dropped_gpu_activities;
  }
  cost.losses = {{"calls", "call record", lost.calls},
                 {"communicators", "communicator", lost.communicators + lost.old_communicators},
                 {"lanes", "lane", lost.unmatched_calls},
                 {"proxy_operations", "proxy operation", lost.transfers},
                 {"events", "event", all.lost_events},
                 {"samples", "sample", all.lost_samples},
                 {"gpu_records", "GPU record", all.dropped_gpu_activities},
                 {"writes", "write", failed_writes},
                 {"files", "file", timeline.lost_files},
                 {"ranks", "rank", selection.missing_ranks().size()}};
  return cost;
}

}  // namespace ringside
