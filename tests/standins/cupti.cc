// CUPTI's activity interface, with the rules that its header states: one client, one subscriber,
// and buffers that are kept while a record in them has not ended. Tests supply the records.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "base/clock.h"
#include "probe/cupti/abi.h"

ringside::cupti::Callback standin_callback = nullptr;

namespace {

constexpr std::size_t kRecordSize = 256;
constexpr int kRuntimeCall = 5;
constexpr int kInvalidParameter = 1;
constexpr int kNoMoreRecords = 12;
// For a record whose last byte is set.
constexpr int kInvalidRecord = 21;
constexpr int kHasAnotherSubscriber = 39;

using Requested = void (*)(std::uint8_t**, std::size_t*, std::size_t*);
using Completed = void (*)(void*, std::uint32_t, std::uint8_t*, std::size_t, std::size_t);

std::mutex mutex;
Requested requested = nullptr;
Completed completed = nullptr;
std::array<bool, 64> is_enabled{};
std::array<bool, 8> is_call_off{};
bool has_subscriber = false;
std::uint32_t thread_id_type = 0;
std::size_t dropped = 0;

struct {
  std::uint8_t* bytes;
  std::size_t size;
  std::size_t used;
  bool is_unfinished;
} current;

void complete() {
  if (current.bytes != nullptr) completed(nullptr, 0, current.bytes, current.size, current.used);
  current = {};
}

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::atoi(text) : otherwise;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void standin_add_record(const std::uint8_t* record, bool is_unfinished) {
  const std::lock_guard lock(mutex);
  if (!is_enabled[record[0]] || (record[0] == kRuntimeCall && is_call_off[record[4]])) return;
  if (current.used + kRecordSize > current.size) {
    complete();
    std::size_t most_records = 0;
    requested(&current.bytes, &current.size, &most_records);
  }
  if (current.bytes == nullptr) {
    ++dropped;
    return;
  }
  std::memcpy(current.bytes + current.used, record, kRecordSize);
  current.used += kRecordSize;
  current.is_unfinished = current.is_unfinished || is_unfinished;
}

void standin_drop_records(std::size_t count) {
  const std::lock_guard lock(mutex);
  dropped += count;
}

int cuptiGetVersion(std::uint32_t* version) {
  *version = number_in("STANDIN_CUPTI_VERSION", 130001);
  return 0;
}

int cuptiGetResultString(int /*result*/, const char** text) {
  *text = "CUPTI_ERROR_OF_THE_STANDIN";
  return 0;
}

int cuptiGetTimestamp(std::uint64_t* time) {
  *time = ringside::epoch_now();
  return 0;
}

int cuptiGetCallbackName(std::uint32_t domain, std::uint32_t function, const char** name) {
  constexpr std::array kRuntime = {"", "cudaLaunchKernel_v7000", "cudaMemcpy_ptds_v7000",
                                   "cudaGraphLaunch_v10000", "cudaGetDevice_v3020"};
  constexpr std::array kDriver = {"", "cuMemAlloc_v2", "cuLaunchKernel", "cuStreamBeginCapture_v2",
                                  "cuStreamEndCapture"};
  if (function >= kRuntime.size()) return kInvalidParameter;
  *name = (domain == 1 ? kDriver : kRuntime)[function];
  return 0;
}

int cuptiSubscribe(void** subscriber, ringside::cupti::Callback callback, void* /*data*/) {
  if (has_subscriber || number_in("STANDIN_CUPTI_IS_TAKEN", 0) != 0) return kHasAnotherSubscriber;
  has_subscriber = true;
  standin_callback = callback;
  *subscriber = &has_subscriber;
  return 0;
}

int cuptiUnsubscribe(void* /*subscriber*/) {
  has_subscriber = false;
  standin_callback = nullptr;
  return 0;
}

int cuptiGetThreadIdType(std::uint32_t* type) {
  *type = thread_id_type;
  return 0;
}

int cuptiSetThreadIdType(std::uint32_t type) {
  thread_id_type = type;
  return 0;
}

int cuptiActivityRegisterCallbacks(Requested on_request, Completed on_completion) {
  const std::lock_guard lock(mutex);
  requested = on_request;
  completed = on_completion;
  return 0;
}

int cuptiActivityEnable(int kind) {
  const std::lock_guard lock(mutex);
  if (kind == number_in("STANDIN_CUPTI_REFUSES", -1)) return kInvalidParameter;
  is_enabled[kind] = true;
  return 0;
}

int cuptiActivityDisable(int kind) {
  const std::lock_guard lock(mutex);
  is_enabled[kind] = false;
  return 0;
}

int cuptiActivityEnableRuntimeApi(std::uint32_t function, std::uint8_t is_on) {
  const std::lock_guard lock(mutex);
  is_call_off[function] = is_on == 0;
  return 0;
}

int cuptiActivityFlushAll(std::uint32_t is_forced) {
  const std::lock_guard lock(mutex);
  if (is_forced != 0 || !current.is_unfinished) complete();
  return 0;
}

int cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t used, std::uint8_t** record) {
  *record = *record == nullptr ? buffer : *record + kRecordSize;
  if (*record >= buffer + used) return kNoMoreRecords;
  return (*record)[kRecordSize - 1] != 0 ? kInvalidRecord : 0;
}

int cuptiActivityGetNumDroppedRecords(void* /*context*/, std::uint32_t /*stream*/,
                                      std::size_t* count) {
  const std::lock_guard lock(mutex);
  *count = dropped;
  dropped = 0;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
