#pragma once

#include <span>

#include "probe/cupti/calls.h"
#include "probe/gpu/activity.h"

namespace ringside::cupti {

// Turns CUPTI's records into activities. A zeroed Translator is valid, and has not started.
class Translator {
 public:
  void start(const Functions& functions, const gpu::ActivitySink& sink);
  void translate(std::span<std::uint8_t> records);

 private:
  void compare_clocks();
  gpu::BusId bus_id_of(std::uint32_t device);
  void add(gpu::Activity activity, std::uint64_t start, std::uint64_t end, const char* name);
  void add_call(const CallRecord& call, const CallNames& names);
  void add_work(const auto& record, gpu::Activity activity, const char* name = nullptr);
  void add_copy(const auto& copy);
  void add_memory(const MemoryRecord& record);
  void add_record(const RecordKind& kind);

  const Functions* functions_;
  const gpu::ActivitySink* sink_;
  CallNames driver_names_;
  CallNames runtime_names_;
  std::array<gpu::BusId, 128> bus_ids_;
  // From CUPTI's clock to the monotonic one.
  Nanoseconds clock_offset_;
};

}  // namespace ringside::cupti
