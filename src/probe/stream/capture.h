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
  // The last nodes of the batch's streams before the library launched it, and afterwards.
  std::vector<GraphNode> before{};
  std::vector<GraphNode> after{};
  MarkPlaces places{};
  // The communicator counts as having graphs for as long as a batch shares this pointer.
  std::shared_ptr<const void> keeps_communicator{};
};

struct Capture {
  std::vector<CapturedBatch> batches;
  // The events that were added to the graph. Null if it has no usable marks.
  std::shared_ptr<InnerMarks> inner;
  // Keeps the events alive if only some of them could be added.
  std::shared_ptr<InnerMarks> unusable;
  // How many executables were made from the capture. They all record the same events.
  int executables = 0;
};

// Call this once the capture has ended, when nothing can invalidate it any more.
void add_marks(Gpu& gpu, Graph graph, Capture& capture);

// The nodes that record these events, in their order, in a graph or its children. None if any is
// missing.
std::vector<GraphNode> find_mark_nodes(const Runtime& runtime, Graph graph,
                                       const InnerMarks& marks);

}  // namespace ringside::probe::stream
