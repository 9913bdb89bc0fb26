// Keeps the process's latest kernel launches, and puts marks around a few of them, to tell which
// kernel its GPU is held up in.
#pragma once

#include "probe/recorder.h"
#include "probe/stream/gpu.h"

namespace ringside::probe::stream {

// Stands for a graph where a kernel's handle is expected.
inline constexpr char kWholeGraph = 0;

// Make one just before the runtime is called. Any thread may.
class KernelLaunch {
 public:
  KernelLaunch(Runtime& runtime, const void* function, Stream stream);
  // Passes on the runtime's result.
  int end(int result);

  struct Kernel {
    const char* name;
    enum class Kind : std::uint8_t { kOwn, kOfCommonLibrary, kOfCommunication } kind;
  };
  struct Slot {
    std::uint64_t serial = 0;
    const Kernel* kernel = nullptr;
    Stream stream = nullptr;
    // The rest is set only for a launch with marks.
    Gpu* gpu = nullptr;
    Event before = nullptr;
    Event after = nullptr;
    std::uint64_t site = 0;
  };

 private:
  void prepare_marks(Runtime& runtime, const void* function, Recorder& recorder);
  Event mark();

  Slot slot_;
};

// Brings the ring's PendingKernel up to date. Only the poller calls it.
void review_launches(Ring& ring, Nanoseconds now);

}  // namespace ringside::probe::stream
