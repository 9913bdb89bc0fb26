// Lets one process change between profiler plugins, so that they can be compared milliseconds
// apart. Two runs of a job differ by more than the plugins do.
//
// To NCCL it is the plugin, and to NVTX the tool. If it is preloaded, it also decides whether
// PyTorch's calls pass Ringside's hooks.
#include <dlfcn.h>

#include <atomic>
#include <map>
#include <string>

#include "probe/nccl/abi.h"

namespace {

using namespace ringside::probe::nccl;

constexpr int kMostPlugins = 4;
constexpr int kMostCommunicators = 8;
using Contexts = std::array<void*, kMostPlugins>;

int ignore_start(void* /*context*/, void** handle, void* /*event*/) {
  *handle = nullptr;
  return kSuccess;
}

// The first does nothing.
std::array<Plugin<InitV5>, kMostPlugins> plugins = {
    {{"", nullptr, ignore_start, [](void*) { return kSuccess; },
      [](void*, int, void*) { return kSuccess; }, nullptr}}};
std::array<int, kMostPlugins> wanted_masks;
int plugin_count = 1;
std::atomic<int> current = 0;

std::array<Contexts, kMostCommunicators> contexts;
std::array<int*, kMostCommunicators> library_masks;
std::atomic<int> communicator_count = 0;

int init(void** context, std::uint64_t id, int* mask, const char* name, int nodes, int size,
         int rank, Logger logger) {
  const int index = communicator_count++;
  library_masks.at(index) = mask;
  *context = &contexts[index];
  for (int plugin = 1; plugin < plugin_count; ++plugin) {
    plugins[plugin].init(&contexts[index][plugin], id, &wanted_masks[plugin], name, nodes, size,
                         rank, logger);
  }
  return kSuccess;
}

int start(void* context, void** handle, void* event) {
  const int plugin = current;
  return plugins[plugin].start((*static_cast<Contexts*>(context))[plugin], handle, event);
}

int finalize(void* context) {
  for (int plugin = 1; plugin < plugin_count; ++plugin) {
    plugins[plugin].finalize((*static_cast<Contexts*>(context))[plugin]);
  }
  return kSuccess;
}

// As in src/probe/host/nvtx.cc.
using GetExportTable = const void* (*)(std::uint32_t id);
struct NvtxCallbacks {
  std::size_t size;
  int (*get_table)(int module, void**** slots, unsigned* count);
};

// Where a copy of NVTX keeps a function of the tool's, and that function.
struct NvtxSlot {
  void** place;
  void* function;
};
std::array<NvtxSlot, 64> nvtx_slots;
std::atomic<int> nvtx_slot_count = 0;
void* nvtx_tool = nullptr;

std::atomic<bool> uses_hooks = true;

using Word = std::uintptr_t;
using ApiFunction = int (*)(Word, Word, Word, Word, Word, Word, Word);

// The library's symbols lead to the hooks instead.
std::map<std::string, void*> real_functions;

ApiFunction find_function(const char* name, bool hooked) {
  void* library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<ApiFunction>(hooked ? dlsym(library, name) : real_functions.at(name));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the libraries' names.
extern "C" {

// These two come before the first communicator. Returns the plugin's number, or 0.
int add_plugin(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  void* plugin = library != nullptr ? dlsym(library, "ncclProfiler_v5") : nullptr;
  if (plugin == nullptr) return 0;
  plugins.at(plugin_count) = *static_cast<Plugin<InitV5>*>(plugin);
  return plugin_count++;
}

void add_real_function(const char* name, void* function) { real_functions[name] = function; }

void add_nvtx_tool(const char* path) { nvtx_tool = dlopen(path, RTLD_NOW); }

int wanted_mask(int plugin) { return wanted_masks.at(plugin); }

// It holds for calls that are made from now on.
void choose_events(int mask) {
  for (int index = 0; index < communicator_count; ++index) {
    std::atomic_ref(*library_masks[index]).store(mask);
  }
}

// No event may be under way.
void choose_tools(int plugin, bool hooks_and_nvtx) {
  current = plugin;
  uses_hooks = hooks_and_nvtx;
  for (int index = 0; index < nvtx_slot_count; ++index) {
    *nvtx_slots[index].place = hooks_and_nvtx ? nvtx_slots[index].function : nullptr;
  }
}

constinit Plugin<InitV5> ncclProfiler_v5 = {
    "switch",
    init,
    start,
    [](void* handle) { return plugins[current].stop(handle); },
    [](void* handle, int state, void* arguments) {
      return plugins[current].change_state(handle, state, arguments);
    },
    finalize};

int InitializeInjectionNvtx2(GetExportTable get_export_table) {
  constexpr int kDomains = 5;
  constexpr std::array kPushAndPop = {4, 5};
  void* initialize = nvtx_tool != nullptr ? dlsym(nvtx_tool, __func__) : nullptr;
  if (initialize == nullptr) return 0;
  const int result = reinterpret_cast<int (*)(GetExportTable)>(initialize)(get_export_table);
  void*** slots = nullptr;
  unsigned count = 0;
  static_cast<const NvtxCallbacks*>(get_export_table(1))->get_table(kDomains, &slots, &count);
  for (const int slot : kPushAndPop) nvtx_slots.at(nvtx_slot_count++) = {slots[slot], *slots[slot]};
  return result;
}

#define RINGSIDE_SWITCHED(name)                                                            \
  int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g) {                       \
    static const std::array both{find_function(#name, false), find_function(#name, true)}; \
    return both[uses_hooks ? 1 : 0](a, b, c, d, e, f, g);                                  \
  }
RINGSIDE_SWITCHED(ncclAllReduce)
RINGSIDE_SWITCHED(ncclGroupStart)
RINGSIDE_SWITCHED(ncclGroupEnd)
RINGSIDE_SWITCHED(ncclCommGetAsyncError)
}
// NOLINTEND(readability-identifier-naming)
