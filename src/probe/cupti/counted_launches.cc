#include "probe/cupti/counted_launches.h"

#include <pthread.h>

#include <cerrno>
#include <utility>

#include "probe/cupti/calls.h"
#include "probe/cupti/range_profiler.h"

namespace ringside::cupti {
namespace {

// A stream on which a collective or a graph was launched, with an event behind the latest.
struct WatchedStream {
  void* context;
  void* stream;
  // Each thread's default stream has the same handle.
  pthread_t thread;
  void* event;
  bool is_busy;
};

const Library* counting_library = nullptr;
const gpu::ActivitySink* counting_sink = nullptr;
void* counting_subscriber = nullptr;
gpu::WantedCounters wanted_counters;

// A counted launch holds it alone, and never waits for it. Other launches share it.
pthread_rwlock_t launch_lock = PTHREAD_RWLOCK_INITIALIZER;
std::array<RangeProfiler, 64> profilers;
int captures = 0;
bool has_stopped_counting = false;
pthread_mutex_t streams_mutex = PTHREAD_MUTEX_INITIALIZER;
std::array<WatchedStream, 256> watched_streams;

bool is_launch(std::string_view function) {
  return function == "cuLaunchKernel" || function == "cuLaunchKernelEx" ||
         function == "cuLaunchCooperativeKernel" || function == "cuGraphLaunch";
}

bool begins_capture(std::string_view function) { return function.starts_with("cuStreamBegin"); }
bool ends_capture(std::string_view function) { return function == "cuStreamEndCapture"; }

void* pointer_at(const void* structure, std::size_t offset) {
  return *reinterpret_cast<void* const*>(static_cast<const char*>(structure) + offset);
}

void* stream_of(const CallDetails& call) {
  constexpr std::uintptr_t kThreadsDefaultStream = 2;
  const std::string_view function = without_suffixes(call.function);
  void* stream = function == "cuGraphLaunch" ? pointer_at(call.arguments, kStreamOfGraphLaunch)
                 : function == "cuLaunchKernelEx"
                     ? pointer_at(pointer_at(call.arguments, 0), kStreamOfLaunchConfig)
                     : pointer_at(call.arguments, kStreamOfKernelLaunch);
  return stream == nullptr && std::string_view(call.function).ends_with("_ptsz")
             ? reinterpret_cast<void*>(kThreadsDefaultStream)
             : stream;
}

bool mark_stream(void* context, void* stream) {
  constexpr unsigned kWithoutTiming = 2;
  const DriverFunctions& driver = counting_library->driver;
  auto* watched = std::ranges::find_if(watched_streams, [&](const WatchedStream& each) {
    return each.context == context && each.stream == stream && each.thread == pthread_self();
  });
  if (watched == watched_streams.end()) {
    watched = std::ranges::find_if(watched_streams, [&](const WatchedStream& each) {
      return each.context == nullptr || (each.context == context && !each.is_busy);
    });
  }
  if (watched == watched_streams.end() ||
      (watched->event == nullptr && driver.create_event(&watched->event, kWithoutTiming) != 0)) {
    return false;
  }
  *watched = {context, stream, pthread_self(), watched->event, true};
  return driver.record_event(watched->event, stream) == 0;
}

void watch_stream(const CallDetails& call) {
  void* stream = stream_of(call);
  int is_capturing = 0;
  if (counting_library->driver.is_capturing(stream, &is_capturing) == 0 && is_capturing != 0) {
    return;
  }
  pthread_mutex_lock(&streams_mutex);
  if (!has_stopped_counting && !mark_stream(call.context, stream)) {
    has_stopped_counting = true;
    counting_sink->note("later GPU counters are not recorded: a stream cannot be watched", true);
  }
  pthread_mutex_unlock(&streams_mutex);
}

bool may_wait_for_gpu() {
  return !has_stopped_counting && captures == 0 &&
         std::ranges::none_of(watched_streams, [](WatchedStream& each) {
           each.is_busy = each.is_busy && counting_library->driver.query_event(each.event) != 0;
           return each.is_busy;
         });
}

RangeProfiler* profiler_of(void* context) {
  auto* profiler = std::ranges::find(profilers, context, &RangeProfiler::context);
  if (profiler != profilers.end()) return profiler;
  profiler = std::ranges::find(profilers, nullptr, &RangeProfiler::context);
  if (profiler == profilers.end()) return nullptr;
  profiler->open(*counting_library, *counting_sink, context, wanted_counters.names());
  return profiler;
}

// Takes the lock in one way or the other. Returns the profiler if the launch is counted.
RangeProfiler* enter_launch(const CallDetails& call, const char* kernel) {
  if (kernel != nullptr && call.context != nullptr && wanted_counters.includes(kernel) &&
      pthread_rwlock_trywrlock(&launch_lock) == 0) {
    RangeProfiler* profiler = may_wait_for_gpu() ? profiler_of(call.context) : nullptr;
    if (profiler != nullptr && profiler->start()) return profiler;
    pthread_rwlock_unlock(&launch_lock);
  }
  pthread_rwlock_rdlock(&launch_lock);
  return nullptr;
}

void on_launch(const CallDetails& call, bool is_graph) {
  const char* kernel = is_graph ? nullptr : call.kernel;
  if (call.is_exit == 0) {
    *call.kept = reinterpret_cast<std::uintptr_t>(enter_launch(call, kernel));
    return;
  }
  if (auto* profiler = reinterpret_cast<RangeProfiler*>(*call.kept)) {
    profiler->finish(kernel, call.correlation);
  } else if (*call.result == 0 && (kernel == nullptr || gpu::communicates(kernel))) {
    watch_stream(call);
  }
  pthread_rwlock_unlock(&launch_lock);
}

// A capture also ends with these errors.
bool has_ended_capture(int result) {
  constexpr int kInvalidated = 901;
  constexpr int kUnjoined = 904;
  return result == 0 || result == kInvalidated || result == kUnjoined;
}

void on_capture(const CallDetails& call, bool begins) {
  int change = begins ? 1 : 0;
  if (call.is_exit != 0) {
    change = (begins ? *call.result != 0 : has_ended_capture(*call.result)) ? -1 : 0;
  }
  pthread_rwlock_rdlock(&launch_lock);
  __atomic_fetch_add(&captures, change, __ATOMIC_RELAXED);
  pthread_rwlock_unlock(&launch_lock);
}

void forget_context(void* context) {
  pthread_rwlock_wrlock(&launch_lock);
  for (RangeProfiler& profiler : profilers) {
    if (profiler.context() == context) profiler.close();
  }
  for (WatchedStream& watched : watched_streams) {
    if (watched.context == context) watched = {};
  }
  pthread_rwlock_unlock(&launch_lock);
}

void on_callback(void* /*data*/, Domain domain, std::uint32_t /*function*/, const void* details) {
  const int jobs_error = errno;
  if (domain == Domain::kResource) {
    forget_context(static_cast<const ResourceDetails*>(details)->context);
  } else {
    const auto& call = *static_cast<const CallDetails*>(details);
    const std::string_view function = without_suffixes(call.function);
    if (is_launch(function)) {
      on_launch(call, function == "cuGraphLaunch");
    } else {
      on_capture(call, begins_capture(function));
    }
  }
  errno = jobs_error;
}

}  // namespace

void start_counting(const Library& library, const gpu::ActivitySink& sink) {
  if (!wanted_counters.read()) return;
  if (!library.has_profiler) {
    return sink.note("GPU counters are not recorded: they need the CUPTI of CUDA 12.6 or later",
                     true);
  }
  counting_library = &library;
  counting_sink = &sink;
  if (library.functions.subscribe(&counting_subscriber, on_callback, nullptr) != kSuccess) {
    return sink.note("GPU counters are not recorded: another tool has CUPTI's callbacks", true);
  }
  library.profiler.enable_callback(1, counting_subscriber, Domain::kResource, kContextEnds);
  for_each_call(library.functions, Domain::kDriver, [&](std::uint32_t function, const char* name) {
    const std::string_view plain = without_suffixes(name);
    if (is_launch(plain) || begins_capture(plain) || ends_capture(plain)) {
      library.profiler.enable_callback(1, counting_subscriber, Domain::kDriver, function);
    }
  });
}

void stop_counting() {
  if (counting_subscriber == nullptr) return;
  pthread_rwlock_wrlock(&launch_lock);
  has_stopped_counting = true;
  for (RangeProfiler& profiler : profilers) profiler.close();
  pthread_rwlock_unlock(&launch_lock);
  counting_library->functions.unsubscribe(std::exchange(counting_subscriber, nullptr));
}

}  // namespace ringside::cupti
