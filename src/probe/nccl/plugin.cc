// The entry points that NCCL and RCCL call. Compiled twice: as Ringside's plugin, and as the
// drop-in for RCCL's proxy trace, which differs only in always answering the dump hook.
#include "base/environment.h"
#include "probe/api/library_communicators.h"
#include "probe/nccl/event_mask.h"
#include "probe/nccl/events.h"
#include "probe/nccl/library.h"
#include "probe/nccl/next_plugin.h"
#include "probe/process.h"
#include "probe/progress_setting.h"
#include "probe/proxytrace/dump.h"

namespace ringside::probe::nccl {
namespace {

constexpr bool kIsProxyTrace = RINGSIDE_IS_PROXY_TRACE != 0;
constexpr const char* kName = kIsProxyTrace ? "ProxyTrace" : "Ringside";
constexpr WithoutFile kWithoutFile = kIsProxyTrace ? WithoutFile::kUseMemory : WithoutFile::kGiveUp;
constexpr int kNextContextShift = 16;

// The same for every communicator: a change while calls are under way can hang the library.
int choose_events(Recorder& recorder, int version, Vendor vendor) {
  const bool wants_kernels = asks_for_kernel_events(version, vendor);
  recorder.calls.expect_kernel_events(wants_kernels);
  note_progress_source(recorder.writer.ring(), false);
  const int events = basic_events(version) | (wants_kernels ? kKernelCh : 0);
  if (vendor != Vendor::kRccl) return events;
  // Where RCCL turns a collective into sends and receives, it now reports both to a plugin that
  // asks for both. Other collectives' calls come unasked, as the parents of their launches.
  const int duplicates = version >= 7 ? kCollApi : 0;
  // A library calls the newest version it knows, so an RCCL that calls v6 has not moved its bit.
  return (events & ~duplicates) | rccl_counters_bit(version);
}

// Never fails: after a failure the library unloads the plugin once too often.
int init(int version, void** context, int* mask, const InitArguments& arguments) {
  // Nothing says which vendor is calling, but both of these addresses are inside its library.
  const void* in_library =
      arguments.logger != nullptr ? reinterpret_cast<const void*>(arguments.logger) : mask;
  const LibraryIdentity library = identify_library(in_library, version);
  const auto bus_id = current_bus_id(in_library, library.vendor);
  // Taken only now, since the two calls above take the loader's lock.
  const ProcessLock lock;
  Handle ours;
  if (Recorder* recorder = attach(lock, library, kWithoutFile)) {
    CommunicatorSlot communicator;
    communicator.id = arguments.id;
    communicator.rank = arguments.rank;
    communicator.size = arguments.size;
    communicator.nodes = static_cast<std::uint16_t>(arguments.nodes);
    communicator.thread = current_thread();
    communicator.bus_id = bus_id;
    assign_text(communicator.name, arguments.name != nullptr ? arguments.name : "");
    ours = recorder->calls.open_communicator(communicator);
    shared::store(own_mask, choose_events(*recorder, version, library.vendor));
    if (arguments.logger != nullptr && *own_recording() != '\0' && ours.communicator_index() == 0) {
      arguments.logger(kLogInfo, kLogInit, "ringside", 0, "Ringside is recording into %s",
                       own_recording());
    }
  }
  note_plugin_context(lock, ours, context);
  NextPlugin* next = NextPlugin::load(version, library.vendor, process_tag(lock));
  shared::store(sole_recorder, next == nullptr ? current_recorder : nullptr);
  const std::uint64_t next_context = next != nullptr ? next->open(arguments) : 0;
  // Never null, which would suppress `finalize`.
  *context = Handle(Handle::Kind::kCommunicator, process_tag(lock),
                    next_context << kNextContextShift | ours.payload())
                 .pointer();
  shared::store(library_mask, mask);
  publish_mask(next);
  return kSuccess;
}

template <int Version>
int init_until_v3(void** context, int* mask) {
  return init(Version, context, mask, {});
}

int init_v4(void** context, int* mask, const char* name, std::uint64_t id, int nodes, int size,
            int rank, Logger logger) {
  return init(4, context, mask, {id, name, nodes, size, rank, logger});
}

template <int Version>
int init_since_v5(void** context, std::uint64_t id, int* mask, const char* name, int nodes,
                  int size, int rank, Logger logger) {
  return init(Version, context, mask, {id, name, nodes, size, rank, logger});
}

int init_v8(void** context, std::uint64_t id, int* mask, const char* name, int nodes, int size,
            int rank, Logger logger, void* config) {
  return init(8, context, mask, {id, name, nodes, size, rank, logger, config});
}

std::uint32_t next_context_of(Handle context) {
  return static_cast<std::uint32_t>(context.payload() >> kNextContextShift);
}

// These three serve a process that has another plugin, or no recorder.
template <int Version>
[[gnu::noinline]] void* start_for_both(Handle context, const Event<Version>& event) {
  NextPlugin* next = NextPlugin::get();
  if (next == nullptr) return nullptr;
  const HandlePair parent = next->unpack(event.parent);
  const HandlePair group = next->unpack(launch_group_of(event));
  Recorder* recorder = shared::load(current_recorder);
  const Handle ours = recorder != nullptr ? start_event(*recorder, context, Handle(parent.ours),
                                                        Handle(group.ours), event)
                                          : Handle();
  publish_mask(next);
  return next->start(next->owns(context) ? next_context_of(context) : 0, event, parent, group,
                     ours);
}

template <int Version>
[[gnu::noinline]] void record_state_for_both(void* handle, int state, void* arguments) {
  NextPlugin* next = NextPlugin::get();
  if (next == nullptr) return;
  const HandlePair pair = next->unpack(handle);
  next->change_state(pair.theirs, state, arguments);
  if (Recorder* recorder = shared::load(current_recorder)) {
    change_state<Version>(*recorder, Handle(pair.ours), state,
                          without_timestamp<Version>(arguments));
  }
}

[[gnu::noinline]] void stop_for_both(void* handle, void* event) {
  NextPlugin* next = NextPlugin::get();
  if (next == nullptr) return;
  const HandlePair pair = next->unpack(handle);
  next->stop(handle, pair.theirs, event);
  if (Recorder* recorder = shared::load(current_recorder)) stop_event(*recorder, Handle(pair.ours));
}

// The handle is always written: the library would otherwise stop an earlier event again.
template <int Version>
[[gnu::hot, gnu::flatten]] int start(void* context, void** handle, void* description) {
  const auto& event = *static_cast<const Event<Version>*>(description);
  if (Recorder* recorder = shared::load(sole_recorder)) [[likely]] {
    *handle = start_event(*recorder, Handle(context), Handle(event.parent),
                          Handle(launch_group_of(event)), event)
                  .pointer();
  } else {
    *handle = start_for_both(Handle(context), event);
  }
  return kSuccess;
}

template <int Version>
[[gnu::hot, gnu::flatten]] int record_state(void* handle, int state, void* arguments) {
  if (Recorder* recorder = shared::load(sole_recorder)) [[likely]] {
    change_state<Version>(*recorder, Handle(handle), state, without_timestamp<Version>(arguments));
  } else {
    record_state_for_both<Version>(handle, state, arguments);
  }
  return kSuccess;
}

[[gnu::hot, gnu::flatten]] int stop_v8(void* handle, void* event) {
  if (Recorder* recorder = shared::load(sole_recorder)) [[likely]] {
    stop_event(*recorder, Handle(handle));
  } else {
    stop_for_both(handle, event);
  }
  return kSuccess;
}

[[gnu::hot, gnu::flatten]] int stop(void* handle) { return stop_v8(handle, nullptr); }

int finalize(void* context) {
  const ProcessLock lock;
  const Handle communicator(context);
  // A forked child may destroy what it inherited.
  if (communicator.tag() != process_tag(lock)) return kSuccess;
  forget_plugin_context(lock, communicator);
  // The hooks close their communicators themselves, once they have seen the last calls end.
  if (current_recorder != nullptr && !has_hooks(current_recorder->calls, communicator)) {
    current_recorder->calls.close_communicator(communicator);
  }
  if (NextPlugin* next = NextPlugin::get()) next->close(next_context_of(communicator));
  detach(lock);
  return kSuccess;
}

void dump(void* context, Logger logger) {
  const Handle communicator(context);
  const NextPlugin* next = NextPlugin::get();
  if (next != nullptr && next->owns(communicator)) {
    next->dump_proxy_trace(next_context_of(communicator), logger);
  }
  // RCCL dumps at every teardown, which is noise unless it was asked for or something is stuck.
  const bool asked = kIsProxyTrace || NextPlugin::stands_in_for_proxy_trace() ||
                     std::strtoll(variable("RCCL_ENABLE_PROXY_TRACE").data(), nullptr, 0) != 0;
  const Recorder* recorder = shared::load(current_recorder);
  if (recorder != nullptr && logger != nullptr) {
    dump_proxy_trace(recorder->writer, communicator, logger,
                     asked ? DumpWhen::kAlways : DumpWhen::kStuck);
  }
}

template <int Version, class Init>
constexpr Plugin<Init> plugin_with(Init init_function) {
  return {kName, init_function, start<Version>, stop, record_state<Version>, finalize};
}

}  // namespace

// exports.map lists these, and hides all else.
// NOLINTBEGIN(readability-identifier-naming): the libraries look for these names.
extern "C" {
constinit Plugin<InitV1> ncclProfiler_v1 = plugin_with<1>(init_until_v3<1>);
constinit Plugin<InitV1> ncclProfiler_v2 = plugin_with<2>(init_until_v3<2>);
constinit Plugin<InitV1> ncclProfiler_v3 = plugin_with<3>(init_until_v3<3>);
constinit Plugin<InitV4> ncclProfiler_v4 = plugin_with<4>(init_v4);
constinit Plugin<InitV5> ncclProfiler_v5 = plugin_with<5>(init_since_v5<5>);
constinit Plugin<InitV5> ncclProfiler_v6 = plugin_with<6>(init_since_v5<6>);
constinit Plugin<InitV5> ncclProfiler_v7 = plugin_with<7>(init_since_v5<7>);
constinit Plugin<InitV8, StopV8> ncclProfiler_v8 = {kName,   init_v8,         start<8>,
                                                    stop_v8, record_state<8>, finalize};

void ncclProfilerProxyTraceDump(void* context, Logger logger) { dump(context, logger); }

// Lets one copy of the plugin recognise another, and not record everything twice.
constinit bool ringside_plugin_is_proxy_trace = kIsProxyTrace;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace ringside::probe::nccl
