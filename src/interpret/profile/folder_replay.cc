#include "interpret/profile/folder_replay.h"

#include <fmt/format.h>

#include <bit>

#include "base/text.h"
#include "storage/changes.h"
#include "storage/errors.h"
#include "storage/plausible.h"
#include "storage/segment_file.h"

namespace ringside {
namespace {

template <class Map>
auto& row_with(Map& rows, std::uint32_t id) {
  const auto row = rows.find(id);
  if (row == rows.end()) throw DamagedData("a row names another that is not there");
  return row->second;
}

template <class Row>
const Row& numbered(const std::vector<Row>& rows, std::uint64_t id) {
  if (id - 1 >= rows.size()) throw DamagedData("a row names another that is not there");
  return rows[id - 1];
}

std::string name_by_memory(const gpu::Activity& activity) {
  if (activity.kind != gpu::ActivityKind::kCopy) {
    return fmt::format("{} of {} memory", name_of(activity.kind), name_of(activity.to));
  }
  if (activity.from == gpu::Memory::kUnknown && activity.to == gpu::Memory::kUnknown) return "copy";
  return fmt::format("copy {} to {}", name_of(activity.from), name_of(activity.to));
}

// The files that exist or should, by number, with the size that each is known to have reached.
std::map<std::uint64_t, std::uint64_t> profile_files_of(const Folder& folder) {
  constexpr std::size_t kMostFilesInferred = 1024;
  const std::vector<std::uint64_t> present = numbered_files(folder.path, kProfilePrefix);
  const std::uint64_t newest = present.empty() ? 0 : present.back();
  std::map<std::uint64_t, std::uint64_t> files;
  for (const std::uint64_t number : present) files[number] = 0;
  for (const ProfileFileRecord& file : folder.log.profile_files) {
    const bool is_due = file.successors != 0 && newest >= file.key() + file.successors;
    if (!is_due) files[file.number] = file.size;
  }
  // Without that table, infer them from gaps in the numbering. Every agent that reports its CPU
  // time has written a profile.
  const AgentRecord& agent = folder.log.agent;
  if (!folder.log.profile_files.empty() || agent.failed_writes > 0) return files;
  if (present.empty() && agent.cpu_time != 0 && agent.finished != 0) files[1] = 0;
  for (std::uint64_t number = agent.trace != 0 || present.empty() ? 1 : present.front();
       number < newest && files.size() < kMostFilesInferred; ++number) {
    files[number] = 0;
  }
  return files;
}

}  // namespace

Nanoseconds FolderReplay::shifted(Nanoseconds time) const {
  return std::max<Nanoseconds>(std::clamp(time, -kNever / 2, kNever / 2) + source_.shift, 0);
}

void FolderReplay::add_process(const ProcessRow& row) {
  KnownProcess& known = processes_[row.id];
  const bool is_new = known.process == nullptr;
  if (is_new) {
    known.process = &timeline_.processes.emplace_back();
    known.process->id = static_cast<std::uint32_t>(timeline_.processes.size());
  }
  TimelineProcess& process = *known.process;
  const auto parent = row.parent < row.id ? processes_.find(row.parent) : processes_.end();
  process.parent = parent != processes_.end() ? parent->second.process : nullptr;
  process.host = valid_utf8(source_.folder->log.agent.host);
  process.pid = row.pid;
  process.name = valid_utf8(row.name);
  process.started = shifted(row.started);
  if (row.ended != 0) process.ended = shifted(row.ended);
  process.lost_events = row.lost_events;
  process.lost_samples = row.lost_samples;
  process.problem = valid_utf8(row.problem);

  // Workers may have inherited the rank of the process that started them.
  const bool is_no_world_rank = std::ranges::any_of(source_.ranks, [&](const Rank* rank) {
    return rank->process->launcher_rank() == row.launcher_rank && rank->number != row.launcher_rank;
  });
  // Each source of the rank overrides the one before: launcher, parent, communicators.
  if (row.launcher_rank >= 0 && !is_no_world_rank) process.rank = row.launcher_rank;
  if (parent != processes_.end() && parent->second.has_job_rank) {
    process.rank = process.parent->rank;
    known.has_job_rank = true;
  }
  bool has_selected_rank = false;
  for (auto rank = source_.ranks.rbegin(); rank != source_.ranks.rend(); ++rank) {
    const Process& own = *(*rank)->process;
    const bool has_reused_pid =
        own.ended != 0 && process.started > own.ended - timeline_.selection.origin + kSecond;
    if (own.pid != row.pid || has_reused_pid) continue;
    process.rank = (*rank)->number;
    known.has_job_rank = true;
    communicating_[(*rank)->process] = &process;
    has_selected_rank = has_selected_rank || timeline_.selection.has_rank(process.rank);
  }
  // An exec can change the rank, but a process stays selected so that its open regions end.
  known.is_selected =
      known.is_selected || has_selected_rank || timeline_.selection.has_rank(process.rank);
}

void FolderReplay::add_thread(const ThreadRow& row) {
  if (!threads_.contains(row.id)) {
    KnownProcess& owner = row_with(processes_, row.process);
    TimelineThread& thread = timeline_.threads.emplace_back();
    thread = {static_cast<std::uint32_t>(timeline_.threads.size()), owner.process, row.tid, ""};
    threads_.emplace(row.id, KnownThread{thread, owner, {timeline_, thread}});
  }
  row_with(threads_, row.id).thread.name = valid_utf8(row.name);
}

void FolderReplay::emit_range(const TimelineProcess& process, TimelineRegion range, Nanoseconds end,
                              Ending ending) {
  const Selection& selection = timeline_.selection;
  if (end < selection.from || range.begin > selection.to) return;
  range.id = ++timeline_.regions;
  range.begin = std::max(range.begin, selection.from);
  timeline_.sink.add_range(process, range, std::clamp(end, range.begin, selection.to),
                           end > selection.to ? Ending::kCutOff : ending);
}

// A range may begin and end on different threads, whose events come in either order.
void FolderReplay::add_range_end(KnownProcess& owner, const EventRow& row) {
  HalfRange& half = owner.ranges[row.value];
  if (row.kind == EventKind::kRangeBegin) {
    half.range = {0, numbered(file_.texts, row.text), row.category, shifted(row.time), {}};
  } else {
    half.end = shifted(row.time);
  }
  if (!half.range || !half.end) return;
  emit_range(*owner.process, std::move(*half.range), *half.end, Ending::kEnded);
  owner.ranges.erase(row.value);
}

void FolderReplay::add_event(const EventRow& row) {
  KnownThread& known = row_with(threads_, row.thread);
  if (!known.owner.is_selected) return;
  const Nanoseconds time = shifted(row.time);
  until_ = std::max(until_, time);
  const auto name = [&]() -> const std::string& { return numbered(file_.texts, row.text); };
  RegionReplay& regions = known.regions;
  switch (row.kind) {
    case EventKind::kStillOpen:
      if (follows_gap_) regions.begin(name(), row.category, time);
      return;
    case EventKind::kBegin: return regions.begin(name(), row.category, time);
    case EventKind::kEnd: return regions.end(row.regions_above, time, Ending::kEnded);
    case EventKind::kAbandoned: return regions.end(row.regions_above, time, Ending::kStillOpen);
    case EventKind::kEndLost: return regions.end(row.regions_above, time, Ending::kEndLost);
    case EventKind::kStrayEnd:
      if (is_within(time)) {
        timeline_.sink.add_mark(known.thread, {time, "end without a begin", row.category, true});
      }
      return;
    case EventKind::kMark:
      if (is_within(time)) timeline_.sink.add_mark(known.thread, {time, name(), row.category});
      return;
    case EventKind::kUntimedCalls:
      if (!is_within(time)) return;
      timeline_.untimed_calls += row.value;
      return timeline_.sink.add_untimed_calls(known.thread, name(), row.category,
                                              static_cast<std::int64_t>(row.value));
    case EventKind::kRangeBegin:
    case EventKind::kRangeEnd: return add_range_end(known.owner, row);
    case EventKind::kTextAnnotation:
      return regions.annotate(row.regions_above, {name(), numbered(file_.texts, row.value)});
    case EventKind::kIntegerAnnotation:
      return regions.annotate(row.regions_above, {name(), static_cast<std::int64_t>(row.value)});
    case EventKind::kDoubleAnnotation:
      return regions.annotate(row.regions_above, {name(), std::bit_cast<double>(row.value)});
    case EventKind::kPause:
    case EventKind::kResume:
      known.owner.process->pauses.changes[time] = row.kind == EventKind::kPause;
  }
}

void FolderReplay::add_sample(const SampleRow& row) {
  const KnownThread& known = row_with(threads_, row.thread);
  const Selection& selection = timeline_.selection;
  const Nanoseconds end = shifted(row.time);
  const Nanoseconds weight = std::clamp<Nanoseconds>(row.weight, 1, kNever);
  StackSample sample{std::max(end - weight, selection.from),
                     std::min(end, selection.to),
                     numbered(file_.stacks, row.stack),
                     row.count,
                     row.is_blocked != 0,
                     row.is_whole != 0,
                     row.cpu_time};
  if (!known.owner.is_selected || sample.end <= sample.begin) return;
  const double share = static_cast<double>(sample.end - sample.begin) / static_cast<double>(weight);
  sample.count = std::max(static_cast<std::uint32_t>(row.count * share), 1U);
  timeline_.sink.add_sample(known.thread, sample);
}

void FolderReplay::add_point(const PointRow& row) {
  const KnownProcess* owner = row.process != 0 ? &row_with(processes_, row.process) : nullptr;
  const Nanoseconds time = shifted(row.time);
  const std::string& name = numbered(file_.texts, row.name);
  const TimelineDevice* device =
      owner == nullptr ? find_device(sources_, *source_.folder, name, timeline_) : nullptr;
  const bool is_shown = device != nullptr
                            ? device->is_selected && device->measured_in == source_.folder->path
                        : owner != nullptr ? owner->is_selected
                                           : measures_node_;
  if (!is_shown || time > timeline_.selection.to) return;
  KnownSeries& known = series_[{row.process, row.thread, row.is_programs, name}];
  if (known.series == nullptr) {
    const TimelineThread* thread =
        row.thread != 0 ? &row_with(threads_, row.thread).thread : nullptr;
    known.series = &timeline_.series.emplace_back(TimelineSeries{
        static_cast<std::uint32_t>(timeline_.series.size() + 1),
        valid_utf8(source_.folder->log.agent.host), owner != nullptr ? owner->process : nullptr,
        thread, name, row.unit, row.is_total != 0, row.is_programs == 0, device});
  }
  const auto value = std::bit_cast<double>(row.value);
  if (time < timeline_.selection.from) {
    known.earlier = {time, value};
    return;
  }
  // The last point before the selection gives the value at the selection's start.
  if (const auto earlier = std::exchange(known.earlier, std::nullopt)) {
    const auto [then, before] = *earlier;
    const double share =
        static_cast<double>(timeline_.selection.from - then) / static_cast<double>(time - then);
    timeline_.sink.add_point(*known.series, timeline_.selection.from,
                             row.is_total != 0 ? before + share * (value - before) : before);
  }
  timeline_.sink.add_point(*known.series, time, value);
}

void FolderReplay::add_gpu_activity(const GpuActivityRow& row) {
  const KnownProcess& owner = row_with(processes_, row.process);
  const Selection& selection = timeline_.selection;
  gpu::Activity activity = row.activity;
  const Nanoseconds begin = shifted(activity.begin);
  const Nanoseconds end = std::max(shifted(activity.end), begin);
  // A later release may know more kinds.
  if (!owner.is_selected || end < selection.from || begin > selection.to ||
      activity.kind > gpu::ActivityKind::kRelease) {
    return;
  }
  activity.begin = std::max(begin, selection.from);
  activity.end = std::min(end, selection.to);
  const std::string made_up = row.name == 0 ? name_by_memory(activity) : "";
  timeline_.sink.add_gpu_activity(
      {*owner.process, row.thread != 0 ? &row_with(threads_, row.thread).thread : nullptr,
       row.name == 0 ? made_up : numbered(file_.texts, row.name), activity,
       end > selection.to ? Ending::kCutOff : Ending::kEnded});
}

// It is also a point of a series, for the outputs that draw those.
void FolderReplay::add_gpu_counter(const GpuCounterRow& row) {
  const KnownProcess& owner = row_with(processes_, row.process);
  const gpu::CounterReading reading{shifted(row.launched), row.correlation, row.device,
                                    std::bit_cast<double>(row.value)};
  if (!owner.is_selected || !is_within(reading.launched) || !std::isfinite(reading.value)) return;
  timeline_.sink.add_gpu_counter({*owner.process, numbered(file_.texts, row.kernel),
                                  numbered(file_.texts, row.counter), reading});
  add_point(
      {.process = row.process, .name = row.counter, .time = row.launched, .value = row.value});
}

void FolderReplay::add_gpu_gap(const GpuGapRow& row) {
  TimelineProcess& process = *row_with(processes_, row.process).process;
  process.dropped_gpu_activities += row.dropped;
  if (!row.problem.empty()) process.gpu_problems.insert(valid_utf8(row.problem));
}

void FolderReplay::replay_batch(ProfileBatch batch) {
  require_plausible(batch);
  for (const ProcessRow& row : batch.processes) add_process(row);
  for (const ThreadRow& row : batch.threads) add_thread(row);
  for (TextRow& row : batch.texts) file_.texts.push_back(valid_utf8(std::move(row.text)));
  for (const CodePlace& row : batch.places) file_.places[row.id].push_back(&timeline_.frame(row));
  for (const StackRow& row : batch.stacks) {
    const CallStack* stack = row.caller != 0 ? numbered(file_.stacks, row.caller) : nullptr;
    for (const CodeFrame* frame : row_with(file_.places, row.place)) {
      stack = &timeline_.stack(stack, *frame);
    }
    file_.stacks.push_back(stack);
  }
  for (const EventRow& row : batch.events) add_event(row);
  for (const SampleRow& row : batch.samples) add_sample(row);
  for (const PointRow& row : batch.points) add_point(row);
  for (const GpuActivityRow& row : batch.gpu_activities) add_gpu_activity(row);
  for (const GpuCounterRow& row : batch.gpu_counters) add_gpu_counter(row);
  for (const GpuGapRow& row : batch.gpu_gaps) add_gpu_gap(row);
  until_ = std::max(until_, shifted(batch.status.until));
  if (batch.status.sample_period == 0) return;
  timeline_.sample_period = batch.status.sample_period;
  timeline_.sample_clocks.insert(batch.status.sample_clock);
}

void FolderReplay::replay_profile() {
  const Folder& folder = *source_.folder;
  if (folder.log.agent.failed_writes > 0) {
    timeline_.notes.push_back(
        fmt::format("writes to the recording failed on {}, so it has gaps", folder.log.agent.host));
  }
  std::uint64_t expected = 1;
  for (const auto& [number, written] : profile_files_of(folder)) {
    if (number != expected && expected == 1) {
      timeline_.notes.push_back(fmt::format(
          "of {}, only recent events are left; --trace keeps them all", folder.log.agent.host));
    }
    follows_gap_ = follows_gap_ || number != expected;
    expected = number + 1;
    for (auto& [id, known] : threads_) {
      if (follows_gap_) known.regions.end_all(until_, Ending::kEndLost);
    }
    file_ = {};
    const Path path = numbered_file(folder.path, kProfilePrefix, number);
    Allowance allowance;
    const auto replay_segment = [&](std::string_view content, std::size_t size) {
      allowance.earn(size);
      replay_batch(decode_batch(content, allowance));
      timeline_.progress.add(size);
    };
    const Replay result = replay_file(path, replay_segment, written);
    follows_gap_ = !result.is_whole();
    const bool is_being_written = folder.log.agent.finished == 0 && result.bytes >= written &&
                                  (result.cut_short || result.open_error == EPERM);
    if (!follows_gap_ || (is_being_written && !folder.log.profile_files.empty())) continue;
    timeline_.notes.push_back(result.describe_problem(folder.path, path));
    ++timeline_.lost_files;
  }
  timeline_.end = std::max(timeline_.end, until_);
}

const TimelineProcess& FolderReplay::process_of(const Rank& rank) {
  if (!communicating_.contains(rank.process)) {
    const Process& own = *rank.process;
    const auto on_agents_clock = [&](Nanoseconds time) {
      return time != 0 ? time - timeline_.selection.origin - source_.shift : 0;
    };
    ProcessRow row;
    row.id = processes_.empty() ? 1 : processes_.rbegin()->first + 1;
    row.pid = own.pid;
    row.name = "process";
    row.started = on_agents_clock(own.started);
    row.ended = on_agents_clock(own.ended);
    add_process(row);
    communicating_[rank.process] = processes_[row.id].process;
    communicating_[rank.process]->host = valid_utf8(own.host);
  }
  return *communicating_[rank.process];
}

void FolderReplay::finish() {
  const Selection& selection = timeline_.selection;
  const auto is_shown = [&](const KnownProcess& known) {
    return known.is_selected && known.process->started <= selection.to &&
           known.process->ended.value_or(kNever) >= selection.from;
  };
  for (auto& [key, known] : series_) {
    const bool lives = known.series != nullptr &&
                       (known.series->process == nullptr || is_shown(processes_[std::get<0>(key)]));
    if (lives && known.earlier) {
      timeline_.sink.add_point(*known.series, selection.from, known.earlier->second);
    }
  }
  for (auto& [id, known] : threads_) {
    known.regions.end_all(until_, Ending::kStillOpen);
    if (is_shown(known.owner)) timeline_.sink.finish_thread(known.thread);
  }
  for (auto& [id, known] : processes_) {
    if (!is_shown(known)) continue;
    for (auto& [range_id, half] : known.ranges) {
      if (half.range) {
        emit_range(*known.process, std::move(*half.range), known.process->ended.value_or(until_),
                   Ending::kStillOpen);
      }
    }
    timeline_.sink.finish_process(*known.process);
  }
}

}  // namespace ringside
