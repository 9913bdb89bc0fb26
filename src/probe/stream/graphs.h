// Follows captured calls from their capture, through the graphs that hold them, to the executables
// that replay them. The runtime's hooks call these once the runtime has succeeded.
#pragma once

#include "probe/stream/replayer.h"

namespace ringside::probe::stream {

// The process has several ranks of one communicator. Its graphs then get no marks inside: with
// those, two that wait for each other on one GPU were seen to deadlock.
void note_ranks_share_process();

void add_captured_batch(CaptureId capture, CapturedBatch batch);
void add_captured_launch(CaptureId capture, const Replayer& launched);
void note_capture_into(CaptureId capture, Graph graph);
// `graph` is null if the capture has failed.
void end_capture(Runtime& runtime, CaptureId capture, Graph graph);

// The job no longer has the graph: it is its parent's now, or its address is that of a new graph.
// Not every graph's end passes a hook.
void forget_graph(Graph graph);
// `to` is a clone of `from`, or has been given `from` as the child graph in `node`.
void add_copy(Graph to, Graph from, GraphNode node = nullptr);
// Returns false if the graph must live on for the sake of an executable. It is then destroyed with
// the last of those.
bool release_graph(Graph graph);

void instantiate(Runtime& runtime, GraphExec executable, Graph graph);
void update(Runtime& runtime, GraphExec executable, Graph graph);
void update_child(Runtime& runtime, GraphExec executable, GraphNode node, Graph child);
// Call this before the runtime can reuse the address. Keep the result until after the destroy.
std::unique_ptr<Replayer> forget_executable(GraphExec executable);
// Null if the executable holds no recorded calls.
Replayer* find_replayer(GraphExec executable);

}  // namespace ringside::probe::stream
