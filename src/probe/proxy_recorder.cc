#include "probe/proxy_recorder.h"

#include <algorithm>

namespace ringside::probe {
namespace {

using Kind = Handle::Kind;

// A step's handle holds the low bits of its number. Few steps are in flight, so those suffice.
constexpr int kStepBits = 12;
constexpr std::uint32_t kStepMask = (1U << kStepBits) - 1;
constexpr std::uint64_t kSerialInStepMask =
    (std::uint64_t{1} << (Handle::kPayloadBits - kStepBits)) - 1;

// A connection has NCCL_STEPS = 8 buffers. These collectives fill two per step on a ring with the
// simple protocol (src/include/collectives.h).
std::uint8_t steps_in_flight(const ProxySlot& operation, std::uint8_t abi) {
  const bool sliced = operation.algorithm == Algorithm::kRing &&
                      operation.protocol == Protocol::kSimple && synchronizes(operation.function);
  // ABI v1 reports each buffer as a step.
  return sliced && abi > 1 ? 4 : 8;
}

// The kernel's first step is to send its own data, for which it needs no other rank.
bool sends_at_once(const ProxySlot& operation) {
  return operation.function == Function::kSend ||
         (operation.algorithm == Algorithm::kRing && synchronizes(operation.function));
}

std::uint32_t& counter_for(StepCounters& counters, StepStage stage) {
  switch (stage) {
    case StepStage::kPosted: return counters.posted;
    case StepStage::kFilled: return counters.filled;
    case StepStage::kTransmitted: return counters.transmitted;
    case StepStage::kDone: break;
  }
  return counters.done;
}

constexpr std::uint8_t rccl_counter_for(StepStage stage, bool is_send) {
  return entry_for(std::array{kRcclPosted, is_send ? kRcclKernelCopyReady : kRcclReceived,
                              kRcclTransmitted, kRcclDone},
                   stage);
}

std::uint32_t saturated(std::uint64_t bytes) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(bytes, UINT32_MAX));
}

// Reading the clock costs more than all else in a step, so it is left out where the operation's
// last time will do (NCCL's src/transport/net.cc). A step is posted as soon as an earlier one is
// done, and handed to the GPU as soon as it has arrived. One that is filled while the network is
// busy with others is timed when it is sent, or they are done.
constexpr bool needs_own_time(StepStage stage, bool is_send, bool network_is_idle) {
  switch (stage) {
    case StepStage::kPosted: return !is_send && network_is_idle;
    case StepStage::kFilled: return !is_send || network_is_idle;
    case StepStage::kTransmitted: return is_send;
    case StepStage::kDone: break;
  }
  return true;
}

}  // namespace

ProxySlot* ProxyRecorder::slot_of(Handle operation) const {
  if (!writer_.is(Kind::kProxy, operation)) return nullptr;
  ProxySlot& slot = writer_.ring().proxy_operations[operation.payload() % Ring::kProxyOperations];
  return shared::load(slot.serial) == operation.payload() ? &slot : nullptr;
}

CallSlot* ProxyRecorder::call_of(const ProxySlot& operation) const {
  return shared::load(operation.origin) == writer_.tag()
             ? writer_.call(shared::load(operation.call))
             : nullptr;
}

bool ProxyRecorder::is_reusable(const ProxySlot& operation) const {
  const ProxyPhase phase = shared::load(operation.phase);
  if (shared::load(operation.serial) == 0 || phase == ProxyPhase::kFinished) return true;
  if (shared::load(operation.origin) != writer_.tag()) return false;
  if (shared::load(writer_.ring().communicators[shared::load(operation.communicator)].closed) !=
      0) {
    return true;
  }
  // Transports other than the network queue operations, and never report on them again.
  const CallSlot* call = call_of(operation);
  return phase == ProxyPhase::kQueued && (call == nullptr || shared::load(call->kernels_ended) > 0);
}

// A host that runs ahead queues many operations behind the one that is stuck, which must stay.
std::uint64_t ProxyRecorder::claim_serial() {
  constexpr int kTries = 8;
  Ring& ring = writer_.ring();
  for (int tries = 0; tries < kTries; ++tries) {
    const std::uint64_t serial = shared::claim(ring.status.proxy_operations);
    if (is_reusable(ring.proxy_operations[serial % Ring::kProxyOperations])) return serial;
  }
  shared::claim(ring.status.losses.proxy_operations);
  return 0;
}

Handle ProxyRecorder::queue(Handle communicator, Handle call, const ProxyArguments& arguments,
                            const RcclProxySlot* rccl) {
  if (arguments.steps == 0) return {};
  Ring& ring = writer_.ring();
  ProxySlot operation;
  operation.steps = arguments.steps;
  operation.chunk_bytes = arguments.chunk_bytes;
  operation.rank = arguments.rank;
  operation.peer = arguments.peer;
  operation.channel = arguments.channel;
  operation.is_send = static_cast<Flag>(arguments.is_send);
  operation.last_counter = kRcclNoCounter;
  operation.call = call.kind() == Kind::kCall ? call.payload() : 0;
  operation.communicator = communicator.communicator_index();

  // Containers can give two processes the same pid, so the handles' tags are checked as well.
  const Handle tagged = operation.call != 0 ? call : communicator;
  const bool foreign = arguments.foreign || tagged.tag() != writer_.tag();
  CallSlot* parent = foreign ? nullptr : writer_.call(operation.call);
  if (foreign) {
    // Never our own tag, should two processes have drawn the same.
    operation.origin = tagged.tag() != writer_.tag() ? tagged.tag() : 1U << kTagBits;
  } else if (parent != nullptr) {
    operation.origin = writer_.tag();
    // Communicators that share a proxy do not always pass their own context.
    operation.communicator = shared::load(parent->communicator);
    operation.sequence = shared::load(parent->sequence);
    operation.call_bytes = shared::load(parent->count) * size_of(shared::load(parent->datatype));
    operation.function = shared::load(parent->function);
    operation.algorithm = shared::load(parent->algorithm);
    operation.protocol = shared::load(parent->protocol);
    shared::increment(parent->proxies_queued);
  } else if (writer_.communicator(communicator) != nullptr) {
    operation.origin = writer_.tag();
    if (writer_.is(Kind::kLaunch, call)) {
      const Launch launch = Launch::unpack(call.payload());
      operation.call_bytes = launch.bytes;
      operation.function = launch.function;
      operation.algorithm = launch.algorithm;
      operation.protocol = launch.protocol;
    }
  } else {
    return {};
  }
  operation.window = steps_in_flight(operation, ring.identity.abi);

  operation.serial = claim_serial();
  if (operation.serial == 0) {
    return parent != nullptr ? writer_.make(Kind::kUnkeptProxy, operation.call) : Handle();
  }
  const std::size_t index = operation.serial % Ring::kProxyOperations;
  if (rccl != nullptr && ring.identity.vendor == Vendor::kRccl) {
    shared::store(ring.proxy_operations[index].serial, 0);
    shared::copy_in(ring.rccl_operations[index], *rccl);
    operation.has_rccl_counters = 1;
  }
  shared::publish(ring.proxy_operations[index], operation);
  prepare_to_write(ring.proxy_operations[(index + 1) % Ring::kProxyOperations]);
  return writer_.make(Kind::kProxy, operation.serial);
}

[[gnu::hot, gnu::noinline]] void ProxyRecorder::begin(Handle operation) {
  ProxySlot* slot = slot_of(operation);
  if (slot == nullptr || shared::load(slot->phase) != ProxyPhase::kQueued) return;
  const Nanoseconds now = writer_.now();
  shared::store(slot->began, now);
  shared::store(slot->moved, now);
  shared::store(slot->phase, ProxyPhase::kActive);
}

void ProxyRecorder::update_rccl_counter(Handle operation, const RcclUpdate& update) {
  ProxySlot* slot = slot_of(operation);
  if (slot == nullptr || shared::load(slot->has_rccl_counters) == 0 ||
      update.counter >= kRcclCounterCount) {
    return;
  }
  RcclProxySlot& rccl =
      writer_.ring().rccl_operations[operation.payload() % Ring::kProxyOperations];
  if (update.sets_value) {
    // Some are reported on every poll of a stuck operation, which is not progress.
    if (shared::load(rccl.counters[update.counter]) != update.value) {
      shared::store(rccl.counters[update.counter], update.value);
      shared::store(slot->moved, writer_.now());
    }
    shared::store(slot->last_counter, update.counter);
  }
  if (update.stamps_time && update.counter == kRcclPosted) {
    shared::store(slot->last_posted, writer_.now());
  }
  if (update.stamps_time && update.counter == kRcclKernelCopyReady) {
    shared::store(slot->last_sent, writer_.now());
  }
}

[[gnu::hot, gnu::noinline]] void ProxyRecorder::finish(Handle operation) {
  const Nanoseconds now = writer_.now();
  CallSlot* call = nullptr;
  if (ProxySlot* slot = slot_of(operation)) {
    if (shared::load(slot->phase) == ProxyPhase::kFinished) return;
    if (shared::load(slot->began) == 0) shared::store(slot->began, now);
    shared::store(slot->moved, now);
    shared::store(slot->phase, ProxyPhase::kFinished);
    call = call_of(*slot);
  } else if (writer_.kind_of(operation) == Kind::kUnkeptProxy) {
    call = writer_.call(operation.payload());
  }
  if (call == nullptr) return;
  shared::store(call->proxy_moved, now);
  shared::store(call->moved_data, 1);
  shared::increment(call->proxies_finished);
}

Handle ProxyRecorder::name_step(Handle operation, std::uint32_t step) {
  const ProxySlot* slot = slot_of(operation);
  if (slot == nullptr) {
    return writer_.is(Kind::kUnkeptProxy, operation)
               ? writer_.make(Kind::kUnkeptStep, operation.payload())
               : Handle();
  }
  // Before ABI v4 nothing else announces that an operation has begun.
  if (shared::load(slot->phase) == ProxyPhase::kQueued) begin(operation);
  return writer_.make(Kind::kProxyStep, operation.payload() << kStepBits | (step & kStepMask));
}

[[gnu::noinline]] void ProxyRecorder::finish_unkept_step(Handle step) {
  if (CallSlot* call = writer_.call(step.payload())) {
    shared::store(call->proxy_moved, writer_.now());
  }
}

// Without kernel events, this is what shows when the kernel began.
[[gnu::noinline]] void ProxyRecorder::note_first_data(const ProxySlot& operation,
                                                      Nanoseconds now) const {
  CallSlot* call = sends_at_once(operation) ? call_of(operation) : nullptr;
  if (call != nullptr && shared::load(call->expects_kernel) == 0 &&
      shared::load(call->kernel_started) == 0) {
    shared::store(call->kernel_started, now);
  }
}

template <StepStage Stage, bool IsSend>
[[gnu::hot, gnu::noinline, gnu::flatten]] void ProxyRecorder::advance(ProxySlot& slot,
                                                                      std::uint32_t reached,
                                                                      std::uint64_t bytes) const {
  StepCounters& counters = slot.counters;
  const std::uint32_t& given = IsSend ? counters.transmitted : counters.posted;
  const std::uint32_t& returned = IsSend ? counters.done : counters.filled;
  // Only this thread writes the slot, so it may read it plainly.
  const Nanoseconds now =
      needs_own_time(Stage, IsSend, given == returned) ? writer_.now() : slot.moved;
  // network_time sums the busy periods: subtract the time when one begins, add it when it ends.
  if (Stage == (IsSend ? StepStage::kTransmitted : StepStage::kPosted) && given == returned) {
    shared::store(slot.network_time, slot.network_time - now);
  } else if (Stage == (IsSend ? StepStage::kDone : StepStage::kFilled) && given == reached) {
    shared::store(slot.network_time, slot.network_time + now);
  }
  if (IsSend && (Stage == StepStage::kFilled || Stage == StepStage::kTransmitted) &&
      counters.filled == 0) {
    note_first_data(slot, now);
  }
  // Before ABI v4 a send does not report that the GPU has filled it.
  if (Stage == StepStage::kTransmitted && counters.filled < reached) {
    shared::store(counters.filled, reached);
  }
  shared::store(counter_for(counters, Stage), reached);
  shared::store(slot.moved, now);
  // At other stages the library's size may be that of an earlier step.
  if (Stage == (IsSend ? StepStage::kTransmitted : StepStage::kFilled) && bytes != 0) {
    shared::store(slot.step_bytes, saturated(bytes));
    shared::store(slot.network_bytes, saturated(slot.network_bytes + bytes));
  }
  if (slot.has_rccl_counters == 0) {
    shared::store(slot.last_counter, rccl_counter_for(Stage, IsSend));
    if (Stage == StepStage::kPosted) shared::store(slot.last_posted, now);
    if (Stage == StepStage::kTransmitted && IsSend) shared::store(slot.last_sent, now);
  }
  if (tracer_ != nullptr) trace(slot, Stage);
}

template <StepStage Stage>
void ProxyRecorder::reach(Handle step, std::uint64_t bytes) {
  const std::uint64_t serial = step.payload() >> kStepBits;
  ProxySlot& slot = writer_.ring().proxy_operations[serial % Ring::kProxyOperations];
  if ((shared::load(slot.serial) & kSerialInStepMask) != serial) return;
  const std::uint32_t before = shared::load(counter_for(slot.counters, Stage));
  const std::uint32_t skipped = (static_cast<std::uint32_t>(step.payload()) - before) & kStepMask;
  if (skipped >= kStepMask / 2) return;  // A retry.
  const std::uint32_t reached = before + skipped + 1;
  if (shared::load(slot.is_send) != 0) {
    advance<Stage, true>(slot, reached, bytes);
  } else {
    advance<Stage, false>(slot, reached, bytes);
  }
}

[[gnu::noinline]] void ProxyRecorder::trace(ProxySlot& slot, StepStage stage) const {
  const std::uint32_t reached = counter_for(slot.counters, stage);
  tracer_({hash_pair(shared::load(slot.serial) & kSerialInStepMask, reached),
           shared::load(slot.peer), shared::load(slot.channel), shared::load(slot.is_send) != 0,
           static_cast<std::uint16_t>(stage)});
}

void ProxyRecorder::reach_stage(Handle step, StepStage stage, std::uint64_t bytes) {
  switch (stage) {
    case StepStage::kPosted: return reach<StepStage::kPosted>(step, bytes);
    case StepStage::kFilled: return reach<StepStage::kFilled>(step, bytes);
    case StepStage::kTransmitted: return reach<StepStage::kTransmitted>(step, bytes);
    case StepStage::kDone: return reach<StepStage::kDone>(step, bytes);
  }
}

}  // namespace ringside::probe
