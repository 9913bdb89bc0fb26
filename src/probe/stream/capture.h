// The calls that the job has captured into a graph, and the marks that we add around them.
#pragma once

#include "probe/stream/submission.h"

namespace ringside::probe::stream {

// The calls of one group on one communicator.
struct CapturedBatch {
  Handle communicator;
  Context context = nullptr;
  std::uint32_t group = 0;
  std::vector<CallArguments> calls{};
  // The nodes that its streams had come to before the library launched it, and afterwards.
  std::vector<GraphNode> before{};
  std::vector<GraphNode> after{};
  MarkPlaces places{};
  // Its communicator has graphs for as long as it shares this.
  std::shared_ptr<const void> keeps_communicator{};
};

struct Capture {
  std::vector<CapturedBatch> batches;
  // The events that it was given. Null if the graph has no marks to go by.
  std::shared_ptr<InnerMarks> inner;
  // Those of a graph that could be given only some.
  std::shared_ptr<InnerMarks> unusable;
  // Each of them records the same events.
  int executables = 0;
};

// Once the capture has ended, when nothing can break it any more.
void add_marks(Gpu& gpu, Graph graph, Capture& capture);

// The nodes that record these events, in their order, in a graph or its children. None if any is
// missing.
std::vector<GraphNode> find_mark_nodes(const Runtime& runtime, Graph graph,
                                       const InnerMarks& marks);

}  // namespace ringside::probe::stream
