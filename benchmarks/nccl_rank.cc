// One rank of nccl_job.py. Each rank has a copy of this library, with a copy of NCCL of its own.
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <thread>

#include "base/clock.h"

namespace {

constexpr std::size_t kBufferSize = 1 << 20;

ncclComm_t communicator = nullptr;
cudaStream_t stream = nullptr;
void* buffer = nullptr;

}  // namespace

// Each returns whether it has succeeded.
extern "C" {

bool make_id(ncclUniqueId* id) { return ncclGetUniqueId(id) == ncclSuccess; }

bool join(const ncclUniqueId* id, int size, int rank) {
  return cudaMalloc(&buffer, kBufferSize) == cudaSuccess &&
         cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess &&
         ncclCommInitRank(&communicator, size, *id, rank) == ncclSuccess;
}

static bool enqueue_and_wait(decltype(&ncclAllReduce) direct, std::size_t bytes, int calls,
                             ringside::Nanoseconds* times) {
  const auto function = direct != nullptr ? direct : ncclAllReduce;
  const ringside::Nanoseconds began = ringside::monotonic_now();
  for (int call = 0; call < calls; ++call) {
    const ringside::Nanoseconds before = ringside::monotonic_now();
    const ncclResult_t result =
        function(buffer, buffer, bytes / sizeof(float), ncclFloat, ncclSum, communicator, stream);
    times[call] = ringside::monotonic_now() - before;
    if (result != ncclSuccess) return false;
  }
  const bool has_ended = cudaStreamSynchronize(stream) == cudaSuccess;
  times[calls] = ringside::monotonic_now() - began;
  return has_ended;
}

// Enqueues the calls back to back, and waits for them. `direct` is the library's own function, or
// null to call by name, as any program does. Gives the nanoseconds that each took to enqueue, and
// after those the time of all. A native thread has no Python frames for the hooks to read.
bool all_reduce(decltype(&ncclAllReduce) direct, bool is_native, std::size_t bytes, int calls,
                ringside::Nanoseconds* times) {
  bool has_succeeded = false;
  const auto work = [&] { has_succeeded = enqueue_and_wait(direct, bytes, calls, times); };
  if (is_native) {
    std::thread(work).join();
  } else {
    work();
  }
  return has_succeeded;
}
}
