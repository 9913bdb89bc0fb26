#include "analysis/slow/profile_comparison.h"

#include <algorithm>

#include "base/text.h"
#include "base/types/device_metrics.h"
#include "model/profile/rank_profiles.h"

namespace ringside {
namespace {

// Outermost first.
std::vector<const CodeFrame*> relevant_frames(const CallStack* stack) {
  std::vector<const CodeFrame*> frames;
  for (const CallStack* each = stack; each != nullptr; each = each->caller) {
    frames.push_back(each->frame);
  }
  const auto is_python = [](const CodeFrame* frame) {
    return frame->place.language == Language::kPython;
  };
  if (std::ranges::any_of(frames, is_python)) {
    frames.erase(std::remove_if(frames.begin() + 1, frames.end(), std::not_fn(is_python)),
                 frames.end());
  }
  return {frames.rbegin(), frames.rend()};
}

}  // namespace

ProfileComparison::ProfileComparison(const Job& job, const Slowness& slowness, Nanoseconds origin)
    : late_rank_(job.ranks[slowness.latest].number) {
  std::vector<RankIndex> indexes = slowness.peers;
  indexes.push_back(slowness.latest);
  for (const RankIndex index : indexes) {
    const Rank& rank = job.ranks[index];
    ranks_[rank.number] = &rank;
    for (const Operation& call : rank.operations) {
      if (!call.replay) calling_threads_.emplace(rank.number, call.thread);
    }
  }
  for (const auto& [begin, end] : slowness.gaps) {
    periods_.emplace_back(begin - origin, end - origin);
  }
}

ProfileComparison::Shares ProfileComparison::whole() const {
  const double time = std::max(overlap(-kNever, kNever), 1.0);
  return {time, time * static_cast<double>(ranks_.size() - 1)};
}

ProfileComparison::Shares ProfileComparison::mean_of(std::string_view series) const {
  const auto found = means_.find(series);
  if (found == means_.end()) return {};
  const auto& [sum, time] = found->second;
  return time.own > 0 && time.usual > 0 ? Shares{sum.own / time.own, sum.usual / time.usual}
                                        : Shares();
}

double ProfileComparison::overlap(Nanoseconds begin, Nanoseconds end) const {
  Nanoseconds sum = 0;
  for (auto period = std::partition_point(periods_.begin(), periods_.end(),
                                          [&](const auto& each) { return each.second <= begin; });
       period != periods_.end() && period->first < end; ++period) {
    sum += std::max<Nanoseconds>(std::min(end, period->second) - std::max(begin, period->first), 0);
  }
  return static_cast<double>(sum);
}

double ProfileComparison::Shares::*ProfileComparison::side_of(std::optional<int> rank) const {
  if (!rank || !ranks_.contains(*rank)) return nullptr;
  return *rank == late_rank_ ? &Shares::own : &Shares::usual;
}

bool ProfileComparison::is_ranks_own(const TimelineProcess& process) const {
  const auto rank = ranks_.find(process.rank.value_or(-1));
  return rank != ranks_.end() && rank->second->process->pid == process.pid;
}

void ProfileComparison::add_time(ByName& times, const TimelineProcess& process,
                                 std::string_view name, Nanoseconds begin, Nanoseconds end) const {
  const auto side = side_of(process.rank);
  const double time = side != nullptr ? overlap(begin, end) : 0;
  if (time > 0) times[std::string(name)].*side += time;
}

void ProfileComparison::end_region(const TimelineThread& thread,
                                   std::span<const TimelineRegion> open, std::size_t index,
                                   Nanoseconds time, Ending /*ending*/) {
  add_time(regions, *thread.process, open[index].name, open[index].begin, time);
}

void ProfileComparison::add_range(const TimelineProcess& process, const TimelineRegion& range,
                                  Nanoseconds end, Ending /*ending*/) {
  add_time(regions, process, range.name, range.begin, end);
}

void ProfileComparison::add_gpu_activity(const TimelineGpuActivity& done) {
  const gpu::ActivityKind kind = done.activity.kind;
  // Communication kernels are left out, since they are where the other ranks wait.
  if ((kind == gpu::ActivityKind::kKernel || kind == gpu::ActivityKind::kCopy) &&
      !is_communication_kernel(done.name)) {
    add_time(kernels, done.process, done.name, done.activity.begin, done.activity.end);
  }
}

void ProfileComparison::add_sample(const TimelineThread& thread, const StackSample& sample) {
  const TimelineProcess& process = *thread.process;
  const auto side = side_of(process.rank);
  const double time = side != nullptr ? overlap(sample.begin, sample.end) : 0;
  if (time == 0) return;
  // Other threads sleep or spin whatever the rank does, and not every rank has the same ones.
  const bool is_main = thread.tid == process.pid;
  if (!is_main && !calling_threads_.contains({process.rank.value_or(-1), thread.tid})) return;

  Stacks& stacks = is_ranks_own(process) ? of_rank : of_workers;
  if (is_main) stacks.whole.*side += time;
  std::uint32_t caller = 0;
  std::size_t depth = 0;
  for (const CodeFrame* frame : relevant_frames(sample.stack)) {
    const auto [id, is_new] = stacks.ids.intern(caller, frame->function_id);
    if (is_new) stacks.nodes.push_back({caller, depth, frame, 0, {}});
    Stacks::Node& node = stacks.nodes[id - 1];
    node.time.*side += time;
    if (side == &Shares::own) {
      // Boyer-Moore majority vote for the function's most sampled line.
      node.lead += node.frame == frame ? time : -time;
      if (node.lead < 0) node.frame = frame;
      node.lead = std::abs(node.lead);
    }
    caller = id;
    ++depth;
  }
}

void ProfileComparison::add_to_mean(const Point& point, Nanoseconds end, double value) {
  const TimelineSeries& series = *point.series;
  const double time = overlap(point.time, end);
  const auto add = [&](std::optional<int> rank, std::string_view name) {
    if (const auto side = side_of(rank)) {
      Mean& mean = means_[std::string(name)];
      mean.sum.*side += value * time;
      mean.time.*side += time;
    }
  };
  if (series.device != nullptr) {
    const std::size_t prefix = kDeviceSeriesPrefix.size() + series.device->bus_id.size() + 1;
    for (const int rank : series.device->ranks) {
      add(rank, std::string_view(series.name).substr(std::min(prefix, series.name.size())));
    }
  } else if (series.process != nullptr && series.is_polled && is_ranks_own(*series.process)) {
    add(series.process->rank, series.name);
  }
}

void ProfileComparison::add_point(const TimelineSeries& series, Nanoseconds time, double value) {
  const Point last = std::exchange(last_points_[series.id], {&series, time, value});
  if (last.series == nullptr || time <= last.time) return;
  add_to_mean(last, time,
              series.is_total ? (value - last.value) / to_seconds(time - last.time) : last.value);
}

// A series has no point while its value stays the same.
void ProfileComparison::finish_process(const TimelineProcess& process) {
  std::erase_if(last_points_, [&](const auto& entry) {
    const Point& last = entry.second;
    if (last.series->host != process.host) return false;
    add_to_mean(last, kNever, last.series->is_total ? 0 : last.value);
    return true;
  });
}

}  // namespace ringside
