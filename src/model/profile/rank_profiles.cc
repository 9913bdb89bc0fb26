#include "model/profile/rank_profiles.h"

#include <fmt/format.h>

namespace ringside {
namespace {

using Stretches = std::vector<std::pair<Nanoseconds, Nanoseconds>>;

// Merges overlapping stretches, and returns the time that they cover.
Nanoseconds unite(Stretches& stretches) {
  std::ranges::sort(stretches);
  Stretches united;
  for (const auto& [begin, end] : stretches) {
    if (united.empty() || begin > united.back().second) united.emplace_back(begin, end);
    united.back().second = std::max(united.back().second, end);
  }
  stretches = std::move(united);
  Nanoseconds covered = 0;
  for (const auto& [begin, end] : stretches) covered += end - begin;
  return covered;
}

GpuOverlap overlap_of(Stretches computing, Stretches communicating) {
  const Nanoseconds computed = unite(computing);
  const Nanoseconds communicated = unite(communicating);
  Stretches either = std::move(computing);
  either.insert(either.end(), communicating.begin(), communicating.end());
  const Nanoseconds busy = unite(either);
  return {busy - communicated, computed + communicated - busy, busy - computed,
          either.back().second - either.front().first - busy};
}

const std::string& attributed_function(const CallStack& innermost) {
  const CodeFrame* outside = nullptr;
  for (const CallStack* stack = &innermost; stack != nullptr; stack = stack->caller) {
    const CodePlace& place = stack->frame->place;
    if (place.language == Language::kPython) return stack->frame->label;
    const bool is_system = place.module.find("/libc.so") != std::string::npos ||
                           place.module.find("/libpthread") != std::string::npos ||
                           place.module.starts_with('[');
    if (outside == nullptr && !is_system) outside = stack->frame;
  }
  return (outside != nullptr ? outside : innermost.frame)->label;
}

}  // namespace

RankProfiles::RankProfiles(const Selection& selection) {
  nodes[0].name = names_.intern("all").id;
  for (const Rank& rank :
       selection.job != nullptr ? selection.job->ranks : std::span<const Rank>()) {
    communicating_.emplace(rank.process->host, rank.process->pid);
    gpu_ranks_[{rank.process->host, rank.process->pid, rank.bus_id}] = rank.number;
  }
  Timeline timeline(selection, *this);
  timeline.replay();
  // Launchers and the like are not compared with ranks.
  for (auto& [key, subject] : by_key_) {
    if (key.first == by_key_.begin()->first.first) subjects.push_back(std::move(subject));
  }
  std::ranges::stable_sort(gpus, {}, &Gpu::rank);
}

std::uint32_t RankProfiles::child(std::uint32_t parent, std::string_view name) {
  const std::uint32_t name_id = names_.intern(name).id;
  const auto [id, is_new] = node_ids_.intern(parent, name_id);
  if (is_new) nodes.push_back({parent, name_id});
  return id;
}

std::uint32_t RankProfiles::node_of(const CallStack& stack) {
  std::vector<const CallStack*> unknown;
  const CallStack* known = &stack;
  for (; known != nullptr && !stack_nodes_.contains(known->id); known = known->caller) {
    unknown.push_back(known);
  }
  std::uint32_t node = known != nullptr ? stack_nodes_[known->id] : 0;
  for (auto each = unknown.rbegin(); each != unknown.rend(); ++each) {
    node = stack_nodes_[(*each)->id] = child(node, (*each)->frame->label);
    nodes[node].is_python = (*each)->frame->place.language == Language::kPython;
  }
  return node;
}

void RankProfiles::add_with_callers(Times& times, std::uint32_t node, Nanoseconds time) const {
  if (time == 0) return;
  for (; node != 0; node = nodes[node].parent) times[node] += time;
  times[0] += time;
}

void RankProfiles::end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                              std::size_t index, Nanoseconds time, Ending /*ending*/) {
  std::uint32_t node = 0;
  for (const TimelineRegion& region : open.first(index + 1)) node = child(node, region.name);
  Times& times = totals_[thread.process->id].regions;
  times[node] += time - open[index].begin;
  if (index == 0) times[0] += time - open[index].begin;
}

void RankProfiles::add_range(const TimelineProcess& process, const TimelineRegion& range,
                             Nanoseconds end, Ending /*ending*/) {
  add_with_callers(totals_[process.id].regions, child(0, range.name), end - range.begin);
}

void RankProfiles::add_sample(const TimelineThread& thread, const StackSample& sample) {
  const bool is_main = thread.tid == thread.process->pid;
  if (sample.is_blocked && !is_main) return;
  StackTimes& times = totals_[thread.process->id].stacks[sample.stack];
  const Nanoseconds weight = sample.end - sample.begin;
  if (!sample.is_blocked) times.running += weight;
  if (is_main) (sample.is_blocked ? times.main_blocked : times.main_running) += weight;
}

void RankProfiles::add_gpu_activity(const TimelineGpuActivity& done) {
  const gpu::Activity& activity = done.activity;
  if (activity.kind != gpu::ActivityKind::kKernel || activity.end <= activity.begin) return;
  Kernels& kernels = totals_[done.process.id].kernels[activity.device];
  (is_communication_kernel(done.name) ? kernels.communicating : kernels.computing)
      .emplace_back(activity.begin, activity.end);
}

void RankProfiles::add_stacks(const TimelineProcess& process, const ProcessTotals& totals,
                              Subject& subject) {
  const bool is_beside_rank =
      communicating_.empty()
          ? process.rank && process.parent != nullptr && process.parent->rank == process.rank
          : !communicating_.contains({process.host, process.pid});
  Times& of_main = subject.times[is_beside_rank ? kOtherProcesses : kMainThread];
  for (const auto& [stack, times] : totals.stacks) {
    const std::uint32_t node = node_of(*stack);
    add_with_callers(subject.times[kRunning], node, times.running);
    add_with_callers(of_main, node, times.main_running);
    if (times.running > 0) running_in[attributed_function(*stack)] += times.running;
    if (times.main_blocked == 0) continue;
    add_with_callers(of_main, child(node, "[blocked]"), times.main_blocked);
    if (!is_beside_rank) blocked_in[attributed_function(*stack)] += times.main_blocked;
  }
}

void RankProfiles::add_gpus(const TimelineProcess& process, ProcessTotals& totals) {
  for (auto& [device, kernels] : totals.kernels) {
    const std::string bus = gpu::bus_id_text(device).data();
    const auto own = gpu_ranks_.find({process.host, process.pid, bus});
    const std::optional<int> rank = own != gpu_ranks_.end() ? own->second : process.rank;
    std::string label =
        rank ? fmt::format("rank {}", *rank) : fmt::format("{} {}", process.name, process.pid);
    if (own == gpu_ranks_.end() && totals.kernels.size() > 1) label += ", GPU " + bus;
    gpus.push_back(
        {rank, label, overlap_of(std::move(kernels.computing), std::move(kernels.communicating))});
  }
}

void RankProfiles::finish_process(const TimelineProcess& process) {
  auto entry = totals_.extract(process.id);
  if (entry.empty()) return;
  ProcessTotals& totals = entry.mapped();
  add_gpus(process, totals);
  if (totals.stacks.empty() && totals.regions.empty()) return;
  Subject& subject =
      by_key_[{!process.rank, process.rank ? *process.rank : std::int64_t{process.id}}];
  subject.rank = process.rank;
  subject.label = process.rank ? fmt::format("rank {}", *process.rank)
                               : fmt::format("{} {}", process.name, process.pid);
  add_stacks(process, totals, subject);
  for (const auto& [node, time] : totals.regions) subject.times[kRegions][node] += time;
}

}  // namespace ringside
