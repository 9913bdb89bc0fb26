// Records the progress of proxy operations, as counters updated in place. Nothing here locks,
// allocates or makes a system call, unless steps are traced. Each operation is driven by one
// thread.
#pragma once

#include "probe/ring_writer.h"
#include "probe/step_tracing.h"

namespace ringside::probe {

struct ProxyArguments {
  std::int32_t rank = 0;
  std::int32_t peer = 0;
  std::uint32_t steps = 0;
  std::uint32_t chunk_bytes = 0;
  std::uint8_t channel = 0;
  bool is_send = false;
  // The library says that the call was made in another process, as with PXN.
  bool foreign = false;
};

enum class StepStage : std::uint8_t { kPosted, kFilled, kTransmitted, kDone };

struct RcclUpdate {
  std::uint8_t counter = 0;
  bool stamps_time = false;
  bool sets_value = true;
  std::int64_t value = 0;
};

class ProxyRecorder {
 public:
  explicit ProxyRecorder(const RingWriter& writer) : writer_(writer) {}

  // `communicator` and `call` may be another process's. `rccl` may be null.
  Handle queue(Handle communicator, Handle call, const ProxyArguments& arguments,
               const RcclProxySlot* rccl);
  void begin(Handle operation);
  void update_rccl_counter(Handle operation, const RcclUpdate& update);
  void finish(Handle operation);

  // A step may be named, and a stage reported, any number of times. `bytes` is 0 if unknown.
  Handle name_step(Handle operation, std::uint32_t step);
  void reach_stage(Handle step, StepStage stage, std::uint64_t bytes = 0);
  // For an operation that got no slot, only the ends of its steps are recorded.
  void finish_unkept_step(Handle step);

 private:
  ProxySlot* slot_of(Handle operation) const;
  CallSlot* call_of(const ProxySlot& operation) const;
  bool is_reusable(const ProxySlot& operation) const;
  std::uint64_t claim_serial();
  template <StepStage Stage>
  void reach(Handle step, std::uint64_t bytes);
  template <StepStage Stage, bool IsSend>
  void advance(ProxySlot& slot, std::uint32_t reached, std::uint64_t bytes) const;
  void note_first_data(const ProxySlot& operation, Nanoseconds now) const;
  void trace(ProxySlot& slot, StepStage stage) const;

  const RingWriter& writer_;
  StepTracer tracer_ =
      ringside_internal_step_tracer != nullptr ? ringside_internal_step_tracer() : nullptr;
};

}  // namespace ringside::probe
