// roctracer 4, with a GPU that is the driver's node 2. Its layouts are written as words, apart from
// the probe's. STANDIN_ROCTRACER_MAJOR can give another version.
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "rocm_functions.h"

extern "C" void standin_register_tracer(const rocm::Tracer* tracer);

namespace rocm {
namespace {

constexpr int kFailure = -1;
constexpr int kWorkDomain = 2;
constexpr int kCallsDomain = 3;
constexpr std::uint64_t kGraphQueue = 2;

using Record = std::array<std::uint64_t, 8>;
using Callback = void (*)(int domain, int function, const void* call, void* data);

struct Pool {
  void (*take)(const Record* begin, const Record* end, void* data);
  std::vector<Record> records;
};

// It is never destroyed, since a tracer's thread may still flush as the process exits.
struct State {
  std::recursive_mutex mutex;
  // A later one replaces an earlier.
  std::map<int, Callback> callbacks;
  std::array<Pool*, 3> pools{};
  Pool* default_pool = nullptr;
  std::map<std::uint64_t, std::string> kernels;
  std::vector<Record> unfinished;
  std::uint64_t correlation = 0;
};
State& state = *new State;

std::map<int, const char*> function_names() {
  std::map<int, const char*> names;
  each_hip_function([&]<int Place, class Signature>(Function<Place, Signature> function) {
    names[Place] = function.name;
  });
  return names;
}

void note_call(int function, bool has_returned, const void* first_argument) {
  const std::lock_guard lock(state.mutex);
  if (!state.callbacks.contains(function)) return;
  if (!has_returned) ++state.correlation;
  std::array<std::uint64_t, 3> call = {state.correlation, has_returned ? 1U : 0U};
  std::memcpy(&call[2], first_argument, sizeof call[2]);
  state.callbacks[function](kCallsDomain, function, call.data(), nullptr);
}

// Each lasts 1 microsecond, from when it was given.
void start(std::uint64_t operation, std::uint64_t command, std::uint64_t queue,
           std::uint64_t detail) {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  const std::uint64_t now = time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
  state.unfinished.push_back({kWorkDomain | command << 32, operation, state.correlation, now,
                              now + 1000, 2, queue, detail});
}

void finish() {
  const std::lock_guard lock(state.mutex);
  for (const Record& record : state.unfinished) {
    if (Pool* pool = state.pools[record[1]]) pool->records.push_back(record);
  }
  state.unfinished.clear();
}

constexpr Tracer kTracer = {
    {[](std::uint64_t id, const char* symbol) {
       state.kernels[id] = std::string(symbol, std::strlen(symbol) - std::strlen(".kd"));
     },
     [](std::uint64_t kernel, std::uint64_t queue) {
       start(0, queue == kGraphQueue ? 0x11f1 : 0x11f0, queue,
             reinterpret_cast<std::uintptr_t>(state.kernels[kernel].c_str()));
     },
     [](int direction, std::uint64_t bytes) {
       start(1, direction == 2 ? 0x11f4 : direction == 3 ? 0x11f3 : 0x11f5, 0, bytes);
     },
     [](std::uint64_t /*address*/, std::uint64_t /*bytes*/) {}, finish},
    note_call};

}  // namespace

extern "C" {

std::uint32_t roctracer_version_major() {
  const char* other = std::getenv("STANDIN_ROCTRACER_MAJOR");
  return other != nullptr ? std::strtoul(other, nullptr, 10) : 4;
}

const char* roctracer_op_string(int domain, int function, int /*kind*/) {
  return domain == kCallsDomain ? function_names().at(function) : nullptr;
}

int roctracer_op_code(int domain, const char* name, int* function, int* /*kind*/) {
  for (const auto& [number, its_name] : function_names()) {
    *function = number;
    if (domain == kCallsDomain && std::strcmp(name, its_name) == 0) return 0;
  }
  return kFailure;
}

int roctracer_enable_domain_callback(int domain, Callback callback, void* /*data*/) {
  const std::lock_guard lock(state.mutex);
  if (domain != kCallsDomain) return kFailure;
  for (const auto& [function, name] : function_names()) state.callbacks[function] = callback;
  standin_register_tracer(&kTracer);
  return 0;
}

int roctracer_disable_op_callback(int /*domain*/, int function) {
  const std::lock_guard lock(state.mutex);
  state.callbacks.erase(function);
  return 0;
}

int roctracer_disable_domain_callback(int /*domain*/) {
  const std::lock_guard lock(state.mutex);
  state.callbacks.clear();
  return 0;
}

// Without a place for it, it becomes the default pool.
int roctracer_open_pool_expl(void* const* properties, Pool** pool) {
  const std::lock_guard lock(state.mutex);
  if (pool == nullptr && state.default_pool != nullptr) return kFailure;
  (pool != nullptr ? *pool : state.default_pool) =
      new Pool{reinterpret_cast<decltype(Pool::take)>(properties[4]), {}};
  return 0;
}

Pool* roctracer_default_pool_expl(Pool* /*replacement*/) {
  const std::lock_guard lock(state.mutex);
  return state.default_pool;
}

int roctracer_enable_op_activity_expl(int domain, int operation, Pool* pool) {
  const std::lock_guard lock(state.mutex);
  if (domain != kWorkDomain) return kFailure;
  state.pools.at(operation) = pool;
  standin_register_tracer(&kTracer);
  return 0;
}

int roctracer_disable_domain_activity(int /*domain*/) {
  const std::lock_guard lock(state.mutex);
  state.pools = {};
  return 0;
}

int roctracer_flush_activity_expl(Pool* pool) {
  std::vector<Record> records;
  {
    const std::lock_guard lock(state.mutex);
    records.swap(pool->records);
  }
  if (records.empty()) return 0;
  std::jthread([&] {
    pool->take(records.data(), records.data() + records.size(), nullptr);
  }).join();
  return 0;
}
}

}  // namespace rocm
