// CUDA's driver or, as IS_HIP, HIP: streams, events and graphs of a GPU whose streams are threads.
// It is as strict about captures as the real ones, and aborts where they would use freed memory.
#include "gpu_runtime.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>

namespace standin {

using Time = std::chrono::steady_clock::time_point;
using Done = std::shared_future<Time>;
struct Node;
using Nodes = std::vector<Node*>;

struct Event {
  bool is_timed = false;
  bool is_destroyed = false;
  Done done{};
  Stream* stream = nullptr;
  // If it was recorded in a capture.
  Nodes captured{};
};

struct Node {
  int type = 0;
  std::function<void()> work{};
  Event* event = nullptr;
  std::shared_ptr<const void> order{};
  Nodes after{};
  bool is_destroyed = false;
};

struct Graph {
  Nodes nodes;
  unsigned long long id = 0;
  int mode = 0;
  bool is_broken = false;
  Graph* own_child = nullptr;
};

// Copies of the nodes, in the order that they run in.
using Executable = std::vector<std::pair<Node*, Node>>;

struct Stream {
  Done last;
  Graph* capture = nullptr;
  Nodes tail{};
};

namespace {

constexpr int kEventNode = 7, kGlobal = 0, kRelaxed = 2, kNotReady = 600, kCaptureError = 900;

struct Order {
  Done last;
  std::weak_ptr<const void> in_graphs;
  unsigned long long capture = 0;
  Node* last_node = nullptr;
  Event event;
};

// Never destroyed, since streams outlive main.
auto& mutex = *new std::recursive_mutex;
auto& streams = *new std::set<Stream*>;
auto& orders = *new std::map<const void*, Order>;
auto& events = *new std::vector<Event*>;
thread_local int capture_mode = kGlobal;

bool is_done(const Done& done) {
  return !done.valid() || done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void enqueue(Stream& stream, const std::function<void()>& work, const Done& also_after = {}) {
  std::packaged_task<Time()> task([=, before = stream.last]() mutable {
    if (before.valid()) std::exchange(before, {}).wait();
    if (also_after.valid()) also_after.wait();
    if (work) work();
    return std::chrono::steady_clock::now();
  });
  stream.last = task.get_future();
  std::thread(std::move(task)).detach();
}

Node* add_node(Graph& graph, Node node) {
  return graph.nodes.emplace_back(new Node(std::move(node)));
}

void add_to(Nodes& nodes, const Nodes& more) {
  for (Node* node : more) {
    if (std::count(nodes.begin(), nodes.end(), node) == 0) nodes.push_back(node);
  }
}

void launch(Stream& stream, const std::function<void()>& work) {
  if (stream.capture == nullptr) return enqueue(stream, work);
  stream.tail = {add_node(*stream.capture, {.work = work, .after = stream.tail})};
}

void record(Event& event, Stream& stream) {
  if (event.is_destroyed) std::abort();
  event.stream = &stream;
  event.captured = stream.tail;
  if (stream.capture != nullptr) return;
  enqueue(stream, {});
  event.done = stream.last;
}

int list(const Nodes& nodes, Node** listed, std::size_t* count) {
  *count = nodes.size();
  if (listed != nullptr) std::copy(nodes.begin(), nodes.end(), listed);
  return 0;
}

// Events are recorded as early as their edges allow.
Executable instantiate(const Graph& graph) {
  Executable ordered;
  Nodes left = graph.nodes;
  std::stable_partition(left.begin(), left.end(),
                        [](Node* node) { return node->event != nullptr; });
  while (!left.empty()) {
    const auto next = std::find_if(left.begin(), left.end(), [&](Node* node) {
      return std::find_first_of(left.begin(), left.end(), node->after.begin(), node->after.end()) ==
             left.end();
    });
    if (next == left.end()) std::abort();
    ordered.emplace_back(*next, **next);
    left.erase(next);
  }
  return ordered;
}

int update(Executable& executable, const Graph& graph) {
  const Executable updated = instantiate(graph);
  if (updated.size() != executable.size()) return 910;
  for (std::size_t index = 0; index < updated.size(); ++index) {
    executable[index].second = updated[index].second;
  }
  return 0;
}

void copy_nodes(const Graph& from, Graph& to) {
  std::map<Node*, Node*> copies;
  for (Node* node : from.nodes) copies[node] = add_node(to, *node);
  for (const auto& [node, copy] : copies) {
    for (Node*& before : copy->after) before = copies[before];
  }
}

}  // namespace

void launch_in_order(const std::vector<Stream*>& used, const void* key,
                     const std::function<void()>& work) {
  const std::lock_guard lock(mutex);
  Stream& first = *used[0];
  Order& order = orders[key];
  if (first.capture == nullptr) {
    for (Stream* other : used) enqueue(first, {}, other->last);
    enqueue(first, work, order.last);
    order.last = first.last;
    for (Stream* other : used) enqueue(*other, {}, order.last);
    return;
  }
  for (Stream* other : used) add_to(first.tail, other->tail);
  if (std::exchange(order.capture, first.capture->id) == first.capture->id) {
    add_to(first.tail, {order.last_node});
  }
  launch(first, work);
  order.last_node = first.tail[0];
  order.last_node->order = order.in_graphs.lock();
  if (!order.last_node->order) order.last_node->order = std::make_shared<const void*>(key);
  order.in_graphs = order.last_node->order;
  for (Stream* other : used) other->tail = {order.last_node};
  const char* mixes = std::getenv("NCCL_GRAPH_MIXING_SUPPORT");
  if (mixes != nullptr ? *mixes != '0' : !IS_HIP) {
    add_node(*first.capture, {.type = kEventNode, .event = &order.event, .after = first.tail});
  }
}

void wait_until_unused(const void* key) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::lock_guard lock(mutex);
    if (is_done(orders[key].last) && orders[key].in_graphs.expired()) return;
  }
}

#if IS_HIP
#define API(cudas, hips) extern "C" int hip##hips
#else
#define API(cudas, hips) extern "C" int cu##cudas
#endif
#define ALIKE(name) API(name, name)
#define LOCKED const std::lock_guard lock(mutex);

// NOLINTBEGIN(readability-identifier-naming): the vendors' names.
ALIKE(Init)(unsigned /*flags*/) { return 0; }
API(CtxSetCurrent, SetDevice)(void* /*context*/) { return 0; }
API(CtxGetDevice, GetDevice)(int* device) { return *device = 0; }
API(DeviceGetCount, GetDeviceCount)(int* count) {
  const char* named = std::getenv("STANDIN_GPUS");
  return *count = named != nullptr ? std::stoi(named) : 1, 0;
}
ALIKE(DeviceGetName)(char* name, int size, int /*device*/) {
  return std::snprintf(name, size, "Stand-in"), 0;
}
API(DriverGetVersion, RuntimeGetVersion)(int* version) {
  return *version = IS_HIP ? 70253211 : 13000, 0;
}
API(MemAlloc_v2, Malloc)(void** /*memory*/, std::size_t /*size*/) { return 0; }
ALIKE(ModuleLoadData)(void** /*module*/, const char* /*code*/) { return 0; }
ALIKE(ModuleGetFunction)(const char** kernel, void* /*module*/, const char* name) {
  static std::set<std::string> names;
  LOCKED* kernel = names.insert(name).first->c_str();
  return 0;
}

// It waits for the GPU, and holds up other threads meanwhile.
API(MemFree_v2, Free)(void* /*memory*/) {
  LOCKED for (Stream* each : streams) {
    if (each->last.valid()) each->last.wait();
  }
  return 0;
}

API(DevicePrimaryCtxReset_v2, DeviceReset)() {
  LOCKED for (Event* each : std::exchange(events, {})) each->is_destroyed = true;
  return 0;
}

#if !IS_HIP
extern "C" int cuDevicePrimaryCtxGetState(int /*device*/, unsigned* /*flags*/, int* is_active) {
  return *is_active = 1, 0;
}
extern "C" int cuFuncGetName(const char** name, const char* kernel) { return *name = kernel, 0; }
extern "C" int cuDevicePrimaryCtxRelease_v2(int /*device*/) { return 0; }
extern "C" int cuCtxGetCurrent(void** context) {
  *context = &mutex;
  return 0;
}
extern "C" int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  return cuCtxGetCurrent(context);
}
#endif

// The one kernel takes as many nanoseconds as its argument says.
ALIKE(LaunchKernel)
(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream* stream,
 std::int64_t** arguments, void*) {
  LOCKED launch(*stream, [time = std::chrono::nanoseconds(**arguments)] {
    std::this_thread::sleep_for(time);
  });
  return 0;
}

ALIKE(LaunchHostFunc)(Stream* stream, void (*function)(void*), void* argument) {
  if (std::getenv("STANDIN_SKIPS_HOST_FUNCTIONS") != nullptr) return 0;
  LOCKED launch(*stream, [=] { function(argument); });
  return 0;
}

API(StreamCreate, StreamCreateWithFlags)(Stream** stream, unsigned /*flags*/) {
  LOCKED streams.insert(*stream = new Stream());
  return 0;
}

API(StreamDestroy_v2, StreamDestroy)(Stream* stream) {
  LOCKED streams.erase(stream);
  delete stream;
  return 0;
}

ALIKE(StreamSynchronize)(Stream* stream) {
  if (stream->last.valid()) stream->last.wait();
  return 0;
}

ALIKE(StreamWaitEvent)(Stream* stream, Event* event, unsigned /*flags*/) {
  LOCKED if (event->stream->capture == nullptr) {
    enqueue(*stream, {}, event->done);
    return 0;
  }
  stream->capture = event->stream->capture;
  add_to(stream->tail, event->captured);
  return 0;
}

API(EventCreate, EventCreateWithFlags)(Event** event, unsigned flags) {
  LOCKED events.push_back(*event = new Event{.is_timed = (flags & 2) == 0});
  return 0;
}

API(EventDestroy_v2, EventDestroy)(Event* event) {
  LOCKED if (std::exchange(event->is_destroyed, true)) std::abort();
  return 0;
}

ALIKE(EventRecord)(Event* event, Stream* stream) {
  LOCKED record(*event, *stream);
  return 0;
}

ALIKE(EventQuery)(Event* event) {
  LOCKED if (event->is_destroyed) std::abort();
  for (Stream* each : streams) {
    if (each->capture == nullptr) continue;
    const bool is_forbidden = each->capture->mode == kGlobal && capture_mode != kRelaxed;
    if (is_forbidden || (each == event->stream && (IS_HIP || !event->captured.empty()))) {
      each->capture->is_broken = true;
      return kCaptureError;
    }
  }
  return is_done(event->done) ? 0 : kNotReady;
}

ALIKE(EventElapsedTime)(float* milliseconds, Event* from, Event* to) {
  LOCKED if (from->is_destroyed || to->is_destroyed) std::abort();
  if (!from->is_timed || !to->is_timed) return 400;
  if (!is_done(from->done) || !is_done(to->done)) return kNotReady;
  *milliseconds =
      std::chrono::duration<float, std::milli>(to->done.get() - from->done.get()).count();
  return 0;
}

ALIKE(ThreadExchangeStreamCaptureMode)(int* mode) {
  std::swap(*mode, capture_mode);
  return 0;
}

API(StreamBeginCapture_v2, StreamBeginCapture)(Stream* stream, int mode) {
  static unsigned long long captures = 0;
  LOCKED stream->capture = new Graph{{}, ++captures, mode};
  return 0;
}

ALIKE(StreamEndCapture)(Stream* origin, Graph** graph) {
  LOCKED* graph = origin->capture;
  for (Stream* each : streams) {
    if (each->capture == *graph) *each = {each->last};
  }
  return (*graph)->is_broken ? kCaptureError : 0;
}

ALIKE(StreamGetCaptureInfo_v2)
(Stream* stream, int* status, unsigned long long* id, Graph** /*graph*/, Node* const** last,
 std::size_t* count) {
  LOCKED* status = stream->capture != nullptr ? 1 : 0;
  if (id != nullptr && stream->capture != nullptr) *id = stream->capture->id;
  if (last != nullptr) *last = stream->tail.data();
  if (count != nullptr) *count = stream->tail.size();
  return 0;
}

// Nodes do not know their graph, so the last that was listed is taken for theirs.
thread_local Graph* listed_graph = nullptr;

ALIKE(GraphGetNodes)(Graph* graph, Node** nodes, std::size_t* count) {
  return list((listed_graph = graph)->nodes, nodes, count);
}

ALIKE(GraphNodeGetDependentNodes)(Node* node, Node** nodes, std::size_t* count) {
  Nodes next = listed_graph->nodes;
  std::erase_if(next, [&](Node* each) { return std::ranges::count(each->after, node) == 0; });
  return list(next, nodes, count);
}

ALIKE(GraphNodeGetType)(Node* node, int* type) {
  *type = node->type;
  return 0;
}

ALIKE(GraphEventRecordNodeGetEvent)(Node* node, Event** event) { return *event = node->event, 0; }

// A child's nodes become its parent's own.
ALIKE(GraphChildGraphNodeGetGraph)(Node* /*node*/, Graph** /*child*/) { return 1; }

ALIKE(GraphAddEventRecordNode)
(Node** node, Graph* graph, Node** after, std::size_t count, Event* event) {
  *node = add_node(*graph, {.type = kEventNode, .event = event, .after = {after, after + count}});
  return 0;
}

ALIKE(GraphAddDependencies)(Graph* /*graph*/, Node** from, Node** to, std::size_t /*count*/) {
  (*to)->after.push_back(*from);
  return 0;
}

ALIKE(GraphRemoveDependencies)(Graph* /*graph*/, Node** from, Node** to, std::size_t /*count*/) {
  std::erase((*to)->after, *from);
  return 0;
}

ALIKE(GraphCreate)(Graph** graph, unsigned /*flags*/) {
  *graph = new Graph();
  return 0;
}

ALIKE(GraphClone)(Graph** clone, Graph* graph) {
  copy_nodes(*graph, *(*clone = new Graph()));
  return 0;
}

// A graph can have one child, and nothing else.
ALIKE(GraphAddChildGraphNode)(Node** node, Graph* parent, Node**, std::size_t, Graph* child) {
  copy_nodes(*child, *parent);
  *node = parent->nodes.front();
  return 0;
}

#if !IS_HIP
// Only for a child that the parent takes over.
extern "C" int cuGraphAddNode_v2(Node** node, Graph* parent, Node**, void*, std::size_t,
                                 Graph** parameters) {
  copy_nodes(*(parent->own_child = parameters[2]), *parent);
  *node = parent->nodes.front();
  return 0;
}
#endif

ALIKE(GraphDestroy)(Graph* graph) {
  LOCKED while (graph != nullptr) {
    for (Node* node : graph->nodes) *node = {.is_destroyed = true};
    delete std::exchange(graph, graph->own_child);
  }
  return 0;
}

ALIKE(GraphInstantiateWithFlags)(Executable** executable, Graph* graph, unsigned long long) {
  LOCKED* executable = new Executable(instantiate(*graph));
  return 0;
}

ALIKE(GraphExecUpdate)(Executable* executable, Graph* graph, Node** /*node*/, int* /*result*/) {
  LOCKED return update(*executable, *graph);
}

ALIKE(GraphExecChildGraphNodeSetParams)(Executable* executable, Node* /*node*/, Graph* child) {
  LOCKED return update(*executable, *child);
}

ALIKE(GraphExecEventRecordNodeSetEvent)(Executable* executable, Node* node, Event* event) {
  const auto own = std::ranges::find(*executable, node, &Executable::value_type::first);
  if (own == executable->end() || node->is_destroyed) std::abort();
  own->second.event = event;
  return 0;
}

ALIKE(GraphLaunch)(Executable* executable, Stream* stream) {
  LOCKED for (const auto& [original, node] : *executable) {
    if (node.event != nullptr) {
      record(*node.event, *stream);
    } else if (node.order != nullptr) {
      launch_in_order({stream}, *static_cast<const void* const*>(node.order.get()), node.work);
    } else {
      enqueue(*stream, node.work);
    }
  }
  return 0;
}

ALIKE(GraphExecDestroy)(Executable* executable) {
  LOCKED delete executable;
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin
