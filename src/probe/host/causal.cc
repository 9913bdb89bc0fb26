#include "probe/host/causal.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <span>

#include "base/machine.h"
#include "probe/causal_hooks.h"
#include "probe/host/markers.h"
#include "probe/host/stack_copy.h"
#include "probe/paths.h"

namespace ringside::host {
namespace {

causal::Control* control = nullptr;

// A thread's clocks and counts when its time was last accounted for.
struct Usage {
  Nanoseconds time;
  Nanoseconds cpu_time;
  long waits;
  long disk_reads;

  static Usage now() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return {monotonic_now(), read_clock(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw, usage.ru_inblock};
  }
};

struct ThreadDelay {
  // Its pauses, and the time by which its own code has been sped up.
  Nanoseconds delay;
  // What it has slept too long, which counts towards its next pauses.
  Nanoseconds excess;
  Usage accounted;
  // False while one of these functions runs, since a sample can interrupt it.
  bool takes_part;

  Nanoseconds owed() const {
    const Nanoseconds settled = std::max(delay, shared::load(control->forgiven));
    return std::max<Nanoseconds>(shared::load(control->delay) - settled, 0);
  }

  // For waits that no wrapper has seen: on a bare futex as in libgomp, a pipe or a socket. Another
  // thread is taken to have ended them, unless the disk was read.
  void count_unseen_waits() {
    const Usage before = std::exchange(accounted, Usage::now());
    if (accounted.waits == before.waits || accounted.disk_reads != before.disk_reads) return;
    const Nanoseconds away = accounted.time - before.time - (accounted.cpu_time - before.cpu_time);
    delay += std::clamp<Nanoseconds>(away, 0, owed());
  }

  // More can fall due meanwhile, even for ever if the code that is sped up spins on this thread.
  void pause() {
    constexpr Nanoseconds kLongestSleep = 10 * kMillisecond;
    const Nanoseconds deadline = monotonic_now() + owed() + 10 * kLongestSleep;
    bool has_slept = false;
    for (Nanoseconds due = owed(); due > 0; due = owed()) {
      const Nanoseconds covered = std::min(due, excess);
      delay += covered;
      excess -= covered;
      const Nanoseconds before = monotonic_now();
      if (covered == due || before > deadline) break;
      // The C library's function is wrapped, and a cancellation point.
      const timespec length = to_timespec(std::min(due - covered, kLongestSleep));
      syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &length, nullptr);
      excess = monotonic_now() - before;
      has_slept = true;
    }
    if (has_slept) accounted = Usage::now();
  }
};

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadDelay thread_delay{};

void with_thread_delay(auto work) {
  ThreadDelay& self = thread_delay;
  if (!self.takes_part) return;
  self.takes_part = false;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const int saved_errno = errno;
  self.delay = std::max(self.delay, shared::load(control->forgiven));
  work(self);
  errno = saved_errno;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  self.takes_part = true;
}

std::optional<causal::CodeRange> find_range(const causal::CodeTable& table, std::uint64_t address) {
  const std::span known(table.ranges.data(),
                        std::min<std::size_t>(shared::load(table.size), table.ranges.size()));
  const auto after = std::ranges::upper_bound(known, address, {}, &causal::CodeRange::begin);
  if (after == known.begin()) return std::nullopt;
  const causal::CodeRange range = *(after - 1);
  return address - range.begin < range.size ? std::optional(range) : std::nullopt;
}

// 0 if the sample has none.
std::uint32_t place_of_sample(const causal::CodeTable& table, const ucontext_t& context) {
  constexpr int kMostFrames = 256;
  const auto registers = processor::dwarf_registers(context);
  const std::uint64_t innermost = registers[processor::kStackPointer];
  std::uint64_t stack_pointer = innermost;
  std::uint64_t frame_pointer = registers[processor::kFramePointer];
  std::uint64_t address = processor::program_counter(context);
  for (int depth = 0; depth < kMostFrames; ++depth) {
    const std::optional<causal::CodeRange> range = find_range(table, address);
    if (!range || range->place != 0) return range ? range->place : 0;
    const processor::FrameLayout& frame = range->frame;
    stack_pointer = (frame.is_from_frame_pointer ? frame_pointer : stack_pointer) + frame.size;
    const auto saved = [&](std::int16_t offset, std::uint64_t otherwise) {
      return offset != 0 ? StackCopy::read_word(innermost, stack_pointer + offset) : otherwise;
    };
    frame_pointer = saved(frame.frame_pointer, frame_pointer);
    const std::uint64_t link = depth == 0 ? processor::link_register(context) : 0;
    address = processor::plain_return_address(saved(frame.return_address, link)) - 1;
  }
  return 0;
}

constexpr probe::CausalHooks kCausalHooks = {pause_as_owed, begin_wait, end_wait,
                                             find_progress_point};

causal::Control* open_control() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    if (!settings().is_causal) return;
    const SyscallGuard guard;
    control = causal::map_control(
        probe::make_path("%s/%s", ring_directory(), causal::kControlName).data());
  });
  return control;
}

}  // namespace

void join_experiments() {
  if (open_control() != nullptr) {
    thread_delay = {shared::load(control->delay), 0, Usage::now(), true};
  }
}

void apply_experiment(buffer::Header& header, const ucontext_t& context, Nanoseconds weight) {
  with_thread_delay([&](ThreadDelay& self) {
    self.count_unseen_waits();
    const causal::Experiment experiment = shared::load(control->experiment);
    const auto& table = *reinterpret_cast<const causal::CodeTable*>(
        buffer::View{&header, settings().buffer_blocks}.block(0));
    if (experiment.speedup_percent != 0 && self.accounted.time < shared::load(control->expires) &&
        place_of_sample(table, context) == experiment.place) {
      self.delay += weight * experiment.speedup_percent / 100;
      Nanoseconds most = shared::load(control->delay);
      while (most < self.delay && !shared::replace(control->delay, most, self.delay)) {
        most = shared::load(control->delay);
      }
    }
    self.pause();
  });
}

void pause_as_owed() {
  with_thread_delay([](ThreadDelay& self) {
    if (self.owed() == 0) return;
    self.count_unseen_waits();
    self.pause();
  });
}

Nanoseconds begin_wait() {
  Nanoseconds began = 0;
  with_thread_delay([&](ThreadDelay& self) {
    if (self.owed() > 0) self.count_unseen_waits();
    began = monotonic_now();
  });
  return began;
}

void end_wait(Nanoseconds began, bool was_woken) {
  with_thread_delay([&](ThreadDelay& self) {
    self.accounted = Usage::now();
    if (!was_woken) return self.pause();
    const Nanoseconds waited = self.accounted.time - began + std::exchange(self.excess, 0);
    self.delay += std::min(self.owed(), waited);
  });
}

causal::ProgressPoint* find_progress_point(const char* name) {
  if (open_control() == nullptr) return nullptr;
  const std::string_view text = cut_text(name);
  const std::uint64_t hash = std::hash<std::string_view>()(text) | 1;
  for (std::size_t step = 0; step < control->points.size(); ++step) {
    causal::ProgressPoint& point = control->points[(hash / 2 + step) % control->points.size()];
    if (shared::load(point.name_hash) == 0 &&
        shared::replace(point.name_hash, std::uint64_t{0}, hash)) {
      assign_text(point.name, text);
      shared::store(point.is_named, 1);
    }
    if (shared::load(point.name_hash) == hash) return &point;
  }
  return nullptr;
}

void visit_progress_point(const char* name) {
  causal::ProgressPoint* point = find_progress_point(name);
  if (point == nullptr) return count_lost_event();
  with_thread_delay([&](ThreadDelay& self) {
    const Nanoseconds now = monotonic_now();
    // A thread that kept running would have been sampled by now.
    if (self.owed() > 0 && now - self.accounted.time > 2 * settings().sample_period) {
      self.count_unseen_waits();
    }
    shared::store(point->last_visit, now - self.delay - self.excess);
  });
  shared::claim(point->visits);
}

}  // namespace ringside::host

extern "C" [[gnu::visibility("default")]] const ringside::probe::CausalHooks*
ringside_internal_causal_hooks() {
  return ringside::host::settings().is_causal ? &ringside::host::kCausalHooks : nullptr;
}
