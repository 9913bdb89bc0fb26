// Work that the host has put on a stream between marks: the calls of one group on one communicator,
// or a graph's replay. The job's thread fills it in, and the poller follows it from then on.
#pragma once

#include <vector>

#include "probe/call_recorder.h"
#include "probe/stream/gpu.h"

namespace ringside::probe::stream {

// The events that the marks inside a graph record in one replay.
struct InnerMarks {
  std::vector<Mark> marks;
  bool is_timed = false;
};

// Indexes into InnerMarks::marks, for one batch.
struct MarkPlaces {
  static constexpr int kNone = -1;

  // None if nothing in the graph comes before it.
  int start = kNone;
  // None if the library launched nothing for it.
  int end = kNone;
};

class Submission {
 public:
  struct Part {
    Batch calls;
    MarkPlaces places{};
    Bounds started{};
    Bounds ended{};
  };

  // These are for the job's thread, in the GPU's context. They return false if the runtime refuses.
  // A group's calls start once all of its streams have come to them.
  void reset(bool is_timed);
  bool mark_start(Gpu& gpu, Stream stream);
  bool mark_end(Gpu& gpu, Stream stream);
  bool is_timed() const { return is_timed_; }
  Event first_start() const { return (is_timed_ ? timed_start_ : starts_[0]).get(); }

  // Any thread may call this. An error other than kNotReady means that the end will never be known.
  int query_end(const Runtime& runtime) const;

  // These are for the poller. `look` spans the time since its previous poll.
  void follow(const Gpu& gpu, const CallRecorder& calls, Bounds look);
  void finish(Gpu& gpu, const CallRecorder& calls, Bounds look);
  void give_up(Gpu& gpu, const CallRecorder& calls) const;

  std::vector<Part> parts;
  // Taken just before the start was marked, and just before the end was.
  Nanoseconds begun = 0;
  Nanoseconds launched = 0;
  // As taken from the GPU's budget.
  int timed_pairs = 0;
  bool is_replay = false;
  // Null for a graph without marks.
  std::shared_ptr<const InnerMarks> inner;
  // Another replay records the same events, so they say nothing about this one.
  bool has_lost_inner_marks = false;

 private:
  void follow_parts(const Runtime& runtime, const CallRecorder& calls, Nanoseconds now);
  bool time_parts(const Runtime& runtime);

  bool is_timed_ = false;
  std::size_t start_count_ = 0;
  std::vector<Mark> starts_;
  Mark end_;
  Mark timed_start_;
  Mark timed_end_;
  Bounds started_;
};

}  // namespace ringside::probe::stream
