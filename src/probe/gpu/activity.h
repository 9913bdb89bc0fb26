// How a vendor's back end, which is its own shared object, hands GPU activity to the host probe.
//
// Contract
// - Any thread may call these, but no signal handler. They copy what they are given, never wait for
//   the agent, and leave errno alone.
// - Activities may come in any order, and up to a second late. Pauses and time windows are applied
//   afterwards, by each activity's `begin`, so a back end need not know of them.
// - A forked child inherits what its parent's runtime had not yet delivered. Whatever began before
//   the fork is therefore ignored in the child.
#pragma once

#include "base/types/gpu_activity.h"
#include "probe/host_probe.h"

namespace ringside::gpu {

struct ActivitySink {
  // `name` is a call's, or a kernel's as the linker knows it, without a suffix such as ".kd". It is
  // null for other kinds.
  void (*add)(const Activity& activity, const char* name);
  void (*add_counter)(const CounterReading& reading, const char* kernel, const char* counter);
  // Activities that the runtime had no room for, or left unfinished.
  void (*count_dropped)(std::uint64_t count);
  // What is not recorded and why, as a clause without a full stop. The report shows it after the
  // process's name. With `is_urgent`, `ringside run` also says it at once.
  void (*note)(const char* text, bool is_urgent);
  // Has `flush` called ten times a second on a thread of the probe's, and a last time when the
  // process calls exit. A forked child's is not called, unless it asks again.
  void (*keep_flushing)(void (*flush)(bool is_last));
};

// Null unless the job runs under `ringside run --trace` with the category `gpu`.
inline const ActivitySink* find_activity_sink() {
  return probe::load_table<ActivitySink>("ringside_internal_activity_sink");
}

}  // namespace ringside::gpu
