// rocprofiler-sdk of one FAMILY, 0 or 1, with a CPU and a GPU on bus 0xc3. Its layouts are written
// as offsets, apart from the probe's. STANDIN_SDK_MAJOR and _MINOR can give another version, and
// STANDIN_SDK_REFUSES a kind of callback to refuse.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <set>
#include <string_view>
#include <thread>
#include <vector>

#include "rocm_functions.h"

namespace rocm {
namespace {

enum Kind { kHip = 5, kCodeObject = 10, kDispatch = 12, kCopy = 13, kAllocation = 16 };
enum Phase { kNoPhase, kEnter, kExit };
constexpr int kRefused = 17;
constexpr int kLocked = 16;
constexpr std::uint64_t kCpuAgent = 700;
constexpr std::uint64_t kGpuAgent = 701;
constexpr std::uint64_t kPeerAgent = 702;

template <std::size_t Bytes>
struct Block {
  std::uint64_t words[Bytes / 8];

  void put(std::size_t offset, auto value) {
    std::memcpy(reinterpret_cast<char*>(words) + offset, &value, sizeof value);
  }
};

using Record = Block<FAMILY == 0 ? 56 : 64>;
using Callback = void (*)(Record, std::uint64_t*, void*);
using Configure = void** (*)(std::uint32_t, const char*, std::uint32_t, void*);

struct Service {
  Callback callback;
  void* data;
  std::set<int> operations;
};

struct Context {
  std::map<int, Service> services;
  bool is_started = false;
};

// Each of the two tools has one context, and its own value for each operation.
constexpr std::uint64_t kFirstContext = 41;
using Kept = std::array<std::uint64_t, 2>;

// What the GPU has been given.
struct Work {
  Kind kind;
  int operation;
  std::uint64_t correlation;
  Kept kept;
  Block<152> payload;
};

enum class State { kFresh, kInitialising, kInitialised } state = State::kFresh;
std::vector<Context> contexts;
std::vector<Work> unfinished;
std::uint64_t last_correlation = 0;
thread_local std::uint64_t current_correlation = 0;

std::uint32_t setting(const char* name, std::uint32_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoul(text, nullptr, 10) : otherwise;
}

std::uint64_t boot_time() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

void tell(Kind kind, int operation, Phase phase, void* payload, Kept& kept,
          std::uint64_t correlation = current_correlation) {
  // As the real one does, it keeps the parent's in a forked child.
  thread_local const std::uint64_t thread = gettid();
  constexpr std::size_t kKindOffset = FAMILY == 0 ? 32 : 40;
  Record record{{0, thread, correlation}};
  record.put(kKindOffset, kind);
  record.put(kKindOffset + 4, operation);
  record.put(kKindOffset + 8, phase);
  record.put(kKindOffset + 16, payload);
  for (std::size_t index = 0; index < contexts.size(); ++index) {
    const auto& [services, is_started] = contexts[index];
    const auto service = services.find(kind);
    if (!is_started || service == services.end()) continue;
    const auto& [callback, data, operations] = service->second;
    if (!operations.empty() && !operations.contains(operation)) continue;
    callback(record, &kept.at(index), data);
  }
}

template <Kind Library, int Place, class... Arguments>
struct Wrapper {
  static inline int (*wrapped)(Arguments...) = nullptr;

  static int call(Arguments... arguments) {
    // The unions of arguments differ in size between versions.
    constexpr std::size_t kResultOffset = 160 + FAMILY * 16;
    Block<kResultOffset + 24> payload{{sizeof payload}};
    [[maybe_unused]] std::size_t offset = 8;
    ((offset = (offset + alignof(Arguments) - 1) / alignof(Arguments) * alignof(Arguments),
      payload.put(offset, arguments), offset += sizeof(std::array<Arguments, 1>)),
     ...);
    Kept kept{};
    current_correlation = ++last_correlation;
    tell(Library, Place, kEnter, &payload, kept);
    const int result = wrapped(arguments...);
    payload.put(kResultOffset, result);
    tell(Library, Place, kExit, &payload, kept);
    current_correlation = 0;
    return result;
  }
};

template <Kind Library, int Place, class... Arguments>
void wrap(auto& table, Function<Place, int(Arguments...)> /*which*/) {
  using Own = Wrapper<Library, Place, Arguments...>;
  Own::wrapped = reinterpret_cast<int (*)(Arguments...)>(table.functions[Place]);
  table.functions[Place] = reinterpret_cast<void*>(Own::call);
}

std::map<int, const char*> operations_of(int kind) {
  std::map<int, const char*> names;
  const auto add = [&]<int Place, class Signature>(Function<Place, Signature> function) {
    names[Place] = function.name;
  };
  if (kind == kHip) each_hip_function(add);
  return names;
}

// A counter's id is its place here. Each of two units counts that id plus one.
constexpr std::array kCounters = {"GRBM_COUNT", "SQ_WAVES", "FETCH_SIZE"};
void (*choose_counters)(Block<168>, std::uint64_t*, std::uint64_t*, void*) = nullptr;
void (*take_counters)(Block<168>, Block<40>*, std::size_t, std::uint64_t, void*) = nullptr;
std::vector<std::uint64_t> configured_counters;

void count(std::uint64_t kernel) {
  const Block<168> dispatch{{168, current_correlation, 0, 0, 0, 72, kGpuAgent, 0, kernel}};
  std::uint64_t configuration = 0;
  std::uint64_t kept = 0;
  if (choose_counters != nullptr) choose_counters(dispatch, &configuration, &kept, nullptr);
  if (configuration == 0) return;
  std::vector<Block<40>> records;
  for (const std::uint64_t unit : {0, 1}) {
    for (const std::uint64_t id : configured_counters) {
      records.push_back({{id << 48 | unit}});
      records.back().put(8, static_cast<double>(id + 1));
    }
  }
  take_counters(dispatch, records.data(), records.size(), kept, nullptr);
}

// Each lasts 1 microsecond, from when it was given.
void start(Kind kind, int operation, Block<152> payload) {
  Work work{kind, operation, current_correlation, {}, payload};
  tell(kind, operation, kEnter, &payload, work.kept);
  if (kind == kDispatch) tell(kind, operation, kExit, &payload, work.kept);
  work.payload.words[1] = boot_time();
  work.payload.words[2] = work.payload.words[1] + 1000;
  unfinished.push_back(work);
}

void finish() {
  std::jthread([] {
    for (Work& work : unfinished) {
      const bool is_kernel = work.kind == kDispatch;
      tell(work.kind, is_kernel ? 2 : work.operation, is_kernel ? kNoPhase : kExit, &work.payload,
           work.kept, work.correlation);
    }
  }).join();
  unfinished.clear();
}

// Its own scope also has the libraries that are linked with it, however those were loaded.
void initialise(Configure forced) {
  state = State::kInitialising;
  const auto found = reinterpret_cast<Configure>(dlsym(RTLD_DEFAULT, "rocprofiler_configure"));
  for (const Configure configure : {forced, found != forced ? found : nullptr}) {
    Block<24> client{{FAMILY == 0 ? 0U : 24U}};
    void** tool = configure != nullptr ? configure(0, "", 0, &client) : nullptr;
    if (tool == nullptr) continue;
    if (std::string_view(reinterpret_cast<const char*>(client.words[FAMILY])).empty()) std::abort();
    reinterpret_cast<int (*)(void*, void*)>(tool[1])(nullptr, tool[3]);
  }
  state = State::kInitialised;
  // A forked child runs it too, with its parent's work.
  std::atexit(finish);
}

}  // namespace

extern "C" {

extern const Driver standin_driver;
const Driver standin_driver = {
    [](std::uint64_t id, const char* symbol) {
      Kept kept{};
      Block<72> payload{{72, id, 1, reinterpret_cast<std::uintptr_t>(symbol)}};
      tell(kCodeObject, 2, kEnter, &payload, kept);
    },
    [](std::uint64_t kernel, std::uint64_t queue) {
      count(kernel);
      start(kDispatch, 1, {{152, 0, 0, 72, kGpuAgent, queue, kernel}});
    },
    [](int direction, std::uint64_t bytes) {
      constexpr std::uint64_t kSize = FAMILY == 0 ? 48 : 64;
      // 1.3 reports a copy to a peer as an upload.
      if (direction == 4) return start(kCopy, 2, {{kSize, 0, 0, kPeerAgent, kGpuAgent, bytes}});
      const bool is_upload = direction == 2;
      start(kCopy, direction,
            {{kSize, 0, 0, is_upload ? kGpuAgent : kCpuAgent, is_upload ? kCpuAgent : kGpuAgent,
              bytes}});
    },
    [](std::uint64_t address, std::uint64_t bytes) {
      Kept kept{};
      Block<48> payload{{48, 0, 0, bytes > 0 ? kGpuAgent : 0, bytes > 0 ? 0 : address, bytes}};
      tell(kAllocation, bytes > 0 ? 1 : 3, kEnter, &payload, kept);
      payload.words[1] = payload.words[2] = boot_time();
      payload.words[4] = address;
      tell(kAllocation, bytes > 0 ? 1 : 3, kExit, &payload, kept);
    },
    finish};

int rocprofiler_get_version(std::uint32_t* major, std::uint32_t* minor, std::uint32_t* patch) {
  *major = setting("STANDIN_SDK_MAJOR", FAMILY);
  *minor = setting("STANDIN_SDK_MINOR", FAMILY == 0 ? 6 : 2);
  *patch = 0;
  return 0;
}

int rocprofiler_force_configure(Configure configure) {
  if (state != State::kFresh) return kLocked;
  setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
  initialise(configure);
  return 0;
}

int rocprofiler_set_api_table(const char* name, std::uint64_t /*version*/,
                              std::uint64_t /*instance*/, void** tables, std::uint64_t /*count*/) {
  if (state == State::kFresh) initialise(nullptr);
  if (name == std::string_view("hip")) {
    each_hip_function([&](auto each) { wrap<kHip>(*static_cast<HipTable*>(*tables), each); });
  }
  return 0;
}

int rocprofiler_create_context(std::uint64_t* context) {
  if (state != State::kInitialising || *context != 0) return kLocked;
  *context = kFirstContext + contexts.size();
  contexts.emplace_back();
  return 0;
}

int rocprofiler_configure_callback_tracing_service(std::uint64_t context, int kind,
                                                   const int* operations, std::size_t count,
                                                   Callback callback, void* data) {
  if (state != State::kInitialising) return kLocked;
  if (static_cast<int>(setting("STANDIN_SDK_REFUSES", 0)) == kind) return kRefused;
  contexts.at(context - kFirstContext).services[kind] = {
      callback, data, {operations, operations + count}};
  return 0;
}

int rocprofiler_configure_callback_dispatch_counting_service(std::uint64_t /*context*/,
                                                             decltype(choose_counters) choose,
                                                             void* /*data*/,
                                                             decltype(take_counters) take,
                                                             void* /*data*/) {
  choose_counters = choose;
  take_counters = take;
  return state == State::kInitialising ? 0 : kLocked;
}

int rocprofiler_iterate_agent_supported_counters(std::uint64_t agent,
                                                 int (*take)(std::uint64_t, const std::uint64_t*,
                                                             std::size_t, void*),
                                                 void* data) {
  constexpr std::array<std::uint64_t, 3> kIds = {0, 1, 2};
  return take(agent, kIds.data(), kIds.size(), data);
}

int rocprofiler_query_counter_info(std::uint64_t id, int /*layout*/, Block<48>* info) {
  *info = {{id, reinterpret_cast<std::uintptr_t>(kCounters.at(id))}};
  return 0;
}

int rocprofiler_create_counter_config(std::uint64_t /*agent*/, const std::uint64_t* ids,
                                      std::size_t count, std::uint64_t* configuration) {
  if (count == kCounters.size()) return kRefused;
  configured_counters.assign(ids, ids + count);
  *configuration = 1;
  return 0;
}

int rocprofiler_query_record_counter_id(std::uint64_t instance, std::uint64_t* id) {
  *id = instance >> 48;
  return 0;
}

const char* rocprofiler_get_status_string(int /*status*/) { return "the stand-in refuses"; }

int rocprofiler_start_context(std::uint64_t context) {
  if (context - kFirstContext >= contexts.size()) return kRefused;
  contexts[context - kFirstContext].is_started = true;
  return 0;
}

int rocprofiler_iterate_callback_tracing_kind_operations(int kind, int (*visit)(int, int, void*),
                                                         void* data) {
  for (const auto& [operation, name] : operations_of(kind)) visit(kind, operation, data);
  return 0;
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation,
                                                           const char** name,
                                                           std::uint64_t* length) {
  *name = operations_of(kind).at(operation);
  *length = std::strlen(*name);
  return 0;
}

int rocprofiler_query_available_agents(int layout, int (*take)(int, void**, std::size_t, void*),
                                       std::size_t size, void* data) {
  // As 0.6 does where there is no driver.
  if (std::getenv("STANDIN_SDK_HAS_NO_DRIVER") != nullptr) std::abort();
  Block<296> cpu{{296, kCpuAgent, 1}};
  Block<296> gpu{{296, kGpuAgent, 2}};
  gpu.put(108, 0xc300);
  Block<296> peer{{296, kPeerAgent, 2}};
  peer.put(108, 0xc400);
  std::array<void*, 3> agents = {&cpu, &gpu, &peer};
  return layout == 1 && size <= sizeof gpu ? take(layout, agents.data(), 3, data) : kRefused;
}
}

}  // namespace rocm
