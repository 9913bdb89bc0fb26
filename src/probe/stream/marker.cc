#include "probe/stream/marker.h"

#include <algorithm>

#include "probe/stream/graphs.h"
#include "probe/stream/poller.h"

namespace ringside::probe::stream {
namespace {

// No call of the runtime is as quick, so nothing has been put on the stream in between.
constexpr Nanoseconds kBackToBack = 128;

}  // namespace

Marker::Marker(Runtime& runtime, Context context, Handle communicator)
    : runtime_(runtime),
      context_(context),
      communicator_(communicator),
      queue_(context != nullptr ? open_queue(find_gpu(runtime, context)) : nullptr),
      graphs_(std::make_shared<char>()) {}

bool Marker::add(Stream stream, const CallArguments& call) {
  if (std::find(streams_.begin(), streams_.end(), stream) == streams_.end()) {
    shared::store(is_in_use_, true);
    // The library refuses a group that is only partly captured.
    if (streams_.empty()) capture_ = runtime_.capture_of(stream);
    streams_.push_back(stream);
  }
  bytes_ += call.count * size_of(call.datatype);
  if (usually(capture_ == 0)) return false;
  captured_.calls.push_back(call);
  return true;
}

void Marker::add_last_nodes(Stream stream, std::vector<GraphNode>& nodes) const {
  int status = 0;
  const GraphNode* last = nullptr;
  std::size_t count = 0;
  if (runtime_.get_capture(stream, &status, nullptr, nullptr, &last, &count) != 0) return;
  for (GraphNode node : std::span(last, count)) {
    if (std::find(nodes.begin(), nodes.end(), node) == nodes.end()) nodes.push_back(node);
  }
}

void Marker::begin(const Batch& batch, Nanoseconds now) {
  streams_destroyed_ = shared::load(runtime_.streams_destroyed);
  const bool follows_at_once = now - std::exchange(last_marked_, 0) <= kBackToBack &&
                               streams_.size() == 1 && streams_[0] == last_stream_;
  if (rarely(capture_ != 0)) {
    for (Stream stream : streams_) add_last_nodes(stream, captured_.before);
    return;
  }
  submission_ = queue_ != nullptr && is_polling() ? queue_->next(false) : nullptr;
  if (submission_ == nullptr) return;
  submission_->reset(streams_.size() == 1 && queue_->gpu().budget.take(1, bytes_, now));
  submission_->begun = now;
  processor::prefetch_for_writing(submission_->parts.data());
  // The group then starts when the previous one ends, and needs no start mark.
  if (follows_at_once && !submission_->is_timed()) return;
  const ScopedContext scope(runtime_, context_);
  for (Stream stream : streams_) {
    if (submission_->mark_start(queue_->gpu(), stream)) continue;
    queue_->gpu().budget.give_back(std::exchange(submission_, nullptr)->timed_pairs);
    return;
  }
  queue_->begin_launch(batch, submission_->first_start(), now);
}

void Marker::end_captured(const Batch& batch, bool is_at_once) {
  if (is_at_once) add_last_nodes(streams_[0], captured_.after);
  captured_.communicator = communicator_;
  captured_.context = context_;
  captured_.group = batch.group;
  captured_.keeps_communicator = graphs_;
  add_captured_batch(capture_, std::move(captured_));
}

void Marker::end(CallRecorder& calls, const Batch& batch, bool is_at_once) {
  if (rarely(capture_ != 0)) {
    end_captured(batch, is_at_once);
    return cancel();
  }
  const Nanoseconds launched = calls.now();
  bool is_marked = false;
  if (submission_ != nullptr && is_at_once) {
    const ScopedContext scope(runtime_, context_);
    is_marked = submission_->mark_end(queue_->gpu(), streams_[0]);
  }
  calls.launch(batch, launched, is_marked);
  if (rarely(!is_marked)) return cancel();
  submission_->launched = launched;
  submission_->parts.push_back({batch});
  queue_->push();
  submission_ = nullptr;
  last_stream_ = streams_[0];
  streams_.clear();
  bytes_ = 0;
  last_marked_ = calls.now();
  shared::store(is_in_use_, false);
}

void Marker::cancel() {
  if (submission_ != nullptr) {
    queue_->gpu().budget.give_back(submission_->timed_pairs);
    queue_->end_launch();
  }
  submission_ = nullptr;
  streams_.clear();
  bytes_ = 0;
  capture_ = 0;
  captured_ = {};
  shared::store(is_in_use_, false);
}

void Marker::close() {
  if (!shared::load(is_in_use_)) queue_ = nullptr;
}

bool Marker::is_stream_unchanged() const {
  return !streams_.empty() && !runtime_.may_have_destroyed(streams_[0], streams_destroyed_) &&
         runtime_.capture_of(streams_[0]) == capture_;
}

}  // namespace ringside::probe::stream
