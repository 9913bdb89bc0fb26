// The rows of a recording's profile: what the job's threads did, and what was measured meanwhile.
// As in records.h, `columns` is append only. Times are the agent's CLOCK_MONOTONIC.
//
// Ids count from 1. Those of processes and threads hold for the agent's folder, and a later row
// replaces an earlier one. Those of texts, places and stacks hold for one file.
#pragma once

#include <string>
#include <vector>

#include "base/types/gpu_activity.h"
#include "base/types/profile.h"

namespace ringside {

struct ProfileStatus {
  // All that happened before this has been written.
  Nanoseconds until = 0;
  // 0 without `--sample`.
  Nanoseconds sample_period = 0;
  SampleClock sample_clock = SampleClock::kNone;
  // The job has ended, and the agent's last state follows.
  Flag is_last = 0;

  static void columns(auto& row, auto&& each) {
    each(row.until, row.sample_period, row.sample_clock, row.is_last);
  }
  bool operator==(const ProfileStatus&) const = default;
};

// Kept in the agent's state, so that a reader notices a profile file that is missing or cut short.
struct ProfileFileRecord {
  std::uint32_t number = 0;
  // The file's size when the state was written.
  std::uint64_t size = 0;
  // The agent removes the file once there are this many later ones; 0 if never.
  std::uint32_t successors = 0;

  std::uint64_t key() const { return number; }
  static void columns(auto& row, auto&& each) { each(row.number, row.size, row.successors); }
  bool operator==(const ProfileFileRecord&) const = default;
};

// A process keeps its row through exec.
struct ProcessRow {
  std::uint32_t id = 0;
  std::int32_t pid = 0;
  std::uint32_t parent = 0;
  std::string name;
  std::int32_t launcher_rank = -1;
  Nanoseconds started = 0;
  Nanoseconds ended = 0;
  std::uint64_t lost_events = 0;
  std::uint64_t lost_samples = 0;
  // What could not be recorded of the process, as the end of a sentence.
  std::string problem;

  static void columns(auto& row, auto&& each) {
    each(row.id, row.pid, row.parent, row.name, row.launcher_rank, row.started, row.ended,
         row.lost_events, row.lost_samples, row.problem);
  }
};

struct ThreadRow {
  std::uint32_t id = 0;
  std::uint32_t process = 0;
  // In the process's own PID namespace.
  std::int32_t tid = 0;
  std::string name;
  Nanoseconds ended = 0;

  static void columns(auto& row, auto&& each) {
    each(row.id, row.process, row.tid, row.name, row.ended);
  }
};

// A text's id is its index in the file, from 1.
struct TextRow {
  std::string text;

  static void columns(auto& row, auto&& each) { each(row.text); }
};

// A stack's id is its index in the file, from 1. `caller` is an earlier stack, or 0.
struct StackRow {
  std::uint32_t caller = 0;
  std::uint32_t place = 0;

  static void columns(auto& row, auto&& each) { each(row.caller, row.place); }
};

enum class EventKind : std::uint8_t {
  kBegin,
  // The region began before this file, and is repeated in case the earlier files are gone.
  kStillOpen,
  kEnd,
  // The thread ended, or called exec, with the region open.
  kAbandoned,
  // The region's end did not fit in the buffer, and was no later than this event.
  kEndLost,
  kStrayEnd,
  kMark,
  kRangeBegin,
  kRangeEnd,
  kTextAnnotation,
  kIntegerAnnotation,
  kDoubleAnnotation,
  // Of the thread's whole process.
  kPause,
  kResume,
  // Calls of a traced function that were only counted. The value is signed, and adds to earlier
  // ones.
  kUntimedCalls,
};

// The events of one thread are in time order.
struct EventRow {
  std::uint32_t thread = 0;
  Nanoseconds time = 0;
  EventKind kind = EventKind::kBegin;
  Category category = Category::kRegions;
  // The event's name, or an annotation's key.
  std::uint32_t text = 0;
  // For an end or annotation: how many of the thread's open regions began after its own region.
  std::uint32_t regions_above = 0;
  // A range's id; or an annotation's text, integer, or the bits of its double.
  std::uint64_t value = 0;

  static void columns(auto& row, auto&& each) {
    each(row.thread, row.time, row.kind, row.category, row.text, row.regions_above, row.value);
  }
};

struct SampleRow {
  std::uint32_t thread = 0;
  // The sample represents the `weight` nanoseconds before this time.
  Nanoseconds time = 0;
  Nanoseconds weight = 0;
  std::uint32_t stack = 0;
  // Samples of a blocked thread that follow each other are one row.
  std::uint32_t count = 1;
  Flag is_blocked = 0;
  Flag is_whole = 0;
  // For a running thread: CPU time since its previous sample, which shows the real sample rate.
  Nanoseconds cpu_time = 0;

  static void columns(auto& row, auto&& each) {
    each(row.thread, row.time, row.weight, row.stack, row.count, row.is_blocked, row.is_whole,
         row.cpu_time);
  }
};

struct PointRow {
  // Both are 0 for the node, and `thread` is 0 for a whole process.
  std::uint32_t process = 0;
  std::uint32_t thread = 0;
  std::uint32_t name = 0;
  Unit unit = Unit::kNone;
  // The value is a running total, so what matters is its rate.
  Flag is_total = 0;
  Nanoseconds time = 0;
  // The bits of a double.
  std::uint64_t value = 0;
  Flag is_programs = 0;

  static void columns(auto& row, auto&& each) {
    each(row.process, row.thread, row.name, row.unit, row.is_total, row.time, row.value,
         row.is_programs);
  }
};

// These rows come in no order.
struct GpuActivityRow {
  std::uint32_t process = 0;
  // Set for a call.
  std::uint32_t thread = 0;
  // Set for a call or a kernel.
  std::uint32_t name = 0;
  // `activity.thread` is not stored.
  gpu::Activity activity;

  static void columns(auto& row, auto&& each) {
    auto& own = row.activity;
    each(row.process, row.thread, row.name, own.kind, own.from, own.to, own.begin, own.end,
         own.correlation, own.device, own.stream, own.graph, own.bytes, own.address, own.result);
  }
};

struct GpuCounterRow {
  std::uint32_t process = 0;
  std::uint32_t kernel = 0;
  std::uint32_t counter = 0;
  Nanoseconds launched = 0;
  std::uint64_t correlation = 0;
  gpu::BusId device = 0;
  // The bits of a double.
  std::uint64_t value = 0;

  static void columns(auto& row, auto&& each) {
    each(row.process, row.kernel, row.counter, row.launched, row.correlation, row.device,
         row.value);
  }
};

// What is missing of a process's GPU activity: a count, or the end of a sentence.
struct GpuGapRow {
  std::uint32_t process = 0;
  std::uint64_t dropped = 0;
  std::string problem;

  static void columns(auto& row, auto&& each) { each(row.process, row.dropped, row.problem); }
};

// The content of one segment. A row names only rows of its own or an earlier segment.
struct ProfileBatch {
  ProfileStatus status;
  std::vector<ProcessRow> processes;
  std::vector<ThreadRow> threads;
  std::vector<TextRow> texts;
  std::vector<CodePlace> places;
  std::vector<StackRow> stacks;
  std::vector<EventRow> events;
  std::vector<SampleRow> samples;
  std::vector<PointRow> points;
  std::vector<GpuActivityRow> gpu_activities;
  std::vector<GpuGapRow> gpu_gaps;
  std::vector<GpuCounterRow> gpu_counters;

  static void tables(auto&& each, auto&... batches) {
    each(32, batches.status...);
    each(33, batches.processes...);
    each(34, batches.threads...);
    each(35, batches.texts...);
    each(36, batches.places...);
    each(37, batches.stacks...);
    each(38, batches.events...);
    each(39, batches.samples...);
    each(40, batches.points...);
    each(41, batches.gpu_activities...);
    each(42, batches.gpu_gaps...);
    each(43, batches.gpu_counters...);
  }
};

}  // namespace ringside
