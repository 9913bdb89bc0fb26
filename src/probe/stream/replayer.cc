#include "probe/stream/replayer.h"

#include <algorithm>

#include "probe/stream/poller.h"

namespace ringside::probe::stream {
namespace {

constexpr std::size_t kMostInnerEvents = 8192;

}  // namespace

Replayer::Replayer(Runtime& runtime, GraphExec executable, Captures captures, MarkNodes nodes)
    : runtime_(runtime),
      executable_(executable),
      captures_(std::move(captures)),
      mark_nodes_(std::move(nodes)) {
  for (const auto& capture : captures_) {
    shared::claim(capture->executables);
    for (const CapturedBatch& batch : capture->batches) {
      for (const CallArguments& call : batch.calls) bytes_ += call.count * size_of(call.datatype);
    }
  }
  const Capture& first = *captures_.front();
  if (Context context = first.batches.front().context) {
    queue_ = open_queue(find_gpu(runtime, context));
  }
  if (captures_.size() == 1 && first.inner != nullptr &&
      first.inner->marks.size() == mark_nodes_.nodes.size()) {
    installed_ = mark_sets_.emplace_back(first.inner).get();
  }
}

Replayer::~Replayer() {
  for (const auto& capture : captures_) shared::claim(capture->executables, -1);
}

bool Replayer::has_inner_marks() const {
  const Capture& capture = *captures_.front();
  return installed_ != nullptr &&
         (installed_ != capture.inner.get() || shared::load(capture.executables) == 1);
}

// The job may have destroyed our nodes along with its own.
bool Replayer::can_change_marks() const {
  return installed_ != nullptr &&
         mark_nodes_.nodes_destroyed == shared::load(runtime_.nodes_destroyed);
}

std::shared_ptr<InnerMarks> Replayer::find_unused_marks(bool is_timed) {
  const Capture& capture = *captures_.front();
  for (const std::shared_ptr<InnerMarks>& set : mark_sets_) {
    const bool is_graphs_own = set == capture.inner;
    if (set->is_timed == is_timed && set.use_count() == (is_graphs_own ? 2 : 1) &&
        (!is_graphs_own || shared::load(capture.executables) == 1)) {
      return set;
    }
  }
  const std::size_t count = mark_nodes_.nodes.size();
  if ((mark_sets_.size() + 1) * count > kMostInnerEvents) return nullptr;
  auto set = std::make_shared<InnerMarks>(InnerMarks{{}, is_timed});
  while (set->marks.size() < count) {
    if (!set->marks.emplace_back(queue_->gpu().make_mark(is_timed))) return nullptr;
  }
  return mark_sets_.emplace_back(set);
}

// This affects only later launches.
bool Replayer::install(const std::shared_ptr<InnerMarks>& marks) {
  const std::vector<GraphNode>& nodes = mark_nodes_.nodes;
  for (std::size_t index = 0; marks.get() != installed_ && index < nodes.size(); ++index) {
    if (runtime_.set_node_event(executable_, nodes[index], marks->marks[index].get()) != 0) {
      installed_ = nullptr;
      return false;
    }
  }
  installed_ = marks.get();
  return true;
}

// Changing the events takes the host 0.2 µs each, but is needed only while it is ahead of the GPU.
void Replayer::choose_inner_marks(Submission& replay, bool wants_times) {
  const RelaxedCaptureMode relaxed(runtime_);
  Submission* previous = queue_->newest_in_flight();
  const bool are_in_use =
      previous != nullptr && previous->inner.get() == installed_ &&
      (installed_->is_timed || !runtime_.may_query() || previous->query_end(runtime_) != 0);
  const bool would_do = has_inner_marks() && !are_in_use && installed_->is_timed == wants_times;
  if (!would_do && can_change_marks()) {
    if (std::shared_ptr<InnerMarks> unused = find_unused_marks(wants_times)) {
      if (install(unused)) replay.inner = std::move(unused);
      return;
    }
  }
  if (are_in_use) shared::store(previous->has_lost_inner_marks, true);
  replay.inner = *std::find_if(mark_sets_.begin(), mark_sets_.end(),
                               [&](const auto& set) { return set.get() == installed_; });
  replay.has_lost_inner_marks = !has_inner_marks();
}

// Records the first batch, or all the others.
void Replayer::record_calls(CallRecorder& calls, bool first) {
  for (const auto& capture : captures_) {
    const CapturedBatch* previous = nullptr;
    for (const CapturedBatch& captured : capture->batches) {
      const bool continues_group = previous != nullptr && previous->group == captured.group;
      const bool is_first =
          std::exchange(previous, &captured) == nullptr && &capture == captures_.data();
      if (is_first != first) continue;
      const std::uint64_t group = continues_group
                                      ? parts_.back().calls.group
                                      : calls.begin_group(captured.communicator).payload();
      Batch batch{.group = static_cast<std::uint32_t>(group),
                  .communicator = captured.communicator.communicator_index()};
      for (const CallArguments& call : captured.calls) {
        calls.add(batch, call, issued_, CallRecorder::Stage::kReplayed);
      }
      parts_.push_back({batch, captured.places});
      if (first) return;
    }
  }
}

// A launch can block, and the rank must then be seen to be in a call. The rest is recorded
// afterwards, while the GPU is at work.
void Replayer::begin(CallRecorder& calls, Stream stream) {
  const Nanoseconds now = issued_ = calls.now();
  parts_.clear();
  record_calls(calls, true);
  replay_ = queue_ != nullptr && is_polling() ? queue_->next(true) : nullptr;
  if (replay_ == nullptr) return;
  Gpu& gpu = queue_->gpu();
  const ScopedContext scope(runtime_, gpu.context);
  const int inner_pairs = static_cast<int>(mark_nodes_.nodes.size() + 1) / 2;
  const bool times_parts =
      can_change_marks() &&
      gpu.budget.take(inner_pairs + 1, bytes_ / captures_.front()->batches.size(), now);
  replay_->reset(times_parts || gpu.budget.take(1, bytes_, now));
  replay_->timed_pairs += times_parts ? inner_pairs : 0;
  replay_->is_replay = true;
  replay_->inner = nullptr;
  if (installed_ != nullptr) choose_inner_marks(*replay_, times_parts);
  replay_->begun = calls.now();
  if (!replay_->mark_start(gpu, stream)) {
    gpu.budget.give_back(std::exchange(replay_, nullptr)->timed_pairs);
  }
}

void Replayer::end(CallRecorder& calls, Stream stream, bool is_launched) {
  const Nanoseconds now = calls.now();
  bool is_marked = false;
  if (replay_ != nullptr) {
    const ScopedContext scope(runtime_, queue_->gpu().context);
    is_marked = is_launched && replay_->mark_end(queue_->gpu(), stream);
    if (!is_marked) queue_->gpu().budget.give_back(replay_->timed_pairs);
  }
  if (!is_launched) return calls.discard(parts_.front().calls);
  record_calls(calls, false);
  for (const Submission::Part& part : parts_) calls.launch(part.calls, now, is_marked);
  if (!is_marked) return;
  replay_->launched = now;
  std::swap(replay_->parts, parts_);
  queue_->push();
}

}  // namespace ringside::probe::stream
