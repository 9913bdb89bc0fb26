#include "probe/cupti/session.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "abi/shared_memory.h"
#include "probe/cupti/buffers.h"
#include "probe/cupti/calls.h"
#include "probe/cupti/counted_launches.h"
#include "probe/cupti/library.h"
#include "probe/cupti/precedence.h"
#include "probe/cupti/translator.h"

namespace ringside::cupti {
namespace {

constexpr std::array kWorkKinds = {RecordKind::kKernel, RecordKind::kCopy, RecordKind::kPeerCopy,
                                   RecordKind::kFill, RecordKind::kMemory};

bool job_wants_cupti = false;
// The process that has begun a session. A forked child has a copy of all below, with its parent's
// records and perhaps the lock taken, and must not touch it.
pid_t session_owner = 0;

// It is recursive, since starting CUPTI may run the job's code.
pthread_mutex_t session_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
bool is_recording = false;
const gpu::ActivitySink* host_sink = nullptr;
Library cupti_library;
const Functions& cupti_functions = cupti_library.functions;
Translator translator;
std::uint32_t earlier_thread_id_type = 0;

class SessionLock {
 public:
  SessionLock() { pthread_mutex_lock(&session_mutex); }
  ~SessionLock() {
    pthread_mutex_unlock(&session_mutex);
    errno = saved_errno_;
  }
  SessionLock(const SessionLock&) = delete;
  SessionLock& operator=(const SessionLock&) = delete;

 private:
  int saved_errno_ = errno;
};

void deliver_records(std::uint32_t flags) {
  cupti_functions.flush_all(flags);
  read_returned_buffers([](std::span<std::uint8_t> records) { translator.translate(records); });
  std::size_t dropped = 0;
  if (cupti_functions.get_dropped_records(nullptr, 0, &dropped) == kSuccess) {
    host_sink->count_dropped(dropped);
  }
}

void flush_session(bool is_last) {
  const SessionLock lock;
  if (is_recording) deliver_records(is_last ? kForcedFlush : 0);
}

// Calls stay enabled. If they are disabled while another thread is in one, CUPTI 13.0 gives all
// that thread's later calls one correlation id, on which torch.profiler raises an error.
void stop_recording() {
  stop_counting();
  if (std::exchange(is_recording, false)) enable_bookkeeping_calls(cupti_functions, true);
  for (const RecordKind kind : kWorkKinds) cupti_functions.disable(kind);
  // Disabling may complete records, which need room; what other threads add later gets none.
  deliver_records(kForcedFlush);
  stop_lending();
  deliver_records(kForcedFlush);
  cupti_functions.set_thread_id_type(earlier_thread_id_type);
}

// CUPTI allows one subscriber, so subscribing reveals another tool. We unsubscribe at once.
Result check_that_cupti_is_free() {
  void* subscriber = nullptr;
  const Result result = cupti_functions.subscribe(
      &subscriber, [](void*, Domain, std::uint32_t, const void*) {}, nullptr);
  return result == kSuccess ? cupti_functions.unsubscribe(subscriber) : result;
}

Result start_recording() {
  Result result = check_that_cupti_is_free();
  if (result == kSuccess) {
    result = cupti_functions.register_callbacks(lend_buffer, take_back_buffer);
  }
  if (result != kSuccess) return result;
  cupti_functions.get_thread_id_type(&earlier_thread_id_type);
  result = cupti_functions.set_thread_id_type(kSystemThreadIds);
  for (const RecordKind kind : kWorkKinds) {
    if (result == kSuccess) result = cupti_functions.enable(kind);
  }
  for (const RecordKind kind : {RecordKind::kRuntimeCall, RecordKind::kDriverCall}) {
    if (result == kSuccess) result = cupti_functions.enable(kind);
  }
  translator.start(cupti_functions, *host_sink);
  is_recording = result == kSuccess;
  if (is_recording) {
    enable_bookkeeping_calls(cupti_functions, false);
    start_counting(cupti_library, *host_sink);
  } else {
    stop_recording();
  }
  return result;
}

void refuse(const char* reason, const char* detail = "") {
  host_sink->note(probe::make_path("its GPU activity is not recorded: %s%s", reason, detail).data(),
                  true);
}

void begin_session() {
  constexpr const char* kIsInUse = "it uses CUPTI itself, or runs under a tool that does";
  if (!shared::replace(session_owner, 0, getpid())) return;
  const SessionLock lock;
  host_sink = gpu::find_activity_sink();
  if (host_sink == nullptr) return;
  if (__atomic_load_n(&job_wants_cupti, __ATOMIC_SEQ_CST)) return refuse(kIsInUse);
  cupti_library = load_library();
  if (cupti_library.handle == nullptr) return refuse(cupti_library.description.data());
  if (!watch_lookups(cupti_library.handle)) {
    return refuse("its own use of CUPTI could not be watched for");
  }
  const Result result = start_recording();
  if (result == kSuccess) return host_sink->keep_flushing(flush_session);
  if (result == kHasAnotherSubscriber) return refuse(kIsInUse);
  const char* text = "an unknown error";
  cupti_functions.get_result_string(result, &text);
  refuse("CUPTI fails with ", text);
}

}  // namespace

void leave_cupti_to_job() {
  __atomic_store_n(&job_wants_cupti, true, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&session_owner, __ATOMIC_SEQ_CST) != getpid()) return;
  const SessionLock lock;
  if (!is_recording) return;
  stop_recording();
  host_sink->note("it began to use CUPTI itself, so its later GPU activity is not recorded", true);
}

}  // namespace ringside::cupti

// The driver calls this as it starts, in the library that CUDA_INJECTION64_PATH names.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  ringside::cupti::begin_session();
  return 1;
}
