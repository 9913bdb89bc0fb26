// Plays the library's callbacks to the real plugin while a reader drains its ring, and checks what
// was read. Each interface version gets a process. Made for the sanitizers.
//   plugin-driver replay PLUGIN RCCL     in NCCL's order, from its three kinds of thread
//   plugin-driver disorder PLUGIN RCCL   in any order, with stale, foreign and made-up handles
#include <dlfcn.h>
#include <sys/wait.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "agent/rings/ring_reader.h"
#include "base/environment.h"
#include "probe/nccl/abi.h"
#include "simulator/fuzzing.h"

namespace ringside {
namespace {

namespace nccl = probe::nccl;
using simulator::Dice;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "plugin-driver: it is not so that %s\n", what);
  std::abort();
}

// An event of any version.
struct Description {
  int type = 0;
  void* parent = nullptr;
  void* group = nullptr;
  const char* function = "AllReduce";
  const char* datatype = "ncclFloat32";
  std::uint8_t function_number = 4;
  std::uint64_t count = 1024;
  std::uint64_t sequence = 0;
  int peer = 0;
  // Of an operation, or the number of one.
  int steps = 0;
  bool flag = false;
  pid_t pid = 0;
};

void set_name(const char*& field, const char* text, std::uint8_t /*number*/) { field = text; }
void set_name(std::uint8_t& field, const char* /*text*/, std::uint8_t number) { field = number; }

template <int Version>
void* start_as(const nccl::Plugin<void*>& plugin, void* context, const Description& given) {
  nccl::Event<Version> event{};
  event.type = given.type;
  event.parent = given.parent;
  const auto describe = [&](auto& call) {
    set_name(call.function, given.function, given.function_number);
    set_name(call.datatype, given.datatype, 7);
    call.count = given.count;
    if constexpr (requires { call.root; }) call.root = given.peer;
    if constexpr (requires { call.peer; }) call.peer = given.peer;
    if constexpr (requires { call.sequence; }) call.sequence = given.sequence;
    if constexpr (requires { call.group; }) call.group = given.group;
    if constexpr (requires { call.captured; }) call.captured = given.flag;
  };
  switch (given.type) {
    case nccl::kColl: describe(event.coll); break;
    case nccl::kP2p: describe(event.p2p); break;
    case nccl::kCollApi: describe(event.coll_api); break;
    case nccl::kP2pApi: describe(event.p2p_api); break;
    case nccl::kProxyStep: event.step = given.steps; break;
    case nccl::kKernelCh: event.kernel = {0, given.count}; break;
    case nccl::kProxyOp:
      event.rccl_proxy_op.common = {given.pid, 0, given.peer, given.steps, 4096, given.flag};
      event.rccl_proxy_op.raw_steps = given.steps;
      break;
    default: break;
  }
  void* handle = &event;
  require(plugin.start(context, &handle, &event) == 0 && handle != &event, "start gives a handle");
  return handle;
}

void log_nothing(int /*level*/, unsigned long /*flags*/, const char* /*file*/, int /*line*/,
                 const char* /*format*/, ...) {}

// The library's side of the interface.
class Library {
 public:
  Library(int its_version, const char* plugin, const char* rccl) : version(its_version) {
    void* loaded = dlopen(plugin, RTLD_NOW);
    require(loaded != nullptr, "the plugin loads");
    const std::string symbol = "ncclProfiler_v" + std::to_string(version);
    plugin_ = static_cast<nccl::Plugin<void*>*>(dlsym(loaded, symbol.c_str()));
    dump_ = reinterpret_cast<decltype(dump_)>(dlsym(loaded, "ncclProfilerProxyTraceDump"));
    // The plugin knows RCCL by the address of its logger.
    if (version == 6) {
      logger_ = reinterpret_cast<nccl::Logger>(dlsym(dlopen(rccl, RTLD_NOW), "ncclDebugLog"));
    }
  }

  void* init(std::uint64_t id, int size = 2, int rank = 0, int nodes = 2) {
    void* context = nullptr;
    if (version <= 3) {
      reinterpret_cast<nccl::InitV1>(plugin_->init)(&context, &mask_);
    } else if (version == 4) {
      reinterpret_cast<nccl::InitV4>(plugin_->init)(&context, &mask_, "name", id, nodes, size, rank,
                                                    logger_);
    } else {
      reinterpret_cast<nccl::InitV5>(plugin_->init)(&context, id, &mask_, "name", nodes, size, rank,
                                                    logger_);
    }
    require(context != nullptr, "init gives a context");
    return context;
  }

  void* start(void* context, const Description& event) const {
    constexpr std::array kStarts = {start_as<1>, start_as<2>, start_as<3>, start_as<4>,
                                    start_as<5>, start_as<6>, start_as<7>};
    return kStarts[version - 1](*plugin_, context, event);
  }
  void change(void* handle, int state, std::array<std::uint64_t, 3> arguments = {4096}) const {
    plugin_->change_state(handle, state, arguments[0] != 0 ? arguments.data() : nullptr);
  }
  void stop(void* handle) const { plugin_->stop(handle); }
  void dump(void* context) const { dump_(context, log_nothing); }
  void finalize(void* context) const { plugin_->finalize(context); }

  const int version;

 private:
  nccl::Plugin<void*>* plugin_;
  void (*dump_)(void*, nccl::Logger);
  nccl::Logger logger_ = nullptr;
  int mask_ = 0;
};

// A thread that does what it is given, in order.
class Worker {
 public:
  ~Worker() {
    give({});
    thread_.join();
  }

  void give(std::function<void()> task) {
    std::unique_lock lock(mutex_);
    // Like the library's queues, it holds the program back.
    changed_.wait(lock, [&] { return tasks_.size() < 256; });
    tasks_.push_back(std::move(task));
    changed_.notify_all();
  }

 private:
  void work() {
    for (std::deque<std::function<void()>> taken;; taken.clear()) {
      {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return !tasks_.empty(); });
        taken.swap(tasks_);
        changed_.notify_all();
      }
      for (const auto& task : taken) {
        if (!task) return;
        task();
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::thread thread_{&Worker::work, this};
};

void run_on_proxy(const Library& library, void* context, void* call, bool uses_network) {
  void* kernel = library.start(context, {.type = nccl::kKernelCh, .parent = call});
  for (int way = 0; uses_network && way < 2; ++way) {
    void* operation = library.start(
        context,
        {.type = nccl::kProxyOp, .parent = call, .steps = 2, .flag = way == 0, .pid = getpid()});
    library.change(operation, nccl::kOpInProgress);
    for (int number = 0; number < 2; ++number) {
      void* step =
          library.start(context, {.type = nccl::kProxyStep, .parent = operation, .steps = number});
      library.change(step, way == 0 ? nccl::kStepSendGpuWait : nccl::kStepRecvWait);
      library.change(step, way == 0 ? nccl::kStepSendPeerWait : nccl::kStepRecvFlushWait);
      library.change(step, way == 0 ? nccl::kStepSendWait : nccl::kStepRecvGpuWait);
      library.stop(step);
      library.change(operation, nccl::kRcclProxyDiagUpdate, {kRcclDone, number + 1U});
    }
    library.stop(operation);
  }
  library.change(kernel, nccl::kKernelChStop);
  library.stop(kernel);
}

// From init to finalize. Every fourth call is a send. Halfway, a graph is captured; from then on
// the stream's host callbacks launch all calls, and every third is a replay.
void live_a_communicator(Library& library, std::uint64_t id, int calls) {
  void* context = library.init(id);
  {
    Worker proxy;
    Worker callbacks;
    void* captured = nullptr;
    for (int number = 0; number < calls; ++number) {
      const bool is_send = number % 4 == 3;
      const bool has_graph = number >= calls / 2;
      Description call{.function = is_send ? "Send" : "AllReduce",
                       .function_number = static_cast<std::uint8_t>(is_send ? 6 : 4),
                       .sequence = static_cast<std::uint64_t>(number),
                       .peer = 1};
      if (library.version >= 5) {
        if (number == calls / 2) {
          captured = library.start(context, {.type = nccl::kCollApi, .flag = true});
          library.stop(captured);
        }
        if (has_graph && !is_send && number % 3 == 0) {
          call.parent = captured;
        } else {
          void* group = call.parent = library.start(context, {.type = nccl::kGroupApi});
          call.type = is_send ? nccl::kP2pApi : nccl::kCollApi;
          call.parent = library.start(context, call);
          library.stop(call.parent);
          library.change(group, nccl::kGroupEndApiStart);
          library.stop(group);
        }
      }
      call.type = is_send ? nccl::kP2p : nccl::kColl;
      const auto launch = [&, call, number]() mutable {
        call.group = library.start(context, {.type = nccl::kGroup});
        if (library.version < 5) call.parent = call.group;
        void* launched = library.start(context, call);
        library.stop(launched);
        library.stop(call.group);
        proxy.give([&library, context, launched, number] {
          run_on_proxy(library, context, launched, number % 16 == 0);
        });
      };
      std::function<void()> task = launch;
      has_graph ? callbacks.give(task) : task();
    }
    library.dump(context);
  }
  library.finalize(context);
}

// The plugin's own mapping. ThreadSanitizer would not connect a second one with it.
const Ring& ring_in_this_process() {
  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (std::getline(maps, line) && !line.ends_with(kRingSuffix)) continue;
  require(line.ends_with(kRingSuffix), "there is a ring");
  return *reinterpret_cast<const Ring*>(std::stoull(line, nullptr, 16));
}

// Drains the ring while `work` runs, and once more after it.
ProcessLog read_during(Library& library, const std::function<void()>& work) {
  library.finalize(library.init(1));
  const Ring& ring = ring_in_this_process();
  ProcessLog log;
  std::atomic<bool> is_done = false;
  std::thread reader([&] {
    for (; !is_done; sleep_for(20 * kMillisecond)) drain_ring(ring, monotonic_now(), log);
  });
  work();
  is_done = true;
  reader.join();
  drain_ring(ring, kNever, log);
  return log;
}

void require_whole_life(const ProcessLog& log, const CommunicatorRecord& communicator, int calls) {
  const auto has = [&](SeriesKind kind, int peer, std::uint64_t count) {
    const CallSeries* lane = log.lanes.find(SeriesKey{communicator.index, kind, peer}.packed());
    return lane != nullptr && lane->calls == count && lane->digest.calls == count;
  };
  require(
      has(SeriesKind::kCollectives, 0, calls - calls / 4) && has(SeriesKind::kSends, 1, calls / 4),
      "every call is counted once");
  require(communicator.closed != 0, "the communicator is closed");
}

void replay(Library& library) {
  constexpr int kThreads = 3;
  constexpr int kLives = 4;
  // With v5 they go round the ring.
  const int calls = library.version == 5 ? 3000 : 200;
  const ProcessLog log = read_during(library, [&] {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int life = 0; life < kLives; ++life) live_a_communicator(library, 2 + life, calls);
      });
    }
  });
  require(log.communicators.size() == 1 + kThreads * kLives, "every communicator is there");
  for (const CommunicatorRecord& communicator : log.communicators) {
    if (communicator.index > 0) require_whole_life(log, communicator, calls);
  }
  require(log.status.losses == Losses() && !log.proxy_operations.empty(), "nothing is lost");
  for (const ProxyRecord& operation : log.proxy_operations) {
    require(operation.phase == ProxyPhase::kFinished && operation.counters.done == 2,
            "every proxy operation has finished");
  }
}

void call_in_any_order(Library& library, Dice& dice, std::vector<void*>& handles) {
  std::vector<void*> contexts = {library.init(2)};
  const auto any_of = [&](const std::vector<void*>& known, std::size_t recent) {
    const int ages = static_cast<int>(std::min(known.size(), recent));
    const auto bits = reinterpret_cast<std::uint64_t>(known.rbegin()[dice.between(0, ages - 1)]);
    switch (dice.between(0, 15)) {
      case 0: return handles[dice.between(0, static_cast<int>(handles.size()) - 1)];
      // Another kind, or another process's.
      case 1: return reinterpret_cast<void*>(bits ^ std::uint64_t{1} << dice.between(40, 63));
      case 2: return reinterpret_cast<void*>(simulator::odd_number(dice));
      default: return reinterpret_cast<void*>(bits);
    }
  };
  const auto number = [&] {
    return dice.toss() ? dice.between(0, 4) : simulator::odd_number(dice);
  };
  const auto integer = [&] { return static_cast<int>(number()); };
  for (int turn = 0; turn < 4000; ++turn) {
    void* context = any_of(contexts, 4);
    void* handle = any_of(handles, dice.toss() ? 3 : 24);
    const int action = dice.between(0, 999);
    if (action < 450) {
      const auto name = [&] {
        return simulator::pick<const char*>(
            dice, {"AllReduce", "Send", "Recv", "Broadcast", "ncclInt64", "Reduc", "", nullptr});
      };
      const int type =
          dice.toss() ? 1 << dice.between(0, 16)
                      : simulator::pick<int>(dice, {nccl::kColl, nccl::kProxyOp, nccl::kProxyStep});
      void* started = library.start(
          context, {type, handle, any_of(handles, 24), name(), name(),
                    static_cast<std::uint8_t>(dice.between(0, 12)), number(), number(), integer(),
                    integer(), dice.toss(), dice.between(0, 7) > 0 ? getpid() : 1});
      if (started != nullptr) handles.push_back(started);
    } else if (action < 850) {
      library.change(handle, dice.toss() ? dice.between(8, 12) : dice.between(-1, 33),
                     {number(), number(), number()});
    } else if (action < 996) {
      library.stop(handle);
    } else if (action < 998) {
      contexts.push_back(library.init(number(), integer(), integer(), integer()));
    } else if (action < 999) {
      library.finalize(context);
    } else if (handles.size() < 4000) {
      library.dump(context);
    }
  }
  for (void* context : contexts) library.finalize(context);
}

// Whatever came before, a communicator that is used properly is recorded properly.
void disorder(Library& library, int runs) {
  // The ring has room for the communicators of so many seeds.
  constexpr int kMostSeeds = 500;
  constexpr int kCalls = 40;
  const ProcessLog log = read_during(library, [&] {
    std::vector<void*> handles = {nullptr};
    simulator::Seeds seeds(4, runs);
    for (int count = 0; count < kMostSeeds && seeds.next(); ++count) {
      Dice dice(seeds.seed() * 8 + library.version);
      call_in_any_order(library, dice, handles);
    }
    live_a_communicator(library, 3, kCalls);
  });
  if (log.status.losses.lanes > 0) return;
  require_whole_life(log, log.communicators[log.communicators.size() - 1], kCalls);
}

std::atomic<int> events_of_next_plugin = 0;
std::atomic<int> open_in_next_plugin = 0;

}  // namespace
}  // namespace ringside

// A user's plugin behind ours. It counts, and follows no handle.
// NOLINTNEXTLINE(readability-identifier-naming): the library's name for it.
constinit ringside::nccl::Plugin<ringside::nccl::InitV4> ncclProfiler_v4 = {
    "Counter",
    [](void** context, int* mask, const char*, std::uint64_t, int, int, int,
       ringside::nccl::Logger) {
      *context = mask;
      __atomic_store_n(mask, 0xff, __ATOMIC_RELAXED);
      return 0;
    },
    [](void* context, void** handle, void*) {
      // Relaxed, so that counting does not order the threads.
      ringside::events_of_next_plugin.fetch_add(1, std::memory_order_relaxed);
      ringside::open_in_next_plugin.fetch_add(1, std::memory_order_relaxed);
      *handle = context;
      return 0;
    },
    [](void*) {
      ringside::open_in_next_plugin.fetch_sub(1, std::memory_order_relaxed);
      return 0;
    },
    [](void*, int, void*) { return 0; },
    [](void*) { return 0; }};

int main(int count, char** arguments) {
  using namespace ringside;
  require(count == 4, "the arguments are replay|disorder PLUGIN RCCL");
  const bool replays = std::string_view(arguments[1]) == "replay";
  std::string directory = std::filesystem::temp_directory_path() / "plugin-driver-XXXXXX";
  require(mkdtemp(directory.data()) != nullptr, "there is a directory for the rings");
  setenv(kRingDirectoryVariable, directory.c_str(), 1);
  // A negative version has a second plugin.
  constexpr std::array kVersions = {1, 2, 3, 4, 5, 6, 7, -4, -7};
  int status = 0;
  for (const int version : kVersions) {
    if (fork() == 0) {
      if (replays) setenv(kKernelEventsVariable, "on", 1);
      setenv(kNextPluginVariable, version < 0 ? "STATIC_PLUGIN" : "none", 1);
      Library library(std::abs(version), arguments[2], arguments[3]);
      replays ? replay(library) : disorder(library, kVersions.size());
      require((events_of_next_plugin > 0) == (version < 0), "a second plugin gets events");
      require(!replays || open_in_next_plugin == 0, "it hears of the end of each");
      return 0;
    }
    if (wait(&status) > 0 && status == 0) continue;
    std::fprintf(stderr, "plugin-driver: version %d has failed\n", version);
    break;
  }
  std::filesystem::remove_all(directory);
  return status == 0 ? 0 : 1;
}
