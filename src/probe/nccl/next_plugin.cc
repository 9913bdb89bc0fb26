#include "probe/nccl/next_plugin.h"

#include <dlfcn.h>
#include <strings.h>

#include <algorithm>
#include <climits>

#include "base/environment.h"

namespace ringside::probe::nccl {
namespace {

// Zero-initialised, so its tables cost no memory unless a second plugin is used.
NextPlugin storage;
bool searched = false;

void log_nothing(int /*level*/, unsigned long /*flags*/, const char* /*file*/, int /*line*/,
                 const char* /*format*/, ...) {}

// The name as it is, then PREFIX-NAME.so; for no name, PREFIX.so (src/plugin/plugin_open.cc).
void* open_by_name(std::string_view name, Vendor vendor) {
  std::array<char, PATH_MAX> path{};
  const int length = static_cast<int>(name.size());
  std::snprintf(path.data(), path.size(), "%.*s", length, name.data());
  if (strcasecmp(path.data(), "STATIC_PLUGIN") == 0) return dlopen(nullptr, RTLD_NOW);
  void* library = name.empty() ? nullptr : dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  for (const char* prefix :
       {vendor == Vendor::kRccl ? "librccl-profiler" : nullptr, "libnccl-profiler"}) {
    if (library != nullptr || prefix == nullptr) continue;
    std::snprintf(path.data(), path.size(), "%s%s%.*s.so", prefix, name.empty() ? "" : "-", length,
                  name.data());
    library = dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

// The newest RCCL loads every plugin of a list, and allows blanks in it. We can chain only one.
void* open_first_of(std::string_view names, Vendor vendor) {
  for (;;) {
    names.remove_prefix(std::min(names.find_first_not_of(" \t"), names.size()));
    const std::size_t comma = std::min(names.find(','), names.size());
    const std::size_t length = std::string_view(names.data(), comma).find_last_not_of(" \t") + 1;
    void* library = length > 0 || comma == names.size()
                        ? open_by_name({names.data(), length}, vendor)
                        : nullptr;
    if (comma == names.size()) return library;
    names.remove_prefix(comma + 1);
    if (library == nullptr) continue;
    if (!names.empty()) {
      dprintf(STDERR_FILENO, "ringside: only one plugin of NCCL_PROFILER_PLUGIN's list is kept\n");
    }
    return library;
  }
}

}  // namespace

NextPlugin* NextPlugin::load(int version, Vendor vendor, std::uint32_t tag) {
  // A forked child has a tag of its own.
  if (instance != nullptr && instance->tag_ != tag) instance->tag_ = tag;
  const char* names = std::getenv(kNextPluginVariable);
  if (std::exchange(searched, true) || names == nullptr || strcasecmp(names, "none") == 0) {
    return instance;
  }

  void* library = open_first_of(names, vendor);
  if (library != nullptr && dlsym(library, "ringside_plugin_is_proxy_trace") != nullptr) {
    named_proxy_trace = *static_cast<const bool*>(dlsym(library, "ringside_plugin_is_proxy_trace"));
    return nullptr;
  }
  for (int older = version; library != nullptr && older >= 1 && instance == nullptr; --older) {
    std::array<char, 32> symbol{};
    std::snprintf(symbol.data(), symbol.size(), "ncclProfiler_v%d", older);
    storage.plugin_ = static_cast<const Plugin<void*, void*>*>(dlsym(library, symbol.data()));
    if (storage.plugin_ == nullptr) continue;
    storage.dump_hook_ =
        reinterpret_cast<void (*)(void*, Logger)>(dlsym(library, "ncclProfilerProxyTraceDump"));
    storage.version_ = older;
    storage.library_version_ = version;
    storage.tag_ = tag;
    shared::store(instance, &storage);
  }
  if (instance == nullptr && *names != '\0') {
    dprintf(STDERR_FILENO, "ringside: the profiler plugin that NCCL_PROFILER_PLUGIN named %s\n",
            library == nullptr ? "cannot be loaded" : "has no interface that this library knows");
  }
  dlerror();  // Our failed lookups are not the job's errors.
  return instance;
}

std::uint32_t NextPlugin::open(const InitArguments& arguments) {
  const auto unused =
      std::find_if(contexts_.begin(), contexts_.end(), [](const Context& c) { return !c.open; });
  if (unused == contexts_.end()) return 0;
  const auto& [id, name, nodes, size, rank, given_logger, config] = arguments;
  const Logger logger = given_logger != nullptr ? given_logger : log_nothing;
  void* theirs = nullptr;
  int result = kSuccess;
  if (version_ >= 8) {
    result = reinterpret_cast<InitV8>(plugin_->init)(&theirs, id, &mask_, name, nodes, size, rank,
                                                     logger, config);
  } else if (version_ >= 5) {
    result = reinterpret_cast<InitV5>(plugin_->init)(&theirs, id, &mask_, name, nodes, size, rank,
                                                     logger);
  } else if (version_ == 4) {
    result = reinterpret_cast<InitV4>(plugin_->init)(&theirs, &mask_, name, id, nodes, size, rank,
                                                     logger);
  } else {
    result = reinterpret_cast<InitV1>(plugin_->init)(&theirs, &mask_);
  }
  if (result != kSuccess) return 0;
  unused->theirs = theirs;
  unused->communicator_id = id;
  shared::store(unused->open, true);
  return static_cast<std::uint32_t>(unused - contexts_.begin()) + 1;
}

void NextPlugin::close(std::uint32_t context) {
  if (context == 0 || context > contexts_.size() || !contexts_[context - 1].open) return;
  shared::store(contexts_[context - 1].open, false);
  if (void* theirs = contexts_[context - 1].theirs) plugin_->finalize(theirs);
  handles_.end_context(context);
}

int NextPlugin::mask() const {
  int known = events_of_version(version_);
  // A later library keeps kernel phases from a v6 plugin, and has a new bit for RCCL's counters.
  if (version_ == 6 && library_version_ > 6) {
    known = (known & ~kKernelPhase) | kRcclProxyDiagSinceV7;
  }
  return shared::load(mask_) & known;
}

void NextPlugin::dump_proxy_trace(std::uint32_t context, Logger logger) const {
  if (dump_hook_ != nullptr && context != 0 && context <= contexts_.size()) {
    dump_hook_(contexts_[context - 1].theirs, logger);
  }
}

std::uint32_t NextPlugin::any_open_context() const {
  // Contexts are taken from the front, and a process has few.
  for (std::uint32_t index = 0; index < 64; ++index) {
    if (shared::load(contexts_[index].open)) return index + 1;
  }
  return 0;
}

void* NextPlugin::pack(Handle ours, void* theirs, std::uint32_t context,
                       SharedHandles::Lifetime lifetime) {
  if (theirs == nullptr) return ours.pointer();
  const std::uint64_t serial = handles_.add({0, ours.pointer(), theirs, context}, lifetime);
  if (serial != 0) return Handle(Handle::Kind::kShared, tag_, serial).pointer();
  // The next plugin would never hear of this event again, and never free it.
  stop_theirs(theirs, nullptr);
  return ours.pointer();
}

HandlePair NextPlugin::unpack(void* handle) {
  const Handle packed(handle);
  if (packed.kind() != Handle::Kind::kShared || packed.tag() != tag_) return {.ours = handle};
  return handles_.find(packed.payload());
}

void NextPlugin::change_state(void* theirs, int state, void* arguments) const {
  if (theirs == nullptr) return;
  if (library_version_ >= 8 && version_ < 8) arguments = without_timestamp<8>(arguments);
  if (version_ <= 3 && library_version_ >= 4) {
    // Only the states of steps and of the proxy thread mean the same on both sides of v4.
    if (state < kStepSendGpuWait || state > kCtrlAppendEnd) return;
    OldStateArguments old{};
    if (state >= kCtrlIdle && arguments != nullptr) std::memcpy(&old, arguments, sizeof(int));
    plugin_->change_state(theirs, state, &old);
  } else if (state < kRcclProxyDiagUpdate || version_ >= 7 ||
             (mask() & rccl_counters_bit(library_version_)) != 0) {
    plugin_->change_state(theirs, state, arguments);
  }
}

void NextPlugin::stop_theirs(void* theirs, void* event) const {
  if (version_ >= 8) {
    reinterpret_cast<StopV8>(plugin_->stop)(theirs, event);
  } else {
    reinterpret_cast<StopV1>(plugin_->stop)(theirs);
  }
}

void NextPlugin::stop(void* handle, void* theirs, void* event) {
  if (theirs == nullptr) return;
  stop_theirs(theirs, event);
  handles_.stop(Handle(handle).payload());
}

}  // namespace ringside::probe::nccl
