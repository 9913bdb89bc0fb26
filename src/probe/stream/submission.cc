#include "probe/stream/submission.h"

#include <algorithm>
#include <bit>

namespace ringside::probe::stream {
namespace {

bool record(Gpu& gpu, Mark& mark, bool is_timed, Stream stream) {
  if (rarely(!mark)) mark = gpu.make_mark(is_timed);
  return mark && gpu.runtime.record_event(mark.get(), stream) == 0;
}

bool is_passed(const Runtime& runtime, const Mark& mark) {
  return runtime.query_event(mark.get()) == 0;
}

Bounds not_before(Nanoseconds time, Bounds bounds) {
  return {std::max(bounds.earliest, time), std::max(bounds.latest, time)};
}

std::uint8_t error_bits_of(const Submission::Part& part) {
  const auto error = static_cast<std::uint64_t>(std::max(
      part.started.latest - part.started.earliest, part.ended.latest - part.ended.earliest));
  return error == 0 ? 0 : std::max<int>(std::bit_width(error), kTimesOfReplay + 1);
}

}  // namespace

void Submission::reset(bool is_timed) {
  is_timed_ = is_timed;
  start_count_ = 0;
  started_ = {};
  parts.clear();
  timed_pairs = is_timed ? 1 : 0;
  has_lost_inner_marks = false;
}

bool Submission::mark_start(Gpu& gpu, Stream stream) {
  if (is_timed_) return record(gpu, timed_start_, true, stream);
  if (rarely(start_count_ == starts_.size())) starts_.emplace_back();
  return record(gpu, starts_[start_count_++], false, stream);
}

bool Submission::mark_end(Gpu& gpu, Stream stream) {
  return record(gpu, is_timed_ ? timed_end_ : end_, is_timed_, stream);
}

int Submission::query_end(const Runtime& runtime) const {
  return runtime.query_event(is_timed_ ? timed_end_.get() : end_.get());
}

void Submission::follow(const Gpu& gpu, const CallRecorder& calls, Bounds look) {
  const Runtime& runtime = gpu.runtime;
  const bool was_running = started_.latest != 0;
  if (!was_running) {
    const auto passed = [&](const Mark& mark) { return is_passed(runtime, mark); };
    if (!(is_timed_ ? passed(timed_start_)
                    : std::all_of(starts_.begin(), starts_.begin() + start_count_, passed))) {
      return;
    }
    started_ = not_before(begun, look);
  }
  if (inner != nullptr && !shared::load(has_lost_inner_marks)) {
    // Most replays end before the next look, and asking about each mark would take too long.
    if (was_running) follow_parts(runtime, calls, look.latest);
    return;
  }
  for (Part& part : parts) {
    if (part.started.latest != 0) continue;
    part.started = started_;
    calls.start_on_gpu(part.calls, started_.earliest);
  }
}

// A communicator runs its calls in order, but a graph's branches may run several at once.
void Submission::follow_parts(const Runtime& runtime, const CallRecorder& calls, Nanoseconds now) {
  std::vector<std::uint16_t> busy;
  for (Part& part : parts) {
    if (part.ended.latest != 0) continue;
    const bool is_next = std::find(busy.begin(), busy.end(), part.calls.communicator) == busy.end();
    const auto notice = [&](Bounds& bounds, int place) {
      if (bounds.latest != 0) return true;
      const bool passed =
          is_next && (place == MarkPlaces::kNone || is_passed(runtime, inner->marks[place]));
      bounds = passed ? not_before(started_.earliest, {bounds.earliest, now}) : Bounds{now, 0};
      return passed;
    };
    const bool had_started = part.started.latest != 0;
    if (!notice(part.started, part.places.start)) {
      part.ended.earliest = now;
    } else {
      if (!had_started) calls.start_on_gpu(part.calls, part.started.earliest);
      if (notice(part.ended, part.places.end)) {
        calls.end_on_gpu(part.calls, part.started.earliest, now, error_bits_of(part));
        continue;
      }
    }
    if (is_next) busy.push_back(part.calls.communicator);
  }
}

// Gives the parts their times since the replay's start, if the graph's own marks are timed.
bool Submission::time_parts(const Runtime& runtime) {
  if (inner == nullptr || !inner->is_timed || shared::load(has_lost_inner_marks)) return false;
  for (Part& part : parts) {
    const auto time_of = [&](int place, Nanoseconds without_mark) {
      const std::optional<Nanoseconds> elapsed =
          place != MarkPlaces::kNone ? time_between(runtime, timed_start_, inner->marks[place])
                                     : std::nullopt;
      const Nanoseconds time = elapsed.value_or(without_mark);
      return Bounds{time, time};
    };
    part.started = time_of(part.places.start, 0);
    part.ended = time_of(part.places.end, part.started.latest);
  }
  return true;
}

void Submission::finish(Gpu& gpu, const CallRecorder& calls, Bounds look) {
  Bounds ended = not_before(launched, look);
  if (started_.latest == 0) started_ = not_before(begun, look);
  bool has_timed_parts = false;
  if (is_timed_) {
    gpu.budget.give_back(timed_pairs);
    if (const auto duration = time_between(gpu.runtime, timed_start_, timed_end_)) {
      has_timed_parts = time_parts(gpu.runtime);
      // On an idle stream the start is passed at once, which bounds the end closely too.
      ended.earliest = std::min(std::max(ended.earliest, begun + *duration), ended.latest);
      const Nanoseconds end = gpu.clock.take(gpu.runtime, timed_end_, ended);
      ended = {end, end};
      started_ = {end - *duration, end - *duration};
    }
  }
  for (Part& part : parts) {
    if (has_timed_parts) {
      const Nanoseconds start = started_.earliest;
      calls.end_on_gpu(part.calls, start + part.started.earliest, start + part.ended.latest, 0);
    } else if (inner == nullptr) {
      const std::uint8_t bits = error_bits_of({part.calls, {}, started_, ended});
      calls.end_on_gpu(part.calls, started_.earliest, ended.latest,
                       is_replay && bits == 0 ? kTimesOfReplay : bits);
    } else if (part.ended.latest == 0) {
      const Nanoseconds started_by = part.started.latest != 0 ? part.started.latest : ended.latest;
      part.started = not_before(started_.earliest, {part.started.earliest, started_by});
      part.ended = not_before(part.started.earliest, {part.ended.earliest, ended.latest});
      calls.end_on_gpu(part.calls, part.started.earliest, part.ended.latest, error_bits_of(part));
    }
  }
}

void Submission::give_up(Gpu& gpu, const CallRecorder& calls) const {
  gpu.budget.give_back(timed_pairs);
  for (const Part& part : parts) calls.lose_sight_of(part.calls);
}

}  // namespace ringside::probe::stream
