#include "probe/stream/poller.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <list>
#include <mutex>

#include "base/futex.h"
#include "probe/process.h"
#include "probe/quiet_thread.h"
#include "probe/stream/launches.h"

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

  // Held during calls of the runtime, which another thread of the job can block.
  std::recursive_timed_mutex polling;
  std::vector<Entry> entries;
  Nanoseconds last_untimed = 0;
  // When the last complete pass began.
  Nanoseconds last_pass = 0;
  // Counts the requests for a pass ahead of its time.
  std::uint32_t requests = 0;

  // Never held for long.
  std::mutex mutex;
  std::vector<Entry> new_entries;
  std::list<Gpu> gpus;
  bool has_thread = false;
};

// It is never destroyed, since the job's exit handlers may still call the library.
Poller* poller = nullptr;
bool has_exited = false;

// The next two functions need the `polling` lock.
void take_new_entries() {
  const std::lock_guard lock(poller->mutex);
  std::ranges::move(poller->new_entries, std::back_inserter(poller->entries));
  poller->new_entries.clear();
}

void poll_all() {
  const Nanoseconds began = monotonic_now();
  take_new_entries();
  const Recorder* recorder = shared::load(current_recorder);
  if (recorder == nullptr || shared::load(has_exited)) return;
  const CallRecorder& calls = recorder->calls;
  const Nanoseconds now = calls.now();
  for (auto& [queue, last_poll] : poller->entries) {
    const Gpu& gpu = queue->gpu();
    if (shared::load(gpu.is_destroyed)) {
      queue->give_up(calls);
      continue;
    }
    if (!queue->is_empty() && !gpu.runtime.may_query()) {
      if (now - last_poll > kLongestPause) queue->give_up(calls);
      continue;
    }
    if (!queue->is_empty()) {
      const RelaxedCaptureMode relaxed(gpu.runtime);
      if (queue->poll(calls, last_poll)) poller->last_untimed = now;
    }
    if (queue->has_launch_from_before(last_poll) && gpu.runtime.may_query()) {
      const RelaxedCaptureMode relaxed(gpu.runtime);
      queue->poll_launch(calls);
    }
    last_poll = now;
  }
  std::erase_if(poller->entries, [](const Poller::Entry& entry) {
    return entry.queue.use_count() == 1 && entry.queue->is_empty();
  });
  shared::store(poller->last_pass, began);
}

void* keep_polling(void* /*argument*/) {
  pthread_setname_np(pthread_self(), "ringside-gpu");
  std::uint32_t requests = 0;
  for (Nanoseconds period = kUsualPeriod;;) {
    futex_wait(poller->requests, requests, period);
    requests = shared::load(poller->requests);
    const std::lock_guard polling(poller->polling);
    poll_all();
    if (const Recorder* recorder = shared::load(current_recorder);
        recorder != nullptr && is_polling()) {
      review_launches(recorder->writer.ring(), monotonic_now());
    }
    const std::lock_guard lock(poller->mutex);
    if ((poller->entries.empty() && poller->new_entries.empty()) || shared::load(has_exited)) {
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
  await_poll();
  shared::store(has_exited, true);
  // No query may be under way when the runtime shuts down.
  const std::unique_lock lock(poller->polling,
                              std::chrono::system_clock::now() + std::chrono::seconds(1));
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

// The mutex must be held.
Gpu* find_known_gpu(const Runtime& runtime, Context context) {
  const auto found = std::ranges::find_if(poller->gpus, [&](const Gpu& gpu) {
    return &gpu.runtime == &runtime && gpu.context == context && !shared::load(gpu.is_destroyed);
  });
  return found != poller->gpus.end() ? &*found : nullptr;
}

}  // namespace

Gpu& find_gpu(Runtime& runtime, Context context) {
  create_poller();
  const std::lock_guard lock(poller->mutex);
  Gpu* known = find_known_gpu(runtime, context);
  return known != nullptr ? *known : poller->gpus.emplace_back(runtime, context);
}

Gpu* known_gpu(const Runtime& runtime, Context context) {
  if (!knows_any_gpu()) return nullptr;
  const std::lock_guard lock(poller->mutex);
  return find_known_gpu(runtime, context);
}

std::shared_ptr<Queue> open_queue(Gpu& gpu) {
  const std::lock_guard lock(poller->mutex);
  if (pthread_t thread{}; !poller->has_thread) {
    if (!start_quiet_thread(thread, keep_polling, nullptr)) return nullptr;
    pthread_detach(thread);
    poller->has_thread = true;
  }
  auto queue = std::make_shared<Queue>(gpu);
  poller->new_entries.push_back({queue, monotonic_now()});
  return queue;
}

void poll_now() {
  if (shared::load(poller) == nullptr) return;
  const std::lock_guard polling(poller->polling);
  poll_all();
}

void await_poll() {
  if (const std::lock_guard lock(poller->mutex); !poller->has_thread) return;
  const Nanoseconds asked = monotonic_now();
  shared::claim(poller->requests);
  futex_wake_all(poller->requests);
  while (shared::load(poller->last_pass) < asked && monotonic_now() - asked < 5 * kUsualPeriod) {
    sleep_for(kMillisecond / 10);
  }
}

bool knows_any_gpu() { return shared::load(poller) != nullptr && is_polling(); }

void destroy_context(Runtime& runtime, Context context, const std::function<bool()>& destroy) {
  Gpu* gpu = known_gpu(runtime, context);
  if (gpu == nullptr) return static_cast<void>(destroy());
  const std::lock_guard polling(poller->polling);
  poll_all();
  if (destroy()) shared::store(gpu->is_destroyed, true);
}

void pause_queries(Runtime& runtime) {
  create_poller();
  const std::lock_guard polling(poller->polling);
  poll_all();
  shared::claim(runtime.pauses);
}

void resume_queries(Runtime& runtime) { shared::claim(runtime.pauses, -1); }

bool is_polling() { return !shared::load(has_exited); }

}  // namespace ringside::probe::stream
