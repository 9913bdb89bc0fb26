// The host probe through a process's life: its start, new threads, fork, dlclose and exit.
#pragma once

namespace ringside::host {

// Ensures that the calling thread's streams end with it, and are dropped in a forked child.
void watch_thread();

}  // namespace ringside::host
