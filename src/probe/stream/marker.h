#pragma once

#include "probe/stream/capture.h"
#include "probe/stream/queue.h"

namespace ringside::probe::stream {

// Marks the streams around one communicator's calls, so that the poller can tell when the GPU
// starts and ends them. Like the communicator, it is used by one thread at a time.
class Marker {
 public:
  // Without a context it marks nothing, and only tells captured calls from others.
  Marker(Runtime& runtime, Context context, Handle communicator);

  bool marks_streams() const { return queue_ != nullptr; }
  bool has_graphs() const { return graphs_.use_count() > 1; }

  // For each call of a group. Returns true if the call is being captured, and then keeps it.
  bool add(Stream stream, const CallArguments& call);
  // Just before the library launches the group, at the time `now`.
  void begin(const Batch& batch, Nanoseconds now);
  // Just after the launch. `is_at_once` says that the job has not touched the streams since.
  void end(CallRecorder& calls, const Batch& batch, bool is_at_once);
  // In place of end(), if the library has launched nothing.
  void cancel();

  // For any thread, and without a call of the runtime. It marks nothing afterwards, unless another
  // thread was in a call.
  void close();

  // Whether the group's stream can still be marked: since begin() it has not been destroyed, nor
  // has a capture of it begun or ended. The library destroys streams of its own in each captured
  // launch.
  bool is_stream_unchanged() const;

 private:
  void add_last_nodes(Stream stream, std::vector<GraphNode>& nodes) const;
  void end_captured(const Batch& batch, bool is_at_once);

  Runtime& runtime_;
  Context context_;
  Handle communicator_;
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<const void> graphs_;

  // The streams of the open group. The library launches on the first.
  std::vector<Stream> streams_;
  bool is_in_use_ = false;
  std::uint64_t bytes_ = 0;
  Submission* submission_ = nullptr;
  CaptureId capture_ = 0;
  CapturedBatch captured_;
  std::uint64_t streams_destroyed_ = 0;

  // Where and when the last end was marked; 0 if the last group has no such mark.
  Stream last_stream_ = nullptr;
  Nanoseconds last_marked_ = 0;
};

}  // namespace ringside::probe::stream
