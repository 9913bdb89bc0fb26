#include "probe/call_recorder.h"

#include <pthread.h>

namespace ringside::probe {

using Kind = Handle::Kind;

std::int32_t current_thread() {
  // Linux encodes a thread's CPU clock as the complement of its id, shifted by three bits.
  clockid_t clock = 0;
  return pthread_getcpuclockid(pthread_self(), &clock) == 0 ? ~(clock >> 3) : 0;
}

// Returns kEarlierCommunicators if no slot is free.
std::uint16_t CallRecorder::take_communicator_slot() {
  constexpr std::size_t kLanesKeptFree = Ring::kLanes / 4;
  RingStatus& status = writer_.ring().status;
  const std::uint32_t reused = shared::load(status.communicators_reused);
  const bool is_full = shared::load(status.communicators) == kEarlierCommunicators;
  const bool lacks_lanes = lanes_.in_use() > Ring::kLanes - kLanesKeptFree;
  if (reused == closed_count_ || (!is_full && !lacks_lanes)) {
    return static_cast<std::uint16_t>(shared::load(status.communicators));
  }
  const std::uint16_t index = closed_[reused % closed_.size()];
  shared::increment(status.communicators_reused);
  lanes_.release(index);
  return index;
}

Handle CallRecorder::open_communicator(CommunicatorSlot communicator) {
  Ring& ring = writer_.ring();
  const std::uint16_t index = take_communicator_slot();
  if (index == kEarlierCommunicators) {
    shared::claim(ring.status.losses.communicators);
    return {};
  }
  communicator.created = writer_.now();
  shared::store(states_[index].source, Source::kPlugin);
  shared::store(states_[index].is_aborted, false);
  // A reader that sees the same time before and after its copy has one communicator's fields.
  CommunicatorSlot& slot = ring.communicators[index];
  shared::store(slot.created, 0);
  const Nanoseconds created = std::exchange(communicator.created, 0);
  shared::copy_in(slot, communicator);
  shared::store(slot.created, created);
  if (index == shared::load(ring.status.communicators)) {
    shared::increment(ring.status.communicators);
  }
  if (communicator.reported_by != ReportedBy::kMpi) shared::store(has_calls_beside_mpi_, true);
  return writer_.make(Kind::kCommunicator, index + 1);
}

void CallRecorder::close_communicator(Handle communicator) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr || shared::load(slot->closed) != 0) return;
  shared::store(slot->closed, writer_.now());
  closed_[closed_count_++ % closed_.size()] = communicator.communicator_index();
}

void CallRecorder::rename_communicator(Handle communicator, const char* name) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr) return;
  CommunicatorSlot renamed = shared::copy_out(*slot);
  assign_text(renamed.name, name);
  shared::copy_in(*slot, renamed);
}

void CallRecorder::identify_communicator(Handle communicator, std::uint64_t id, std::int32_t rank,
                                         const char* name, std::int32_t size) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr || shared::load(slot->rank) >= 0) return;
  CommunicatorSlot identified = shared::copy_out(*slot);
  // Without an id, the order of creation is the best clue to which communicators are the same.
  identified.id = id != 0 ? id : communicator.communicator_index() + 1;
  identified.size = size;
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

Handle CallRecorder::begin_group(Handle communicator) {
  const std::uint32_t series = communicator.payload() % kSeries;
  const std::uint32_t number = shared::claim(group_series_[series].count) * kSeries + series;
  return writer_.make(Kind::kGroup, number);
}

void CallRecorder::advance_group(Handle group, HostPhase phase) {
  if (!writer_.is(Kind::kGroup, group)) return;
  if (CallSlot* call = last_call_of(group.payload())) shared::store(call->host_phase, phase);
}

// Checks the entry's group number first, since loading an older group's call would miss the cache.
CallSlot* CallRecorder::last_call_of(std::uint32_t group) {
  const OpenGroup& entry = entry_of(group);
  if (shared::load(entry.number) != group) return nullptr;
  CallSlot* call = writer_.call(shared::load(entry.last_call));
  return call != nullptr && usually(shared::load(call->group) == group) ? call : nullptr;
}

CallSlot CallRecorder::describe(Handle communicator, Handle group,
                                const CallArguments& arguments) const {
  const std::uint64_t number = usually(writer_.is(Kind::kGroup, group)) ? group.payload() : 0;
  return describe(communicator.communicator_index(), static_cast<std::uint32_t>(number), arguments,
                  writer_.now());
}

CallSlot CallRecorder::describe(std::uint16_t communicator, std::uint32_t group,
                                const CallArguments& arguments, Nanoseconds now) {
  const std::int32_t thread = current_thread();
  return {.count = arguments.count,
          .called = now,
          .group = group,
          .peer = arguments.peer,
          .thread = thread,
          .communicator = communicator,
          .function = arguments.function,
          .datatype = arguments.datatype,
          .reduction = arguments.reduction,
          .given_reduction = arguments.given_reduction,
          .site = arguments.site,
          .uneven = static_cast<Flag>(arguments.uneven),
          .detail = arguments.detail};
}

std::uint64_t CallRecorder::count(const CallSlot& call) {
  if (rarely(is_one_sided(call.function))) return lanes_.advance(call.series(), call.detail);
  const std::uint64_t sequence = lanes_.append(call.series(), call.signature());
  if (shared::load(keeps_reductions_) && call.on_host == 0 && !is_point_to_point(call.function)) {
    if (const std::optional<Signature> signature = call.signature_with_reduction()) {
      lanes_.append_reduction(call.communicator, sequence, *signature);
    }
  }
  return sequence;
}

CallSlot& CallRecorder::claim_slot(std::uint64_t& serial, bool is_on_host) {
  Ring& ring = writer_.ring();
  // MPI's calls are recorded one at a time, and a lock would be half of what each costs.
  serial = is_on_host && !shared::load(has_calls_beside_mpi_)
               ? processor::increment_without_barrier(ring.status.calls)
               : shared::claim(ring.status.calls);
  // Two threads that take turns then each fetch their own next slot.
  prepare_to_write(ring.calls[(serial + 2) % Ring::kCalls]);
  return ring.calls[serial % Ring::kCalls];
}

std::uint64_t CallRecorder::append(CallSlot& call) {
  shared::publish(claim_slot(call.serial, call.on_host != 0), call);
  return call.serial;
}

// As append(), for the fields that issue() knows. Stored one by one they never leave the registers,
// while reading back words of them would stall the processor.
template <class Finish>
std::uint64_t CallRecorder::append_issued(const CallSlot& call, Finish finish) {
  std::uint64_t serial = 0;
  CallSlot& slot = claim_slot(serial, call.on_host != 0);
  shared::clear(slot);
  const auto put = [&](auto... fields) { (shared::store(slot.*fields, call.*fields), ...); };
  put(&CallSlot::sequence, &CallSlot::count, &CallSlot::called, &CallSlot::group, &CallSlot::peer,
      &CallSlot::thread, &CallSlot::communicator, &CallSlot::function, &CallSlot::datatype,
      &CallSlot::reduction, &CallSlot::host_phase, &CallSlot::replay, &CallSlot::ordered_by_launch,
      &CallSlot::given_reduction, &CallSlot::site, &CallSlot::uneven, &CallSlot::detail);
  finish(slot);
  shared::store(slot.serial, serial);
  return serial;
}

std::uint64_t CallRecorder::append_issued(const CallSlot& call) {
  return append_issued(call, [](CallSlot& /*slot*/) {});
}

std::uint64_t CallRecorder::append_running(const CallSlot& call) {
  return append_issued(call, [&](CallSlot& slot) {
    shared::store(slot.on_host, 1);
    shared::store(slot.launched, call.called);
    shared::store(slot.kernel_started, call.called);
    shared::store(slot.kernels_started, 1);
  });
}

void CallRecorder::wait_on_host(CallSlot& call) const {
  shared::store(call.thread, current_thread());
  shared::store(call.kernel_started, writer_.now());
  shared::store(call.kernels_started, 1);
}

void CallRecorder::end_on_host(CallSlot& call, std::int32_t source) {
  if (source >= 0 && shared::load(call.peer) < 0) {
    shared::store(call.peer, source);
    if (shared::load(call.function) == Function::kRecv) count_late(call);
  }
  shared::store(call.kernel_ended, writer_.now());
  shared::store(call.kernels_ended, 1);
  shared::store(call.kernels_started, 1);
}

void CallRecorder::uncount(CallSlot& slot) {
  const CallSlot call = shared::copy_out(slot);
  if (call.sequence == 0) return;
  if (is_one_sided(call.function)) {
    lanes_.advance(call.series(), -call.detail);
  } else if (!lanes_.remove_last(call.series(), call.sequence, call.signature())) {
    return;
  }
  if (const auto full = call.signature_with_reduction();
      full && !is_point_to_point(call.function)) {
    lanes_.remove_last({call.communicator, SeriesKind::kReductions}, call.sequence, *full);
  }
  shared::store(slot.sequence, 0);
}

void CallRecorder::retract(std::uint64_t serial) {
  CallSlot* slot = writer_.call(serial);
  if (slot == nullptr) return;
  uncount(*slot);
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
  const bool pending =
      rarely(call.ordered_by_launch != 0) || rarely(is_point_to_point(call.function));
  if (usually(!pending)) call.sequence = count(call);
  const std::uint64_t serial = append_issued(call);

  if (CallSlot* previous = last_call_of(call.group); rarely(previous != nullptr)) {
    shared::store(previous->host_phase, HostPhase::kUnknown);
  }
  shared::store(entry_of(call.group).number, call.group);
  shared::store(entry_of(call.group).last_call, serial);
  return writer_.make(pending ? Kind::kPendingCall : Kind::kCall, serial);
}

[[gnu::noinline]] Handle CallRecorder::capture(Handle communicator,
                                               const CallArguments& arguments) {
  CommunicatorSlot* slot = writer_.communicator(communicator);
  if (slot == nullptr) return {};
  shared::store(slot->captured, 1);
  if (!shared::load(expects_kernel_events_)) shared::store(slot->replays_uncertain, 1);
  return writer_.make(Kind::kCapturedCall, static_cast<std::uint64_t>(arguments.datatype));
}

bool CallRecorder::expects_kernel(const CommunicatorSlot& communicator, Function function,
                                  std::int32_t peer) const {
  const bool to_itself =
      rarely(is_point_to_point(function)) && peer == shared::load(communicator.rank);
  return !to_itself && shared::load(expects_kernel_events_);
}

[[gnu::noinline]] void CallRecorder::count_late(CallSlot& call) {
  shared::store(call.sequence, count(shared::copy_out(call)));
}

Handle CallRecorder::launch_issued(Handle communicator, Handle called, std::int32_t peer,
                                   const CallPlan& plan) {
  const CommunicatorSlot* slot = writer_.communicator(communicator);
  const bool is_call =
      usually(writer_.is(Kind::kCall, called)) || writer_.is(Kind::kPendingCall, called);
  CallSlot* call = slot != nullptr && is_call ? writer_.call(called.payload()) : nullptr;
  if (call == nullptr || rarely(shared::load(call->launched) != 0)) return {};
  const Function function = shared::load(call->function);
  if (rarely(is_point_to_point(function))) shared::store(call->peer, peer);
  if (rarely(shared::load(call->sequence) == 0)) count_late(*call);
  shared::store(call->algorithm, plan.algorithm);
  shared::store(call->protocol, plan.protocol);
  shared::store(call->channels, plan.channels);
  shared::store(call->expects_kernel, static_cast<Flag>(expects_kernel(*slot, function, peer)));
  shared::store(call->launched, writer_.now());
  return writer_.make(Kind::kCall, called.payload());
}

[[gnu::noinline]] Handle CallRecorder::launch(Handle communicator, Handle called, Handle group,
                                              const CallArguments& arguments,
                                              const CallPlan& plan) {
  if (const Handle call = launch_issued(communicator, called, arguments.peer, plan)) return call;
  CommunicatorSlot* slot = writer_.communicator(communicator);
  const Kind kind = writer_.kind_of(called);
  // The call's slot has been overwritten, but the call was counted already.
  const bool is_gone = kind == Kind::kCall && writer_.call(called.payload()) == nullptr;
  if (slot == nullptr || is_gone) return {};

  CallSlot call = describe(communicator, group, arguments);
  if (kind == Kind::kCapturedCall) {
    // The library has turned some elements into bytes.
    const auto original = static_cast<DataType>(called.payload());
    call.count = call.count * size_of(call.datatype) / size_of(original);
    call.datatype = original;
    call.replay = 1;
    shared::store(slot->replayed, 1);
  }
  call.sequence = count(call);
  call.launched = call.called;
  call.algorithm = plan.algorithm;
  call.protocol = plan.protocol;
  call.channels = plan.channels;
  call.expects_kernel = static_cast<Flag>(expects_kernel(*slot, call.function, call.peer));
  return writer_.make(Kind::kCall, append(call));
}

Handle CallRecorder::add_plan(Handle communicator, Handle call, const CallPlan& plan) {
  CallSlot* slot = writer_.call(call.payload());
  const CommunicatorSlot* members = writer_.communicator(communicator);
  if (slot == nullptr || members == nullptr) return {};
  shared::store(slot->algorithm, plan.algorithm);
  shared::store(slot->protocol, plan.protocol);
  shared::store(slot->channels, plan.channels);
  if (rarely(source_of(communicator) == Source::kHooks) &&
      expects_kernel(*members, shared::load(slot->function), shared::load(slot->peer))) {
    shared::store(slot->expects_kernel, 1);
  }
  return call;
}

CallSlot* CallRecorder::member_of(const Batch& batch, std::uint64_t serial) const {
  CallSlot* call = writer_.call(serial);
  return call != nullptr && shared::load(call->group) == batch.group &&
                 shared::load(call->communicator) == batch.communicator
             ? call
             : nullptr;
}

template <class Visit>
void CallRecorder::for_each_call(const Batch& batch, Visit visit) const {
  for (std::uint64_t serial = batch.first_call; serial <= batch.last_call; ++serial) {
    if (CallSlot* call = member_of(batch, serial)) visit(*call);
  }
}

std::uint64_t CallRecorder::add(Batch& batch, const CallArguments& arguments, Nanoseconds now,
                                Stage stage) {
  CallSlot call = describe(batch.communicator, batch.group, arguments, now);
  call.host_phase = stage == Stage::kGrouped ? HostPhase::kGrouping : HostPhase::kSubmitting;
  call.replay = static_cast<Flag>(stage == Stage::kReplayed);
  if (stage != Stage::kGrouped) call.sequence = count(call);
  batch.last_call = append_issued(call);
  if (batch.first_call == 0) batch.first_call = batch.last_call;
  return batch.last_call;
}

void CallRecorder::submit(const Batch& batch) {
  for_each_call(batch, [&](CallSlot& call) {
    count_late(call);
    shared::store(call.host_phase, HostPhase::kSubmitting);
  });
}

void CallRecorder::launch(const Batch& batch, Nanoseconds now, bool is_marked) const {
  for_each_call(batch, [&](CallSlot& call) {
    if (is_marked) shared::store(call.expects_kernel, 1);
    shared::store(call.launched, now);
    shared::store(call.host_phase, HostPhase::kReturned);
  });
}

void CallRecorder::discard(const Batch& batch) {
  for (std::uint64_t serial = batch.last_call; serial >= batch.first_call && serial > 0; --serial) {
    if (CallSlot* call = member_of(batch, serial)) {
      uncount(*call);
      shared::store(call->host_phase, HostPhase::kDiscarded);
    }
  }
}

void CallRecorder::note_stream_of_unlaunched(const Batch& batch, bool is_behind) const {
  const HostPhase from = is_behind ? HostPhase::kSubmitting : HostPhase::kAheadOfStream;
  const HostPhase to = is_behind ? HostPhase::kAheadOfStream : HostPhase::kSubmitting;
  for_each_call(batch, [&](CallSlot& call) { shared::replace(call.host_phase, from, to); });
}

void CallRecorder::start_on_gpu(const Batch& batch, Nanoseconds started) const {
  if (shared::load(states_[batch.communicator].is_aborted)) return;
  for_each_call(batch, [&](CallSlot& call) {
    shared::store(call.kernel_started, started);
    shared::store(call.kernels_started, 1);
  });
}

void CallRecorder::end_on_gpu(const Batch& batch, Nanoseconds started, Nanoseconds ended,
                              std::uint8_t time_error_bits) const {
  if (shared::load(states_[batch.communicator].is_aborted)) return;
  if (writer_.call(batch.last_call) == nullptr) {
    shared::store(writer_.ring().status.overwritten_call_ended, ended);
  }
  for_each_call(batch, [&](CallSlot& call) {
    shared::store(call.kernel_started, started);
    shared::store(call.kernel_ended, ended);
    shared::store(call.time_error_bits, time_error_bits);
    shared::store(call.kernels_started, 1);
    shared::store(call.kernels_ended, 1);
  });
}

void CallRecorder::lose_sight_of(const Batch& batch) const {
  for_each_call(batch, [&](CallSlot& call) {
    if (shared::load(call.kernels_ended) != 0) return;
    shared::store(call.expects_kernel, 0);
    shared::store(call.kernels_started, 0);
  });
}

[[gnu::hot, gnu::noinline]] Handle CallRecorder::start_kernel(Handle call,
                                                              std::uint64_t device_time) {
  CallSlot* slot = usually(writer_.is(Kind::kCall, call)) ? writer_.call(call.payload()) : nullptr;
  if (slot == nullptr ||
      shared::load(states_[shared::load(slot->communicator)].source) == Source::kHooksWithMarks) {
    return {};
  }
  if (usually(shared::load(slot->kernels_started) == 0)) {
    shared::store(slot->kernel_started, writer_.now());
    shared::store(slot->device_started, device_time);
    Flag& seen = writer_.ring().status.kernel_seen;
    if (rarely(shared::load(seen) == 0)) shared::store(seen, 1);
  } else {
    shared::store(slot->device_started, std::min(device_time, shared::load(slot->device_started)));
  }
  shared::increment(slot->kernels_started);
  return writer_.make(Kind::kKernel, call.payload());
}

void CallRecorder::set_kernel_end_time(Handle kernel, std::uint64_t device_time) {
  CallSlot* slot = writer_.call(kernel.payload());
  if (slot == nullptr) return;
  shared::store(slot->device_ended, std::max(device_time, shared::load(slot->device_ended)));
}

[[gnu::hot, gnu::noinline]] void CallRecorder::end_kernel(Handle kernel) {
  CallSlot* slot = writer_.call(kernel.payload());
  if (slot == nullptr) return;
  if (usually(shared::load(slot->kernels_ended) + 1 >= shared::load(slot->kernels_started))) {
    shared::store(slot->kernel_ended, writer_.now());
  }
  shared::increment(slot->kernels_ended);
}

}  // namespace ringside::probe
