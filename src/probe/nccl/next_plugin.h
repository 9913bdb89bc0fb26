// The library loads one profiler plugin. This is the one that the user had named, which keeps
// getting the events it asked for, in its own version of the interface.
#pragma once

#include "probe/nccl/abi.h"
#include "probe/nccl/shared_handles.h"
#include "probe/nccl/translate.h"

namespace ringside::probe::nccl {

class NextPlugin {
 public:
  // These three need the ProcessLock.
  //
  // Looks for the plugin as the library would, the first time. Null if there is none.
  static NextPlugin* load(int version, Vendor vendor, std::uint32_t tag);
  // Returns the number of the plugin's context, or 0 if it declined the communicator.
  std::uint32_t open(const InitArguments& arguments);
  void close(std::uint32_t context);

  // Null until load() has found one.
  static NextPlugin* get() { return shared::load(instance); }
  // The user had named Ringside's own proxy trace, which need not be loaded a second time.
  static bool stands_in_for_proxy_trace() { return named_proxy_trace; }

  bool owns(Handle context) const { return context.tag() == tag_; }
  // The events that the plugin wants, which it may change at any time.
  int mask() const;
  void dump_proxy_trace(std::uint32_t context, Logger logger) const;

  // Splits a handle from the library. Another process's handle is not given to the next plugin.
  HandlePair unpack(void* handle);

  // Returns the handle for the library. `context` is 0 if it is another process's.
  template <int Version>
  void* start(std::uint32_t context, const Event<Version>& event, const HandlePair& parent,
              const HandlePair& group, Handle ours);
  void change_state(void* theirs, int state, void* arguments) const;
  // `event` has the time, from v8 on.
  void stop(void* handle, void* theirs, void* event);

 private:
  struct Context {
    void* theirs = nullptr;
    std::uint64_t communicator_id = 0;
    bool open = false;
  };

  template <int To, int From>
  void* start_as(const Context& context, const Event<From>& event, void* parent, void* group) const;
  void stop_theirs(void* theirs, void* event) const;
  std::uint32_t any_open_context() const;
  void* pack(Handle ours, void* theirs, std::uint32_t context, SharedHandles::Lifetime lifetime);

  static inline NextPlugin* instance = nullptr;
  static inline bool named_proxy_trace = false;

  const Plugin<void*, void*>* plugin_ = nullptr;
  void (*dump_hook_)(void*, Logger) = nullptr;
  int version_ = 0;
  int library_version_ = 0;
  int mask_ = 0;
  std::uint32_t tag_ = 0;
  // Context n is at n - 1.
  std::array<Context, 16384> contexts_{};
  SharedHandles handles_;
};

template <int To, int From>
void* NextPlugin::start_as(const Context& context, const Event<From>& event, void* parent,
                           void* group) const {
  if constexpr (To > 1) {
    if (version_ < To) return start_as<To - 1>(context, event, parent, group);
  }
  Event<To> translated = translate_event<To>(event, context.communicator_id);
  translated.parent = parent;
  if constexpr (To >= 5) {
    if (event.type == kColl) translated.coll.group = group;
    if (event.type == kP2p) translated.p2p.group = group;
  } else if (event.type == kColl || event.type == kP2p) {
    translated.parent = group;
  }
  void* theirs = nullptr;
  plugin_->start(context.theirs, &theirs, &translated);
  return theirs;
}

template <int Version>
void* NextPlugin::start(std::uint32_t context, const Event<Version>& event,
                        const HandlePair& parent, const HandlePair& group, Handle ours) {
  using Lifetime = SharedHandles::Lifetime;
  // The plugin cannot dereference another process's context, so it gets one of its own.
  if (context == 0 && (event.type & (kProxyOp | kProxyStep | kNetPlugin)) != 0) {
    context = any_open_context();
  }
  void* theirs = nullptr;
  if (context != 0 && context <= contexts_.size() && shared::load(contexts_[context - 1].open) &&
      (event.type & events_of_version(version_)) != 0 &&
      mask_implies(mask(), event.type, version_)) {
    theirs = start_as<Version>(contexts_[context - 1], event, parent.theirs, group.theirs);
  }
  Lifetime lifetime =
      (event.type & (kProxyOp | kProxyStep | kProxyCtrl | kKernelCh | kNetPlugin)) != 0
          ? Lifetime::kBrief
          : Lifetime::kParent;
  if constexpr (Version >= 5) {
    if ((event.type == kCollApi && event.coll_api.captured) ||
        (event.type == kP2pApi && event.p2p_api.captured)) {
      lifetime = Lifetime::kUntilContextEnds;
    }
  }
  return pack(ours, theirs, context, lifetime);
}

}  // namespace ringside::probe::nccl
