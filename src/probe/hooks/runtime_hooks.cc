// The hooks in front of CUDA's driver and of HIP, which show when graphs are made, and when they
// and kernels are launched. The signatures are those of cuda.h and hip_runtime_api.h.
#include "probe/hooks/hook.h"
#include "probe/hooks/libraries.h"
#include "probe/process.h"
#include "probe/stream/graphs.h"
#include "probe/stream/launches.h"
#include "probe/stream/poller.h"

namespace ringside::probe {
namespace {

using namespace stream;

// In the _ptsz and _spt forms of a function, a null stream means the per-thread default stream.
enum class NullStream : std::uint8_t { kLegacy, kPerThread };

template <NullStream Meaning>
Stream named(Stream given) {
  return Meaning == NullStream::kPerThread && given == nullptr ? reinterpret_cast<Stream>(2)
                                                               : given;
}

// HIP ends a capture with an error when it is asked about an event that was recorded earlier on the
// captured stream (clr's hip_event.cpp). Here and below, `Rest` are parameters that are passed on.
template <class... Rest>
int begin_hip_capture(const Hook& hook, Stream on, Rest... rest) {
  pause_queries(hip);
  const int result = hook.call(on, rest...);
  if (result != 0) resume_queries(hip);
  return result;
}

template <Runtime& Which, NullStream Meaning>
int begin_capture_into(const Hook& hook, Stream on, Graph graph, const GraphNode* after,
                       const void* edges, std::size_t count, int mode) {
  const int result = Which.is_hip ? begin_hip_capture(hook, on, graph, after, edges, count, mode)
                                  : hook.call(on, graph, after, edges, count, mode);
  if (result == 0) note_capture_into(Which.capture_of(named<Meaning>(on)), graph);
  return result;
}

template <Runtime& Which, NullStream Meaning>
int finish_capture(const Hook& hook, Stream on, Graph* graph) {
  const CaptureId capture = Which.capture_of(named<Meaning>(on));
  const int result = hook.call(on, graph);
  if (capture == 0 || (result != 0 && Which.capture_of(named<Meaning>(on)) != 0)) return result;
  if (Which.is_hip) resume_queries(Which);
  end_capture(Which, capture, result == 0 && graph != nullptr ? *graph : nullptr);
  return result;
}

template <Runtime& Which>
int destroy_stream(const Hook& hook, Stream destroyed) {
  Which.note_destroyed(destroyed);
  return hook.call(destroyed);
}

int create_graph(const Hook& hook, Graph* graph, unsigned flags) {
  const int result = hook.call(graph, flags);
  if (result == 0) forget_graph(*graph);
  return result;
}

int clone_graph(const Hook& hook, Graph* clone, Graph original) {
  const int result = hook.call(clone, original);
  if (result != 0) return result;
  forget_graph(*clone);
  add_copy(*clone, original);
  return 0;
}

int add_child(const Hook& hook, GraphNode* node, Graph parent, const GraphNode* after,
              std::size_t count, Graph child) {
  const int result = hook.call(node, parent, after, count, child);
  if (result == 0) add_copy(parent, child, *node);
  return result;
}

struct NodeParameters {
  int type;
  std::array<int, 3> reserved;
  // Valid for a child graph node. Only CUDA has `ownership`: 1 if the parent takes over the child.
  Graph child;
  int ownership;
};

// A later form has the edges' data too.
template <Runtime& Which, class... Edges>
struct AddingNode {
  static int add(const Hook& hook, GraphNode* node, Graph parent, const GraphNode* after,
                 Edges... edges, std::size_t count, NodeParameters* parameters) {
    const int result = hook.call(node, parent, after, edges..., count, parameters);
    if (result == 0 && parameters->type == Runtime::kChildGraphNode) {
      add_copy(parent, parameters->child, *node);
      if (!Which.is_hip && parameters->ownership == 1) forget_graph(parameters->child);
    }
    return result;
  }
};

template <Runtime& Which>
int destroy_node(const Hook& hook, GraphNode node) {
  shared::claim(Which.nodes_destroyed);
  return hook.call(node);
}

// A new child takes the place of the old one's nodes.
template <Runtime& Which>
int set_node_of_graph(const Hook& hook, GraphNode node, NodeParameters* parameters) {
  const int result = hook.call(node, parameters);
  if (result == 0 && parameters->type == Runtime::kChildGraphNode) {
    shared::claim(Which.nodes_destroyed);
  }
  return result;
}

int destroy_graph(const Hook& hook, Graph graph) {
  return release_graph(graph) ? hook.call(graph) : 0;
}

template <Runtime& Which, class... Rest>
int instantiate_graph(const Hook& hook, GraphExec* executable, Graph graph, Rest... rest) {
  const int result = hook.call(executable, graph, rest...);
  if (result == 0) instantiate(Which, *executable, graph);
  return result;
}

template <Runtime& Which, class... Rest>
int update_executable(const Hook& hook, GraphExec executable, Graph graph, Rest... rest) {
  const int result = hook.call(executable, graph, rest...);
  if (result == 0) update(Which, executable, graph);
  return result;
}

template <Runtime& Which>
int set_child(const Hook& hook, GraphExec executable, GraphNode node, Graph child) {
  const int result = hook.call(executable, node, child);
  if (result == 0) update_child(Which, executable, node, child);
  return result;
}

template <Runtime& Which>
int set_node(const Hook& hook, GraphExec executable, GraphNode node, NodeParameters* parameters) {
  const int result = hook.call(executable, node, parameters);
  if (result == 0 && parameters->type == Runtime::kChildGraphNode) {
    update_child(Which, executable, node, parameters->child);
  }
  return result;
}

int destroy_executable(const Hook& hook, GraphExec executable) {
  const std::unique_ptr<Replayer> replayer = forget_executable(executable);
  return hook.call(executable);
}

template <Runtime& Which, NullStream Meaning>
int launch_graph(const Hook& hook, GraphExec executable, Stream given) {
  Replayer* replayer = find_replayer(executable);
  Recorder* recorder = shared::load(current_recorder);
  Stream on = named<Meaning>(given);
  KernelLaunch launch(Which, &kWholeGraph, on);
  if (replayer == nullptr || recorder == nullptr) return launch.end(hook.call(executable, given));
  const CaptureId capture = Which.capture_of(on);
  if (capture == 0) replayer->begin(recorder->calls, on);
  const int result = hook.call(executable, given);
  if (capture == 0) {
    replayer->end(recorder->calls, on, result == 0);
  } else if (result == 0) {
    add_captured_launch(capture, *replayer);
  }
  return launch.end(result);
}

template <NullStream Meaning, class... Extra>
int launch_kernel(const Hook& hook, const void* function, unsigned grid_x, unsigned grid_y,
                  unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                  unsigned shared_bytes, Stream on, void** arguments, Extra... extra) {
  KernelLaunch launch(cuda, function, named<Meaning>(on));
  return launch.end(hook.call(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                              shared_bytes, on, arguments, extra...));
}

// The beginning of a CUlaunchConfig.
struct LaunchConfiguration {
  std::array<unsigned, 7> sizes;
  Stream stream;
};

template <NullStream Meaning>
int launch_configured(const Hook& hook, const LaunchConfiguration* configuration,
                      const void* function, void** arguments, void** extra) {
  if (configuration == nullptr) return hook.call(configuration, function, arguments, extra);
  KernelLaunch launch(cuda, function, named<Meaning>(configuration->stream));
  return launch.end(hook.call(configuration, function, arguments, extra));
}

int destroy_cuda_context(const Hook& hook, Context context) {
  int result = 0;
  destroy_context(cuda, context, [&] { return (result = hook.call(context)) == 0; });
  return result;
}

// A reset destroys the primary context, and so does the last release.
template <bool IsReset>
int give_up_primary_context(const Hook& hook, int device) {
  int result = 0;
  destroy_context(cuda, knows_any_gpu() ? cuda.primary_context_of(device) : nullptr, [&] {
    result = hook.call(device);
    return result == 0 && (IsReset || !cuda.is_primary_context_active(device));
  });
  return result;
}

int reset_hip_device(const Hook& hook) {
  int result = 0;
  destroy_context(hip, knows_any_gpu() ? hip.current_context() : nullptr,
                  [&] { return (result = hook.call()) == 0; });
  return result;
}

std::span<const HookEntry> cuda_table();

// CUDA's runtime finds the driver's functions only in this way.
template <class... Rest>
int get_address(const Hook& hook, const char* name, void** address, int version,
                std::uint64_t flags, Rest... rest) {
  const int result = hook.call(name, address, version, flags, rest...);
  for (const HookEntry& entry : result == 0 ? cuda_table() : std::span<const HookEntry>()) {
    if (*address != nullptr && *address == shared::load(*entry.real)) *address = entry.hook;
  }
  return result;
}

constexpr NullStream kLegacy = NullStream::kLegacy;
constexpr NullStream kPerThread = NullStream::kPerThread;
using Flags = unsigned long long;

template <Runtime& Which>
constexpr auto kInstantiateWithLog = instantiate_graph<Which, GraphNode*, char*, std::size_t>;

// clang-format off
std::span<const HookEntry> cuda_table() {
  static const std::array table = {
      hook_entry<"cuGetProcAddress", get_address<>>(),
      hook_entry<"cuGetProcAddress_v2", get_address<int*>>(),
      hook_entry<"cuCtxDestroy", destroy_cuda_context>(),
      hook_entry<"cuCtxDestroy_v2", destroy_cuda_context>(),
      hook_entry<"cuDevicePrimaryCtxReset", give_up_primary_context<true>>(),
      hook_entry<"cuDevicePrimaryCtxReset_v2", give_up_primary_context<true>>(),
      hook_entry<"cuDevicePrimaryCtxRelease", give_up_primary_context<false>>(),
      hook_entry<"cuDevicePrimaryCtxRelease_v2", give_up_primary_context<false>>(),
      hook_entry<"cuStreamBeginCaptureToGraph", begin_capture_into<cuda, kLegacy>>(),
      hook_entry<"cuStreamBeginCaptureToGraph_ptsz", begin_capture_into<cuda, kPerThread>>(),
      hook_entry<"cuStreamEndCapture", finish_capture<cuda, kLegacy>>(),
      hook_entry<"cuStreamEndCapture_ptsz", finish_capture<cuda, kPerThread>>(),
      hook_entry<"cuStreamDestroy", destroy_stream<cuda>>(),
      hook_entry<"cuStreamDestroy_v2", destroy_stream<cuda>>(),
      hook_entry<"cuGraphCreate", create_graph>(),
      hook_entry<"cuGraphClone", clone_graph>(),
      hook_entry<"cuGraphAddChildGraphNode", add_child>(),
      hook_entry<"cuGraphAddNode", AddingNode<cuda>::add>(),
      hook_entry<"cuGraphAddNode_v2", AddingNode<cuda, const void*>::add>(),
      hook_entry<"cuGraphNodeSetParams", set_node_of_graph<cuda>>(),
      hook_entry<"cuGraphDestroyNode", destroy_node<cuda>>(),
      hook_entry<"cuGraphDestroy", destroy_graph>(),
      hook_entry<"cuGraphInstantiate", kInstantiateWithLog<cuda>>(),
      hook_entry<"cuGraphInstantiate_v2", kInstantiateWithLog<cuda>>(),
      hook_entry<"cuGraphInstantiateWithFlags", instantiate_graph<cuda, Flags>>(),
      hook_entry<"cuGraphInstantiateWithParams", instantiate_graph<cuda, void*>>(),
      hook_entry<"cuGraphInstantiateWithParams_ptsz", instantiate_graph<cuda, void*>>(),
      hook_entry<"cuGraphExecUpdate", update_executable<cuda, GraphNode*, int*>>(),
      hook_entry<"cuGraphExecUpdate_v2", update_executable<cuda, void*>>(),
      hook_entry<"cuGraphExecChildGraphNodeSetParams", set_child<cuda>>(),
      hook_entry<"cuGraphExecNodeSetParams", set_node<cuda>>(),
      hook_entry<"cuGraphExecDestroy", destroy_executable>(),
      hook_entry<"cuLaunchKernel", launch_kernel<kLegacy, void**>>(),
      hook_entry<"cuLaunchKernel_ptsz", launch_kernel<kPerThread, void**>>(),
      hook_entry<"cuLaunchKernelEx", launch_configured<kLegacy>>(),
      hook_entry<"cuLaunchKernelEx_ptsz", launch_configured<kPerThread>>(),
      hook_entry<"cuLaunchCooperativeKernel", launch_kernel<kLegacy>>(),
      hook_entry<"cuLaunchCooperativeKernel_ptsz", launch_kernel<kPerThread>>(),
      hook_entry<"cuGraphLaunch_ptsz", launch_graph<cuda, kPerThread>>(),
      hook_entry<"cuGraphLaunch", launch_graph<cuda, kLegacy>>()};
  return table;
}

auto hip_table() {
  return std::array{
      hook_entry<"hipDeviceReset", reset_hip_device>(),
      hook_entry<"hipStreamBeginCapture", begin_hip_capture<int>>(),
      hook_entry<"hipStreamBeginCapture_spt", begin_hip_capture<int>>(),
      hook_entry<"hipStreamBeginCaptureToGraph", begin_capture_into<hip, kLegacy>>(),
      hook_entry<"hipStreamEndCapture", finish_capture<hip, kLegacy>>(),
      hook_entry<"hipStreamEndCapture_spt", finish_capture<hip, kPerThread>>(),
      hook_entry<"hipStreamDestroy", destroy_stream<hip>>(),
      hook_entry<"hipGraphCreate", create_graph>(),
      hook_entry<"hipGraphClone", clone_graph>(),
      hook_entry<"hipGraphAddChildGraphNode", add_child>(),
      hook_entry<"hipGraphAddNode", AddingNode<hip>::add>(),
      hook_entry<"hipGraphNodeSetParams", set_node_of_graph<hip>>(),
      hook_entry<"hipGraphDestroyNode", destroy_node<hip>>(),
      hook_entry<"hipGraphDestroy", destroy_graph>(),
      hook_entry<"hipGraphInstantiate", kInstantiateWithLog<hip>>(),
      hook_entry<"hipGraphInstantiateWithFlags", instantiate_graph<hip, Flags>>(),
      hook_entry<"hipGraphInstantiateWithParams", instantiate_graph<hip, void*>>(),
      hook_entry<"hipGraphExecUpdate", update_executable<hip, GraphNode*, int*>>(),
      hook_entry<"hipGraphExecChildGraphNodeSetParams", set_child<hip>>(),
      hook_entry<"hipGraphExecNodeSetParams", set_node<hip>>(),
      hook_entry<"hipGraphExecDestroy", destroy_executable>(),
      hook_entry<"hipGraphLaunch_spt", launch_graph<hip, kPerThread>>(),
      hook_entry<"hipGraphLaunch", launch_graph<hip, kLegacy>>()};
}
// clang-format on

// Only the first copy in the process is hooked, unless that has been unloaded.
void hook_runtime(Runtime& runtime, const Module& library, std::span<const HookEntry> table) {
  const Module hooked = Module::containing(shared::load(*table.back().real));
  if (is_redirected(hooked, table.back().name)) return;
  runtime.load(library);
  if (!runtime.is_usable) return;
  for (const HookEntry& entry : table) entry.install(library);
  runtime.is_usable = is_redirected(library, table.back().name);
}

}  // namespace

void hook_cuda_driver(const Module& library) { hook_runtime(cuda, library, cuda_table()); }
void hook_hip(const Module& library) { hook_runtime(hip, library, hip_table()); }

}  // namespace ringside::probe
