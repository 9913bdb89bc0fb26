// The host probe through a process's life: its start, new threads, fork, dlclose and exit.
#pragma once

namespace ringside::host {

// Sees to it that the calling thread's streams are ended with it, and dropped in a forked child.
void watch_thread();

}  // namespace ringside::host
