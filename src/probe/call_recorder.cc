#include "probe/call_recorder.h"

#include <pthread.h>

namespace ringside::probe {

using Kind = Handle::Kind;

std::int32_t current_thread() {
  // Linux encodes a thread's CPU clock as the complement of its id, shifted by three bits.
  clockid_t clock = 0;
  return pthread_getcpuclockid(pthread_self(), &clock) == 0 ? ~(clock >> 3) : 0;
}

Handle CallRecorder::open_communicator(CommunicatorSlot communicator) {
  Ring& ring = writer_.ring();
  const std::uint32_t index = shared::load(ring.status.communicators);
  if (index == Ring::kCommunicators) {
    shared::claim(ring.status.losses.communicators);
    return {};
  }
  communicator.created = writer_.now();
  shared::copy_in(ring.communicators[index], communicator);
  shared::store(ring.status.communicators, index + 1);
  return writer_.make(Kind::kCommunicator, index + 1);
}

void CallRecorder::close_communicator(Handle communicator) {
  if (CommunicatorSlot* slot = writer_.communicator(communicator)) {
    shared::store(slot->closed, writer_.now());
  }
}

void CallRecorder::rename_communicator(Handle communicator, const char* name) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr) return;
  CommunicatorSlot renamed = shared::copy_out(*slot);
  assign_text(renamed.name, name);
  shared::copy_in(*slot, renamed);
}

void CallRecorder::identify_communicator(Handle communicator, std::uint64_t id, std::int32_t rank,
                                         const char* name) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr || shared::load(slot->rank) >= 0) return;
  CommunicatorSlot identified = shared::copy_out(*slot);
  // Without an id, the order of creation is the best clue to which communicators are the same.
  identified.id = id != 0 ? id : communicator.communicator_index() + 1;
  assign_text(identified.name, name != nullptr ? name : "");
  shared::copy_in(*slot, identified);
  shared::store(slot->rank, rank);
}

void CallRecorder::note_uncounted_replay(Handle communicator) {
  if (CommunicatorSlot* slot = writer_.communicator(communicator)) {
    shared::store(slot->replays_uncertain, 1);
    shared::store(slot->replayed, 1);
  }
}

bool CallRecorder::has_graphs(Handle communicator) const {
  const CommunicatorSlot* slot = writer_.communicator(communicator);
  return slot != nullptr && shared::load(slot->captured) != 0;
}

Handle CallRecorder::begin_group() { return writer_.make(Kind::kGroup, shared::claim(groups_)); }

void CallRecorder::advance_group(Handle group, HostPhase phase) {
  if (writer_.kind_of(group) != Kind::kGroup) return;
  CallSlot* call = writer_.call(shared::load(last_call_of_group_[group.payload() % kOpenGroups]));
  if (call != nullptr && shared::load(call->group) == group.payload()) {
    shared::store(call->host_phase, phase);
  }
}

CallSlot CallRecorder::describe(Handle communicator, Handle group,
                                const CallArguments& arguments) const {
  CallSlot call;
  call.count = arguments.count;
  call.issued = writer_.now();
  call.group =
      writer_.kind_of(group) == Kind::kGroup ? static_cast<std::uint32_t>(group.payload()) : 0;
  call.peer = arguments.peer;
  call.thread = current_thread();
  call.communicator = communicator.communicator_index();
  call.function = arguments.function;
  call.datatype = arguments.datatype;
  call.reduction = arguments.reduction;
  call.given_reduction = arguments.given_reduction;
  call.site = arguments.site;
  call.uneven = static_cast<Flag>(arguments.uneven);
  call.detail = arguments.detail;
  return call;
}

std::uint64_t CallRecorder::count(const CallSlot& call) {
  const std::uint64_t position = lanes_.append(call.lane(), call.signature());
  if (shared::load(keeps_reductions_) && call.on_host == 0 && !is_point_to_point(call.function)) {
    if (const std::optional<Signature> signature = call.signature_with_reduction()) {
      lanes_.append_reduction(call.communicator, position, *signature);
    }
  }
  return position;
}

std::uint64_t CallRecorder::append(CallSlot& call) {
  Ring& ring = writer_.ring();
  call.serial = shared::claim(ring.status.calls);
  shared::publish(ring.calls[call.serial % Ring::kCalls], call);
  return call.serial;
}

void CallRecorder::retract(std::uint64_t serial) {
  CallSlot* slot = writer_.call(serial);
  if (slot == nullptr) return;
  const CallSlot call = shared::copy_out(*slot);
  if (lanes_.remove_last(call.lane(), call.position, call.signature())) {
    shared::store(slot->position, 0);
  }
  shared::store(slot->count, 0);
  shared::store(slot->detail, 0);
}

Handle CallRecorder::issue(Handle communicator, Handle group, const CallArguments& arguments) {
  if (writer_.communicator(communicator) == nullptr) return {};
  CallSlot call = describe(communicator, group, arguments);
  call.host_phase = HostPhase::kGrouping;
  // Replays are reported when the GPU reaches them, so only launches put them and other calls in an
  // order that all ranks share. Otherwise count now: some calls are never reported as launched.
  call.ordered_by_launch = static_cast<Flag>(has_graphs(communicator));
  const bool pending = call.ordered_by_launch != 0 || is_point_to_point(call.function);
  if (!pending) call.position = count(call);
  const std::uint64_t serial = append(call);

  std::uint64_t& last_of_group = last_call_of_group_[call.group % kOpenGroups];
  CallSlot* previous = writer_.call(shared::load(last_of_group));
  if (previous != nullptr && shared::load(previous->group) == call.group) {
    shared::store(previous->host_phase, HostPhase::kUnknown);
  }
  shared::store(last_of_group, serial);
  return writer_.make(pending ? Kind::kPendingCall : Kind::kCall, serial);
}

Handle CallRecorder::capture(Handle communicator, const CallArguments& arguments) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr) return {};
  shared::store(slot->captured, 1);
  if (shared::load(writer_.ring().status.kernel_events) != KernelEvents::kOn) {
    shared::store(slot->replays_uncertain, 1);
  }
  return writer_.make(Kind::kCapturedCall, std::uint64_t{arguments.site} << 16 |
                                               static_cast<std::uint64_t>(arguments.given_reduction)
                                                   << 8 |
                                               static_cast<std::uint64_t>(arguments.datatype));
}

bool CallRecorder::expects_kernel(const CommunicatorSlot& communicator,
                                  const CallArguments& arguments) const {
  const bool to_itself =
      is_point_to_point(arguments.function) && arguments.peer == shared::load(communicator.rank);
  return !to_itself && shared::load(writer_.ring().status.kernel_events) == KernelEvents::kOn;
}

void CallRecorder::launch_issued(CallSlot& call, const CallArguments& arguments,
                                 const CallPlan& plan, const CommunicatorSlot& communicator) {
  if (is_point_to_point(arguments.function)) shared::store(call.peer, arguments.peer);
  if (shared::load(call.position) == 0) shared::store(call.position, count(shared::copy_out(call)));
  shared::store(call.algorithm, plan.algorithm);
  shared::store(call.protocol, plan.protocol);
  shared::store(call.channels, plan.channels);
  shared::store(call.expects_kernel, static_cast<Flag>(expects_kernel(communicator, arguments)));
  shared::store(call.launched, writer_.now());
}

Handle CallRecorder::launch(Handle communicator, Handle issued, Handle group,
                            const CallArguments& arguments, const CallPlan& plan) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr) return {};
  const Kind kind = writer_.kind_of(issued);
  if (kind == Kind::kCall || kind == Kind::kPendingCall) {
    CallSlot* call = writer_.call(issued.payload());
    if (call != nullptr && shared::load(call->launched) == 0) {
      launch_issued(*call, arguments, plan, *slot);
      return writer_.make(Kind::kCall, issued.payload());
    }
    // Overwritten since, but counted already.
    if (call == nullptr && kind == Kind::kCall) return {};
  }

  CallSlot call = describe(communicator, group, arguments);
  if (kind == Kind::kCapturedCall) {
    // The library has turned some elements into bytes.
    const auto original = static_cast<DataType>(issued.payload() & 0xff);
    call.count = call.count * size_of(call.datatype) / size_of(original);
    call.datatype = original;
    call.given_reduction = static_cast<Reduction>(issued.payload() >> 8 & 0xff);
    call.site = static_cast<std::uint16_t>(issued.payload() >> 16);
    call.replay = 1;
    shared::store(slot->replayed, 1);
  }
  call.position = count(call);
  call.launched = call.issued;
  call.algorithm = plan.algorithm;
  call.protocol = plan.protocol;
  call.channels = plan.channels;
  call.expects_kernel = static_cast<Flag>(expects_kernel(*slot, arguments));
  return writer_.make(Kind::kCall, append(call));
}

void CallRecorder::launch_group(Handle group, std::uint64_t first_call) {
  const std::uint64_t last = shared::load(writer_.ring().status.calls);
  for (std::uint64_t serial = first_call; serial <= last; ++serial) {
    CallSlot* call = writer_.call(serial);
    if (call == nullptr || shared::load(call->group) != group.payload()) continue;
    if (shared::load(call->position) == 0) {
      shared::store(call->position, count(shared::copy_out(*call)));
    }
    shared::store(call->launched, writer_.now());
  }
}

Handle CallRecorder::start_kernel(Handle call, std::uint64_t device_time) {
  CallSlot* slot = writer_.kind_of(call) == Kind::kCall ? writer_.call(call.payload()) : nullptr;
  if (slot == nullptr) return {};
  if (shared::load(slot->kernels_started) == 0) {
    shared::store(slot->kernel_started, writer_.now());
    shared::store(slot->device_started, device_time);
    Flag& seen = writer_.ring().status.kernel_seen;
    if (shared::load(seen) == 0) shared::store(seen, 1);
  } else if (device_time < shared::load(slot->device_started)) {
    shared::store(slot->device_started, device_time);
  }
  shared::increment(slot->kernels_started);
  return writer_.make(Kind::kKernel, call.payload());
}

void CallRecorder::set_kernel_end_time(Handle kernel, std::uint64_t device_time) {
  CallSlot* slot = writer_.call(kernel.payload());
  if (slot != nullptr && device_time > shared::load(slot->device_ended)) {
    shared::store(slot->device_ended, device_time);
  }
}

void CallRecorder::end_kernel(Handle kernel) {
  CallSlot* slot = writer_.call(kernel.payload());
  if (slot == nullptr) return;
  if (shared::load(slot->kernels_ended) + 1 >= shared::load(slot->kernels_started)) {
    shared::store(slot->kernel_ended, writer_.now());
  }
  shared::increment(slot->kernels_ended);
}

}  // namespace ringside::probe
