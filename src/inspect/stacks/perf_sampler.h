// Samples a running thread of another process. The kernel copies its registers and stack in an
// interrupt, so the thread gets no signal and is never stopped, and all ends with our descriptor.
#pragma once

#include <memory>

#include "base/clock.h"
#include "base/descriptor.h"
#include "inspect/symbols/unwinder.h"

namespace ringside {

struct PerfSample {
  Nanoseconds time = 0;
  // The thread's CPU time since its previous sample.
  Nanoseconds cpu_time = 0;
  ThreadState state;
  // From the stack pointer up; a deep stack is cut. It is valid until the next sample is read.
  std::string_view stack;
};

class PerfSampler {
 public:
  // Time in the kernel is sampled too where that is permitted. Throws std::system_error.
  PerfSampler(pid_t thread, Nanoseconds period);

  // Readable once there is a sample, and hung up once the thread has ended.
  int descriptor() const { return event_.get(); }
  std::optional<PerfSample> next();
  // How many samples have found no room since the last call.
  std::uint64_t take_lost() { return std::exchange(lost_, 0); }

 private:
  std::optional<PerfSample> decode();

  Descriptor event_;
  std::shared_ptr<void> mapping_;
  std::size_t size_ = 0;
  std::vector<std::uint64_t> record_;
  std::uint64_t cpu_time_ = 0;
  std::uint64_t lost_ = 0;
};

}  // namespace ringside
