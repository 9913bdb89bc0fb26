// What an inference server's decode step asks of NCCL on one node: 160 small all-reduces, called
// one by one and replayed as a graph. Two ranks share a process and a GPU, which needs NCCL 2.30
// and NCCL_MULTI_RANK_GPU_ENABLE=1.
#include <nccl.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace {

std::barrier both(2);

void check(int result) {
  if (result == 0) return;
  std::fprintf(stderr, "NCCL or CUDA has failed with %d; NCCL_DEBUG=WARN shows why\n", result);
  std::_Exit(1);
}

template <class Step>
double median_microseconds(cudaStream_t stream, Step step) {
  std::array<double, 200> times{};
  for (double& time : times) {
    both.arrive_and_wait();
    const auto began = std::chrono::steady_clock::now();
    step();
    check(cudaStreamSynchronize(stream));
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void run(int rank, ncclComm_t communicator) {
  cudaStream_t stream = nullptr;
  void* data = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&data, 1 << 20));
  const auto step = [&] {
    for (int call = 0; call < 160; ++call) {
      check(ncclAllReduce(data, data, 4096, ncclFloat, ncclSum, communicator, stream));
    }
  };
  const double eager = median_microseconds(stream, step);

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  step();
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  check(cudaGraphUpload(executable, stream));
  check(cudaStreamSynchronize(stream));
  const double replayed =
      median_microseconds(stream, [&] { check(cudaGraphLaunch(executable, stream)); });
  if (rank == 0) std::printf("eager %.0f us, graph %.0f us\n", eager, replayed);
  both.arrive_and_wait();
  check(cudaGraphExecDestroy(executable));
  check(cudaGraphDestroy(graph));
}

}  // namespace

int main() {
  const std::array devices = {0, 0};
  std::array<ncclComm_t, 2> communicators{};
  check(ncclCommInitAll(communicators.data(), 2, devices.data()));
  std::thread second(run, 1, communicators[1]);
  run(0, communicators[0]);
  second.join();
  for (ncclComm_t communicator : communicators) check(ncclCommDestroy(communicator));
}
