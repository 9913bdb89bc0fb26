// The jobs of `ringside doctor --self-test`. The last rank has the fault, and all end by themselves
// after SECONDS, whatever becomes of Ringside.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <functional>

#include "base/clock.h"
#include "base/environment.h"
#include "self_test/gpu.h"
#include "self_test/protocol.h"

namespace ringside::self_test {
namespace {

using Handle = Gpu::Handle;

// From nccl.h and cuda.h. RCCL and HIP have the same.
constexpr int kFloat32 = 7;
constexpr int kSum = 0;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kGlobalCapture = 0;

constexpr std::size_t kSmallCount = 256;
constexpr std::size_t kLargeCount = std::size_t{4} << 20;

struct UniqueId {
  std::array<char, 128> bytes;
};

// Shared by all ranks.
struct Rendezvous {
  UniqueId id;
  std::atomic<bool> has_id;
  // How many make a batch that is timed.
  std::atomic<int> small_calls, large_calls;
};

struct Job {
  const char* library;
  std::string_view name;
  int ranks;
  int gpus;
  Rendezvous* rendezvous;
};

[[noreturn]] void stay_away() {
  for (;;) sleep_for(kSecond);
}

class Rank {
 public:
  Rank(const Job& job, int number) : job_(job), gpu_(job.library), number_(number) {
    gpu_.use_device(number % job.gpus);
    gpu_.call("cuStreamCreate", "hipStreamCreateWithFlags", &stream_, kNonBlockingStream);
    gpu_.call("cuMemAlloc_v2", "hipMalloc", &buffer_, kLargeCount * sizeof(float));
  }

  void run() {
    if (has_fault("init")) stay_away();
    join();
    if (job_.name == "time") {
      print_time(kSmallCount, job_.rendezvous->small_calls);
      print_time(kLargeCount, job_.rendezvous->large_calls);
    } else {
      for (int step = 0; step < 3; ++step) all_reduce(kSmallCount)();
      synchronize();
      job_.name == "healthy" || job_.name == "graph" ? replay_graph() : make_last_call();
    }
    gpu_.nccl("ncclCommDestroy", world_);
  }

 private:
  bool has_fault(std::string_view name) const {
    return job_.name == name && number_ == job_.ranks - 1;
  }

  void join() {
    Rendezvous& rendezvous = *job_.rendezvous;
    if (number_ == 0) {
      gpu_.nccl("ncclGetUniqueId", &rendezvous.id);
      rendezvous.has_id = true;
    }
    while (!rendezvous.has_id) sleep_for(kMillisecond);
    gpu_.nccl("ncclCommInitRank", &world_, job_.ranks, rendezvous.id, number_);
  }

  std::function<void()> all_reduce(std::size_t count) const {
    return gpu_.bind_nccl("ncclAllReduce", buffer_, buffer_, count, kFloat32, kSum, world_,
                          stream_);
  }

  void synchronize() const { gpu_.call("cuStreamSynchronize", "hipStreamSynchronize", stream_); }

  void make_last_call() const {
    if (has_fault("absent") || has_fault("unmatched-p2p")) stay_away();
    if (has_fault("dead")) raise(SIGKILL);
    if (has_fault("gpu-blocked")) {
      void (*const block)(void*) = [](void* /*unused*/) { stay_away(); };
      gpu_.call("cuLaunchHostFunc", "hipLaunchHostFunc", stream_, block, Handle());
    }
    if (job_.name != "unmatched-p2p") {
      all_reduce(has_fault("mismatch") ? 2 * kSmallCount : kSmallCount)();
    } else if (number_ == 0) {
      gpu_.nccl("ncclRecv", buffer_, kSmallCount, kFloat32, job_.ranks - 1, world_, stream_);
    } else {
      stay_away();
    }
    synchronize();
  }

  void replay_graph() const {
    Handle graph = nullptr;
    Handle executable = nullptr;
    gpu_.call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream_, kGlobalCapture);
    all_reduce(kSmallCount)();
    gpu_.call("cuStreamEndCapture", "hipStreamEndCapture", stream_, &graph);
    gpu_.call("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", &executable, graph,
              0ULL);
    for (int replay = 0; replay < 3; ++replay) {
      if (replay == 2 && has_fault("graph")) stay_away();
      gpu_.call("cuGraphLaunch", "hipGraphLaunch", executable, stream_);
      synchronize();
    }
    // ncclCommDestroy waits for the graphs that use the communicator.
    gpu_.call("cuGraphExecDestroy", "hipGraphExecDestroy", executable);
    gpu_.call("cuGraphDestroy", "hipGraphDestroy", graph);
  }

  Nanoseconds time_per_call(std::size_t count, int calls) const {
    const auto call = all_reduce(count);
    const Nanoseconds began = monotonic_now();
    for (int each = 0; each < calls; ++each) call();
    synchronize();
    return (monotonic_now() - began) / calls;
  }

  // The median of several batches. A call takes microseconds, or milliseconds if ranks share a GPU,
  // so rank 0 chooses the batches' length once the ranks have connected.
  void print_time(std::size_t count, std::atomic<int>& calls) const {
    constexpr Nanoseconds kBatch = 30 * kMillisecond;
    time_per_call(count, 1);
    const Nanoseconds estimate = time_per_call(count, 4) + 1;
    if (number_ == 0) calls = static_cast<int>(std::clamp<Nanoseconds>(kBatch / estimate, 2, 2000));
    while (calls == 0) sleep_for(kMillisecond);
    std::array<Nanoseconds, 7> times{};
    for (Nanoseconds& time : times) time = time_per_call(count, calls);
    std::ranges::sort(times);
    if (number_ != 0) return;
    std::printf("%s%zu %lld\n", kResultPrefix, count * sizeof(float),
                static_cast<long long>(times[times.size() / 2]));
  }

  const Job& job_;
  const Gpu gpu_;
  const int number_;
  Handle stream_ = nullptr;
  Handle buffer_ = nullptr;
  Handle world_ = nullptr;
};

// One line each: the number of GPUs, their name, and the libraries.
void describe(const char* library) {
  const Gpu gpu(library);
  int count = 0;
  int version = 0;
  int runtime = 0;
  std::array<char, 256> name{};
  gpu.call("cuDeviceGetCount", "hipGetDeviceCount", &count);
  gpu.call("cuDeviceGetName", "hipDeviceGetName", name.data(), static_cast<int>(name.size()) - 1,
           0);
  gpu.call("cuDriverGetVersion", "hipRuntimeGetVersion", &runtime);
  gpu.nccl("ncclGetVersion", &version);
  const bool is_amd = gpu.is_amd();
  std::printf("%s%d\n%s%s\n", kResultPrefix, count, kResultPrefix, name.data());
  std::printf("%s%s %d.%d.%d on %s %d.%d\n", kResultPrefix, is_amd ? "RCCL" : "NCCL",
              version / 10000, version / 100 % 100, version % 100, is_amd ? "HIP" : "CUDA",
              is_amd ? runtime / 10'000'000 : runtime / 1000,
              is_amd ? runtime / 100'000 % 100 : runtime / 10 % 100);
}

void set_environment(const Job& job, int rank) {
  for (const std::string_view name : kRankVariables) unsetenv(name.data());
  setenv("RANK", std::to_string(rank).c_str(), 1);
  setenv("WORLD_SIZE", std::to_string(job.ranks).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  if (job.ranks <= job.gpus) return;
  // The library lets ranks share a GPU only if it takes them for different nodes.
  setenv("NCCL_HOSTID", ("node" + std::to_string(rank)).c_str(), 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  setenv("NCCL_MAX_NCHANNELS", "2", 1);
}

// Returns in each rank too. As under Slurm, the others outlive a rank that fails.
int run_ranks(Job job, unsigned seconds) {
  void* memory =
      mmap(nullptr, sizeof(Rendezvous), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::runtime_error("mmap failed");
  job.rendezvous = new (memory) Rendezvous();
  for (int rank = 0; rank < job.ranks; ++rank) {
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("fork failed");
    if (child > 0) continue;
    alarm(seconds);
    set_environment(job, rank);
    Rank(job, rank).run();
    return 0;
  }
  bool has_failed = false;
  for (int status = 0; wait(&status) > 0;) {
    has_failed |= status != 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
      std::printf("%s%s\n", kErrorPrefix, kOverrun);
    }
  }
  return has_failed ? 1 : 0;
}

}  // namespace
}  // namespace ringside::self_test

int main(int count, char** arguments) try {
  using namespace ringside::self_test;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (count == 3) return describe(arguments[1]), 0;
  if (count != 6) throw std::runtime_error("only `ringside doctor --self-test` runs this program");
  return run_ranks(
      {arguments[1], arguments[2], std::stoi(arguments[3]), std::stoi(arguments[4]), nullptr},
      std::stoi(arguments[5]));
} catch (const std::exception& error) {
  std::printf("%s%s\n", ringside::self_test::kErrorPrefix, error.what());
  return 1;
}
