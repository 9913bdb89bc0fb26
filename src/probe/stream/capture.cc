#include "probe/stream/capture.h"

#include <algorithm>
#include <map>

namespace ringside::probe::stream {
namespace {

// A mark costs each replay about 0.5 µs on the GPU, 3 µs on the host and a place in the launch
// queue. So a graph that is dense with calls is followed only as a whole.
std::size_t most_marks(std::size_t nodes) { return std::clamp<std::size_t>(nodes / 8, 32, 256); }

using Nodes = std::vector<GraphNode>;

template <class Owner>
Nodes list_nodes(int (*list)(Owner, GraphNode*, std::size_t*), Owner owner) {
  std::size_t count = 0;
  if (list(owner, nullptr, &count) != 0 || count == 0) return {};
  Nodes nodes(count);
  return list(owner, nodes.data(), &count) == 0 ? nodes : Nodes();
}

bool records_event(const Runtime& runtime, GraphNode node) {
  int type = 0;
  return runtime.get_node_type(node, &type) == 0 && type == Runtime::kEventRecordNode;
}

bool has_launched(const CapturedBatch& batch) {
  return !batch.after.empty() &&
         std::find_first_of(batch.after.begin(), batch.after.end(), batch.before.begin(),
                            batch.before.end()) == batch.after.end();
}

// A mark goes after all of `from` and before all of `to`.
struct Gap {
  Nodes from;
  Nodes to;
};

std::vector<Gap> choose_gaps(const Runtime& runtime, std::vector<CapturedBatch>& batches) {
  std::vector<Gap> gaps;
  const auto add = [&](const Nodes& from, Nodes to) {
    gaps.push_back({from, std::move(to)});
    return static_cast<int>(gaps.size() - 1);
  };
  for (CapturedBatch& batch : batches) {
    if (!has_launched(batch)) continue;
    if (!gaps.empty() && gaps.back().from == batch.before) {
      // The batch directly follows the previous one, so they share a mark.
      batch.places.start = static_cast<int>(gaps.size() - 1);
    } else if (!batch.before.empty()) {
      batch.places.start = add(batch.before, batch.after);
    }
    Nodes next =
        batch.after.size() == 1 ? list_nodes(runtime.get_dependents, batch.after[0]) : Nodes();
    std::erase_if(next, [&](GraphNode node) { return records_event(runtime, node); });
    batch.places.end = add(batch.after, std::move(next));
  }
  return gaps;
}

// The mark takes the place of the edges across its gap. Beside them it would be a branch, which the
// runtime gives a hardware queue of its own.
bool insert(const Runtime& runtime, Graph graph, const Gap& gap, const Mark& mark) {
  GraphNode node = nullptr;
  if (!mark ||
      runtime.add_event_node(&node, graph, gap.from.data(), gap.from.size(), mark.get()) != 0) {
    return false;
  }
  for (GraphNode to : gap.to) {
    if (runtime.add_edges(graph, &node, &to, 1) != 0) continue;
    for (GraphNode from : gap.from) {
      const Nodes next = list_nodes(runtime.get_dependents, from);
      if (std::count(next.begin(), next.end(), to) > 0) runtime.remove_edges(graph, &from, &to, 1);
    }
  }
  return true;
}

void collect_event_nodes(const Runtime& runtime, Graph graph, std::map<Event, GraphNode>& found) {
  for (GraphNode node : list_nodes(runtime.get_nodes, graph)) {
    int type = 0;
    if (runtime.get_node_type(node, &type) != 0) continue;
    if (Event event = nullptr;
        type == Runtime::kEventRecordNode && runtime.get_node_event(node, &event) == 0) {
      found[event] = node;
    } else if (Graph child = nullptr;
               type == Runtime::kChildGraphNode && runtime.get_child(node, &child) == 0) {
      collect_event_nodes(runtime, child, found);
    }
  }
}

}  // namespace

void add_marks(Gpu& gpu, Graph graph, Capture& capture) {
  const Runtime& runtime = gpu.runtime;
  // With marks inside, RCCL's graphs hung on AMD's emulator, and hardware has not shown them safe.
  if (runtime.is_hip) return;
  Context context = gpu.context;
  const auto is_on_same_gpu = [&](const CapturedBatch& batch) { return batch.context == context; };
  const Nodes nodes = list_nodes(runtime.get_nodes, graph);
  // The library adds such nodes itself, unless it is told not to mix graphs with other calls. A
  // graph without any is launched on a faster path, and may go where they are forbidden.
  const bool has_events = std::any_of(nodes.begin(), nodes.end(),
                                      [&](GraphNode node) { return records_event(runtime, node); });
  if (!has_events || !std::all_of(capture.batches.begin(), capture.batches.end(), is_on_same_gpu)) {
    return;
  }
  const std::vector<Gap> gaps = choose_gaps(runtime, capture.batches);
  if (gaps.empty() || gaps.size() > most_marks(nodes.size())) return;

  const ScopedContext scope(runtime, context);
  auto inner = std::make_shared<InnerMarks>();
  bool has_all = true;
  for (const Gap& gap : gaps) {
    has_all =
        insert(runtime, graph, gap, inner->marks.emplace_back(gpu.make_mark(false))) && has_all;
  }
  (has_all ? capture.inner : capture.unusable) = std::move(inner);
}

std::vector<GraphNode> find_mark_nodes(const Runtime& runtime, Graph graph,
                                       const InnerMarks& marks) {
  std::map<Event, GraphNode> by_event;
  collect_event_nodes(runtime, graph, by_event);
  Nodes nodes;
  for (const Mark& mark : marks.marks) {
    if (nodes.emplace_back(by_event[mark.get()]) == nullptr) return {};
  }
  return nodes;
}

}  // namespace ringside::probe::stream
