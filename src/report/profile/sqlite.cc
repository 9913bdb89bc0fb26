#include <fmt/format.h>

#include "analysis/phrases.h"
#include "base/machine.h"
#include "base/text.h"
#include "model/profile/traffic.h"
#include "report/profile/database.h"
#include "report/profile/exports.h"

namespace ringside {
namespace {

// docs/output.md describes the schema. Columns are only ever added, at the end.
constexpr const char* kSchema = R"(
CREATE TABLE recording (start_ns INTEGER, duration_ns INTEGER, attempt INTEGER);
CREATE TABLE processes (id INTEGER PRIMARY KEY, parent_id INTEGER, host TEXT, pid INTEGER, name TEXT, rank INTEGER,
  begin_ns INTEGER, end_ns INTEGER, lost_events INTEGER, lost_samples INTEGER);
CREATE TABLE threads (id INTEGER PRIMARY KEY, process_id INTEGER, tid INTEGER, name TEXT);
CREATE TABLE regions (id INTEGER PRIMARY KEY, process_id INTEGER, thread_id INTEGER, parent_id INTEGER, depth INTEGER,
  name TEXT, category TEXT, begin_ns INTEGER, end_ns INTEGER, state TEXT);
CREATE TABLE annotations (region_id INTEGER, key TEXT, value);
CREATE TABLE marks (thread_id INTEGER, time_ns INTEGER, name TEXT, category TEXT, is_stray_end INTEGER);
CREATE TABLE frames (id INTEGER PRIMARY KEY, label TEXT, language TEXT, function TEXT, file TEXT, line INTEGER,
  module TEXT, build_id TEXT, module_offset INTEGER);
CREATE TABLE stacks (id INTEGER PRIMARY KEY, caller_id INTEGER, frame_id INTEGER);
CREATE TABLE samples (thread_id INTEGER, begin_ns INTEGER, end_ns INTEGER, stack_id INTEGER, count INTEGER,
  is_blocked INTEGER, is_whole INTEGER);
CREATE TABLE series (id INTEGER PRIMARY KEY, host TEXT, process_id INTEGER, thread_id INTEGER, name TEXT, unit TEXT,
  is_total INTEGER, device TEXT);
CREATE TABLE series_ranks (series_id INTEGER, rank INTEGER);
CREATE TABLE points (series_id INTEGER, time_ns INTEGER, value REAL);
CREATE TABLE calls (process_id INTEGER, rank INTEGER, communicator TEXT, communicator_name TEXT, position INTEGER,
  function TEXT, count INTEGER, type TEXT, bytes INTEGER, peer INTEGER, issued_ns INTEGER, begin_ns INTEGER,
  end_ns INTEGER, state TEXT, reduction TEXT, tag INTEGER, group_id INTEGER, site TEXT, sent INTEGER, received INTEGER);
CREATE TABLE api_calls (process_id INTEGER, name TEXT, communicator TEXT, rank INTEGER, size INTEGER, result INTEGER,
  message TEXT, site TEXT, begin_ns INTEGER, end_ns INTEGER, state TEXT);
CREATE TABLE traffic (rank INTEGER, communicator TEXT, communicator_name TEXT, peer INTEGER, sent INTEGER,
  received INTEGER);
CREATE TABLE bandwidth (communicator TEXT, communicator_name TEXT, function TEXT, calls INTEGER, bytes REAL,
  mean_ns REAL, algorithm_bandwidth REAL, bus_bandwidth REAL);
CREATE TABLE proxy_operations (process_id INTEGER, rank INTEGER, communicator TEXT, position INTEGER, is_send INTEGER,
  peer INTEGER, channel INTEGER, steps INTEGER, steps_done INTEGER, begin_ns INTEGER, end_ns INTEGER, state TEXT);
CREATE TABLE gpu_calls (process_id INTEGER, thread_id INTEGER, correlation INTEGER, name TEXT, result INTEGER,
  begin_ns INTEGER, end_ns INTEGER, state TEXT);
CREATE TABLE gpu_work (process_id INTEGER, correlation INTEGER, kind TEXT, name TEXT, device TEXT, stream INTEGER,
  graph INTEGER, bytes INTEGER, begin_ns INTEGER, end_ns INTEGER, state TEXT);
CREATE TABLE gpu_counters (process_id INTEGER, correlation INTEGER, kernel TEXT, device TEXT, name TEXT, value REAL,
  time_ns INTEGER);
CREATE TABLE gpu_allocations (process_id INTEGER, correlation INTEGER, kind TEXT, memory TEXT, device TEXT,
  address INTEGER, bytes INTEGER, time_ns INTEGER);
)";

std::optional<std::uint64_t> id_of(const auto* row) {
  return row != nullptr ? std::optional<std::uint64_t>(row->id) : std::nullopt;
}

std::optional<std::uint64_t> unless_zero(std::uint64_t number) {
  return number != 0 ? std::optional(number) : std::nullopt;
}

std::optional<std::string_view> unless_empty(std::string_view text) {
  return !text.empty() ? std::optional(text) : std::nullopt;
}

std::string hex_id(const Communicator& communicator) {
  return fmt::format("{:#x}", communicator.id);
}

void insert_traffic(Database& database, Timeline& timeline) {
  for (const auto& [rank, communicator, moved] :
       total_traffic(timeline.selection, timeline.notes)) {
    database.insert("traffic", rank, hex_id(*communicator), valid_utf8(communicator->name),
                    moved.peer != kAllPeers ? moved.peer : kNull, moved.sent, moved.received);
  }
  for (const Bandwidth& each : measure_bandwidths(timeline.selection)) {
    database.insert("bandwidth", hex_id(*each.communicator), valid_utf8(each.communicator->name),
                    name_of(each.function), each.calls, each.bytes, each.seconds * kSecond,
                    each.of_algorithm(), each.of_bus());
  }
}

class SqliteWriter : public TimelineSink {
 public:
  explicit SqliteWriter(Database& database) : database_(database) {}

 private:
  void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                  std::size_t index, Nanoseconds time, Ending ending) override {
    const TimelineRegion& region = open[index];
    database_.insert("regions", region.id, thread.process->id, thread.id,
                     id_of(index > 0 ? &open[index - 1] : nullptr), index, region.name,
                     name_of(region.category), region.begin, time, name_of(ending));
    for (const Annotation& annotation : region.annotations) {
      std::visit(
          [&](const auto& value) {
            database_.insert("annotations", region.id, annotation.key, value);
          },
          annotation.value);
    }
  }

  void add_range(const TimelineProcess& process, const TimelineRegion& range, Nanoseconds end,
                 Ending ending) override {
    database_.insert("regions", range.id, process.id, kNull, kNull, 0, range.name,
                     name_of(range.category), range.begin, end, name_of(ending));
  }

  void add_mark(const TimelineThread& thread, const TimelineMark& mark) override {
    database_.insert("marks", thread.id, mark.time, mark.name, name_of(mark.category),
                     mark.is_stray_end);
  }

  void add_sample(const TimelineThread& thread, const StackSample& sample) override {
    database_.insert("samples", thread.id, sample.begin, sample.end, sample.stack->id, sample.count,
                     sample.is_blocked, sample.is_whole);
  }

  void add_point(const TimelineSeries& series, Nanoseconds time, double value) override {
    database_.insert("points", series.id, time, value);
  }

  void add_gpu_activity(const TimelineGpuActivity& done) override {
    const gpu::Activity& activity = done.activity;
    const auto correlation = unless_zero(activity.correlation);
    if (activity.kind == gpu::ActivityKind::kCall) {
      return database_.insert("gpu_calls", done.process.id, id_of(done.thread), correlation,
                              done.name, activity.result, activity.begin, activity.end,
                              name_of(done.ending));
    }
    const auto bus_id = gpu::bus_id_text(activity.device);
    const auto device = activity.device != 0 ? std::optional(text_of(bus_id)) : std::nullopt;
    if (gpu::changes_memory(activity.kind)) {
      return database_.insert("gpu_allocations", done.process.id, correlation,
                              name_of(activity.kind), name_of(activity.to), device,
                              activity.address, activity.bytes, activity.begin);
    }
    database_.insert("gpu_work", done.process.id, correlation, name_of(activity.kind), done.name,
                     device, activity.stream, unless_zero(activity.graph),
                     unless_zero(activity.bytes), activity.begin, activity.end,
                     name_of(done.ending));
  }

  void add_gpu_counter(const TimelineGpuCounter& counted) override {
    const gpu::CounterReading& reading = counted.reading;
    database_.insert("gpu_counters", counted.process.id, unless_zero(reading.correlation),
                     counted.kernel, text_of(gpu::bus_id_text(reading.device)), counted.counter,
                     reading.value, reading.launched);
  }

  bool wants_communication() const override { return true; }

  void add_call(const Communication<Operation>& call) override {
    const Operation& operation = call.item;
    const bool has_peer = (is_point_to_point(operation.function) || has_root(operation.function)) &&
                          operation.peer >= 0;
    const CallReference details = refer_to(operation);
    const Reduction reduction = details.arguments.reduction;
    const Moved moved = moved_by(operation.traffic(), call.member, call.communicator);
    database_.insert("calls", call.process.id, call.rank, hex_id(call.communicator),
                     valid_utf8(call.communicator.name), operation.sequence,
                     name_of(operation.function), operation.count, name_of(operation.datatype),
                     operation.bytes(), has_peer ? operation.peer : kNull, call.called, call.begin,
                     call.end, name_of(call.ending),
                     unless_empty(reduction != Reduction::kUnknown ? name_of(reduction) : ""),
                     details.tag, unless_zero(operation.group),
                     unless_empty(valid_utf8(details.site.describe())), moved.sent, moved.received);
  }

  void add_api_call(const TimelineApiCall& call) override {
    const BlockingCall& made = call.item;
    const bool has_size = made.size > 0;
    database_.insert("api_calls", call.process.id, valid_utf8(made.name),
                     unless_empty(call.communicator != nullptr ? hex_id(*call.communicator) : ""),
                     has_size ? made.number : kNull, has_size ? made.size : kNull,
                     made.is_pending() ? kNull : made.result,
                     unless_empty(valid_utf8(made.message)), unless_empty(call.site), call.begin,
                     call.end, name_of(call.ending));
  }

  void add_transfer(const Communication<Transfer>& placed) override {
    const Transfer& transfer = placed.item;
    database_.insert("proxy_operations", placed.process.id, placed.rank,
                     hex_id(placed.communicator), transfer.sequence, transfer.is_send,
                     transfer.peer, transfer.channel, transfer.steps, transfer.counters.done,
                     placed.begin, placed.end, name_of(placed.ending));
  }

  void finish_thread(const TimelineThread& thread) override {
    database_.insert("threads", thread.id, thread.process->id, thread.tid, thread.name);
  }

  void finish_process(const TimelineProcess& process) override {
    database_.insert("processes", process.id, id_of(process.parent), process.host, process.pid,
                     process.name, process.rank, process.started, process.ended,
                     process.lost_events, process.lost_samples);
  }

  Database& database_;
};

}  // namespace

Notes write_sqlite(const Selection& selection, const Path& path) {
  Database database(path);
  database.execute(kSchema);
  SqliteWriter writer(database);
  Timeline timeline(selection, writer);
  timeline.replay();
  database.insert("recording", selection.origin, timeline.end, selection.attempt);
  for (const CodeFrame& frame : timeline.frames) {
    const CodePlace& place = frame.place;
    database.insert("frames", frame.id, frame.label, name_of(place.language), place.function,
                    place.file, place.line, place.module, place.build_id, place.offset);
  }
  for (const CallStack& stack : timeline.stacks) {
    database.insert("stacks", stack.id, id_of(stack.caller), stack.frame->id);
  }
  for (const TimelineSeries& series : timeline.series) {
    database.insert("series", series.id, series.host, id_of(series.process), id_of(series.thread),
                    series.name, name_of(series.unit), series.is_total,
                    series.device != nullptr
                        ? std::optional<std::string_view>(series.device->bus_id)
                        : std::nullopt);
    if (series.device == nullptr) continue;
    for (const int rank : series.device->ranks) database.insert("series_ranks", series.id, rank);
  }
  insert_traffic(database, timeline);
  database.commit();
  return timeline.notes;
}

}  // namespace ringside
