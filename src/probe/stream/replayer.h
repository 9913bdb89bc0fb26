#pragma once

#include "probe/stream/capture.h"
#include "probe/stream/queue.h"

namespace ringside::probe::stream {

// What a graph holds, in order: its own capture, and those of the graphs that were added to it.
using Captures = std::vector<std::shared_ptr<Capture>>;

// An executable's events can be changed only through the nodes of the graph that it was made from.
struct MarkNodes {
  // Keeps that graph alive.
  std::shared_ptr<void> source;
  std::vector<GraphNode> nodes;
  // Runtime::nodes_destroyed at the time when the nodes were found.
  std::uint64_t nodes_destroyed = 0;
};

// Records the calls of an executable graph each time that it is launched, and marks the launch. The
// runtime forbids two threads to use one such graph at once.
class Replayer {
 public:
  // Without nodes for each of its marks, a replay is followed only as a whole.
  Replayer(Runtime& runtime, GraphExec executable, Captures captures, MarkNodes nodes);
  ~Replayer();
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;

  const Captures& captures() const { return captures_; }
  const MarkNodes& mark_nodes() const { return mark_nodes_; }

  // The executable may record other events than those of its captures.
  void lose_inner_marks() { installed_ = nullptr; }

  void begin(CallRecorder& calls, Stream stream);
  void end(CallRecorder& calls, Stream stream, bool is_launched);

 private:
  void record_calls(CallRecorder& calls, bool first);
  bool has_inner_marks() const;
  bool can_change_marks() const;
  void choose_inner_marks(Submission& replay, bool wants_times);
  bool install(const std::shared_ptr<InnerMarks>& marks);
  std::shared_ptr<InnerMarks> find_unused_marks(bool is_timed);

  Runtime& runtime_;
  GraphExec executable_;
  Captures captures_;
  MarkNodes mark_nodes_;
  std::uint64_t bytes_ = 0;
  // Null if launches are not marked.
  std::shared_ptr<Queue> queue_;
  // Replays that are queued at once need events of their own. One set is in the executable.
  std::vector<std::shared_ptr<InnerMarks>> mark_sets_;
  InnerMarks* installed_ = nullptr;
  // The state of the launch that is under way.
  Nanoseconds issued_ = 0;
  std::vector<Submission::Part> parts_;
  Submission* replay_ = nullptr;
};

}  // namespace ringside::probe::stream
