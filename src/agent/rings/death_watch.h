#pragma once

#include <mutex>
#include <optional>
#include <thread>

#include "agent/rings/ring_reader.h"

namespace ringside {

// Sleeps on a ring's lifeline, to learn the moment at which its process begins to die.
class DeathWatch {
 public:
  struct End {
    // On our clock; 0 if the process had ended before the watch began.
    Nanoseconds time = 0;
    Nanoseconds slack = 0;
    int wait_status = kUnknownStatus;
    // The process is gone, so no more will be learnt of its status.
    bool complete = false;
  };

  // `pid` is 0 if the process cannot be seen from here.
  DeathWatch(MappedRing ring, pid_t pid);

  std::optional<End> end() const;
  // Call this a few times a second, from a thread that is awake anyway. It narrows down the time of
  // death in case the watching thread wakes late.
  void look();

 private:
  struct LastSeen {
    Nanoseconds time = 0;
    bool heart_beats = false;
  };

  Nanoseconds heartbeat() const;
  void note_alive(Nanoseconds time);
  LastSeen last_seen() const;
  void watch(const std::stop_token& stop, pid_t pid);
  void report(const End& end);

  MappedRing ring_;
  Nanoseconds clock_shift_;
  mutable std::mutex mutex_;
  LastSeen last_seen_;
  std::optional<End> end_;
  std::jthread thread_;
};

}  // namespace ringside
