#include "model/profile/recording_cost.h"

#include "support/text.h"

namespace ringside {
namespace {

void add_files(const Path& folder, RecordingCost& cost) {
  for (const std::string& name : list_directory(folder)) {
    const std::uint64_t size = stored_size(folder / name);
    cost.bytes += size;
    if (!name.starts_with(kProfilePrefix)) cost.bytes_of_calls += size;
  }
}

std::uint64_t ring_memory_of(const IdentityRecord& identity) {
  if (identity.is_bystander != 0) return 0;
  return sizeof(Ring) - (identity.vendor == Vendor::kRccl ? 0 : sizeof(Ring::rccl_operations));
}

}  // namespace

std::string RecordingCost::describe_losses() const {
  std::string text;
  for (const Loss& loss : losses) {
    if (loss.count > 0) text += (text.empty() ? "lost: " : ", ") + counted(loss.count, loss.what);
  }
  return text.empty() ? "nothing was lost" : text;
}

RecordingCost measure_cost(const Timeline& timeline) {
  const Selection& selection = timeline.selection;
  RecordingCost cost;
  std::uint64_t failed_writes = 0;
  Nanoseconds used = 0;
  Nanoseconds lived = 0;
  for (const Selection::Source& source : selection.sources) {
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

  Losses of_rings;
  std::uint64_t calls_missed = 0;
  for (std::size_t index = 0; selection.job != nullptr && index < selection.job->processes.size();
       ++index) {
    const ProcessLog& log = selection.job->processes[index]->log;
    for (const LaneRecord& lane : log.lanes) cost.calls += lane.calls;
    cost.ring_bytes = std::max(cost.ring_bytes, ring_memory_of(log.identity));
    calls_missed += log.status.calls_missed;
    of_rings.communicators += log.status.losses.communicators + log.status.communicators_reused;
    of_rings.lanes += log.status.losses.lanes;
    of_rings.proxy_operations += log.status.losses.proxy_operations;
  }
  TimelineProcess all;
  for (const TimelineProcess& process : timeline.processes) {
    all.lost_events += process.lost_events;
    all.lost_samples += process.lost_samples;
    all.dropped_gpu_activities += process.dropped_gpu_activities;
  }
  cost.losses = {{"calls", "call record", calls_missed},
                 {"communicators", "communicator", of_rings.communicators},
                 {"lanes", "lane", of_rings.lanes},
                 {"proxy_operations", "proxy operation", of_rings.proxy_operations},
                 {"events", "event", all.lost_events},
                 {"samples", "sample", all.lost_samples},
                 {"gpu_records", "GPU record", all.dropped_gpu_activities},
                 {"writes", "write", failed_writes},
                 {"files", "file", timeline.lost_files},
                 {"ranks", "rank", selection.missing_ranks().size()}};
  return cost;
}

}  // namespace ringside
