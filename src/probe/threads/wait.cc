#include "probe/threads/wait.h"

#include <pthread.h>

#include "base/hash.h"
#include "probe/marker_sink.h"

namespace ringside::threads {

std::uint8_t recorded_kinds = 0;
const probe::CausalHooks* experiments = nullptr;

namespace {

using buffer::AnnotationType;
using buffer::kLockNesting;

const probe::MarkerSink* sink = nullptr;

// Each has a cache line, so that unrelated locks do not slow each other down.
struct alignas(64) ActionEntry {
  const void* object = nullptr;
  LastAction last;
};
constinit std::array<ActionEntry, 4096> actions;

ActionEntry& entry_of(const void* object) {
  return actions[scramble(reinterpret_cast<std::uintptr_t>(object)) % actions.size()];
}

[[gnu::tls_model("initial-exec")]] constinit thread_local std::int64_t own_tid = 0;
// A thread's first record can reach the job's allocator, and so its locks.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_beginning = false;

[[gnu::constructor]] void start() {
  sink = probe::find_marker_sink();
  if (sink == nullptr) return;
  experiments = probe::find_causal_hooks();
  if (sink->settings().lock_kinds == 0) return;
  sink->send_memory_map();
  pthread_atfork(nullptr, nullptr, [] { own_tid = 0; });
  recorded_kinds = sink->settings().lock_kinds;
}

}  // namespace

Actor this_thread_at(const void* site) {
  if (own_tid == 0) [[unlikely]] {
    own_tid = syscall(SYS_gettid);
  }
  return {own_tid, site};
}

void note_action(const void* object, const void* site, bool holds) {
  auto& [known_object, last] = entry_of(object);
  shared::store(known_object, object);
  shared::store(last.actor.tid, this_thread_at(site).tid);
  shared::store(last.actor.site, site);
  shared::store(last.serial, shared::load(last.serial) + 1);
  shared::store(last.holds, holds);
}

void note_release(const void* lock, const void* site) {
  const LastAction last = last_action(lock);
  const bool is_own = last.holds && last.actor.tid == this_thread_at(site).tid;
  note_action(lock, is_own ? last.actor.site : site, false);
}

LastAction last_action(const void* object) {
  const auto& [known_object, last] = entry_of(object);
  const LastAction copy{{shared::load(last.actor.tid), shared::load(last.actor.site)},
                        shared::load(last.serial),
                        shared::load(last.holds)};
  return shared::load(known_object) == object ? copy : LastAction();
}

Wait::Wait(LockKind kind, const char* function, const void* site)
    : kind_(kind), is_recorded_(records(kind) && !is_beginning) {
  if (experiments != nullptr) began_ = experiments->begin_wait();
  if (!is_recorded_) return;
  is_beginning = true;
  sink->begin_region(kLockNesting, {function, nullptr, site}, processor::ticks());
  is_beginning = false;
}

void Wait::is_for(const Actor& other) {
  if (!is_recorded_ || names_other_ || other.tid == 0 || other.tid == this_thread_at(nullptr).tid) {
    return;
  }
  names_other_ = true;
  sink->annotate(kLockNesting, annotation_key::kAwaitedThread, AnnotationType::kInteger, other.tid,
                 nullptr);
  if (other.site == nullptr) return;
  sink->annotate(kLockNesting, annotation_key::kAwaitedSite, AnnotationType::kSite,
                 reinterpret_cast<std::uintptr_t>(other.site), nullptr);
}

void Wait::is_for_later_actor(const void* object, const LastAction& before) {
  if (const LastAction last = last_action(object); last.serial != before.serial) is_for(last.actor);
}

int Wait::end(int error) {
  if (is_recorded_) sink->end_region(kLockNesting, processor::ticks());
  // A thread that spins is sampled, and so makes its pauses as it goes.
  if (experiments != nullptr && began_ != 0 && kind_ != LockKind::kSpinlock) {
    experiments->end_wait(began_, error != ETIMEDOUT && error != EINTR);
  }
  return error;
}

}  // namespace ringside::threads
