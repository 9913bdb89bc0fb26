#pragma once

#include <malloc.h>

namespace ringside {

// For a command that builds hundreds of megabytes and then ends. By default glibc grows a thread's
// heap by a system call every few pages, and gives back memory that the next step faults in again.
inline void prepare_heap_for_one_large_task() {
  constexpr int kHeapOfThread = 64 << 20;
  mallopt(M_TOP_PAD, kHeapOfThread);
  mallopt(M_TRIM_THRESHOLD, -1);
  mallopt(M_MMAP_MAX, 0);
}

}  // namespace ringside
