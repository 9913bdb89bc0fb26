// The perf counters that threads open for themselves and hand to the agent.
#pragma once

#include <list>

#include "abi/counter_message.h"
#include "agent/profile/followed.h"

namespace ringside {

struct HandedCounters {
  CounterOwner owner;
  std::vector<Descriptor> events;
};

// Listens before the job starts, so that its first thread finds it. Throws std::system_error.
Descriptor listen_for_counters(const Path& ring_directory);

class CounterReceiver {
 public:
  // `listener` is not open if no counters are wanted.
  explicit CounterReceiver(Descriptor listener) : listener_(std::move(listener)) {}

  std::vector<HandedCounters> receive();

 private:
  Descriptor listener_;
  std::list<Descriptor> connections_;
};

// The counters can still be read after the thread has ended.
void read_counters(ProfileContext& context, FollowedThread& thread, Nanoseconds now);

}  // namespace ringside
