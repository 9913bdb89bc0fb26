#include "probe/stream/queue.h"

namespace ringside::probe::stream {

Submission* Queue::next(bool is_replay) {
  for (const std::uint64_t ended = shared::load(ended_); reclaimed_ < ended; ++reclaimed_) {
    free_.push_back(std::move(in_flight_[reclaimed_ % kMostInFlight]));
    if (is_replay) free_.back()->inner = nullptr;
  }
  if (rarely(pushed_ - reclaimed_ == kMostInFlight || shared::load(gpu_->is_destroyed))) {
    return nullptr;
  }
  if (rarely(free_.empty())) free_.push_back(std::make_unique<Submission>());
  // Prefetches the next submission, which the poller's core has cached, while the library works.
  if (free_.size() > 1) prepare_to_write(*free_[free_.size() - 2]);
  return free_.back().get();
}

void Queue::begin_launch(const Batch& batch, Event start, Nanoseconds now) {
  shared::copy_in(launching_, batch);
  shared::store(launch_start_, start);
  shared::store(launch_began_, now);
}

bool Queue::has_launch_from_before(Nanoseconds time) const {
  const Nanoseconds began = shared::load(launch_began_);
  return began != 0 && began < time;
}

// An event lasts as long as its queue, so it can be asked about even if its launch has just ended.
void Queue::poll_launch(const CallRecorder& calls) const {
  const Nanoseconds began = shared::load(launch_began_);
  const Batch batch = shared::copy_out(launching_);
  Event start = shared::load(launch_start_);
  if (began == 0 || began != shared::load(launch_began_)) return;
  calls.note_stream_of_unlaunched(batch, gpu_->runtime.query_event(start) == Runtime::kNotReady);
}

void Queue::push() {
  end_launch();
  in_flight_[pushed_ % kMostInFlight] = std::move(free_.back());
  free_.pop_back();
  shared::store(pushed_, pushed_ + 1);
}

Submission* Queue::newest_in_flight() const { return is_empty() ? nullptr : &at(pushed_ - 1); }

bool Queue::poll(const CallRecorder& calls, Nanoseconds last_poll) {
  const std::uint64_t pushed = shared::load(pushed_);
  // A query takes the runtime's lock. The GPU is mostly just behind the host, so the search for the
  // first that has not ended goes back from the newest in growing steps, and then bisects.
  std::uint64_t first_unended = ended_;
  for (std::uint64_t beyond = pushed, step = 1; first_unended < beyond; step *= 2) {
    const std::uint64_t probe = beyond - std::min(step, (beyond - first_unended + 1) / 2);
    const int state = at(probe).query_end(gpu_->runtime);
    if (state == 0) {
      first_unended = probe + 1;
    } else if (state == Runtime::kNotReady) {
      beyond = probe;
    } else {
      give_up(calls);
      return false;
    }
  }
  const Bounds look{last_poll, calls.now()};
  bool lacks_times = false;
  for (std::uint64_t number = ended_; number < std::min(first_unended + 1, pushed); ++number) {
    Submission& each = at(number);
    lacks_times = lacks_times || !each.is_timed() || (each.inner && !each.inner->is_timed);
    if (number < first_unended) {
      each.finish(*gpu_, calls, look);
    } else {
      each.follow(*gpu_, calls, look);
    }
  }
  shared::store(ended_, first_unended);
  return lacks_times;
}

void Queue::give_up(const CallRecorder& calls) {
  const std::uint64_t pushed = shared::load(pushed_);
  for (std::uint64_t number = ended_; number < pushed; ++number) at(number).give_up(*gpu_, calls);
  shared::store(ended_, pushed);
}

}  // namespace ringside::probe::stream
