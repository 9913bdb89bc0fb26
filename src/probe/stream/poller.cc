#include "probe/stream/poller.h"

#include <chrono>
#include <cstdlib>
#include <mutex>

#include "probe/process.h"
#include "probe/quiet_thread.h"

namespace ringside::probe::stream {
namespace {

constexpr Nanoseconds kUsualPeriod = 10 * kMillisecond;
// For a while after calls whose times are known only from when they were noticed.
constexpr Nanoseconds kShortPeriod = 2 * kMillisecond;
constexpr Nanoseconds kShortPeriodLasts = kSecond;
// Calls that cannot be asked about for this long must not seem to hang.
constexpr Nanoseconds kLongestPause = 500 * kMillisecond;

struct Poller {
  struct Entry {
    std::shared_ptr<Queue> queue;
    Nanoseconds last_poll;
  };

  std::timed_mutex mutex;
  std::vector<Entry> entries;
  std::vector<std::weak_ptr<Gpu>> gpus;
  Nanoseconds last_untimed = 0;
  bool has_thread = false;
};

// It is never destroyed, since the job's exit handlers may still call the library.
Poller* poller = nullptr;
bool has_exited = false;

// The mutex must be held.
void poll_all() {
  const Recorder* recorder = shared::load(current_recorder);
  if (recorder == nullptr || shared::load(has_exited)) return;
  const CallRecorder& calls = recorder->calls;
  const Nanoseconds now = calls.now();
  for (auto& [queue, last_poll] : poller->entries) {
    const Gpu& gpu = queue->gpu();
    if (!queue->is_empty() && !gpu.runtime.may_query()) {
      if (now - last_poll > kLongestPause) queue->give_up(calls);
      continue;
    }
    if (!queue->is_empty()) {
      const RelaxedCaptureMode relaxed(gpu.runtime);
      if (queue->poll(calls, last_poll)) poller->last_untimed = now;
    }
    last_poll = now;
  }
  std::erase_if(poller->entries, [](const Poller::Entry& entry) {
    return entry.queue.use_count() == 1 && entry.queue->is_empty();
  });
}

void* keep_polling(void* /*argument*/) {
  pthread_setname_np(pthread_self(), "ringside-gpu");
  for (Nanoseconds period = kUsualPeriod;;) {
    sleep_for(period);
    const std::lock_guard lock(poller->mutex);
    poll_all();
    if (poller->entries.empty() || shared::load(has_exited)) {
      poller->has_thread = false;
      return nullptr;
    }
    period =
        monotonic_now() - poller->last_untimed < kShortPeriodLasts ? kShortPeriod : kUsualPeriod;
  }
}

// The runtime registered its own handler earlier, so this one runs first.
void stop_at_exit() {
  if (poller == nullptr) return;
  const std::unique_lock lock(poller->mutex,
                              std::chrono::system_clock::now() + std::chrono::seconds(1));
  if (lock) poll_all();
  shared::store(has_exited, true);
}

void create_poller() {
  static std::once_flag once;
  std::call_once(once, [] {
    std::atexit(stop_at_exit);
    // A child cannot use its parent's GPU, and has no thread that would unlock the mutex.
    pthread_atfork(nullptr, nullptr, [] { poller = new Poller(); });
    shared::store(poller, new Poller());
  });
}

std::shared_ptr<Gpu> find_gpu(Runtime& runtime, Context context) {
  std::erase_if(poller->gpus, [](const std::weak_ptr<Gpu>& gpu) { return gpu.expired(); });
  for (const std::weak_ptr<Gpu>& known : poller->gpus) {
    std::shared_ptr<Gpu> gpu = known.lock();
    if (gpu != nullptr && &gpu->runtime == &runtime && gpu->context == context) return gpu;
  }
  auto gpu = std::make_shared<Gpu>(Gpu{runtime, context});
  poller->gpus.push_back(gpu);
  return gpu;
}

}  // namespace

std::shared_ptr<Queue> open_queue(Runtime& runtime, Context context) {
  create_poller();
  const std::lock_guard lock(poller->mutex);
  if (pthread_t thread{}; !poller->has_thread) {
    if (!start_quiet_thread(thread, keep_polling, nullptr)) return nullptr;
    pthread_detach(thread);
    poller->has_thread = true;
  }
  auto queue = std::make_shared<Queue>(find_gpu(runtime, context));
  poller->entries.push_back({queue, monotonic_now()});
  return queue;
}

void poll_now() {
  if (shared::load(poller) == nullptr) return;
  const std::lock_guard lock(poller->mutex);
  poll_all();
}

void pause_queries(Runtime& runtime) {
  create_poller();
  const std::lock_guard lock(poller->mutex);
  poll_all();
  shared::claim(runtime.pauses);
}

void resume_queries(Runtime& runtime) { shared::claim(runtime.pauses, -1); }

bool is_polling() { return !shared::load(has_exited); }

}  // namespace ringside::probe::stream
