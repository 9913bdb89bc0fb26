#pragma once

#include "base/clock.h"
#include "base/descriptor.h"
#include "inspect/devices/device.h"

namespace ringside::devices {

// One GPU's metrics at one time, or else a problem.
struct Reading {
  Nanoseconds time = 0;
  std::array<char, 24> bus_id{};
  std::array<char, 16> source{};
  Metrics metrics;
  std::array<char, 200> problem{};

  void add_problem_to(std::string& problems) const;
};

// A child process that reads the GPUs. A driver can block a call for ever, even past SIGKILL, and a
// vendor's library can crash; neither may take the agent along.
class Poller {
 public:
  // With a period of 0, the child reads once. It is killed when the calling thread ends.
  explicit Poller(Nanoseconds period);
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  // Waits only briefly for the process.
  ~Poller();

  // Returns the readings that have come since the last call, without waiting.
  std::vector<Reading> take();
  // The child ends at once if there is no GPU.
  bool has_ended() const { return pid_ <= 0; }

 private:
  Descriptor socket_;
  pid_t pid_ = 0;
};

}  // namespace ringside::devices
