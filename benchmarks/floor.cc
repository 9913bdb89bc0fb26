// The least that a plugin which times events can do: it reads the processor's clock in each
// callback.
#include "base/processor.h"
#include "probe/nccl/abi.h"

namespace {

using namespace ringside::probe::nccl;

int read_clock() {
  asm volatile("" ::"r"(ringside::processor::ticks()));
  return kSuccess;
}

int init(void** context, std::uint64_t /*id*/, int* mask, const char* /*name*/, int /*nodes*/,
         int /*size*/, int /*rank*/, Logger /*logger*/) {
  *context = mask;
  *mask = kColl | kKernelCh;
  return kSuccess;
}

int start(void* context, void** handle, void* /*event*/) {
  *handle = context;
  return read_clock();
}

}  // namespace

extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming)
constinit Plugin<InitV5> ncclProfiler_v5 = {"floor",
                                            init,
                                            start,
                                            [](void*) { return read_clock(); },
                                            [](void*, int, void*) { return read_clock(); },
                                            [](void*) { return kSuccess; }};
}
