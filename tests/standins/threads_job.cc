// Threads that wait for each other in known ways. The argument chooses how.
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>

#include "base/clock.h"
#include "ringside/ringside.h"

namespace {

using ringside::kMillisecond;

std::mutex mutex;
std::mutex other_mutex;
pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_spinlock_t spinlock;
pthread_barrier_t barrier;
sem_t semaphore;
std::condition_variable condition;

// The two threads take turns by these, which no wrapper sees.
std::atomic<int> holders_step = 0;
std::atomic<int> waiters_step = 0;

void await_step(const std::atomic<int>& step, int number) {
  while (step < number) usleep(1000);
}

// The holder goes on once the waiter has had ample time to begin its wait.
void keep_waiting() {
  await_step(waiters_step, ++holders_step);
  usleep(150'000);
}

void begin_waiting() {
  await_step(holders_step, waiters_step + 1);
  ++waiters_step;
}

[[gnu::noipa]] void hold_all() {
  std::printf("%d\n", gettid());
  {
    const std::lock_guard lock(mutex);  // holds the mutex
    keep_waiting();
  }
  pthread_rwlock_wrlock(&rwlock);
  keep_waiting();
  pthread_rwlock_unlock(&rwlock);
  pthread_spin_lock(&spinlock);
  keep_waiting();
  pthread_spin_unlock(&spinlock);
  keep_waiting();
  pthread_barrier_wait(&barrier);
  keep_waiting();
  sem_post(&semaphore);
  keep_waiting();
  condition.notify_one();
  keep_waiting();
}

[[gnu::noipa]] void wait_for_all() {
  pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
  pthread_barrier_init(&barrier, nullptr, 2);
  sem_init(&semaphore, 0, 0);
  for (int round = 0; round < 1000; ++round) const std::lock_guard uncontended(mutex);
  std::thread holder(hold_all);
  begin_waiting();
  std::unique_lock lock(mutex);  // waits for the mutex
  begin_waiting();
  pthread_rwlock_rdlock(&rwlock);
  begin_waiting();
  pthread_spin_lock(&spinlock);
  begin_waiting();
  pthread_barrier_wait(&barrier);
  begin_waiting();
  sem_wait(&semaphore);
  begin_waiting();
  condition.wait_for(lock, std::chrono::seconds(20));
  begin_waiting();
  holder.join();
}

// Prints what the C library returns in its less usual cases.
void try_edge_cases() {
  // A robust mutex stays on its owner's list until that ends.
  static std::array<pthread_mutex_t, 4> mutexes;
  std::size_t used = 0;
  const auto made = [&](auto set, int value) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    set(&attributes, value);
    pthread_mutex_t* made_mutex = &mutexes.at(used++);
    pthread_mutex_init(made_mutex, &attributes);
    return made_mutex;
  };
  const timespec past{};
  for (const int type : {PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_NORMAL}) {
    pthread_mutex_t* each = made(pthread_mutexattr_settype, type);
    pthread_mutex_lock(each);
    std::printf("%d ", pthread_mutex_timedlock(each, &past));
  }
  pthread_mutex_t* robust = made(pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
  std::thread(pthread_mutex_lock, robust).join();
  std::printf("%d ", pthread_mutex_lock(robust));
  pthread_mutex_unlock(robust);
  for (int attempt = 0; attempt < 2; ++attempt) std::printf("%d ", pthread_mutex_lock(robust));
  std::thread([&] { std::printf("%d ", pthread_mutex_timedlock(robust, &past)); }).join();
  static pthread_mutex_t lone = PTHREAD_MUTEX_INITIALIZER;
  const timespec* volatile never = nullptr;
  // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): glibc lets it be null.
  std::printf("%d ", pthread_mutex_timedlock(&lone, never));
  const timespec bad{0, -1};
  std::printf("%d ", pthread_rwlock_timedwrlock(&rwlock, &bad));
  pthread_rwlock_wrlock(&rwlock);
  std::printf("%d ", pthread_rwlock_rdlock(&rwlock));
  std::printf("%d ", pthread_join(pthread_self(), nullptr));
  sem_init(&semaphore, 0, 0);
  std::printf("%d ", sem_timedwait(&semaphore, &past) == 0 ? 0 : errno);

  pthread_t cancelled{};
  const auto wait_for_ever = [](void*) -> void* {
    sem_wait(&semaphore);
    return nullptr;
  };
  pthread_create(&cancelled, nullptr, wait_for_ever, nullptr);
  pthread_cancel(cancelled);
  void* result = nullptr;
  pthread_join(cancelled, &result);
  std::printf("%s\n", result == PTHREAD_CANCELED ? "cancelled" : "returned");
}

// The child inherits the loader's lock as held, as when another thread is throwing an exception.
void fork_beside_unwinder() {
  std::thread unwinder([] {
    dl_iterate_phdr(
        [](dl_phdr_info*, std::size_t, void*) {
          for (++holders_step; waiters_step == 0;) poll(nullptr, 0, 1);
          return 1;
        },
        nullptr);
  });
  while (holders_step == 0) poll(nullptr, 0, 1);
  if (fork() == 0) {
    alarm(5);
    _exit(usleep(1) + pthread_rwlock_trywrlock(&rwlock));
  }
  int status = 0;
  wait(&status);
  std::printf("%d\n", status);
  ++waiters_step;
  unwinder.join();
}

// In both waits, the thread that took the lock last has given it back. Prints the real holder.
void wait_after_bystanders() {
  pthread_rwlock_t& lock = rwlock;
  std::thread reader([&] {
    pthread_rwlock_rdlock(&lock);
    std::printf("%d\n", gettid());
    keep_waiting();
    pthread_rwlock_unlock(&lock);
  });
  await_step(holders_step, 1);
  std::thread([&] { pthread_rwlock_rdlock(&lock), pthread_rwlock_unlock(&lock); }).join();
  begin_waiting();
  pthread_rwlock_wrlock(&lock);
  reader.join();

  auto* shared = static_cast<pthread_mutex_t*>(mmap(
      nullptr, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(shared, &attributes);
  std::thread([&] { pthread_mutex_lock(shared), pthread_mutex_unlock(shared); }).join();
  if (fork() == 0) _exit(pthread_mutex_lock(shared));
  wait(nullptr);
  const timespec past{};
  pthread_mutex_timedlock(shared, &past);
}

// Its time is the thread's CPU time, so that it is the same on a busy machine.
[[gnu::always_inline]] inline void compute(int milliseconds) {
  const auto end = ringside::read_clock(CLOCK_THREAD_CPUTIME_ID) + milliseconds * kMillisecond;
  while (ringside::read_clock(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (int step = 0; step < 20'000; ++step) asm volatile("");
  }
}

[[gnu::noipa]] void helper(int milliseconds) { compute(milliseconds); }

[[gnu::noipa]] void long_part() {
  helper(15);  // the long line
  asm volatile("");
}

[[gnu::noipa]] void short_part() {
  helper(5);
  asm volatile("");
}

void run_steps(int count, bool marks) {
  for (int step = 0; step < count; ++step) {
    long_part();
    short_part();
    if (marks) ringside_mark("step");
  }
}

// Prints how often a thread that only computes has slept, beside another.
void run_beside() {
  std::atomic<bool> has_ended = false;
  std::thread other([&] {
    while (!has_ended) short_part();
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    std::printf("%ld\n", usage.ru_nvcsw);
  });
  for (int step = 0; step < 60; ++step) long_part();
  has_ended = true;
  other.join();
}

}  // namespace

// For a rank to call. Its own thread is not in the cycle.
extern "C" {
[[gnu::noipa]] void pack_halo() {
  const std::lock_guard first(mutex);
  pthread_barrier_wait(&barrier);
  pthread_rwlock_rdlock(&rwlock);
  std::abort();
}

[[gnu::noipa]] void refine_mesh() {
  pthread_rwlock_wrlock(&rwlock);
  pthread_barrier_wait(&barrier);
  const std::lock_guard second(mutex);
  std::abort();
}

void start_cycle() {
  pthread_barrier_init(&barrier, nullptr, 2);
  std::thread(pack_halo).detach();
  std::thread(refine_mesh).detach();
}

void lock_twice() {
  other_mutex.lock();
  other_mutex.lock();
  std::abort();
}
}

int main(int count, char** words) {
  const std::string_view mode = count > 1 ? words[1] : "";
  if (mode == "waits") wait_for_all();
  if (mode == "edges") try_edge_cases();
  if (mode == "fork") fork_beside_unwinder();
  if (mode == "bystanders") wait_after_bystanders();
  if (mode == "steps" || mode == "unmarked") run_steps(std::atoi(words[2]), mode == "steps");
  if (mode == "beside") run_beside();
}
