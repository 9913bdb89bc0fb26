// The C library's functions by which threads wait for each other. A lock is first tried, so that
// only a real wait is recorded.
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>

#include <cerrno>

#include "base/hash.h"
#include "probe/hooks/next_definition.h"
#include "probe/threads/wait.h"

namespace ringside::threads {
namespace {

// A robust mutex is taken even if its owner has died.
int note_if_taken(LockKind kind, const volatile void* lock, const void* site, int error) {
  if ((error == 0 || error == EOWNERDEAD) && records(kind)) {
    note_action(const_cast<const void*>(lock), site, true);
  }
  return error;
}

void give_back(LockKind kind, const volatile void* lock, const void* site) {
  before_waking_others();
  if (records(kind)) note_release(const_cast<const void*>(lock), site);
}

// The lock looks free, but has not been taken.
constexpr int kNotTried = -1;

// glibc's trylock leaves a robust mutex locked if it cannot be recovered, so those are only read.
int try_mutex(pthread_mutex_t* mutex) {
  constexpr int kRobustKind = 16;
  if ((shared::load(mutex->__data.__kind) & kRobustKind) == 0) [[likely]] {
    return RINGSIDE_REAL(pthread_mutex_trylock)(mutex);
  }
  const int owner = shared::load(mutex->__data.__lock) & FUTEX_TID_MASK;
  return owner != 0 && owner != this_thread_at(nullptr).tid ? EBUSY : kNotTried;
}

// glibc may refuse a bad deadline even if the lock is free.
bool is_valid_deadline() { return true; }
bool is_valid_deadline(const timespec* until) {
  // glibc declares that it is not null, yet lets it be; the compiler would drop the test.
  asm("" : "+r"(until));
  return until != nullptr && until->tv_nsec >= 0 && until->tv_nsec < kSecond;
}
[[maybe_unused]] bool is_valid_deadline(clockid_t clock, const timespec* until) {
  return (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) && is_valid_deadline(until);
}

template <class Lock, class... Deadline>
int take(LockKind kind, const char* function, const void* site, auto try_lock, auto real,
         Lock* lock, Deadline... deadline) {
  if (!records(kind) && experiments == nullptr) return real(lock, deadline...);
  int error = is_valid_deadline(deadline...) ? try_lock(lock) : kNotTried;
  if (error == kNotTried) [[unlikely]] {
    error = real(lock, deadline...);
  } else if (error == EBUSY) [[unlikely]] {
    const auto* object = const_cast<const void*>(static_cast<const volatile void*>(lock));
    const LastAction before = last_action(object);
    Wait wait(kind, function, site);
    if (before.holds) wait.is_for(before.actor);
    error = real(lock, deadline...);
    // The holder may have only just taken it, or be a reader whom another has come after.
    wait.is_for_later_actor(object, before);
    wait.end(error);
  }
  return note_if_taken(kind, lock, site, error);
}

template <class... Deadline>
int await_condition(const char* function, const void* site, auto real, pthread_cond_t* condition,
                    pthread_mutex_t* mutex, Deadline... deadline) {
  give_back(LockKind::kMutex, mutex, site);
  const LastAction before = last_action(condition);
  Wait wait(LockKind::kCondition, function, site);
  const int error = real(condition, mutex, deadline...);
  if (error == 0) wait.is_for_later_actor(condition, before);
  note_if_taken(LockKind::kMutex, mutex, site, 0);
  return wait.end(error);
}

void give_signal(LockKind kind, const void* object, const void* site) {
  before_waking_others();
  if (records(kind)) note_action(object, site, false);
}

template <class... Deadline>
int await_semaphore(const char* function, const void* site, auto real, sem_t* semaphore,
                    Deadline... deadline) {
  const LastAction before = last_action(semaphore);
  int value = 0;
  if (sem_getvalue(semaphore, &value) != 0 || value > 0) return real(semaphore, deadline...);
  Wait wait(LockKind::kSemaphore, function, site);
  const int result = real(semaphore, deadline...);
  const int error = errno;
  if (result == 0) wait.is_for_later_actor(semaphore, before);
  wait.end(result == 0 ? 0 : error);
  errno = error;
  return result;
}

template <class... Deadline>
int join(const char* function, const void* site, auto real, pthread_t thread, void** result,
         Deadline... deadline) {
  // A thread that has ended has no clock. Linux makes the clock's number of the thread's id.
  clockid_t clock = 0;
  if (thread == 0 || pthread_getcpuclockid(thread, &clock) != 0) {
    return real(thread, result, deadline...);
  }
  Wait wait(LockKind::kJoin, function, site);
  wait.is_for({~(clock >> 3), nullptr});
  return wait.end(real(thread, result, deadline...));
}

// Tells who came last. That thread notes itself before it lets the others go, and they have read
// the note by the time that the round after the next can end.
struct alignas(64) BarrierRounds {
  const pthread_barrier_t* barrier;
  std::uint64_t size;
  std::uint64_t arrivals;
  std::array<Actor, 2> last;
};
std::array<BarrierRounds, 1024> barrier_rounds;

BarrierRounds& rounds_of(const pthread_barrier_t* barrier) {
  return barrier_rounds[scramble(reinterpret_cast<std::uintptr_t>(barrier)) %
                        barrier_rounds.size()];
}

}  // namespace
}  // namespace ringside::threads

#define RINGSIDE_SITE __builtin_return_address(0)
#define RINGSIDE_CALL(function) #function, RINGSIDE_SITE, RINGSIDE_REAL(function)
#define RINGSIDE_TAKE(kind, function, attempt, ...) \
  take(LockKind::kind, #function, RINGSIDE_SITE, attempt, RINGSIDE_REAL(function), __VA_ARGS__)
#define RINGSIDE_TRY(kind, function, lock) \
  note_if_taken(LockKind::kind, lock, RINGSIDE_SITE, RINGSIDE_REAL(function)(lock))

using namespace ringside;
using namespace ringside::threads;

#pragma GCC visibility push(default)
extern "C" {

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return RINGSIDE_TAKE(kMutex, pthread_mutex_lock, try_mutex, mutex);
}
int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* until) noexcept {
  return RINGSIDE_TAKE(kMutex, pthread_mutex_timedlock, try_mutex, mutex, until);
}
int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return RINGSIDE_TRY(kMutex, pthread_mutex_trylock, mutex);
}
int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  give_back(LockKind::kMutex, mutex, RINGSIDE_SITE);
  return RINGSIDE_REAL(pthread_mutex_unlock)(mutex);
}

int pthread_rwlock_rdlock(pthread_rwlock_t* lock) noexcept {
  return RINGSIDE_TAKE(kRwlock, pthread_rwlock_rdlock, RINGSIDE_REAL(pthread_rwlock_tryrdlock),
                       lock);
}
int pthread_rwlock_wrlock(pthread_rwlock_t* lock) noexcept {
  return RINGSIDE_TAKE(kRwlock, pthread_rwlock_wrlock, RINGSIDE_REAL(pthread_rwlock_trywrlock),
                       lock);
}
int pthread_rwlock_timedrdlock(pthread_rwlock_t* lock, const timespec* until) noexcept {
  return RINGSIDE_TAKE(kRwlock, pthread_rwlock_timedrdlock, RINGSIDE_REAL(pthread_rwlock_tryrdlock),
                       lock, until);
}
int pthread_rwlock_timedwrlock(pthread_rwlock_t* lock, const timespec* until) noexcept {
  return RINGSIDE_TAKE(kRwlock, pthread_rwlock_timedwrlock, RINGSIDE_REAL(pthread_rwlock_trywrlock),
                       lock, until);
}
int pthread_rwlock_tryrdlock(pthread_rwlock_t* lock) noexcept {
  return RINGSIDE_TRY(kRwlock, pthread_rwlock_tryrdlock, lock);
}
int pthread_rwlock_trywrlock(pthread_rwlock_t* lock) noexcept {
  return RINGSIDE_TRY(kRwlock, pthread_rwlock_trywrlock, lock);
}
int pthread_rwlock_unlock(pthread_rwlock_t* lock) noexcept {
  give_back(LockKind::kRwlock, lock, RINGSIDE_SITE);
  return RINGSIDE_REAL(pthread_rwlock_unlock)(lock);
}

int pthread_spin_lock(pthread_spinlock_t* lock) noexcept {
  return RINGSIDE_TAKE(kSpinlock, pthread_spin_lock, RINGSIDE_REAL(pthread_spin_trylock), lock);
}
int pthread_spin_trylock(pthread_spinlock_t* lock) noexcept {
  return RINGSIDE_TRY(kSpinlock, pthread_spin_trylock, lock);
}
int pthread_spin_unlock(pthread_spinlock_t* lock) noexcept {
  if (records(LockKind::kSpinlock)) note_release(const_cast<const int*>(lock), RINGSIDE_SITE);
  return RINGSIDE_REAL(pthread_spin_unlock)(lock);
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return await_condition(RINGSIDE_CALL(pthread_cond_wait), condition, mutex);
}
int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                           const timespec* until) {
  return await_condition(RINGSIDE_CALL(pthread_cond_timedwait), condition, mutex, until);
}
int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  give_signal(LockKind::kCondition, condition, RINGSIDE_SITE);
  return RINGSIDE_REAL(pthread_cond_signal)(condition);
}
int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  give_signal(LockKind::kCondition, condition, RINGSIDE_SITE);
  return RINGSIDE_REAL(pthread_cond_broadcast)(condition);
}

int sem_wait(sem_t* semaphore) { return await_semaphore(RINGSIDE_CALL(sem_wait), semaphore); }
int sem_timedwait(sem_t* semaphore, const timespec* until) {
  return await_semaphore(RINGSIDE_CALL(sem_timedwait), semaphore, until);
}
int sem_post(sem_t* semaphore) noexcept {
  give_signal(LockKind::kSemaphore, semaphore, RINGSIDE_SITE);
  return RINGSIDE_REAL(sem_post)(semaphore);
}

int pthread_join(pthread_t thread, void** result) {
  return join(RINGSIDE_CALL(pthread_join), thread, result);
}
int pthread_timedjoin_np(pthread_t thread, void** result, const timespec* until) {
  return join(RINGSIDE_CALL(pthread_timedjoin_np), thread, result, until);
}

int pthread_barrier_init(pthread_barrier_t* barrier, const pthread_barrierattr_t* attributes,
                         unsigned size) noexcept {
  int sharing = PTHREAD_PROCESS_PRIVATE;
  if (attributes != nullptr) pthread_barrierattr_getpshared(attributes, &sharing);
  // Other processes' arrivals would not be counted.
  BarrierRounds& rounds = rounds_of(barrier);
  shared::store(rounds.size, sharing == PTHREAD_PROCESS_PRIVATE ? size : 0);
  shared::store(rounds.arrivals, 0);
  shared::store(rounds.barrier, barrier);
  return RINGSIDE_REAL(pthread_barrier_init)(barrier, attributes, size);
}

int pthread_barrier_wait(pthread_barrier_t* barrier) noexcept {
  before_waking_others();
  BarrierRounds& rounds = rounds_of(barrier);
  const std::uint64_t size = shared::load(rounds.size);
  Actor* last = nullptr;
  if (records(LockKind::kBarrier) && size != 0 && shared::load(rounds.barrier) == barrier) {
    const std::uint64_t arrival = shared::claim(rounds.arrivals);
    last = &rounds.last[(arrival - 1) / size % 2];
    if (arrival % size == 0) {
      shared::copy_in(*last, this_thread_at(RINGSIDE_SITE));
      return RINGSIDE_REAL(pthread_barrier_wait)(barrier);
    }
  }
  Wait wait(LockKind::kBarrier, "pthread_barrier_wait", RINGSIDE_SITE);
  const int result = RINGSIDE_REAL(pthread_barrier_wait)(barrier);
  if (last != nullptr) wait.is_for(shared::copy_out(*last));
  return wait.end(result);
}

#if __GLIBC_PREREQ(2, 30)
int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                            const timespec* until) noexcept {
  return RINGSIDE_TAKE(kMutex, pthread_mutex_clocklock, try_mutex, mutex, clock, until);
}
int pthread_rwlock_clockrdlock(pthread_rwlock_t* lock, clockid_t clock,
                               const timespec* until) noexcept {
  return RINGSIDE_TAKE(kRwlock, pthread_rwlock_clockrdlock, RINGSIDE_REAL(pthread_rwlock_tryrdlock),
                       lock, clock, until);
}
int pthread_rwlock_clockwrlock(pthread_rwlock_t* lock, clockid_t clock,
                               const timespec* until) noexcept {
  return RINGSIDE_TAKE(kRwlock, pthread_rwlock_clockwrlock, RINGSIDE_REAL(pthread_rwlock_trywrlock),
                       lock, clock, until);
}
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* until) {
  return await_condition(RINGSIDE_CALL(pthread_cond_clockwait), condition, mutex, clock, until);
}
int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* until) {
  return await_semaphore(RINGSIDE_CALL(sem_clockwait), semaphore, clock, until);
}
#endif
}
#pragma GCC visibility pop
