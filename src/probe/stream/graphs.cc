#include "probe/stream/graphs.h"

#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "probe/stream/poller.h"

namespace ringside::probe::stream {
namespace {

struct OpenCapture {
  Captures captures;
  // The last of `captures`, unless that belongs to a graph that was launched into this one.
  Capture* own = nullptr;
  bool is_into_known_graph = false;
};

// A graph that executables with marks were made from.
struct Source {
  Source(const Gpu& its_gpu, Graph its_graph) : gpu(its_gpu), graph(its_graph) {}
  ~Source() {
    if (is_released && !shared::load(gpu.is_destroyed)) gpu.runtime.destroy_graph(graph);
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  const Gpu& gpu;
  Graph graph;
  bool is_released = false;
};

// What each child graph holds, by its node.
using Children = std::map<GraphNode, Captures>;

struct KnownGraph {
  Captures captures;
  std::shared_ptr<Source> source{};
  Children children{};
};

struct Executable {
  std::unique_ptr<Replayer> replayer;
  Children children;
};

struct Graphs {
  std::mutex mutex;
  std::map<CaptureId, OpenCapture> open;
  std::map<Graph, KnownGraph> graphs;
  std::map<GraphExec, Executable> executables;
};

// Null until the job captures a call, so other programs pay nothing. It is never destroyed.
Graphs* all = nullptr;
bool ranks_share_process = false;

// Takes an entry out. It is destroyed without the lock, since that calls the runtime.
template <class Map>
typename Map::mapped_type take(Map Graphs::*map, typename Map::key_type key) {
  if (shared::load(all) == nullptr) return {};
  const std::lock_guard lock(all->mutex);
  auto entry = (all->*map).extract(key);
  return entry ? std::move(entry.mapped()) : typename Map::mapped_type();
}

KnownGraph find_graph(Graph graph) {
  if (shared::load(all) == nullptr) return {};
  const std::lock_guard lock(all->mutex);
  const auto known = all->graphs.find(graph);
  return known != all->graphs.end() ? known->second : KnownGraph();
}

void append(Captures& captures, const Captures& more) {
  captures.insert(captures.end(), more.begin(), more.end());
}

void replace_executable(Runtime& runtime, GraphExec executable, Captures captures, MarkNodes nodes,
                        Children children = {}) {
  forget_executable(executable);
  if (captures.empty()) return;
  auto replayer =
      std::make_unique<Replayer>(runtime, executable, std::move(captures), std::move(nodes));
  const std::lock_guard lock(all->mutex);
  all->executables[executable] = {std::move(replayer), std::move(children)};
}

}  // namespace

void note_ranks_share_process() { shared::store(ranks_share_process, true); }

void add_captured_batch(CaptureId capture, CapturedBatch batch) {
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork(nullptr, nullptr, [] { all = new Graphs(); });
    shared::store(all, new Graphs());
  });
  const std::lock_guard lock(all->mutex);
  OpenCapture& open = all->open[capture];
  if (open.own == nullptr) open.own = open.captures.emplace_back(std::make_shared<Capture>()).get();
  open.own->batches.push_back(std::move(batch));
}

void add_captured_launch(CaptureId capture, const Replayer& launched) {
  const std::lock_guard lock(all->mutex);
  OpenCapture& open = all->open[capture];
  append(open.captures, launched.captures());
  open.own = nullptr;
}

void note_capture_into(CaptureId capture, Graph graph) {
  if (find_graph(graph).captures.empty()) return;
  const std::lock_guard lock(all->mutex);
  all->open[capture].is_into_known_graph = true;
}

void end_capture(Runtime& runtime, CaptureId capture, Graph graph) {
  const OpenCapture open = take(&Graphs::open, capture);
  if (!open.is_into_known_graph) forget_graph(graph);
  if (graph == nullptr || open.captures.empty()) return;
  KnownGraph known = take(&Graphs::graphs, graph);
  append(known.captures, open.captures);
  Context context = open.own != nullptr ? open.own->batches.front().context : nullptr;
  if (known.captures.size() == 1 && context != nullptr && !shared::load(ranks_share_process)) {
    add_marks(find_gpu(runtime, context), graph, *open.own);
  }
  const std::lock_guard lock(all->mutex);
  all->graphs[graph] = std::move(known);
}

void forget_graph(Graph graph) { take(&Graphs::graphs, graph); }

void add_copy(Graph to, Graph from, GraphNode node) {
  const KnownGraph original = find_graph(from);
  if (original.captures.empty()) return;
  const std::lock_guard lock(all->mutex);
  KnownGraph& known = all->graphs[to];
  append(known.captures, original.captures);
  if (node != nullptr) known.children[node] = original.captures;
}

bool release_graph(Graph graph) {
  const KnownGraph known = take(&Graphs::graphs, graph);
  if (known.source == nullptr || known.source.use_count() == 1) return true;
  known.source->is_released = true;
  return false;
}

void instantiate(Runtime& runtime, GraphExec executable, Graph graph) {
  KnownGraph known = find_graph(graph);
  MarkNodes found{nullptr, {}, shared::load(runtime.nodes_destroyed)};
  if (known.captures.size() == 1 && known.captures[0]->inner != nullptr) {
    const Capture& capture = *known.captures[0];
    found.nodes = find_mark_nodes(runtime, graph, *capture.inner);
    const Gpu& gpu = find_gpu(runtime, capture.batches.front().context);
    const std::lock_guard lock(all->mutex);
    std::shared_ptr<Source>& source = all->graphs[graph].source;
    if (source == nullptr) source = std::make_shared<Source>(gpu, graph);
    found.source = source;
  }
  replace_executable(runtime, executable, std::move(known.captures), std::move(found),
                     std::move(known.children));
}

// The executable keeps the nodes of its first graph, and takes only the events of this one.
void update(Runtime& runtime, GraphExec executable, Graph graph) {
  const Replayer* before = find_replayer(executable);
  replace_executable(runtime, executable, find_graph(graph).captures,
                     before != nullptr ? before->mark_nodes() : MarkNodes());
}

void update_child(Runtime& runtime, GraphExec executable, GraphNode node, Graph child) {
  const Captures held = find_graph(child).captures;
  Executable known = take(&Graphs::executables, executable);
  if (known.replayer == nullptr) return;
  Captures captures = known.replayer->captures();
  const Captures before = std::exchange(known.children[node], held);
  const auto first = std::search(captures.begin(), captures.end(), before.begin(), before.end());
  if (!before.empty() && first != captures.end()) {
    captures.insert(captures.erase(first, first + std::ssize(before)), held.begin(), held.end());
    return replace_executable(runtime, executable, captures, known.replayer->mark_nodes(),
                              std::move(known.children));
  }
  // The node is of a clone, or lies deeper. The graph keeps its shape, and so its number of calls.
  if (!held.empty()) known.replayer->lose_inner_marks();
  const std::lock_guard lock(all->mutex);
  all->executables[executable] = std::move(known);
}

std::unique_ptr<Replayer> forget_executable(GraphExec executable) {
  return take(&Graphs::executables, executable).replayer;
}

Replayer* find_replayer(GraphExec executable) {
  if (shared::load(all) == nullptr) return nullptr;
  const std::lock_guard lock(all->mutex);
  const auto known = all->executables.find(executable);
  return known != all->executables.end() ? known->second.replayer.get() : nullptr;
}

}  // namespace ringside::probe::stream
