#include <fmt/format.h>

#include <unordered_set>

#include "analysis/phrases.h"
#include "base/machine.h"
#include "base/text.h"
#include "model/profile/traffic.h"
#include "report/profile/exports.h"
#include "report/profile/perfetto_packets.h"

namespace ringside {
namespace {

using perfetto::Event;
using perfetto::TrackId;
using Type = perfetto::Event::Type;

// The same on all ranks that take part in a call; 0 if they cannot be matched.
std::uint64_t flow_of(const Communication<Operation>& call) {
  const Operation& operation = call.item;
  if (operation.sequence == 0 || !call.communicator.sequences_agree) return 0;
  const int own = call.member.number;
  const std::uint64_t pair = operation.function == Function::kSend ? hash_pair(own, operation.peer)
                             : operation.function == Function::kRecv
                                 ? hash_pair(operation.peer, own)
                                 : 0;
  // A communicator's id can be reused, so its time of creation is hashed in too.
  const std::uint64_t communicator =
      hash_pair(call.communicator.id, call.communicator.members[0].created);
  // Tagged messages can overtake each other. Hashing the tag gives them no flow, not a wrong one.
  const std::uint64_t tag = is_point_to_point(operation.function) ? operation.detail : 0;
  return hash_pair(hash_pair(communicator + tag, pair), operation.sequence);
}

class PerfettoWriter : public TimelineSink {
 public:
  PerfettoWriter(const Selection& selection, std::ostream& out)
      : selection_(selection), packets_(out) {}

  void finish() {
    for (const auto& [id, counter] : counters_) {
      if (counter.last) add_value(counter.track, counter.last->first, 0);
    }
    packets_.flush();
  }

 private:
  // Tracks of one name, for slices that may overlap. Perfetto shows them as one.
  struct Row {
    TrackId track = 0;
    Nanoseconds free_from = 0;
  };
  struct ByteCounter {
    TrackId track = 0;
    Nanoseconds time = 0;
    std::uint64_t bytes = 0;
  };
  struct ProcessTracks {
    TrackId track = 0;
    std::int32_t pid = 0;
    std::map<std::string, std::vector<Row>> rows;
    // By member, peer, and whether it counts what is sent.
    std::map<std::tuple<const Member*, int, bool>, ByteCounter> bytes;
  };
  struct ThreadTracks {
    TrackId track = 0;
    std::int32_t tid = 0;
    TrackId samples = 0;
    StackPath path;
    // Null unless a slice for being blocked is open.
    const CallStack* blocked_in = nullptr;
    Nanoseconds sampled_until = 0;
  };
  struct CounterTrack {
    TrackId track = 0;
    std::optional<std::pair<Nanoseconds, double>> last;
  };

  // Perfetto merges processes or threads with equal ids, but ids recur across nodes and over time.
  std::int32_t unique_id(std::int32_t id) {
    constexpr std::int32_t kBeyondAnyPid = 10'000'000;
    std::int32_t& uses = id_uses_[id];
    return id > 0 && id < kBeyondAnyPid && uses < 100 ? id + kBeyondAnyPid * uses++
                                                      : ++last_spare_id_;
  }

  ProcessTracks& tracks_of(const TimelineProcess& process) {
    ProcessTracks& tracks = processes_[process.id];
    if (tracks.track != 0) return tracks;
    tracks = {++last_track_, unique_id(process.pid), {}, {}};
    packets_.describe_process(tracks.track, tracks.pid, process.label());
    return tracks;
  }

  ThreadTracks& tracks_of(const TimelineThread& thread) {
    ThreadTracks& tracks = threads_[thread.id];
    if (tracks.track != 0) return tracks;
    const std::int32_t pid = tracks_of(*thread.process).pid;
    tracks.track = ++last_track_;
    tracks.tid = thread.tid == thread.process->pid && with_main_thread_.insert(pid).second
                     ? pid
                     : unique_id(thread.tid);
    packets_.describe_thread(tracks.track, pid, tracks.tid, thread.name);
    return tracks;
  }

  TrackId add_track(TrackId parent, std::string_view name) {
    packets_.describe_track(++last_track_, parent, name);
    return last_track_;
  }

  void add_value(TrackId track, Nanoseconds time, double value) {
    packets_.add_event({.type = Type::kCounter, .track = track, .time = time, .value = value});
  }

  void add_overlapping(const TimelineProcess& process, const std::string& track_name, Event event,
                       Nanoseconds end, Ending ending) {
    ProcessTracks& tracks = tracks_of(process);
    std::vector<Row>& rows = tracks.rows[track_name];
    auto row =
        std::ranges::find_if(rows, [&](const Row& each) { return each.free_from <= event.time; });
    if (row == rows.end()) row = rows.insert(row, {add_track(tracks.track, track_name)});
    row->free_from = end;
    event.type = Type::kBegin;
    event.track = row->track;
    packets_.add_event(event);
    end_slice(row->track, end, ending);
  }

  void end_slice(TrackId track, Nanoseconds time, Ending ending,
                 std::vector<Annotation> annotations = {}) {
    if (ending != Ending::kEnded) annotations.push_back({"state", name_of(ending)});
    packets_.add_event(
        {.type = Type::kEnd, .track = track, .time = time, .annotations = annotations});
  }

  void begin_slice(TrackId track, const TimelineRegion& region, Nanoseconds time) {
    packets_.add_event({Type::kBegin, track, time, region.name, name_of(region.category)});
  }

  void begin_region(const TimelineThread& thread, const TimelineRegion& region) override {
    begin_slice(tracks_of(thread).track, region, region.begin);
  }

  // Slices must nest, so regions that began within this one and go on are split in two.
  void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                  std::size_t index, Nanoseconds time, Ending ending) override {
    const TrackId track = tracks_of(thread).track;
    for (std::size_t above = index + 1; above < open.size(); ++above) {
      end_slice(track, time, Ending::kEnded, {{"state", "continues"}});
    }
    end_slice(track, time, ending, open[index].annotations);
    for (const TimelineRegion& region : open.subspan(index + 1)) begin_slice(track, region, time);
  }

  void add_range(const TimelineProcess& process, const TimelineRegion& range, Nanoseconds end,
                 Ending ending) override {
    add_overlapping(process, range.category == Category::kCollectives ? "proxy steps" : "ranges",
                    {.time = range.begin, .name = range.name, .category = name_of(range.category)},
                    end, ending);
  }

  void add_mark(const TimelineThread& thread, const TimelineMark& mark) override {
    packets_.add_event(
        {Type::kInstant, tracks_of(thread).track, mark.time, mark.name, name_of(mark.category)});
  }

  void move_to(ThreadTracks& tracks, const CallStack* stack, bool is_blocked, Nanoseconds time) {
    const auto leave = [&] { end_slice(tracks.samples, time, Ending::kEnded); };
    if (std::exchange(tracks.blocked_in, is_blocked ? stack : nullptr) != nullptr) leave();
    tracks.path.move_to(stack, leave, [&](const CodeFrame& frame) {
      const CodePlace& place = frame.place;
      const std::array<Annotation, 1> source = {
          {{"source",
            place.file.empty() ? place.module : fmt::format("{}:{}", place.file, place.line)}}};
      packets_.add_event({Type::kBegin, tracks.samples, time, frame.label, "samples", source});
    });
    if (is_blocked) {
      packets_.add_event({Type::kBegin, tracks.samples, time, "[blocked]", "samples"});
    }
  }

  // Samples are drawn as slices. Those of running threads also feed Perfetto's flame graph.
  void add_sample(const TimelineThread& thread, const StackSample& sample) override {
    ThreadTracks& tracks = tracks_of(thread);
    const ProcessTracks& process = tracks_of(*thread.process);
    if (!sample.is_blocked) {
      packets_.add_stack_sample(process.pid, tracks.tid, sample.end, *sample.stack);
    }
    const bool follows =
        tracks.samples != 0 && sample.begin - tracks.sampled_until < kShortestSampleGap;
    if (tracks.samples == 0) {
      tracks.samples =
          add_track(process.track, fmt::format("samples of {} {}", thread.name, thread.tid));
    }
    if (sample.end <= tracks.sampled_until) return;
    if (!follows) move_to(tracks, nullptr, false, tracks.sampled_until);
    if (!sample.is_blocked || sample.stack != tracks.blocked_in) {
      move_to(tracks, sample.stack, sample.is_blocked,
              follows ? tracks.sampled_until : sample.begin);
    }
    tracks.sampled_until = sample.end;
  }

  TrackId add_counter_track(const TimelineSeries& series) {
    TrackId& host = hosts_[series.host];
    if (series.process == nullptr && host == 0) host = add_track(0, series.host);
    const TrackId parent = series.thread != nullptr    ? tracks_of(*series.thread).track
                           : series.process != nullptr ? tracks_of(*series.process).track
                                                       : host;
    const std::string unit = !series.is_total ? name_of(series.unit)
                             : series.unit == Unit::kSeconds
                                 ? "cores"
                                 : fmt::format("{}/s", name_of(series.unit));
    const bool has_ranks = series.device != nullptr && !series.device->ranks.empty();
    packets_.describe_counter(
        ++last_track_, parent,
        has_ranks ? fmt::format("{} ({})", series.name, describe_ranks(series.device->ranks))
                  : series.name,
        unit);
    return last_track_;
  }

  // A total is drawn as its rate, from the point before.
  void add_point(const TimelineSeries& series, Nanoseconds time, double value) override {
    CounterTrack& counter = counters_[series.id];
    if (counter.track == 0) counter.track = add_counter_track(series);
    if (!series.is_total) return add_value(counter.track, time, value);
    const auto last = std::exchange(counter.last, std::pair(time, value));
    if (last && time > last->first) {
      add_value(counter.track, last->first,
                (value - last->second) / to_seconds(time - last->first));
    }
  }

  // Calls have tracks of their own: the runtime times them by another clock than regions, so the
  // two need not nest. Allocations are drawn as a counter.
  void add_gpu_activity(const TimelineGpuActivity& done) override {
    const gpu::Activity& activity = done.activity;
    if (gpu::changes_memory(activity.kind)) return;
    std::vector<Annotation> details;
    for (const auto& [key, value] :
         {std::pair("correlation", activity.correlation), std::pair("graph", activity.graph),
          std::pair("bytes", activity.bytes)}) {
      if (value != 0) details.push_back({key, static_cast<std::int64_t>(value)});
    }
    if (activity.result != 0) details.push_back({"result", activity.result});
    const std::string track =
        activity.kind == gpu::ActivityKind::kCall
            ? fmt::format("GPU calls of thread {}", done.thread != nullptr ? done.thread->tid : 0)
            : fmt::format("GPU {} stream {}", text_of(gpu::bus_id_text(activity.device)),
                          activity.stream);
    add_overlapping(
        done.process, track,
        {.time = activity.begin,
         .name = done.name,
         .category = name_of(Category::kGpu),
         .annotations = details,
         .flow = activity.correlation != 0 ? hash_pair(done.process.id, activity.correlation) : 0},
        activity.end, done.ending);
  }

  bool wants_communication() const override { return true; }

  void add_call(const Communication<Operation>& call) override {
    const Operation& operation = call.item;
    std::vector<Annotation> details = {{"rank", std::int64_t{call.rank}},
                                       {"position", static_cast<std::int64_t>(operation.sequence)},
                                       {"bytes", static_cast<std::int64_t>(operation.bytes())},
                                       {"type", name_of(operation.datatype)},
                                       {"thread", std::int64_t{operation.thread}},
                                       {"issued", call.called}};
    if (is_point_to_point(operation.function)) {
      details.push_back({"peer", std::int64_t{operation.peer}});
    }
    if (has_root(operation.function)) details.push_back({"root", std::int64_t{operation.peer}});
    const CallReference more = refer_to(operation);
    if (more.arguments.reduction != Reduction::kUnknown) {
      details.push_back({"reduction", name_of(more.arguments.reduction)});
    }
    if (more.tag) details.push_back({"tag", *more.tag});
    if (operation.site != 0) details.push_back({"site", valid_utf8(more.site.describe())});
    add_overlapping(call.process, valid_utf8(name_communicator(call.communicator)),
                    {.time = call.begin,
                     .name = name_of(operation.function),
                     .category = "collectives",
                     .annotations = details,
                     .flow = flow_of(call)},
                    call.end, call.ending);
    if (call.ending != Ending::kEnded) return;
    const Moved moved = moved_by(operation.traffic(), call.member, call.communicator);
    count_bytes(call, moved.peer, true, moved.sent);
    count_bytes(call, moved.peer, false, moved.received);
  }

  void count_bytes(const Communication<Operation>& call, int peer, bool is_sent,
                   std::uint64_t bytes) {
    if (bytes == 0) return;
    ProcessTracks& tracks = tracks_of(call.process);
    ByteCounter& counter = tracks.bytes[{&call.member, peer, is_sent}];
    const auto draw = [&](Nanoseconds time) {
      counter.time = std::max(counter.time, time);
      add_value(counter.track, counter.time, static_cast<double>(counter.bytes));
    };
    if (counter.track == 0) {
      counter.track = ++last_track_;
      const std::string name =
          fmt::format("rank {} {} {} on {}", call.rank, is_sent ? "sent to" : "received from",
                      name_member(*selection_.job, call.communicator, peer),
                      name_communicator(call.communicator));
      packets_.describe_counter(counter.track, tracks.track, valid_utf8(name),
                                name_of(Unit::kBytes));
      draw(call.begin);
    }
    counter.bytes += bytes;
    draw(call.end);
  }

  void add_api_call(const TimelineApiCall& call) override {
    std::vector<Annotation> details = {{"site", call.site},
                                       {"result", std::int64_t{call.item.result}}};
    if (call.item.result != 0) details.push_back({"message", valid_utf8(call.item.message)});
    const std::string name = valid_utf8(call.item.name);
    add_overlapping(call.process, "communicators and errors",
                    {.time = call.begin,
                     .name = name,
                     .category = name_of(Category::kApi),
                     .annotations = details},
                    call.end, call.ending);
  }

  void add_transfer(const Communication<Transfer>& placed) override {
    const Transfer& transfer = placed.item;
    const std::array<Annotation, 4> details = {
        {{"call", name_of(transfer.function)},
         {"position", static_cast<std::int64_t>(transfer.sequence)},
         {"steps", std::int64_t{transfer.steps}},
         {"steps done", std::int64_t{transfer.counters.done}}}};
    const std::string name =
        fmt::format("{} {}, channel {}", transfer.is_send ? "send to" : "receive from",
                    transfer.peer, transfer.channel);
    add_overlapping(
        placed.process, "proxy operations",
        {.time = placed.begin, .name = name, .category = "collectives", .annotations = details},
        placed.end, placed.ending);
  }

  void finish_thread(const TimelineThread& thread) override {
    ThreadTracks& tracks = tracks_of(thread);
    move_to(tracks, nullptr, false, tracks.sampled_until);
    packets_.describe_thread(tracks.track, tracks_of(*thread.process).pid, tracks.tid, thread.name);
    threads_.erase(thread.id);
  }

  void finish_process(const TimelineProcess& process) override {
    const ProcessTracks& tracks = tracks_of(process);
    packets_.describe_process(tracks.track, tracks.pid, process.label());
    processes_.erase(process.id);
  }

  const Selection& selection_;
  perfetto::Packets packets_;
  TrackId last_track_ = 0;
  std::unordered_map<std::int32_t, std::int32_t> id_uses_;
  std::int32_t last_spare_id_ = 1'000'000'000;
  std::unordered_set<std::int32_t> with_main_thread_;
  std::map<std::string, TrackId> hosts_;
  std::unordered_map<std::uint32_t, ProcessTracks> processes_;
  std::unordered_map<std::uint32_t, ThreadTracks> threads_;
  std::map<std::uint32_t, CounterTrack> counters_;
};

}  // namespace

Notes write_perfetto(const Selection& selection, std::ostream& out) {
  PerfettoWriter writer(selection, out);
  Timeline timeline(selection, writer);
  timeline.replay();
  writer.finish();
  return timeline.notes;
}

}  // namespace ringside
