// Turns the library's callbacks, of any version, into calls of the recorder. All of this is hot,
// and mostly meets a cold cache. So the callbacks only choose, and each event that takes some work
// is one flattened function.
#pragma once

#include "probe/api/current_call.h"
#include "probe/nccl/abi.h"
#include "probe/nccl/names.h"
#include "probe/recorder.h"

namespace ringside::probe::nccl {

// The events that Ringside asks for, apart from kernel events and RCCL's counters.
constexpr int basic_events(int version) {
  return kColl | kP2p | kProxyOp | kProxyStep |
         (version >= 5 ? kGroupApi | kCollApi | kP2pApi : kGroup);
}

// Before v5, nothing marks a graph's replay but that the library does not count it.
class ReplayDetector {
 public:
  bool repeats(std::uint16_t communicator, Function function, std::uint64_t sequence) {
    const auto column = static_cast<std::size_t>(function);
    if (column == 0 || column > kCountedFunctions || communicator >= Ring::kCommunicators) {
      return false;
    }
    const auto next = static_cast<std::uint8_t>(sequence + 1);
    return std::exchange(next_[communicator][column - 1], next) == next;
  }

 private:
  static constexpr std::size_t kCountedFunctions = 5;
  std::array<std::array<std::uint8_t, kCountedFunctions>, Ring::kCommunicators> next_{};
};

inline ReplayDetector replay_detector;

// The hooks have recorded the call, so the launch only adds its plan, and gives its proxy
// operations a parent. Replays, and some calls of an old library, are reported on threads that
// cannot say which call they are.
template <int Version>
Handle add_to_hooked_call(Recorder& recorder, Handle context, Handle parent, const CallPlan& plan,
                          const auto& call, std::int32_t peer, const void* send_buffer,
                          const void* receive_buffer) {
  const RingWriter& writer = recorder.writer;
  if (Version >= 5 && usually(writer.is(Handle::Kind::kCall, parent))) {
    return recorder.calls.add_plan(context, parent, plan);
  }
  const CallArguments arguments{.function = decode<Function>(call.function),
                                .datatype = decode<DataType>(call.datatype),
                                .peer = peer,
                                .count = call.count};
  if (const std::uint64_t serial =
          Version < 5 ? find_call_in_group(context, arguments, send_buffer, receive_buffer) : 0) {
    return recorder.calls.add_plan(context, writer.make(Handle::Kind::kCall, serial), plan);
  }
  const Launch launch{arguments.function, plan.algorithm, plan.protocol,
                      arguments.count * size_of(arguments.datatype)};
  return writer.make(Handle::Kind::kLaunch, launch.pack());
}

inline bool has_hooks(const CallRecorder& calls, Handle context) {
  return calls.source_of(context) != CallRecorder::Source::kPlugin;
}

template <int Version>
[[gnu::hot, gnu::noinline, gnu::flatten]] Handle launch_collective(Recorder& recorder,
                                                                   Handle context, Handle parent,
                                                                   Handle group,
                                                                   const Event<Version>& event) {
  CallRecorder& calls = recorder.calls;
  const auto& coll = event.coll;
  const CallPlan plan{decode<Algorithm>(coll.algorithm), decode<Protocol>(coll.protocol),
                      coll.channels};
  if (has_hooks(calls, context)) {
    return add_to_hooked_call<Version>(recorder, context, parent, plan, coll, coll.root,
                                       coll.send_buffer, coll.receive_buffer);
  }
  if constexpr (Version >= 5) {
    const Handle call = calls.launch_issued(context, parent, coll.root, plan);
    if (usually(static_cast<bool>(call))) return call;
  }
  CallArguments arguments{.function = decode<Function>(coll.function),
                          .datatype = decode<DataType>(coll.datatype),
                          .peer = coll.root,
                          .count = coll.count};
  if constexpr (Version == 1) arguments.reduction = decode_reduction(coll.reduction);
  if constexpr (Version <= 3) {
    calls.identify_communicator(context, coll.communicator_id, event.rank, coll.name);
  }
  if constexpr (Version <= 4) {
    if (replay_detector.repeats(context.communicator_index(), arguments.function, coll.sequence)) {
      calls.note_uncounted_replay(context);
    }
  }
  return calls.launch(context, parent, group, arguments, plan);
}

template <int Version>
[[gnu::hot, gnu::noinline, gnu::flatten]] Handle launch_p2p(Recorder& recorder, Handle context,
                                                            Handle parent, Handle group,
                                                            const Event<Version>& event) {
  CallRecorder& calls = recorder.calls;
  const auto& p2p = event.p2p;
  // RCCL of ROCm 7.0 and 7.1.0 calls each of them "Broadcast", so only the hooks can count them.
  if (Version <= 4 && !is_point_to_point(decode<Function>(p2p.function))) return {};
  CallPlan plan;
  if constexpr (Version >= 5) plan.channels = p2p.channels;
  if (has_hooks(calls, context)) {
    return add_to_hooked_call<Version>(recorder, context, parent, plan, p2p, p2p.peer, p2p.buffer,
                                       p2p.buffer);
  }
  if constexpr (Version <= 3) {
    calls.identify_communicator(context, p2p.communicator_id, event.rank, p2p.name);
  }
  if constexpr (Version >= 5) {
    if (const Handle call = calls.launch_issued(context, parent, p2p.peer, plan)) return call;
  }
  const CallArguments arguments{.function = decode<Function>(p2p.function),
                                .datatype = decode<DataType>(p2p.datatype),
                                .peer = p2p.peer,
                                .count = p2p.count};
  return calls.launch(context, parent, group, arguments, plan);
}

template <class Api>
[[gnu::hot, gnu::noinline, gnu::flatten]] Handle issue_call(Recorder& recorder, Handle context,
                                                            Handle group, const Api& api,
                                                            int root) {
  CallRecorder& calls = recorder.calls;
  if (has_hooks(calls, context)) {
    const std::uint64_t serial = current_call();
    return serial != 0 ? recorder.writer.make(Handle::Kind::kCall, serial) : Handle();
  }
  const CallArguments arguments{.function = decode<Function>(api.function),
                                .datatype = decode<DataType>(api.datatype),
                                .peer = root,
                                .count = api.count};
  return rarely(api.captured) ? calls.capture(context, arguments)
                              : calls.issue(context, group, arguments);
}

template <int Version>
[[gnu::hot, gnu::noinline, gnu::flatten]] Handle queue_proxy_op(Recorder& recorder, Handle context,
                                                                Handle parent,
                                                                const Event<Version>& event) {
  const RingIdentity& identity = recorder.writer.ring().identity;
  const ProxyOp& op = event.proxy_op;
  const ProxyArguments arguments{.rank = event.rank,
                                 .peer = op.peer,
                                 .steps = static_cast<std::uint32_t>(op.steps),
                                 .chunk_bytes = static_cast<std::uint32_t>(op.chunk_size),
                                 .channel = op.channel,
                                 .is_send = op.is_send != 0,
                                 .foreign = op.pid != identity.pid};
  // Under NCCL the bytes after the common fields are unspecified. An RCCL without the counters
  // zeroes them.
  if (Version >= 6 && identity.vendor == Vendor::kRccl && event.rccl_proxy_op.raw_steps > 0) {
    const RcclProxyOp& extra = event.rccl_proxy_op;
    const RcclProxySlot rccl{extra.communicator_id, extra.operation, extra.function,
                             extra.protocol,        extra.pattern,   extra.total_bytes,
                             extra.step_bytes,      extra.raw_steps};
    return recorder.proxies.queue(context, parent, arguments, &rccl);
  }
  return recorder.proxies.queue(context, parent, arguments, nullptr);
}

// The library's own handle of the group that a Coll or P2p event is launched in.
template <int Version>
void* launch_group_of(const Event<Version>& event) {
  if constexpr (Version >= 5) {
    if (event.type == kColl) return event.coll.group;
    return event.type == kP2p ? event.p2p.group : nullptr;
  } else {
    return event.type == kColl || event.type == kP2p ? event.parent : nullptr;
  }
}

template <int Version>
Handle start_launch_group(Recorder& recorder, Handle context) {
  CallRecorder& calls = recorder.calls;
  if (has_hooks(calls, context)) {
    // Before v5, the library reports no launch in a group whose handle is null.
    return Version < 5 ? recorder.writer.make(Handle::Kind::kLaunch, Launch().pack()) : Handle();
  }
  // From v5 on, only replays lack a group of the program's.
  return Version < 5 || calls.has_graphs(context) ? calls.begin_group(context) : Handle();
}

template <int Version>
Handle start_event(Recorder& recorder, Handle context, Handle parent, Handle group,
                   const Event<Version>& event) {
  CallRecorder& calls = recorder.calls;
  if (event.type == kProxyStep) {
    return recorder.proxies.name_step(parent, static_cast<std::uint32_t>(event.step));
  }
  switch (event.type) {
    case kProxyOp: return queue_proxy_op(recorder, context, parent, event);
    case kKernelCh: return calls.start_kernel(parent, Version >= 4 ? event.kernel.device_time : 0);
    case kColl: return launch_collective(recorder, context, parent, group, event);
    case kP2p: return launch_p2p(recorder, context, parent, group, event);
    case kGroup: return start_launch_group<Version>(recorder, context);
    default: break;
  }
  if constexpr (Version >= 5) {
    if (event.type == kGroupApi) {
      return has_hooks(calls, context) ? Handle() : calls.begin_group(context);
    }
    if (event.type == kCollApi) {
      return issue_call(recorder, context, parent, event.coll_api, event.coll_api.root);
    }
    if (event.type == kP2pApi) return issue_call(recorder, context, parent, event.p2p_api, -1);
  }
  return {};
}

inline void change_step_state(ProxyRecorder& proxies, Handle step, int state, std::uint64_t bytes) {
  switch (state) {
    case kStepSendGpuWait:
    case kStepRecvWait: return proxies.reach_stage(step, StepStage::kPosted);
    case kStepSendPeerWait:
    case kStepRecvFlushWait: return proxies.reach_stage(step, StepStage::kFilled, bytes);
    case kStepSendWait:
    case kStepRecvGpuWait: return proxies.reach_stage(step, StepStage::kTransmitted, bytes);
    default: return;
  }
}

template <int Version>
[[gnu::noinline]] void change_proxy_op_state(ProxyRecorder& proxies, Handle operation, int state,
                                             const void* arguments) {
  if (state == kOpInProgress) return proxies.begin(operation);
  if (arguments == nullptr) return;
  if (Version <= 3 && state == kOpSendRemFifoWait) {
    const int filled = static_cast<const OldStateArguments*>(arguments)->steps;
    const Handle step = filled > 0 ? proxies.name_step(operation, filled - 1) : Handle();
    if (step.kind() == Handle::Kind::kProxyStep) proxies.reach_stage(step, StepStage::kFilled);
  }
  if (Version >= 6 && state >= kRcclProxyDiagUpdate) {
    const auto& diag = *static_cast<const RcclDiagArguments*>(arguments);
    proxies.update_rccl_counter(operation,
                                {.counter = diag.counter,
                                 .stamps_time = (diag.flags & RcclDiagArguments::kStampsTime) != 0,
                                 .sets_value = (diag.flags & RcclDiagArguments::kKeepsValue) == 0,
                                 .value = diag.value});
  }
}

template <int Version>
void change_state(Recorder& recorder, Handle handle, int state, const void* arguments) {
  const auto word = [&] {
    return Version >= 4 && arguments != nullptr ? *static_cast<const std::uint64_t*>(arguments) : 0;
  };
  if (recorder.writer.is(Handle::Kind::kProxyStep, handle)) {
    return change_step_state(recorder.proxies, handle, state, word());
  }
  switch (recorder.writer.kind_of(handle)) {
    case Handle::Kind::kProxy:
      return change_proxy_op_state<Version>(recorder.proxies, handle, state, arguments);
    case Handle::Kind::kKernel:
      if (state == kKernelChStop) recorder.calls.set_kernel_end_time(handle, word());
      return;
    case Handle::Kind::kGroup:
      if (state == kGroupEndApiStart) recorder.calls.advance_group(handle, HostPhase::kSubmitting);
      return;
    default: return;
  }
}

// Stopping a call only says that it is enqueued, which its launch has said already.
inline void stop_event(Recorder& recorder, Handle handle) {
  if (recorder.writer.is(Handle::Kind::kProxyStep, handle)) {
    return recorder.proxies.reach_stage(handle, StepStage::kDone);
  }
  switch (recorder.writer.kind_of(handle)) {
    case Handle::Kind::kUnkeptStep: return recorder.proxies.finish_unkept_step(handle);
    case Handle::Kind::kProxy:
    case Handle::Kind::kUnkeptProxy: return recorder.proxies.finish(handle);
    case Handle::Kind::kKernel: return recorder.calls.end_kernel(handle);
    case Handle::Kind::kGroup: return recorder.calls.advance_group(handle, HostPhase::kReturned);
    default: return;
  }
}

}  // namespace ringside::probe::nccl
