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

// The latest that was done with a lock, a condition or a semaphore.
struct LastAction {
  Actor actor;
  // It changes with each action.
  std::uint32_t serial = 0;
  bool holds = false;
};

// Objects share a table by their addresses, so an action can be forgotten.
void note_action(const void* object, const void* site, bool holds);
// A holder stays known by the call that took the lock.
void note_release(const void* lock, const void* site);
LastAction last_action(const void* object);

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
  // For whoever has acted on the object since `before`. Another process leaves no such trace.
  void is_for_later_actor(const void* object, const LastAction& before);
  // Takes and returns the call's error number.
  int end(int error);

 private:
  LockKind kind_;
  bool is_recorded_;
  bool names_other_ = false;
  Nanoseconds began_ = 0;
};

}  // namespace ringside::threads
