// Follows captured calls from their capture, through the graphs that hold them, to the executables
// that replay them. The runtime's hooks call these once the runtime has succeeded.
#pragma once

#include "probe/stream/replayer.h"

namespace ringside::probe::stream {

// The process has several ranks of one communicator. Its graphs then get no marks inside: with
// those, two that wait for each other on one GPU were seen to deadlock.
void note_ranks_share_process();

void add_captured_batch(CaptureId capture, CapturedBatch batch);
// A launch that is itself captured.
void add_captured_launch(CaptureId capture, const Replayer& launched);
// `graph` is null if the capture has failed.
void end_capture(const Runtime& runtime, CaptureId capture, Graph graph);

// Of a clone, or of a graph that was given another as a child.
void add_copy(Graph to, Graph from);
// Returns false if the graph must live on for the sake of an executable. It is then destroyed with
// the last of those.
bool release_graph(Graph graph);

void instantiate(Runtime& runtime, GraphExec executable, Graph graph);
void update(Runtime& runtime, GraphExec executable, Graph graph);
// Before the runtime destroys it, and can give its address to another. Keep the result until then.
std::unique_ptr<Replayer> forget_executable(GraphExec executable);
// Null if it holds no calls.
Replayer* find_replayer(GraphExec executable);

}  // namespace ringside::probe::stream
