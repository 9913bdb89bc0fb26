#pragma once

#include <array>

#include "probe/stream/submission.h"

namespace ringside::probe::stream {

// Submissions that the GPU ends in order: those of one communicator, or the replays of one graph.
// One thread of the job at a time adds to it, and the poller takes from it. Neither waits.
class Queue {
 public:
  explicit Queue(Gpu& gpu) : gpu_(&gpu) {}

  Gpu& gpu() const { return *gpu_; }

  // Returns a submission to fill in, with the events that it had before. Null if too many are in
  // flight, or the context has been destroyed.
  Submission* next(bool is_replay);
  // The library may wait for the GPU before it launches anything, as when it connects. So the
  // poller watches the start mark of a launch that takes long. push() ends the launch too.
  void begin_launch(const Batch& batch, Event start, Nanoseconds now);
  void end_launch() { shared::store(launch_began_, 0); }
  void push();
  // Null if there is none, or it is known to have ended.
  Submission* newest_in_flight() const;

  // These are for the poller.
  bool is_empty() const { return shared::load(pushed_) == shared::load(ended_); }
  bool has_launch_from_before(Nanoseconds time) const;
  void poll_launch(const CallRecorder& calls) const;
  // Returns whether any submission was without times of its own.
  bool poll(const CallRecorder& calls, Nanoseconds last_poll);
  void give_up(const CallRecorder& calls);

 private:
  // More than the runtime's own queue holds.
  static constexpr std::size_t kMostInFlight = 2048;

  Submission& at(std::uint64_t number) const { return *in_flight_[number % kMostInFlight]; }

  Gpu* gpu_;
  std::uint64_t pushed_ = 0;
  std::uint64_t reclaimed_ = 0;
  // Stored after the next two, and 0 between launches.
  Nanoseconds launch_began_ = 0;
  Batch launching_;
  Event launch_start_ = nullptr;
  // Used as a stack, so that few events are created.
  std::vector<std::unique_ptr<Submission>> free_;
  alignas(64) std::uint64_t ended_ = 0;
  alignas(64) std::array<std::unique_ptr<Submission>, kMostInFlight> in_flight_;
};

}  // namespace ringside::probe::stream
