// Records the calls that put work on a stream, group by group.
#include "probe/api/current_call.h"
#include "probe/api/group_name.h"
#include "probe/api/thread_state.h"
#include "probe/nccl/names.h"

namespace ringside::probe {
namespace {

using Member = ThreadState::Member;
using Stage = CallRecorder::Stage;

CallArguments arguments_of(const DataCall& call, const Rendezvous& place, std::uint16_t site) {
  CallArguments arguments{
      .function = call.function,
      .datatype = nccl::decode<DataType>(static_cast<std::uint8_t>(call.datatype)),
      .peer = call.peer,
      .count = call.count,
      .given_reduction =
          reduces(call.function) ? nccl::decode_reduction(call.reduction) : Reduction::kUnknown,
      .site = site,
      .detail = call.signals};
  if (usually(call.send_counts == nullptr) || call.receive_counts == nullptr) return arguments;
  const std::uint64_t size = size_of(std::exchange(arguments.datatype, DataType::kBytes));
  arguments.uneven = true;
  for (int peer = 0; peer < place.size; ++peer) {
    if (peer == place.rank) continue;
    arguments.count += call.send_counts[peer] * size;
    arguments.detail += static_cast<std::int64_t>(call.receive_counts[peer] * size);
  }
  return arguments;
}

// The library drops an empty collective, whatever the other ranks pass.
bool is_dropped(const DataCall& call) {
  return call.count == 0 && call.send_counts == nullptr && !is_point_to_point(call.function);
}

// Null if there is no room.
Member* member_for(ThreadState& thread, KnownCommunicator& known) {
  for (Member& member : std::span(thread.members).first(thread.member_count)) {
    if (member.known == &known) return &member;
  }
  if (rarely(thread.member_count == thread.members.size())) return nullptr;
  return &(thread.members[thread.member_count++] = {
               &known, known.marker, {0, 0, thread.group, known.recorded.communicator_index()}});
}

[[gnu::cold, gnu::noinline]] void note_first_call(CallRecorder& calls, KnownCommunicator& known,
                                                  const Hook& hook) {
  known.has_had_call = true;
  if (const char* name = group_name_of_call(hook.return_address)) {
    calls.rename_communicator(known.recorded, name);
  }
}

void add_call(ThreadState& thread, Recorder& recorder, const Hook& hook, const DataCall& call,
              Nanoseconds now) {
  KnownCommunicator* known = find_or_adopt(call.communicator, hook.real);
  if (rarely(known == nullptr)) return;
  // The program may use a communicator only once its earlier calls have ended.
  if (rarely(shared::load(known->pending) != 0) && thread.open_count == 0) {
    settle(*known, call.communicator, hook.real, 0);
  }
  if (rarely(shared::load(known->launching_thread) != 0)) end_launch(*known, false);
  wait_for_watchdog(*known);
  if (recorder.writer.communicator(known->recorded) == nullptr || known->is_closing ||
      known->place.size < 2 || rarely(is_dropped(call))) {
    return;
  }

  CallRecorder& calls = recorder.calls;
  if (rarely(!known->has_had_call)) note_first_call(calls, *known, hook);
  if (thread.group == 0) {
    thread.group = static_cast<std::uint32_t>(calls.begin_group(known->recorded).payload());
  }
  const CallArguments arguments =
      arguments_of(call, known->place, recorder.sites.here(hook.return_address));
  Member* member = member_for(thread, *known);
  if (rarely(member == nullptr)) {
    Batch alone{0, 0, thread.group, known->recorded.communicator_index()};
    calls.add(alone, arguments, now, Stage::kSubmitted);
    return calls.launch(alone, now, false);
  }
  if (member->marker != nullptr && member->marker->add(call.stream, arguments)) return;
  thread.current_call = calls.add(member->batch, arguments, now,
                                  thread.group_depth > 0 ? Stage::kGrouped : Stage::kSubmitted);
  if (thread.call_count < thread.calls.size()) {
    thread.calls[thread.call_count++] = {thread.current_call, call.send_buffer,
                                         call.receive_buffer};
  }
}

// RCCL turns these collectives into sends and receives, and has no name for the launch of some of
// its all-to-alls (src/collectives.cc).
bool can_be_part_of(Function whole, Function part) {
  using enum Function;
  if (part == kUnknown) return whole == kAllToAll;
  return is_point_to_point(part) &&
         (whole == kAllToAll || whole == kAllGather || whole == kGather || whole == kScatter);
}

std::span<Member> members_of(ThreadState& thread) {
  return std::span(thread.members).first(thread.member_count);
}

void begin_launch(ThreadState& thread, Nanoseconds now) {
  for (const Member& member : members_of(thread)) {
    if (member.marker != nullptr) member.marker->begin(member.batch, now);
  }
}

void end_launch_of(CallRecorder& calls, const Member& member, bool is_simulated, int result) {
  if (rarely(is_simulated || result == kInvalidArgument || result == kInvalidUsage)) {
    calls.discard(member.batch);
    if (member.marker != nullptr) member.marker->cancel();
  } else if (rarely(result == kInProgress)) {
    // Another thread of the library launches it, so the end can be marked only after that.
    member.known->launching = member.batch;
    shared::store(member.known->launching_since, calls.now());
    shared::store(member.known->launching_thread, current_thread());
  } else if (member.marker != nullptr) {
    member.marker->end(calls, member.batch, result == 0);
  } else {
    calls.launch(member.batch, calls.now(), false);
  }
}

void end_group(ThreadState& thread, bool is_simulated, int result) {
  if (Recorder* recorder = shared::load(current_recorder)) {
    for (const Member& member : members_of(thread)) {
      end_launch_of(recorder->calls, member, is_simulated, result);
    }
  }
  thread.group = 0;
  thread.member_count = thread.call_count = 0;
}

void note_if_failed(const ThreadState& thread, const Hook& hook, int result) {
  // The blocking calls of a group each get its error.
  if (usually(result == 0) || result == kInProgress || thread.open_count > 0) return;
  note_failure(hook, thread.member_count == 1 ? thread.members[0].known : nullptr, result);
}

}  // namespace

[[gnu::hot, gnu::flatten]] void enter_data_call(const Hook& hook, std::span<const DataCall> calls) {
  ThreadState& thread = thread_state;
  Recorder* recorder = shared::load(current_recorder);
  if (thread.depth++ > 0 || rarely(recorder == nullptr)) return;
  recorder->calls.prepare_to_add();
  const Nanoseconds now = recorder->calls.now();
  for (const DataCall& call : calls) add_call(thread, *recorder, hook, call, now);
  if (thread.group_depth == 0) begin_launch(thread, now);
}

[[gnu::hot]] void leave_data_call(const Hook& hook, int result) {
  ThreadState& thread = thread_state;
  if (--thread.depth > 0) return;
  thread.current_call = 0;
  note_if_failed(thread, hook, result);
  if (thread.group_depth == 0) end_group(thread, false, result);
}

void enter_group_start() {
  ThreadState& thread = thread_state;
  if (thread.depth++ == 0) ++thread.group_depth;
}

void leave_group_start() { --thread_state.depth; }

[[gnu::hot]] void enter_group_end(bool is_simulated) {
  ThreadState& thread = thread_state;
  if (thread.depth++ > 0) return;
  thread.group_depth = std::max(thread.group_depth - 1, 0);
  Recorder* recorder = shared::load(current_recorder);
  if (thread.group_depth > 0 || is_simulated || recorder == nullptr) return;
  for (const Member& member : members_of(thread)) recorder->calls.submit(member.batch);
  begin_launch(thread, recorder->calls.now());
}

[[gnu::hot]] void leave_group_end(const Hook& hook, bool is_simulated, int result) {
  ThreadState& thread = thread_state;
  if (thread.depth == 1 && thread.group_depth == 0) {
    note_if_failed(thread, hook, result);
    end_group(thread, is_simulated, result);
    for (OpenCall& call : std::span(thread.open_calls).first(std::exchange(thread.open_count, 0))) {
      conclude(call, result);
    }
  }
  --thread.depth;
}

[[gnu::hot]] std::uint64_t current_call() { return thread_state.current_call; }

[[gnu::noinline]] std::uint64_t find_call_in_group(Handle communicator,
                                                   const CallArguments& arguments,
                                                   const void* send_buffer,
                                                   const void* receive_buffer) {
  ThreadState& thread = thread_state;
  const Recorder* recorder = shared::load(current_recorder);
  std::uint64_t enclosing = 0;
  for (ThreadState::MadeCall& made : std::span(thread.calls).first(thread.call_count)) {
    const CallSlot* call = recorder->writer.call(made.serial);
    if (call == nullptr || call->communicator != communicator.communicator_index()) continue;
    // Only calls that reduce are sure to keep their count.
    if (made.send_buffer == send_buffer && made.receive_buffer == receive_buffer &&
        call->function == arguments.function &&
        (!reduces(call->function) || call->count == arguments.count) &&
        (!is_point_to_point(call->function) || call->peer == arguments.peer)) {
      return std::exchange(made.serial, 0);
    }
    // The calls of a group end together, so it matters little which of several gets the parts.
    if (enclosing == 0 && can_be_part_of(call->function, arguments.function)) {
      enclosing = made.serial;
    }
  }
  return enclosing;
}

}  // namespace ringside::probe
