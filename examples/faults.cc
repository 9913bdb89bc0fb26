// An NCCL job of four ranks in which rank 2 goes wrong at step 5, in the way that the argument
// names.
//
//   ringside run --stall-after 3 --on-stall kill -- ringside-example-faults absent
//
// With fewer than four GPUs the ranks share them, and talk over loopback sockets.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

constexpr int kRanks = 4;
constexpr int kCulprit = 2;
constexpr int kSteps = 10;
constexpr int kFaultyStep = 5;
constexpr std::size_t kCount = std::size_t{256} * 1024;
constexpr std::array<std::string_view, 15> kFaults = {
    "none",         "absent",   "dead",       "left",          "gpu-blocked",
    "link-stalled", "mismatch", "deadlock",   "unmatched-p2p", "graph-none",
    "graph-absent", "init",     "split-init", "reduction",     "error"};

std::atomic<bool> network_is_down = false;

void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(result));
  std::exit(1);
}

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "NCCL: %s\n", ncclGetErrorString(result));
  std::exit(1);
}

void never_return(void* /*unused*/) {
  for (;;) sleep(60);
}

// Shared by the ranks' processes.
struct Rendezvous {
  ncclUniqueId id;
  std::atomic<bool> ready;
};

class Trainer {
 public:
  Trainer(int rank, std::string_view fault, Rendezvous& rendezvous) : rank_(rank), fault_(fault) {
    int devices = 0;
    check(cudaGetDeviceCount(&devices));
    check(cudaSetDevice(rank % devices));
    if (devices < kRanks || fault == "link-stalled") {
      // NCCL lets ranks share a GPU if it takes them to be on different hosts.
      setenv("NCCL_HOSTID", ("host" + std::to_string(rank)).c_str(), 1);
      setenv("NCCL_SOCKET_IFNAME", "lo", 1);
      setenv("NCCL_IB_DISABLE", "1", 1);
    }
    if (rank == 0) {
      check(ncclGetUniqueId(&rendezvous.id));
      rendezvous.ready = true;
    }
    while (!rendezvous.ready) usleep(1000);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = "gradients";
    if (rank == kCulprit && fault == "init") save_checkpoint();
    check(ncclCommInitRankConfig(&gradients_, kRanks, rendezvous.id, rank, &config));
    if (rank == kCulprit && fault == "split-init") save_checkpoint();
    config.commName = "metrics";
    check(ncclCommSplit(gradients_, 0, rank, &metrics_, &config));
    check(cudaStreamCreate(&stream_));
    check(cudaMalloc(&input_, kCount * sizeof(float)));
    check(cudaMalloc(&output_, kCount * sizeof(float)));
  }

  void train() {
    for (int step = 0; step < kSteps; ++step) {
      faulty_ = rank_ == kCulprit && step == kFaultyStep;
      if (goes_wrong("left")) break;
      if (goes_wrong("dead")) std::raise(SIGKILL);
      if (goes_wrong("absent") || goes_wrong("graph-absent")) save_checkpoint();
      if (goes_wrong("gpu-blocked")) check(cudaLaunchHostFunc(stream_, never_return, nullptr));
      if (goes_wrong("error")) {
        check(ncclSend(input_, kCount, ncclFloat, kRanks, gradients_, stream_));
      }
      if (goes_wrong("link-stalled")) network_is_down = true;
      // The first step connects the ranks, which cannot be done in a graph.
      if (fault_.starts_with("graph") && step > 0) {
        replay_step();
      } else {
        enqueue_step();
      }
      check(cudaStreamSynchronize(stream_));
    }
    if (graph_ != nullptr) check(cudaGraphExecDestroy(graph_));
    check(ncclCommDestroy(metrics_));
    check(ncclCommDestroy(gradients_));
  }

 private:
  bool goes_wrong(std::string_view how) const { return faulty_ && fault_ == how; }

  static void save_checkpoint() { never_return(nullptr); }

  void average(ncclComm_t communicator, std::size_t count) const {
    const ncclRedOp_t reduction =
        goes_wrong("reduction") && communicator == metrics_ ? ncclMax : ncclAvg;
    check(ncclAllReduce(input_, output_, count, ncclFloat, reduction, communicator, stream_));
  }

  void enqueue_step() const {
    if (goes_wrong("deadlock")) average(metrics_, kCount);
    average(gradients_, goes_wrong("mismatch") ? kCount / 2 : kCount);
    if (!goes_wrong("deadlock")) average(metrics_, kCount);

    check(ncclGroupStart());
    if (!goes_wrong("unmatched-p2p")) {
      check(ncclSend(input_, kCount, ncclFloat, (rank_ + 1) % kRanks, gradients_, stream_));
    }
    check(ncclRecv(output_, kCount, ncclFloat, (rank_ + kRanks - 1) % kRanks, gradients_, stream_));
    check(ncclGroupEnd());
  }

  void replay_step() {
    if (graph_ == nullptr) {
      cudaGraph_t captured = nullptr;
      check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
      enqueue_step();
      check(cudaStreamEndCapture(stream_, &captured));
      check(cudaGraphInstantiateWithFlags(&graph_, captured, 0));
      check(cudaGraphDestroy(captured));
    }
    check(cudaGraphLaunch(graph_, stream_));
  }

  int rank_;
  std::string_view fault_;
  bool faulty_ = false;
  ncclComm_t gradients_ = nullptr;
  ncclComm_t metrics_ = nullptr;
  cudaStream_t stream_ = nullptr;
  cudaGraphExec_t graph_ = nullptr;
  void* input_ = nullptr;
  void* output_ = nullptr;
};

}  // namespace

// Takes the place of the C library's, so that a rank's sockets can stop accepting data.
extern "C" ssize_t send(int socket, const void* data, std::size_t size, int flags) {
  if (!network_is_down) return syscall(SYS_sendto, socket, data, size, flags, nullptr, 0);
  errno = EAGAIN;
  return -1;
}

int main(int count, char** arguments) {
  const std::string_view fault = count == 2 ? arguments[1] : "";
  if (std::find(kFaults.begin(), kFaults.end(), fault) == kFaults.end()) {
    std::fprintf(stderr, "usage: %s FAULT\nFAULT is one of:", arguments[0]);
    for (const std::string_view name : kFaults) std::fprintf(stderr, " %s", name.data());
    std::fprintf(stderr, "\n");
    return 2;
  }
  auto* rendezvous = static_cast<Rendezvous*>(
      mmap(nullptr, sizeof(Rendezvous), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int rank = 0; rank < kRanks; ++rank) {
    if (fork() != 0) continue;
    Trainer(rank, fault, *rendezvous).train();
    return 0;
  }
  bool failed = false;
  for (int status = 0; wait(&status) > 0;) failed = failed || status != 0;
  return failed ? 1 : 0;
}
