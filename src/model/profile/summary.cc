#include "model/profile/summary.h"

#include <fmt/format.h>

namespace ringside {
namespace {

void count_visit(ProfileEntry& entry, Nanoseconds duration, Ending ending) {
  entry.visits.add(duration);
  if (ending == Ending::kStillOpen || ending == Ending::kEndLost) ++entry.unfinished;
}

}  // namespace

std::uint32_t Summary::name(NameKind kind, std::uint64_t id) {
  const std::uint32_t number = name_ids_.intern(static_cast<std::uint64_t>(kind), id).id;
  names_.resize(name_ids_.size());
  return number;
}

std::uint32_t Summary::name(const TimelineRegion& region) {
  const std::uint32_t number =
      name(NameKind::kRegion, std::uint64_t{region_names_.intern(region.name).id} << 8 |
                                  static_cast<std::uint8_t>(region.category));
  if (!names_[number - 1].category) names_[number - 1] = {region.name, nullptr, region.category};
  return number;
}

std::uint32_t Summary::root(CallTree& tree, const TimelineProcess& process,
                            const TimelineThread* thread) {
  if (grouping_ == Grouping::kNone) return CallTree::kRoot;
  const std::uint32_t node = tree.child(CallTree::kRoot, name(NameKind::kProcess, process.id));
  return grouping_ == Grouping::kThread && thread != nullptr
             ? tree.child(node, name(NameKind::kThread, thread->id))
             : node;
}

void Summary::count_self_time(ThreadTally& tally, Nanoseconds time) {
  if (!tally.open_regions.empty()) {
    regions[tally.open_regions.back()].self += time - tally.last_change;
  }
  tally.last_change = time;
}

void Summary::begin_region(const TimelineThread& thread, const TimelineRegion& region) {
  ThreadTally& tally = tallies_[thread.id];
  count_self_time(tally, region.begin);
  const std::uint32_t parent = tally.open_regions.empty() ? root(regions, *thread.process, &thread)
                                                          : tally.open_regions.back();
  ProfileEntry& entry =
      regions[tally.open_regions.emplace_back(regions.child(parent, name(region)))];
  entry.first = std::min(entry.first, region.begin);
}

void Summary::end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                         std::size_t index, Nanoseconds time, Ending ending) {
  ThreadTally& tally = tallies_[thread.id];
  count_self_time(tally, time);
  count_visit(regions[tally.open_regions[index]], time - open[index].begin, ending);
  tally.open_regions.erase(tally.open_regions.begin() + static_cast<std::ptrdiff_t>(index));
}

void Summary::add_range(const TimelineProcess& process, const TimelineRegion& range,
                        Nanoseconds end, Ending ending) {
  ProfileEntry& entry = ranges[ranges.child(root(ranges, process, nullptr), name(range))];
  count_visit(entry, end - range.begin, ending);
  entry.self += end - range.begin;
}

void Summary::add_mark(const TimelineThread& /*thread*/, const TimelineMark& mark) {
  ++(mark.is_stray_end ? stray_ends : marks[std::string(mark.name)]);
}

void Summary::move_to(const TimelineThread& thread, ThreadTally& tally, const CallStack* stack) {
  CallTree& tree = (tally.is_blocked ? blocked : running).tree;
  const auto leave = [&] {
    tree[tally.visits.back().first].visits.add(tally.sampled_time - tally.visits.back().second);
    tally.visits.pop_back();
  };
  tally.path.move_to(stack, leave, [&](const CodeFrame& frame) {
    const std::uint32_t parent =
        tally.visits.empty() ? root(tree, *thread.process, &thread) : tally.visits.back().first;
    tally.visits.emplace_back(tree.child(parent, name(NameKind::kFunction, frame.function_id)),
                              tally.sampled_time);
  });
}

void Summary::add_sample(const TimelineThread& thread, const StackSample& sample) {
  ThreadTally& tally = tallies_[thread.id];
  if (tally.is_blocked != sample.is_blocked) move_to(thread, tally, nullptr);
  tally.is_blocked = sample.is_blocked;
  move_to(thread, tally, sample.stack);
  const Nanoseconds weight = sample.end - sample.begin;
  tally.sampled_time += weight;
  Samples& samples = sample.is_blocked ? blocked : running;
  ProfileEntry& innermost = samples.tree[tally.visits.back().first];
  innermost.self += weight;
  innermost.samples += sample.count;
  samples.count += sample.count;
  samples.whole += sample.is_whole ? sample.count : 0;
  samples.time += sample.is_blocked ? weight : sample.cpu_time;
  stack_times_.resize(std::max<std::size_t>(stack_times_.size(), sample.stack->id + 1));
  stack_times_[sample.stack->id] += weight;
}

void Summary::add_point(const TimelineSeries& series, Nanoseconds time, double value) {
  Measure& measure =
      measures.try_emplace(series.id, Measure{&series, value, value, value, value, time, time})
          .first->second;
  measure.minimum = std::min(measure.minimum, value);
  measure.maximum = std::max(measure.maximum, value);
  if (time < measure.last_time) return;
  measure.integral += measure.last * to_seconds(time - measure.last_time);
  measure.last = value;
  measure.last_time = time;
}

void Summary::finish_thread(const TimelineThread& thread) {
  move_to(thread, tallies_[thread.id], nullptr);
  tallies_.erase(thread.id);
  ++threads;
  if (grouping_ != Grouping::kThread) return;
  const std::uint32_t number = name(NameKind::kThread, thread.id);
  names_[number - 1].label = fmt::format("{} {}", thread.name, thread.tid);
}

void Summary::finish_process(const TimelineProcess& process) {
  processes.push_back(&process);
  if (grouping_ == Grouping::kNone) return;
  const std::uint32_t number = name(NameKind::kProcess, process.id);
  names_[number - 1].label = fmt::format("{} {}", process.label(), process.pid);
}

void Summary::add_up(Timeline& timeline) {
  timeline.replay();
  stack_times_.resize(timeline.stacks.size() + 1);
  std::vector<Nanoseconds> frame_times(timeline.frames.size() + 1);
  for (auto stack = timeline.stacks.rbegin(); stack != timeline.stacks.rend(); ++stack) {
    frame_times[stack->frame->id] += stack_times_[stack->id];
    if (stack->caller != nullptr) stack_times_[stack->caller->id] += stack_times_[stack->id];
  }
  for (const CodeFrame& frame : timeline.frames) {
    const std::uint32_t number = name(NameKind::kFunction, frame.function_id);
    Name& function = names_[number - 1];
    if (function.frame == nullptr || frame_times[frame.id] > frame_times[function.frame->id]) {
      function = {frame.label, &frame, {}};
    }
  }
}

}  // namespace ringside
