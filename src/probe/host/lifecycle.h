// The host probe through a process's life: its start, new threads, fork, dlclose and exit.
#pragma once

namespace ringside::host {

// Ensures that the calling thread's streams end with it, and are dropped in a forked child.
void watch_thread();

// The agent reads the map itself while it can. These copies are for code that is gone by then.
void send_memory_map();

}  // namespace ringside::host
