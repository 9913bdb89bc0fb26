// NCCL or, as IS_HIP, RCCL, on the stand-in for the GPU. Its calls move no data, but do wait for
// their partners, through files in the working directory. Like an old release, it has no plugin.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>
#include <utility>

#include "gpu_runtime.h"

namespace standin {

using Count = std::atomic<int>;
template <class Value>
using PerRank = std::array<Value, 8>;

struct Board {
  PerRank<Count> meetings, collectives;
  PerRank<PerRank<Count>> sent, signals;
  // By meeting, modulo 2.
  std::array<PerRank<Count>, 2> colors;
};

struct Communicator {
  std::string name;
  Board* board;
  int rank, size;
  bool blocks = true;
  std::atomic<bool> is_aborted{}, is_busy{};
  PerRank<int> received{}, awaited{};

  void wait_until(const std::function<bool()>& is_so) const {
    while (!is_so() && !is_aborted) usleep(200);
  }
  void wait_for_all(const PerRank<Count>& counts, int count) const {
    for (int other = 0; other < size; ++other) wait_until([&] { return counts[other] >= count; });
  }
  void meet() const { wait_for_all(board->meetings, ++board->meetings[rank]); }
};

struct UniqueId {
  std::array<char, 128> text;
};

struct Config {
  std::size_t size;
  unsigned magic, version;
  int blocks;
};

// NOLINTBEGIN(readability-identifier-naming): the vendors' names.
#if IS_HIP
extern "C" int hipStreamCreateWithFlags(Stream**, unsigned), hipStreamDestroy(Stream*),
    hipStreamSynchronize(Stream*);
constexpr auto synchronize_stream = hipStreamSynchronize;
constexpr auto create_stream = hipStreamCreateWithFlags;
constexpr auto destroy_stream = hipStreamDestroy;
#else
extern "C" int cuStreamCreate(Stream**, unsigned), cuStreamDestroy_v2(Stream*),
    cuStreamSynchronize(Stream*);
constexpr auto synchronize_stream = cuStreamSynchronize;
constexpr auto create_stream = cuStreamCreate;
constexpr auto destroy_stream = cuStreamDestroy_v2;
#endif
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr int kInvalidArgument = 4, kInProgress = 7;

// A call gives its part, and returns how to wait for the others'.
using Call = std::function<std::function<void()>()>;

struct Calls {
  std::vector<Stream*> streams;
  std::vector<Call> calls;
};
thread_local int group_depth = 0;
thread_local std::vector<std::pair<Communicator*, Calls>> group;

Communicator* join(const std::string& name, int rank, int size) {
  const int file = open(name.c_str(), O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, sizeof(Board)) != 0) std::abort();
  void* board = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  auto* joined = new Communicator{name, static_cast<Board*>(board), rank, size};
  joined->meet();
  return joined;
}

int end_group() {
  int result = 0;
  for (auto& [among, made] : group_depth == 0 ? std::exchange(group, {}) : decltype(group)()) {
    const auto launch = [among = among, made = made] {
      launch_in_order(made.streams, among, [=] {
        std::vector<std::function<void()>> waits;
        waits.reserve(made.calls.size());
        for (const Call& call : made.calls) waits.push_back(call());
        for (const auto& wait : waits) wait();
      });
      // The real one does this in each captured launch.
      if (Stream* own = nullptr; create_stream(&own, 1) == 0) destroy_stream(own);
      among->is_busy = false;
    };
    among->is_busy = true;
    result = among->blocks ? result : kInProgress;
    among->blocks ? launch() : std::thread([=] { usleep(1000), launch(); }).detach();
  }
  return result;
}

int add(Communicator* among, Stream* stream, const Call& call) {
  auto own = std::ranges::find(group, among, &decltype(group)::value_type::first);
  Calls& made = (own != group.end() ? *own : group.emplace_back(among, Calls())).second;
  made.streams.push_back(stream);
  made.calls.push_back(call);
  return end_group();
}

int collective(Communicator* among, Stream* stream, std::size_t count, int root = 0) {
  if (root >= among->size) return kInvalidArgument;
  return count == 0 ? 0 : add(among, stream, [=] {
    const int number = ++among->board->collectives[among->rank];
    return [=] { among->wait_for_all(among->board->collectives, number); };
  });
}

int give(Communicator* among, Stream* stream, Count& given) {
  return add(among, stream, [&given] { return ++given, [] {}; });
}

int take(Communicator* among, Stream* stream, const Count& given, int& taken, int count) {
  return add(among, stream, [=, &given, &taken] {
    return [=, &given, wanted = taken += count] {
      among->wait_until([&] { return given >= wanted; });
    };
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the vendors' names.
extern "C" {

// Ranks that share a GPU can be one node only in recent releases.
int ncclGetVersion(int* version) {
  return *version = std::getenv("NCCL_MULTI_RANK_GPU_ENABLE") != nullptr ? 23207 : 22105, 0;
}
int ncclCommCount(const Communicator* of, int* size) { return *size = of->size, 0; }
int ncclCommUserRank(const Communicator* of, int* rank) { return *rank = of->rank, 0; }
int ncclCommCuDevice(const Communicator* /*of*/, int* device) { return *device = 0; }
int ncclCommGetAsyncError(Communicator* of, int* state) {
  return *state = of->is_busy ? kInProgress : 0, 0;
}

int ncclGetUniqueId(UniqueId* id) {
  static int made = 0;
  *id = {};
  return std::snprintf(id->text.data(), id->text.size(), "board-%d-%d", getpid(), ++made), 0;
}

int ncclCommInitRankConfig(Communicator** created, int size, UniqueId id, int rank,
                           Config* config) {
  *created = join(id.text.data(), rank, size);
  (*created)->blocks = config == nullptr || config->blocks != 0;
  if ((*created)->blocks) return 0;
  (*created)->is_busy = true;
  std::thread([joined = *created] { usleep(3000), joined->is_busy = false; }).detach();
  return kInProgress;
}

int ncclCommInitRank(Communicator** created, int size, UniqueId id, int rank) {
  return *created = join(id.text.data(), rank, size), 0;
}

// Ranks keep their order.
int ncclCommSplit(Communicator* parent, int color, int /*key*/, Communicator** created, Config*) {
  const int meeting = parent->board->meetings[parent->rank];
  PerRank<Count>& colors = parent->board->colors[meeting % 2];
  colors[parent->rank] = color;
  parent->meet();
  const auto count = [&](int end) {
    return std::count(colors.begin(), colors.begin() + end, color);
  };
  *created = join(parent->name + "." + std::to_string(meeting * 8 + color),
                  static_cast<int>(count(parent->rank)), static_cast<int>(count(parent->size)));
  (*created)->blocks = parent->blocks;
  return 0;
}

// It takes one rank to leave out.
int ncclCommShrink(Communicator* parent, const int* excluded, int /*count*/, Communicator** created,
                   Config* /*config*/, int /*flags*/) {
  const int rank = parent->rank - (parent->rank > *excluded ? 1 : 0);
  return *created = join(parent->name + ".shrunk", rank, parent->size - 1), 0;
}

// On one node the real one waits for its peers to close it too.
int ncclCommDestroy(Communicator* destroyed) {
  wait_until_unused(destroyed);
  if (std::getenv("NCCL_MULTI_RANK_GPU_ENABLE") != nullptr) destroyed->meet();
  return 0;
}
int ncclCommAbort(Communicator* aborted) {
  aborted->is_aborted = true;
  return wait_until_unused(aborted), 0;
}
// Here it takes a second for each byte.
int ncclCommRegister(Communicator* /*of*/, void* /*buffer*/, std::size_t size, void** /*handle*/) {
  return static_cast<int>(sleep(size));
}
int ncclCommSuspend(Communicator* of, int /*flags*/) { return of->meet(), 0; }
int ncclCommResume(Communicator* of) { return of->meet(), 0; }
int ncclCommWindowRegister(Communicator* of, void*, std::size_t, void**, int) {
  return of->meet(), 0;
}
int ncclMemAlloc(void** /*memory*/, std::size_t /*size*/) { return 0; }

int ncclGroupStart() { return ++group_depth, 0; }
int ncclGroupEnd() { return --group_depth, end_group(); }
int ncclGroupSimulateEnd(void* /*estimate*/) { return --group_depth, group.clear(), 0; }

int ncclAllReduce(void*, void*, std::size_t count, int, int, Communicator* among, Stream* on) {
  return collective(among, on, count);
}
int ncclAllReduceConfig(void*, void*, std::size_t count, int, int, Communicator* among, Stream* on,
                        void*) {
  return collective(among, on, count);
}
int ncclReduceScatter(void*, void*, std::size_t count, int, int, Communicator* among, Stream* on) {
  return collective(among, on, count);
}
int ncclAllGather(void*, void*, std::size_t count, int, Communicator* among, Stream* on) {
  return collective(among, on, count);
}
int ncclBroadcast(void*, void*, std::size_t count, int, int root, Communicator* among, Stream* on) {
  return collective(among, on, count, root);
}
int ncclReduce(void*, void*, std::size_t count, int, int, int root, Communicator* among,
               Stream* on) {
  return collective(among, on, count, root);
}
int ncclSend(void*, std::size_t, int, int peer, Communicator* among, Stream* on) {
  // The real one may wait for the GPU when it connects to a peer.
  if (std::getenv("WAITS_TO_CONNECT") != nullptr) synchronize_stream(on);
  return give(among, on, among->board->sent[among->rank][peer]);
}
int ncclRecv(void*, std::size_t, int, int peer, Communicator* among, Stream* on) {
  return take(among, on, among->board->sent[peer][among->rank], among->received[peer], 1);
}
int ncclSignal(int peer, int, int, unsigned, Communicator* among, Stream* on) {
  return give(among, on, among->board->signals[among->rank][peer]);
}
// Its one descriptor begins with a count and a peer.
int ncclWaitSignal(int, const int* wait, Communicator* among, Stream* on) {
  return take(among, on, among->board->signals[wait[1]][among->rank], among->awaited[wait[1]],
              wait[0]);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin
