#pragma once

#include "base/clock.h"
#include "base/descriptor.h"
#include "inspect/devices/device.h"

namespace ringside::devices {

// One GPU at one time, or else a problem.
struct Reading {
  Nanoseconds time = 0;
  std::array<char, 24> bus_id{};
  std::array<char, 16> source{};
  Figures figures;
  std::array<char, 200> problem{};
};

// A child process that reads the GPUs. A driver can block a call for ever, even past SIGKILL, and a
// vendor's library can crash; neither may take the agent along.
class Poller {
 public:
  // With a period of 0, it reads once. It is killed when the calling thread ends.
  explicit Poller(Nanoseconds period);
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  // Waits only briefly for the process.
  ~Poller();

  // What has come since the last time. It does not wait.
  std::vector<Reading> take();
  // As it does at once where there is no GPU.
  bool has_ended() const { return pid_ <= 0; }

 private:
  Descriptor socket_;
  pid_t pid_ = 0;
};

}  // namespace ringside::devices
