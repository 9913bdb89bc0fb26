// The hardware counters of one CUDA context, read for one kernel at a time.
//
// A GPU counts only some counters together. CUPTI could run a kernel again for the rest, but would
// first put back the GPU's memory, into which a network card or another GPU may have written. So
// only those are read that fit into one pass.
#pragma once

#include "probe/cupti/library.h"
#include "probe/gpu/activity.h"
#include "probe/gpu/counters.h"

namespace ringside::cupti {

class RangeProfiler {
 public:
  // The context must be current. Tells the user of whatever it cannot count.
  void open(const Library& library, const gpu::ActivitySink& sink, void* context,
            std::span<const char* const> wanted);
  void close();
  void* context() const { return context_; }

  // These surround a launch, and the second waits for its kernel.
  bool start();
  void finish(const char* kernel, std::uint64_t correlation);

 private:
  struct Bytes {
    std::size_t size = 0;
    std::uint8_t* data = nullptr;
  };
  struct Pass {
    std::span<const char* const> names;
    void* host = nullptr;
    Bytes configuration{};
  };

  // `last` is the last field of `arguments`. After a failure it says why, and counts no more.
  template <class Arguments>
  bool call(Result (*function)(Arguments*), Arguments& arguments, const auto& last);
  bool allocate(Bytes& bytes, std::size_t size);
  bool give_up(const char* reason);

  bool examine_gpu();
  // Returns how many passes its counters really need; 0 if the GPU lacks one of them.
  std::size_t prepare(Pass& pass);
  void release(const Pass& pass);
  void add_counter(const char* name);
  bool enable();

  const Library* library_ = nullptr;
  const ProfilerFunctions* cupti_ = nullptr;
  const gpu::ActivitySink* sink_ = nullptr;
  void* context_ = nullptr;
  gpu::BusId device_ = 0;
  const char* chip_ = nullptr;
  Bytes available_;
  void* profiler_ = nullptr;
  std::array<const char*, gpu::kMostCounters> names_{};
  // Its names are the first of those.
  Pass pass_;
  Bytes results_;
  Nanoseconds started_ = 0;
  bool has_failed_ = false;
};

}  // namespace ringside::cupti
