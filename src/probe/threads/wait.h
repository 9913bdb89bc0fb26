// A thread's wait for another: as a region for --locks, and as time that counts as a pause for
// --causal. Until this library's constructor has run, neither is on.
#pragma once

#include "abi/shared_memory.h"
#include "base/types/runtimes.h"
#include "probe/causal_hooks.h"

namespace ringside::threads {

// NOLINTBEGIN(bugprone-dynamic-static-initializers): they are constant.
extern std::uint8_t recorded_kinds;
// Null without --causal.
extern const probe::CausalHooks* experiments;
// NOLINTEND(bugprone-dynamic-static-initializers)

inline bool records(LockKind kind) { return (recorded_kinds >> static_cast<int>(kind) & 1) != 0; }

// A thread, and the call by which it took a lock, came to a barrier or gave a signal.
struct Actor {
  std::int64_t tid = 0;
  const void* site = nullptr;
};

Actor this_thread_at(const void* site);

// Objects share a table by their addresses, so an actor can be forgotten.
void note_actor(const void* object, const void* site);
Actor last_actor(const void* object);

// The thread that is woken skips the pauses that its waker owes, so the waker must make them first.
inline void before_waking_others() {
  if (experiments != nullptr) experiments->pause_as_owed();
}

// It has no destructor, since a thread may be cancelled while it waits.
class Wait {
 public:
  // `function` is a literal.
  Wait(LockKind kind, const char* function, const void* site);

  // Only the first other thread is kept.
  void is_for(const Actor& other);
  // Takes and returns the call's error number.
  int end(int error);

 private:
  LockKind kind_;
  bool is_recorded_;
  bool names_other_ = false;
  Nanoseconds began_ = 0;
};

}  // namespace ringside::threads
