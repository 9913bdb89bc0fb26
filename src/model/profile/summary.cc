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

void Summary::count_self_time(ThreadState& state, Nanoseconds time) {
  if (!state.open_regions.empty()) {
    regions[state.open_regions.back()].self += time - state.last_change;
  }
  state.last_change = time;
}

void Summary::begin_region(const TimelineThread& thread, const TimelineRegion& region) {
  ThreadState& state = states_[thread.id];
  count_self_time(state, region.begin);
  const std::uint32_t parent = state.open_regions.empty() ? root(regions, *thread.process, &thread)
                                                          : state.open_regions.back();
  ProfileEntry& entry =
      regions[state.open_regions.emplace_back(regions.child(parent, name(region)))];
  entry.first = std::min(entry.first, region.begin);
}

void Summary::end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                         std::size_t index, Nanoseconds time, Ending ending) {
  ThreadState& state = states_[thread.id];
  count_self_time(state, time);
  count_visit(regions[state.open_regions[index]], time - open[index].begin, ending);
  runtimes.add(thread, open, index, time, ending);
  state.open_regions.erase(state.open_regions.begin() + static_cast<std::ptrdiff_t>(index));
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

void Summary::add_untimed_calls(const TimelineThread& thread, const std::string& function,
                                Category category, std::int64_t count) {
  std::int64_t& total = states_[thread.id].untimed_calls[name({0, function, category, 0, {}})];
  total = static_cast<std::int64_t>(static_cast<std::uint64_t>(total) + count);
}

void Summary::move_to(const TimelineThread& thread, ThreadState& state, const CallStack* stack) {
  CallTree& tree = (state.is_blocked ? blocked : running).tree;
  const auto leave = [&] {
    tree[state.visits.back().first].visits.add(state.sampled_time - state.visits.back().second);
    state.visits.pop_back();
  };
  state.path.move_to(stack, leave, [&](const CodeFrame& frame) {
    const std::uint32_t parent =
        state.visits.empty() ? root(tree, *thread.process, &thread) : state.visits.back().first;
    state.visits.emplace_back(tree.child(parent, name(NameKind::kFunction, frame.function_id)),
                              state.sampled_time);
  });
}

void Summary::add_sample(const TimelineThread& thread, const StackSample& sample) {
  ThreadState& state = states_[thread.id];
  if (state.is_blocked != sample.is_blocked) move_to(thread, state, nullptr);
  state.is_blocked = sample.is_blocked;
  move_to(thread, state, sample.stack);
  const Nanoseconds weight = sample.end - sample.begin;
  state.sampled_time += weight;
  Samples& samples = sample.is_blocked ? blocked : running;
  ProfileEntry& innermost = samples.tree[state.visits.back().first];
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
  move_to(thread, states_[thread.id], nullptr);
  for (const auto& [function, count] : states_[thread.id].untimed_calls) {
    if (count <= 0) continue;
    const std::uint32_t heading = name(NameKind::kUntimed, 0);
    names_[heading - 1].label = "[not timed]";
    const std::uint32_t parent = regions.child(root(regions, *thread.process, &thread), heading);
    regions[regions.child(parent, function)].untimed += count;
  }
  states_.erase(thread.id);
  ++threads;
  runtimes.add_thread(thread);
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
